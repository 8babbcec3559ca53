//! The cookies that the replies to one call have set.

use cookie::{Cookie, time::OffsetDateTime};
use reqwest::header::{self, HeaderMap, HeaderValue};
use url::Url;

use crate::model::Map;

/// Each cookie with the URL that set it, oldest first.
#[derive(Default)]
pub struct Jar(Vec<(Url, Cookie<'static>)>);

impl Jar {
    /// Takes the `Set-Cookie` headers of a reply from `url`.
    pub fn store(&mut self, url: &Url, headers: &HeaderMap) {
        let lines = headers.get_all(header::SET_COOKIE).iter();
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned());
        for cookie in lines.filter_map(|line| Cookie::parse(line).ok()) {
            self.0.retain(|(from, old)| !(is_same_host(from, url) && old.name() == cookie.name()));
            if !has_expired(&cookie) {
                self.0.push((url.clone(), cookie));
            }
        }
    }

    /// Adds the cookies for `url` to a request's own, and replaces those of the same name.
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url) {
        let may_go = |(from, cookie): &&(Url, Cookie)| {
            is_same_host(from, url) && (cookie.secure() != Some(true) || url.scheme() == "https")
        };
        let set: Vec<_> = self.0.iter().filter(may_go).map(|(_, cookie)| cookie).collect();
        if set.is_empty() {
            return;
        }
        let own = headers.get_all(header::COOKIE).iter();
        let own =
            own.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes()))).flatten();
        let own = own.filter(|own| set.iter().all(|cookie| cookie.name() != own.name()));
        let mut pairs: Vec<_> = own.map(|cookie| cookie.stripped().to_string()).collect();
        pairs.extend(set.iter().map(|cookie| cookie.stripped().to_string()));
        let mut line = HeaderValue::try_from(pairs.join("; ")).expect("its parts came from headers");
        line.set_sensitive(true);
        headers.insert(header::COOKIE, line);
    }

    /// Names to values. Where two hosts set one name, the later wins.
    pub fn values(&self) -> Map {
        self.0.iter().map(|(_, cookie)| (cookie.name().to_owned(), cookie.value().into())).collect()
    }
}

/// Another port may be another service. A scheme's default port counts as none, so `http` may lead to `https`.
fn is_same_host(one: &Url, other: &Url) -> bool {
    one.host() == other.host() && one.port() == other.port()
}

fn has_expired(cookie: &Cookie) -> bool {
    match cookie.max_age() {
        Some(age) => !age.is_positive(),
        None => cookie.expires_datetime().is_some_and(|at| at <= OffsetDateTime::now_utc()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn jar(url: &str, lines: &[&str]) -> Jar {
        let headers = lines.iter().map(|line| (header::SET_COOKIE, line.parse().unwrap())).collect();
        let mut jar = Jar::default();
        jar.store(&url.parse().unwrap(), &headers);
        jar
    }

    #[test]
    fn a_later_cookie_replaces_or_deletes_an_earlier_one() {
        let lines = [
            "a=1",
            "a=x=%20; Expires=Fri, 01 Jan 2100 00:00:00 GMT",
            "b=2",
            "b=; Max-Age=0",
            "c=deleted; expires=Thu, 01-Jan-1970 00:00:01 GMT",
            "no value",
        ];
        assert_eq!(json!(jar("http://example.com", &lines).values()), json!({"a": "x=%20"}));
    }

    #[test]
    fn a_cookie_goes_only_to_its_host_and_a_secure_one_only_over_https() {
        let jar = jar("https://example.com/login", &["sid=new; Domain=example.com", "key=k; Secure"]);
        for (url, sent) in [
            ("https://example.com/home", "own=1; sid=new; key=k"),
            ("http://example.com", "own=1; sid=new"),
            ("https://example.com:8443", "sid=old; own=1"),
            ("https://www.example.com", "sid=old; own=1"),
        ] {
            let mut headers = HeaderMap::from_iter([(header::COOKIE, "sid=old; own=1".parse().unwrap())]);
            jar.add_to(&mut headers, &url.parse().unwrap());
            assert_eq!(headers[header::COOKIE], sent, "{url}");
        }
    }
}
