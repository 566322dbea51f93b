//! Word documents.

use std::collections::HashMap;

use super::drawing;
use super::relationships::Relationships;
use super::word_styles::{Properties, Styles};
use crate::output::{Output, Step};
use crate::package::Package;
use crate::xml::{Element, Xml};

pub(super) fn read(package: &mut Package, main: &str, out: &mut Output) -> Step {
    let related = Relationships::of(package, main)?;
    let mut word = Word { styles: Styles::read(package, &related)?, ..Word::default() };
    // Headers and footers go first, so that cutting a long document does not lose them.
    for (kind, title) in [("header", "Header"), ("footer", "Footer")] {
        for part in related.parts(kind) {
            out.section_once(title, |out| word.part(package, part, out))?;
        }
    }
    if out.has_words() {
        out.title("Body")?;
    }
    word.part(package, main, out)?;
    for part in ["footnotes", "endnotes", "comments"].iter().flat_map(|kind| related.parts(kind)) {
        word.part(package, part, out)?;
    }
    Ok(())
}

#[derive(Default)]
struct Word {
    styles: Styles,
    related: Relationships,
    /// The number of each footnote, endnote and comment that visible text refers to, by id.
    notes: HashMap<&'static str, HashMap<String, usize>>,
    /// The instructions of the open fields, one of which may be a link.
    fields: Vec<String>,
    picture_description: String,
    is_paragraph_hidden: bool,
}

impl Word {
    fn part(&mut self, package: &mut Package, part: &str, out: &mut Output) -> Step {
        self.related = Relationships::of(package, part)?;
        let mut xml = package.open(part)?;
        let root = xml.root()?;
        self.content(&mut xml, &root, out)?;
        drop(xml);
        drawing::read_graphics(package, &self.related, out)
    }

    fn content(&mut self, xml: &mut Xml, parent: &Element, out: &mut Output) -> Step {
        while let Some(element) = xml.next_in(parent)? {
            match element.name() {
                "p" => {
                    self.is_paragraph_hidden = false;
                    self.content(xml, &element, out)?;
                    out.end_paragraph();
                }
                "pPr" => self.begin_paragraph(&Properties::read(xml, &element)?, out),
                "r" => self.run(xml, &element, out)?,
                "tr" => out.row(|out| self.content(xml, &element, out))?,
                "tc" => self.cell(xml, &element, out)?,
                "gridBefore" => out.end_cells(element.number("val").unwrap_or_default()),
                "hyperlink" | "fldSimple" => {
                    self.content(xml, &element, out)?;
                    let field = element.text("instr");
                    if let Some(address) = self.related.address(&element).or(linked(&field)) {
                        out.address(address)?;
                    }
                }
                // A formula's fractions and powers mean something else when run together.
                "num" | "den" | "sup" | "sub" => {
                    out.remark(match element.name() {
                        "den" => "/(",
                        "sup" => "^(",
                        "sub" => "_(",
                        _ => "(",
                    })?;
                    self.content(xml, &element, out)?;
                    out.remark(")")?;
                }
                "footnote" => self.note("Footnote", xml, &element, out)?,
                "endnote" => self.note("Endnote", xml, &element, out)?,
                "comment" => self.note("Comment", xml, &element, out)?,
                "del" | "moveFrom" | "Fallback" | "sdtPr" => xml.skip(&element)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn begin_paragraph(&mut self, properties: &Properties, out: &mut Output) {
        self.is_paragraph_hidden = self.styles.is_hidden(properties).unwrap_or(false);
        if let Some(level) = self.styles.heading_level(properties) {
            out.mark_heading(level);
        }
        if !properties.is_deleted
            && let Some(marker) = self.styles.next_marker(properties)
        {
            out.mark(&marker);
        }
    }

    fn cell(&mut self, xml: &mut Xml, cell: &Element, out: &mut Output) -> Step {
        let mut span = 1;
        while let Some(element) = xml.next_in(cell)? {
            match element.name() {
                "gridSpan" => span = element.number("val").unwrap_or(1),
                "tcPrChange" | "sdtPr" => xml.skip(&element)?,
                "p" | "tbl" => {
                    self.is_paragraph_hidden = false;
                    self.content(xml, &element, out)?;
                    out.end_paragraph();
                }
                _ => {}
            }
        }
        out.end_cells(span);
        Ok(())
    }

    fn run(&mut self, xml: &mut Xml, run: &Element, out: &mut Output) -> Step {
        let mut is_hidden = self.is_paragraph_hidden;
        while let Some(element) = xml.next_in(run)? {
            match element.name() {
                "rPr" => {
                    let properties = Properties::read(xml, &element)?;
                    is_hidden = self.styles.is_hidden(&properties).unwrap_or(is_hidden);
                }
                _ if is_hidden => xml.skip(&element)?,
                "t" => out.words(&xml.text_in(&element)?)?,
                "tab" | "ptab" => out.words("\t")?,
                "br" | "cr" => out.end_line(),
                "noBreakHyphen" => out.words("-")?,
                "sym" | "symEx" => out.words(&symbol(&element).to_string())?,
                "checkBox" => out.words(check_box(xml, &element)?)?,
                "footnoteReference" => self.reference("Footnote", &element, out)?,
                "endnoteReference" => self.reference("Endnote", &element, out)?,
                "commentReference" => self.reference("Comment", &element, out)?,
                "fldChar" | "instrText" => self.field(xml, &element, out)?,
                "docPr" => self.picture_description = element.text("descr"),
                "pic" | "imagedata" => {
                    out.picture(&std::mem::take(&mut self.picture_description))?;
                }
                "OLEObject" => out.remark("[Embedded object]")?,
                "textpath" => out.words(&element.text("string"))?,
                "txbxContent" => {
                    out.end_line();
                    self.content(xml, &element, out)?;
                }
                // The fallback repeats a text box for older programs.
                "Fallback" | "rt" => xml.skip(&element)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn field(&mut self, xml: &mut Xml, element: &Element, out: &mut Output) -> Step {
        match element.get("fldCharType").as_deref() {
            Some("begin") => self.fields.push(String::new()),
            Some("end") => {
                if let Some(address) = self.fields.pop().as_deref().and_then(linked) {
                    out.address(address)?;
                }
            }
            Some(_) => {}
            None => {
                if let Some(field) = self.fields.last_mut() {
                    field.push_str(&xml.text_in(element)?);
                }
            }
        }
        Ok(())
    }

    fn reference(&mut self, kind: &'static str, element: &Element, out: &mut Output) -> Step {
        let numbers = self.notes.entry(kind).or_default();
        let next = numbers.len() + 1;
        let number = numbers.entry(element.text("id")).or_insert(next);
        out.remark(&format!("[{kind} {number}]"))
    }

    fn note(&mut self, kind: &str, xml: &mut Xml, note: &Element, out: &mut Output) -> Step {
        let Some(number) = self.notes.get(kind).and_then(|all| all.get(&note.text("id"))) else {
            return xml.skip(note);
        };
        let label = match note.text("author").as_str() {
            "" => format!("{kind} {number}"),
            author => format!("{kind} {number} by {author}"),
        };
        out.end_paragraph();
        out.aside(&label, |out| self.content(xml, note, out))
    }
}

/// The address in a field such as `HYPERLINK "https://example.org"`.
fn linked(field: &str) -> Option<&str> {
    let rest = field.trim_start().strip_prefix("HYPERLINK")?.trim_start();
    rest.strip_prefix('"')?.split('"').next()
}

/// A symbol font's characters have private codes, of which only the ticks and boxes are known.
fn symbol(element: &Element) -> char {
    let code = u32::from_str_radix(&element.text("char"), 16).ok().and_then(char::from_u32);
    match (element.text("font").as_str(), code) {
        ("Wingdings", Some('\u{f0fc}')) => '✓',
        ("Wingdings", Some('\u{f0fd}' | '\u{f0fe}' | '\u{f078}')) => '☒',
        ("Wingdings", Some('\u{f0a8}' | '\u{f06f}')) => '☐',
        (_, None | Some('\u{f000}'..='\u{f0ff}')) => char::REPLACEMENT_CHARACTER,
        (_, Some(symbol)) => symbol,
    }
}

fn check_box(xml: &mut Xml, parent: &Element) -> Step<&'static str> {
    let mut is_checked = false;
    while let Some(element) = xml.next_in(parent)? {
        if matches!(element.name(), "default" | "checked") {
            is_checked = element.flag("val").unwrap_or(true);
        }
    }
    Ok(if is_checked { "☒" } else { "☐" })
}
