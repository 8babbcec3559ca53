//! A server inside your own program, with a component that runs in the same process.
//!
//! ```text
//! cargo run --example embedded
//! ```
//!
//! The component is the same as a remote worker's: only `Worker::in_process` and `Server::host` differ.

use serde::Deserialize;
use serde_json::{Value, json};
use weir::{
    Server,
    client::worker::{Component, Context, Halt, Worker},
    model::{Options, settings::Settings},
    service::Caller,
};

const PIPELINE: &str = "
name: greeting
result: [text]
pipeline:
  - {task: greet, name: demo/Greet, params: {who: '${ who }'}}
";

#[derive(Deserialize)]
struct Greeting {
    who: String,
}

async fn greet(Greeting { who }: Greeting, _: Context) -> Result<Value, Halt> {
    Ok(json!({"text": format!("Hello, {who}")}))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let database = format!("sqlite://{}", folder.path().join("weir.db").display()).into();
    let mut server =
        Server::start(Settings { database, listen: "127.0.0.1:0".parse()?, ..Settings::default() }).await?;
    server.host(Worker::in_process().serve(Component::new("demo/Greet", greet)));

    let (service, caller) = (server.service(), Caller::local());
    service.publish(&caller, PIPELINE.to_owned(), false).await?;
    let start = serde_json::from_value(json!({"pipeline": "greeting", "input": {"who": "world"}}))?;
    let wait = Options { wait: Some(std::time::Duration::from_secs(30)), ..Options::default() };
    println!("{}", json!(service.start_run(&caller, start, wait).await?.run.result));

    // A real program would serve until `weir::client::worker::shutdown_signal()`. This one stops at once.
    server.serve(async {}).await;
    Ok(())
}
