//! `/audit`.

use axum::extract::State;
use serde::Deserialize;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    body::NoBody,
    query::Query,
    reply::{self, Reply},
};
use crate::{
    model::{AuditEntry, AuditFilter, Page, Paging, Time},
    service::{Caller, Service},
};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::default().routes(routes!(list_audit))
}

/// A filter and paging, which serde could not check if they were flattened into this.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AuditQuery {
    by: Option<String>,
    action: Option<String>,
    since: Option<Time>,
    until: Option<Time>,
    limit: Option<usize>,
    cursor: Option<String>,
}

/// Read the audit log
#[utoipa::path(
    get, path = "/audit", tag = "Audit", params(AuditFilter, Paging),
    responses((status = 200, description = "Who changed what, newest first", body = Page<AuditEntry>)),
)]
async fn list_audit(
    State(service): State<Service>,
    caller: Caller,
    Query(AuditQuery { by, action, since, until, limit, cursor }): Query<AuditQuery>,
    _: NoBody,
) -> Reply {
    reply::ok(
        service.audit(&caller, AuditFilter { by, action, since, until }, Paging { limit, cursor }).await?,
    )
}
