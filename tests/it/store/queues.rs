//! The queues of parked runs, and the records of shared limits.

use super::*;

on_stores!([postgres, sqlite, memory]:
    each_tenants_oldest_runs_are_claimed,
    tenants_are_listed_in_a_round,
    records_are_swapped_together_and_read_since_a_version,
);

fn queued(run: RunId, places: &[(&str, i64, i64)]) -> Write {
    let need =
        |&(queue, tenant, since): &(&str, i64, i64)| Need { queue: queue.into(), tenant, since: at(since) };
    moved(run, 0, Placement::Parked { wake_at: None, needs: places.iter().map(need).collect() })
}

async fn each_tenants_oldest_runs_are_claimed(database: &impl Backend) {
    let node = Node::open(database).await;
    let [newest, oldest, in_both, small, unasked] = ids();
    node.commit(&[
        queued(newest, &[("mail", 1, 30)]),
        queued(oldest, &[("mail", 1, 10)]),
        queued(in_both, &[("mail", 1, 20), ("bank", 1, 20)]),
        queued(small, &[("mail", -2, 40)]),
        queued(unasked, &[("mail", 3, 0)]),
    ])
    .await;
    assert_eq!(sorted(node.store.parked_queues().await.unwrap()), [b"bank", b"mail"]);

    let claimed = node.store.claim_parked(node.claimant(0), b"mail", &[-2, 1], 2).await.unwrap();
    let claimed = sorted(claimed.iter().map(|it| (it.since, it.tenant, it.run)).collect());
    assert_eq!(claimed, [(at(10), 1, oldest), (at(20), 1, in_both), (at(40), -2, small)]);
    assert_eq!(node.location(in_both).await, Some(Location::Owned(node.lease)));
    assert_eq!(node.store.parked_queues().await.unwrap(), [b"mail"]);

    node.store.owned(node.claimant(1)).await.unwrap();
    let late = node.store.claim_parked(node.claimant(0), b"mail", &[1], 2).await;
    assert!(matches!(late, Err(StoreError::StaleEpoch)));
}

async fn tenants_are_listed_in_a_round(database: &impl Backend) {
    let node = Node::open(database).await;
    node.commit(&[i64::MIN, 5, 5, 7, i64::MAX].map(|it| queued(RunId::generate(), &[("mail", it, 0)]))).await;
    let from = async |tenant, limit| node.store.parked_tenants(b"mail", tenant, limit).await.unwrap();
    assert_eq!(from(i64::MIN, 2).await, [i64::MIN, 5]);
    assert_eq!(from(6, 3).await, [7, i64::MAX, i64::MIN]);
    assert_eq!(from(6, 9).await, [7, i64::MAX, i64::MIN, 5]);
}

async fn records_are_swapped_together_and_read_since_a_version(database: &impl Backend) {
    let (store, namespace) = (database.open().await, DEFAULT.qualify("limit/bank"));
    let swap = async |version, names: &[&str]| {
        let records: Vec<_> =
            names.iter().map(|&name| Record { name: name.into(), version, body: vec![] }).collect();
        store.swap_records(&namespace, &records).await.unwrap()
    };
    let since = async |version| {
        sorted(
            store.records_since(&namespace, version).await.unwrap().into_iter().map(|it| it.name).collect(),
        )
    };
    assert!(swap(1, &["", "a", "b"]).await && swap(2, &[""]).await && swap(3, &["", "b"]).await);
    assert!(!swap(3, &["", "c"]).await && !swap(5, &["", "c"]).await);
    assert_eq!(since(0).await, ["", "a", "b"]);
    assert_eq!(since(1).await, ["", "b"]);
}
