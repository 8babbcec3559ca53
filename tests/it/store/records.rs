//! Records, and the swaps that change them.

use super::*;
use crate::support::database::on_both_stores;

on_both_stores!(
    a_swap_needs_the_version_before,
    a_run_and_its_swap_are_stored_together_or_not_at_all,
    families_and_members_are_apart,
    one_of_racing_swaps_wins,
);

fn record(member: &str, version: i64, body: &str) -> Record {
    Record { member: member.into(), version, body: body.into() }
}

fn swapping(write: Write, family: &str, record: Record) -> Write {
    Write { swap: Some(Swap { family: family.into(), record }), ..write }
}

fn swap(family: &str, record: Record) -> Write {
    swapping(Write::empty(RunId::generate()), family, record)
}

impl Node {
    async fn records(&self, family: &str) -> Vec<Record> {
        let mut records = self.store.records(family, None).await.unwrap();
        records.sort_by(|a, b| a.member.cmp(&b.member));
        records
    }
}

async fn a_swap_needs_the_version_before(database: &Database) {
    let node = Node::open(database).await;
    node.commit(&[swap("f", record("m", 1, "first"))]).await;
    for version in [1, 3] {
        let stale = [swap("f", record("m", version, "stale"))];
        assert_eq!(node.refused(&stale).await, [stale[0].run]);
    }
    let rivals = ["second", "rival"].map(|body| swap("f", record("m", 2, body)));
    assert_eq!(node.refused(&rivals).await, [rivals[1].run]);
    assert_eq!(node.records("f").await, [record("m", 2, "second")]);
}

async fn a_run_and_its_swap_are_stored_together_or_not_at_all(database: &Database) {
    let node = Node::open(database).await;
    let [winner, late, outdated] = ids();
    node.commit(&[swapping(start(winner), "f", record("m", 1, "winner"))]).await;

    assert_eq!(node.refused(&[swapping(start(late), "f", record("m", 1, "late"))]).await, [late]);
    let at_another_revision = Write { revision: Some(9), ..start(outdated) };
    assert_eq!(
        node.refused(&[swapping(at_another_revision, "f", record("m", 2, "outdated"))]).await,
        [outdated]
    );
    assert_eq!(
        node.refused(&[swapping(moved(winner, 1, SETTLED), "f", record("m", 1, "end"))]).await,
        [winner]
    );

    assert_eq!((node.home(late).await, node.home(outdated).await), (None, None));
    assert_eq!(node.log(winner).await, [0]);
    assert_eq!(node.home(winner).await, Some(Home::Owned(node.lease)));
    assert_eq!(node.records("f").await, [record("m", 1, "winner")]);
}

async fn families_and_members_are_apart(database: &Database) {
    let node = Node::open(database).await;
    let members = ["", "a", "a\0b", "ab", "\u{10ffff}"].map(|member| record(member, 1, member));
    let writes = members.iter().map(|record| swap("f", record.clone()));
    node.commit(&writes.chain([swap("other", record("a", 1, "other"))]).collect::<Vec<_>>()).await;
    assert_eq!(node.records("f").await, members);
    for record in members {
        assert_eq!(node.store.records("f", Some(&record.member)).await.unwrap(), [record]);
    }
    assert_eq!(node.store.records("other", Some("ab")).await.unwrap(), []);
}

async fn one_of_racing_swaps_wins(database: &Database) {
    const MEMBERS: usize = 20;
    let nodes = Node::rivals(database).await;
    for version in 1..=3 {
        let refused = race(&nodes, |node| async move {
            let mut writes: Vec<_> =
                (0..MEMBERS).map(|n| swap("f", record(&n.to_string(), version, ""))).collect();
            fastrand::shuffle(&mut writes);
            node.refused(&writes).await.len()
        });
        assert_eq!(refused.await.iter().sum::<usize>(), MEMBERS * (nodes.len() - 1));
        assert!(nodes[0].records("f").await.iter().map(|record| record.version).eq([version; MEMBERS]));
    }
}
