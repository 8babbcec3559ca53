//! Who is asking, and what they may do.
//!
//! Every operation takes a [`Caller`], which only [`Service::authenticate`] gives to a transport, and
//! begins by naming the role or the action that it needs.

use std::{future::pending, sync::Arc};

use futures_util::{Stream, StreamExt, stream};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Service;
use crate::{
    catalogue::KnownToken,
    model::{
        Actor, Code, DEFAULT_WORKSPACE, Error, Name, NamePattern, Result, Role, Time, Token, TokenAction,
        Trace, json::excerpt,
    },
};

#[derive(Clone, Debug)]
pub struct Caller {
    pub(super) name: Name,
    pub(super) trace: Trace,
    workspace: Name,
    role: Role,
    identity: Identity,
    validity: Validity,
}

#[derive(Clone, Debug)]
enum Identity {
    ServerAdmin,
    Token(Arc<Token>),
}

impl Caller {
    /// The program that the service runs in.
    pub fn local() -> Self {
        Self::local_in(DEFAULT_WORKSPACE.into())
    }

    pub fn local_in(workspace: Name) -> Self {
        Self::server_admin("local", workspace)
    }

    fn server_admin(name: &str, workspace: Name) -> Self {
        Self {
            name: name.into(),
            trace: Trace::default(),
            workspace,
            role: Role::Admin,
            identity: Identity::ServerAdmin,
            validity: Validity::default(),
        }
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

    /// The one workspace that this request is about. That of the server's admin may not exist.
    pub fn workspace(&self) -> &Name {
        &self.workspace
    }

    pub fn is_server_admin(&self) -> bool {
        matches!(self.identity, Identity::ServerAdmin)
    }

    /// Whether it may do all that a role may.
    pub fn may(&self, needed: Role) -> bool {
        self.role.includes(needed) && (needed == Role::Viewer || self.actions().is_none())
    }

    pub fn may_do(&self, action: TokenAction) -> bool {
        self.role.includes(Role::Operator) && self.actions().is_none_or(|actions| actions.contains(&action))
    }

    /// Whether it may know of a pipeline, and of its runs and schedules.
    pub fn sees(&self, pipeline: &str) -> bool {
        allows(self.token().and_then(|token| token.pipelines.as_deref()), pipeline)
    }

    pub fn sees_all(&self) -> bool {
        self.token().is_none_or(|token| token.pipelines.is_none())
    }

    /// Whether a worker of its may register a component.
    pub fn may_serve(&self, component: &str) -> bool {
        allows(self.token().and_then(|token| token.components.as_deref()), component)
    }

    pub fn require(&self, needed: Role) -> Result<()> {
        self.admit(self.may(needed), needed)
    }

    pub fn require_action(&self, action: TokenAction) -> Result<()> {
        self.admit(self.may_do(action), Role::Operator)
    }

    pub fn require_server_admin(&self) -> Result<()> {
        self.validity.check()?;
        let refusal = || Code::Forbidden.because("this is for the server's admin, who has WEIR_TOKEN");
        self.is_server_admin().then_some(()).ok_or_else(refusal)
    }

    /// Ends a stream with an error once the caller's token is revoked or expires.
    pub fn while_admitted<T, E: From<Error>, S: Stream<Item = Result<T, E>>>(
        &self,
        items: S,
    ) -> impl Stream<Item = Result<T, E>> + use<T, E, S> {
        let validity = self.validity.clone();
        let items = items.take_until(validity.clone().ended());
        let refusal = std::iter::once_with(move || validity.check().err().map(|error| Err(error.into())));
        items.chain(stream::iter(refusal.flatten()))
    }

    pub(super) fn actor(&self) -> Actor {
        self.name.as_str().into()
    }

    /// When its token expires.
    pub(super) fn expires_at(&self) -> Option<Time> {
        self.token()?.expires_at
    }

    fn token(&self) -> Option<&Token> {
        if let Identity::Token(token) = &self.identity { Some(token) } else { None }
    }

    fn actions(&self) -> Option<&[TokenAction]> {
        self.token()?.actions.as_deref()
    }

    fn admit(&self, is_allowed: bool, needed: Role) -> Result<()> {
        self.validity.check()?;
        if is_allowed {
            return Ok(());
        }
        let Self { name, role, .. } = self;
        Err(Code::Forbidden.because(match self.actions().filter(|_| role.includes(needed)) {
            Some(actions) => {
                let actions: String = actions.iter().map(|action| format!(", {action}")).collect();
                format!("the token {name} may only read{actions}")
            }
            None => format!("this needs the role {needed}, and the token {name} has {role}"),
        }))
    }
}

fn allows(patterns: Option<&[NamePattern]>, name: &str) -> bool {
    patterns.is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(name)))
}

/// What can end a caller's admission while a request of theirs is open.
#[derive(Clone, Debug, Default)]
struct Validity {
    revoked: Option<CancellationToken>,
    expires: Option<Instant>,
}

impl Validity {
    fn check(&self) -> Result<()> {
        if self.revoked.as_ref().is_some_and(CancellationToken::is_cancelled) {
            return Err(Code::Unauthenticated.because("the token has been revoked"));
        }
        if self.expires.is_some_and(|at| at <= Instant::now()) {
            return Err(Code::Unauthenticated.because("the token has expired"));
        }
        Ok(())
    }

    async fn ended(self) {
        let expiry = async {
            match self.expires {
                Some(at) => sleep_until(at).await,
                None => pending().await,
            }
        };
        self.revoked.unwrap_or_default().run_until_cancelled(expiry).await;
    }
}

impl Service {
    /// `workspace` is the one that the request names.
    pub async fn authenticate(&self, bearer: Option<&str>, workspace: Option<&str>) -> Result<Caller> {
        let named = || workspace.unwrap_or(DEFAULT_WORKSPACE).into();
        let Some(admin) = &self.settings().token else {
            return Ok(Caller::server_admin("anonymous", named()));
        };
        let refusal =
            || Code::Unauthenticated.because("this server needs `Authorization: Bearer` with a valid token");
        let bearer = bearer.ok_or_else(refusal)?;
        // Digests are compared, so that the time taken says nothing of the token.
        if Sha256::digest(bearer) == Sha256::digest(admin.expose_secret()) {
            return Ok(Caller::server_admin("admin", named()));
        }
        self.admit_token(Box::pin(self.catalogue().recognise(bearer)).await?.ok_or_else(refusal)?, workspace)
    }

    fn admit_token(&self, KnownToken { token, revoked }: KnownToken, named: Option<&str>) -> Result<Caller> {
        let expires = token.expires_at.and_then(|at| Instant::now().checked_add(at.since(self.now())));
        let validity = Validity { revoked: Some(revoked), expires };
        validity.check()?;
        let Token { name, workspace, role, .. } = &*token;
        if let Some(other) = named.filter(|named| workspace != named) {
            let other = excerpt(other);
            return Err(Code::Forbidden
                .because(format!("the token {name} is of the workspace {workspace}, and not of {other:?}")));
        }
        let (name, workspace, role) = (name.clone(), workspace.clone(), *role);
        Ok(Caller {
            name,
            trace: Trace::default(),
            workspace,
            role,
            identity: Identity::Token(token),
            validity,
        })
    }
}
