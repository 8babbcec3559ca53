//! Health checks. They need no token.

use axum::extract::State;
use serde_json::json;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::reply::{self, Reply};
use crate::{model::Code, service::Service};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::default().routes(routes!(check_alive)).routes(routes!(check_ready))
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "Health", security(()), responses((status = 200, description = "It is", body = Object)))]
async fn check_alive() -> Reply {
    reply::ok(json!({"status": "alive"}))
}

/// Whether the server can take requests
#[utoipa::path(get, path = "/readyz", tag = "Health", security(()), responses((status = 200, description = "It can", body = Object)))]
async fn check_ready(State(service): State<Service>) -> Reply {
    if !service.is_ready() {
        return Err(Code::Unavailable.because("the server is stopping, or cannot reach its database"));
    }
    reply::ok(json!({"status": "ready"}))
}
