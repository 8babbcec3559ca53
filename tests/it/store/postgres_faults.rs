//! Calls that overlap their repeats, sessions that freeze or are closed, failovers and unsafe settings.

use super::{
    postgres::{Link, Session, relay},
    *,
};
use crate::support::pooler::Pooler;

const WAITING: &str = "wait_event_type = 'Lock'";
const OURS: &str = "application_name = 'weir'";

/// Sets a default for the sessions that begin from now on.
async fn set_default(session: &mut Session, setting: &str) {
    let alter = format!("format('ALTER DATABASE %I SET {setting}', current_database())");
    session.run(&format!("DO $$ BEGIN EXECUTE {alter}; END $$")).await;
}

async fn until_answered<T>(call: impl AsyncFn() -> store::Result<T>) -> T {
    for _ in 0..20 {
        match call().await {
            Ok(answer) => return answer,
            Err(error) => assert!(error.is_transient(), "{error}"),
        }
    }
    panic!("there never was an answer");
}

/// Makes each kind of call that writes, and one that reads, with `before` ahead of each.
async fn make_every_call(store: Arc<dyn Store>, mut before: impl AsyncFnMut()) {
    let ([first, second, ended], lock) = (ids(), [1; 16]);
    let node = Node::join(store.clone(), "first").await;
    let due = |run| ticketed(moved(run, 0, parked(Some(1), &[])), queue(lock, 1));
    node.commit(&[due(first), due(second)]).await;
    node.renew(TTL).await.unwrap();
    before().await;
    node.commit(&[moved(ended, 0, SETTLED)]).await;
    before().await;
    node.renew(TTL).await.unwrap();
    before().await;
    assert_eq!(node.claim(first, ClaimScope::Any).await, Claim::Won);
    before().await;
    assert_eq!(node.claim_due(1, &[], 9).await, [second]);
    before().await;
    assert_eq!(store.owned(node.claimant(1)).await.unwrap().len(), 2);
    before().await;
    assert_eq!(store.grant(&[lock]).await.unwrap().len(), 1);
    let revision = store.membership().await.unwrap().revision;
    before().await;
    assert!(store.change_catalogue(&write_of(revision, &entry("secret", "a", None))).await.unwrap());
    before().await;
    assert_eq!(store.erase(Erase::Runs(&[ended])).await.unwrap(), 1);
    before().await;
    assert_eq!(node.log(first).await, [0]);
    before().await;
    assert!(store.revoke(node.lease, Revocation::Now).await.unwrap());
    before().await;
    Node::join(store, "second").await;
}

/// Checks the level of `synchronous_commit` at which each kind of call commits.
async fn assert_commits_at(level: &str, store: Arc<dyn Store>, session: &mut Session) {
    // A deferred trigger runs as its transaction commits, outside every function.
    session
            .run(
                "CREATE TABLE levels (level text);
             CREATE FUNCTION note_level() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 INSERT INTO levels VALUES (current_setting('synchronous_commit')); RETURN NULL;
             END $$;
             DO $$ DECLARE _table text; BEGIN
                 FOR _table IN SELECT tablename FROM pg_tables WHERE tablename LIKE 'weir%' LOOP
                     EXECUTE format('CREATE CONSTRAINT TRIGGER note_level AFTER INSERT OR UPDATE OR DELETE ON %I
                                     INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note_level()', _table);
                 END LOOP;
             END $$",
            )
            .await;
    make_every_call(store, async || {}).await;
    assert!(session.number("SELECT count(*) FROM levels").await > 20);
    let others = format!("SELECT count(*) FROM levels WHERE level <> '{level}'");
    assert_eq!(session.number(&others).await, 0, "not all at {level}");
}

#[tokio::test]
async fn every_write_is_flushed_and_a_stricter_level_stays() {
    for default in ["off", "local", "remote_write", "remote_apply"] {
        let database = Database::postgres().await;
        let mut session = Session::open(&database).await;
        set_default(&mut session, &format!("synchronous_commit = {default}")).await;
        let level = if default == "off" { "on" } else { default };
        assert_commits_at(level, database.open().await, &mut session).await;
    }
}

#[tokio::test]
async fn every_write_through_a_pooler_is_flushed() {
    let database = Database::postgres().await;
    let mut session = Session::open(&database).await;
    set_default(&mut session, "synchronous_commit = off").await;
    let pooler = Pooler::start(&database).await;
    assert_commits_at("on", store::open(&pooler.url).await.unwrap(), &mut session).await;
}

#[tokio::test]
async fn no_call_fails_because_the_server_ended_a_poolers_idle_session() {
    let database = Database::postgres().await;
    let (pooler, mut session) = (Pooler::start(&database).await, Session::open(&database).await);
    set_default(&mut session, "idle_session_timeout = 1000").await;
    let store = store::open(&pooler.url).await.unwrap();
    make_every_call(store, async || session.wait_for_sessions(0, "true").await).await;
}

#[tokio::test]
async fn no_call_fails_because_the_server_ended_an_idle_session() {
    let database = Database::postgres().await;
    let (store, mut session) = (database.open().await, Session::open(&database).await);
    set_default(&mut session, "idle_session_timeout = 1000").await;
    make_every_call(store, async || session.wait_for_sessions(0, OURS).await).await;
}

#[tokio::test]
async fn no_call_fails_because_a_proxy_closed_an_idle_connection() {
    let database = Database::postgres().await;
    let ((url, link), mut session) = (relay(&database).await, Session::open(&database).await);
    make_every_call(store::open(&url).await.unwrap(), async || {
        link.send(Link::Cut).unwrap();
        session.wait_for_sessions(0, OURS).await;
        link.send(Link::Up).unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_claim_whose_connection_breaks_is_not_repeated_unseen() {
    let database = Database::postgres().await;
    let (url, link) = relay(&database).await;
    let node = Node::join(store::open(&url).await.unwrap(), "first").await;
    let (mut blocker, mut watcher) = (Session::open(&database).await, Session::open(&database).await);
    let [run] = ids();
    node.commit(&[moved(run, 0, parked(Some(1), &[]))]).await;
    blocker.run("BEGIN; LOCK weir_needs IN SHARE MODE").await;
    let cut = async {
        watcher.wait_for_sessions(1, WAITING).await;
        link.send(Link::Cut).unwrap();
        // Only the waiting session has yet to notice.
        watcher.wait_for_sessions(0, &format!("{OURS} AND state = 'idle'")).await;
        link.send(Link::Up).unwrap();
    };
    let (claim, ()) = tokio::join!(node.store.claim_due(node.claimant(0), at(1), 9), cut);
    assert!(matches!(claim, Err(StoreError::Database(_))), "{claim:?}");
    blocker.run("ROLLBACK").await;
}

#[tokio::test]
async fn listing_what_is_owned_waits_for_a_claim_in_flight() {
    let database = Database::postgres().await;
    let node = Node::open(&database).await;
    let (mut claimer, mut watcher) = (Session::open(&database).await, Session::open(&database).await);
    let [run] = ids();
    node.commit(&[moved(run, 0, parked(Some(1), &[]))]).await;
    claimer.run("BEGIN; SELECT weir_claim_due(id, 0, 1, 9) FROM weir_leases").await;
    let finish = async {
        watcher.wait_for_sessions(1, WAITING).await;
        node.commit(&[]).await;
        claimer.run("COMMIT").await;
    };
    assert_eq!(tokio::join!(node.store.owned(node.claimant(1)), finish).0.unwrap(), [run]);
}

#[tokio::test]
async fn a_revocation_for_expiry_yields_to_a_renewal_in_flight() {
    let database = Database::postgres().await;
    let node = Node::open(&database).await;
    let (mut renewer, mut watcher) = (Session::open(&database).await, Session::open(&database).await);
    node.renew(Duration::ZERO).await.unwrap();
    renewer.run("BEGIN; SELECT weir_renew(id, 600, 0, 0) FROM weir_leases").await;
    let finish = async {
        watcher.wait_for_sessions(1, WAITING).await;
        renewer.run("COMMIT").await;
    };
    assert!(!tokio::join!(node.store.revoke(node.lease, Revocation::IfExpired), finish).0.unwrap());
    node.commit(&[]).await;
}

#[tokio::test]
async fn a_repeat_waits_for_the_first_try_and_gets_its_answer() {
    let database = Database::postgres().await;
    let node = Node::open(&database).await;
    let (mut blocker, mut watcher) = (Session::open(&database).await, Session::open(&database).await);
    let [run, winner, loser] = ids();
    node.commit(&[start(run)]).await;
    let once = |run| keyed(start(run), Some("once"), None);
    let writes = [append(run, 1), once(winner), once(loser)];
    blocker.run("BEGIN; LOCK weir_runs").await;
    tokio::select! {
        answer = node.try_commit(&writes) => panic!("the lock did not hold it up: {answer:?}"),
        () = watcher.wait_for_sessions(1, WAITING) => {}
    }
    let unblock = async {
        watcher.wait_for_sessions(2, WAITING).await;
        blocker.run("ROLLBACK").await;
    };
    let (answer, ()) = tokio::join!(until_answered(async || node.try_commit(&writes).await), unblock);
    assert_eq!(answer.refused, [loser]);

    node.commit(&[moved(run, 2, SETTLED), moved(winner, 1, SETTLED)]).await;
    assert_eq!((node.log(run).await, node.log(winner).await), (vec![0, 1, 2], vec![0, 1]));
}

#[tokio::test]
async fn a_duplicate_that_arrives_after_its_batch_was_trimmed_stores_nothing() {
    let database = Database::postgres().await;
    let (node, mut session) = (Node::open(&database).await, Session::open(&database).await);
    for _ in 0..3 {
        node.commit(&[]).await;
    }
    node.renew(TTL).await.unwrap();
    let error = session.commit_nothing(node.lease, 1).await.unwrap_err();
    assert!(error.to_string().contains("out of turn"), "{error}");
    assert_eq!(session.number("SELECT min(number) FROM weir_batches").await, 3);
}

#[tokio::test]
async fn a_session_frozen_with_a_batch_open_does_not_stop_its_repeat() {
    let database = Database::postgres().await;
    let (node, mut frozen) = (Node::open(&database).await, Session::open(&database).await);
    frozen.run("BEGIN").await;
    frozen.commit_nothing(node.lease, 1).await.unwrap();
    let [run] = ids();
    until_answered(async || node.try_commit(&[start(run)]).await).await;
    assert_eq!(node.log(run).await, [0]);
}

#[tokio::test]
async fn a_role_that_may_not_end_sessions_makes_every_call() {
    let database = Database::postgres().await;
    let (store, mut session) = (database.open().await, Session::open(&database).await);
    // A built-in role, since one made here would outlive the test's database.
    session
        .run(
            "REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC;
             GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO pg_monitor",
        )
        .await;
    set_default(&mut session, "role = pg_monitor").await;
    make_every_call(store, async || {}).await;
}

#[tokio::test]
async fn a_write_is_refused_when_a_failover_has_lost_its_claim() {
    let database = Database::postgres().await;
    let (node, mut session) = (Node::open(&database).await, Session::open(&database).await);
    let [run] = ids();
    node.commit(&[moved(run, 0, parked(None, &[]))]).await;
    assert_eq!(node.claim(run, ClaimScope::Any).await, Claim::Won);
    session.run("UPDATE weir_runs SET owner = NULL").await;
    assert_eq!(node.refused(&[append(run, 1)]).await, [run]);
    assert_eq!(node.log(run).await, [0]);
}

#[tokio::test]
async fn a_revision_that_a_failover_lost_is_not_given_again() {
    let database = Database::postgres().await;
    let (store, mut session) = (database.open().await, Session::open(&database).await);
    let [kept, lost, later] = ["kept", "lost", "later"].map(|name| entry("token", name, Some("")));
    let standby = publish(&*store, &kept).await;
    let seen = publish(&*store, &lost).await;
    session
        .run(&format!(
            "UPDATE weir_revision SET revision = {standby};
             DELETE FROM weir_revisions WHERE revision > {standby};
             DELETE FROM weir_catalogue WHERE revision > {standby}"
        ))
        .await;
    let revision = publish(&*store, &later).await;
    assert_ne!(revision, seen);
    let expected =
        CatalogueChanges { revision, entries: vec![(standby, kept), (revision, later)], is_complete: true };
    assert_eq!(store.catalogue(seen).await.unwrap(), expected);
}

#[tokio::test]
async fn a_batch_outlasts_errors_that_an_operator_can_mend() {
    let database = Database::postgres().await;
    let (node, mut session) = (Node::open(&database).await, Session::open(&database).await);
    let [run] = ids();
    let transient = [
        "disk_full",
        "out_of_memory",
        "read_only_sql_transaction",
        "insufficient_privilege",
        "query_canceled",
    ];
    let permanent =
        ["check_violation", "numeric_value_out_of_range", "program_limit_exceeded", "data_corrupted"];
    for condition in transient.iter().chain(&permanent) {
        session
            .run(&format!(
                "CREATE OR REPLACE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE {condition}; END';
                 CREATE OR REPLACE TRIGGER fail AFTER INSERT ON weir_runs EXECUTE FUNCTION fail()"
            ))
            .await;
        let error = node.try_commit(&[start(run)]).await.unwrap_err();
        assert_eq!(error.is_transient(), transient.contains(condition), "{error}");
    }
    session.run("DROP TRIGGER fail ON weir_runs").await;
    node.commit(&[start(run)]).await;
    assert_eq!(node.log(run).await, [0]);
}
