//! Where a path leads, and through which links.

use std::path::{Component, Path, PathBuf};

/// Linux's own limit. A path with more links cannot be opened.
const MAX_LINKS: usize = 40;

pub(super) struct RealPath {
    /// Free of links. Unlike with `canonicalize`, it need not exist.
    pub path: PathBuf,
    /// The real place of each link on the way.
    pub links: Vec<PathBuf>,
}

impl RealPath {
    pub(super) fn of(absolute: &Path) -> Self {
        let mut real = Self { path: PathBuf::new(), links: Vec::new() };
        real.follow(absolute);
        real
    }

    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.path.pop()),
                _ => self.path.push(component),
            }
            if self.links.len() < MAX_LINKS
                && let Ok(target) = self.path.read_link()
            {
                self.links.push(self.path.clone());
                self.path.pop();
                self.follow(&target);
            }
        }
    }

    /// The first link on the way that lies in one of `folders`.
    pub(super) fn link_within(&self, folders: &[PathBuf]) -> Option<&PathBuf> {
        self.links.iter().find(|link| folders.iter().any(|folder| link.starts_with(folder)))
    }
}
