//! What the listener turns away, and its bounds.

use std::convert::Infallible;

use futures::future::join_all;
use futures::stream;
use reqwest::{Body, Method};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use turngate_tests::agent::{Agent, Revision, status, text};
use turngate_tests::log::PATIENCE;
use turngate_tests::mcp::Seen;

use super::{ADA, BEN, Site, query};

const MAX_SESSIONS: usize = 256;

async fn ping(agent: &Agent) -> u16 {
    status(agent.post(&agent.request("ping", json!({})))).await
}

#[tokio::test]
async fn a_missing_or_wrong_token_gets_401() {
    let site = Site::start().await;
    for revision in Revision::ALL {
        let mut ada = site.agent(ADA, revision).await;
        let call = ada.call_request("kit__search", &query("it"));
        for token in [None, Some(""), Some(&ADA[..ADA.len() - 1]), Some(&format!("{ADA}0"))] {
            ada.token = token.map(String::from);
            for request in [ada.post(&call), ada.http(Method::GET), ada.http(Method::DELETE)] {
                let response = request.send().await.unwrap();
                assert_eq!(response.status(), 401);
                assert!(response.headers()["www-authenticate"].as_bytes().starts_with(b"Bearer"));
            }
        }
    }
    assert_eq!(site.kit.count(&Seen::call("search", "it")), 0);
}

#[tokio::test]
async fn a_foreign_origin_gets_403_and_any_host_is_served() {
    let site = Site::start().await;
    for revision in Revision::ALL {
        let ada = site.agent(ADA, revision).await;
        for (header, value, expected) in [
            ("origin", "https://pages.example", 403),
            ("origin", "http://localhost.pages.example", 403),
            ("origin", "null", 403),
            ("origin", "http://localhost:6274", 200),
            ("origin", &format!("http://{}", ada.address), 200),
            ("host", "gateway.example", 200),
        ] {
            let request = ada.post(&ada.request("tools/list", json!({}))).header(header, value);
            assert_eq!(status(request).await, expected, "{header}: {value}");
        }
    }
}

#[tokio::test]
async fn oversized_and_malformed_requests_are_refused() {
    let site = Site::start().await;
    let ben = site.agent(BEN, Revision::Stateless).await;
    let call = ben.call_request("kit__search", &query("it"));
    let padded = format!("{call}{}", " ".repeat(16 << 20));
    let chunked = Body::wrap_stream(stream::iter([Ok::<_, Infallible>(padded.clone())]));
    assert_eq!(status(ben.post(&call).body(padded)).await, 413);
    assert_eq!(status(ben.post(&call).body(chunked)).await, 413);
    assert_eq!(status(ben.post(&call).header("padding", "x".repeat(200 << 10))).await, 431);
    assert_eq!(status(ben.post(&call).body("{")).await, 400);
    assert_eq!(site.kit.count(&Seen::call("search", "it")), 0);
    assert_eq!(text(&ben.send(&call).await.result().await), "found it");
}

#[tokio::test]
async fn one_client_cannot_use_anothers_session() {
    let site = Site::start().await;
    let ada = site.agent(ADA, Revision::Sessions).await;
    let mut ben = ada.clone();
    ben.token = Some(BEN.into());
    assert_eq!(ping(&ben).await, 404);
    assert_eq!(status(ben.http(Method::GET)).await, 404);
    status(ben.http(Method::DELETE)).await;
    assert_eq!(ping(&ada).await, 200);
}

#[tokio::test]
async fn only_an_unused_session_is_replaced_by_a_new_one() {
    let site = Site::start().await;
    let calling = site.agent(BEN, Revision::Sessions).await;
    let _call = calling.send(&calling.call_request("kit__slow", &query("it"))).await;
    let unused = calling.new_session().await;
    let mut streams = Vec::new();
    for _ in 1..MAX_SESSIONS {
        streams.push(calling.new_session().await.listen().await);
    }
    assert_eq!((ping(&calling).await, ping(&unused).await), (200, 404));

    let mut newcomer = calling.clone();
    newcomer.session = None;
    let refusal = newcomer.post(&newcomer.handshake()).send().await.unwrap();
    assert!(refusal.text().await.unwrap().contains("256 sessions in use"));
    assert_eq!(site.kit.count(&Seen::cancelled("it")), 0);
    assert_eq!(ping(&site.agent(ADA, Revision::Sessions).await).await, 200);
}

#[tokio::test]
async fn a_connection_without_whole_headers_is_closed() {
    let site = Site::start().await;
    let ada = site.agent(ADA, Revision::Stateless).await;
    join_all(["", "POST /mcp HTTP/1.1\r\nHost: loc"].map(async |beginning| {
        let mut connection = TcpStream::connect(&ada.address).await.unwrap();
        connection.write_all(beginning.as_bytes()).await.unwrap();
        assert!(!ada.list().await.is_empty());
        timeout(PATIENCE, connection.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
    }))
    .await;
}
