//! Signing in with a token, and out.

use axum::{
    Router,
    extract::State,
    http::header::SET_COOKIE,
    response::IntoResponse,
    routing::{get, post},
};

use super::{
    fields::Fields,
    link::Link,
    view::page::{self, Reply},
    visit::{OwnOrigin, set_cookie},
};
use crate::{
    model::{Code, Role},
    service::Service,
};

pub fn routes() -> Router<Service> {
    Router::new()
        .route("/console/sign-in", get(async || page::sign_in(None)).post(sign_in))
        .route("/console/sign-out", post(sign_out))
}

async fn sign_in(_: OwnOrigin, State(service): State<Service>, form: Fields) -> Reply {
    let token = form.get("token").unwrap_or_default().trim();
    let caller = service.authenticate(Some(token), None).await.map_err(|error| match error.code {
        Code::Unauthenticated => error.code.because("this token is unknown, or has been revoked"),
        _ => error,
    })?;
    if !caller.may(Role::Viewer) {
        return Err(Code::Forbidden.because("this token is for workers, and cannot read anything").into());
    }
    Ok(([(SET_COOKIE, set_cookie(Some(token), &service))], Link::home()).into_response())
}

async fn sign_out(_: OwnOrigin, State(service): State<Service>) -> impl IntoResponse {
    ([(SET_COOKIE, set_cookie(None, &service))], Link::to("sign-in"))
}
