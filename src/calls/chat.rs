//! The `ChatGPT` built-in: one question to an OpenAI-compatible `chat/completions`.

use reqwest::{Method, header::HeaderMap};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{
    connect::ConnectDeadline,
    params::{Params, invalid, missing},
    request::{self, Body, Request},
    transport::{CallError, Transport},
};
use crate::model::{Failure, Map, Outcome, Task, Value, json};

const OPENAI: &str = "https://api.openai.com/v1";
const INCOMPLETE_ANSWER: &str = "incomplete_answer";

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    #[serde(default)]
    usage: Value,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    message: Message,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Message {
    content: Option<String>,
}

pub async fn call(
    transport: &Transport,
    task: &Task,
    default_model: &str,
    deadline: ConnectDeadline,
) -> Result<Outcome, CallError> {
    let request = request(task, default_model).map_err(CallError::unsent)?;
    let reply = transport.send(&request, deadline).await?;
    let unreadable = |cause: &str| reply.unreadable(&request, "a chat completion", cause);

    let Completion { choices, usage } =
        json::parse(&reply.body).map_err(|error| unreadable(&error.to_string()))?;
    let choice = choices.into_iter().next().ok_or_else(|| unreadable("it has no choices"))?;
    if let Some(reason @ ("length" | "content_filter")) = choice.finish_reason.as_deref() {
        let message = format!("the answer was cut off: its finish_reason is {reason}");
        return Err(Failure::new(INCOMPLETE_ANSWER, message).into());
    }
    let answer = choice.message.content.ok_or_else(|| unreadable("its message has no content"))?;
    Ok(Outcome::success(Map::from_iter([("Answer".to_owned(), answer.into()), ("Usage".to_owned(), usage)])))
}

pub fn base_url(params: Params) -> Result<Url, Failure> {
    Ok(params.url("ApiUrl")?.unwrap_or_else(|| Url::parse(OPENAI).expect("a constant URL")))
}

fn request(task: &Task, default_model: &str) -> Result<Request, Failure> {
    let params = Params(&task.params);
    let required = |name| params.text(name)?.ok_or_else(|| missing(name));

    let mut url = base_url(params)?;
    url.set_path(&format!("{}/chat/completions", url.path().trim_end_matches('/')));

    let mut headers = HeaderMap::new();
    request::add_header(&mut headers, "authorization", &format!("Bearer {}", required("Token")?.trim()))
        .map_err(|why| invalid(format!("Token: {why}")))?;

    let system = params.text("System")?.filter(|system| !system.is_empty());
    let mut messages = Vec::from_iter(system.map(|system| json!({"role": "system", "content": system})));
    messages.push(json!({"role": "user", "content": required("Question")?}));
    let model = params.text("Model")?;
    let body = json!({"model": model.as_deref().unwrap_or(default_model), "messages": messages});

    let body = Some(Body::json(body.to_string()));
    Ok(Request {
        method: Method::POST,
        url,
        headers,
        body,
        idempotency_key: task.idempotency_key,
        trace: task.trace.clone(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        builtins::Remote,
        calls::{
            Outbound,
            mock::{self, Mock},
        },
        model::{codes, settings::Settings},
    };

    async fn ask(reply: Value, mut params: Value) -> (Outcome, Mock) {
        let mock = Mock::start(move |_| reply.to_string()).await;
        params["ApiUrl"] = format!("{}/v1/", mock.url).into();
        let outbound = Outbound::new(&Settings::default()).unwrap();
        (outbound.builtin(Remote::ChatGpt, &mock::task(params), None).await, mock)
    }

    #[tokio::test]
    async fn asks_and_returns_the_answer() {
        let reply = json!({"choices": [{"message": {"content": "Four"}}], "usage": {"total_tokens": 9}});
        let (outcome, mock) =
            ask(reply, json!({"Token": "t\n", "Question": "2+2?", "System": "Be brief"})).await;
        assert_eq!(json!(outcome.output), json!({"Answer": "Four", "Usage": {"total_tokens": 9}}));
        let call = mock.last();
        assert_eq!(call.target, "/v1/chat/completions");
        assert_eq!(call.headers["authorization"], "Bearer t");
        let messages =
            json!([{"role": "system", "content": "Be brief"}, {"role": "user", "content": "2+2?"}]);
        assert_eq!(call.json(), json!({"model": Settings::default().chat.model, "messages": messages}));
    }

    #[tokio::test]
    async fn anything_but_a_whole_answer_fails() {
        for (reply, code) in [
            (
                json!({"choices": [{"message": {"content": "Fo"}, "finish_reason": "length"}]}),
                INCOMPLETE_ANSWER,
            ),
            (json!({"choices": [{"finish_reason": "content_filter"}]}), INCOMPLETE_ANSWER),
            (json!({"choices": [{"message": {"content": null}}]}), codes::INVALID_OUTCOME),
            (json!({"choices": []}), codes::INVALID_OUTCOME),
            (json!("sk-123456 is unknown"), codes::INVALID_OUTCOME),
        ] {
            let (outcome, _) = ask(reply, json!({"Token": "sk-123456", "Question": "2+2?"})).await;
            let error = outcome.error.unwrap();
            assert_eq!(error.code, code);
            assert!(!error.message.contains("sk-123456"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_missing_token_is_refused_before_the_call() {
        let (outcome, mock) = ask(json!({}), json!({"Token": null, "Question": "2+2?"})).await;
        assert_eq!(outcome.error, Some(missing("Token")));
        assert!(outcome.unsent && mock.calls().is_empty());
    }
}
