//! The other nodes of the cluster, and what nodes ask of each other.
//!
//! A caller proves that it belongs by naming the lease of the node that it calls: a secret that only
//! those who can read the database know, and that is wrong once the address has passed to another node.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::{Stream, future::join_all};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{mpsc::UnboundedReceiver, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Command, Node,
    waiting::Goal,
    workers::{ToLender, ToOwner},
};
use crate::{
    client::PeerClient,
    model::{AttemptId, Code, Name, Result, RunId, RunView},
    store::LeaseId,
};

const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// Beyond the lease, how long a dead node's runs may take to move.
const TAKEOVER: Duration = Duration::from_secs(3);
const QUICK_ANSWER: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    /// Apply a command and show the run, after waiting this long for it to come to rest.
    Ask {
        run: RunId,
        command: Command,
        wait: Option<Duration>,
    },
    Tell {
        run: RunId,
        command: Command,
    },
    Await {
        run: RunId,
        goal: Goal,
        patience: Duration,
    },
    /// Which of these do your workers have?
    Holds(Vec<AttemptId>),
    /// It is your turn under this shared limit.
    YourTurn(Name),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Run(Box<RunView>),
    Held(Vec<AttemptId>),
    NotOwner,
}

pub struct Peer {
    url: String,
    client: Result<PeerClient>,
    /// Cancelled when its lease is no longer among the live ones.
    gone: CancellationToken,
}

#[derive(Default)]
pub struct Peers {
    known: Mutex<HashMap<LeaseId, Arc<Peer>>>,
    /// The leases of the other live nodes, once that is known.
    pub leases: watch::Sender<Option<Vec<LeaseId>>>,
}

impl Peer {
    pub fn url(&self) -> &str {
        &self.url
    }

    async fn put(&self, question: &Question) -> Result<Reply> {
        let answer =
            self.gone.run_until_cancelled(self.client.as_ref().map_err(Clone::clone)?.ask(question)).await;
        answer
            .unwrap_or_else(|| Err(Code::Unavailable.because(format!("the node at {} has gone", self.url))))?
    }

    pub async fn lend(
        &self,
        sent: UnboundedReceiver<ToOwner>,
    ) -> Result<impl Stream<Item = Result<Vec<ToLender>>> + use<>> {
        self.client.clone()?.exchange(sent).await
    }
}

/// How long a request goes on trying while its run's owner cannot be reached.
#[derive(Default)]
pub struct Patience(Option<Instant>);

impl Node {
    /// Takes in who is alive, as a lease renewal has found.
    pub(super) fn meet(self: &Arc<Self>, alive: Vec<(LeaseId, String)>) {
        let mut leases: Vec<_> =
            alive.into_iter().map(|(lease, url)| (self.peer(lease, url), lease).1).collect();
        leases.sort_by_key(|lease| lease.0);
        let gone: Vec<_> = self.peers.known.lock().extract_if(|lease, _| !leases.contains(lease)).collect();
        for (lease, peer) in gone {
            peer.gone.cancel();
            self.dismiss_lender(lease);
        }
        self.peers.leases.send_if_modified(|known| known.replace(leases.clone()) != Some(leases));
    }

    pub(super) fn peer(self: &Arc<Self>, lease: LeaseId, url: String) -> Arc<Peer> {
        let introduce = || {
            let client = PeerClient::new(&url, lease.0, &self.shared.peer_credentials);
            let peer = Arc::new(Peer { url, client, gone: CancellationToken::new() });
            self.spawn(peer.gone.clone().run_until_cancelled_owned(self.clone().lend_forever(peer.clone())));
            peer
        };
        self.peers.known.lock().entry(lease).or_insert_with(introduce).clone()
    }

    /// Puts a question to a run's owner. `None` means: find the run again, since it may have moved.
    pub(super) async fn forward(
        &self,
        owner: Option<Arc<Peer>>,
        question: Question,
        patience: &mut Patience,
    ) -> Result<Option<Reply>> {
        let trouble = match owner {
            None => "the node that had the run has gone".to_owned(),
            Some(owner) => match owner.put(&question).await {
                Ok(Reply::NotOwner) => {
                    format!("the node at {} has the run, and has not loaded it", owner.url)
                }
                Err(error) if error.code == Code::Unavailable => {
                    format!("the node at {} has the run: {error}", owner.url)
                }
                answer => {
                    patience.0 = None;
                    return answer.map(Some);
                }
            },
        };
        if patience.0.get_or_insert_with(Instant::now).elapsed()
            > self.shared.settings.cluster.lease.0 + TAKEOVER
        {
            return Err(Code::Unavailable.because(trouble));
        }
        sleep(LOOK_AGAIN).await;
        Ok(None)
    }

    /// Those of the attempts that a worker on another node has. `None` when some node does not say.
    pub(super) async fn held_by_peers(&self, attempts: &[AttemptId]) -> Option<HashSet<AttemptId>> {
        let (peers, question) = (self.peers.known.lock().clone(), Question::Holds(attempts.to_vec()));
        let mut held = HashSet::default();
        for answer in join_all(peers.values().map(|peer| timeout(QUICK_ANSWER, peer.put(&question)))).await {
            let Ok(Ok(Reply::Held(some))) = answer else { return None };
            held.extend(some);
        }
        Some(held)
    }

    pub(super) fn pass_turn(&self, limit: Name, to: LeaseId) {
        if let Some(peer) = self.peers.known.lock().get(&to).cloned() {
            self.spawn(async move { timeout(QUICK_ANSWER, peer.put(&Question::YourTurn(limit))).await });
        }
    }

    pub fn has_lease(&self, lease: uuid::Uuid) -> bool {
        self.lease.0.as_u128() == lease.as_u128()
    }

    pub async fn answer_peer(self: &Arc<Self>, question: Question) -> Result<Reply> {
        Ok(match question {
            Question::Ask { run, .. } | Question::Tell { run, .. } | Question::Await { run, .. }
                if self.cell(run).is_none() =>
            {
                Reply::NotOwner
            }
            Question::Ask { run, command, wait } => Reply::Run(Box::new(self.ask(run, command, wait).await?)),
            Question::Tell { run, command } => self.tell(run, command).await.map(|()| Reply::Done)?,
            Question::Await { run, goal, patience } => self
                .await_change(run, goal, Instant::now() + patience)
                .await?
                .map_or(Reply::Done, |view| Reply::Run(Box::new(view))),
            Question::Holds(attempts) => Reply::Held(self.holds(&attempts).into_iter().collect()),
            Question::YourTurn(limit) => {
                self.limiters.wake(&limit);
                Reply::Done
            }
        })
    }
}
