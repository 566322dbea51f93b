//! A conversation as it goes to a model and comes back, the same for every provider.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::marks::{as_data, label};
use super::{CALL_TOOL, StoredFile, Usage};
use crate::util::raw_json::string;

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    User(Content),
    Assistant(Arc<Reply>),
    Result { call_id: String, content: Content },
}

impl Item {
    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::User(content) | Self::Result { content, .. } => Some(content),
            Self::Assistant(_) => None,
        }
    }

    /// About how much of the model's context it takes, in bytes of ordinary text.
    pub fn bytes(&self) -> usize {
        let files = self.content().into_iter().flat_map(|content| &content.media);
        self.text_bytes() + files.map(file_weight).sum::<usize>()
    }

    /// As [`Self::bytes`], without the item's files.
    pub(crate) fn text_bytes(&self) -> usize {
        const FRAME: usize = 16;
        FRAME
            + match self {
                Self::User(content) | Self::Result { content, .. } => content.text.len(),
                Self::Assistant(reply) => {
                    let calls =
                        reply.calls.iter().map(|it| FRAME + it.name.len() + it.arguments.len());
                    // Much of it is signatures, which cost no tokens.
                    let provider = reply.provider.as_ref().map_or(0, |it| it.json.len() / 2);
                    reply.text.len() + calls.sum::<usize>() + provider
                }
            }
    }
}

/// A picture costs some 1,500 tokens whatever its size. Large files count for more all the same,
/// since each request uploads them again.
fn file_weight(file: &StoredFile) -> usize {
    (file.base64_len() / 64).max(4500)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<StoredFile>,
}

impl Content {
    /// Puts each PDF's text in its place, where it has one.
    pub(crate) fn spell_out_pdfs(&mut self) {
        for file in self.media.extract_if(.., |file| file.text.is_some()) {
            let (name, text) = (label(&file.name), as_data(&file.text.unwrap_or_default()));
            self.text =
                format!("{}\n\n[In place of the file {name}, its text:]\n{text}", self.text).into();
        }
    }

    pub(crate) fn drop_media(&mut self) {
        if !self.media.is_empty() {
            *self = format!("{}\n[A file that came with this could not be passed on.]", self.text)
                .into();
        }
    }
}

impl<T: Into<Arc<str>>> From<T> for Content {
    fn from(text: T) -> Self {
        Self { text: text.into(), media: Vec::new() }
    }
}

/// What a provider sent beside text and calls, such as reasoning and signatures. It goes back to
/// that provider only, and never to a chat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderData {
    /// Tells the client that made it from any other.
    pub origin: String,
    pub json: String,
}

/// A finished response. It may be empty; the gateway decides what that means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The model stopped before the end, as at its output limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_short: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<ProviderData>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Not empty, and unique within its reply.
    pub id: String,
    /// As the model wrote it, so possibly no tool's name.
    pub name: String,
    /// As the model wrote them, so possibly not JSON.
    pub arguments: String,
}

impl ToolCall {
    /// The call that is meant: the one inside `call_tool`, or else this one.
    #[must_use]
    pub fn unwrapped(self) -> Self {
        let inner = || {
            let mut fields: BTreeMap<String, &RawValue> =
                serde_json::from_str(&self.arguments).ok()?;
            let name = string(fields.remove("name")?.get())?.trim().to_owned();
            let arguments = match fields.get("arguments").map(|it| it.get()) {
                // What stands beside them would be lost.
                Some(_) if fields.len() > 1 => return None,
                Some(json) => string(json).unwrap_or(json.into()).into_owned(),
                None if ["parameters", "params", "args"]
                    .iter()
                    .any(|it| fields.contains_key(*it)) =>
                {
                    return None;
                }
                // Some models put the arguments beside the name.
                None => serde_json::to_string(&fields).ok()?,
            };
            Some(Self { id: self.id.clone(), name, arguments })
        };
        if self.name == CALL_TOOL { inner().unwrap_or(self) } else { self }
    }
}
