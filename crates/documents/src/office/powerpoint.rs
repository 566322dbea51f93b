//! PowerPoint presentations.

use super::drawing;
use super::relationships::Relationships;
use crate::Refusal;
use crate::output::{Output, Step};
use crate::package::Package;

pub(super) fn read(package: &mut Package, main: &str, out: &mut Output) -> Step {
    let related = Relationships::of(package, main)?;
    let mut slides = Vec::new();
    let mut xml = package.open(main)?;
    let root = xml.root()?;
    if let Some(list) = xml.find_in(&root, "sldIdLst")? {
        while let Some(slide) = xml.find_in(&list, "sldId")? {
            slides.push(related.target(&slide).ok_or(Refusal::Damaged)?);
        }
    }
    drop(xml);
    (1..).zip(slides).try_for_each(|(number, part)| slide(package, part, number, out))
}

fn slide(package: &mut Package, part: &str, number: usize, out: &mut Output) -> Step {
    if package.open(part)?.root()?.flag("show") == Some(false) {
        return out.title(&format!("Slide {number} is hidden."));
    }
    out.title(&format!("Slide {number}"))?;
    drawing::read(package, part, out)?;
    let related = Relationships::of(package, part)?;
    for notes in related.parts("notesSlide") {
        out.section("Speaker notes", |out| drawing::read(package, notes, out))?;
    }
    for comments in related.parts("comments") {
        let mut xml = package.open(comments)?;
        let root = xml.root()?;
        while let Some(element) = xml.next_in(&root)? {
            if matches!(element.name(), "text" | "txBody") {
                out.aside("Comment", |out| out.words(&xml.text_in(&element)?))?;
                out.end_line();
            }
        }
    }
    Ok(())
}
