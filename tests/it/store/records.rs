//! Records, and their changes by compare-and-set.

use super::*;

on_stores!([postgres, sqlite, memory]:
    a_record_needs_the_version_before,
    a_run_and_its_record_are_stored_together_or_not_at_all,
    namespaces_and_names_are_apart,
    one_of_racing_writes_wins,
);

fn record(name: &str, version: i64, body: &str) -> Record {
    Record { name: name.into(), version, body: body.into() }
}

fn with_cas(write: Write, namespace: &str, record: Record) -> Write {
    Write { cas: Some(CasWrite { namespace: DEFAULT.qualify(namespace), record }), ..write }
}

fn cas(namespace: &str, record: Record) -> Write {
    with_cas(Write::empty(RunId::generate()), namespace, record)
}

impl Node {
    async fn records(&self, namespace: &str) -> Vec<Record> {
        let mut records = self.store.records(&DEFAULT.qualify(namespace), None).await.unwrap();
        records.sort_by(|a, b| a.name.cmp(&b.name));
        records
    }
}

async fn a_record_needs_the_version_before(database: &impl Backend) {
    let node = Node::open(database).await;
    node.commit(&[cas("f", record("m", 1, "first"))]).await;
    for version in [1, 3] {
        let stale = [cas("f", record("m", version, "stale"))];
        assert_eq!(node.refused(&stale).await, [stale[0].run]);
    }
    let rivals = ["second", "rival"].map(|body| cas("f", record("m", 2, body)));
    assert_eq!(node.refused(&rivals).await, [rivals[1].run]);
    assert_eq!(node.records("f").await, [record("m", 2, "second")]);
}

async fn a_run_and_its_record_are_stored_together_or_not_at_all(database: &impl Backend) {
    let node = Node::open(database).await;
    let [winner, late, outdated] = ids();
    node.commit(&[with_cas(start(winner), "f", record("m", 1, "winner"))]).await;

    assert_eq!(node.refused(&[with_cas(start(late), "f", record("m", 1, "late"))]).await, [late]);
    let at_another_revision = Write { basis: vec![9], ..start(outdated) };
    assert_eq!(
        node.refused(&[with_cas(at_another_revision, "f", record("m", 2, "outdated"))]).await,
        [outdated]
    );
    assert_eq!(
        node.refused(&[with_cas(moved(winner, 1, SETTLED), "f", record("m", 1, "end"))]).await,
        [winner]
    );

    assert_eq!((node.location(late).await, node.location(outdated).await), (None, None));
    assert_eq!(node.log(winner).await, [0]);
    assert_eq!(node.location(winner).await, Some(Location::Owned(node.lease)));
    assert_eq!(node.records("f").await, [record("m", 1, "winner")]);
}

async fn namespaces_and_names_are_apart(database: &impl Backend) {
    let node = Node::open(database).await;
    let names = ["", "a", "a\0b", "ab", "\u{10ffff}"].map(|name| record(name, 1, name));
    let writes = names.iter().map(|record| cas("f", record.clone()));
    node.commit(&writes.chain([cas("other", record("a", 1, "other"))]).collect::<Vec<_>>()).await;
    assert_eq!(node.records("f").await, names);
    for record in names {
        assert_eq!(node.store.records(&DEFAULT.qualify("f"), Some(&record.name)).await.unwrap(), [record]);
    }
    assert_eq!(node.store.records(&DEFAULT.qualify("other"), Some("ab")).await.unwrap(), []);
}

async fn one_of_racing_writes_wins(database: &impl Backend) {
    const NAMES: usize = 20;
    let nodes = Node::rivals(database).await;
    for version in 1..=3 {
        let refused = race(&nodes, |node| async move {
            let mut writes: Vec<_> =
                (0..NAMES).map(|n| cas("f", record(&n.to_string(), version, ""))).collect();
            fastrand::shuffle(&mut writes);
            node.refused(&writes).await.len()
        });
        assert_eq!(refused.await.iter().sum::<usize>(), NAMES * (nodes.len() - 1));
        assert!(nodes[0].records("f").await.iter().map(|record| record.version).eq([version; NAMES]));
    }
}
