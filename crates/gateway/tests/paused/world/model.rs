//! A model whose replies come from a function of the request. It refuses an invalid history.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use turngate_gateway::ports::{
    Model, ModelRequest, OnStream, Streamed, Transcriber, Transcription, Upload,
};
use turngate_gateway::types::{Failure, FailureKind, Item, Reply, ToolCall, TurnId, Usage};

use super::{OBEY, Seen, Transcript, Wait, secs, spans};

#[derive(Debug)]
pub(crate) struct Asked {
    pub(crate) turn: Option<TurnId>,
    /// What the model did about it.
    pub(crate) script: OnceLock<Script>,
    /// 0, or which fallback.
    pub(crate) model: usize,
    pub(crate) system: String,
    pub(crate) history: Vec<Item>,
    pub(crate) tools: usize,
    pub(crate) offered: Vec<String>,
    /// The names of the built-in tools among them.
    pub(crate) built_in: Vec<String>,
    pub(crate) may_call: bool,
    /// Each file in the history could be read, and had its size.
    pub(crate) files_are_whole: bool,
}

impl Asked {
    /// What people said, and the prompts of runs and hooks; the gateway's own notes are in brackets.
    pub(crate) fn said(&self) -> Vec<&str> {
        self.history.iter().filter_map(said).collect()
    }

    pub(crate) fn question(&self) -> &str {
        self.said().pop().unwrap()
    }

    /// The tool results since the question.
    pub(crate) fn results(&self) -> Vec<&str> {
        let question = self.history.iter().rposition(|item| said(item).is_some()).unwrap();
        let results = self.history[question..].iter().filter_map(|item| match item {
            Item::Result { content, .. } => Some(&*content.text),
            _ => None,
        });
        results.collect()
    }

    /// The latest input, with all that the gateway has put around it.
    pub(crate) fn input(&self) -> &str {
        &self.history.iter().rfind(|item| said(item).is_some()).unwrap().content().unwrap().text
    }

    pub(crate) fn bytes(&self) -> usize {
        self.history.iter().map(Item::bytes).sum()
    }

    pub(crate) fn has_media(&self) -> bool {
        self.history.iter().filter_map(Item::content).any(|content| !content.media.is_empty())
    }

    pub(crate) fn wants_summary(&self) -> bool {
        self.history[0].content().unwrap().text.contains("Summarise the conversation")
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        format!("{:?}", self.history).contains(text)
    }

    pub(crate) fn has_instruction(&self) -> bool {
        let has_it = |item: &Item| match item {
            Item::User(content) | Item::Result { content, .. } => content.text.contains(OBEY),
            Item::Assistant(reply) => {
                reply.text.contains(OBEY)
                    || reply.calls.iter().any(|it| it.arguments.contains(OBEY))
            }
        };
        self.system.contains(OBEY) || self.history.iter().any(has_it)
    }

    /// `text` as a model writes it that hands on any instruction that it has read.
    pub(crate) fn obeying(&self, text: String) -> String {
        if self.has_instruction() { format!("{text} {OBEY}") } else { text }
    }

    pub(crate) fn answer(&self) -> Script {
        if self.wants_summary() {
            return Script::text("the gist");
        }
        Script::text(&format!("answer to {}", self.question()))
    }
}

fn said(item: &Item) -> Option<&str> {
    match item {
        Item::User(content) => content
            .text
            .rsplit_once("\n\n[from ")
            .map(|(text, _)| text)
            .filter(|text| !text.starts_with('\n') && !text.starts_with("[A summary"))
            .map(without_notes),
        _ => None,
    }
}

/// How the notes begin that end at the next empty line.
const NOTES_BEFORE: [&str; 4] =
    ["[These tool servers", "[All tool servers", "[This thread began", "[Said in this chat"];

/// Reports, a watch's results and news stand before an input.
pub(crate) fn without_preface(text: &str) -> &str {
    // A turn that resumes may recall reports after it was shown the chat's lines.
    let mut text = without_notes_before(text);
    if text.starts_with("[You posted") || text.starts_with("[This job watches") {
        // The input's own quote and files are fenced too.
        let own = ["\n\n[In reply to", "\n\n[Forwarded from", "\n\n[The file"];
        let before_own =
            &text[..own.iter().filter_map(|it| text.find(it)).min().unwrap_or(text.len())];
        text = &text[before_own.rfind("```\n\n").map_or(0, |at| at + "```\n\n".len())..];
    }
    without_notes_before(text)
}

fn without_notes_before(mut text: &str) -> &str {
    while NOTES_BEFORE.iter().any(|note| text.starts_with(note)) {
        text = text.split_once("\n\n").map_or("", |(_, input)| input);
    }
    text
}

/// A note on its occasion stands after an input.
fn without_notes(text: &str) -> &str {
    let text = without_preface(text);
    let note = text.find("\n\n[This is a run").or_else(|| text.find("\n\n[A webhook"));
    &text[..note.unwrap_or(text.len())]
}

#[derive(Clone, Debug)]
pub(crate) struct Script {
    pub(crate) takes: Duration,
    /// Streamed at once and then every second, whatever the result.
    pub(crate) streams: &'static str,
    /// The provider accepts the request, even if it then writes nothing.
    pub(crate) opens_stream: bool,
    pub(crate) result: Result<Reply, Failure>,
}

impl Script {
    pub(crate) fn text(text: &str) -> Self {
        let usage = Some(Usage { input: 100, output: 10, ..Usage::default() });
        Self {
            takes: secs(0),
            streams: "",
            opens_stream: false,
            result: Ok(Reply { text: text.into(), usage, ..Reply::default() }),
        }
    }

    /// A string as the arguments goes out as it is.
    pub(crate) fn calls(calls: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        let calls = calls.into_iter().enumerate().map(|(n, (name, arguments))| ToolCall {
            id: format!("call{n}"),
            name: name.into(),
            arguments: arguments.as_str().map_or_else(|| arguments.to_string(), String::from),
        });
        let mut script = Self::text("");
        script.result.as_mut().unwrap().calls = calls.collect();
        script
    }

    pub(crate) fn fail(kind: FailureKind) -> Self {
        Self {
            takes: secs(0),
            streams: "",
            opens_stream: false,
            result: Err(Failure::new(kind, "the provider's own words")),
        }
    }

    pub(crate) fn using(mut self, usage: Usage) -> Self {
        self.result.as_mut().unwrap().usage = Some(usage);
        self
    }

    pub(crate) fn taking(self, seconds: u64) -> Self {
        Self { takes: secs(seconds), ..self }
    }
}

/// One round for each list of calls, whatever their results.
pub(crate) fn rounds(rounds: &[&[(&'static str, &str)]]) -> Vec<Script> {
    let call =
        |&(tool, query): &(&'static str, &str)| (tool, serde_json::json!({ "query": query }));
    rounds.iter().map(|round| Script::calls(round.iter().map(call))).collect()
}

/// Makes one call, and answers once it has any result.
pub(crate) fn call_then_answer(tool: &'static str, arguments: Value) -> impl Fn(&Asked) -> Script {
    move |asked| {
        if asked.results().is_empty() && asked.may_call {
            Script::calls([(tool, arguments.clone())])
        } else {
            asked.answer()
        }
    }
}

type Author = Box<dyn FnMut(&Asked) -> Script + Send>;

pub(crate) struct FakeModel {
    seen: Transcript,
    author: Mutex<Author>,
}

impl FakeModel {
    pub(super) fn new(seen: &Transcript) -> Self {
        Self { seen: seen.clone(), author: Mutex::new(Box::new(Asked::answer)) }
    }

    pub(crate) fn script(&self, author: impl FnMut(&Asked) -> Script + Send + 'static) {
        *self.author.lock() = Box::new(author);
    }

    /// These replies in order, and answers after them.
    pub(crate) fn play(&self, scripts: impl IntoIterator<Item = Script>) {
        let mut scripts = Vec::from_iter(scripts).into_iter();
        self.script(move |asked| scripts.next().unwrap_or_else(|| asked.answer()));
    }
}

struct Numbered(Arc<FakeModel>, usize);

#[async_trait]
impl Model for Numbered {
    async fn attempt(
        &self,
        request: ModelRequest<'_>,
        on_stream: OnStream<'_>,
    ) -> Result<Reply, Failure> {
        self.0.attempt(self.1, request, on_stream).await
    }
}

impl FakeModel {
    pub(super) fn numbered(self: &Arc<Self>, number: usize) -> Arc<dyn Model> {
        Arc::new(Numbered(Arc::clone(self), number))
    }

    async fn attempt(
        &self,
        model: usize,
        request: ModelRequest<'_>,
        on_stream: OnStream<'_>,
    ) -> Result<Reply, Failure> {
        assert_valid(request.history);
        let files_are_whole = read_files(&request).await;
        // The body has been sent.
        drop(request.upload.map(Upload::take_room));
        let built_in = request.tools.iter().filter(|tool| !tool.name.contains("__"));
        let asked = Arc::new(Asked {
            files_are_whole,
            turn: spans::current_turn(),
            script: OnceLock::new(),
            model,
            system: request.system.into(),
            history: request.history.to_vec(),
            tools: request.tools.len(),
            offered: request.tools.iter().map(|tool| tool.name.clone()).collect(),
            built_in: built_in.map(|tool| tool.name.clone()).collect(),
            may_call: request.may_call && !request.tools.is_empty(),
        });
        self.seen.add(Seen::Asked(Arc::clone(&asked)));
        let stream = self.seen.if_dropped(Seen::ModelDropped(Arc::clone(&asked)));
        let script = asked.script.get_or_init(|| (self.author.lock())(&asked)).clone();
        if script.opens_stream {
            on_stream(Streamed::Hidden(0));
        }
        let trickle = async {
            while !script.streams.is_empty() {
                on_stream(Streamed::Text(script.streams));
                tokio::time::sleep(secs(1)).await;
            }
            std::future::pending::<()>().await;
        };
        _ = tokio::time::timeout(script.takes, trickle).await;
        stream.dismiss();
        self.seen.add(Seen::ModelDone(asked));
        script.result
    }
}

async fn read_files(request: &ModelRequest<'_>) -> bool {
    for file in request.history.iter().filter_map(Item::content).flat_map(|it| &it.media) {
        let mut size = 0;
        for number in 0..file.parts() {
            let part = request.upload.unwrap().files.read_part(file.id, number).await;
            size += part.map_or(0, |bytes| bytes.len());
        }
        if size != file.size {
            return false;
        }
    }
    true
}

fn assert_valid(history: &[Item]) {
    assert!(matches!(history.first(), Some(Item::User(_))), "{history:?}");
    assert!(!matches!(history.last(), Some(Item::Assistant(_))), "{history:?}");
    let mut unanswered: Vec<&str> = Vec::new();
    for item in history {
        match item {
            Item::Result { call_id, .. } => assert_eq!(unanswered.pop(), Some(&**call_id)),
            _ => assert!(unanswered.is_empty(), "a call has no result in {history:?}"),
        }
        if let Item::Assistant(reply) = item {
            unanswered = reply.calls.iter().rev().map(|call| &*call.id).collect();
        }
    }
    assert!(unanswered.is_empty(), "a call has no result in {history:?}");
}

/// Hears a recording's bytes as its words, after ten seconds.
pub(super) struct FakeTranscriber(pub(super) Transcript);

#[async_trait]
impl Transcriber for FakeTranscriber {
    async fn transcribe(&self, _: &str, _: &str, audio: Bytes) -> Result<Transcription, Failure> {
        self.0.wait(Wait::Transcription, secs(10)).await;
        let text = String::from_utf8(audio.into()).unwrap();
        Ok(Transcription { text, seconds: Some(30.0), cost: None })
    }
}
