//! Several leases at once.

use super::*;

on_stores!([postgres, memory]:
    nodes_see_each_other_and_take_over_from_an_expired_one,
    joining_revokes_nothing,
    a_renewal_in_time_keeps_an_expired_lease,
    of_a_renewal_and_a_revocation_for_expiry_one_succeeds,
    a_run_is_given_up_only_by_its_owner,
    one_of_racing_claims_wins,
);

fn standing(membership: Membership) -> Vec<(LeaseId, NodeAddress, bool)> {
    membership.members.into_iter().map(|member| (member.lease, member.address, member.has_expired)).collect()
}

async fn nodes_see_each_other_and_take_over_from_an_expired_one(database: &impl Backend) {
    let first = Node::open(database).await;
    let second = Node::join(first.store.clone(), "second").await;
    let peers = async || standing(first.renew(TTL).await.unwrap());
    let [run] = ids();
    second.commit(&[start(run)]).await;
    assert_eq!(peers().await, [(second.lease, address("second"), false)]);
    let url = address("second").advertise;
    assert_eq!(first.claim(run, ClaimScope::Any).await, Claim::OwnedBy(second.lease, Some(url)));
    assert_eq!(first.refused(&[moved(run, 1, SETTLED)]).await, [run]);
    assert!(!first.store.revoke(second.lease, Revocation::IfExpired).await.unwrap());

    second.renew(Duration::ZERO).await.unwrap();
    assert_eq!(peers().await, [(second.lease, address("second"), true)]);
    assert!(first.store.revoke(second.lease, Revocation::IfExpired).await.unwrap());
    assert_eq!(peers().await, []);
    assert_eq!(first.claim_due(0, &[], 9).await, [run]);
    assert_eq!(first.log(run).await, [0]);
}

async fn joining_revokes_nothing(database: &impl Backend) {
    let store = database.open().await;
    let before = store.membership().await.unwrap();
    assert_eq!(before.members, []);
    let mut leases = Vec::new();
    for _ in 0..5 {
        leases.push(Node::join(store.clone(), "first").await.lease);
    }
    let after = store.membership().await.unwrap();
    assert!(after.members.iter().all(|member| member.silent_for <= after.now.since(before.now)));
    let expected: Vec<_> = sorted(leases).into_iter().map(|lease| (lease, address("first"), false)).collect();
    assert_eq!(standing(after), expected);
}

async fn a_renewal_in_time_keeps_an_expired_lease(database: &impl Backend) {
    let node = Node::open(database).await;
    let lapsed_at = node.renew(Duration::ZERO).await.unwrap().now;
    let lapsed = node.store.membership().await.unwrap();
    assert!(lapsed.members[0].silent_for >= lapsed.now.since(lapsed_at));

    node.renew(TTL).await.unwrap();
    let renewed = node.store.membership().await.unwrap();
    assert!(renewed.members[0].silent_for <= renewed.now.since(lapsed.now));
    assert!(!node.store.revoke(node.lease, Revocation::IfExpired).await.unwrap());
    node.commit(&[]).await;
}

async fn of_a_renewal_and_a_revocation_for_expiry_one_succeeds(database: &impl Backend) {
    let (own, other) = (database.open().await, database.open().await);
    for _ in 0..30 {
        let node = Node::join(own.clone(), "first").await;
        node.renew(Duration::ZERO).await.unwrap();
        let (renewed, revoked) =
            tokio::join!(node.renew(TTL), other.revoke(node.lease, Revocation::IfExpired));
        assert_ne!(renewed.is_some(), revoked.unwrap());
    }
}

async fn a_run_is_given_up_only_by_its_owner(database: &impl Backend) {
    let owner = Node::open(database).await;
    let other = Node::join(database.open().await, "second").await;
    let [run] = ids();
    owner.commit(&[start(run)]).await;
    other.send(Batch { released: &[(run, at(1))], erased: &[run], ..other.batch(0, &[]) }).await.unwrap();
    assert_eq!(other.store.owned(other.claimant(0)).await.unwrap(), []);
    owner.commit(&[append(run, 1)]).await;
    assert_eq!(other.location(run).await, Some(Location::Owned(owner.lease)));
    assert_eq!(other.log(run).await, [0, 1]);
}

async fn one_of_racing_claims_wins(database: &impl Backend) {
    let nodes = Node::rivals(database).await;
    for placement in [parked(None, &[]), SETTLED].into_iter().cycle().take(40) {
        let [run] = ids();
        nodes[0].commit(&[moved(run, 0, placement)]).await;
        let claims =
            race(&nodes, |node| async move { (node.lease, node.claim(run, ClaimScope::Any).await) }).await;
        let Some(Location::Owned(winner)) = nodes[0].location(run).await else { panic!("nobody won") };
        for (lease, claim) in claims {
            match claim {
                Claim::Won => assert_eq!(lease, winner),
                claim => {
                    assert!(lease != winner && matches!(claim, Claim::OwnedBy(owner, _) if owner == winner))
                }
            }
        }
    }
}
