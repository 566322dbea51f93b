//! Word, Excel and PowerPoint.

use turngate_documents::{Refusal, text_of};

use crate::build::{office, zip};
use crate::{read, refusal};

fn word(body: &str, others: &[(&str, &str)]) -> Vec<u8> {
    office(&format!("<w:document><w:body>{body}</w:body></w:document>"), others)
}

fn paragraph(text: &str) -> String {
    format!("<p><r><t>{text}</t></r></p>")
}

#[test]
fn a_minimal_word_file_is_read() {
    let root = r#"<R><Relationship Type="x/officeDocument" Target="word/document.xml"/></R>"#;
    let body = "<document><p><r><t>A &amp; M</t></r><r><t>&#228;rz</t></r></p></document>";
    assert_eq!(read(&zip(&[("_rels/.rels", root), ("word/document.xml", body)])), "A & März");
}

#[test]
fn word_shows_only_what_is_visible() {
    let boxed = format!("<txbxContent>{}</txbxContent>", paragraph("boxed"));
    let body = format!(
        r#"<p><del><r><t>deleted</t></r></del><r><rPr><vanish/></rPr><t>hidden</t></r>
        <hyperlink r:id="web"><r><t>terms</t></r></hyperlink><r><footnoteReference id="7"/>
        <pic/><Choice>{boxed}</Choice><Fallback>{boxed}</Fallback></r></p>"#
    );
    let header = format!("<hdr>{}</hdr>", paragraph("Acme"));
    let notes = format!(r#"<n><footnote id="7">{}</footnote></n>"#, paragraph("Small print"));
    assert_eq!(
        read(&word(&body, &[("header", &header), ("header", &header), ("footnotes", &notes)])),
        "[Header]\nAcme\n[Body]\nterms (https://example.org/)[Footnote 1][Picture]\nboxed\n\
         [Footnote 1: Small print]"
    );
}

#[test]
fn word_clauses_are_numbered() {
    let numbering = r#"<n><abstractNum abstractNumId="4">
        <lvl ilvl="0"><start val="4"/><numFmt val="upperRoman"/><lvlText val="%1."/></lvl>
        <lvl ilvl="1"><start val="1"/><numFmt val="lowerLetter"/><lvlText val="%1.%2)"/></lvl>
        </abstractNum><num numId="1"><abstractNumId val="4"/></num></n>"#;
    let item = |depth| {
        format!(r#"<p><pPr><ilvl val="{depth}"/><numId val="1"/></pPr><r><t>x</t></r></p>"#)
    };
    let file = word(&[0, 1, 1, 0, 1].map(item).concat(), &[("numbering", numbering)]);
    assert_eq!(read(&file), "IV. x\nIV.a) x\nIV.b) x\nV. x\nV.a) x");
}

#[test]
fn empty_cells_keep_their_columns() {
    let cells = ["", "a", "", "b", ""].map(|text| format!("<tc>{}</tc>", paragraph(text))).concat();
    assert_eq!(read(&word(&format!("<tbl><tr>{cells}</tr></tbl>"), &[])), "| a | | b");
}

#[test]
fn bad_word_files_are_refused() {
    let file = word(&paragraph("words"), &[]);
    assert_eq!(refusal(&file[..file.len() / 2]), Refusal::Damaged);
    assert_eq!(refusal(&word(&"<p>".repeat(10_000), &[])), Refusal::Damaged);
    assert_eq!(refusal(&word("<p/>", &[])), Refusal::Empty);
    assert_eq!(refusal(&word("<p><r><pic/></r></p>", &[])), Refusal::Scanned);
}

#[test]
fn unpacking_is_bounded() {
    let padding = " ".repeat(129 << 20);
    assert_eq!(refusal(&word(&padding, &[])), Refusal::TooLarge);
}

#[test]
fn reading_stops_at_the_limit() {
    let damaged_later = word(&format!("{}</wrong>", paragraph("one two")), &[]);
    assert_eq!(text_of(&damaged_later, 3).unwrap().text, "one");
}

#[test]
fn cells_show_their_values() {
    let main =
        r#"<workbook><sheet name="Plan" r:id="0"/><sheet state="hidden" r:id="0"/></workbook>"#;
    let sheet = r#"<w><row><c t="s"><v>0</v></c><c r="C1" s="1"><v>45382.5</v></c>
        <c s="2"><v>0.25</v></c><c><f>0.1+0.2</f><v>0.30000000000000004</v></c></row>
        <row hidden="1"><c><v>9</v></c></row></w>"#;
    let styles = r#"<s><xf numFmtId="0"/><xf numFmtId="22"/><xf numFmtId="9"/></s>"#;
    let strings = "<sst><si><t>Rent</t></si></sst>";
    assert_eq!(
        read(&office(
            main,
            &[("worksheet", sheet), ("styles", styles), ("sharedStrings", strings)]
        )),
        "[Sheet: Plan]\nRent | | 2024-03-31 12:00 | 25% | 0.3\n\
         [Hidden rows or columns are left out.]\n[A hidden sheet is left out.]"
    );
}

#[test]
fn slides_come_in_the_order_shown() {
    let main = r#"<presentation><sldIdLst><sldId id="0" r:id="1"/><sldId id="1" r:id="0"/>
        </sldIdLst></presentation>"#;
    let slide = |text| format!(r#"<sld><sp><ph type="title"/>{}</sp></sld>"#, paragraph(text));
    let file = office(main, &[("slide", &slide("Last")), ("slide", &slide("First"))]);
    assert_eq!(read(&file), "[Slide 1]\n# First\n[Slide 2]\n# Last");
}
