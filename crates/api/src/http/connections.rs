//! Accepting connections, within bounds that `axum::serve` does not have.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::io::{copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};
use turngate_gateway::util::text::with_causes;
use turngate_gateway::{NOT_ALLOWED, SHUTDOWN_GRACE};

use super::connection_limits::{ConnectionPermit, UnauthenticatedPool};

/// The pause after a failure to accept, such as having no descriptor left.
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);
/// How long a peer may take none of the data that waits for it before it counts as gone.
const STALL_TIME: Duration = Duration::from_secs(20);
/// How long a request's headers may take to arrive, and so also the life of an idle connection.
const HEADER_TIME: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long the rest of a refused request is read and thrown away.
const DRAIN_TIME: Duration = Duration::from_secs(2);
/// The time after the shutdown grace for telling clients that their calls were cancelled.
const CANCELLATION_TIME: Duration = Duration::from_secs(1);

pub(super) async fn serve(listener: TcpListener, routes: Router, stop: &CancellationToken) {
    let pool = Arc::new(UnauthenticatedPool::new());
    let mut open = JoinSet::new();
    while let Some((stream, permit)) = stop.run_until_cancelled(accept(&listener, &pool)).await {
        while open.try_join_next().is_some() {}
        let pool = Arc::clone(&pool);
        let routes = routes.clone();
        let stop = stop.clone();
        open.spawn(async move {
            tokio::select! {
                biased;
                () = serve_connection(stream, &permit, routes, stop) => {}
                () = pool.evicts(&permit) => {
                    debug!(name: NOT_ALLOWED, "closed an HTTP connection to make room");
                }
            }
        });
    }
    drop(listener);
    let all_closed = async { while open.join_next().await.is_some() {} };
    _ = timeout(SHUTDOWN_GRACE + CANCELLATION_TIME, all_closed).await;
}

/// Accepts a connection. While the pool is full, further connections wait in the kernel's backlog.
async fn accept(
    listener: &TcpListener,
    pool: &UnauthenticatedPool,
) -> (TcpStream, ConnectionPermit) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                if let Ok(permit) = pool.enter().await {
                    return (stream, permit);
                }
            }
            Err(error) => {
                warn!(name: NOT_ALLOWED, "http.listen cannot take a connection: {}", with_causes(&error));
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn serve_connection(
    mut stream: TcpStream,
    permit: &ConnectionPermit,
    routes: Router,
    stop: CancellationToken,
) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIME));
    match answer_requests(&mut stream, permit, routes, &stop).await {
        // Closing with unread input resets the connection, which can destroy a 401 or 413 on its way.
        Ok(()) => {
            _ = stop.run_until_cancelled(timeout(DRAIN_TIME, copy(&mut stream, &mut sink()))).await;
        }
        Err(error) => {
            debug!(name: NOT_ALLOWED, "an HTTP connection ended: {}", with_causes(&error));
        }
    }
}

async fn answer_requests(
    stream: &mut TcpStream,
    permit: &ConnectionPermit,
    routes: Router,
    stop: &CancellationToken,
) -> hyper::Result<()> {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(permit.clone());
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    if let Some(ended) = stop.run_until_cancelled(connection.as_mut()).await {
        return ended;
    }
    connection.as_mut().graceful_shutdown();
    connection.await
}
