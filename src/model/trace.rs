//! What ties a run to the request that started it, in other systems' traces and logs.

use serde::{Deserialize, Serialize};

use super::Name;

const LONGEST_REQUEST_ID: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// As W3C Trace Context has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<Name>,
}

impl Trace {
    pub const TRACEPARENT: &str = "traceparent";
    pub const REQUEST_ID: &str = "x-request-id";

    /// Reads the two headers. One that is malformed is left out, as the W3C asks, and fails no request.
    pub fn from_headers<'a>(header: impl Fn(&'static str) -> Option<&'a str>) -> Self {
        let is_id = |id: &&str| {
            (1..=LONGEST_REQUEST_ID).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic())
        };
        Self {
            traceparent: header(Self::TRACEPARENT).filter(|text| is_traceparent(text)).map(Name::from),
            request_id: header(Self::REQUEST_ID).filter(is_id).map(Name::from),
        }
    }

    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [(Self::TRACEPARENT, &self.traceparent), (Self::REQUEST_ID, &self.request_id)]
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }

    pub fn is_empty(&self) -> bool {
        self.headers().next().is_none()
    }
}

fn is_traceparent(text: &str) -> bool {
    let is_hex = |field: &str, digits| {
        field.len() == digits && field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, digits| is_hex(field, digits) && field.bytes().any(|byte| byte != b'0');
    matches!(text.splitn(5, '-').collect::<Vec<_>>()[..], [version, trace, parent, flags]
        if is_hex(version, 2) && version != "ff" && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_headers_are_left_out() {
        let good = format!("00-{}-{}-01", "a1".repeat(16), "b2".repeat(8));
        assert_eq!(Trace::from_headers(|_| Some(&good)).headers().count(), 2);
        for bad in
            [good.to_uppercase(), good.replace("a1", "00"), good.replacen("00", "ff", 1), format!("{good}-")]
        {
            assert_eq!(Trace::from_headers(|_| Some(&bad)).traceparent, None, "{bad}");
        }
        for bad in ["", "two words", &"x".repeat(201)] {
            assert!(Trace::from_headers(|_| Some(bad)).is_empty(), "{bad}");
        }
    }
}
