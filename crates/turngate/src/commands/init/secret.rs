//! Secrets that are given without a question: by a flag, in a file, by another gateway or in the
//! environment.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{pasted, terminal};

const MAX_SECRET_BYTES: u64 = 64 << 10;

/// The first of these that there is.
pub(super) fn given(
    flag: Option<&str>,
    file: Option<&Path>,
    imported: Option<&str>,
    variable: &str,
) -> Result<Option<String>> {
    let given = match (flag, file) {
        (Some(value), _) => value.to_owned(),
        (None, Some(path)) => read_secret(path)?,
        (None, None) => {
            imported.map_or_else(|| std::env::var(variable).unwrap_or_default(), Into::into)
        }
    };
    let secret = pasted::secret(&given, variable);
    if secret.is_empty() {
        return Ok(None);
    }
    if flag.is_none() && file.is_none() && imported.is_none() {
        terminal::success(&format!("Taking {variable} from the environment"));
    }
    Ok(Some(secret))
}

fn read_secret(path: &Path) -> Result<String> {
    let shown = path.display();
    let text = File::open(path)
        .and_then(|file| io::read_to_string(file.take(MAX_SECRET_BYTES + 1)))
        .with_context(|| format!("cannot read {shown}"))?;
    ensure!(
        text.len() as u64 <= MAX_SECRET_BYTES && text.trim().lines().count() == 1,
        "{shown} should hold the secret alone, on one line"
    );
    Ok(text)
}
