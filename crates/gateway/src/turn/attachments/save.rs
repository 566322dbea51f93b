//! Keeping a copy of a file under `attachments.save_to`.

use std::path::Path;

use bytes::Bytes;
use tokio::time::timeout;
use tracing::warn;

use super::Reader;
use crate::types::{Event, random_number};

/// Within every file system's limit on a name.
const MAX_NAME_BYTES: usize = 200;

impl Reader<'_> {
    /// Each copy has a folder of its own, so that it keeps its name and overwrites nothing.
    pub(super) async fn save(&self, folder: &Path, name: &str, bytes: Bytes) -> Option<String> {
        let path = folder.join(format!("{:013x}", random_number())).join(plain_name(name));
        let written = path.to_string_lossy().into_owned();
        self.turn.record(Event::Saving { path: written.clone() });
        self.turn.log.commit().await;
        let saving = timeout(self.turn.deadline.time_left() / 2, self.documents.save(&path, bytes));
        match saving.await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(()) => Some(written),
            Err(error) => {
                warn!(
                    "a file could not be saved in {}: {error}; `turngate doctor` checks that folder",
                    folder.display()
                );
                None
            }
        }
    }
}

/// A name that is no path, no hidden file and no option, and that a shell takes as one word.
fn plain_name(name: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || ".-".contains(c) { c } else { '_' };
    let name: String = name.chars().map(plain).collect();
    // The end is kept, for its extension.
    let end = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..];
    match end.trim_start_matches(['.', '-']) {
        "" => "file".into(),
        name => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_plain_word() {
        for (sent, saved) in [
            ("März 2026.xlsx", "März_2026.xlsx"),
            ("../../etc/passwd", "_.._etc_passwd"),
            ("..", "file"),
            ("", "file"),
            (".bashrc", "bashrc"),
            ("-rf $(x)\n\0", "rf___x___"),
        ] {
            assert_eq!(plain_name(sent), saved);
        }
        let long = plain_name(&format!("{}.pdf", "語".repeat(200)));
        assert!(long.len() <= MAX_NAME_BYTES && long.ends_with("語.pdf"));
    }
}
