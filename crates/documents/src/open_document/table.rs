//! OpenDocument's tables and sheets, where a row or a cell can stand for many equal ones.

use super::Document;
use crate::output::{HIDDEN_CELLS, HIDDEN_SHEET, MAX_COLUMNS, Output, Step};
use crate::xml::{Element, Xml};

impl Document {
    pub(super) fn table(&mut self, xml: &mut Xml, table: &Element, out: &mut Output) -> Step {
        if self.styles.hides(table) {
            out.title(HIDDEN_SHEET)?;
            return xml.skip(table);
        }
        if self.is_spreadsheet {
            out.title(&format!("Sheet: {}", table.text("name")))?;
        }
        // In rising order.
        let mut hidden_columns = Vec::new();
        let mut column = 0;
        let mut has_hidden = false;
        while let Some(element) = xml.next_in(table)? {
            let is_hidden = matches!(element.text("visibility").as_str(), "collapse" | "filter");
            has_hidden |= is_hidden;
            match element.name() {
                "table-column" => {
                    let end = (column + columns(&element)).min(MAX_COLUMNS);
                    if is_hidden {
                        hidden_columns.extend(column..end);
                    }
                    column = end;
                }
                "table-row" if is_hidden => xml.skip(&element)?,
                "table-row" => self.rows(xml, &element, &hidden_columns, out)?,
                _ => self.element(xml, &element, out)?,
            }
        }
        if has_hidden {
            out.title(HIDDEN_CELLS)?;
        }
        Ok(())
    }

    fn rows(
        &mut self,
        xml: &mut Xml,
        row: &Element,
        hidden_columns: &[usize],
        out: &mut Output,
    ) -> Step {
        out.end_paragraph();
        let text =
            out.written_by(|out| out.row(|out| self.cells(xml, row, hidden_columns, out)))?;
        if !text.trim().is_empty() {
            for _ in 1..row.number("number-rows-repeated").unwrap_or(1_usize) {
                out.words(&text)?;
                out.end_line();
            }
        }
        Ok(())
    }

    fn cells(
        &mut self,
        xml: &mut Xml,
        row: &Element,
        hidden_columns: &[usize],
        out: &mut Output,
    ) -> Step {
        let mut column = 0;
        // Borders wait for another cell, since a row's last one stands for thousands.
        let mut borders = 0;
        let hidden_before = |column| hidden_columns.partition_point(|&hidden| hidden < column);
        while let Some(cell) = xml.next_in(row)? {
            out.end_cells(borders);
            let count = columns(&cell);
            let shown = count - (hidden_before(column + count) - hidden_before(column));
            column = (column + count).min(MAX_COLUMNS);
            borders = shown;
            if shown == 0 || cell.name() != "table-cell" {
                xml.skip(&cell)?;
                continue;
            }
            let mut text = out.written_by(|out| self.content(xml, &cell, false, out))?;
            if text.is_empty() {
                // A script may store a value without the text that shows it.
                text = cell.get("date-value").or(cell.get("value")).unwrap_or_default();
                out.words(&text)?;
            }
            if text.is_empty() {
                continue;
            }
            for _ in 1..shown {
                out.end_cells(1);
                out.words(&text)?;
            }
            borders = 1;
        }
        Ok(())
    }
}

fn columns(element: &Element) -> usize {
    element.number("number-columns-repeated").unwrap_or(1).min(MAX_COLUMNS)
}
