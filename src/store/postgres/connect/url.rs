//! Splits a URL into parameters by libpq's grammar. A general URL parser will not do: here there may be
//! several hosts, and `+` and `#` stand for themselves.

use percent_encoding::percent_decode_str;

use super::{Invalid, parameters};

type Pairs = Vec<(&'static str, String)>;

/// The parameters in order. Of two with one name, the later counts.
pub fn parse(url: &str) -> Result<Pairs, Invalid> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (credentials, rest) = match rest.split_once('@') {
        Some((credentials, rest)) if !credentials.contains('/') => (credentials, rest),
        _ => ("", rest),
    };
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    // libpq would take part of a password for a host or a database, and errors repeat those.
    if location.contains('@') || credentials.split_once('?').is_some_and(|(_, tail)| tail.contains('=')) {
        return Err(
            "the URL is ambiguous; in a name or a password, write @ as %40, / as %2F and ? as %3F".into()
        );
    }
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (authority, dbname) = location.split_once('/').unwrap_or((location, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(split_port).collect::<Result<_, _>>()?;
    let (host, port) = (hosts.join(","), ports.join(","));

    let parts =
        [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", dbname)];
    let mut pairs = Pairs::new();
    for (name, text) in parts.into_iter().filter(|(_, text)| !text.is_empty()) {
        pairs.push((name, decode(name, text)?));
    }
    pairs.extend(parse_query(query)?);
    Ok(pairs)
}

fn split_port(entry: &str) -> Result<(&str, &str), Invalid> {
    let Some(bracketed) = entry.strip_prefix('[') else {
        return Ok(entry.split_once(':').unwrap_or((entry, "")));
    };
    let parts = bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, "")));
    parts
        .filter(|(host, _)| !host.is_empty())
        .ok_or("an IPv6 host is written [ADDRESS] or [ADDRESS]:PORT".into())
}

fn parse_query(query: &str) -> Result<Pairs, Invalid> {
    let mut pairs = Pairs::new();
    for item in query.split_terminator('&') {
        let pair = parse_item(item).map_err(|invalid| match pairs.last() {
            _ if parameters::is_recognised(item.split_once('=').map_or(item, |(name, _)| name)) => invalid,
            // What looks like a parameter may be the rest of a password.
            Some((name @ ("password" | "sslpassword"), _)) => {
                format!("the parameter after {name} is unknown; in a password, write & as %26").into()
            }
            _ if query.contains('@') => "a parameter is unknown; in a password, write ? as %3F".into(),
            _ => invalid,
        })?;
        pairs.push(pair);
    }
    Ok(pairs)
}

fn parse_item(item: &str) -> Result<(&'static str, String), Invalid> {
    let (name, value) =
        item.split_once('=').ok_or_else(|| format!("the parameter \"{item}\" has no value"))?;
    let name = decode("a parameter's name", name)?;
    let value = decode(&name, value)?;
    Ok(match (name.as_str(), value.as_str()) {
        ("ssl", "true") => ("sslmode", "require".to_owned()),
        ("requiressl", _) => {
            ("sslmode", if value.starts_with('1') { "require" } else { "prefer" }.to_owned())
        }
        _ => (parameters::known(&name)?, value),
    })
}

fn decode(name: &str, text: &str) -> Result<String, Invalid> {
    let is_escape = |tail: &str| tail.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) && !decoded.contains('\0') => {
            Ok(decoded.into())
        }
        _ => Err(format!("{name} is not percent-encoded UTF-8; write % as %25").into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_as_libpq_splits_it() {
        for (url, expected) in [
            ("postgres://", ""),
            ("postgresql://ada:a%40b:c?#@db:1/shop", "user=ada password=a@b:c?# host=db port=1 dbname=shop"),
            ("postgres://:@a:1,[::1],[::2]:3/", "host=a,::1,::2 port=1,,3"),
            ("postgres://%2Frun%2Fpg/a/b#c", "host=/run/pg dbname=a/b#c"),
            ("postgres://db?host=/run&", "host=db host=/run"),
            ("postgres:///?user=ada@corp&options=-c%20a=b+c", "user=ada@corp options=-c a=b+c"),
            (
                "postgres://?ssl=true&requiressl=1&requiressl=0",
                "sslmode=require sslmode=require sslmode=prefer",
            ),
        ] {
            let pairs: Vec<_> =
                parse(url).unwrap().iter().map(|(name, value)| format!("{name}={value}")).collect();
            assert_eq!(pairs.join(" "), expected, "{url}");
        }
    }
}
