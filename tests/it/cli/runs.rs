//! The commands on runs.

use serde_json::{Value, json};

use super::Shell;
use crate::support::{
    database::Database,
    process::Process,
    until,
    worker::{Crew, echo},
};

#[tokio::test]
async fn every_example_with_echo_runs_to_its_result() {
    let database = Database::sqlite();
    let (shell, server) = Shell::serving(&database, &[]).await;
    let _worker = Crew::serving(&[&server], [echo("demo/Echo")]);
    let echoed = shell.json(r#"weir start echo --input '{"text": 18446744073709551615}' --wait"#).await;
    assert_eq!(echoed["result"], json!({"text": u64::MAX}));
    shell.ok("weir workers").await.prints("demo/Echo");
    shell.ok("weir start sync --key s --wait").await.prints(r#""saved": 6"#);
    shell.ok("weir show sync/s --tasks").await.prints("pages[2].save success");
    shell.ok("weir show sync/s --task 'pages[2].save'").await.prints(r#"params: { "rows": [ "3a", "3b" ] }"#);
    shell.ok(r#"weir start antispam --input '{"text": "free money"}' --wait"#).await.prints("spam");

    let start = r#"weir start checkout --key 'A/17 ?#%' --input '{"sku": "lamp", "cents": 5}' --wait"#;
    shell.run(start).await.exits(3).prints("payment waits for the event payment");
    shell.run(start).await.exits(1).complains("(key_in_use)").complains("weir show ");
    let paid = r#"weir send 'checkout/A/17 ?#%' payment --data '{"paid": true}' --wait"#;
    shell.ok(paid).await.prints("lamp for A/17 ?#%");
}

#[tokio::test]
async fn publish_puts_nested_files_first_and_shows_the_servers_faults() {
    let database = Database::sqlite();
    let (shell, _server) = Shell::serving(&database, &[]).await;
    shell.write("a.yaml", "name: a\npipeline: [{task: t, name: SubPipeline, params: {Pipeline: b}}]");
    shell.write("b.yaml", "name: b\npipeline: [{task: t, name: far/Away}]");
    shell.run("weir publish a.yaml").await.exits(1).complains("a.yaml:2:60").complains("unknown pipeline");
    shell.ok("weir publish b.yaml --dry-run").await.prints("b version 1 is valid");
    let both = "b version 1 is published a version 1 is published";
    shell.ok("weir publish .").await.prints(both).complains("nothing serves the component far/Away");
    shell.ok("weir publish a.yaml").await.prints("a version 1 is unchanged");
    assert_eq!(shell.json("weir publish a.yaml").await, json!([{"name": "a", "version": 1, "warnings": []}]));
    shell.ok("weir pipelines").await.prints("ticket 1");
}

#[tokio::test]
async fn a_stuck_run_can_be_resolved_retried_and_cancelled() {
    let database = Database::sqlite();
    let (shell, _server) = Shell::serving(&database, &[]).await;
    shell
        .run("weir start echo --key e --wait 50ms")
        .await
        .exits(4)
        .prints("shout waits for a worker that serves demo/Echo");
    shell.run("weir resume echo/e").await.exits(1).complains("(not_blocked)").complains("hint: `weir show`");
    shell
        .run("weir resolve echo/e shout --fail broken --wait")
        .await
        .exits(1)
        .prints("error in shout: broken");
    shell.ok("weir show echo/e").await.prints("echo: failure");
    shell.ok("weir retry echo/e").await.prints("echo/e version 1 running");
    shell.ok("weir cancel echo/e --reason enough --wait").await.prints("echo: cancelled");
    shell.ok("weir retry echo/e").await;
    shell.ok(r#"weir resolve echo/e shout --output '{"text": "by hand"}' --wait"#).await.prints("by hand");

    let start = "weir start ticket --key t --idempotency-key once";
    assert_eq!(shell.json(start).await["id"], shell.json(start).await["id"]);
    shell.run("weir send ticket/t solve").await.exits(1).complains("withdraw");
    shell.run("weir show 0194").await.exits(2).complains("PIPELINE/KEY");
    shell.run("weir cancel ticket/..").await.exits(1).complains("cannot be used as a name");
}

#[tokio::test]
async fn filters_list_count_and_act_on_many_runs() {
    let database = Database::sqlite();
    let (shell, _server) = Shell::serving(&database, &[]).await;
    for (key, team) in [("a", "red"), ("b", "red"), ("c", "blue")] {
        let start =
            format!(r#"weir start approval --key {key} --label team:{team} --input '{{"amount": 900}}'"#);
        shell.ok(&start).await;
    }
    let keys = |list: Value| {
        list["items"].as_array().unwrap().iter().map(|run| run["key"].clone()).collect::<Value>()
    };
    assert_eq!(keys(shell.json("weir runs --label team:red --since 1h").await), json!(["b", "a"]));
    assert_eq!(keys(shell.json("weir runs --until 1h").await), json!([]));
    shell.ok("weir runs --limit 1").await.prints("approval c blocked").complains("--limit");
    shell.ok("weir runs --by task --waiting resume").await.prints("manager 3");

    for misuse in ["--all", "--pipeline approval", "approval/a --status blocked", "approval/a --dry-run"] {
        shell.run(&format!("weir cancel {misuse}")).await.exits(2);
    }
    shell.run("weir cancel --key a").await.complains("--all");
    shell.ok("weir cancel --all --label team:red --dry-run").await.prints("would cancel 2 runs");
    shell.ok("weir cancel --all --label team:red").await.prints("cancelled 2 runs");
    shell
        .ok("weir retry --all --pipeline approval")
        .await
        .prints("retried 2 runs left 1 alone (not_retryable)");
    shell.run("weir resume --all --at-task manager").await.exits(1).prints("resumed 0 runs");
    let resume = r#"weir resume --all --at-task manager --task manager --data '{"approved": true}'"#;
    shell.ok(resume).await.prints("resumed 3 runs");
    shell.ok("weir runs --by status").await.prints("success 3");
    shell.ok("weir job list").await.prints("resume done 3 done and 0 refused of 3");
    shell.ok("weir delete approval/a").await.prints("deleted approval/a");
    shell.run("weir delete --all --pipeline approval").await.complains("--at-most");
    shell.run("weir delete --all --pipeline approval --at-most 1").await.complains("at least 2 match");
    shell.ok("weir delete --all --pipeline approval --at-most 2").await.prints("deleted 2 runs");
}

#[tokio::test]
async fn watch_outlasts_a_restart_and_shows_each_entry_once() {
    let database = Database::sqlite();
    let (shell, mut server) = Shell::serving(&database, &[]).await;
    let id = server.begin("ticket", json!({})).await;
    let mut watch = Process::spawn("watch", shell.command(&format!("exec weir watch {id} --json")));
    until("the watch to catch up", async || watch.log().contains("run_blocked")).await;
    server.restart().await;
    shell.ok(&format!("weir send {id} withdraw")).await;
    assert!(watch.exited().await.success());

    let seen: Vec<Value> = watch.log().lines().filter_map(|line| line.parse().ok()).collect();
    assert_eq!(seen, server.list(&format!("/runs/{id}/history")).await);
    shell
        .ok(&format!("weir watch {id}"))
        .await
        .prints("state_changed new -> closed")
        .prints("ticket: success");
}
