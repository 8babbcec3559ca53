//! Shared limits.

use super::{Caller, Service, check_name, paging};
use crate::model::{Code, Error, LimitSpec, Name, Page, Paging, ReplyKind, Result, Role, SharedLimit, json};

/// Every attempt in flight is written in the limit's record.
const MOST_CONCURRENCY: u32 = 10_000;

impl Service {
    pub async fn put_limit(
        &self,
        caller: &Caller,
        name: &str,
        spec: LimitSpec,
    ) -> Result<(SharedLimit, ReplyKind)> {
        caller.require(Role::Admin)?;
        check_name("limit", name)?;
        if spec == LimitSpec::default() {
            return Err(Code::InvalidRequest.because("a limit needs a `rate`, a `concurrency` or both"));
        }
        if spec.concurrency.is_some_and(|most| !(1..=MOST_CONCURRENCY).contains(&most)) {
            return Err(
                Code::InvalidRequest.because(format!("`concurrency` must be from 1 to {MOST_CONCURRENCY}"))
            );
        }
        let existed = self.catalogue().set_limit(name, Some(spec)).await?;
        Ok((
            self.describe_limit(name.into(), spec).await?,
            if existed { ReplyKind::Done } else { ReplyKind::Created },
        ))
    }

    pub async fn limit(&self, caller: &Caller, name: &str) -> Result<SharedLimit> {
        caller.require(Role::Viewer)?;
        let spec = self.current_catalogue().await?.limit(name).ok_or_else(|| no_such_limit(name))?;
        self.describe_limit(name.into(), spec).await
    }

    pub async fn limits(&self, caller: &Caller, paging: Paging) -> Result<Page<SharedLimit>> {
        caller.require(Role::Viewer)?;
        let all = self.current_catalogue().await?.limits();
        let page =
            paging::by_name(all.into_iter().map(|(name, spec)| (name.clone(), (name, spec))), &paging)?;
        let mut items = Vec::new();
        for (name, spec) in page.items {
            items.push(self.describe_limit(name, spec).await?);
        }
        Ok(Page { items, next: page.next })
    }

    pub async fn delete_limit(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require(Role::Admin)?;
        if self.catalogue().set_limit(name, None).await? { Ok(()) } else { Err(no_such_limit(name)) }
    }

    async fn describe_limit(&self, name: Name, spec: LimitSpec) -> Result<SharedLimit> {
        Ok(SharedLimit { in_flight: self.runtime.node()?.limits.in_flight(&name).await?, name, spec })
    }
}

fn no_such_limit(name: &str) -> Error {
    Code::NotFound.because(format!("there is no limit {:?}", json::excerpt(name)))
}
