//! OpenDocument text, spreadsheets, presentations and drawings, which share one vocabulary.

mod styles;
mod table;

use self::styles::{OUTLINE, Styles};
use crate::Refusal;
use crate::numbering::bullet;
use crate::output::{Output, Step};
use crate::package::Package;
use crate::xml::{Element, Node, Xml};

const MANIFEST: &str = "META-INF/manifest.xml";
const CONTENT: &str = "content.xml";
const MAX_SPACES: usize = 80;

pub(crate) fn read(package: &mut Package, out: &mut Output) -> Step {
    if package.has(MANIFEST) {
        let mut xml = package.open(MANIFEST)?;
        let root = xml.root()?;
        if xml.find_in(&root, "encryption-data")?.is_some() {
            return Err(Refusal::Encrypted.into());
        }
    }
    let is_spreadsheet = kind(package)?.name() == "spreadsheet";
    let mut document = Document { is_spreadsheet, ..Document::default() };
    for part in ["styles.xml", CONTENT] {
        if package.has(part) {
            document.part(&mut package.open(part)?, out)?;
        }
    }
    Ok(())
}

/// The element in the body, whose name tells the kind of document.
fn kind(package: &mut Package) -> Step<Element> {
    if !package.has(CONTENT) {
        return Err(Refusal::UnknownKind.into());
    }
    let mut xml = package.open(CONTENT)?;
    let root = xml.root()?;
    let body = xml.find_in(&root, "body")?.ok_or(Refusal::UnknownKind)?;
    Ok(xml.next_in(&body)?.ok_or(Refusal::Empty)?)
}

#[derive(Default)]
struct Document {
    styles: Styles,
    /// The style of each open list.
    lists: Vec<String>,
    slides: usize,
    is_spreadsheet: bool,
}

impl Document {
    fn part(&mut self, xml: &mut Xml, out: &mut Output) -> Step {
        let root = xml.root()?;
        while let Some(element) = xml.next_in(&root)? {
            match element.name() {
                "body" => {
                    if out.has_words() {
                        out.title("Body")?;
                    }
                    self.content(xml, &element, false, out)?;
                }
                // A spreadsheet always has headers, with stand-ins for the sheet's name and page.
                "master-page" if self.is_spreadsheet => xml.skip(&element)?,
                "header" | "header-first" | "header-left" => {
                    self.margin("Header", xml, &element, out)?;
                }
                "footer" | "footer-first" | "footer-left" => {
                    self.margin("Footer", xml, &element, out)?;
                }
                "frame" => xml.skip(&element)?,
                _ => self.styles.read(xml, &element)?,
            }
        }
        Ok(())
    }

    fn margin(&mut self, title: &str, xml: &mut Xml, margin: &Element, out: &mut Output) -> Step {
        if margin.flag("display") == Some(false) {
            return xml.skip(margin);
        }
        out.section_once(title, |out| self.content(xml, margin, false, out))
    }

    /// Text counts only within a paragraph, where `is_inline` is set.
    fn content(
        &mut self,
        xml: &mut Xml,
        parent: &Element,
        is_inline: bool,
        out: &mut Output,
    ) -> Step {
        while let Some(node) = xml.node_in(parent)? {
            match node {
                Node::Text(text) if is_inline => out.words(&text.replace(['\n', '\t'], " "))?,
                Node::Text(_) => {}
                Node::Element(element) => self.element(xml, &element, out)?,
            }
        }
        Ok(())
    }

    /// Names are matched with their customary prefixes, since `title` or `date` alone is ambiguous.
    fn element(&mut self, xml: &mut Xml, element: &Element, out: &mut Output) -> Step {
        match element.full_name() {
            "draw:page" => self.slide(xml, element, out)?,
            "table:table" => self.table(xml, element, out)?,
            _ if self.styles.hides(element) => xml.skip(element)?,
            "text:p" | "text:h" => self.paragraph(xml, element, out)?,
            "text:s" => out.words(&" ".repeat(element.number("c").unwrap_or(1).min(MAX_SPACES)))?,
            "text:tab" => out.words("\t")?,
            "text:line-break" => out.end_line(),
            "text:a" => {
                self.content(xml, element, true, out)?;
                out.address(&element.text("href"))?;
            }
            "text:list" => self.list(xml, element, out)?,
            "text:list-item" => self.item(element, out),
            "text:note" => {
                let is_endnote = element.text("note-class") == "endnote";
                let label = if is_endnote { "Endnote" } else { "Footnote" };
                out.aside(label, |out| self.content(xml, element, false, out))?;
            }
            "office:annotation" | "officeooo:annotation" => {
                out.aside("Comment", |out| self.content(xml, element, false, out))?;
            }
            "presentation:notes" => {
                out.section("Speaker notes", |out| self.content(xml, element, false, out))?;
            }
            "draw:frame" => self.frame(xml, element, out)?,
            "text:tracked-changes"
            | "table:tracked-changes"
            | "table:content-validations"
            | "text:number"
            | "text:ruby-text"
            | "text:script"
            | "office:forms"
            | "office:binary-data"
            | "svg:title"
            | "svg:desc" => xml.skip(element)?,
            _ => {}
        }
        Ok(())
    }

    fn paragraph(&mut self, xml: &mut Xml, paragraph: &Element, out: &mut Output) -> Step {
        if paragraph.name() == "h" {
            let level = paragraph.number("outline-level").unwrap_or(1_usize);
            out.mark_heading(level);
            if self.lists.is_empty()
                && paragraph.flag("is-list-header") != Some(true)
                && let Some(outline) = self.styles.list(OUTLINE)
            {
                out.mark(&outline.next_marker(level.saturating_sub(1)));
            }
        }
        self.content(xml, paragraph, true, out)?;
        out.end_paragraph();
        Ok(())
    }

    fn list(&mut self, xml: &mut Xml, list: &Element, out: &mut Output) -> Step {
        let style = list.get("style-name").or(self.lists.last().cloned()).unwrap_or_default();
        let continues =
            list.flag("continue-numbering") == Some(true) || list.get("continue-list").is_some();
        if self.lists.is_empty()
            && !continues
            && let Some(list) = self.styles.list(&style)
        {
            list.restart(0, None);
        }
        self.lists.push(style);
        // An item that only holds a deeper list shows no number.
        out.end_paragraph();
        self.content(xml, list, false, out)?;
        self.lists.pop();
        Ok(())
    }

    fn item(&mut self, item: &Element, out: &mut Output) {
        let depth = self.lists.len().saturating_sub(1);
        let Some(list) = self.lists.last().and_then(|style| self.styles.list(style)) else {
            return out.mark(&bullet(depth));
        };
        if let Some(number) = item.number("start-value") {
            list.restart(depth, Some(number));
        }
        out.mark(&list.next_marker(depth));
    }

    fn slide(&mut self, xml: &mut Xml, slide: &Element, out: &mut Output) -> Step {
        self.slides += 1;
        if self.styles.hides(slide) {
            out.title(&format!("Slide {} is hidden.", self.slides))?;
            return xml.skip(slide);
        }
        out.title(&format!("Slide {}", self.slides))?;
        self.content(xml, slide, false, out)
    }

    /// A frame holds one thing in several forms, the best first.
    fn frame(&mut self, xml: &mut Xml, frame: &Element, out: &mut Output) -> Step {
        let mut is_picture = false;
        let mut is_text = false;
        let mut description = String::new();
        while let Some(element) = xml.next_in(frame)? {
            match element.name() {
                "text-box" | "table" => {
                    is_text = true;
                    out.end_line();
                    match frame.text("class").as_str() {
                        "page-number" => xml.skip(&element)?,
                        "title" => out.mark_heading(1),
                        _ => {}
                    }
                    if element.name() == "table" {
                        self.table(xml, &element, out)?;
                    } else {
                        self.content(xml, &element, false, out)?;
                    }
                }
                "object" | "object-ole" => {
                    is_text = true;
                    out.remark("[Embedded object]")?;
                    xml.skip(&element)?;
                }
                "image" => is_picture = true,
                "title" | "desc" => description = xml.text_in(&element)?,
                _ => {}
            }
        }
        if is_picture && !is_text {
            out.picture(&description)?;
            out.end_line();
        }
        Ok(())
    }
}
