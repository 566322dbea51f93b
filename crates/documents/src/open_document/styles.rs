//! What OpenDocument's styles hide and how they number.

use std::collections::{HashMap, HashSet};

use crate::numbering::{LEVELS, Level, List};
use crate::output::Step;
use crate::xml::{Element, Xml};

/// The key of the list that numbers headings. No style's name has a space.
pub(super) const OUTLINE: &str = " outline";
/// A list takes far more memory than the XML that declares it.
const MAX_LISTS: usize = 20_000;

#[derive(Default)]
pub(super) struct Styles {
    hidden: HashSet<String>,
    lists: HashMap<String, List>,
}

impl Styles {
    /// Takes note of `element` if it is a style.
    pub(super) fn read(&mut self, xml: &mut Xml, element: &Element) -> Step {
        let name = match element.name() {
            "style" => return self.read_visibility(xml, element),
            "list-style" => element.text("name"),
            "outline-style" => OUTLINE.to_owned(),
            _ => return Ok(()),
        };
        if self.lists.len() < MAX_LISTS {
            self.lists.insert(name, list(xml, element)?);
        }
        Ok(())
    }

    fn read_visibility(&mut self, xml: &mut Xml, style: &Element) -> Step {
        let mut is_hidden = self.hidden.contains(&style.text("parent-style-name"));
        while let Some(properties) = xml.next_in(style)? {
            if let Some(value) = properties.get("display").or(properties.get("visibility")) {
                is_hidden = matches!(value.as_str(), "none" | "false" | "hidden");
            }
        }
        if is_hidden {
            self.hidden.insert(style.text("name"));
        } else {
            // Each part has automatic styles of its own, under the same names.
            self.hidden.remove(&style.text("name"));
        }
        Ok(())
    }

    pub(super) fn hides(&self, element: &Element) -> bool {
        element.text("display") == "none"
            || element.flag("is-hidden") == Some(true)
            || self.hidden.contains(&element.text("style-name"))
    }

    pub(super) fn list(&mut self, name: &str) -> Option<&mut List> {
        self.lists.get_mut(name)
    }
}

fn list(xml: &mut Xml, style: &Element) -> Step<List> {
    let mut list = List::default();
    while let Some(element) = xml.next_in(style)? {
        if !matches!(element.name(), "list-level-style-number" | "outline-level-style") {
            continue;
        }
        let depth = element.number("level").unwrap_or(1).clamp(1, LEVELS);
        let shown = element.number("display-levels").unwrap_or(1).clamp(1, depth);
        let numbers: Vec<_> =
            (depth + 1 - shown..=depth).map(|level| format!("%{level}")).collect();
        let format = element.text("num-format");
        let pattern = if format.is_empty() {
            String::new()
        } else {
            [element.text("num-prefix"), numbers.join("."), element.text("num-suffix")].concat()
        };
        let start = element.number("start-value").unwrap_or(1);
        list.levels[depth - 1] = Level { format, pattern: Some(pattern), start };
    }
    Ok(list)
}
