//! From a response's bytes to a reply.

use std::fmt::Write;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use turngate_gateway::ports::Streamed;
use turngate_gateway::types::Usage;

use super::*;
use crate::body::MAX_EVENT_BYTES;
use crate::calls::MAX_CALLS;
use crate::draft::MAX_REPLY_BYTES;
use crate::failure;

const DONE: &str = "data: [DONE]\n\n";

#[derive(Debug, PartialEq)]
struct Outcome {
    result: Result<Reply, Failure>,
    shown: String,
    hidden: usize,
}

async fn run(chunks: impl Stream<Item = Result<Bytes, Failure>> + Send + 'static) -> Outcome {
    let streamed = Mutex::new((String::new(), 0));
    let on_stream = |piece: Streamed<'_>| match piece {
        Streamed::Text(text) => streamed.lock().0.push_str(text),
        Streamed::Hidden(bytes) => streamed.lock().1 += bytes,
    };
    let result = async { decode(Body::open(chunks).await?, "here", &on_stream).await }.await;
    let (shown, hidden) = streamed.into_inner();
    Outcome { result, shown, hidden }
}

fn bytes(body: &str) -> impl Stream<Item = Result<Bytes, Failure>> + use<> {
    stream::iter([Ok(Bytes::from(body.to_owned()))])
}

async fn read(body: &str) -> Result<Reply, Failure> {
    run(bytes(body)).await.result
}

fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

fn delta(delta: &Value) -> String {
    event(&json!({ "choices": [{ "delta": delta, "finish_reason": null }], "usage": null }))
}

fn text(text: &str) -> String {
    delta(&json!({ "content": text }))
}

fn finish(reason: &str) -> String {
    event(&json!({ "choices": [{ "finish_reason": reason }] }))
}

/// Index, id, name and arguments.
type Piece<'a> = (Option<usize>, &'a str, &'a str, &'a str);

fn pieces(pieces: &[Piece<'_>]) -> String {
    let call = |(index, id, name, arguments): &Piece<'_>| {
        let function = json!({ "name": name, "arguments": arguments });
        delta(&json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] }))
    };
    pieces.iter().map(call).collect()
}

fn calls(reply: &Reply) -> String {
    reply.calls.iter().fold(String::new(), |mut all, call| {
        write!(all, "{}{} ", call.name, call.arguments).unwrap();
        all
    })
}

fn rich_stream() -> String {
    let usage = json!({ "prompt_tokens": 7, "completion_tokens": 3, "cost": 0.25 });
    [
        ": PROCESSING\n\nevent: ping\ndata: keep-alive\n\ndata:\n\n",
        &delta(&json!({ "reasoning_content": "hm", "reasoning": "hm", "content": null })),
        &delta(&json!({ "reasoning": "so" })),
        &text("Grüße, "),
        &event(&json!({ "choices": [{ "index": 1, "delta": { "content": "other" } }] })),
        &event(&json!({ "error": null, "choices": [{ "delta": {}, "finish_reason": "" }] })),
        &delta(&json!({ "content": [{ "type": "text", "text": "世界 🌍" }] })),
        &pieces(&[(Some(0), "a", "f", "{"), (Some(0), "", "", "}")]),
        &finish("tool_calls"),
        &event(&json!({ "choices": [], "usage": usage })),
        DONE,
    ]
    .concat()
}

#[tokio::test]
async fn text_is_shown_and_the_rest_is_hidden() {
    let Outcome { result, shown, hidden } = run(bytes(&rich_stream())).await;
    let reply = result.unwrap();
    assert_eq!((&*reply.text, &*shown, hidden), ("Grüße, 世界 🌍", "Grüße, 世界 🌍", 6));
    assert_eq!((&*calls(&reply), &*reply.calls[0].id, reply.cut_short), ("f{} ", "a", false));
    assert_eq!(
        reply.usage,
        Some(Usage { input: 7, output: 3, cost: Some(0.25), ..Usage::default() })
    );
}

#[tokio::test]
async fn a_response_decodes_the_same_however_its_bytes_are_split() {
    let rich = rich_stream();
    let bodies = [
        (true, rich.replace('\n', "\r\n")),
        (true, rich.replace('\n', "\r").replace("data: ", "data:")),
        (true, format!("\u{feff}{}{}", text("é"), finish("stop").trim_end())),
        (true, format!("\n \n{}", json!({ "choices": [{ "message": { "content": "語" } }] }))),
        (false, text("half") + &event(&json!({ "error": { "message": "überlastet" } }))),
        (false, text("half")),
        (true, text("<thi") + &text("nk>hm</think>é") + &finish("stop")),
        (true, rich),
    ];
    for (succeeds, body) in bodies {
        let whole = run(bytes(&body)).await;
        assert_eq!(whole.result.is_ok(), succeeds, "{whole:?}");
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let longest = 1 << random.usize(0..9);
            let mut rest = Bytes::from(body.clone());
            let chunks = std::iter::from_fn(move || {
                let length = random.usize(0..=longest).min(rest.len());
                (!rest.is_empty()).then(|| Ok(rest.split_to(length)))
            });
            assert_eq!(run(stream::iter(chunks)).await, whole, "seed {seed}: {body}");
        }
    }
}

#[tokio::test]
async fn a_stream_cut_at_any_byte_is_broken_or_complete() {
    let body = Bytes::from(rich_stream());
    let complete = rich_stream().find(&finish("tool_calls")).unwrap() + finish("tool_calls").len();
    for end in 0..body.len() {
        for reset in [None, Some(Err(failure::broken("reset")))] {
            match run(stream::iter([Ok(body.slice(..end))].into_iter().chain(reset))).await.result {
                Ok(reply) => assert!(end + 2 >= complete && calls(&reply) == "f{} ", "{end}"),
                Err(failure) => assert!(end < complete && failure.kind == FailureKind::Transient),
            }
        }
    }
}

#[tokio::test]
async fn calls_are_told_apart_however_a_server_marks_them() {
    let (zero, one) = (Some(0), Some(1));
    let two_tools: [&[Piece<'_>]; _] = [
        &[(zero, "a", "f", "{"), (one, "b", "g", "{"), (zero, "", "", "}"), (one, "", "", "}")],
        &[(None, "a", "f", "{"), (None, "", "", "}"), (None, "b", "g", "{"), (None, "", "", "}")],
        &[(None, "a", "f", "{"), (None, "b", "g", "{"), (None, "a", "", "}"), (None, "b", "", "}")],
        &[(zero, "a", "f", ""), (zero, "b", "g", "{"), (zero, "", "", "}")],
        &[(zero, "a", "f", "{"), (zero, "a", "f", "}"), (zero, "a", "f", ""), (one, "a", "g", "")],
        &[(zero, "a", "f", "{"), (zero, "x", "", "}"), (one, "", "g", "{}"), (Some(9), "", "", "")],
        &[(None, "", "f", ""), (None, "", "g", "")],
        &[(zero, "", "f", "{}"), (zero, "", "g", "{}")],
    ];
    let one_tool_twice: [&[Piece<'_>]; _] = [
        &[(None, "", "ff", "{}"), (None, "", "ff", "{}")],
        &[(zero, "a", "ff", "{}"), (zero, "a", "ff", "{}")],
        &[(one, "a", "ff", "{}"), (Some(usize::MAX), "b", "ff", "")],
    ];
    let name_in_pieces: &[Piece<'_>] = &[(zero, "a", "f", ""), (zero, "", "g", "{}")];
    let cases = (two_tools.map(|case| (case, "f{} g{} ")).into_iter())
        .chain(one_tool_twice.map(|case| (case, "ff{} ff{} ")))
        .chain([(name_in_pieces, "fg{} ")]);
    for (case, expected) in cases {
        let reply = read(&(pieces(case) + &finish("stop"))).await.unwrap();
        assert_eq!(calls(&reply), expected, "{case:?}");
        assert!(reply.calls.iter().all(|call| !call.id.is_empty()), "{reply:?}");
        assert!(reply.calls.windows(2).all(|pair| pair[0].id != pair[1].id), "{reply:?}");
    }
}

#[tokio::test]
async fn only_the_output_limit_drops_a_malformed_call() {
    let half =
        pieces(&[(Some(0), "a", "f", "{}"), (Some(1), "b", "g", "{\"q"), (Some(2), "c", "h", "")]);
    let cut = read(&(half.clone() + &finish("length") + &finish("stop"))).await.unwrap();
    assert_eq!((&*calls(&cut), cut.cut_short), ("f{} ", true));
    let malformed = read(&(half + &finish("tool_calls"))).await.unwrap();
    assert_eq!(calls(&malformed), "f{} g{\"q h{} ");
}

#[tokio::test]
async fn a_refusal_is_an_answer_and_a_filtered_reply_is_not() {
    let refusal = delta(&json!({ "refusal": "I won't." })) + &finish("stop");
    assert_eq!(read(&refusal).await.unwrap().text, "I won't.");
    assert_eq!(read(&finish("content_filter")).await.unwrap_err().kind, FailureKind::Permanent);
    assert!(read(&(text("So") + &finish("content_filter"))).await.unwrap().cut_short);
    assert_eq!(read(&finish("stop")).await.unwrap(), Reply::default());
}

#[tokio::test]
async fn a_server_may_answer_without_streaming() {
    let call = |arguments| json!({ "function": { "name": "f", "arguments": arguments } });
    let tool_calls = [call(json!({ "q": 1 })), call(json!(""))];
    let message = json!({ "content": "Hi", "reasoning": "hm", "tool_calls": tool_calls });
    let usage = json!({ "prompt_tokens": 2, "completion_tokens": 1 });
    let body = json!({ "choices": [{ "message": message }], "usage": usage });
    let Outcome { result, shown, .. } = run(bytes(&body.to_string())).await;
    let reply = result.unwrap();
    assert_eq!((&*reply.text, &*shown, &*calls(&reply)), ("Hi", "Hi", "f{\"q\":1} f{} "));
    assert_eq!(reply.usage, Some(Usage { input: 2, output: 1, ..Usage::default() }));
}

#[tokio::test]
async fn failures_under_a_successful_status_name_their_cause() {
    let no_credit = json!({ "error": { "code": 402, "message": "no credit" } });
    let after_text = |rest: &str| text("So") + rest + &finish("stop") + DONE;
    let cases = [
        (no_credit.to_string(), FailureKind::Quota, "no credit"),
        (after_text(&event(&no_credit)), FailureKind::Quota, "no credit"),
        (after_text(&event(&json!({ "choices": [no_credit] }))), FailureKind::Quota, "no credit"),
        (event(&json!({ "object": "error", "message": "oom" })), FailureKind::Transient, "oom"),
        (after_text("event: error\ndata: overloaded\n\n"), FailureKind::Transient, "overloaded"),
        (after_text(&finish("error")), FailureKind::Transient, "finish reason is error"),
        (after_text("data: {\"choices\n\n"), FailureKind::Transient, "not valid JSON"),
        (text("So") + DONE, FailureKind::Transient, "no finish reason"),
        ("<html>Sign in</html>".into(), FailureKind::Transient, "base_url: <html>Sign in"),
        ("{\"choices\":[]}".into(), FailureKind::Transient, "not a model's reply"),
    ];
    for (body, kind, cause) in cases {
        let failure = read(&body).await.unwrap_err();
        assert!(failure.kind == kind && failure.to_string().contains(cause), "{body}: {failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_reply_does_not_wait_for_the_server_to_close() {
    for end in [DONE, ""] {
        let open = bytes(&(text("Hi") + &finish("stop") + end)).chain(stream::pending());
        let outcome = tokio::time::timeout(USAGE_WAIT * 2, run(open)).await.unwrap();
        assert_eq!(outcome.result.unwrap().text, "Hi");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_reply_has_no_time_limit() {
    let late = stream::once(tokio::time::sleep(Duration::from_hours(9)));
    let chunks = bytes(&text("Hi")).chain(late.flat_map(|()| bytes(&finish("stop"))));
    assert_eq!(run(chunks).await.result.unwrap().text, "Hi");
}

#[tokio::test]
async fn nothing_endless_is_read_for_ever() {
    let filler = "x".repeat(MAX_REPLY_BYTES / 8);
    let cases = [
        ("", text(&filler), "the reply is over 1 MiB"),
        ("", pieces(&[(Some(0), "a", "f", &filler)]), "the reply is over 1 MiB"),
        ("", format!("data: {filler}\n\n"), "the stream is over 64 MiB"),
        ("data: ", filler.clone(), "one event of the stream is over 4 MiB"),
        ("", format!("data: {filler}\n"), "one event of the stream is over 4 MiB"),
        ("{", filler, "the response is over 4 MiB"),
        ("", " ".repeat(MAX_EVENT_BYTES / 8), "the response is over 4 MiB"),
    ];
    for (start, again, cause) in cases {
        let endless = bytes(start).chain(stream::repeat(Ok(Bytes::from(again))));
        let failure = run(endless).await.result.unwrap_err();
        assert!(
            failure.kind == FailureKind::Oversized && failure.to_string().contains(cause),
            "{failure}"
        );
    }
}

#[tokio::test]
async fn calls_past_the_bound_are_dropped_whole() {
    let indexes: [fn(usize) -> Option<usize>; _] = [Some, |_| Some(0), |_| None];
    for index in indexes {
        let call = |n| pieces(&[(index(n), &format!("c{n}"), "f", "{"), (index(n), "", "", "}")]);
        let body: String = (0..MAX_CALLS + 3).map(call).collect();
        let reply = read(&(body + &finish("tool_calls"))).await.unwrap();
        assert_eq!(calls(&reply), "f{} ".repeat(MAX_CALLS));
    }
}

#[tokio::test]
async fn only_a_reason_that_is_known_to_be_a_proper_end_gives_a_whole_answer() {
    use FailureKind::{NoAnswer, Overflow, Permanent, Transient};
    // Whether half a sentence is cut short, and what becomes of no text at all.
    let outcomes: [(&[&str], _, _); _] = [
        (&["stop", "STOP", "eos_token", "end_turn", "REASON_STOP"], Ok(false), Ok(false)),
        (&["length", "MAX_TOKENS", "max_output_tokens"], Ok(true), Ok(true)),
        (&["model_length", "model_context_window_exceeded"], Ok(true), Err(Overflow)),
        (
            &["content_filter: RECITATION", "sensitive", "guardrail_intervened"],
            Ok(true),
            Err(Permanent),
        ),
        (&["OTHER", "repetition", "a_reason_of_next_year"], Ok(true), Err(Transient)),
        (
            &["error", "network_error", "abort", "server_timeout", "schema_enforcement_failed"],
            Err(Transient),
            Err(Transient),
        ),
        (&["function_call_filter: MALFORMED_FUNCTION_CALL"], Err(NoAnswer), Err(NoAnswer)),
    ];
    for (reasons, with_text, without) in outcomes {
        for reason in reasons {
            for (words, expected) in [("Delete all in", with_text), ("", without)] {
                let result = read(&(text(words) + &finish(reason) + DONE)).await;
                assert_eq!(
                    result.map(|it| it.cut_short).map_err(|it| it.kind),
                    expected,
                    "{reason} {words}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_stream_without_a_finish_reason_is_whole_only_if_it_closes_with_its_usage() {
    let usage = json!({ "prompt_tokens": 7, "completion_tokens": 3 });
    let closing = event(&json!({ "choices": [], "usage": usage }));
    let running = event(&json!({ "choices": [{ "delta": { "content": "4" } }], "usage": usage }));
    assert!(read(&(text("4") + &closing + DONE)).await.is_ok());
    for broken in [text("4") + DONE, text("4") + &closing, running + DONE] {
        assert!(read(&broken).await.is_err(), "{broken}");
    }
}

#[tokio::test]
async fn usage_is_read_under_each_providers_names() {
    let used = |output, cached, cache_written, cost| Usage {
        input: 100,
        output,
        cached,
        cache_written,
        cost,
    };
    let own_key = json!({ "upstream_inference_cost": 0.5 });
    let cases = [
        (
            json!({ "prompt_tokens_details": { "cached_tokens": 60, "cache_write_tokens": 30 } }),
            used(5, 60, 30, None),
        ),
        (json!({ "prompt_cache_hit_tokens": 60 }), used(5, 60, 0, None)),
        (json!({ "num_cached_tokens": 60 }), used(5, 60, 0, None)),
        (
            json!({ "prompt_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30 }),
            used(5, 60, 30, None),
        ),
        (json!({ "total_tokens": 170 }), used(70, 0, 0, None)),
        (
            json!({ "cost": 0.25, "is_byok": true, "cost_details": own_key }),
            used(5, 0, 0, Some(0.75)),
        ),
        (
            json!({ "cost": 0.5, "is_byok": false, "cost_details": own_key }),
            used(5, 0, 0, Some(0.5)),
        ),
        (json!({ "cost": 0, "is_byok": true }), used(5, 0, 0, None)),
    ];
    for (mut usage, expected) in cases {
        let fields = usage.as_object_mut().unwrap();
        fields.entry("prompt_tokens").or_insert(100.into());
        fields.insert("completion_tokens".into(), 5.into());
        for last in [json!({ "usage": usage }), json!({ "x_groq": { "usage": usage } })] {
            let reply = read(&(text("Hi") + &finish("stop") + &event(&last) + DONE)).await;
            assert_eq!(reply.unwrap().usage, Some(expected), "{last}");
        }
    }
}

#[tokio::test]
async fn a_cached_token_is_counted_once_wherever_the_usage_stands() {
    let overlapping = json!({ "cached_tokens": 90, "cache_write_tokens": 90 });
    for (usage, expected) in [
        (json!({ "prompt_tokens": 100, "prompt_tokens_details": overlapping }), (100, 90, 10, 0)),
        (
            json!({ "prompt_tokens": 30, "cached_tokens": 20, "completion_tokens": 1, "total_tokens": 51 }),
            (50, 20, 0, 1),
        ),
    ] {
        for chunk in [json!({ "usage": usage }), json!({ "choices": [{ "usage": usage }] })] {
            let used = read(&(text("Hi") + &event(&chunk) + &finish("stop")))
                .await
                .unwrap()
                .usage
                .unwrap();
            assert_eq!((used.input, used.cached, used.cache_written, used.output), expected);
            let withheld = read(&(event(&chunk) + &finish("content_filter"))).await.unwrap_err();
            assert_eq!(withheld.usage.as_deref(), Some(&used));
        }
    }
}

#[tokio::test]
async fn repeated_arguments_and_a_token_in_the_name_give_the_call_that_was_meant() {
    for (name, parts, expected) in [
        ("f<|channel|>commentary", ["{", "", "}"], "f{} "),
        ("f", [r#"{"a":"#, r#"{"a":1"#, r#"{"a":12}"#], r#"f{"a":12} "#),
        ("f", [r#"{"a":"#, r#"{"a":1}"#, "}"], r#"f{"a":{"a":1}} "#),
        ("f", [r#"{"a":""#, "{}", r#""}"#], r#"f{"a":"{}"} "#),
    ] {
        let [first, second, third] = parts;
        let stream = pieces(&[
            (Some(0), "c", name, first),
            (Some(0), "", "", second),
            (Some(0), "", "", third),
        ]);
        assert_eq!(calls(&read(&(stream + &finish("tool_calls"))).await.unwrap()), expected);
    }
}

#[tokio::test]
async fn an_error_in_a_field_of_its_own_is_an_error() {
    let error = "error: {\"message\":\"the request exceeds the available context size\"}\n\n";
    for before in [String::new(), text("error: no")] {
        assert_eq!(read(&(before + error + DONE)).await.unwrap_err().kind, FailureKind::Overflow);
    }
}
