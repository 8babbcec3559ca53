//! `/secrets`.

use axum::extract::State;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    body::{Json, NoBody},
    extract::Segments,
    query::{NoQuery, Query},
    reply::{self, Reply},
};
use crate::{
    model::{NewSecret, Page, Paging, Secret},
    service::{Caller, Service},
};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::default().routes(routes!(list_secrets)).routes(routes!(put_secret, delete_secret))
}

/// List secrets
#[utoipa::path(
    get, path = "/secrets", tag = "Access", params(Paging),
    responses((status = 200, description = "Their names, and never their values", body = Page<Secret>)),
)]
async fn list_secrets(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
    _: NoBody,
) -> Reply {
    reply::ok(service.secrets(&caller, paging).await?)
}

/// Set a secret
#[utoipa::path(
    put, path = "/secrets/{name}", tag = "Access", request_body = NewSecret,
    responses(
        (status = 201, description = "It is new", body = Secret),
        (status = 200, description = "It was changed", body = Secret),
    ),
)]
async fn put_secret(
    State(service): State<Service>,
    caller: Caller,
    Segments(name): Segments<String>,
    _: NoQuery,
    Json(new): Json<NewSecret>,
) -> Reply {
    let (secret, kind) = service.put_secret(&caller, &name, new).await?;
    reply::of_kind(kind, secret)
}

/// Delete a secret
#[utoipa::path(delete, path = "/secrets/{name}", tag = "Access", responses((status = 204, description = "It is gone")))]
async fn delete_secret(
    State(service): State<Service>,
    caller: Caller,
    Segments(name): Segments<String>,
    _: NoQuery,
    _: NoBody,
) -> Reply {
    service.delete_secret(&caller, &name).await?;
    reply::deleted()
}
