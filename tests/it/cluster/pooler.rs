//! A cluster that reaches Postgres through PgBouncer in transaction mode.

use serde_json::json;
use weir::model::Time;

use super::{LONG_GRACE, SHORT_GRACE, SHORT_LEASE, nodes, takeover::under_load};
use crate::{
    server::JOB,
    support::{
        database::Database,
        pooler::Pooler,
        until,
        worker::{Crew, Desk, echo},
    },
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_pooled_cluster_does_all_its_work_and_survives_a_death() {
    let database = Database::postgres().await;
    let pooler = Pooler::start(&database).await;
    let mut nodes: [_; 2] =
        nodes(&database, &[("WEIR_DATABASE", &pooler.url), SHORT_LEASE, SHORT_GRACE]).await;
    let _worker = Crew::serving(&[&nodes[1]], [echo("Work")]);
    nodes[0]
        .publish("{name: all, lock: '${ 1 }', pipeline: [{task: work, name: Work, limit: partner}]}")
        .await;
    nodes[1].put("/limits/partner", json!({"concurrency": 1})).await.ok();
    let schedule = json!({"pipeline": "all", "every": "300ms", "tenants": [1, 2]});
    nodes[0].put("/schedules/s", schedule).await.ok();

    under_load(&mut nodes, async |nodes, journal| {
        journal.until_visits(50).await;
        nodes[0].kill();
    })
    .await;
    for tenant in [1, 2] {
        let query = format!("schedule=s&tenant={tenant}&status=success&since={}", Time::now());
        nodes[1].until_ended(&query, 1).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn requests_are_refused_while_the_database_is_away_and_no_run_is_lost() {
    let (database, desk) = (Database::postgres().await, Desk::default());
    let mut pooler = Pooler::start(&database).await;
    let [node] = nodes(&database, &[("WEIR_DATABASE", &pooler.url), LONG_GRACE]).await;
    let _worker = Crew::serving(&[&node], [desk.component("Work")]);
    node.publish(JOB).await;
    let id = node.begin("job", json!({})).await;
    let call = desk.next().await;

    pooler.process.signal("STOP");

    let (start, list, definition) = tokio::join!(
        node.post("/runs", json!({"pipeline": "job", "start_at": "2999-01-01T00:00:00Z"})),
        node.get("/runs"),
        node.get("/pipelines/job")
    );

    for reply in [start, list, definition] {
        assert!(reply.headers.contains_key("retry-after"), "{reply:?}");
        reply.refused(503, "unavailable");
    }
    until("it to stop being ready", async || node.get("/readyz").await.status == 503).await;
    call.pass();

    pooler.process.signal("CONT");
    node.until_status(&id, "success").await;
    assert!(desk.is_clear());
}
