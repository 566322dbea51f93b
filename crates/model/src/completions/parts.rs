//! The text and the files of a message.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::Value;
use turngate_gateway::types::StoredFile;

use super::dialect::Dialect;
use crate::cache_marks;
use crate::upload::placeholder;

pub(super) struct Parts<'a> {
    pub(super) parts: Vec<Part<'a>>,
    pub(super) is_always_list: bool,
}

impl<'a> Parts<'a> {
    pub(super) fn of_text(text: &'a str) -> Self {
        Self {
            parts: vec![Part::Text { text: text.into(), cache_control: None }],
            is_always_list: false,
        }
    }

    /// Has it written as a list. A mark goes on its last text.
    pub(super) fn list(&mut self, is_marked: bool) {
        self.is_always_list = true;
        let last_text = self.parts.iter_mut().rfind(|part| matches!(part, Part::Text { .. }));
        if let Some(Part::Text { cache_control, .. }) = last_text {
            *cache_control = is_marked.then(cache_marks::mark);
        }
    }
}

/// Servers without vision may take no list of parts at all.
impl Serialize for Parts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.parts[..] {
            [] => serializer.serialize_str(""),
            [Part::Text { text, .. }] if !self.is_always_list => serializer.serialize_str(text),
            parts => parts.serialize(serializer),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Value>,
    },
    ImageUrl {
        image_url: Image<'a>,
    },
    File {
        file: File<'a>,
    },
    DocumentUrl {
        #[serde(serialize_with = "data_url")]
        document_url: &'a StoredFile,
    },
}

impl<'a> Part<'a> {
    pub(super) fn of(media: &'a StoredFile, dialect: &Dialect) -> Self {
        if media.mime.starts_with("image/") {
            Self::ImageUrl { image_url: Image { url: media } }
        } else if dialect.is_at_mistral {
            Self::DocumentUrl { document_url: media }
        } else {
            Self::File { file: File { filename: &media.name, file_data: media } }
        }
    }
}

#[derive(Serialize)]
pub(super) struct Image<'a> {
    #[serde(serialize_with = "data_url")]
    url: &'a StoredFile,
}

#[derive(Serialize)]
pub(super) struct File<'a> {
    filename: &'a str,
    #[serde(serialize_with = "data_url")]
    file_data: &'a StoredFile,
}

fn data_url<S: Serializer>(media: &StoredFile, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("data:{};base64,{}", media.mime, placeholder(media)))
}
