//! The catalogue and its revision.

use super::*;
use crate::support::database::on_both_stores;

on_both_stores!(
    changes_are_read_from_a_revision_on,
    a_source_is_stored_only_with_its_change,
    a_write_made_against_another_revision_is_refused,
    one_of_racing_changes_wins,
);

fn entry(kind: &str, name: &str, body: Option<&str>) -> CatalogueEntry {
    CatalogueEntry { kind: kind.into(), name: name.into(), body: body.map(Into::into) }
}

async fn changes_are_read_from_a_revision_on(database: &Database) {
    let store = store::open(database.url()).await.unwrap();
    assert_eq!(store.catalogue(0).await.unwrap(), (0, vec![]));
    let changes = [
        entry("pipeline", "a\0é", Some("1")),
        entry("secret", "a\0é", Some("")),
        entry("pipeline", "a\0é", None),
    ];
    for (revision, change) in (0..).zip(&changes) {
        assert!(store.change_catalogue(revision, change, None).await.unwrap());
    }
    assert_eq!(store.catalogue(0).await.unwrap(), (3, changes[1..].to_vec()));
    assert_eq!(store.catalogue(2).await.unwrap(), (3, changes[2..].to_vec()));
    assert_eq!(store.catalogue(3).await.unwrap(), (3, vec![]));
}

async fn a_source_is_stored_only_with_its_change(database: &Database) {
    let store = store::open(database.url()).await.unwrap();
    let source =
        Source { pipeline: "order".into(), version: 1, text: "name: é\0\r\n".into(), created_at: at(7) };
    let change = entry("pipeline", "order", Some("1"));
    assert!(!store.change_catalogue(1, &change, Some(&source)).await.unwrap());
    assert_eq!(store.source("order", 1).await.unwrap(), None);
    assert!(store.change_catalogue(0, &change, Some(&source)).await.unwrap());

    let rewritten = Source { text: "other".into(), ..source.clone() };
    assert!(store.change_catalogue(1, &change, Some(&rewritten)).await.is_err());
    assert_eq!(store.catalogue(1).await.unwrap(), (1, vec![]));
    assert_eq!(store.source("order", 1).await.unwrap(), Some(source));
    assert_eq!(store.source("or\0der", u32::MAX).await.unwrap(), None);
}

async fn a_write_made_against_another_revision_is_refused(database: &Database) {
    let node = Node::open(database).await;
    assert!(node.store.change_catalogue(0, &entry("secret", "a", None), None).await.unwrap());
    let [stale, fresh, indifferent] = ids();
    let seen = |run, revision| keyed(Write { revision: Some(revision), ..start(run) }, Some("once"), None);
    let committed = node.try_commit(&[seen(stale, 0), seen(fresh, 1), start(indifferent)]).await.unwrap();
    assert_eq!(committed, Committed { revision: 1, refused: vec![stale] });
    assert_eq!(node.home(stale).await, None);
    assert_eq!(node.store.renew(node.lease, TTL).await.unwrap().unwrap().revision, 1);
}

async fn one_of_racing_changes_wins(database: &Database) {
    let nodes = Node::rivals(database).await;
    for revision in 0..10 {
        let outcomes = race(&nodes, |node| async move {
            node.store.change_catalogue(revision, &entry("secret", "a", None), None).await.unwrap()
        });
        assert_eq!(sorted(outcomes.await), [false, false, false, true]);
    }
}
