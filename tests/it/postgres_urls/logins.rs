//! Passwords, and the settings of a session.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn a_password_comes_from_the_url_the_environment_or_a_file() {
    let rig = Rig::new();
    rig.postgres.sql("ALTER ROLE weir PASSWORD 'hunter2+:#'");
    rig.postgres.admit("host all all all scram-sha-256").await;
    let (url, wrong) = (rig.url(""), Refused("password authentication failed"));
    rig.check(&url.replace("weir@", "weir:hunter2+:#@"), &[("PGPASSWORD", "other")], Plain).await;
    rig.check(&url, &[("PGPASSWORD", "hunter2+:#")], Plain).await;
    rig.check_queries(&[("password=hunter2+%3A#", Plain), ("password=hunter2", wrong), ("", wrong)]).await;

    let port = rig.postgres.port;
    rig.write(".pgpass", &format!("hunter2\n*:1:*:*:other\n127.0.0.1:{port}:postgres:weir:hunter2+\\:#\n"));
    rig.write("other", "localhost:*:*:*:hunter2+\\:#");
    let by_name = "passfile=other&host=localhost&hostaddr=127.0.0.1";
    rig.check_queries(&[("", Plain), ("passfile=other", wrong), (by_name, Plain)]).await;
    fs::set_permissions(rig.home.path().join(".pgpass"), PermissionsExt::from_mode(0o644)).unwrap();
    rig.check_queries(&[("", Refused("mode 0600"))]).await;
}

#[tokio::test]
async fn options_reach_the_server_and_unknown_parameters_do_not() {
    let rig = Rig::new();
    let options = "-c default_transaction_isolation=repeatable\\ read";
    let query = format!("options={}", options.replace('=', "%3D").replace(' ', "%20"));
    rig.check_weir(&rig.url(&query), &[], Refused("are repeatable read")).await;
    rig.check_weir(&rig.url(""), &[("PGOPTIONS", options)], Refused("are repeatable read")).await;
    rig.check_queries(&[("currentSchema=orders", Refused("\"currentSchema\"; write options="))]).await;
}
