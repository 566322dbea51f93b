//! The port to a language model.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::FileReader;
use crate::types::{Failure, Item, Reply, Tool, VoiceNote};
use crate::util::memory::Reservation;

#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one streamed attempt, with no retry and no time limit. Dropping the future closes the
    /// connection. `on_stream` is given each piece as it arrives.
    async fn attempt(
        &self,
        request: ModelRequest<'_>,
        on_stream: OnStream<'_>,
    ) -> Result<Reply, Failure>;

    /// What the client has had to do to the tools that the provider refused, for the operator.
    fn refused_tools(&self) -> Option<String> {
        None
    }
}

#[async_trait]
pub trait Transcriber: Send + Sync {
    /// Makes one attempt, with no time limit.
    async fn transcribe(
        &self,
        name: &str,
        mime: &str,
        audio: Bytes,
    ) -> Result<Transcription, Failure>;
}

#[async_trait]
pub trait Speaker: Send + Sync {
    /// Makes one attempt, with no time limit. A server may answer in another format than this.
    async fn speak(&self, text: &str, format: AudioFormat) -> Result<VoiceNote, Failure>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AudioFormat {
    Opus,
    Mp3,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcription {
    pub text: String,
    /// The recording's length, if the provider tells it.
    pub seconds: Option<f64>,
    /// What the provider says that it cost.
    pub cost: Option<f64>,
}

pub type OnStream<'a> = &'a (dyn Fn(Streamed<'_>) + Sync);

#[derive(Clone, Copy, Debug)]
pub enum Streamed<'a> {
    /// A piece of the answer.
    Text(&'a str),
    /// This many bytes of anything else that the model wrote: reasoning, or a call's arguments.
    /// None at all, to say that the provider has accepted the request, or is still at work.
    Hidden(usize),
}

#[derive(Clone, Copy)]
pub struct ModelRequest<'a> {
    /// The system prompt, or empty if there is none.
    pub system: &'a str,
    /// Every call in the history is followed by its result. Two `User` items may be neighbours.
    pub history: &'a [Item],
    pub tools: &'a [Arc<Tool>],
    /// False when the tools are listed only so that the request keeps its prefix.
    pub may_call: bool,
    /// Another model can take over, which is better than an answer without any tools.
    pub has_fallback: bool,
    /// None only for a small request without files.
    pub upload: Option<&'a Upload>,
}

/// What sending a request takes.
pub struct Upload {
    /// The files in the history are read from here, part by part, as the request goes out.
    pub files: Arc<dyn FileReader>,
    room: Mutex<Reservation>,
}

impl Upload {
    pub fn new(files: Arc<dyn FileReader>, room: Reservation) -> Self {
        Self { files, room: room.into() }
    }

    /// The room for the request's body, to keep until that is sent. A slow model then holds none.
    pub fn take_room(&self) -> Reservation {
        std::mem::take(&mut self.room.lock())
    }
}
