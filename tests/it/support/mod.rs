//! What the integration tests share: databases, real servers, workers and web mocks.
//!
//! ```ignore
//! async fn a_task_reaches_its_worker(database: &Database) {
//!     let server = Server::start(database).await;
//!     let desk = Desk::default();
//!     let _worker = Crew::serving(&[&server], [desk.component("Pack")]);
//!     server.publish("{name: order, pipeline: [{task: pack, name: Pack}]}").await;
//!     let id = server.begin("order", json!({})).await;
//!     desk.next().await.succeed(json!({}));
//!     server.until_status(&id, "success").await;
//! }
//! on_both_stores!(a_task_reaches_its_worker);
//! ```

pub mod database;
pub mod mock;
pub mod pooler;
pub mod postgres;
pub mod process;
pub mod rest;
pub mod server;
pub mod worker;

use std::time::Duration;

/// How long anything may take. Only a failing test waits this long, so it can suit a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Awaits `work`, and fails the test if that outlasts [`PATIENCE`].
pub async fn patiently<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls until `look` finds something.
pub async fn until_some<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    patiently(what, async {
        let mut pause = Duration::from_millis(5);
        loop {
            if let Some(found) = look().await {
                return found;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    })
    .await
}

/// Polls until `holds` does.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    until_some(what, async || holds().await.then_some(())).await;
}
