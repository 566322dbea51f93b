//! Turning what a session has to say into the messages and files of its outbox.

use std::sync::Arc;

use super::{Session, courier, usher};
use crate::chat::Place;
use crate::event::{EndingKind, Event, Limit, Piece};
use crate::journal::TurnId;
use crate::meter::Measure;
use crate::model::Media;
use crate::wording;

/// An answer that needs more messages goes as its beginning and a file.
const MOST_MESSAGES: usize = 12;
const BEGINNING_MESSAGES: usize = 2;
const ANSWER_FILE: &str = "answer.md";
/// More than `MOST_MESSAGES` hold on any platform; no more is ever rendered.
const MOST_RENDERED_BYTES: usize = 200_000;

impl Session {
    /// Gives a message its ending, and has `markdown` delivered if there is any. The episode's
    /// report rides on the first such ending after it is stored, and on any that its limit caused.
    pub(crate) fn end(
        self: &Arc<Self>,
        turn: TurnId,
        ending: EndingKind,
        limit: Option<Limit>,
        markdown: Option<&str>,
    ) {
        let Some(open) = self.read(|state| state.turn(turn).cloned()) else { return };
        let parts = markdown.map_or_else(Vec::new, |markdown| {
            self.close_episode_if_due(Some(turn));
            let due =
                limit.and_then(Limit::reason).is_some() || self.read(|state| state.episode.untold);
            let mut parts =
                self.pieces(&wording::with_report(markdown, due.then(|| self.report()).as_ref()));
            parts.extend(open.files.into_iter().map(Piece::File));
            parts
        });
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

    /// Says something that ends no message.
    pub(crate) fn announce(self: &Arc<Self>, place: &Place, markdown: &str) {
        let event = Event::Announced { place: place.clone(), parts: self.pieces(markdown) };
        self.record(TurnId::random(), event);
        courier::dispatch(self);
    }

    /// The platform would not take this file. A long answer goes on in messages after all.
    pub(super) fn make_up_for(self: &Arc<Self>, place: &Place, file: &Media) {
        let answer = file.decode().ok().filter(|_| file.name == ANSWER_FILE);
        let answer = answer.and_then(|bytes| String::from_utf8(bytes).ok());
        let Some(answer) = answer.filter(|text| text.len() <= MOST_RENDERED_BYTES) else {
            return self.announce(place, &wording::file_not_posted(&file.name));
        };
        let parts =
            self.render(&answer).into_iter().skip(BEGINNING_MESSAGES).map(Piece::Text).collect();
        self.record(TurnId::random(), Event::Announced { place: place.clone(), parts });
    }

    fn pieces(&self, markdown: &str) -> Vec<Piece> {
        let rich = self.platform.habits.is_rich();
        let markdown = self.shared.settings().secrets.redact(markdown).into_owned();
        let end =
            if rich { markdown.floor_char_boundary(MOST_RENDERED_BYTES) } else { markdown.len() };
        let mut pieces: Vec<_> =
            self.render(&markdown[..end]).into_iter().map(Piece::Text).collect();
        if rich && (pieces.len() > MOST_MESSAGES || end < markdown.len()) {
            pieces.truncate(BEGINNING_MESSAGES);
            pieces.push(Piece::File(Media::new(ANSWER_FILE, "text/markdown", markdown.as_bytes())));
        }
        pieces
    }

    fn render(&self, markdown: &str) -> Vec<String> {
        let settings = self.shared.settings();
        let parts = self.platform.render(&settings.secrets.redact(markdown));
        parts.or_else(|| self.platform.render(wording::UNSHOWABLE)).unwrap_or_default()
    }
}
