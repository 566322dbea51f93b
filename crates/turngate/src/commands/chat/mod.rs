//! `turngate chat`: the same gateway, with the terminal as its platform.

mod terminal;

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};
use tracing::level_filters::LevelFilter;
use turngate_gateway::ports::{Intake, Tools};
use turngate_gateway::types::{
    Access, Allow, DEFAULT_AGENT, Extras, Id, Membership, Message, People, Place, PlaceInfo,
    Settings,
};
use turngate_mcp::PinAccess;
use turngate_store::Store;

use self::terminal::TerminalChat;
use crate::config::{self, Purpose};
use crate::daemon::engine::Engine;
use crate::daemon::logging;
use crate::support::runtime;

const PLATFORM: &str = "terminal";
const USER: u8 = 1;
const MAX_LINE: usize = 1 << 20;
const UNREADABLE: &str = "cannot read the input as lines of UTF-8 up to 1 MiB";
/// How long piped input waits for the MCP servers, since it arrives before any can have started.
const DISCOVERY_WAIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Talk to this one of `agents` [default: the top level]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub(crate) fn run(path: Option<&Path>, args: &Args) -> Result<()> {
    let mut config = config::load(path, Purpose::Terminal)?;
    // A line for each turn would get in the conversation's way.
    let level = match config.log.level {
        LevelFilter::INFO => LevelFilter::WARN,
        level => level,
    };
    let secrets = config.settings.secrets.clone();
    let _log = logging::start(level, config.log.format, secrets);
    let admins = People { users: [Id::new(USER)].into(), ..People::default() };
    let access = Access { admins, ..Access::default() };
    config::for_all_agents(&mut config.settings, |settings| {
        settings.access.insert(PLATFORM.into(), access.clone());
    });
    choose_agent(&mut config.settings, args.agent.as_deref().unwrap_or(DEFAULT_AGENT))?;
    let store = Store::in_memory()?;
    runtime::block_on(async {
        let mut terminated = signal(SignalKind::terminate())?;
        let terminal = Arc::new(TerminalChat::new());
        let engine = Engine::start(
            config,
            store,
            PinAccess::ReadOnly,
            vec![(PLATFORM.into(), terminal.clone())],
        )?;
        let mut conversation = Conversation { engine: &engine, terminal: &terminal, sent: 0 };
        let outcome = tokio::select! {
            outcome = conversation.run() => outcome,
            _ = terminated.recv() => Ok(()),
            () = terminal.closed.cancelled() => Ok(()),
        };
        engine.stop().await;
        outcome
    })
}

fn choose_agent(settings: &mut Settings, name: &str) -> Result<()> {
    if let Some(agent) = settings.agents.iter_mut().find(|agent| agent.name == name) {
        agent.rules.insert(PLATFORM.into(), Allow::Everyone);
    } else if name != DEFAULT_AGENT {
        let names = settings.agents.iter().map(|agent| agent.name.as_str()).chain([DEFAULT_AGENT]);
        bail!("--agent names no agent; use one of {}", names.collect::<Vec<_>>().join(", "));
    }
    Ok(())
}

struct Conversation<'a> {
    engine: &'a Engine,
    terminal: &'a TerminalChat,
    /// How many messages have been sent. It is also the latest one's id.
    sent: u64,
}

impl Conversation<'_> {
    /// Runs until the input ends, or Ctrl-C finds nothing to stop. At a terminal a new line
    /// interrupts as it would in a chat; piped lines are answered one after another.
    async fn run(&mut self) -> Result<()> {
        let mut interrupted = signal(SignalKind::interrupt())?;
        let codec = LinesCodec::new_with_max_length(MAX_LINE);
        let mut lines = pin!(FramedRead::new(tokio::io::stdin(), codec).peekable());
        self.terminal.prompt("/help lists commands. Ctrl-C stops a turn, Ctrl-D leaves.\n").await;
        loop {
            let next_line = async {
                let has_ended = lines.as_mut().peek().await.is_none();
                if has_ended || !self.terminal.interactive {
                    self.await_readiness(has_ended).await;
                }
                lines.next().await
            };
            tokio::select! {
                line = next_line => match line {
                    Some(line) => self.handle_line(&line.context(UNREADABLE)?).await?,
                    None if self.terminal.is_asking() => _ = self.answer(None).await,
                    None => return Ok(()),
                },
                _ = interrupted.recv() => {
                    if self.engine.gateway.is_idle() {
                        return Ok(());
                    }
                    self.send("/stop").await?;
                }
            }
        }
    }

    /// Returns once every message is answered, or an approval needs a line.
    async fn await_readiness(&self, input_has_ended: bool) {
        if self.sent == 0 && !input_has_ended {
            let mut catalogue = self.engine.servers.catalogue();
            _ = timeout(DISCOVERY_WAIT, catalogue.wait_for(|now| now.is_settled())).await;
        }
        tokio::select! {
            () = self.engine.gateway.idle() => {}
            () = self.terminal.until_asking() => {}
        }
    }

    async fn handle_line(&mut self, line: &str) -> Result<()> {
        let text = line.trim_start_matches('\u{feff}').trim();
        if self.answer(Some(text)).await {
            Ok(())
        } else if text.is_empty() {
            self.terminal.prompt("").await;
            Ok(())
        } else {
            self.send(text).await
        }
    }

    async fn answer(&self, line: Option<&str>) -> bool {
        let press =
            |data: &str| self.engine.gateway.press(&self.message(data), &Membership::default());
        self.terminal.answer(line, press).await
    }

    async fn send(&mut self, text: &str) -> Result<()> {
        self.sent += 1;
        Ok(self.engine.gateway.receive(self.message(text), Membership::default()).await?)
    }

    fn message(&self, text: &str) -> Message {
        Message {
            id: Id::new(self.sent),
            place: Place { platform: PLATFORM.into(), chat: Id::new(1), topic: None },
            author: Id::new(USER),
            author_name: "User".into(),
            is_dm: true,
            text: text.into(),
            sent_at: jiff::Timestamp::now(),
            extras: Extras::default(),
            place_info: PlaceInfo::default(),
        }
    }
}
