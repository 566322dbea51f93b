//! What a cell shows, given the workbook's shared strings and number formats.

use std::collections::HashMap;

use ssfmt::NumberFormat;

use super::relationships::Relationships;
use crate::cell;
use crate::output::Step;
use crate::package::Package;
use crate::xml::{Element, Xml};

#[derive(Default)]
pub(super) struct Values {
    /// All shared strings in one, since there can be millions.
    strings: String,
    string_ends: Vec<usize>,
    /// The id of each style's format.
    styles: Vec<u32>,
    formats: HashMap<u32, NumberFormat>,
    is_1904: bool,
}

impl Values {
    pub(super) fn read(
        package: &mut Package,
        related: &Relationships,
        is_1904: bool,
    ) -> Step<Self> {
        let mut all = Self { is_1904, string_ends: vec![0], ..Self::default() };
        for part in related.parts("styles").chain(related.parts("sharedStrings")) {
            let mut xml = package.open(part)?;
            let root = xml.root()?;
            while let Some(element) = xml.next_in(&root)? {
                match element.name() {
                    "si" => {
                        all.strings.push_str(&rich_text(&mut xml, &element)?);
                        all.string_ends.push(all.strings.len());
                    }
                    "numFmt" => {
                        let id = element.number("numFmtId").unwrap_or_default();
                        all.add_format(id, &element.text("formatCode"));
                    }
                    "xf" => {
                        let id = element.number("numFmtId").unwrap_or_default();
                        all.styles.push(id);
                        all.add_format(id, built_in_format(id));
                    }
                    "cellStyleXfs" | "dxfs" => xml.skip(&element)?,
                    _ => {}
                }
            }
        }
        Ok(all)
    }

    fn add_format(&mut self, id: u32, code: &str) {
        if let Some(format) = cell::format(code) {
            self.formats.entry(id).or_insert(format);
        }
    }

    pub(super) fn shown(&self, xml: &mut Xml, cell: &Element) -> Step<String> {
        let mut value = String::new();
        let mut formula = String::new();
        while let Some(element) = xml.next_in(cell)? {
            match element.name() {
                "is" => return rich_text(xml, &element),
                "v" => value = xml.text_in(&element)?,
                "f" => formula = xml.text_in(&element)?,
                _ => {}
            }
        }
        Ok(match cell.text("t").as_str() {
            "str" => value,
            // A workbook that a script wrote has formulas that were never computed.
            _ if value.is_empty() && !formula.is_empty() => format!("={formula}"),
            "s" => self.string(&value).unwrap_or_default().to_owned(),
            "b" => if value == "0" { "FALSE" } else { "TRUE" }.to_owned(),
            _ => {
                let id = self.styles.get(cell.number("s").unwrap_or(0_usize));
                cell::formatted(value, id.and_then(|id| self.formats.get(id)), self.is_1904)
            }
        })
    }

    fn string(&self, index: &str) -> Option<&str> {
        let ends = self.string_ends.get(index.trim().parse::<usize>().ok()?..)?;
        self.strings.get(*ends.first()?..*ends.get(1)?)
    }
}

fn built_in_format(id: u32) -> &'static str {
    match id {
        // East Asian dates, whose codes depend on the language.
        27..=36 | 50..=58 => "yyyy-mm-dd",
        _ => ssfmt::format_code_from_id(id).unwrap_or_default(),
    }
}

pub(super) fn rich_text(xml: &mut Xml, parent: &Element) -> Step<String> {
    let mut text = String::new();
    while let Some(element) = xml.next_in(parent)? {
        match element.name() {
            "t" => text.push_str(&xml.text_in(&element)?),
            // How Japanese text is pronounced.
            "rPh" => xml.skip(&element)?,
            _ => {}
        }
    }
    // Excel's spelling of a carriage return.
    Ok(if text.contains("_x000D_") { text.replace("_x000D_", "") } else { text })
}
