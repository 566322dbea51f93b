//! Turning what a session has to say into the messages and files of its outbox.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::{Session, courier, usher};
use crate::platform::Platform;
use crate::ports::Measure;
use crate::types::{
    EndingKind, EpisodeReport, Event, Limit, Media, Piece, Place, Reply, StoredFile, TurnId,
};
use crate::util::memory::UNCOUNTED_BYTES;
use crate::util::secrets::Secrets;
use crate::wording;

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

/// What an ending says.
pub(crate) enum Speech {
    Silence,
    Markdown(String),
    /// By [`Session::lay_out_long_answer`].
    LaidOut(Vec<Piece>),
}

impl Session {
    /// Gives a message its ending, and has `speech` delivered. The episode's
    /// report rides on the first such ending after it is stored, and on any that its limit caused.
    pub(crate) async fn end(
        self: &Arc<Self>,
        turn: TurnId,
        ending: EndingKind,
        limit: Option<Limit>,
        speech: Speech,
    ) {
        let Some(open) = self.read(|state| state.turn(turn).cloned()) else { return };
        let is_spoken = !matches!(speech, Speech::Silence);
        let mut parts = match speech {
            Speech::Silence => Vec::new(),
            Speech::Markdown(markdown) => {
                let markdown =
                    wording::with_report(&markdown, self.due_report(turn, limit).as_ref());
                // Our own Markdown is plain, and the session takes no message while it waits here.
                self.pieces(markdown, UNCOUNTED_BYTES).await
            }
            Speech::LaidOut(mut pieces) => {
                if let Some(report) = self.due_report(turn, limit) {
                    let report = wording::with_report("", Some(&report));
                    pieces.extend(self.pieces(report.trim_start().into(), UNCOUNTED_BYTES).await);
                }
                pieces
            }
        };
        if is_spoken {
            parts.extend(open.files.into_iter().map(Piece::File));
        }
        if parts.is_empty() {
            let (platform, message) = (Arc::clone(&self.platform), open.message);
            self.spawn(async move { platform.dismiss(&message.place, &message.id).await });
        }
        self.record(turn, Event::Ended { ending, limit, parts });
        let took = self.shared.clock.since(open.received_at);
        self.measure(Measure::Turn { ending, limit, took });
        courier::dispatch(self);
        usher::dispatch(self);
    }

    fn due_report(&self, turn: TurnId, limit: Option<Limit>) -> Option<EpisodeReport> {
        self.close_episode_if_due(Some(turn));
        let is_due =
            limit.and_then(Limit::reason).is_some() || self.read(|state| state.episode.untold);
        is_due.then(|| self.report())
    }

    /// For the turn's own task, so that the session goes on taking messages meanwhile. None for an
    /// answer that takes no time to lay out.
    pub(crate) async fn lay_out_long_answer(
        &self,
        turn: TurnId,
        reply: &Reply,
    ) -> Option<Vec<Piece>> {
        if reply.text.len() <= MAX_INLINE_BYTES {
            return None;
        }
        let answer = self.read(|state| Some(wording::answer(reply, &state.turn(turn)?.tally)))?;
        Some(Box::pin(self.pieces(answer, MAX_INLINE_BYTES)).await)
    }

    /// Says one line that ends no message.
    pub(crate) fn announce(self: &Arc<Self>, place: &Place, line: &str) {
        let settings = self.shared.settings();
        let parts = messages(&self.platform, &settings.secrets.redact(line));
        let parts = parts.into_iter().map(Piece::Text).collect();
        self.record(TurnId::random(), Event::Announced { place: place.clone(), parts });
        courier::dispatch(self);
    }

    /// The platform would not take this file. A long answer goes on in messages after all.
    pub(super) async fn make_up_for(self: &Arc<Self>, place: &Place, file: &StoredFile) {
        let Some(answer) = self.answer_in(file).await else {
            return self.announce(place, &wording::file_not_posted(&file.name));
        };
        let parts = self.render(answer, |platform, _, answer| messages(platform, answer)).await;
        let parts = parts.into_iter().skip(BEGINNING_MESSAGES).map(Piece::Text).collect();
        self.record(TurnId::random(), Event::Announced { place: place.clone(), parts });
    }

    async fn answer_in(&self, file: &StoredFile) -> Option<String> {
        if file.name != ANSWER_FILE || file.size > MAX_RENDERED_BYTES {
            return None;
        }
        let file = self.read_for_upload(file).await.ok()?;
        str::from_utf8(&file.bytes).ok().map(String::from)
    }

    async fn pieces(&self, markdown: String, max_inline: usize) -> Vec<Piece> {
        let (mut messages, whole) = self.render_within(max_inline, markdown, lay_out).await;
        let Some(whole) = whole else { return messages.into_iter().map(Piece::Text).collect() };
        let is_complete = whole.len() <= MAX_RENDERED_BYTES;
        let stored = self.store(Media::new(ANSWER_FILE, "text/markdown", whole));
        let file = timeout(STORE_WAIT, stored).await.ok();
        if file.is_some() {
            messages.truncate(BEGINNING_MESSAGES);
        } else if !is_complete {
            messages.extend(self::messages(&self.platform, &wording::file_not_posted(ANSWER_FILE)));
        }
        messages.into_iter().map(Piece::Text).chain(file.map(Piece::File)).collect()
    }

    /// Runs `renderer` on text from a model, on another thread if it is long.
    pub(crate) async fn render<T: Send + 'static>(
        &self,
        markdown: String,
        renderer: fn(&Platform, &Secrets, &str) -> T,
    ) -> T {
        self.render_within(MAX_INLINE_BYTES, markdown, renderer).await
    }

    async fn render_within<T: Send + 'static>(
        &self,
        max_inline: usize,
        markdown: String,
        renderer: fn(&Platform, &Secrets, &str) -> T,
    ) -> T {
        let settings = self.shared.settings();
        if markdown.len() <= max_inline {
            return renderer(&self.platform, &settings.secrets, &markdown);
        }
        let platform = Arc::clone(&self.platform);
        let work = move || renderer(&platform, &settings.secrets, &markdown);
        Box::pin(self.shared.memory.off_thread(work)).await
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
    let end = markdown.floor_char_boundary(MAX_RENDERED_BYTES);
    let messages = messages(platform, &markdown[..end]);
    let needs_file = messages.len() > MAX_MESSAGES || end < markdown.len();
    (messages, needs_file.then(|| markdown.into_owned()))
}

fn messages(platform: &Platform, markdown: &str) -> Vec<String> {
    let parts = platform.render(markdown);
    parts.or_else(|| platform.render(wording::UNSHOWABLE)).unwrap_or_default()
}
