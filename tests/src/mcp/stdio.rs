//! The fake server's stdio side. The gateway starts `fake-mcp`, which connects to a socket here.

use std::path::Path;
use std::sync::Arc;

use futures::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;

use super::protocol::{Core, OUTBOX, Session, written};
use super::{Dialect, Process, Seen};
use crate::bulk;

const SOCKET: &str = "socket";
/// A launcher, as `npx` is. Whatever goes wrong, its child leaves after two minutes.
const LINGER: &str = r#"trap '' TERM; sleep 120 & CHILD=$! exec "$0" "$@""#;
/// It ends without a newline, so it shares a line with the message that follows.
const NOISE: &str = "INFO handled\n\n{\"level\":\"info\"}\nworking... ";

pub(super) fn config(folder: &Path, lingering: bool) -> Value {
    let (program, socket) = (crate::process::built("fake-mcp"), folder.join(SOCKET));
    if lingering {
        json!({ "command": "sh", "args": ["-c", LINGER, program, socket] })
    } else {
        json!({ "command": program, "args": [socket] })
    }
}

pub(super) fn serve(core: &Arc<Core>, folder: &Path) {
    let listener = UnixListener::bind(folder.join(SOCKET)).expect("a socket");
    let shared = core.clone();
    core.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            shared.spawn(converse(shared.clone(), socket));
        }
    });
}

/// The process lives until this returns.
async fn converse(core: Arc<Core>, socket: UnixStream) {
    let (input, mut output) = socket.into_split();
    let mut lines = BufReader::new(input).lines();
    let Ok(Some(greeting)) = lines.next_line().await else { return };
    let (pids, env, descriptors) = serde_json::from_str(&greeting).expect("a greeting");
    core.seen.push(Seen::Started(Process { pids, env, descriptors }));

    let session = Arc::<Session>::default();
    let (out, mut messages) = mpsc::channel(OUTBOX);
    if core.mode.dialect != Dialect::Stateless {
        core.announce(out.clone(), &json!({}));
    }
    let reading = async {
        while let Ok(Some(line)) = lines.next_line().await {
            core.receive(&session, serde_json::from_str(&line).expect("JSON"), out.clone());
        }
        if core.mode.lingering {
            std::future::pending::<()>().await;
        }
    };
    let writing = async {
        let noise = if core.mode.noisy { NOISE } else { "" };
        while let Some(message) = messages.recv().await {
            let mut pieces = bulk::expand(&format!("{noise}{}\n", written(&message)));
            while let Some(piece) = pieces.next().await
                && output.write_all(&piece).await.is_ok()
            {}
        }
    };
    tokio::select! {
        () = reading => {}
        () = writing => {}
        () = session.crashed.cancelled() => {}
    }
}
