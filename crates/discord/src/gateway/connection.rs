//! One session of one shard, on a thread of its own. There a large event holds up no turn, and its
//! heartbeats wait only while the queue of events is full.

use std::sync::Arc;
use std::{io, thread};

use secrecy::ExposeSecret;
use serenity::gateway::{
    Shard, ShardManager, ShardManagerOptions, ShardRunner, ShardRunnerOptions,
};
use serenity::http::{Http, HttpBuilder};
use serenity::model::gateway::{GatewayIntents, ShardInfo};
use tokio::runtime::Builder;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use turngate_gateway::types::Health;
use turngate_gateway::util::text::with_causes;

use super::dial::dial;
use super::disconnect::Disconnect;
use super::queues::Queues;
use super::relay::Relay;
use crate::rest::Rest;

/// None of these is privileged.
const INTENTS: GatewayIntents = GatewayIntents::GUILDS
    .union(GatewayIntents::GUILD_MESSAGES)
    .union(GatewayIntents::DIRECT_MESSAGES);

pub(crate) struct Connection {
    pub(crate) rest: Rest,
    pub(crate) url: String,
    pub(crate) shard: ShardInfo,
    pub(crate) queues: Queues,
    pub(crate) asks_for_content: bool,
}

impl Connection {
    /// Identifies at most once, and returns when that session is over and cannot be resumed.
    pub(crate) async fn run(self, report: impl Fn(Health)) -> Disconnect {
        let quit = CancellationToken::new();
        let _ends_the_thread = quit.clone().drop_guard();
        let (live, mut is_live) = watch::channel(false);
        let (tell, mut ended) = oneshot::channel();
        let spawned = thread::Builder::new().name("discord".into()).spawn(move || {
            _ = tell.send(self.on_own_runtime(&live, &quit).unwrap_or_else(|e| cannot_start(&e)));
        });
        if let Err(error) = spawned {
            return cannot_start(&error);
        }
        loop {
            tokio::select! {
                biased;
                ended = &mut ended => {
                    return ended.unwrap_or_else(|_| Disconnect::Lost("the connection crashed".into()));
                }
                Ok(()) = is_live.changed() => {
                    report(if *is_live.borrow() { Health::Up } else { Health::Connecting });
                }
            }
        }
    }

    fn on_own_runtime(
        &self,
        live: &watch::Sender<bool>,
        quit: &CancellationToken,
    ) -> io::Result<Disconnect> {
        // serenity wants a REST client, which nothing here calls on. It gets no token.
        let http = HttpBuilder::new("").client(self.rest.client.clone()).ratelimiter_disabled(true);
        let http = Arc::new(http.build());
        let manager = idle_manager(&http, self.shard)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let ended =
            runtime.block_on(quit.run_until_cancelled(Box::pin(self.session(http, manager, live))));
        // A name lookup that hangs is not waited for.
        runtime.shutdown_background();
        ended.unwrap_or_else(|| Ok(Disconnect::Lost("stopped".into())))
    }

    async fn session(
        &self,
        http: Arc<Http>,
        manager: Arc<ShardManager>,
        live: &watch::Sender<bool>,
    ) -> io::Result<Disconnect> {
        let relay = Relay::bind(self, live).await?;
        let discord = match dial(&self.rest, &self.url).await {
            Ok(socket) => socket,
            Err(cause) => return Ok(Disconnect::Unreachable(cause)),
        };
        let protocol = self.run_serenity(relay.url()?, http, manager);
        Ok(tokio::select! {
            biased;
            disconnect = relay.run(discord) => disconnect,
            result = protocol => Disconnect::Lost(match result {
                Ok(()) => "the session with Discord ended and cannot be resumed".into(),
                Err(error) => with_causes(&error),
            }),
        })
    }

    async fn run_serenity(
        &self,
        url: String,
        http: Arc<Http>,
        manager: Arc<ShardManager>,
    ) -> serenity::Result<()> {
        let mut intents = INTENTS;
        intents.set(GatewayIntents::MESSAGE_CONTENT, self.asks_for_content);
        let token = self.rest.authorization.expose_secret();
        let shard = Shard::new(Arc::new(url.into()), token, self.shard, intents, None).await?;
        let mut runner = ShardRunner::new(ShardRunnerOptions {
            data: Arc::default(),
            event_handlers: Vec::new(),
            raw_event_handlers: Vec::new(),
            manager,
            shard,
            http,
        });
        Box::pin(runner.run()).await
    }
}

/// The manager that a runner must have. A working one would answer each lost session with a new
/// IDENTIFY five seconds later, for ever; this one's task is left on a runtime that never runs.
fn idle_manager(http: &Arc<Http>, shard: ShardInfo) -> io::Result<Arc<ShardManager>> {
    let never_runs = Builder::new_current_thread().build()?;
    let _entered = never_runs.enter();
    let (manager, _) = ShardManager::new(ShardManagerOptions {
        data: Arc::default(),
        event_handlers: Vec::new(),
        raw_event_handlers: Vec::new(),
        shard_index: 0,
        shard_init: 0,
        shard_total: 0,
        ws_url: Arc::default(),
        http: Arc::clone(http),
        intents: INTENTS,
        presence: None,
    });
    // A runner that is giving up would wait five seconds to hear this.
    manager.shutdown_finished(shard.id);
    Ok(manager)
}

fn cannot_start(error: &io::Error) -> Disconnect {
    Disconnect::Unreachable(format!("cannot set up the connection to Discord's gateway: {error}"))
}
