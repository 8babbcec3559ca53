//! What the other nodes of the cluster ask. They show this node's lease in place of a token.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use uuid::Uuid;

use super::Service;
use crate::{
    model::{Code, Result},
    runtime::{LenderLink, Node, Question, Reply, ToLender},
};

/// Another node, which has shown that it belongs to the cluster.
#[derive(Clone)]
pub struct Peer(Arc<Node>);

impl Service {
    pub fn authenticate_peer(&self, lease: Option<Uuid>) -> Result<Peer> {
        let node = self.runtime.owner()?;
        if lease.is_some_and(|lease| node.has_lease(lease)) {
            return Ok(Peer(node));
        }
        Err(Code::Unauthenticated.because("only the nodes of this cluster may call this"))
    }
}

impl Peer {
    pub async fn ask(&self, question: Question) -> Result<Reply> {
        self.0.answer_peer(question).await
    }

    pub fn lend(&self) -> (LenderLink, UnboundedReceiver<ToLender>) {
        self.0.connect_lender()
    }
}
