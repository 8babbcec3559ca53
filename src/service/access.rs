//! Who is asking, and what they may do.
//!
//! Every operation takes a [`Caller`], which only [`Service::authenticate`] gives to a transport, and
//! begins by naming the role that it needs.

use futures_util::{Stream, StreamExt, stream};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::Service;
use crate::{
    catalogue::KnownToken,
    model::{Code, Error, Name, Result, Role, Trace},
};

#[derive(Clone, Debug)]
pub struct Caller {
    pub(super) name: Name,
    pub(super) trace: Trace,
    role: Role,
    /// Only for a token that can be revoked.
    revoked: Option<CancellationToken>,
}

impl Caller {
    /// The program that the service runs in.
    pub fn local() -> Self {
        Self::admin("local")
    }

    fn admin(name: &str) -> Self {
        Self { name: name.into(), trace: Trace::default(), role: Role::Admin, revoked: None }
    }

    /// The runs that it starts will carry `trace`.
    pub fn traced(self, trace: Trace) -> Self {
        Self { trace, ..self }
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn may(&self, needed: Role) -> bool {
        self.role.includes(needed)
    }

    pub fn require(&self, needed: Role) -> Result<()> {
        if self.revoked.as_ref().is_some_and(CancellationToken::is_cancelled) {
            return Err(revoked());
        }
        if !self.may(needed) {
            let Self { name, role, .. } = self;
            return Err(Code::Forbidden
                .because(format!("this needs the role {needed}, and the token {name} has {role}")));
        }
        Ok(())
    }

    /// Ends a stream with an error once the caller's token is revoked.
    pub fn while_admitted<T, E: From<Error>, S: Stream<Item = Result<T, E>>>(
        &self,
        items: S,
    ) -> impl Stream<Item = Result<T, E>> + use<T, E, S> {
        let token = self.revoked.clone().unwrap_or_default();
        let items = items.take_until(token.clone().cancelled_owned());
        let refusal = std::iter::once_with(move || token.is_cancelled().then(|| Err(revoked().into())));
        items.chain(stream::iter(refusal.flatten()))
    }
}

fn revoked() -> Error {
    Code::Unauthenticated.because("the token has been revoked")
}

impl Service {
    pub async fn authenticate(&self, bearer: Option<&str>) -> Result<Caller> {
        let Some(admin) = &self.settings().token else { return Ok(Caller::admin("anonymous")) };
        let refusal =
            || Code::Unauthenticated.because("this server needs `Authorization: Bearer` with a valid token");
        let bearer = bearer.ok_or_else(refusal)?;
        // Digests are compared, so that the time taken says nothing of the token.
        if Sha256::digest(bearer) == Sha256::digest(admin.expose_secret()) {
            return Ok(Caller::admin("admin"));
        }
        let KnownToken { name, role, revoked } =
            Box::pin(self.catalogue().recognise(bearer)).await?.ok_or_else(refusal)?;
        Ok(Caller { name, trace: Trace::default(), role, revoked: Some(revoked) })
    }
}
