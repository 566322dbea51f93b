//! One session of one shard, run by serenity on a thread of its own.
//!
//! There it can freeze no timer of ours, and its heartbeats wait on no work of ours. With a single
//! thread, the task that serenity spawns for each event also runs in the order of the events.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use async_trait::async_trait;
use secrecy::ExposeSecret;
use serenity::client::{Context, RawEventHandler};
use serenity::gateway::{
    GatewayError, Shard, ShardManager, ShardManagerOptions, ShardMessenger, ShardRunner,
    ShardRunnerOptions,
};
use serenity::http::{Http, HttpBuilder};
use serenity::model::event::Event;
use serenity::model::gateway::{GatewayIntents, ShardInfo};
use serenity::model::user::OnlineStatus;
use tokio::runtime::Builder;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use turngate_gateway::NOT_ALLOWED;
use turngate_gateway::ports::Rejected;
use turngate_gateway::types::Health;
use turngate_gateway::util::text::{HumanDuration, with_causes};

use crate::interaction::Interaction;
use crate::notice::Notice;
use crate::rest::Rest;
use crate::watchdog::{self, HANDSHAKE_LIMIT, Vitals};

/// None of these is privileged.
const INTENTS: GatewayIntents = GatewayIntents::GUILDS
    .union(GatewayIntents::GUILD_MESSAGES)
    .union(GatewayIntents::DIRECT_MESSAGES);

/// A thread with no pulse for this long is taken to be spinning.
const PULSE_LIMIT: Duration = Duration::from_secs(1);
const WHILE_QUEUE_IS_FULL: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(crate) enum Ended {
    /// Before any IDENTIFY could be sent.
    Unreachable(String),
    Lost(String),
    Rejected(Rejected),
}

impl Ended {
    pub(crate) fn bad_token() -> Self {
        Self::Rejected(Rejected(
            "Discord refused discord.token: reset the token on the Bot page of the Discord \
             developer portal, and put the new one in the configuration"
                .into(),
        ))
    }
}

/// Where events go. Interactions cannot wait behind the rest.
#[derive(Clone)]
pub(crate) struct Queues {
    pub(crate) notices: mpsc::Sender<Notice>,
    pub(crate) interactions: mpsc::Sender<Box<Interaction>>,
}

pub(crate) struct Connection {
    pub(crate) rest: Rest,
    pub(crate) url: String,
    pub(crate) shard: ShardInfo,
    pub(crate) queues: Queues,
}

/// What the thread and its owner share.
#[derive(Default)]
struct Tether {
    vitals: Vitals,
    runner: OnceLock<ShardMessenger>,
    quit: CancellationToken,
}

impl Tether {
    /// After a close with no code, or with 4011, the runner spins until its next heartbeat fails.
    /// Any other write fails too, and ends it now; on a sound socket this one changes nothing.
    /// False while there is no runner yet.
    fn nudge(&self) -> bool {
        self.runner.get().inspect(|runner| runner.set_status(OnlineStatus::Online)).is_some()
    }
}

/// Ends the thread when dropped.
struct Owner(Arc<Tether>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.quit.cancel();
        self.0.nudge();
    }
}

impl Connection {
    /// Identifies at most once, and returns when that session is over and cannot be resumed.
    pub(crate) async fn run(self, report: impl Fn(Health)) -> Ended {
        let tether = Arc::new(Tether::default());
        let owner = Owner(Arc::clone(&tether));
        let mut live = tether.vitals.live.subscribe();
        let (tell, mut ended) = oneshot::channel();
        let spawned = thread::Builder::new().name("discord".into()).spawn(move || {
            let _ = tell.send(self.on_own_runtime(&tether).unwrap_or_else(|e| cannot_start(&e)));
        });
        if let Err(error) = spawned {
            return cannot_start(&error);
        }

        let mut nudged = false;
        loop {
            tokio::select! {
                biased;
                ended = &mut ended => {
                    return ended.unwrap_or_else(|_| Ended::Lost("the connection crashed".into()));
                }
                Ok(()) = live.changed() => {
                    report(if *live.borrow() { Health::Up } else { Health::Connecting });
                }
                () = sleep(PULSE_LIMIT) => {
                    // Once for each stop of the pulse, since Discord limits what we send.
                    let beating = owner.0.vitals.has_beaten_since_last_asked();
                    nudged = !beating && (nudged || owner.0.nudge());
                }
            }
        }
    }

    fn on_own_runtime(self, tether: &Arc<Tether>) -> io::Result<Ended> {
        // serenity wants a REST client, which nothing here calls on. It gets no token.
        let http = HttpBuilder::new("").client(self.rest.client.clone()).ratelimiter_disabled(true);
        let http = Arc::new(http.build());
        let manager = idle_manager(&http, self.shard)?;
        let handler = Arc::new(Handler { queues: self.queues.clone(), tether: tether.clone() });
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let ended = runtime.block_on(async {
            let session = Box::pin(self.session(http, manager, Arc::clone(&handler)));
            let ended = tether.quit.run_until_cancelled(session).await;
            // The task of each event that is not yet queued holds the handler.
            while Arc::strong_count(&handler) > 1 {
                tokio::task::yield_now().await;
            }
            ended
        });
        // A name lookup that hangs is not waited for.
        runtime.shutdown_background();
        Ok(ended.unwrap_or_else(|| Ended::Lost("stopped".into())))
    }

    async fn session(
        &self,
        http: Arc<Http>,
        manager: Arc<ShardManager>,
        handler: Arc<Handler>,
    ) -> Ended {
        let url = Arc::new(Mutex::new(self.url.clone()));
        let shard = match open_socket(&self.rest, Arc::clone(&url), self.shard).await {
            Ok(shard) => shard,
            Err(cause) => return Ended::Unreachable(cause),
        };
        let tether = Arc::clone(&handler.tether);
        let mut runner = ShardRunner::new(ShardRunnerOptions {
            data: Arc::default(),
            event_handlers: Vec::new(),
            raw_event_handlers: vec![handler],
            manager,
            shard,
            http,
        });
        tether.vitals.beat();
        tether.runner.get_or_init(|| ShardMessenger::new(&runner));
        tokio::select! {
            biased;
            reason = watchdog::watch(&url, &tether.vitals) => Ended::Lost(reason),
            result = runner.run() => explain(result),
        }
    }
}

/// Sends nothing yet, and so uses up no session start.
pub(crate) async fn open_socket(
    rest: &Rest,
    url: Arc<Mutex<String>>,
    shard: ShardInfo,
) -> Result<Shard, String> {
    let address = url.lock().await.clone();
    let connect = Shard::new(url, rest.authorization.expose_secret(), shard, INTENTS, None);
    let cause = match timeout(HANDSHAKE_LIMIT, connect).await {
        Ok(Ok(shard)) => return Ok(shard),
        Ok(Err(error)) => with_causes(&error),
        Err(_) => format!("no answer in {}", HumanDuration(HANDSHAKE_LIMIT)),
    };
    Err(format!("cannot reach Discord's gateway at {address}: {cause}"))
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

fn explain(result: serenity::Result<()>) -> Ended {
    use GatewayError::{DisallowedGatewayIntents, InvalidAuthentication, InvalidGatewayIntents};
    match result {
        Ok(()) => Ended::Lost("the session with Discord ended and cannot be resumed".into()),
        Err(serenity::Error::Gateway(InvalidAuthentication)) => Ended::bad_token(),
        Err(serenity::Error::Gateway(DisallowedGatewayIntents | InvalidGatewayIntents)) => {
            Ended::Rejected(Rejected(
                "Discord refused the intents for guilds, guild messages and direct messages, \
                 though none is privileged: look for a notice on the bot's page in the Discord \
                 developer portal, and for a newer turngate"
                    .into(),
            ))
        }
        Err(error) => Ended::Lost(with_causes(&error)),
    }
}

fn cannot_start(error: &io::Error) -> Ended {
    Ended::Unreachable(format!("cannot start the thread for Discord's gateway: {error}"))
}

struct Handler {
    queues: Queues,
    tether: Arc<Tether>,
}

#[async_trait]
impl RawEventHandler for Handler {
    async fn raw_event(&self, _: Context, event: Event) {
        let Some(mut notice) = Notice::read(event) else { return };
        if let Notice::MessageCreate(post) = &mut notice
            && *self.tether.vitals.live.borrow()
        {
            post.arrived_live = Some(Instant::now());
        }
        if matches!(notice, Notice::Ready { .. } | Notice::Resumed {}) {
            self.tether.vitals.live.send_replace(true);
        }
        match notice {
            Notice::InteractionCreate(interaction) => {
                if self.queues.interactions.try_send(interaction).is_err() {
                    tracing::warn!(name: NOT_ALLOWED, "too many Discord interactions at once; one is left to fail");
                }
            }
            notice => self.push(notice),
        }
    }
}

impl Handler {
    /// Blocks rather than awaits. Tasks that awaited room could pass each other, and the runner
    /// would go on reading and spawning more of them, without bound.
    fn push(&self, mut notice: Notice) {
        while let Err(TrySendError::Full(returned)) = self.queues.notices.try_send(notice) {
            notice = returned;
            self.tether.vitals.beat();
            thread::sleep(WHILE_QUEUE_IS_FULL);
        }
    }
}

#[cfg(test)]
mod tests {
    use serenity::model::id::GuildId;

    use super::*;

    #[test]
    fn a_full_queue_loses_nothing_and_holds_the_thread_only_while_it_has_a_reader() {
        let (notices, mut inbox) = mpsc::channel(2);
        let handler = Handler {
            queues: Queues { notices, interactions: mpsc::channel(1).0 },
            tether: Arc::default(),
        };
        let tether = Arc::clone(&handler.tether);
        let writer = thread::spawn(move || {
            (1..=100).for_each(|id| handler.push(Notice::GuildDelete { id: GuildId::new(id) }));
        });
        while !tether.vitals.has_beaten_since_last_asked() {
            thread::yield_now();
        }
        for expected in 1..=20 {
            let notice = inbox.blocking_recv();
            assert!(matches!(notice, Some(Notice::GuildDelete { id }) if id == expected));
        }
        drop(inbox);
        writer.join().unwrap();
    }
}
