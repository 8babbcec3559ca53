//! Reading the audit log.

use std::str::FromStr;

use strum::VariantNames;

use super::{Caller, Service, paging};
use crate::{
    model::{AuditAction, AuditEntry, AuditFilter, Code, Page, Paging, Result, Role, Time, json::excerpt},
    store::AuditPosition,
};

/// The position of the last entry of the page before.
struct Cursor(AuditPosition);

impl FromStr for Cursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let read = |(at, id): (&str, &str)| Some((Time::from_micros(at.parse().ok()?), id.parse().ok()?));
        text.split_once('.').and_then(read).map(Self).ok_or(())
    }
}

impl Service {
    pub async fn audit(
        &self,
        caller: &Caller,
        filter: AuditFilter,
        paging: Paging,
    ) -> Result<Page<AuditEntry>> {
        let workspace = self.current_scope(caller, Role::Admin).await?.workspace;
        if let Some(unknown) = filter.action.as_deref().filter(|it| !AuditAction::VARIANTS.contains(it)) {
            let (unknown, known) = (excerpt(unknown), AuditAction::VARIANTS.join(", "));
            return Err(
                Code::InvalidRequest.because(format!("there is no action {unknown:?}; there are {known}"))
            );
        }
        let (before, limit) = (paging::cursor(paging.cursor.as_deref())?, paging::limit(&paging)?);
        let before = before.map(|Cursor(position)| position);
        let entries = workspace.audit_entries(filter, caller.is_server_admin(), before, limit + 1).await?;
        let next = (entries.len() > limit).then(|| entries[limit - 1].0);
        Ok(Page {
            items: entries.into_iter().take(limit).map(|(_, entry)| entry).collect(),
            next: next.map(|(at, id)| format!("{}.{}", at.as_micros(), id.simple())),
        })
    }
}
