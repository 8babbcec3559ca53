//! `if_seq` and `Idempotency-Key` on the requests about one run.

use serde_json::json;
use weir::model::{Cancel, Code, Options, RunRef};

use crate::support::{
    database::{Database, on_both_stores},
    server::Server,
};

async fn a_request_applies_once_and_only_to_what_was_seen(database: &Database) {
    let server = Server::start(database).await;
    server.publish("{name: p, pipeline: [{task: a, name: Pause}, {task: b, name: Pause, depends: a}]}").await;
    let id = server.begin("p", json!({})).await;
    let seen = server.list(&format!("/runs/{id}/history")).await.len();
    let post = async |action: &str, key: &str, body| {
        server
            .request("POST", &format!("/runs/{id}/{action}"))
            .header("idempotency-key", key)
            .body(body)
            .send()
            .await
    };
    for _ in 0..2 {
        assert_eq!(
            post("resume", "one", json!({"if_seq": seen})).await.ok()["tasks"]["b"]["status"],
            "blocked"
        );
    }
    post("resume", "two", json!({"if_seq": seen})).await.refused(409, "run_changed");
    post("tasks/a/resolve", "two", json!({"status": "success", "if_seq": seen}))
        .await
        .refused(409, "run_changed");
    post("resume", "two", json!({"if_seq": "3"})).await.refused(422, "invalid_request");
    post("resume", "two", json!({"if_seq": seen, "dat": {}})).await.refused(422, "invalid_request");

    let (client, run) = (server.client(), RunRef::from_id(&id).unwrap());
    let stale = Options { if_seq: Some(seen as u64), ..Options::default() };
    assert_eq!(
        client.cancel(run.clone(), Cancel::default(), stale).await.unwrap_err().code,
        Code::RunChanged
    );
    let once = Options { idempotency_key: Some("stop".into()), ..Options::default() };
    client.cancel(run.clone(), Cancel::default(), once.clone()).await.unwrap();
    post("retry", "again", json!({})).await.ok();
    client.cancel(run, Cancel::default(), once).await.unwrap();
    assert_eq!(server.run(&id).await["status"], "blocked");
}
on_both_stores!(a_request_applies_once_and_only_to_what_was_seen);
