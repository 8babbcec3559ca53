//! Small records that nodes share and change by compare-and-set: a schedule's series, a limit's ledger.

use serde::{Serialize, de::DeserializeOwned};

use super::{Node, commit::Verdict};
use crate::{
    model::{Code, Result},
    store::{CasWrite, Record},
};

/// Version 0 is a record that does not exist yet.
#[derive(Clone, Debug, Default)]
pub struct Versioned<T> {
    pub version: i64,
    pub value: T,
}

impl<T: Serialize> Versioned<T> {
    /// The change from this to `next`.
    pub fn swap_for(&self, family: &str, member: &str, next: &T) -> CasWrite {
        let body = serde_json::to_vec(next).expect("records have string keys");
        CasWrite {
            namespace: family.to_owned(),
            record: Record { name: member.to_owned(), version: self.version + 1, body },
        }
    }

    pub fn advance(&mut self, next: T) {
        *self = Self { version: self.version + 1, value: next };
    }
}

impl Node {
    pub(super) async fn records<T: DeserializeOwned>(
        &self,
        family: &str,
        member: Option<&str>,
    ) -> Result<Vec<(String, Versioned<T>)>> {
        let read = |Record { name: member, version, body }| {
            let value = serde_json::from_slice(&body).map_err(|error| {
                Code::Internal.because(format!("the record of {family} cannot be read: {error}"))
            })?;
            Ok((member, Versioned { version, value }))
        };
        self.shared.store.records(family, member).await?.into_iter().map(read).collect()
    }

    pub(super) async fn record<T: DeserializeOwned + Default>(
        &self,
        family: &str,
        member: &str,
    ) -> Result<Versioned<T>> {
        Ok(self.records(family, Some(member)).await?.pop().map(|(_, record)| record).unwrap_or_default())
    }

    /// Changes a record with the next batch. False when another node has changed it first.
    pub(super) async fn swap<T: Serialize>(
        &self,
        family: &str,
        member: &str,
        record: &mut Versioned<T>,
        next: T,
    ) -> Result<bool> {
        let won =
            self.queue.push_swap(record.swap_for(family, member, &next)).verdict().await? == Verdict::Stored;
        if won {
            record.advance(next);
        }
        Ok(won)
    }
}
