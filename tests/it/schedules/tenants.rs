//! A series for each tenant.

use serde_json::{Value, json};
use weir::client::worker::Halt;

use super::Bench;
use crate::support::{
    database::{Database, on_both_stores},
    rest::column,
    worker::{Call, Crew, Desk},
};

on_both_stores!(a_slow_or_failing_tenant_holds_up_no_other, tenants_follow_their_pipeline);

fn tenant(call: &Call) -> String {
    call.param("input")["tenant"].as_str().unwrap().to_owned()
}

fn tenants(schedule: &Value) -> Value {
    column(schedule["series"].as_array().unwrap(), "tenant")
}

async fn a_slow_or_failing_tenant_holds_up_no_other(database: &Database) {
    let bench = Bench::start(database).await;
    bench.put(json!({"every": "1ms", "tenants": [7, "failing", "slow"]})).await;
    let mut firsts = [bench.tick(1).await.0, bench.tick(1).await.0, bench.tick(1).await.0];
    firsts.sort_by_key(tenant);
    let [healthy, failing, _slow] = firsts;
    failing.halt(Halt::fail("down", "no route"));
    healthy.pass();
    for tick in 2..=5 {
        let (call, _) = bench.tick(tick).await;
        assert_eq!(tenant(&call), "7");
        call.pass();
    }

    let schedule =
        bench.until_schedule("the failure", |it| it["series"][1]["error"] == "down: no route").await;
    assert_eq!(tenants(&schedule), json!(["7", "failing", "slow"]));
    assert_eq!(
        column(&bench.server.list("/runs?schedule=s&tenant=failing").await, "status"),
        json!(["failure"])
    );
    assert_eq!(column(&bench.server.list("/runs?error=down").await, "tenant"), json!(["failing"]));
    let log = bench.server.process.log();
    assert!(log.lines().any(|line| line.contains("no route") && line.contains("failing")), "{log}");
}

async fn tenants_follow_their_pipeline(database: &Database) {
    let (bench, lister) = (Bench::start(database).await, Desk::default());
    let _worker = Crew::serving(&[&bench.server], [lister.component("List")]);
    bench.server.publish("{name: list, result: [tenants], pipeline: [{task: list, name: List}]}").await;
    bench.put(json!({"every": "1ms", "tenants": {"pipeline": "list", "refresh": "10ms"}})).await;
    let list = async |listed: Value| lister.next().await.succeed(json!({"tenants": listed}));

    list(json!(["old"])).await;
    let (old, _) = bench.tick(1).await;
    lister.next().await.halt(Halt::fail("down", "no directory"));
    let schedule = bench
        .until_schedule("the failure", |it| it["tenants_error"] == "down: no directory" || !lister.is_clear())
        .await;
    assert_eq!(tenants(&schedule), json!(["old"]));
    list(json!("not a list")).await;

    list(json!(["new"])).await;
    let (new, _) = bench.tick(1).await;
    assert_eq!(tenant(&new), "new");
    let removed = old.task().run_id.to_string();
    old.pass();
    bench.server.until_status(&removed, "success").await;
    new.pass();
    assert_eq!(tenant(&bench.tick(2).await.0), "new");
    assert_eq!(bench.server.list("/runs?schedule=s&tenant=old").await.len(), 1);

    list(json!(["new", "old"])).await;
    assert_eq!(tenant(&bench.tick(2).await.0), "old");
}
