//! Excel workbooks.

use super::drawing;
use super::excel_values::{Values, rich_text};
use super::relationships::Relationships;
use crate::Refusal;
use crate::output::{HIDDEN_CELLS, HIDDEN_SHEET, MAX_COLUMNS, Output, Step};
use crate::package::Package;
use crate::xml::{Element, Xml};

pub(super) fn read(package: &mut Package, main: &str, out: &mut Output) -> Step {
    let related = Relationships::of(package, main)?;
    let mut sheets = Vec::new();
    let mut is_1904 = false;
    let mut xml = package.open(main)?;
    let root = xml.root()?;
    while let Some(element) = xml.next_in(&root)? {
        match element.name() {
            "workbookPr" => is_1904 |= element.flag("date1904") == Some(true),
            "sheet" => sheets.push(element),
            _ => {}
        }
    }
    drop(xml);
    let values = Values::read(package, &related, is_1904)?;
    for element in sheets {
        if matches!(element.text("state").as_str(), "hidden" | "veryHidden") {
            out.title(HIDDEN_SHEET)?;
        } else {
            out.title(&format!("Sheet: {}", element.text("name")))?;
            sheet(package, related.target(&element).ok_or(Refusal::Damaged)?, &values, out)?;
        }
    }
    Ok(())
}

fn sheet(package: &mut Package, part: &str, values: &Values, out: &mut Output) -> Step {
    let related = Relationships::of(package, part)?;
    let mut hidden_columns = vec![false; MAX_COLUMNS];
    let mut has_hidden = false;
    let mut xml = package.open(part)?;
    let root = xml.root()?;
    while let Some(element) = xml.next_in(&root)? {
        match element.name() {
            "col" | "row" if element.flag("hidden") == Some(true) => {
                has_hidden = true;
                let first = element.number("min").unwrap_or(1_usize).saturating_sub(1);
                let end = element.number("max").unwrap_or(0).min(MAX_COLUMNS);
                hidden_columns.get_mut(first..end).unwrap_or_default().fill(true);
                xml.skip(&element)?;
            }
            "row" => out.row(|out| row(&mut xml, &element, values, &hidden_columns, out))?,
            "hyperlink" => {
                if let Some(address) = related.address(&element) {
                    out.title(&format!("Link in {}: {address}", element.text("ref")))?;
                }
            }
            _ => {}
        }
    }
    drop(xml);
    if has_hidden {
        out.title(HIDDEN_CELLS)?;
    }
    for part in related.parts("comments") {
        comments(&mut package.open(part)?, out)?;
    }
    related.parts("drawing").try_for_each(|part| drawing::read(package, part, out))
}

fn row(
    xml: &mut Xml,
    row: &Element,
    values: &Values,
    hidden_columns: &[bool],
    out: &mut Output,
) -> Step {
    let mut written = 0;
    let mut next = 0;
    while let Some(cell) = xml.find_in(row, "c")? {
        let column = column_of(&cell.text("r")).unwrap_or(next);
        next = column + 1;
        if hidden_columns.get(column) == Some(&false) {
            let passed = hidden_columns.get(written..column).unwrap_or_default();
            out.end_cells(passed.iter().filter(|&&is_hidden| !is_hidden).count());
            written = column;
            out.words(values.shown(xml, &cell)?.trim())?;
        }
    }
    Ok(())
}

/// The column of a cell such as `AB12`, counted from 0.
fn column_of(cell: &str) -> Option<usize> {
    let mut letters = cell.bytes().take_while(u8::is_ascii_uppercase);
    let number = letters.try_fold(0_usize, |number, letter| {
        number.checked_mul(26)?.checked_add(usize::from(letter - b'A') + 1)
    });
    number?.checked_sub(1)
}

fn comments(xml: &mut Xml, out: &mut Output) -> Step {
    let root = xml.root()?;
    while let Some(comment) = xml.find_in(&root, "comment")? {
        let label = format!("Comment on {}", comment.text("ref"));
        out.aside(&label, |out| out.words(&rich_text(xml, &comment)?))?;
        out.end_line();
    }
    Ok(())
}
