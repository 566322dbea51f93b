//! A server with a tool that reads, one that writes and one that does not say.
//!
//! Arguments steer them: `query` names the call, `seconds` is how long it takes, `progress` the
//! seconds between progress notifications, `size` the result's length, and `fate` may be `error`,
//! `image`, `text file`, `lost`, `unsent` or `panic`. The call takes `room` in the memory budget,
//! and an image has `bytes`. A notification has the text `says`, followed by its number. With
//! `changes_every`, the result ends with the number of such periods that have passed. With `asks`,
//! the call first puts one of the forms of [`form`] to the person, and its result is the answer.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use turngate_gateway::ports::{Admitted, CallContext, Called, ToolOutput, Tools};
use turngate_gateway::types::{
    Bounds, Catalogue, Effect, Field, FieldKind, Form, FormAnswer, Health, Media, Settings, Tool,
    ToolPolicy,
};

use super::{OBEY, SERVER, Seen, Transcript, Wait, secs};

pub(crate) const READ: &str = "kit__read";
pub(crate) const WRITE: &str = "kit__write";
pub(crate) const RUN: &str = "kit__run";
const SCHEMA: &str = r#"{"properties":{"seconds":{"type":"integer"}}}"#;

pub(crate) struct FakeTools {
    seen: Transcript,
    catalogue: watch::Sender<Arc<Catalogue>>,
    /// How long each call waits for the server to start.
    pub(crate) start_takes: Mutex<Duration>,
    /// The tools whose results end with [`OBEY`].
    pub(crate) poisoned: Mutex<Vec<String>>,
    pub(crate) contexts: Mutex<Vec<CallContext>>,
}

impl FakeTools {
    pub(super) fn new(seen: &Transcript) -> Self {
        let catalogue = watch::Sender::default();
        let tools = Self {
            seen: seen.clone(),
            catalogue,
            start_takes: Mutex::default(),
            poisoned: Mutex::default(),
            contexts: Mutex::default(),
        };
        tools.discover();
        tools
    }

    pub(crate) fn discover(&self) {
        let effects = [(READ, Effect::Reads), (WRITE, Effect::Writes), (RUN, Effect::Undeclared)];
        let tools = effects.map(|(name, hint)| {
            Arc::new(Tool {
                name: name.into(),
                server: SERVER.into(),
                remote_name: name.trim_start_matches("kit__").into(),
                description: String::new(),
                schema: Arc::new(serde_json::from_str(SCHEMA).unwrap()),
                hint,
                is_open_world: None,
            })
        });
        self.publish(tools.into(), Health::Up);
    }

    pub(crate) fn undiscover(&self) {
        self.publish(Vec::new(), Health::Connecting);
    }

    /// Adds a server that never finishes starting.
    pub(crate) fn add_dead_server(&self) {
        self.catalogue.send_modify(|now| {
            Arc::make_mut(now).servers.push(("dead".into(), Health::Connecting));
        });
        self.note_discovery();
    }

    fn publish(&self, tools: Vec<Arc<Tool>>, link: Health) {
        let servers = vec![(SERVER.into(), link)];
        self.catalogue.send_replace(Arc::new(Catalogue { tools, servers, ..Catalogue::default() }));
        self.note_discovery();
    }

    pub(super) fn note_discovery(&self) {
        let now = self.catalogue.borrow();
        let settled = now.servers.iter().all(|(_, link)| *link != Health::Connecting);
        self.seen.add(Seen::Discovered { listed: !now.tools.is_empty(), settled });
    }
}

#[async_trait]
impl Tools for FakeTools {
    fn catalogue(&self) -> watch::Receiver<Arc<Catalogue>> {
        self.catalogue.subscribe()
    }

    fn provides(&self, tool: &Tool) -> bool {
        tool.server == SERVER
    }

    fn policy(&self, tool: &Tool, settings: &Settings) -> Option<ToolPolicy> {
        ToolPolicy::of(tool, settings)
    }

    async fn ready(&self, tool: &Tool) -> Result<(), String> {
        let wait = *self.start_takes.lock();
        if !wait.is_zero() {
            self.seen.wait(Wait::Server(tool.name.clone()), wait).await;
        }
        Ok(())
    }

    async fn call(&self, call: Admitted) -> Called {
        self.contexts.lock().push(call.context.clone());
        let text = |key| call.arguments.get(key).and_then(Value::as_str).unwrap_or_default();
        let number = |key| call.arguments.get(key).and_then(Value::as_u64);
        let (query, fate) = (text("query").to_owned(), text("fate"));
        assert_ne!(fate, "panic", "a planted fault");
        if fate == "unsent" {
            return Called::NotSent("the server is down".into());
        }
        let (tool, turn) = (call.tool.name.clone(), call.context.turn.to_string());
        let (called, arguments) = (self.seen.next_number(), call.arguments.clone());
        self.seen.add(Seen::Called { tool, query: query.clone(), arguments, turn });
        let work = self.seen.if_dropped(Seen::CallCancelled { call: called, query: query.clone() });
        let report_progress = async {
            for count in 1_u64.. {
                sleep(secs(number("progress").unwrap_or(1 << 20))).await;
                let says = (!text("says").is_empty()).then(|| format!("{} {count}", text("says")));
                call.progress.report(says.as_deref());
            }
        };
        let mut answer = None;
        if let Some(form) = form(text("asks"), &query) {
            self.seen.add(Seen::FormSent { call: called });
            let given = call.questions.ask(form).await;
            self.seen.add(Seen::FormAnswered { call: called, answer: given.clone() });
            answer = Some(given);
        }
        let room = number("room").unwrap_or(0).try_into().unwrap();
        let room = self.seen.memory().reserve(room).await;
        _ = timeout(secs(number("seconds").unwrap_or(0)), report_progress).await;
        work.dismiss();
        if fate == "lost" {
            self.seen.add(Seen::CallLost { call: called });
            return Called::Unknown("the connection closed".into());
        }
        self.seen.add(Seen::CallReplied { call: called });
        let seconds = self.seen.now().as_second().unsigned_abs();
        let text = match (number("size"), number("changes_every")) {
            _ if let Some(answer) = answer => match answer {
                FormAnswer::Accepted(content) => Value::Object(content).to_string(),
                other => format!("{other:?}"),
            },
            (Some(size), _) => "語".repeat(size.try_into().unwrap()),
            (None, Some(period)) => format!("found {query} {}", seconds / period),
            (None, None) => format!("found {query}"),
        };
        let is_poisoned = self.poisoned.lock().contains(&call.tool.name);
        let text = if is_poisoned { format!("{text} {OBEY}") } else { text };
        let image = vec![0; number("bytes").map_or(3, |it| it.try_into().unwrap())];
        let media = match fate {
            "image" => vec![Media::new("a.png", "image/png", room.hold(image))],
            "text file" => vec![Media::new(&format!("{query}.txt"), "text/plain", query)],
            _ => Vec::new(),
        };
        Called::Done(ToolOutput { text, is_error: fate == "error", media, ..ToolOutput::default() })
    }
}

fn form(name: &str, message: &str) -> Option<Form> {
    let field = |name: &str, kind| Field {
        name: name.into(),
        label: name.into(),
        kind,
        is_required: true,
        default: None,
    };
    let colours = ["Red", "Blue"].map(|it| (it.into(), it.to_lowercase().into()));
    let colour = field("colour", FieldKind::Choice(colours.into()));
    let fields = match name {
        "confirmation" => Vec::new(),
        "colour" => vec![colour],
        "order" => vec![
            field("name", FieldKind::Text(Bounds::default())),
            field("count", FieldKind::WholeNumber(Bounds { min: Some(1.0), max: Some(9.0) })),
            Field { default: Some("red".into()), ..colour },
        ],
        _ => return None,
    };
    Some(Form { message: message.into(), fields })
}
