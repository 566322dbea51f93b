//! Shapes, diagrams and charts, which all Office formats share.

use super::relationships::Relationships;
use crate::cell;
use crate::numbering::bullet;
use crate::output::{Output, Step};
use crate::package::Package;
use crate::xml::{Element, Xml};

/// Writes a part that is made of shapes, such as a slide.
pub(super) fn read(package: &mut Package, part: &str, out: &mut Output) -> Step {
    let related = Relationships::of(package, part)?;
    let mut xml = package.open(part)?;
    let root = xml.root()?;
    shapes(&mut xml, &root, &related, root.name() == "notes", out)?;
    drop(xml);
    read_graphics(package, &related, out)
}

/// Writes the diagrams and charts that a part refers to.
pub(super) fn read_graphics(
    package: &mut Package,
    related: &Relationships,
    out: &mut Output,
) -> Step {
    for part in related.parts("diagramData") {
        let mut xml = package.open(part)?;
        let root = xml.root()?;
        out.section("Diagram", |out| {
            shapes(&mut xml, &root, &Relationships::default(), false, out)
        })?;
    }
    for part in related.parts("chart") {
        out.title("Chart")?;
        chart(&mut package.open(part)?, out)?;
    }
    Ok(())
}

fn shapes(
    xml: &mut Xml,
    parent: &Element,
    related: &Relationships,
    is_notes: bool,
    out: &mut Output,
) -> Step {
    let mut placeholder = None;
    let mut description = String::new();
    let mut numbers = Vec::new();
    while let Some(element) = xml.next_in(parent)? {
        match element.name() {
            "sp" | "pic" | "grpSp" | "graphicFrame" => {
                shapes(xml, &element, related, is_notes, out)?;
            }
            "cNvPr" if element.flag("hidden") == Some(true) => return xml.skip(parent),
            "cNvPr" => description = element.text("descr"),
            "ph" => match element.text("type").as_str() {
                // A page of notes also has the slide's picture, its number and the date.
                "body" if is_notes => {}
                _ if is_notes => return xml.skip(parent),
                "sldNum" => return xml.skip(parent),
                kind => placeholder = Some(kind.to_owned()),
            },
            "blip" if parent.name() == "pic" => {
                out.picture(&description)?;
                out.end_paragraph();
            }
            "tr" => out.row(|out| shapes(xml, &element, related, false, out))?,
            "tc" => {
                shapes(xml, &element, related, false, out)?;
                out.end_cells(1);
            }
            "p" => paragraph(xml, &element, related, placeholder.as_deref(), &mut numbers, out)?,
            "Fallback" => xml.skip(&element)?,
            _ => {}
        }
    }
    Ok(())
}

/// `numbers` holds the depth and number of each numbered item that is still being counted.
fn paragraph(
    xml: &mut Xml,
    parent: &Element,
    related: &Relationships,
    placeholder: Option<&str>,
    numbers: &mut Vec<(usize, usize)>,
    out: &mut Output,
) -> Step {
    let mut depth = 0;
    let mut number = None;
    // A slide's body inherits bullets from its layout.
    let mut marker = match placeholder {
        Some("title" | "ctrTitle") => "# ".to_owned(),
        Some("" | "body" | "obj") => bullet(0),
        _ => String::new(),
    };
    let mut address = None;
    while let Some(element) = xml.next_in(parent)? {
        match element.name() {
            "pPr" => {
                depth = element.number("lvl").unwrap_or_default();
                if marker == bullet(0) {
                    marker = bullet(depth);
                }
            }
            "buNone" if marker == bullet(depth) => marker.clear(),
            "buChar" => marker = bullet(depth),
            "buAutoNum" => {
                let last = numbers.iter().find(|item| item.0 == depth);
                let first = element.number("startAt").unwrap_or(1);
                let next = last.map_or(first, |item| item.1.saturating_add(1));
                marker = format!("{next}. ");
                number = Some((depth, next));
            }
            "hlinkClick" => address = related.address(&element),
            "t" => {
                out.mark(&std::mem::take(&mut marker));
                out.words(&xml.text_in(&element)?)?;
                if let Some(address) = address.take() {
                    out.address(address)?;
                }
            }
            "br" => out.end_line(),
            "Fallback" => xml.skip(&element)?,
            _ => {}
        }
    }
    numbers.retain(|item| item.0 < depth);
    numbers.extend(number);
    out.end_paragraph();
    Ok(())
}

/// A chart keeps a copy of its series' names, categories and values. Each becomes a row.
fn chart(xml: &mut Xml, out: &mut Output) -> Step {
    let mut is_1904 = false;
    let root = xml.root()?;
    while let Some(element) = xml.next_in(&root)? {
        match element.name() {
            "p" => paragraph(xml, &element, &Relationships::default(), None, &mut Vec::new(), out)?,
            "date1904" => is_1904 = element.flag("val").unwrap_or(true),
            "strCache" | "strLit" | "lvl" | "numCache" | "numLit" => {
                out.row(|out| points(xml, &element, is_1904, out))?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn points(xml: &mut Xml, parent: &Element, is_1904: bool, out: &mut Output) -> Step {
    let mut column = 0;
    let mut format = None;
    while let Some(element) = xml.next_in(parent)? {
        match element.name() {
            "formatCode" => format = cell::format(&xml.text_in(&element)?),
            "pt" => {
                let index = element.number("idx").unwrap_or(0_usize);
                out.end_cells(index.saturating_sub(column));
                column = index;
            }
            "v" if parent.name().starts_with("num") => {
                out.words(&cell::formatted(xml.text_in(&element)?, format.as_ref(), is_1904))?;
            }
            "v" => out.words(&xml.text_in(&element)?)?,
            _ => {}
        }
    }
    Ok(())
}
