//! Starting a run.
//!
//! The rare paths are boxed, because the future of a start is copied and kept for every waiting caller.

use std::sync::Arc;

use super::{
    Caller, Service,
    runs::{check_key, reply, request_key, show, wait},
};
use crate::{
    engine::{Origin, RequestKey},
    model::{Code, Error, Options, ReplyKind, Result, Role, RunReply, Start, json},
    runtime::{Launch, Node, Started},
};

const MOST_LABELS: usize = 64;
/// A start is made again when the catalogue changes under it, this often at most.
const TRIES: usize = 50;

impl Service {
    pub async fn start_run(&self, caller: &Caller, mut start: Start, options: Options) -> Result<RunReply> {
        caller.require(if start.definition.is_some() { Role::Admin } else { Role::Operator })?;
        self.check_start(&start)?;
        let (node, request) = (self.runtime.node()?, request_key(&options, &start)?);
        let pipeline = match (start.pipeline.take(), start.definition.take()) {
            (Some(pipeline), None) => pipeline,
            (None, Some(definition)) if start.version.is_none() => {
                // A repeat must not publish an old definition over a newer one.
                if let Some(repeated) =
                    Box::pin(self.repeated_start(&node, request.as_ref(), &options)).await?
                {
                    return Ok(repeated);
                }
                let source = json::as_text(&definition).into_owned();
                let (published, _) = Box::pin(self.publish(caller, source, false)).await?;
                start.version = Some(published.version);
                published.name
            }
            _ => {
                return Err(Code::InvalidRequest
                    .because("a start needs either `pipeline`, or `definition` without `version`"));
            }
        };

        for _ in 0..TRIES {
            let revision = self.catalogue().revision();
            let started = match self.catalogue().program(&pipeline, start.version).await {
                Ok((revision, program)) => {
                    let (origin, first_event) =
                        (origin(caller, &start, request.clone()), start.event.clone());
                    let launch = Launch {
                        id: self.runtime.clock().new_run_id(),
                        revision,
                        program,
                        origin,
                        first_event,
                        cas: None,
                    };
                    node.start(launch, wait(&options)).await
                }
                Err(refusal) => Err(refusal),
            };
            let refusal = match started {
                Ok(Started::Run(run)) => return reply(&node, run, &options, ReplyKind::Created).await,
                Ok(Started::Refused) => None,
                Err(error) if matches!(error.code, Code::Overloaded | Code::Unavailable) => {
                    return Err(error);
                }
                Err(refusal) => Some(refusal),
            };
            if let Some(repeated) = Box::pin(self.repeated_start(&node, request.as_ref(), &options)).await? {
                return Ok(repeated);
            }
            if self.current_catalogue().await?.revision() == revision {
                refusal.map_or(Ok(()), Err)?;
                self.runtime.index().require_free_key(&pipeline, start.key.as_deref()).await?;
            }
        }
        Err(Code::Overloaded.because("the catalogue keeps changing while the run is started"))
    }

    fn check_start(&self, start: &Start) -> Result<()> {
        self.check_depth("input", &start.input)?;
        start.key.iter().try_for_each(|key| check_key("key", key))?;
        start.event.iter().try_for_each(|event| check_key("event", event))?;
        if start.labels.len() > MOST_LABELS {
            return Err(Code::LimitExceeded.because(format!(
                "there are {} labels, past the limit of {MOST_LABELS}",
                start.labels.len()
            )));
        }
        start.labels.iter().try_for_each(|(name, value)| check_key("label", &format!("{name}:{value}")))
    }

    /// The reply to a start whose idempotency key has been used.
    async fn repeated_start(
        &self,
        node: &Arc<Node>,
        request: Option<&RequestKey>,
        options: &Options,
    ) -> Result<Option<RunReply>> {
        let Some(request) = request else { return Ok(None) };
        let Some(id) = self.runtime.index().by_idempotency_key(&request.key).await? else {
            return Ok(None);
        };
        if !node.router.read(id, |run| run.origin().request.as_ref() == Some(request)).await? {
            let detail =
                format!("the idempotency key {:?} started the run {id} with another body", request.key);
            return Err(Error { run: Some(id), ..Code::IdempotencyConflict.because(detail) });
        }
        show(node, id, options).await.map(Some)
    }
}

fn origin(caller: &Caller, start: &Start, request: Option<RequestKey>) -> Origin {
    Origin {
        input: start.input.clone(),
        key: start.key.clone(),
        labels: start.labels.clone(),
        start_at: start.start_at,
        state: start.state.clone(),
        request,
        trace: caller.trace.clone(),
        by: caller.name.clone(),
        by_kind: caller.actor().kind,
        ..Origin::default()
    }
}
