//! `turngate chat`: the same gateway, with the terminal as its platform.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use turngate_gateway::access::{Access, Allow};
use turngate_gateway::chat::{Chat, Habits, Id, Intake, Message, Outgoing, Place, Sent, Standing};
use turngate_gateway::text::printable;
use turngate_gateway::tools::Tools;
use turngate_store::Store;

use crate::config::{self, Purpose};
use crate::engine::{self, Engine};
use crate::logging;

const PLATFORM: &str = "terminal";
const PROMPT: &str = "> ";
const LONGEST_LINE: usize = 1 << 20;
/// Piped input arrives before any server can have started, so it gives them this long.
const DISCOVERY_WAIT: Duration = Duration::from_secs(10);

pub(crate) fn run(path: Option<&Path>) -> Result<()> {
    let mut config = config::load(path, Purpose::Terminal)?;
    // A line for each turn would get in the conversation's way.
    let level = Some(config.log.level).filter(|level| *level != LevelFilter::INFO);
    let secrets = config.settings.secrets.clone();
    let _log = logging::start(level.unwrap_or(LevelFilter::WARN), config.log.format, secrets);
    let everyone = Access { allow: Allow::Everyone, ..Access::default() };
    config.settings.access.insert(PLATFORM.into(), everyone);
    let interactive = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let store = Store::in_memory()?;
    engine::block_on(async {
        let mut terminated = signal(SignalKind::terminate())?;
        let closed = CancellationToken::new();
        let terminal = Arc::new(Terminal { interactive, closed: closed.clone() });
        let engine = Engine::start(config, store, vec![(PLATFORM.into(), terminal)])?;
        let mut conversation = Conversation { engine: &engine, interactive, said: 0 };
        let outcome = tokio::select! {
            outcome = conversation.hold() => outcome,
            _ = terminated.recv() => Ok(()),
            () = closed.cancelled() => Ok(()),
        };
        engine.stop().await;
        outcome
    })
}

struct Conversation<'a> {
    engine: &'a Engine,
    interactive: bool,
    said: u64,
}

impl Conversation<'_> {
    /// Goes on until the input ends, or Ctrl-C finds nothing to stop. At a terminal a new line
    /// interrupts as it would in a chat; piped lines are answered one after another.
    async fn hold(&mut self) -> Result<()> {
        let gateway = &self.engine.gateway;
        let mut interrupted = signal(SignalKind::interrupt())?;
        let codec = LinesCodec::new_with_max_length(LONGEST_LINE);
        let mut lines = FramedRead::new(tokio::io::stdin(), codec).fuse();
        if self.interactive {
            show(&format!("/help lists commands. Ctrl-C stops a turn, Ctrl-D leaves.\n{PROMPT}"))
                .await?;
        }
        loop {
            let next_line = async {
                if !self.interactive {
                    self.await_readiness().await;
                }
                let line = lines.next().await;
                if line.is_none() {
                    gateway.idle().await;
                }
                line
            };
            tokio::select! {
                line = next_line => {
                    let Some(line) = line else { return Ok(()) };
                    self.say(&line.context("cannot read the input as lines of UTF-8 up to 1 MiB")?).await?;
                }
                _ = interrupted.recv() => {
                    if gateway.is_idle() {
                        return Ok(());
                    }
                    self.say("/stop").await?;
                }
            }
        }
    }

    async fn await_readiness(&self) {
        if self.said == 0 {
            let mut catalogue = self.engine.servers.catalogue();
            _ = timeout(DISCOVERY_WAIT, catalogue.wait_for(|now| now.is_settled())).await;
        }
        self.engine.gateway.idle().await;
    }

    async fn say(&mut self, line: &str) -> Result<()> {
        let text = line.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Ok(show(if self.interactive { PROMPT } else { "" }).await?);
        }
        self.said += 1;
        let message = Message {
            id: Id::new(self.said),
            place: Place { platform: PLATFORM.into(), chat: Id::new(1), topic: None },
            author: Id::new(1),
            author_name: "User".into(),
            direct: true,
            text: text.into(),
            sent_at: jiff::Timestamp::now(),
        };
        Ok(self.engine.gateway.receive(message, Standing::default()).await?)
    }
}

struct Terminal {
    interactive: bool,
    /// Cancelled once nobody reads our output.
    closed: CancellationToken,
}

#[async_trait]
impl Chat for Terminal {
    fn render(&self, markdown: &str) -> Vec<String> {
        vec![printable(markdown.trim(), &['\n', '\t'])]
    }

    async fn send(&self, Outgoing { text, .. }: Outgoing<'_>) -> Sent {
        let shown =
            if self.interactive { format!("\n{text}\n\n{PROMPT}") } else { format!("{text}\n") };
        let result = show(&shown).await.inspect_err(|_| self.closed.cancel());
        result.map_or_else(|error| Sent::Never(error.to_string()), |()| Sent::Yes)
    }

    async fn typing(&self, _: &Place) {
        if self.interactive {
            _ = show(".").await;
        }
    }

    fn habits(&self) -> Habits {
        Habits {
            typing_every: Duration::from_secs(5),
            typing_per_second: 1,
            nonce_memory: Duration::ZERO,
        }
    }
}

async fn show(text: &str) -> std::io::Result<()> {
    let mut stdout = tokio::io::stdout();
    stdout.write_all(text.as_bytes()).await?;
    stdout.flush().await
}
