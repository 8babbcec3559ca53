//! Making, listing and revoking tokens.

use super::{Caller, Service, paging};
use crate::model::{Code, NewToken, Page, Paging, Result, Role, Token, json};

const LONGEST_NAME: usize = 128;

impl Service {
    pub async fn make_token(&self, caller: &Caller, new: NewToken) -> Result<Token> {
        caller.require(Role::Admin)?;
        // Else anyone could leave an admin token behind for the day when the server is closed.
        if self.settings().token.is_none() {
            return Err(Code::InvalidRequest.because(
                "this server admits everyone, so a token would mean nothing: set WEIR_TOKEN first",
            ));
        }
        if !(1..=LONGEST_NAME).contains(&new.name.chars().count()) || new.name.contains(char::is_control) {
            return Err(Code::InvalidRequest
                .because(format!("the name of a token is 1 to {LONGEST_NAME} characters on one line")));
        }
        self.catalogue().make_token(new).await
    }

    pub async fn tokens(&self, caller: &Caller, paging: Paging) -> Result<Page<Token>> {
        caller.require(Role::Admin)?;
        let tokens = self.current_catalogue().await?.tokens();
        paging::descending(tokens, &paging, |token| format!("{}{}", token.created_at, token.id))
    }

    pub async fn revoke_token(&self, caller: &Caller, id: &str) -> Result<()> {
        caller.require(Role::Admin)?;
        if self.catalogue().revoke_token(id).await? {
            return Ok(());
        }
        Err(Code::NotFound.because(format!("there is no token with the id {:?}", json::excerpt(id))))
    }
}
