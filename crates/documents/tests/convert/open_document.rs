//! OpenDocument files.

use turngate_documents::{Refusal, text_of};

use crate::build::zip;
use crate::{read, refusal};

fn document(styles: &str, body: &str) -> Vec<u8> {
    let content =
        format!("<document-content>{styles}<office:body>{body}</office:body></document-content>");
    zip(&[("content.xml", &content)])
}

#[test]
fn text_shows_only_what_is_visible() {
    let styles = r#"<style name="H"><text-properties text:display="none"/></style>"#;
    let body = r#"<text:tracked-changes><text:p>deleted</text:p></text:tracked-changes>
        <text:h>Lease</text:h><text:list><text:list-item><text:p>Rent<text:span style-name="H">
        hidden</text:span><text:note><text:p>Monthly</text:p></text:note></text:p>
        </text:list-item></text:list>"#;
    assert_eq!(read(&document(styles, body)), "# Lease\n- Rent[Footnote: Monthly]");
}

#[test]
fn repeated_cells_and_rows_are_written_out() {
    let sheet = |rows: u32| {
        let body = format!(
            r#"<office:spreadsheet><table:table name="S">
            <table-row number-rows-repeated="1000000"><table-cell/></table-row>
            <table-row number-rows-repeated="{rows}"><table-cell number-columns-repeated="2">
            <text:p>x</text:p></table-cell><table-cell number-columns-repeated="16000"/>
            </table-row></table:table></office:spreadsheet>"#
        );
        document("", &body)
    };
    assert_eq!(read(&sheet(2)), "[Sheet: S]\nx | x\nx | x");
    assert!(text_of(&sheet(u32::MAX), 100).unwrap().is_cut);
}

#[test]
fn slides_have_their_notes() {
    let body = "<draw:page><text:p>Plan</text:p>\
        <presentation:notes><text:p>Smile</text:p></presentation:notes></draw:page>";
    assert_eq!(read(&document("", body)), "[Slide 1]\nPlan\n[Speaker notes]\nSmile");
}

#[test]
fn a_password_is_named() {
    let manifest = "<manifest><file-entry><encryption-data/></file-entry></manifest>";
    assert_eq!(refusal(&zip(&[("META-INF/manifest.xml", manifest)])), Refusal::Encrypted);
}
