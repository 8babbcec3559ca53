//! The attempts that a worker holds, from their arrival until the server lets go of them.

use std::{mem, sync::Arc};

use bytes::Bytes;
use foldhash::{HashMap, fast::FixedState};
use tokio::task::{self, AbortHandle, JoinError, JoinSet};

use super::{Component, Context};
use crate::model::{Failure, Name, Outcome, codes, proto};

type Joined = Result<(task::Id, (Bytes, Box<proto::Outcome>)), JoinError>;

pub struct Attempts {
    components: HashMap<Name, Arc<Component>>,
    /// Its order does not vary, so that a simulation replays exactly.
    held: std::collections::HashMap<Bytes, Held, FixedState>,
    running: JoinSet<(Bytes, Box<proto::Outcome>)>,
    /// What the server has yet to hear.
    unsent: Vec<proto::Report>,
}

enum Held {
    Running { handle: AbortHandle, exclusive: bool },
    Finished(Box<proto::Outcome>),
}

impl Attempts {
    pub fn new(components: HashMap<Name, Arc<Component>>) -> Self {
        Self { components, held: Default::default(), running: JoinSet::new(), unsent: Vec::new() }
    }

    pub fn ids(&self) -> Vec<Bytes> {
        self.held.keys().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Starts a task, unless its attempt is held already.
    pub fn start(&mut self, mut task: Box<proto::Task>) {
        // A copy, so that a long task does not pin the buffer that it arrived in.
        let id = Bytes::copy_from_slice(&mem::take(&mut task.attempt_id));
        match self.held.get(&id) {
            Some(Held::Running { .. }) => {}
            Some(Held::Finished(outcome)) => self.unsent.push(report(id, outcome)),
            None => {
                let (component, exclusive) = (self.components.get(&*task.component).cloned(), task.exclusive);
                let key = id.clone();
                let handle = self.running.spawn(async move { (id, run(component, task).await) });
                self.held.insert(key, Held::Running { handle, exclusive });
            }
        }
    }

    /// Stops an attempt, or forgets its outcome.
    pub fn release(&mut self, id: &[u8]) {
        if let Some(Held::Running { handle, .. }) = self.held.remove(id) {
            handle.abort();
        }
    }

    pub fn stop_exclusive(&mut self) {
        self.held.retain(|_, held| match held {
            Held::Running { handle, exclusive: true } => {
                handle.abort();
                false
            }
            _ => true,
        });
    }

    /// Waits for an attempt to stop running, and collects all that have. Safe to drop.
    pub async fn collect_finished(&mut self) {
        let Some(first) = self.running.join_next_with_id().await else {
            return std::future::pending().await;
        };
        self.keep(first);
        while let Some(next) = self.running.try_join_next_with_id() {
            self.keep(next);
        }
    }

    fn keep(&mut self, joined: Joined) {
        // Components catch their own panics, so an error is an abort, which has released the attempt.
        let Ok((task, (id, outcome))) = joined else { return };
        // A task may finish just as it is released, and the same attempt may have been started since.
        if let Some(held) = self.held.get_mut(&id)
            && matches!(held, Held::Running { handle, .. } if handle.id() == task)
        {
            self.unsent.push(report(id, &outcome));
            *held = Held::Finished(outcome);
        }
    }

    /// Queues every outcome afresh, for a new connection.
    pub fn resend_all(&mut self) {
        let finished = self.held.iter().filter_map(|(id, held)| match held {
            Held::Finished(outcome) => Some(report(id.clone(), outcome)),
            Held::Running { .. } => None,
        });
        self.unsent = finished.collect();
    }

    pub fn take_unsent(&mut self) -> Vec<proto::Report> {
        mem::take(&mut self.unsent)
    }
}

fn report(attempt_id: Bytes, outcome: &proto::Outcome) -> proto::Report {
    proto::Report { attempt_id, outcome: Some(Box::new(outcome.clone())) }
}

async fn run(component: Option<Arc<Component>>, task: Box<proto::Task>) -> Box<proto::Outcome> {
    let (component, context) = match prepare(component, *task) {
        Ok(prepared) => prepared,
        Err(failure) => return Box::new(Outcome::from(failure).into()),
    };
    Box::new(component.run_in(context).await.into())
}

/// Apart from `run`, whose future is moved about and would have to keep room for the whole task.
fn prepare(
    component: Option<Arc<Component>>,
    task: proto::Task,
) -> Result<(Arc<Component>, Context), Failure> {
    let unserved = || Failure::new(codes::ERROR, format!("this worker does not serve {}", task.component));
    let component = component.ok_or_else(unserved)?;
    let unreadable = |error| Failure::new(codes::INVALID_PARAMS, format!("cannot read the task: {error}"));
    Ok((component, Context::new(task.try_into().map_err(unreadable)?)))
}
