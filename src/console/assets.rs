//! The style sheet, the scripts and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    routing::get,
};
use xxhash_rust::xxh3::xxh3_64;

use super::link::Link;
use crate::service::Service;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 6] = [
    ("console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("console.js", SCRIPT, include_str!("assets/console.js")),
    ("editor.js", SCRIPT, include_str!("assets/editor.js")),
    ("graph.js", SCRIPT, include_str!("assets/graph.js")),
    ("theme.js", SCRIPT, include_str!("assets/theme.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub fn routes() -> Router<Service> {
    ASSETS.into_iter().fold(Router::new(), |router, (name, kind, text)| {
        let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "public, max-age=86400")];
        router.route(&format!("/console/assets/{name}"), get(async move || (headers, text)))
    })
}

/// The address changes with the content, so that no browser keeps an older release's.
pub fn link(name: &str) -> Link {
    static DIGEST: LazyLock<u64> =
        LazyLock::new(|| ASSETS.iter().fold(0, |digest, (.., text)| digest ^ xxh3_64(text.as_bytes())));
    Link::to("assets").then(name).with("v", format_args!("{:x}", *DIGEST))
}
