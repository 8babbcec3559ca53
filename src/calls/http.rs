//! The `Http` built-in.

use reqwest::{
    Method,
    header::{self, HeaderMap},
};
use url::Url;

use super::{
    connect::ConnectDeadline,
    params::{Params, invalid, missing},
    request::{self, Body, Request},
    transport::{CallError, Reply, Transport},
};
use crate::model::{Failure, LogLine, Map, Outcome, Task, Value, json};

pub async fn call(
    transport: &Transport,
    task: &Task,
    deadline: ConnectDeadline,
) -> Result<Outcome, CallError> {
    let reply = transport.send(&request(task).map_err(CallError::unsent)?, deadline).await?;
    let mut logs = Vec::new();
    let body = match is_json(&reply).then(|| json::parse(&reply.body)) {
        Some(Ok(value)) => value,
        // The call has had its effect, so the task succeeds, with every byte that was sent.
        Some(Err(error)) => {
            logs.push(LogLine {
                level: "warn".to_owned(),
                message: format!("Body is left as text: {error}"),
            });
            reply.text().await?.into()
        }
        None => reply.text().await?.into(),
    };
    let output = Map::from_iter([
        ("Status".to_owned(), reply.status.as_u16().into()),
        ("Headers".to_owned(), headers_as_data(&reply.headers).into()),
        ("Body".to_owned(), body),
    ]);
    Ok(Outcome { logs, ..Outcome::success(output) })
}

pub fn url(params: Params) -> Result<Url, Failure> {
    params.url("Url")?.ok_or_else(|| missing("Url"))
}

fn request(task: &Task) -> Result<Request, Failure> {
    let params = Params(&task.params);
    let mut url = url(params)?;
    let mut query = params.pairs("Query")?.map(|(name, value)| (name, json::as_text(value))).peekable();
    // Extending with nothing would still add a `?`.
    if query.peek().is_some() {
        url.query_pairs_mut().extend_pairs(query);
    }

    let mut headers = HeaderMap::new();
    for (name, value) in params.pairs("Headers")? {
        if value.is_object() || value.is_array() {
            return Err(invalid(format!("Headers: the value of {} must be text", json::excerpt(name))));
        }
        request::add_header(&mut headers, name, &json::as_text(value))
            .map_err(|why| invalid(format!("Headers: {why}")))?;
    }

    let body = params.value("Body").map(|body| match body {
        Value::String(text) => Body::text(text),
        other => Body::json(other.to_string()),
    });
    let method = match params.text("Method")? {
        Some(written) => method(&written)?,
        None if body.is_some() => Method::POST,
        None => Method::GET,
    };
    Ok(Request {
        method,
        url,
        headers,
        body,
        idempotency_key: task.idempotency_key,
        trace: task.trace.clone(),
    })
}

fn method(written: &str) -> Result<Method, Failure> {
    let method = written.trim().to_ascii_uppercase().parse().ok().filter(|method| method != Method::CONNECT);
    method.ok_or_else(|| {
        invalid(format!("Method must be one such as GET, POST or DELETE, not {:?}", json::excerpt(written)))
    })
}

/// Whether there is a body, and the reply says that it is JSON or does not say what it is.
fn is_json(reply: &Reply) -> bool {
    let says_json = reply.headers.get(header::CONTENT_TYPE).is_none_or(|value| {
        let essence = value.to_str().unwrap_or_default().split(';').next().unwrap_or_default();
        let subtype = essence.rsplit(['/', '+']).next().unwrap_or_default();
        subtype.trim().eq_ignore_ascii_case("json")
    });
    says_json && !reply.body.is_empty()
}

/// Names are in lower case, and the values of a repeated header are joined by commas.
fn headers_as_data(headers: &HeaderMap) -> Map {
    let joined = |name| {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.collect::<Vec<_>>().join(", ")
    };
    headers.keys().map(|name| (name.to_string(), joined(name).into())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{
        calls::mock::{self, Mock, http},
        model::codes,
    };

    #[tokio::test]
    async fn sends_the_query_headers_and_key() {
        let mock = Mock::start(|_| [("X-Total", "3")]).await;
        let outcome = http(json!({
            "Url": format!("{}/find?a=1", mock.url),
            "Query": {"q": "x&y=ü", "id": [1, u64::MAX], "none": null},
            "Headers": {"X-Count": 2, "X-None": null, "Content-Length": 99},
            "Body": null,
        }))
        .await;
        let call = mock.last();
        assert_eq!(call.method, "GET");
        assert_eq!(call.target, "/find?a=1&q=x%26y%3D%C3%BC&id=1&id=18446744073709551615");
        assert_eq!(call.headers["x-count"], "2");
        assert_eq!(call.headers["idempotency-key"], mock::KEY.to_string());
        assert!(!call.headers.contains_key("x-none") && !call.headers.contains_key("content-length"));
        assert_eq!(outcome.output["Status"], 200);
        assert_eq!(outcome.output["Headers"]["x-total"], "3");
        assert_eq!(outcome.output["Body"], "");
    }

    #[tokio::test]
    async fn sends_text_as_it_is_and_the_rest_as_json() {
        let mock = Mock::start(|_| ()).await;
        let form = "application/x-www-form-urlencoded";
        for (mut params, method, content_type, body) in [
            (json!({"Body": {"n": 1}}), "POST", "application/json", r#"{"n":1}"#),
            (json!({"Body": "a \"b\"", "Method": "put"}), "PUT", "text/plain; charset=utf-8", "a \"b\""),
            (json!({"Body": "a=1", "Headers": {"content-type": form}}), "POST", form, "a=1"),
            (json!({"Method": "POST", "Headers": {"Content-Type": form}}), "POST", form, ""),
        ] {
            params["Url"] = mock.url.clone().into();
            http(params).await;
            let call = mock.last();
            assert_eq!((call.method.as_str(), call.target.as_str(), call.body.as_str()), (method, "/", body));
            assert_eq!(call.headers.get_all("content-type").iter().collect::<Vec<_>>(), [content_type]);
            assert_eq!(call.headers["content-length"], body.len().to_string());
        }
    }

    #[tokio::test]
    async fn parses_json_and_never_rounds_it() {
        let huge = "[18446744073709551616]";
        for (content_type, sent, body) in [
            ("application/json; charset=utf-8", &b"[18446744073709551615]"[..], json!([u64::MAX])),
            ("application/hal+JSON", b"\xef\xbb\xbf{}", json!({})),
            ("application/json", huge.as_bytes(), json!(huge)),
            ("application/json", b"{broken", json!("{broken")),
            ("text/plain", b"007", json!("007")),
            ("text/plain; charset=iso-8859-1", b"caf\xe9", json!("café")),
        ] {
            let mock = Mock::start(move |_| ([("content-type", content_type)], sent)).await;
            assert_eq!(http(json!({"Url": mock.url})).await.output["Body"], body);
        }
    }

    #[tokio::test]
    async fn unusable_parameters_are_named_and_nothing_is_sent() {
        let mock = Mock::start(|_| ()).await;
        for (name, value) in [
            ("Url", json!(null)),
            ("Url", json!("localhost:80/secret")),
            ("Url", json!("file:///secret")),
            ("Url", json!("http://[secret")),
            ("Url", json!(["secret"])),
            ("Method", json!("GET /")),
            ("Method", json!("connect")),
            ("Query", json!("a=secret")),
            ("Headers", json!({"a b": "secret"})),
            ("Headers", json!({"a": "secret\r\nb: c"})),
            ("Headers", json!({"a": {"b": "secret"}})),
            ("Headers", json!({"a": vec![1; 40_000]})),
        ] {
            let mut params = json!({"Url": mock.url});
            params[name] = value;
            let outcome = http(params).await;
            assert!(outcome.unsent, "{name}");
            let error = outcome.error.unwrap();
            assert_eq!(error.code, codes::INVALID_PARAMS);
            assert!(error.message.starts_with(name) && !error.message.contains("secret"), "{error}");
        }
        assert!(mock.calls().is_empty());
    }
}
