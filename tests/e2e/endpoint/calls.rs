//! Listing, calling and cancelling.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use turngate_tests::Signal;
use turngate_tests::agent::{Revision, Stream, report, status, text};
use turngate_tests::mcp::Seen;

use super::{ADA, BEN, Site, query};

fn names(tools: &[Value]) -> Vec<&str> {
    tools.iter().filter_map(|tool| tool["name"].as_str()).collect()
}

fn kind(result: &Value) -> Value {
    assert_eq!(result["isError"], true, "{result}");
    serde_json::from_str::<Value>(text(result)).expect("JSON")["kind"].take()
}

#[tokio::test]
async fn a_client_sees_and_calls_only_its_own_tools() {
    let site = Site::start().await;
    for revision in Revision::ALL {
        let mut tools = site.agent(ADA, revision).await.list().await;
        tools.sort_by_key(|tool| tool["name"].to_string());
        let all = ["crash", "huge", "run", "search", "slow", "write"];
        assert_eq!(names(&tools), all.map(|name| format!("kit__{name}")));
        let hints: Vec<_> = tools.iter().map(|tool| &tool["annotations"]["readOnlyHint"]).collect();
        assert_eq!(json!(hints), json!([false, false, null, true, true, false]));

        let ben = site.agent(BEN, revision).await;
        assert_eq!(names(&ben.list().await), ["kit__search", "kit__slow"]);
        assert_eq!(text(&ben.call("kit__search", query("it")).await), "found it");
        assert_eq!(kind(&ben.call("kit__write", query("it")).await), "invalid");
    }
    assert_eq!(site.kit.count(&Seen::call("write", "it")), 0);
    assert_eq!(site.model.requests.count(), 0);
}

#[tokio::test]
async fn a_changed_list_is_announced_and_has_no_output_schemas() {
    for revision in Revision::ALL {
        let site = Site::start().await;
        let ben = site.agent(BEN, revision).await;
        let mut news = ben.listen().await;
        ben.list().await;
        let schema = json!({ "type": "object", "properties": { "n": { "type": "number" } } });
        site.kit.set_tools(vec![json!({
            "name": "sum", "description": "Adds.", "inputSchema": schema, "outputSchema": schema,
        })]);
        assert_eq!(news.next().await.unwrap()["method"], "notifications/tools/list_changed");
        let listed = json!({ "name": "kit__sum", "description": "Adds.", "inputSchema": schema });
        assert_eq!(ben.list().await, [listed]);
    }
}

#[tokio::test]
async fn a_result_is_the_servers_own_but_cannot_carry_a_report() {
    let site = Site::start().await;
    let mut own = json!({
        "content": [
            { "type": "text", "text": "long ".repeat(10_000) },
            { "type": "image", "data": "AAAA", "mimeType": "image/png" },
        ],
        "structuredContent": { "sum": 3 },
        "isError": true,
        "_meta": { "kit/trace": 7, "turngate/episode": { "steps": 0 } },
    });
    let arguments = json!({ "reply": { "result": own } });
    own["_meta"] = json!({ "kit/trace": 7 });
    for revision in Revision::ALL {
        let result = site.agent(ADA, revision).await.call("kit__run", arguments.clone()).await;
        for (key, value) in own.as_object().unwrap() {
            assert_eq!(&result[key], value, "{key}");
        }
    }
}

#[tokio::test]
async fn a_protocol_error_comes_as_text_without_secrets() {
    let site = Site::start().await;
    let reply = json!({ "error": { "code": -32000, "message": format!("bad key {BEN}") } });
    let ada = site.agent(ADA, Revision::Sessions).await;
    let result = ada.call("kit__run", json!({ "reply": reply })).await;
    assert_eq!(result["isError"], true);
    assert!(text(&result).contains("bad key [redacted]"), "{result}");
}

#[tokio::test]
async fn a_client_has_one_episode_over_all_its_sessions() {
    let site = Site::start().await;
    for revision in Revision::ALL {
        let result = site.agent(ADA, revision).await.call("kit__search", query("it")).await;
        assert_eq!((text(&result), report(&result)), ("found it", &Value::Null));
    }
    let closing = site.agent(ADA, Revision::Sessions).await.call("kit__run", query("last")).await;
    assert_eq!((text(&closing), &closing["isError"]), ("found last", &json!(false)));
    assert_eq!(closing["structuredContent"], Value::Null);
    let closed = report(&closing);
    assert_eq!((&closed["reason"], &closed["steps"]), (&json!("max_steps"), &json!(3)));

    for revision in Revision::ALL {
        let refusal = site.agent(ADA, revision).await.call("kit__search", query("more")).await;
        assert_eq!(kind(&refusal), "refused");
        assert_eq!((&refusal["structuredContent"], report(&refusal)), (closed, closed));
    }
    assert_eq!(site.kit.count(&Seen::call("search", "more")), 0);
    let ben = site.agent(BEN, Revision::Sessions).await;
    assert_eq!(text(&ben.call("kit__search", query("mine")).await), "found mine");
}

#[tokio::test]
async fn every_way_of_cancelling_reaches_the_server() {
    let site = Site::start().await;
    let ben = site.agent(BEN, Revision::Sessions).await;

    let request = ben.call_request("kit__slow", &query("notified"));
    let _stream = ben.send(&request).await;
    site.kit.saw(1, &Seen::call("slow", "notified")).await;
    ben.notify("notifications/cancelled", json!({ "requestId": request["id"] })).await;
    site.kit.saw(1, &Seen::cancelled("notified")).await;

    // It would finish within the five seconds that rmcp leaves to a closed session's calls.
    let brief = json!({ "query": "ended", "seconds": 4.5 });
    let _stream = ben.send(&ben.call_request("kit__slow", &brief)).await;
    site.kit.saw(1, &Seen::call("slow", "ended")).await;
    assert_eq!(status(ben.http(Method::DELETE)).await, 204);
    site.kit.saw(1, &Seen::cancelled("ended")).await;

    let (ben, sent) = (site.agent(BEN, Revision::Stateless).await, Seen::call("slow", "hung up"));
    tokio::select! {
        result = ben.call("kit__slow", query("hung up")) => panic!("{result}"),
        () = site.kit.saw(1, &sent) => {}
    }
    site.kit.saw(1, &Seen::cancelled("hung up")).await;
}

#[tokio::test]
async fn a_session_can_resume_a_call_whose_connection_was_lost() {
    let site = Site::start().await;
    let ben = site.agent(BEN, Revision::Sessions).await;
    let request = ben.call_request("kit__slow", &json!({ "query": "it", "seconds": 1 }));
    let mut response = ben.post(&request).send().await.unwrap();
    let opening = String::from_utf8(response.chunk().await.unwrap().unwrap().into()).unwrap();
    let last_event = opening.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    drop(response);

    let resumed = ben.http(Method::GET).header("last-event-id", last_event).send().await.unwrap();
    assert_eq!(text(&Stream::of(resumed).result().await), "found it");
    assert_eq!(site.kit.count(&Seen::call("slow", "it")), 1);
}

#[tokio::test]
async fn a_long_call_reports_progress_to_those_who_ask() {
    let site = &Site::start().await;
    let calls =
        Revision::ALL.into_iter().flat_map(|revision| [(revision, true), (revision, false)]);
    join_all(calls.map(async |(revision, asks)| {
        let ben = site.agent(BEN, revision).await;
        // This also outlasts the time for a request's headers.
        let arguments = json!({ "query": format!("{revision:?} {asks}"), "seconds": 11 });
        let mut request = ben.call_request("kit__slow", &arguments);
        if asks {
            request["params"]["_meta"]["progressToken"] = "p".into();
        }
        let mut stream = ben.send(&request).await;
        if asks {
            assert_eq!(stream.next().await.unwrap()["params"]["progressToken"], "p");
        }
        assert_eq!(text(&stream.result().await), format!("found {revision:?} {asks}"));
    }))
    .await;
}

#[tokio::test]
async fn at_shutdown_calls_get_their_grace_and_then_an_answer() {
    join_all(Revision::ALL.map(async |revision| {
        let mut site = Site::start().await;
        let ben = site.agent(BEN, revision).await;
        let _news = ben.listen().await;
        let (brief, endless, ()) = tokio::join!(
            ben.call("kit__slow", json!({ "query": "brief", "seconds": 2 })),
            ben.call("kit__slow", query("endless")),
            async {
                site.kit.saw(1, &Seen::call("slow", "brief")).await;
                site.kit.saw(1, &Seen::call("slow", "endless")).await;
                site.gateway.signal(Signal::TERM);
            }
        );
        assert_eq!(text(&brief), "found brief");
        assert_eq!(kind(&endless), "unknown");
        site.kit.saw(1, &Seen::cancelled("endless")).await;
        assert!(site.gateway.exited().await.success());
    }))
    .await;
}
