//! `turngate login`: an OAuth login for which the browser may be on another machine.

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::routing::get;
use futures::StreamExt;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;
use turngate_gateway::util::text::HumanDuration;
use turngate_mcp::{Login, LoginError};
use url::Url;

use crate::config;
use crate::support::{output, runtime};

const TIME_LIMIT: Duration = Duration::from_mins(10);
/// The time that the browser gets to fetch our last page.
const LAST_PAGE_TIME: Duration = Duration::from_secs(1);
const MAX_LINE: usize = 64 << 10;
const CALLBACK: &str = "/callback";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Its name under `mcp_servers`
    server: String,
    /// The loopback port for the browser's redirect [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
}

/// A browser's request to the loopback port, which waits for the page with the outcome.
struct BrowserRequest {
    query: Option<String>,
    page: oneshot::Sender<(StatusCode, String)>,
}

pub(crate) fn run(path: Option<&Path>, args: &Args) -> Result<()> {
    let target = config::login_target(path, &args.server)?;
    turngate_tls::install_provider();
    let failed = || format!("cannot log in to {}", args.server);
    runtime::block_on(log_in(args, target)).with_context(failed)?;
    output::note(&format!("Logged in to {}. A running gateway needs no restart.", args.server));
    Ok(())
}

async fn log_in(args: &Args, target: config::LoginTarget) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port.unwrap_or(0)))
        .await
        .context("cannot listen for the redirect; choose another --port")?;
    let redirect = Url::parse(&format!("http://{}{CALLBACK}", listener.local_addr()?))?;
    let config::LoginTarget { url, oauth, data_dir } = target;
    let login = Login::begin(&args.server, &url, oauth, &data_dir, &redirect).await?;
    output::note("Open this address in a browser, on any machine:\n");
    output::print(&[login.authorization_url().to_string()])?;
    output::note(&format!(
        "\nIf the browser ends on a page that does not load, paste that page's address here. \
         It begins with {redirect}"
    ));
    let (sender, requests) = mpsc::channel(1);
    let done = CancellationToken::new();
    let serving = axum::serve(listener, callback(sender));
    let mut server = JoinSet::new();
    server.spawn(serving.with_graceful_shutdown(done.clone().cancelled_owned()).into_future());
    let outcome = timeout(TIME_LIMIT, await_answer(&login, &redirect, requests)).await;
    done.cancel();
    let _ = timeout(LAST_PAGE_TIME, server.join_next()).await;
    outcome.map_err(|_| {
        anyhow!("no answer came within {}; run this again", HumanDuration(TIME_LIMIT))
    })?
}

fn callback(sender: mpsc::Sender<BrowserRequest>) -> Router {
    let handle = async move |RawQuery(query)| {
        let (page, shown) = oneshot::channel();
        let _ = sender.send(BrowserRequest { query, page }).await;
        shown.await.unwrap_or((StatusCode::GONE, "This login is over.".into()))
    };
    Router::new().route(CALLBACK, get(handle))
}

/// Takes the redirect or a pasted address, whichever first belongs to this login.
async fn await_answer(
    login: &Login,
    redirect: &Url,
    mut requests: mpsc::Receiver<BrowserRequest>,
) -> Result<()> {
    let lines = LinesCodec::new_with_max_length(MAX_LINE);
    let mut lines = FramedRead::new(tokio::io::stdin(), lines).fuse();
    loop {
        let outcome = tokio::select! {
            Some(BrowserRequest { query, page }) = requests.recv() => {
                let mut answer = redirect.clone();
                answer.set_query(query.as_deref());
                let outcome = login.finish(&answer).await;
                let _ = page.send(page_for(&outcome));
                outcome
            }
            Some(line) = lines.next() => {
                let Some(answer) = line.ok().and_then(|line| Url::parse(&line).ok()) else {
                    output::note(&format!("Paste the whole address, from {redirect} on."));
                    continue;
                };
                login.finish(&answer).await
            }
            else => return Err(anyhow!("the loopback port has closed; run this again")),
        };
        match outcome {
            Err(error @ LoginError::WrongState) => output::note(&format!("Still waiting: {error}")),
            outcome => return Ok(outcome?),
        }
    }
}

fn page_for(outcome: &Result<(), LoginError>) -> (StatusCode, String) {
    match outcome {
        Ok(()) => (StatusCode::OK, "turngate is logged in. You can close this page.".into()),
        Err(error) => (StatusCode::BAD_REQUEST, format!("turngate is not logged in: {error}")),
    }
}
