//! Many teams on one server.

mod apart;
mod deletion;
mod foreign;
mod narrow;

use serde_json::{Value, json};
use weir::client::worker::{Component, Worker};

use crate::support::{
    database::{Database, on_both_stores},
    rest::{Rest, column},
    server::Server,
    until,
    worker::{Crew, Desk},
};

const GATE: &str = "{name: gate, pipeline: [{task: wait, name: Pause, params: {Event: go}}]}";
const JOB: &str = "{name: job, pipeline: [{task: work, name: Work}]}";
const YEARLY: &str = "0 0 1 1 *";

pub async fn guarded(database: &Database) -> Server {
    const KEY: &str = "5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e";
    Server::start_with(database, &[("WEIR_TOKEN", "the-admin-token"), ("WEIR_SECRET_KEY", KEY)]).await
}

fn worker_of(caller: &Rest, component: Component) -> Crew {
    Crew::start(Worker::new([caller.url()]).credentials(caller.credentials()).serve(component))
}

async fn metrics(caller: &Rest) -> String {
    caller.get("/metrics").await.ok().as_str().unwrap().to_owned()
}
