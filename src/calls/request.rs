//! A request that is ready to send, and the checks of its parts.
//!
//! No message here repeats a URL or a header's value, since either may hold a secret.

use bytes::Bytes;
use reqwest::{
    Method,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use url::Url;
use uuid::Uuid;

use crate::model::{Name, Trace, json};

/// Far more than any server accepts, and far fewer than a `HeaderMap` can hold.
const MAX_HEADERS: usize = 1000;

pub struct Request {
    pub method: Method,
    pub url: Url,
    /// They replace weir's own, and stay behind at a redirect to another origin.
    pub headers: HeaderMap,
    pub body: Option<Body>,
    pub idempotency_key: Uuid,
    pub trace: Trace,
}

pub struct Body {
    pub content_type: &'static str,
    pub bytes: Bytes,
}

impl Body {
    pub fn json(text: impl Into<Bytes>) -> Self {
        Self { content_type: "application/json", bytes: text.into() }
    }

    pub fn text(text: &str) -> Self {
        Self { content_type: "text/plain; charset=utf-8", bytes: text.to_owned().into() }
    }
}

/// Reads an `http` or `https` URL. The error completes a sentence that starts with the field's name.
pub fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if is_http(&url) => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("must start with http:// or https://".to_owned())
        }
        Err(error) => Err(format!("is not a URL: {error}")),
    }
}

pub fn origin(url: &Url) -> Name {
    url.origin().ascii_serialization().into()
}

pub fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let name = HeaderName::try_from(name.trim())
        .map_err(|_| format!("{:?} is not a valid header name", json::excerpt(name)))?;
    // The body alone says how long it is: a header that disagreed could split one request into two.
    if name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING {
        return Ok(());
    }
    let mut value = HeaderValue::try_from(value.trim())
        .map_err(|_| format!("the header {name} holds a line break or another control character"))?;
    value.set_sensitive(true);
    if headers.len() == MAX_HEADERS {
        return Err(format!("there are more than {MAX_HEADERS} headers"));
    }
    headers.append(name, value);
    Ok(())
}
