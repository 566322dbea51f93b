//! Turning Markdown into the messages and files that one place can take, without any secret.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::{Platform, wording};
use crate::ports::Unreadable;
use crate::runtime::{CurrentSettings, SessionLog};
use crate::state::Part;
use crate::types::{Event, Media, Piece, Place, StoredFile, TurnId};
use crate::util::memory::{MemoryBudget, UNCOUNTED_BYTES};
use crate::util::secrets::Secrets;
use crate::util::text::first_bytes;

/// An answer that needs more messages goes as its beginning and a file.
const MAX_MESSAGES: usize = 12;
const BEGINNING_MESSAGES: usize = 2;
const ANSWER_FILE: &str = "answer.md";
/// More than `MAX_MESSAGES` hold on any platform; no more is ever rendered.
const MAX_RENDERED_BYTES: usize = 200_000;
/// A model's Markdown that is longer is rendered away from the sessions' thread.
const MAX_INLINE_BYTES: usize = 4096;
/// A nearly full disk takes text but no file. After this long, a long answer goes in messages.
const STORE_WAIT: Duration = Duration::from_secs(2);
/// An upload holds the file, and the platform's SDK up to two copies of it.
const UPLOAD_COPIES: usize = 3;

pub(crate) struct Composer<'a> {
    pub(super) log: &'a SessionLog,
    pub(super) place: &'a Place,
    pub(super) platform: &'a Arc<Platform>,
    pub(super) settings: &'a CurrentSettings,
    pub(super) memory: &'a MemoryBudget,
}

impl Composer<'_> {
    /// Whether laying out this answer may take long, and so is a job for [`Self::long_answer`].
    pub(crate) fn is_long_answer(text: &str) -> bool {
        text.len() > MAX_INLINE_BYTES
    }

    /// Lays out a model's answer on another thread.
    pub(crate) async fn long_answer(&self, markdown: String) -> Vec<Piece> {
        self.pieces(markdown, MAX_INLINE_BYTES).await
    }

    /// Lays out our own words or a short answer, which nearly always takes no time.
    pub(crate) async fn ending(&self, markdown: String) -> Vec<Piece> {
        self.pieces(markdown, UNCOUNTED_BYTES).await
    }

    /// As much of a model's unfinished text as fits one message. The caller has removed the secrets.
    pub(super) async fn first_message(&self, markdown: String) -> Option<String> {
        let first = |platform: &Platform, _: &_, markdown: &str| {
            platform.render(markdown)?.into_iter().next()
        };
        self.render(markdown, MAX_INLINE_BYTES, first).await
    }

    /// Puts one line that ends no turn in the outbox.
    pub(super) fn announce(&self, line: &str) {
        self.announce_messages(messages(self.platform, &self.settings.get().secrets.redact(line)));
    }

    /// The platform would not take this file. A long answer goes on in messages after all, and of
    /// any other file the chat is told.
    pub(super) async fn announce_file_fallback(&self, file: &StoredFile) {
        let Some(answer) = self.answer_in(file).await else {
            return self.announce(&wording::file_not_posted(&file.name));
        };
        let all = |platform: &Platform, _: &_, answer: &str| messages(platform, answer);
        let all = self.render(answer, MAX_INLINE_BYTES, all).await;
        self.announce_messages(all.into_iter().skip(BEGINNING_MESSAGES));
    }

    /// Says that the chat would not take a text, unless the same notice is still in the
    /// outbox. So one stands for all the parts of an ending, and none follows a notice that is refused.
    pub(super) fn announce_filtered(&self) {
        let notice = messages(self.platform, wording::FILTERED);
        let is_notice = |part: &Part| matches!(&part.piece, Piece::Text(it) if notice.contains(it));
        if !self.log.read(|state| state.outbox.iter().any(is_notice)) {
            self.announce_messages(notice);
        }
    }

    fn announce_messages(&self, messages: impl IntoIterator<Item = String>) {
        let parts = messages.into_iter().map(Piece::Text).collect();
        self.log.record(TurnId::random(), Event::Announced { place: self.place.clone(), parts });
    }

    /// The file without its secrets, once there is room to upload it.
    pub(super) async fn read_for_upload(&self, file: &StoredFile) -> Result<Media, Unreadable> {
        let room = self.memory.reserve(file.size * UPLOAD_COPIES).await;
        let files = self.log.files();
        let mut bytes = Vec::with_capacity(file.size);
        for number in 0..file.parts() {
            bytes.extend_from_slice(&files.read_part(file.id, number).await?);
        }
        let settings = self.settings.get();
        let redact = move || room.hold(settings.secrets.redact_file(&bytes).unwrap_or(bytes));
        let bytes = self.memory.off_thread_if_large(file.size, redact).await;
        Ok(Media::new(&file.name, &file.mime, bytes))
    }

    async fn answer_in(&self, file: &StoredFile) -> Option<String> {
        if file.name != ANSWER_FILE || file.size > MAX_RENDERED_BYTES {
            return None;
        }
        let file = self.read_for_upload(file).await.ok()?;
        str::from_utf8(&file.bytes).ok().map(String::from)
    }

    async fn pieces(&self, markdown: String, max_inline: usize) -> Vec<Piece> {
        let (mut texts, whole) = self.render(markdown, max_inline, lay_out).await;
        let Some(whole) = whole else { return texts.into_iter().map(Piece::Text).collect() };
        let is_all_rendered = whole.len() <= MAX_RENDERED_BYTES;
        let stored = self.log.store_file(Media::new(ANSWER_FILE, "text/markdown", whole));
        let file = timeout(STORE_WAIT, stored).await.ok();
        if file.is_some() {
            texts.truncate(BEGINNING_MESSAGES);
        } else if !is_all_rendered {
            texts.extend(messages(self.platform, &wording::file_not_posted(ANSWER_FILE)));
        }
        texts.into_iter().map(Piece::Text).chain(file.map(Piece::File)).collect()
    }

    /// Runs `renderer`, on another thread if `markdown` has more than `max_inline` bytes.
    async fn render<T: Send + 'static>(
        &self,
        markdown: String,
        max_inline: usize,
        renderer: fn(&Platform, &Secrets, &str) -> T,
    ) -> T {
        let settings = self.settings.get();
        if markdown.len() <= max_inline {
            return renderer(self.platform, &settings.secrets, &markdown);
        }
        let platform = Arc::clone(self.platform);
        let work = move || renderer(&platform, &settings.secrets, &markdown);
        Box::pin(self.memory.off_thread(work)).await
    }
}

/// The messages for an ending, and the whole of it if that is to go as a file.
fn lay_out(
    platform: &Platform,
    secrets: &Secrets,
    markdown: &str,
) -> (Vec<String>, Option<String>) {
    let markdown = secrets.redact(markdown);
    if !platform.capabilities.long_answer_as_file {
        return (messages(platform, &markdown), None);
    }
    let texts = messages(platform, first_bytes(&markdown, MAX_RENDERED_BYTES));
    if texts.len() > MAX_MESSAGES || markdown.len() > MAX_RENDERED_BYTES {
        (texts, Some(markdown.into_owned()))
    } else {
        (texts, None)
    }
}

fn messages(platform: &Platform, markdown: &str) -> Vec<String> {
    let parts = platform.render(markdown);
    parts.or_else(|| platform.render(wording::UNSHOWABLE)).unwrap_or_default()
}
