//! A server's reply as text and files for the model. It is read as plain JSON, so that one
//! unfamiliar part does not cost the rest, and where it lies, so that only what is wanted is kept.

use std::borrow::Cow;

use serde_json::value::RawValue;
use tokio_util::bytes::Bytes;
use turngate_gateway::ports::{Called, ToolOutput};
use turngate_gateway::util::json_depth;
use turngate_gateway::util::raw_json::{items, members, pare, pick, string, with_string};

use crate::excerpt::{Digest, Excerpt};
use crate::files::Files;
use crate::form;
use crate::reply::Reply;

/// A call that the server puts off with a larger state is not resumed, and its outcome is unknown.
const MAX_STATE_KIB: usize = 256;
/// How far it is looked whether structured content only repeats the rest: at how many parts, and
/// inside how many objects of one key.
const MAX_COMPARED_PARTS: usize = 100_000;
const MAX_WRAPPERS: usize = 8;
/// A result with only these is empty.
const ENVELOPE_KEYS: [&str; 5] = ["resultType", "content", "structuredContent", "isError", "_meta"];

/// How one request of a call ended.
pub(crate) enum Step {
    Ended(Called),
    Deferred(Deferral),
}

/// The server wants to be asked again, with its state and the answers to its forms.
pub(crate) struct Deferral {
    pub(crate) state: Option<String>,
    /// The JSON of each, after its key.
    pub(crate) forms: Vec<(String, String)>,
}

pub(crate) fn reply(mut reply: Reply, max_chars: usize, wants_raw: bool) -> Step {
    let mut text = Excerpt::new(max_chars);
    if reply.is_error {
        let [message, code, data] = pick(reply.body(), ["message", "code", "data"]);
        // The error may be a bare text, or lack its message.
        let words = message.unwrap_or(reply.body());
        if with_string(words, |words| text.push(words)).is_none() {
            text.push_json(words);
        }
        if let Some(code) = code.filter(|_| message.is_some()) {
            text.push(" (error ");
            text.push_json(code);
            text.push(")");
        }
        if let Some(data) = data.filter(|_| message.is_some()) {
            text.push("\n");
            text.push_json(data);
        }
        return failure(text);
    }
    let own_memory = reply.allocation.reservation.split(reply.text.len());
    let files = Files::new(std::mem::take(&mut reply.allocation.reservation));
    let keys =
        ["resultType", "requestState", "inputRequests", "content", "structuredContent", "isError"];
    let [kind, state, input_requests, content, structured, is_error] = pick(reply.body(), keys);
    match kind.map(pare).as_ref().and_then(|kind| kind.as_str()) {
        None | Some("complete") => {}
        Some("input_required") => return deferred(state, input_requests),
        Some(kind) => return unknown(format!("the server sent a {kind} in place of a result")),
    }
    let mut parts =
        Parts { text, files, count: 0, has_text: false, digests: structured.map(|_| Vec::new()) };
    parts.add_content(content, structured);
    if content.is_none() && structured.is_none() {
        parts.add_other(reply.body());
    }
    let is_error = matches!(is_error, Some("true" | "\"true\"" | "1"));
    let raw: Option<Bytes> =
        if wants_raw { Some(own_memory.hold(reply.text.into()).slice(reply.body)) } else { None };
    let Parts { text: Excerpt { text, more_chars, .. }, files, .. } = parts;
    let (media, taints) = (files.kept, Vec::new());
    Step::Ended(Called::Done(ToolOutput { text, more_chars, is_error, media, raw, taints }))
}

fn deferred(state: Option<&str>, input_requests: Option<&str>) -> Step {
    if [state, input_requests].into_iter().flatten().any(|it| it.len() > MAX_STATE_KIB << 10) {
        return unknown(format!("the server put it off with a state of over {MAX_STATE_KIB} KiB"));
    }
    let form = |(key, request): (Cow<str>, &str)| {
        let [method, params] = pick(request, ["method", "params"]);
        (string(method?)? == form::METHOD).then(|| (key.into(), params.unwrap_or_default().into()))
    };
    let state = state.and_then(string).map(String::from);
    match members(input_requests.unwrap_or_default()).map(form).collect::<Option<Vec<_>>>() {
        Some(forms) if state.is_some() || !forms.is_empty() => {
            Step::Deferred(Deferral { state, forms })
        }
        _ => Step::Ended(input_not_given()),
    }
}

pub(crate) fn input_not_given() -> Called {
    let text = "The tool stopped to ask for more input, which was not given.".into();
    Called::Done(ToolOutput { text, is_error: true, ..ToolOutput::default() })
}

fn unknown(reason: String) -> Step {
    Step::Ended(Called::Unknown(reason))
}

fn failure(Excerpt { text, more_chars, .. }: Excerpt) -> Step {
    Step::Ended(Called::Done(ToolOutput {
        text,
        more_chars,
        is_error: true,
        ..ToolOutput::default()
    }))
}

/// The parts of a result's text, each on a line of its own.
struct Parts {
    text: Excerpt,
    files: Files,
    /// How many parts there were, with the blank ones, which are left out.
    count: usize,
    has_text: bool,
    /// What each part says, if there is structured content to compare that with.
    digests: Option<Vec<PartDigest>>,
}

struct PartDigest {
    as_text: Option<Digest>,
    as_json: Option<Digest>,
}

impl Parts {
    fn add_content(&mut self, content: Option<&str>, structured: Option<&str>) {
        match content {
            Some(blocks) if blocks.starts_with('[') => {
                for block in items(blocks) {
                    self.block(block);
                }
            }
            Some(lone) => self.block(lone),
            None => {}
        }
        let Some(structured) = structured else { return };
        let digests = self.digests.take().unwrap_or_default();
        // Some servers copy their blocks there, base64 and all.
        let copies_blocks = || {
            unwrapped(structured).zip(content).is_some_and(|(inner, content)| {
                inner == content
                    || (items(inner).take(self.count + 1).count() == items(content).count()
                        && Digest::of_json(inner) == Digest::of_json(content))
            })
        };
        if self.count == 0 || !(copies_blocks() || repeats(structured, &digests, self.count)) {
            self.json(structured);
        }
    }

    /// A result without content: resources, a list of them, or a shape that no revision has.
    fn add_other(&mut self, result: &str) {
        let [contents, resources, templates, more] =
            pick(result, ["contents", "resources", "resourceTemplates", "nextCursor"]);
        if let Some(contents) = contents.filter(|it| it.starts_with('[')) {
            items(contents).for_each(|resource| self.resource(resource));
        } else if let Some(listed) = resources.or(templates).filter(|it| it.starts_with('[')) {
            for resource in items(listed) {
                self.line(&format!(
                    "- {}",
                    fields(resource, ["uri", "uriTemplate", "name", "description"])
                ));
            }
            if more.is_some() {
                self.line("- and more");
            }
        } else if result.starts_with('[') {
            self.add_content(Some(result), None);
        } else if !result.starts_with('{') && result != "null" {
            self.block(result);
        } else if members(result).any(|(key, _)| !ENVELOPE_KEYS.contains(&&*key)) {
            self.json(result);
        }
    }

    fn resource(&mut self, resource: &str) {
        match pick(resource, ["text"]) {
            [Some(text)] if text.starts_with('"') => {
                self.line(&format!("[resource: {}]\n", fields(resource, ["uri"])));
                with_string(text, |text| self.text.push(text));
            }
            _ => self.file("resource", resource, "blob"),
        }
    }

    fn block(&mut self, block: &str) {
        let [kind, text, resource] = pick(block, ["type", "text", "resource"]);
        if with_string(text.unwrap_or(block), |text| self.line(text)).is_some() {
            return;
        }
        let resource = resource.unwrap_or_default();
        match kind.and_then(string).as_deref() {
            Some(kind @ ("image" | "audio")) => self.file(kind, block, "data"),
            Some("resource_link") => {
                let fields = fields(block, ["uri", "name", "mimeType", "description"]);
                self.line(&format!("[link: {fields}]"));
            }
            Some("resource") => self.resource(resource),
            _ => self.json(block),
        }
    }

    /// Keeps the file whose data is under `key`, and names it or says why it is left out.
    fn file(&mut self, kind: &str, holder: &str, key: &str) {
        let [uri, data] = pick(holder, ["uri", key]);
        let uri = uri.and_then(string);
        let data = data.filter(|data| data.starts_with('"')).unwrap_or("\"\"");
        let kept = with_string(data, |data| self.files.keep(data, uri.as_deref()));
        let line = match kept.unwrap_or_else(|| Err("its data is not text".into())) {
            Ok(file) => {
                let source = uri.map(|uri| format!(", from {uri}")).unwrap_or_default();
                format!("[{kind}: {}{source}]", file.name)
            }
            Err(reason) => {
                format!("[{kind}, not shown, as {reason}: {}]", fields(holder, ["uri", "mimeType"]))
            }
        };
        self.line(&line);
    }

    fn line(&mut self, text: &str) {
        self.note(|| {
            let json = serde_json::from_str::<&RawValue>(text).ok().map(RawValue::get);
            let json = json.filter(|json| !json_depth::exceeds(json, json_depth::READABLE));
            PartDigest { as_text: Some(Digest::of_text(text)), as_json: json.map(Digest::of_json) }
        });
        if !text.trim().is_empty() {
            self.begin_line();
            self.text.push(text);
        }
    }

    fn json(&mut self, json: &str) {
        self.note(|| PartDigest { as_text: None, as_json: Some(Digest::of_json(json)) });
        self.begin_line();
        self.text.push_json(json);
    }

    fn note(&mut self, part: impl FnOnce() -> PartDigest) {
        self.count += 1;
        if let Some(digests) =
            self.digests.as_mut().filter(|digests| digests.len() < MAX_COMPARED_PARTS)
        {
            digests.push(part());
        }
    }

    fn begin_line(&mut self) {
        if self.has_text {
            self.text.push("\n");
        }
        self.has_text = true;
    }
}

fn fields<const N: usize>(object: &str, keys: [&str; N]) -> String {
    let fields: Vec<Cow<str>> =
        pick(object, keys).into_iter().flatten().filter_map(string).collect();
    fields.join(", ")
}

/// The value in an object of one key.
fn unwrapped(json: &str) -> Option<&str> {
    let mut members = members(json);
    let (_, inner) = members.next()?;
    if members.next().is_none() { Some(inner) } else { None }
}

/// Servers should send structured content as text too, and SDKs wrap what is no object in one key.
/// The model need not pay for both.
fn repeats(structured: &str, parts: &[PartDigest], count: usize) -> bool {
    let any_equals = |parts: &[PartDigest], json: &str| {
        let could_match = json.starts_with('"') || parts.iter().any(|part| part.as_json.is_some());
        if !could_match {
            return false;
        }
        let digest = Some(Digest::of_json(json));
        parts.iter().any(|part| part.as_text == digest || part.as_json == digest)
    };
    let layers = std::iter::successors(Some(structured), |json| unwrapped(json));
    layers.take(MAX_WRAPPERS).any(|json| {
        any_equals(parts, json)
            || (parts.len() == count
                && items(json).take(count + 1).count() == count
                && parts.chunks(1).zip(items(json)).all(|(part, item)| any_equals(part, item)))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::buffer::Allocation;

    fn read(body: &Value, is_error: bool, max_chars: usize) -> Called {
        let text = body.to_string();
        let sent = Reply { body: 0..text.len(), text, is_error, allocation: Allocation::default() };
        let Step::Ended(called) = reply(sent, max_chars, false) else { panic!("put off") };
        called
    }

    #[expect(clippy::needless_pass_by_value, reason = "the tests pass temporaries")]
    fn render(result: Value) -> Called {
        read(&result, false, usize::MAX)
    }

    fn done(text: &str) -> Called {
        Called::Done(ToolOutput { text: text.into(), ..ToolOutput::default() })
    }

    #[test]
    fn what_is_cut_is_counted_and_not_kept() {
        let result = json!({ "content": ["é語", " ", "b"], "structuredContent": { "n": [1, 2] } });
        let output =
            ToolOutput { text: "é語\nb\n{".into(), more_chars: 10, ..ToolOutput::default() };
        assert_eq!(read(&result, false, 6), Called::Done(output));

        let error = json!({ "code": -1, "message": "no", "data": [1, 2] });
        let text = "no (error -1)\n[1".into();
        let output = ToolOutput { text, more_chars: 3, is_error: true, ..ToolOutput::default() };
        assert_eq!(read(&error, true, 16), Called::Done(output));
    }

    #[test]
    fn every_kind_of_content_is_rendered() {
        let mut content = vec![
            json!({"type": "text", "text": "hello"}),
            json!({"type": "audio", "data": "", "mimeType": "audio/wav"}),
            json!({"type": "resource_link", "uri": "file:///a", "name": "a"}),
            json!({"type": "resource", "resource": {"uri": "file:///b", "text": "inside"}}),
            json!({"type": "resource", "resource": {"uri": "file:///c", "blob": "?"}}),
        ];
        let text = "hello\n[audio, not shown, as it is empty: audio/wav]\n\
                    [link: file:///a, a]\n[resource: file:///b]\ninside\n\
                    [resource, not shown, as its data is not base64: file:///c]";
        assert_eq!(render(json!({"content": content})), done(text));

        content.push(json!({"type": "hologram"}));
        let text = format!("{text}\n{{\"type\":\"hologram\"}}");
        assert_eq!(render(json!({"content": content})), done(&text));
        assert_eq!(render(json!({"content": content, "resultType": "complete"})), done(&text));
    }

    #[test]
    fn images_and_documents_are_kept_and_named() {
        let content = json!([
            {"type": "image", "data": "/9j/", "mimeType": "image/png"},
            {"type": "resource", "resource": {"uri": "file:///tax.pdf", "blob": "JVBERg=="}},
        ]);
        let reply = json!({"content": content, "structuredContent": {"content": content}});
        let Called::Done(output) = render(reply) else { panic!("no result") };
        assert_eq!(output.text, "[image: file.jpg]\n[resource: tax.pdf, from file:///tax.pdf]");
        let kinds: Vec<_> = output.media.iter().map(|file| &file.mime).collect();
        assert_eq!(kinds, ["image/jpeg", "application/pdf"]);
    }

    #[test]
    fn structured_content_is_rendered_once() {
        for (texts, structured, expected) in [
            (vec![], json!({"n": 1}), r#"{"n":1}"#),
            (vec!["found one"], json!({"n": 1}), "found one\n{\"n\":1}"),
            (vec![r#"{ "n": 1 }"#], json!({"n": 1}), r#"{ "n": 1 }"#),
            (vec!["plain"], json!({"result": "plain"}), "plain"),
            (vec!["a", "2"], json!({"result": ["a", 2]}), "a\n2"),
            (vec![], json!({"result": []}), r#"{"result":[]}"#),
        ] {
            let content: Vec<_> =
                texts.iter().map(|t| json!({"type": "text", "text": t})).collect();
            let reply = json!({"content": content, "structuredContent": structured});
            assert_eq!(render(reply), done(expected));
        }
    }

    #[test]
    fn emptiness_and_failure_are_plain() {
        assert_eq!(render(json!({})), done(""));
        for reply in [
            json!({"content": [], "isError": true}),
            json!({"resultType": "input_required", "requestState": "x", "inputRequests": {"a": {}}}),
        ] {
            assert!(matches!(render(reply), Called::Done(ToolOutput { is_error: true, .. })));
        }
    }
}
