//! PDF files.

use turngate_documents::Refusal;

use crate::{read, refusal};

/// A file with these pages' drawing instructions. The parser rebuilds the missing index.
fn pdf(pages: &[&str]) -> Vec<u8> {
    let kids: Vec<_> = (0..pages.len()).map(|index| format!("{} 0 R", 3 + 2 * index)).collect();
    let font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>";
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Count {}/Kids[{}]>>", pages.len(), kids.join(" ")),
    ];
    for page in pages {
        let number = objects.len() + 2;
        let content = format!("BT /F 10 Tf 50 700 Td {page} ET");
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}/Contents {number} 0 R>>"
        ));
        objects.push(format!("<</Length {}>>\nstream\n{content}\nendstream", content.len()));
    }
    let body: Vec<_> =
        (1..).zip(objects).map(|(n, object)| format!("{n} 0 obj\n{object}\nendobj\n")).collect();
    format!("%PDF-1.4\n{}trailer\n<</Root 1 0 R>>\n%%EOF\n", body.concat()).into_bytes()
}

#[test]
fn glyphs_become_words_and_lines() {
    let page = "[(Th) 20 (e) -300 (lease)] TJ 0 -12 Td (ends) Tj 200 0 Td (soon) Tj";
    assert_eq!(read(&pdf(&[page])), "[Page 1]\nThe lease\nends\tsoon");
}

#[test]
fn spaced_letters_stay_words() {
    assert_eq!(read(&pdf(&["3 Tc (wide title) Tj"])), "[Page 1]\nwide title");
}

#[test]
fn pages_without_text_are_named() {
    assert_eq!(
        read(&pdf(&["", "(words) Tj", "", ""])),
        "[Page 1 has no text.]\n[Page 2]\nwords\n[Pages 3 to 4 have no text.]"
    );
    assert_eq!(refusal(&pdf(&["", "( ) Tj"])), Refusal::Scanned);
}

#[test]
fn a_file_that_is_cut_off_is_refused() {
    let file = pdf(&["(one) Tj", "(two) Tj"]);
    assert_eq!(refusal(&file[..file.len() - 100]), Refusal::Damaged);
}
