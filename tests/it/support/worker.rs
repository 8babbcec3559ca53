//! Workers made with the SDK, inside the test's process.

use serde_json::Value;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use weir::{
    client::worker::{Component, Context, Halt, Worker},
    model::{self, Map, Task},
};

use super::{patiently, server::Server};

/// A running worker. Dropping it cuts its connection and its tasks, as a crash would.
pub struct Crew {
    stop: CancellationToken,
    working: AbortOnDropHandle<model::Result<()>>,
}

impl Crew {
    pub fn start(worker: Worker) -> Self {
        let stop = CancellationToken::new();
        let working = tokio::spawn(worker.run(stop.clone().cancelled_owned()));
        Self { stop, working: AbortOnDropHandle::new(working) }
    }

    pub fn serving(servers: &[&Server], components: impl IntoIterator<Item = Component>) -> Self {
        let worker = Worker::new(servers.iter().map(|server| server.url()));
        Self::start(components.into_iter().fold(worker, Worker::serve))
    }

    /// Has it finish its tasks and leave, and gives what `Worker::run` gave.
    pub async fn stop(self) -> model::Result<()> {
        self.stop.cancel();
        patiently("the worker to stop", self.working).await.unwrap()
    }
}

/// A component whose output is its parameters.
pub fn echo(name: &str) -> Component {
    Component::new(name, async |params: Map, _| Ok(params))
}

/// Hands tasks to the test, which answers each when and how it likes.
pub struct Desk {
    inbox: mpsc::UnboundedSender<Call>,
    calls: Mutex<mpsc::UnboundedReceiver<Call>>,
}

impl Default for Desk {
    fn default() -> Self {
        let (inbox, calls) = mpsc::unbounded_channel();
        Self { inbox, calls: Mutex::new(calls) }
    }
}

impl Desk {
    pub fn component(&self, name: &str) -> Component {
        let inbox = self.inbox.clone();
        Component::new(name, move |_: Map, context| {
            let (answer, answered) = oneshot::channel();
            let _ = inbox.send(Call { context, answer });
            // A call that the test drops is never answered.
            async move {
                match answered.await {
                    Ok(answer) => answer,
                    Err(_) => std::future::pending().await,
                }
            }
        })
    }

    pub async fn next(&self) -> Call {
        patiently("a task", self.calls.lock().await.recv()).await.unwrap()
    }

    /// Whether the test has taken every task that has come.
    pub fn is_clear(&self) -> bool {
        self.calls.try_lock().unwrap().is_empty()
    }
}

pub struct Call {
    context: Context,
    answer: oneshot::Sender<Result<Value, Halt>>,
}

impl Call {
    pub fn task(&self) -> &Task {
        self.context.task()
    }

    pub fn succeed(self, output: Value) {
        let _ = self.answer.send(Ok(output));
    }

    pub fn halt(self, halt: Halt) {
        let _ = self.answer.send(Err(halt));
    }

    /// Waits until the SDK has stopped the task.
    pub async fn stopped(&self) {
        patiently("the task to be stopped", self.context.cancellation().cancelled()).await;
    }
}
