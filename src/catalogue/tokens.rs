//! Tokens in the catalogue. Only their digests are kept; a token is too random to need a slow hash.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Catalogue, Kind, vault::random};
use crate::model::{Name, NewToken, Result, Role, Token};

/// Lets people and secret scanners tell what it is.
const PREFIX: &str = "weir_";

#[derive(Serialize, Deserialize)]
pub struct StoredToken {
    token: Token,
    digest: String,
}

pub struct KnownToken {
    pub name: Name,
    pub role: Role,
    pub revoked: CancellationToken,
}

/// By digest. Taking one out revokes it.
#[derive(Default)]
pub struct Tokens(HashMap<String, (Token, CancellationToken, DropGuard)>);

impl Tokens {
    pub fn update(&mut self, id: &Name, stored: Option<StoredToken>) {
        match stored {
            Some(StoredToken { token, digest }) => {
                let revoked = CancellationToken::new();
                self.0.entry(digest).or_insert_with(|| (token, revoked.clone(), revoked.drop_guard()));
            }
            None => self.0.retain(|_, (token, ..)| token.id != *id),
        }
    }

    fn all(&self) -> impl Iterator<Item = &Token> {
        self.0.values().map(|(token, ..)| token)
    }
}

impl Catalogue {
    pub fn tokens(&self) -> Vec<Token> {
        self.entries.read().tokens.all().cloned().collect()
    }

    pub async fn make_token(&self, NewToken { name, role }: NewToken) -> Result<Token> {
        let (id, text) = (hex::encode(random::<8>()?), format!("{PREFIX}{}", hex::encode(random::<32>()?)));
        let token = Token { id: id.as_str().into(), name, role, created_at: self.clock.now(), token: None };
        let stored = StoredToken { token, digest: digest(&text) };
        self.replace(Kind::Token, &id, Some(&stored), |_| false).await?;
        Ok(Token { token: Some(text), ..stored.token })
    }

    /// Says whether there was one.
    pub async fn revoke_token(&self, id: &str) -> Result<bool> {
        let none = None::<&StoredToken>;
        self.replace(Kind::Token, id, none, |entries| entries.tokens.all().any(|token| token.id == id)).await
    }

    pub async fn recognise(&self, text: &str) -> Result<Option<KnownToken>> {
        let digest = digest(text);
        let cached = || {
            let entries = self.entries.read();
            let (token, revoked, _) = entries.tokens.0.get(&digest)?;
            Some(KnownToken { name: token.name.clone(), role: token.role, revoked: revoked.clone() })
        };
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
