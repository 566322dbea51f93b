//! Clients of `/mcp` that are slow, many or deep. `endpoint::guards` has the oversized.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use turngate_tests::agent::{Agent, Revision, Stream, text};
use turngate_tests::log::PATIENCE;
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::{FakeModel, Turngate, bulk};

use super::{ABYSS, assert_holds, cap};

const ADA: &str = "ada-token-5e1f09c2";
const BEN: &str = "ben-token-77a3d4b8";
const HEALTH: &str = "GET /healthz HTTP/1.1\r\nHost: here\r\nConnection: close\r\n\r\n";

/// Ada misbehaves, and Ben must not notice.
struct Site {
    gateway: Turngate,
    kit: FakeMcp,
    ada: Agent,
    ben: Agent,
}

impl Site {
    async fn start() -> Self {
        // These tests hold more connections than a shell usually allows.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).expect("a limit");
        let kit = FakeMcp::start(Mode::default());
        let gateway = Turngate::start(json!({
            "model": FakeModel::echo().config(),
            "mcp_servers": { "kit": kit.config(Over::Http) },
            "http": Agent::config(&json!({ "ada": { "token": ADA }, "ben": { "token": BEN } })),
        }));
        cap(&gateway);
        gateway.logged(&["MCP server connected"]).await;
        let ada = Agent::connect(&gateway, ADA, Revision::Sessions).await;
        let ben = Agent::connect(&gateway, BEN, Revision::Stateless).await;
        Self { gateway, kit, ada, ben }
    }

    /// A connection that has sent this, and takes in little unless it is read.
    async fn open(&self, sent: &str) -> TcpStream {
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.set_recv_buffer_size(4096).expect("a socket option");
        let connecting = socket.connect(self.ada.address.parse().expect("an address"));
        let mut connection = connecting.await.expect("a connection");
        connection.write_all(sent.as_bytes()).await.expect("a sent request");
        connection
    }

    /// Ada's headers for a body of this length.
    fn head(&self, length: usize) -> String {
        format!(
            "POST /mcp HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {ADA}\r\n\
             Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n\
             Mcp-Session-Id: {}\r\nContent-Length: {length}\r\n\r\n",
            self.ada.session.as_deref().expect("a session")
        )
    }

    async fn assert_serves_others(&self) {
        assert_holds(&read_rest(self.open(HEALTH).await).await, &["200 OK"]);
        assert_eq!(text(&self.ben.call("kit__search", json!({ "query": "it" })).await), "found it");
    }
}

/// All that comes before the gateway closes the connection.
async fn read_rest(mut connection: TcpStream) -> String {
    let mut words = Vec::new();
    // Input that was still on its way turns the close into a reset.
    let _ = timeout(PATIENCE, connection.read_to_end(&mut words)).await.expect("an end");
    String::from_utf8_lossy(&words).into_owned()
}

/// Sends a byte now and then, until the gateway has answered or hung up.
async fn trickle(mut connection: TcpStream) -> String {
    let dripping = async {
        while timeout(Duration::from_secs(1), connection.peek(&mut [0])).await.is_err() {
            let _ = connection.write_all(b" ").await;
        }
    };
    timeout(PATIENCE, dripping).await.expect("an end to the wait");
    read_rest(connection).await
}

#[tokio::test]
async fn headers_or_a_body_that_trickle_are_given_up() {
    let site = Site::start().await;
    let headers = trickle(site.open("POST /mcp HTTP/1.1\r\nHost: ").await);
    let body = trickle(site.open(&site.head(1000)).await);
    let (_, refusal, ()) = tokio::join!(headers, body, site.assert_serves_others());
    assert_holds(&refusal, &["408", "did not arrive in 20s"]);
}

#[tokio::test]
async fn a_client_that_never_reads_is_hung_up_on() {
    let mut site = Site::start().await;
    site.gateway.edit_config(|config| config["log"] = json!({ "level": "debug" }));
    site.gateway.shown("reload").await;
    // More than the kernel's buffers take off the gateway's hands.
    let call = site.ada.call_request("kit__huge", &json!({ "query": "big", "size": 6 << 20 }));
    let call = call.to_string();
    let deaf = site.open(&(site.head(call.len()) + &call)).await;
    site.kit.saw(1, &Seen::call("huge", "big")).await;
    site.assert_serves_others().await;
    site.gateway.logged(&["an HTTP connection ended", "timed out"]).await;
    assert!(read_rest(deaf).await.len() < 6 << 20);
    assert!(site.gateway.is_running());
}

#[tokio::test]
async fn idle_strangers_are_dropped_and_a_clients_stream_is_not() {
    let site = Site::start().await;
    let mut changes = site.ada.listen().await;
    let mut strangers = Vec::new();
    for _ in 0..520 {
        strangers.push(site.open("").await);
    }
    // They keep their connections busy, so that no time limit frees a place.
    let chatter = async {
        loop {
            for stranger in &mut strangers {
                let _ = stranger.write_all(b"GET /nothing HTTP/1.1\r\nHost: here\r\n\r\n").await;
            }
            sleep(Duration::from_secs(3)).await;
        }
    };
    tokio::select! {
        () = site.assert_serves_others() => {}
        () = chatter => {}
    }
    site.kit.set_tools(Vec::new());
    assert_eq!(changes.next().await.expect("news")["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn a_client_with_too_many_connections_shuts_out_only_itself() {
    let site = Site::start().await;
    let mut stalled = Vec::new();
    for _ in 0..1537 {
        stalled.push(site.open(&site.head(1000)).await);
    }
    let endings = stalled.into_iter().map(|connection| Box::pin(read_rest(connection)));
    let (first, _, _others) = futures::future::select_all(endings).await;
    assert_holds(&first, &["429", "1536 connections"]);
    site.assert_serves_others().await;
}

#[tokio::test]
async fn deep_arguments_are_refused_with_their_cause() {
    let site = Site::start().await;
    for agent in [&site.ada, &site.ben] {
        let send = async |levels| {
            let arguments = json!({ "query": "deep", "it": bulk::levels(levels) });
            let call = agent.call_request("kit__search", &arguments);
            agent.post(&call).body(bulk::expanded(&call).await).send().await.expect("a response")
        };
        for levels in [100, 124] {
            let result = Stream::of(send(levels).await).result().await;
            assert_holds(text(&result), &["nested over 100 levels"]);
        }
        let refusal = send(ABYSS).await;
        assert_eq!(refusal.status(), 400);
        assert_holds(&refusal.text().await.expect("a body"), &["recursion limit"]);
    }
    assert_eq!(site.kit.count(&Seen::call("search", "deep")), 0);
    site.assert_serves_others().await;
}
