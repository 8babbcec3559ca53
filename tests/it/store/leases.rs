//! Epochs, and renewals from a thread of their own.

use super::*;

on_stores!([postgres, sqlite, memory]:
    a_claim_from_an_earlier_epoch_takes_nothing,
    a_revoked_lease_owns_nothing,
    a_lease_is_renewed_from_other_runtimes,
);

async fn a_claim_from_an_earlier_epoch_takes_nothing(database: &impl Backend) {
    let node = Node::open(database).await;
    let store = &node.store;
    let [started, claimed, sleeping, ended] = ids();
    let due = |run| moved(run, 0, parked(Some(1), &[]));
    node.commit(&[start(started), due(claimed), due(sleeping), moved(ended, 0, SETTLED)]).await;
    assert_eq!(node.claim(claimed, ClaimScope::Any).await, Claim::Won);
    let owned = async |epoch| sorted(store.owned(node.claimant(epoch)).await.unwrap());
    assert_eq!(owned(2).await, [started, claimed]);
    // One that arrives late does not lower the epoch.
    assert_eq!(owned(1).await, [started, claimed]);

    for run in [started, sleeping, ended] {
        let error = store.claim(node.claimant(1), run, ClaimScope::Any).await.unwrap_err();
        assert!(matches!(error, StoreError::StaleEpoch) && error.is_transient(), "{error}");
    }
    for until in [0, 1] {
        assert!(matches!(store.claim_due(node.claimant(1), at(until), 9).await, Err(StoreError::StaleEpoch)));
    }
    assert_eq!(owned(2).await, [started, claimed]);

    assert_eq!(store.claim_due(node.claimant(2), at(1), 9).await.unwrap(), [sleeping]);
    assert_eq!(store.claim(node.claimant(3), ended, ClaimScope::Any).await.unwrap(), Claim::Won);
    node.commit(&[append(started, 1)]).await;
}

async fn a_revoked_lease_owns_nothing(database: &impl Backend) {
    let node = Node::open(database).await;
    node.rejoin().await;
    let error = node.store.owned(node.claimant(1)).await.unwrap_err();
    assert!(matches!(error, StoreError::Fenced) && !error.is_transient(), "{error}");
}

/// Each runtime is gone before the next call, and with it whatever connection it had made.
async fn a_lease_is_renewed_from_other_runtimes(database: &impl Backend) {
    let node = Node::open(database).await;
    for _ in 0..3 {
        let renewer = node.clone();
        let renewal = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(renewer.renew(TTL))
        });
        assert!(renewal.join().unwrap().is_some());
        node.commit(&[]).await;
        assert_eq!(node.claim_due(0, &[], 9).await, []);
    }
}
