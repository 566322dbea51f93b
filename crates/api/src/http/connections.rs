//! Accepting connections, within bounds that `axum::serve` does not have.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::debug;
use turngate_gateway::SHUTDOWN_GRACE;

/// Half of the usual limit on descriptors. Further connections wait in the kernel's backlog.
const MOST_CONNECTIONS: usize = 512;
/// For a request's headers to arrive, and so also the life of an idle connection.
const HEADER_TIME: Duration = Duration::from_secs(10);
const MOST_HEADER_BYTES: usize = 64 << 10;
/// How long the rest of a refused request is read and thrown away.
const LINGER: Duration = Duration::from_secs(2);
/// After the grace, for telling clients that their calls were cancelled.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

pub(super) async fn serve(mut listener: TcpListener, routes: Router, stop: &CancellationToken) {
    let mut open = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(_) = open.join_next() => {}
            // This `accept` waits out errors, such as a lack of descriptors.
            (stream, _) = Listener::accept(&mut listener), if open.len() < MOST_CONNECTIONS => {
                open.spawn(converse(stream, routes.clone(), stop.clone()));
            }
        }
    }
    drop(listener);
    let all_closed = async { while open.join_next().await.is_some() {} };
    _ = timeout(SHUTDOWN_GRACE + LAST_ANSWERS, all_closed).await;
}

async fn converse(mut stream: TcpStream, routes: Router, stop: CancellationToken) {
    _ = stream.set_nodelay(true);
    match answer_requests(&mut stream, routes, &stop).await {
        // Closing with unread input resets the connection, which can destroy a 401 or 413 on its way.
        Ok(()) => {
            _ = stop.run_until_cancelled(timeout(LINGER, copy(&mut stream, &mut sink()))).await;
        }
        Err(error) => debug!("an HTTP connection ended: {error}"),
    }
}

async fn answer_requests(
    stream: &mut TcpStream,
    routes: Router,
    stop: &CancellationToken,
) -> hyper::Result<()> {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME)
        .max_buf_size(MOST_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    let mut connection = pin!(connection);
    if let Some(ended) = stop.run_until_cancelled(connection.as_mut()).await {
        return ended;
    }
    connection.as_mut().graceful_shutdown();
    connection.await
}
