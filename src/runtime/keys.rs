//! The forms in which the store keeps keys.

use sha2::{Digest, Sha256};

pub fn business(pipeline: &str, key: &str) -> Vec<u8> {
    digest(&[pipeline, key])
}

/// What lists find a business key by. Keys of series start with one zero byte, and these never do.
pub fn listed(key: &str) -> String {
    if key.starts_with('\0') { format!("\0{key}") } else { key.to_owned() }
}

pub fn idempotency(key: &str) -> Vec<u8> {
    digest(&[key])
}

/// Only the last part may hold a zero byte.
pub(super) fn digest(parts: &[&str]) -> Vec<u8> {
    Sha256::digest(parts.join("\0")).to_vec()
}
