//! The terminal as a platform. It has no buttons, so requests for approval and the questions of
//! tools are asked one at a time.
//!
//! The open requests form a queue, and only the first has been shown. The queue changes only under
//! the screen's lock, and whoever changes its front shows the new front before letting go. So a
//! line always answers the request that was shown last.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncWriteExt, Stdout};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use turngate_gateway::ports::{Button, ButtonStyle, Capabilities, Chat, Outgoing, Sent};
use turngate_gateway::types::{Attachment, Id, Place};
use turngate_gateway::util::text::printable;

const PROMPT: &str = "> ";
const QUESTION: &str = "Approve? [y/n]";

pub(super) struct TerminalChat {
    pub interactive: bool,
    /// Cancelled once nobody reads our output.
    pub closed: CancellationToken,
    /// The open requests for approval. There is at most one for each call that waits.
    requests: watch::Sender<VecDeque<ApprovalRequest>>,
    screen: Mutex<Stdout>,
}

#[derive(Clone)]
struct ApprovalRequest {
    id: Id,
    text: String,
    buttons: Vec<Button>,
}

impl ApprovalRequest {
    /// Whether its only answers are yes and no.
    fn is_approval(&self) -> bool {
        self.buttons.iter().all(|button| button.style != ButtonStyle::Plain)
            && self.buttons.len() == 2
    }

    fn question(&self) -> String {
        if self.is_approval() {
            return QUESTION.into();
        }
        let buttons = (1..)
            .zip(&self.buttons)
            .map(|(number, it)| format!("/{number} {}", printable(&it.label, &[])));
        format!("[{}]", buttons.collect::<Vec<_>>().join(", "))
    }

    fn refusal(&self) -> Option<&Button> {
        self.buttons.iter().find(|button| button.style == ButtonStyle::Refusal)
    }

    /// The button that `line` stands for.
    fn button(&self, line: &str) -> Option<&Button> {
        match line.to_lowercase().as_str() {
            "y" | "yes" if self.is_approval() => self.buttons.first(),
            "n" | "no" if self.is_approval() => self.refusal(),
            line => self.buttons.get(button_number(line)?.checked_sub(1)?),
        }
    }
}

fn button_number(line: &str) -> Option<usize> {
    line.strip_prefix('/')?.parse().ok()
}

impl TerminalChat {
    pub(super) fn new() -> Self {
        Self {
            interactive: io::stdin().is_terminal() && io::stdout().is_terminal(),
            closed: CancellationToken::new(),
            requests: watch::Sender::default(),
            screen: Mutex::new(tokio::io::stdout()),
        }
    }

    pub(super) fn is_asking(&self) -> bool {
        !self.requests.borrow().is_empty()
    }

    pub(super) async fn until_asking(&self) {
        _ = self.requests.subscribe().wait_for(|requests| !requests.is_empty()).await;
    }

    /// Answers the request that is shown with `line`, or refuses it if there is none, and goes on to
    /// the next. False if the line presses no button, and is to be sent as a message.
    pub(super) async fn answer(
        &self,
        line: Option<&str>,
        press: impl Fn(&str) -> &'static str,
    ) -> bool {
        let mut screen = self.screen.lock().await;
        let Some(request) = self.requests.borrow().front().cloned() else { return false };
        let button = match line {
            Some(line) if request.is_approval() && !self.interactive => {
                request.button(line).or(request.refusal())
            }
            Some(line) => request.button(line),
            None => request.refusal(),
        };
        if line.and_then(button_number).is_some() && button.is_none() {
            _ = self.show_with_next(&mut screen, "There is no such button.").await;
            return true;
        }
        // A message answers a question, or else ends it, unless it is a command or is empty.
        let is_message = line.is_some_and(|line| !line.is_empty() && !line.starts_with('/'));
        if button.is_some() || (is_message && !request.is_approval()) {
            self.requests.send_modify(|requests| _ = requests.pop_front());
            let told = button.map_or("", |button| press(&button.data));
            if button.is_some() || self.is_asking() {
                _ = self.show_with_next(&mut screen, told).await;
            }
        }
        button.is_some()
    }

    /// Shows the prompt, unless input or output is piped.
    pub(super) async fn prompt(&self, preface: &str) {
        if self.interactive {
            let mut screen = self.screen.lock().await;
            _ = self.write(&mut screen, &format!("{preface}{}", self.prompt_text())).await;
        }
    }

    fn prompt_text(&self) -> String {
        self.requests.borrow().front().map_or(PROMPT.to_owned(), |request| request.question() + " ")
    }

    async fn ask(&self, request: ApprovalRequest) -> io::Result<()> {
        let mut screen = self.screen.lock().await;
        let is_first = !self.is_asking();
        self.requests.send_modify(|requests| requests.push_back(request));
        if is_first { self.show_with_next(&mut screen, "").await } else { Ok(()) }
    }

    async fn withdraw(&self, id: &Id) -> Sent {
        let mut screen = self.screen.lock().await;
        let is_shown = self.requests.borrow().front().is_some_and(|request| request.id == *id);
        self.requests.send_modify(|requests| requests.retain(|request| request.id != *id));
        if is_shown {
            _ = self.show_with_next(&mut screen, "That no longer waits for an answer.").await;
        }
        Sent::Yes(None)
    }

    async fn show_with_next(&self, screen: &mut Stdout, note: &str) -> io::Result<()> {
        let next = self
            .requests
            .borrow()
            .front()
            .map(|request| (request.text.clone(), request.question()));
        let mut lines = Vec::new();
        if !note.is_empty() {
            lines.push(note);
        }
        if let Some((next, question)) = &next {
            lines.push(next);
            // At a terminal, the prompt asks the question.
            if !self.interactive {
                lines.push(question);
            }
        }
        self.show(screen, &lines.join("\n")).await
    }

    async fn show(&self, screen: &mut Stdout, text: &str) -> io::Result<()> {
        let shown = if self.interactive {
            format!("\n{text}\n\n{}", self.prompt_text())
        } else {
            format!("{text}\n")
        };
        self.write(screen, &shown).await
    }

    async fn write(&self, screen: &mut Stdout, text: &str) -> io::Result<()> {
        let written = async {
            screen.write_all(text.as_bytes()).await?;
            screen.flush().await
        };
        let outcome = written.await;
        if outcome.is_err() {
            self.closed.cancel();
        }
        outcome
    }
}

#[async_trait]
impl Chat for TerminalChat {
    fn render(&self, markdown: &str) -> Vec<String> {
        vec![printable(markdown.trim(), &['\n', '\t'])]
    }

    async fn send(&self, Outgoing { text, nonce, file, buttons, .. }: Outgoing<'_>) -> Sent {
        let id = Id::new(nonce);
        let text =
            file.map_or(text.into(), |file| format!("[file: {}]", printable(&file.name, &[])));
        let shown = if buttons.is_empty() {
            self.show(&mut *self.screen.lock().await, &text).await
        } else {
            let own = buttons.iter().filter(|button| button.style != ButtonStyle::Round);
            self.ask(ApprovalRequest { id: id.clone(), text, buttons: own.cloned().collect() })
                .await
        };
        shown.map_or_else(|error| Sent::Never(error.to_string()), |()| Sent::Yes(Some(id)))
    }

    /// Without previews, only a request that has ended is ever changed.
    async fn edit(&self, _: &Place, message: &Id, _: &str) -> Sent {
        self.withdraw(message).await
    }

    async fn delete(&self, _: &Place, message: &Id) -> Sent {
        self.withdraw(message).await
    }

    async fn download(&self, _: &Attachment, _: usize) -> Result<Vec<u8>, String> {
        Err("a terminal has no attachments".into())
    }

    async fn typing(&self, _: &Place) {
        if self.interactive {
            _ = self.write(&mut *self.screen.lock().await, ".").await;
        }
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            typing_every: Duration::from_secs(5),
            cosmetic_per_second: 1,
            ..Capabilities::default()
        }
    }
}
