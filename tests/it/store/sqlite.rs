//! What only SQLite does.

use sqlx::{Connection, SqliteConnection, query, query_scalar};

use super::*;

async fn refusal(url: &str) -> String {
    store::open(url).await.err().expect("it does not open").to_string()
}

#[tokio::test]
async fn a_second_server_is_refused_while_the_first_lives() {
    let database = Database::sqlite();
    let first = Node::open(&database).await;
    assert!(refusal(database.url()).await.contains("in use by another weir server"));
    #[cfg(unix)]
    {
        let path = sqlite_path(database.url()).unwrap();
        let link = path.with_file_name("link.db");
        std::os::unix::fs::symlink(path, &link).unwrap();
        assert!(
            refusal(&format!("sqlite://{}", link.display())).await.contains("in use by another weir server")
        );
    }
    first.commit(&[]).await;
    drop(first);
    Node::open(&database).await.commit(&[]).await;
}

#[tokio::test]
async fn a_path_that_cannot_be_a_database_is_named() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.txt"), "not tables ".repeat(100)).unwrap();
    for (name, cause) in
        [("missing/weir.db", "No such file"), ("notes.txt", "not a database"), ("", "folder")]
    {
        let path = folder.path().join(name).display().to_string();
        let message = refusal(&format!("sqlite://{path}")).await;
        assert!(message.contains(&path) && message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn the_file_is_in_wal_mode_and_a_newer_schema_is_refused() {
    let database = Database::sqlite();
    drop(store::open(database.url()).await.unwrap());
    let mut db = SqliteConnection::connect(database.url()).await.unwrap();
    assert_eq!(query_scalar::<_, String>("PRAGMA journal_mode").fetch_one(&mut db).await.unwrap(), "wal");
    query("UPDATE weir_migrations SET version = 9999 WHERE version = 1").execute(&mut db).await.unwrap();
    assert!(refusal(database.url()).await.contains("a newer weir"));
}

#[tokio::test]
async fn a_lease_never_expires_and_the_next_join_revokes_it() {
    let database = Database::sqlite();
    let before = Node::open(&database).await;
    let [owned, sleeping] = ids();
    before.commit(&[start(owned), moved(sleeping, 0, parked(None, &[]))]).await;
    before.renew(Duration::ZERO).await.unwrap();
    assert!(!before.store.revoke(before.lease, Revocation::IfExpired).await.unwrap());
    assert_eq!(before.store.membership().await.unwrap().members, []);

    let after = Node::join(before.store.clone(), "second").await;
    assert!(matches!(before.try_commit(&[]).await, Err(StoreError::Fenced)));
    assert_eq!(after.claim_due(0, &[], 9).await, [owned]);
    after.commit(&[append(owned, 1)]).await;
}
