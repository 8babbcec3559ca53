//! REST calls that read well in a test.

use reqwest::{RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};
use weir::{client::Credentials, model::Time};

use super::{PATIENCE, until_some};

#[derive(Clone)]
pub struct Rest {
    url: String,
    token: Option<String>,
    workspace: Option<String>,
    http: reqwest::Client,
}

impl Rest {
    pub fn new(url: String) -> Self {
        // It fails only when another test has done it.
        #[allow(deprecated, reason = "it is the provider that the server uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            // A kept connection would be a dead one after a restart.
            .pool_max_idle_per_host(0)
            .timeout(PATIENCE);
        Self { url, token: None, workspace: None, http: http.build().unwrap() }
    }

    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self { token: token.map(Into::into), ..self.clone() }
    }

    pub fn in_workspace(&self, workspace: &str) -> Self {
        Self { workspace: Some(workspace.into()), ..self.clone() }
    }

    /// Makes a workspace, and gives the same caller in it.
    pub async fn make_workspace(&self, name: &str) -> Self {
        self.put(&format!("/workspaces/{name}"), json!({})).await.expect(201);
        self.in_workspace(name)
    }

    /// Makes a token, and gives a caller that has it and names no workspace.
    pub async fn make_caller(&self, token: Value) -> Self {
        let token = self.post("/tokens", token).await.expect(201)["token"].as_str().map(Into::into);
        Self { token, workspace: None, ..self.clone() }
    }

    /// The same caller, over gRPC.
    pub fn credentials(&self) -> Credentials {
        let credentials =
            self.token.as_deref().map(|token| Credentials::token(token).unwrap()).unwrap_or_default();
        self.workspace.iter().fold(credentials, |credentials, name| credentials.workspace(name).unwrap())
    }

    /// The headers that say who it is.
    pub fn identity(&self) -> impl Iterator<Item = (&'static str, String)> {
        let token = self.token.iter().map(|token| ("authorization", format!("Bearer {token}")));
        token.chain(self.workspace.iter().map(|name| ("weir-workspace", name.clone())))
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        Request(self.identity().fold(request, |request, (name, value)| request.header(name, value)))
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send().await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.request("POST", path).body(body).send().await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.request("PUT", path).body(body).send().await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.request("DELETE", path).send().await
    }

    /// The items of every page of a list.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let (mut items, mut page) = (Vec::new(), self.get_when_served(path).await);
        loop {
            items.append(page["items"].as_array_mut().unwrap());
            let Some(cursor) = page["next"].as_str() else { return items };
            page = self.get_when_served(&format!("{path}{joint}cursor={cursor}")).await;
        }
    }

    pub async fn publish(&self, definition: &str) -> Value {
        self.request("POST", "/pipelines").body(definition).send().await.ok()
    }

    /// Starts a run, and gives its id.
    pub async fn begin(&self, pipeline: &str, input: Value) -> String {
        self.post("/runs", json!({"pipeline": pipeline, "input": input})).await.id()
    }

    /// Starts a run exactly once, trying these servers in turn for as long as they are down.
    pub async fn insist(servers: &[Self], idempotency_key: &str, start: &Value) -> String {
        let mut servers = servers.iter().cycle().skip(fastrand::usize(..servers.len()));
        until_some("a start to be accepted", async || {
            let request = servers.next()?.request("POST", "/runs").header("Idempotency-Key", idempotency_key);
            let reply = request.body(start).try_send().await.ok()?;
            (reply.status != 503).then(|| reply.id())
        })
        .await
    }

    /// Waits until `count` runs that match a query have ended, and gives them.
    pub async fn until_ended(&self, query: &str, count: usize) -> Vec<Value> {
        let path = format!("/runs?limit=1000&{query}");
        until_some(&format!("{count} runs with {query} to end"), async || {
            let mut page = self.get_when_served(&path).await;
            let mut runs = std::mem::take(page["items"].as_array_mut()?);
            runs.retain(|run| !run["finished_at"].is_null());
            (runs.len() >= count).then_some(runs)
        })
        .await
    }

    /// Reads through any spell of unavailability.
    pub async fn get_when_served(&self, path: &str) -> Value {
        until_some(path, async || Some(self.get(path).await).filter(|reply| reply.status != 503)).await.ok()
    }

    pub async fn run(&self, id: &str) -> Value {
        self.get_when_served(&format!("/runs/{id}")).await
    }

    /// Polls a run until it is as `holds` wants it.
    pub async fn until_run(&self, id: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until_some(&format!("run {id}: {what}"), async || Some(self.run(id).await).filter(&holds)).await
    }

    /// Fails at once if the run ends in another way.
    pub async fn until_status(&self, id: &str, status: &str) -> Value {
        let run =
            self.until_run(id, status, |run| run["status"] == status || !run["finished_at"].is_null()).await;
        assert_eq!(run["status"], status, "{run:#}");
        run
    }

    /// `kind` is the `for` of one of the run's `waiting`.
    pub async fn until_waiting(&self, id: &str, kind: &str) -> Value {
        let waits = |run: &Value| run["waiting"].as_array().unwrap().iter().any(|wait| wait["for"] == kind);
        self.until_run(id, &format!("a wait for {kind}"), waits).await
    }
}

pub struct Request(RequestBuilder);

impl Request {
    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    /// Text as it is, or a JSON value.
    pub fn body(self, body: impl ToString) -> Self {
        Self(self.0.body(body.to_string()))
    }

    pub async fn send(self) -> Reply {
        self.try_send().await.expect("the server answers")
    }

    pub async fn try_send(self) -> reqwest::Result<Reply> {
        let response = self.0.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Reply { status, headers, body: serde_json::from_str(&text).unwrap_or(text.into()) })
    }

    /// For a body that is read as it comes.
    pub async fn stream(self) -> reqwest::Response {
        self.0.send().await.and_then(reqwest::Response::error_for_status).expect("the server answers")
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// A string, if it is not JSON.
    pub body: Value,
}

impl Reply {
    /// The body of a reply that must be 2xx.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{} {:#}", self.status, self.body);
        self.body
    }

    /// The body of a reply that must have this status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:#}", self.body);
        self.body
    }

    /// The `detail` of a reply that must be this problem.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> String {
        let problem = self.expect(status);
        assert_eq!(problem["code"], code, "{problem:#}");
        problem["detail"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn id(self) -> String {
        self.ok()["id"].as_str().unwrap().to_owned()
    }
}

/// One field of each item, as a JSON list.
pub fn column<'a>(items: impl IntoIterator<Item = &'a Value>, field: &str) -> Value {
    items.into_iter().map(|item| item[field].clone()).collect()
}

pub fn time(value: &Value) -> Time {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a time")).parse().unwrap()
}
