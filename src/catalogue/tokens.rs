//! Tokens in the catalogue. Only their digests are kept; a token is too random to need a slow hash.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Catalogue, Kind, vault::random};
use crate::model::{Name, NewToken, Result, Token};

/// Lets people and secret scanners tell what it is.
const PREFIX: &str = "weir_";

#[derive(Serialize, Deserialize)]
pub struct StoredToken {
    token: Token,
    digest: String,
}

#[derive(Clone)]
pub struct KnownToken {
    pub token: Arc<Token>,
    pub revoked: CancellationToken,
}

/// By digest. Taking one out revokes it.
#[derive(Default)]
pub struct Tokens(HashMap<String, (KnownToken, DropGuard)>);

impl Tokens {
    pub fn update(&mut self, id: &Name, stored: Option<StoredToken>) {
        match stored {
            Some(StoredToken { token, digest }) => {
                let known = KnownToken { token: Arc::new(token), revoked: CancellationToken::new() };
                self.0.entry(digest).or_insert_with(|| (known.clone(), known.revoked.drop_guard()));
            }
            None => self.0.retain(|_, (known, _)| known.token.id != *id),
        }
    }

    fn of<'a>(&'a self, workspace: &'a Name) -> impl Iterator<Item = &'a Token> {
        self.0.values().map(|(known, _)| &*known.token).filter(move |token| token.workspace == *workspace)
    }
}

impl Catalogue {
    pub fn tokens(&self, workspace: &Name) -> Vec<Token> {
        self.entries.read().tokens.of(workspace).cloned().collect()
    }

    pub async fn make_token(&self, workspace: &Name, new: NewToken) -> Result<Token> {
        let (id, text) = (hex::encode(random::<8>()?), format!("{PREFIX}{}", hex::encode(random::<32>()?)));
        let NewToken { name, role, expires_at, components, pipelines, actions } = new;
        let token = Token {
            id: id.as_str().into(),
            name,
            workspace: workspace.clone(),
            role,
            created_at: self.clock.now(),
            expires_at,
            last_used_at: None,
            components,
            pipelines,
            actions,
            token: None,
        };
        let stored = StoredToken { token, digest: digest(&text) };
        self.replace(Kind::Token, &id, Some(&stored), |_| false).await?;
        Ok(Token { token: Some(text), ..stored.token })
    }

    /// Says whether there was one.
    pub async fn revoke_token(&self, workspace: &Name, id: &str) -> Result<bool> {
        let none = None::<&StoredToken>;
        self.replace(Kind::Token, id, none, |entries| {
            entries.tokens.of(workspace).any(|token| token.id == id)
        })
        .await
    }

    pub async fn recognise(&self, text: &str) -> Result<Option<KnownToken>> {
        let digest = digest(text);
        let cached = || self.entries.read().tokens.0.get(&digest).map(|(known, _)| known.clone());
        match cached() {
            // Another node may have made it a moment ago.
            None if text.starts_with(PREFIX) => {
                self.refresh_in_turn(&self.looking_up).await.map(|_turn| cached())
            }
            known => Ok(known),
        }
    }
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
