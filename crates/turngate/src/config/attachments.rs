//! The `attachments` section.

use std::path::PathBuf;

use config::Value;
use serde::Deserialize;

use super::error::{Problem, Within};
use super::values::Text;
use super::{Paths, section};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Keys {
    save_to: Option<Text>,
}

pub(super) fn save_to(value: Value, paths: &mut Paths) -> Result<Option<PathBuf>, Problem> {
    let keys: Keys = section::read(value)?;
    Text::filled(keys.save_to).map(|folder| paths.folder(&folder)).transpose().within("save_to")
}
