//! What Word's styles and lists say about a paragraph.

use std::collections::HashMap;

use super::relationships::Relationships;
use crate::numbering::{LEVELS, Level, List};
use crate::output::Step;
use crate::package::Package;
use crate::xml::{Element, Xml};

/// Styles can be based on each other in a circle.
const MAX_BASES: usize = 16;
/// A list takes far more memory than the XML that declares it.
const MAX_LISTS: usize = 20_000;
/// The outline level of text that is no heading.
const BODY_LEVEL: usize = 9;

/// The properties of a style, a paragraph or a run.
#[derive(Default)]
pub(super) struct Properties {
    base: Option<String>,
    outline_level: Option<usize>,
    list: Option<u32>,
    depth: Option<usize>,
    is_hidden: Option<bool>,
    pub(super) is_deleted: bool,
}

impl Properties {
    pub(super) fn read(xml: &mut Xml, parent: &Element) -> Step<Self> {
        let mut all = Self::default();
        while let Some(element) = xml.next_in(parent)? {
            match element.name() {
                "basedOn" | "pStyle" | "rStyle" => all.base = all.base.or(element.get("val")),
                "name" => {
                    let name = element.text("val").to_lowercase();
                    let level = name.strip_prefix("heading ").and_then(|n| n.parse::<usize>().ok());
                    all.outline_level = level.and_then(|level| level.checked_sub(1));
                }
                "outlineLvl" => all.outline_level = element.number("val"),
                "numId" => all.list = element.number("val"),
                "ilvl" => all.depth = element.number("val"),
                // In a paragraph's properties, it hides only the paragraph's mark.
                "vanish" if parent.name() != "pPr" => {
                    all.is_hidden = element.flag("val").or(Some(true));
                }
                "del" | "moveFrom" => all.is_deleted = true,
                "pPrChange" | "rPrChange" => xml.skip(&element)?,
                _ => {}
            }
        }
        Ok(all)
    }
}

#[derive(Default)]
pub(super) struct Styles {
    by_id: HashMap<String, Properties>,
    definitions: HashMap<u32, List>,
    instances: HashMap<u32, Instance>,
}

/// A use of a list's definition. All uses count together, unless one restarts.
#[derive(Default)]
struct Instance {
    definition: u32,
    restarts: Vec<(usize, Option<usize>)>,
}

impl Styles {
    pub(super) fn read(package: &mut Package, related: &Relationships) -> Step<Self> {
        let mut all = Self::default();
        for part in related.parts("styles").chain(related.parts("numbering")) {
            let mut xml = package.open(part)?;
            let root = xml.root()?;
            while let Some(element) = xml.next_in(&root)? {
                match element.name() {
                    "style" => {
                        let style = Properties::read(&mut xml, &element)?;
                        all.by_id.insert(element.text("styleId"), style);
                    }
                    "abstractNum" if all.definitions.len() < MAX_LISTS => {
                        let id = element.number("abstractNumId").unwrap_or_default();
                        all.definitions.insert(id, definition(&mut xml, &element)?);
                    }
                    "num" => {
                        let id = element.number("numId").unwrap_or_default();
                        all.instances.insert(id, instance(&mut xml, &element)?);
                    }
                    _ => {}
                }
            }
        }
        Ok(all)
    }

    pub(super) fn is_hidden(&self, own: &Properties) -> Option<bool> {
        self.inherited(own, |style| style.is_hidden)
    }

    pub(super) fn heading_level(&self, own: &Properties) -> Option<usize> {
        let level = self.inherited(own, |style| style.outline_level)?;
        if level < BODY_LEVEL { Some(level + 1) } else { None }
    }

    pub(super) fn next_marker(&mut self, own: &Properties) -> Option<String> {
        let depth = self.inherited(own, |style| style.depth).unwrap_or_default();
        let id = self.inherited(own, |style| style.list)?;
        let instance = self.instances.get_mut(&id)?;
        let list = self.definitions.get_mut(&instance.definition)?;
        for (depth, number) in instance.restarts.drain(..) {
            list.restart(depth, number);
        }
        Some(list.next_marker(depth))
    }

    fn inherited<T>(&self, own: &Properties, get: fn(&Properties) -> Option<T>) -> Option<T> {
        std::iter::successors(Some(own), |style| self.by_id.get(style.base.as_ref()?))
            .take(MAX_BASES)
            .find_map(get)
    }
}

fn definition(xml: &mut Xml, parent: &Element) -> Step<List> {
    let mut list = List::default();
    while let Some(owner) = xml.find_in(parent, "lvl")? {
        let mut level = Level::default();
        while let Some(element) = xml.next_in(&owner)? {
            match element.name() {
                "start" => level.start = element.number("val").unwrap_or_default(),
                "numFmt" => level.format = element.text("val"),
                "lvlText" if level.format != "bullet" => level.pattern = element.get("val"),
                _ => {}
            }
        }
        list.levels[owner.number("ilvl").unwrap_or(0).min(LEVELS - 1)] = level;
    }
    Ok(list)
}

fn instance(xml: &mut Xml, parent: &Element) -> Step<Instance> {
    let mut instance = Instance::default();
    let mut depth = 0;
    while let Some(element) = xml.next_in(parent)? {
        match element.name() {
            "abstractNumId" => instance.definition = element.number("val").unwrap_or_default(),
            "lvlOverride" => depth = element.number("ilvl").unwrap_or_default(),
            "startOverride" => instance.restarts.push((depth, element.number("val"))),
            _ => {}
        }
    }
    Ok(instance)
}
