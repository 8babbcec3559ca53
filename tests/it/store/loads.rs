//! Loading many runs at once, and counting them.

use super::*;

on_stores!([postgres, sqlite, memory]:
    short_logs_come_whole_and_long_ones_only_say_where_they_end,
    unsettled_runs_are_counted_by_workspace_up_to_a_limit,
    the_waiters_of_a_lock_are_listed_in_order,
);

async fn short_logs_come_whole_and_long_ones_only_say_where_they_end(database: &impl Backend) {
    let node = Node::open(database).await;
    let [busy, asleep, long, unknown] = ids();
    node.commit(&[start(busy), start(asleep), start(long)]).await;
    let end = Write { facts: vec![7; 1000], ..moved(long, 1, SETTLED) };
    node.commit(&[append(busy, 1), moved(asleep, 1, parked(None, &[])), end]).await;
    node.commit(&[append(busy, 2)]).await;

    let load = async |max_bytes| {
        let heads = node.store.load_short(&[unknown, long, asleep, busy], max_bytes).await.unwrap();
        let facts = |log: Appends| Vec::from_iter(log.into_iter().flat_map(|(_, facts)| facts));
        Vec::from_iter(heads.into_iter().map(|head| (head.run, head.location, head.end, head.log.map(facts))))
    };
    let mut expected = vec![
        (busy, Location::Owned(node.lease), 3, Some(node.log(busy).await)),
        (asleep, Location::Parked, 2, Some(node.log(asleep).await)),
        (long, Location::Settled, 1001, Some(node.log(long).await)),
    ];
    assert_eq!(load(1001).await, expected);
    expected[2].3 = None;
    assert_eq!(load(3).await, expected);
    expected[0].3 = None;
    assert_eq!(load(2).await, expected);
    assert_eq!(node.store.load_short(&[], 9).await.unwrap(), []);
}

async fn unsettled_runs_are_counted_by_workspace_up_to_a_limit(database: &impl Backend) {
    let node = Node::open(database).await;
    let [owned, asleep, over] = ids();
    node.commit(&[start(owned), moved(asleep, 0, parked(None, &[])), moved(over, 0, SETTLED)]).await;
    let count = async |workspace, limit| node.store.count_unsettled(workspace, limit).await.unwrap();
    assert_eq!(
        [count(DEFAULT, u64::MAX).await, count(DEFAULT, 1).await, count(WorkspaceId(5), 9).await],
        [2, 1, 0]
    );
}

async fn the_waiters_of_a_lock_are_listed_in_order(database: &impl Backend) {
    let (node, lock) = (Node::open(database).await, [1; 16]);
    let [fourth, third, second, holder] = ids();
    for run in [holder, second, third, fourth] {
        node.commit(&[ticketed(start(run), queue(lock, 1))]).await;
    }
    node.store.grant(&[lock]).await.unwrap();
    assert_eq!(node.store.lock_waiters(&lock, 2).await.unwrap(), [second, third]);
}
