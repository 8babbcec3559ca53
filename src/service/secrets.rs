//! Setting and listing secrets. No operation gives a value back.

use super::{Caller, Service, check_name, paging};
use crate::model::{Code, NewSecret, Page, Paging, Rekeyed, ReplyKind, Result, Role, Secret, json};

/// Every node keeps every secret in memory.
const LONGEST_VALUE: usize = 64 << 10;

impl Service {
    pub async fn put_secret(
        &self,
        caller: &Caller,
        name: &str,
        new: NewSecret,
    ) -> Result<(Secret, ReplyKind)> {
        caller.require(Role::Admin)?;
        check_name("secret", name)?;
        if new.value.len() > LONGEST_VALUE {
            return Err(Code::LimitExceeded.because(format!(
                "the value takes {} bytes, past the limit of {LONGEST_VALUE}",
                new.value.len()
            )));
        }
        let secret = Secret { name: name.into(), updated_at: self.now() };
        let existed = self.catalogue().set_secret(name, Some(&new.value), secret.updated_at).await?;
        Ok((secret, if existed { ReplyKind::Done } else { ReplyKind::Created }))
    }

    pub async fn secrets(&self, caller: &Caller, paging: Paging) -> Result<Page<Secret>> {
        caller.require(Role::Viewer)?;
        let secrets = self.current_catalogue().await?.secrets();
        paging::descending(secrets, &paging, |secret| format!("{}{}", secret.updated_at, secret.name))
    }

    pub async fn rekey(&self, caller: &Caller) -> Result<Rekeyed> {
        caller.require_server_admin()?;
        self.catalogue().rekey().await
    }

    pub async fn delete_secret(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require(Role::Admin)?;
        if self.catalogue().set_secret(name, None, self.now()).await? {
            return Ok(());
        }
        Err(Code::NotFound.because(format!("there is no secret {:?}", json::excerpt(name))))
    }
}
