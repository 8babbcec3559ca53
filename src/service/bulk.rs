//! One action on many runs.
//!
//! The runs are chosen, and the request is recorded in the audit log with them, before any is touched. A repeat
//! with the same idempotency key acts on those runs, and each of them knows whether it has had the request.

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Caller, Scope, Service, lists::AT_ONCE, paging, runs::request_key};
use crate::{
    catalogue::Audit,
    engine::{Action, RequestKey},
    model::{
        AuditAction, Bulk, BulkAction, BulkReply, Cancel, Code, Name, Page, Refused, Result, Resume, Retry,
        RunFilter, RunId, TokenAction,
    },
    runtime::Command,
};

#[derive(Serialize, Deserialize)]
struct Selection {
    /// Each with its pipeline.
    runs: Vec<(RunId, Name)>,
    next: Option<String>,
}

impl Service {
    pub async fn bulk(
        &self,
        caller: &Caller,
        bulk: Bulk,
        idempotency_key: Option<String>,
    ) -> Result<BulkReply> {
        let scope = self.scope(caller, TokenAction::from(bulk.action)).await?;
        if bulk.filter == RunFilter::default() {
            return Err(
                Code::InvalidRequest.because("a bulk action needs a `filter` with at least one field")
            );
        }
        bulk.data.iter().try_for_each(|data| self.check_depth("data", data))?;
        let (node, action) = (self.runtime.node()?, action(&bulk)?);
        // A dry run changes nothing, and so leaves the key for the real one.
        let request = request_key(idempotency_key, &bulk)?.filter(|_| !bulk.dry_run);
        let Selection { mut runs, next } = select(scope, &bulk, request.as_ref()).await?;
        runs.retain(|(_, pipeline)| caller.sees(pipeline));

        let key =
            request.map(|RequestKey { key, digest }| RequestKey { key: format!("bulk\0{key}"), digest });
        let (node, command) = (&node, &Command::Request { action, by: caller.actor(), key, if_seq: None });
        let act = |(id, _)| async move {
            let result = match bulk.dry_run {
                true => node.commands.rehearse(id, command).await,
                false => node.commands.tell(id, command.clone()).await,
            };
            (id, result)
        };
        let mut reply = BulkReply { next, ..BulkReply::default() };
        let mut results = stream::iter(runs).map(act).buffered(AT_ONCE);
        while let Some((id, result)) = results.next().await {
            match result {
                Ok(()) => reply.done.push(id),
                Err(error) => {
                    let error = scope.conceal(error).await;
                    reply.refused.push(Refused { id, code: error.code, detail: error.detail })
                }
            }
        }
        Ok(reply)
    }
}

async fn select(scope: Scope<'_>, bulk: &Bulk, request: Option<&RequestKey>) -> Result<Selection> {
    if let Some(selection) = scope.workspace.repeated(request).await? {
        return Ok(selection);
    }
    let Page { items, next } =
        scope.find_runs(&bulk.filter, bulk.cursor.as_deref(), paging::MAX_LIMIT).await?;
    let selection = Selection { runs: items.into_iter().map(|run| (run.id, run.pipeline)).collect(), next };
    if !bulk.dry_run {
        scope
            .workspace
            .record(audit(scope, bulk, &selection).for_request(request.cloned(), &selection))
            .await?;
    }
    // A repeat that raced this may have been recorded first.
    Ok(scope.workspace.repeated(request).await?.unwrap_or(selection))
}

/// Without the request's `data`, which may be sensitive.
fn audit(scope: Scope, bulk: &Bulk, selection: &Selection) -> Audit {
    let Bulk { action, filter, task, version, from, reason, force, .. } = bulk;
    let mut filter_fields = json!(filter);
    if let Some(fields) = filter_fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]));
    }
    Audit::new(scope.caller.name(), AuditAction::Bulk, filter.pipeline.as_deref().unwrap_or("*")).detail(
        json!({
            "action": action, "filter": filter_fields, "matched": selection.runs.len(),
            "task": task, "version": version, "from": from, "reason": reason, "force": force,
        }),
    )
}

fn action(bulk: &Bulk) -> Result<Action> {
    let Bulk { data, task, version, from, reason, force, .. } = bulk.clone();
    let given = [
        ("data", data.is_some()),
        ("task", task.is_some()),
        ("version", version.is_some()),
        ("from", from.is_some()),
        ("reason", reason.is_some()),
        ("force", force.is_some()),
    ];
    let data = data.unwrap_or_default();
    let (action, fields): (_, &[&str]) = match bulk.action {
        BulkAction::Resume => {
            (Action::ResumeInBulk(Resume { data, task, version }), &["data", "task", "version"])
        }
        BulkAction::Retry => (Action::Retry(Retry { data, from, version }), &["data", "from", "version"]),
        BulkAction::Cancel => {
            (Action::Cancel(Cancel { reason, force: force.unwrap_or(false) }), &["reason", "force"])
        }
    };
    match given.iter().find(|(field, is_given)| *is_given && !fields.contains(field)) {
        Some((field, _)) => Err(Code::InvalidRequest.because(format!(
            "a {} takes {}, and not `{field}`",
            bulk.action,
            fields.join(", ")
        ))),
        None => Ok(action),
    }
}
