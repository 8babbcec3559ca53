//! Who asks for a page.

use axum::{
    extract::FromRequestParts,
    http::{
        header::{AUTHORIZATION, COOKIE, HOST, ORIGIN},
        request::Parts,
    },
};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{fields::Fields, view::page::Refusal};
use crate::{
    api,
    model::{Code, Result},
    service::{Caller, Service},
};

const COOKIE_NAME: &str = "weir_token";

/// A request from a caller that is known.
pub struct Visit {
    pub service: Service,
    pub caller: Caller,
    pub query: Fields,
}

impl FromRequestParts<Service> for Visit {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Refusal> {
        let caller = match cookie(parts).filter(|_| !parts.headers.contains_key(AUTHORIZATION)) {
            Some(token) => {
                if !parts.method.is_safe() {
                    OwnOrigin::require(parts)?;
                }
                service.authenticate(Some(&token), None).await?
            }
            None => api::identify(service, &parts.headers).await?,
        };
        Ok(Self {
            caller,
            service: service.clone(),
            query: Fields::parse(parts.uri.query().unwrap_or_default().as_bytes()),
        })
    }
}

fn cookie(parts: &Parts) -> Option<String> {
    let headers = parts.headers.get_all(COOKIE).iter();
    let token = headers
        .flat_map(|header| header.as_bytes().split(|&byte| byte == b';'))
        .find_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))?;
    Some(percent_decode_str(token).decode_utf8().ok()?.into_owned())
}

/// The `Set-Cookie` that keeps a token until the browser closes, or that forgets it.
pub fn set_cookie(token: Option<&str>, service: &Service) -> String {
    let value = utf8_percent_encode(token.unwrap_or_default(), NON_ALPHANUMERIC);
    let secure = if service.settings().tls.certificate.is_some() { "; Secure" } else { "" };
    let expiry = if token.is_none() { "; Max-Age=0" } else { "" };
    format!("{COOKIE_NAME}={value}; Path=/; HttpOnly; SameSite=Strict{secure}{expiry}")
}

/// Proof that one of the console's own pages sent a request. `SameSite` is not: to it, all the ports
/// and subdomains of a host are one site.
pub struct OwnOrigin;

impl OwnOrigin {
    fn require(parts: &Parts) -> Result<Self> {
        let header = |name: &str| parts.headers.get(name)?.to_str().ok();
        // A proxy may rewrite `Host`, so the browser's own verdict goes first. Plain HTTP has none.
        let is_own = match header("sec-fetch-site") {
            Some(site) => site == "same-origin",
            None => {
                let host = header(HOST.as_str()).or(parts.uri.authority().map(|host| host.as_str()));
                let origin = header(ORIGIN.as_str()).and_then(|origin| origin.split_once("://"));
                origin.zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
            }
        };
        is_own
            .then_some(Self)
            .ok_or_else(|| Code::Forbidden.because("this form was not sent from the console's own address"))
    }
}

impl<S: Sync> FromRequestParts<S> for OwnOrigin {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Ok(Self::require(parts)?)
    }
}
