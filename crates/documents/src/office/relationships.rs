//! The other parts and the addresses that a part refers to.

use std::collections::HashMap;

use crate::output::Step;
use crate::package::Package;
use crate::xml::Element;

#[derive(Default)]
pub(super) struct Relationships {
    /// The kind and name of each part, in the file's order.
    parts: Vec<(String, String)>,
    /// A part's name or an address, by id.
    targets: HashMap<String, String>,
}

impl Relationships {
    pub(super) fn of(package: &mut Package, part: &str) -> Step<Self> {
        let (folder, file) = part.rsplit_once('/').unwrap_or(("", part));
        let name = resolve(folder, &format!("_rels/{file}.rels"));
        let mut all = Self::default();
        if !package.has(&name) {
            return Ok(all);
        }
        let mut xml = package.open(&name)?;
        let root = xml.root()?;
        while let Some(element) = xml.next_in(&root)? {
            let mut target = element.text("Target");
            if element.text("TargetMode") != "External" {
                target = resolve(folder, &target);
                let kind = element.text("Type").rsplit('/').next().unwrap_or_default().to_owned();
                all.parts.push((kind, target.clone()));
            }
            all.targets.insert(element.text("Id"), target);
        }
        drop(xml);
        all.parts.retain(|(kind, name)| kind == "officeDocument" || package.has(name));
        Ok(all)
    }

    pub(super) fn parts(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.parts.iter().filter(move |part| part.0 == kind).map(|part| part.1.as_str())
    }

    pub(super) fn target(&self, element: &Element) -> Option<&str> {
        self.targets.get(&element.get(":id")?).map(String::as_str)
    }

    /// Where a link leads, unless that is within the document.
    pub(super) fn address(&self, link: &Element) -> Option<&str> {
        self.target(link).filter(|target| target.contains(':'))
    }
}

fn resolve(folder: &str, target: &str) -> String {
    let base = if target.starts_with('/') { "" } else { folder };
    let mut path = Vec::new();
    for step in base.split('/').chain(target.split(['/', '\\'])) {
        match step {
            "" | "." => {}
            ".." => _ = path.pop(),
            _ => path.push(step),
        }
    }
    path.join("/")
}
