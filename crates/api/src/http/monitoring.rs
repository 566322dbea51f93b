//! `/healthz` and `/metrics`. They need no token, so they name no person and quote no MCP server;
//! and they read only memory, so they answer while the disk does not.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use turngate_gateway::Gateway;
use turngate_gateway::types::Health;
use turngate_gateway::util::secrets::Secrets;

use super::AppState;
use crate::metrics::Metrics;

#[derive(Serialize)]
struct HealthReport {
    healthy: bool,
    /// Why it is not healthy.
    problems: Vec<String>,
    /// What is wrong, but leaves it healthy.
    warnings: Vec<String>,
}

pub(super) fn routes(AppState { gateway, metrics, secrets, .. }: &AppState) -> Router {
    Router::new()
        .route("/healthz", get(healthz).with_state((gateway.clone(), secrets.clone())))
        .route("/metrics", get(scrape).with_state((gateway.clone(), Arc::clone(metrics))))
}

async fn healthz(State((gateway, secrets)): State<(Gateway, Secrets)>) -> Response {
    let status = gateway.status();
    let platforms = status.platforms.iter().map(|(name, health)| (name.as_str(), health));
    let essential = platforms.chain([("the journal", &status.journal)]);
    let problems = essential.filter_map(|(name, health)| match health {
        Health::Up => None,
        Health::Connecting => Some(format!("{name} is connecting")),
        Health::Down(reason) => Some(format!("{name} is down: {}", secrets.redact(reason))),
    });
    // A server's reason holds its last output, and so perhaps secrets that we do not know of.
    let warnings = status.catalogue.servers.iter().filter_map(|(name, health)| match health {
        Health::Up => None,
        Health::Connecting => Some(format!("MCP server {name} is connecting")),
        Health::Down(_) => Some(format!("MCP server {name} is down; `turngate status` says why")),
    });
    let healthy = status.is_healthy();
    let code = if healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let report =
        HealthReport { healthy, problems: problems.collect(), warnings: warnings.collect() };
    (code, Json(report)).into_response()
}

async fn scrape(State((gateway, metrics)): State<(Gateway, Arc<Metrics>)>) -> Response {
    match metrics.render(&gateway.status()) {
        Ok(text) => ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
            .into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
