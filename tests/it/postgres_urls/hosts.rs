//! Which server a URL leads to.

use std::net::TcpListener;

use super::*;
use crate::support::{server::Port, until};

fn url_of(ports: &[u16], query: &str) -> String {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    format!("postgres://weir@{}/postgres?{query}", hosts.join(","))
}

#[tokio::test]
async fn a_host_is_a_name_an_address_or_a_socket() {
    let rig = Rig::new();
    let (port, folder) = (rig.postgres.port, rig.postgres.data.to_str().unwrap());
    for url in [
        format!("postgresql://weir@localhost:{port}/postgres"),
        format!("postgres://weir@db.invalid:{port}/postgres?hostaddr=127.0.0.1"),
        rig.url("keepalives_idle=30&tcp_user_timeout=9000&connect_timeout=0"),
    ] {
        rig.check(&url, &[], Plain).await;
    }
    let (port_text, user, database) = (port.to_string(), ("PGUSER", "weir"), ("PGDATABASE", "postgres"));
    rig.check("postgres://", &[("PGHOSTADDR", "127.0.0.1"), ("PGPORT", &port_text), user, database], Plain)
        .await;

    rig.postgres.admit("").await;
    rig.check(&rig.url(""), &[], Refused("pg_hba.conf")).await;
    rig.check(&rig.url(&format!("host={folder}&sslmode=require")), &[], Plain).await;
    rig.check(&format!("postgres://weir@{}:{port}/postgres", folder.replace('/', "%2F")), &[], Plain).await;
    rig.check(&format!("postgres://weir@:{port}/postgres"), &[("PGHOST", folder)], Plain).await;
}

#[tokio::test]
async fn hosts_are_tried_until_one_fits_or_rejects_the_login() {
    let (rig, other) = (Rig::new(), Postgres::start());
    let (closed, silent) = (Port::reserve(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (closed, silent, good) =
        (closed.address.port(), silent.local_addr().unwrap().port(), rig.postgres.port);
    rig.check(&url_of(&[closed, silent, good], "connect_timeout=4"), &[], Plain).await;
    rig.check_weir(&url_of(&[closed, good], "load_balance_hosts=random"), &[], Plain).await;

    other.demote();
    for query in ["target_session_attrs=read-write", "target_session_attrs=primary"] {
        rig.check(&url_of(&[other.port, good], query), &[], Plain).await;
        rig.check(&url_of(&[other.port, closed], query), &[], Refused("; 127.0.0.1:")).await;
    }
    other.admit("").await;
    rig.check(&url_of(&[other.port, good], ""), &[], Refused("pg_hba.conf")).await;
}

#[tokio::test]
async fn a_node_leaves_a_primary_that_becomes_read_only() {
    let (rig, standby) = (Rig::new(), Postgres::start());
    ::weir::store::open(&standby.url()).await.unwrap();
    standby.demote();
    let mut server =
        rig.spawn(&url_of(&[rig.postgres.port, standby.port], "target_session_attrs=read-write"), &[]);
    server.ready().await;
    assert_eq!(rig.postgres.sql("SELECT count(*) FROM weir_leases"), "1");

    rig.postgres.configure(&["default_transaction_read_only = on"]).await;
    standby.sql("SELECT pg_promote()");

    until("the node to join the new primary", async || {
        standby.sql("SELECT count(*) FROM weir_leases") == "1"
    })
    .await;
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'weir'";
    until("it to leave the old one", async || rig.postgres.sql(sessions) == "0").await;
}
