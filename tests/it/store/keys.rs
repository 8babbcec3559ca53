//! Idempotency keys and business keys.

use KeyUse::{Pass, Release, Take};

use super::*;

on_stores!([postgres, sqlite, memory]:
    a_write_takes_all_its_keys_or_none,
    the_earlier_of_two_writes_in_a_batch_wins,
    a_key_is_any_bytes,
    only_its_holder_releases_a_key,
    a_retried_run_takes_its_key_again,
    a_passed_key_must_be_free_and_stays_free,
    each_contended_key_has_one_winner,
);

impl Node {
    async fn holders(&self, idempotency: &str, business: &str) -> [Option<RunId>; 2] {
        [
            self.store.key_holder(UniqueKey::Idempotency(idempotency.as_bytes())).await.unwrap(),
            self.store.key_holder(UniqueKey::Business(business.as_bytes())).await.unwrap(),
        ]
    }
}

fn start_with(run: RunId, idempotency: &str, business: &str) -> Write {
    keyed(start(run), Some(idempotency), Some((business, Take)))
}

async fn a_write_takes_all_its_keys_or_none(database: &impl Backend) {
    let node = Node::open(database).await;
    let [holder, repeat, rival, other] = ids();
    node.commit(&[start_with(holder, "i", "b")]).await;
    let writes = [start_with(repeat, "i", "b2"), start_with(rival, "i2", "b"), start_with(other, "b", "i")];
    assert_eq!(node.refused(&writes).await, [repeat, rival]);
    assert_eq!(node.holders("i", "b").await, [Some(holder); 2]);
    assert_eq!(node.holders("i2", "b2").await, [None; 2]);
    assert_eq!(node.holders("b", "i").await, [Some(other); 2]);
    assert_eq!((node.location(repeat).await, node.location(rival).await), (None, None));
    // A refused start left no log behind.
    node.commit(&[start(repeat)]).await;
}

async fn the_earlier_of_two_writes_in_a_batch_wins(database: &impl Backend) {
    let node = Node::open(database).await;
    let [a, b, c, d] = ids();
    let once = |run| keyed(start(run), Some("once"), None);
    let writes = [start_with(b, "i1", "b"), start_with(a, "i2", "b"), once(c), once(d)];
    assert_eq!(node.refused(&writes).await, [a, d]);
    assert_eq!(node.holders("once", "b").await, [Some(c), Some(b)]);
}

async fn a_key_is_any_bytes(database: &impl Backend) {
    let node = Node::open(database).await;
    let long: String = (0..4000).map(|_| fastrand::alphanumeric()).collect();
    for key in ["", "\0", "a\0b", "a\0c", "'; --", &long] {
        let [run] = ids();
        node.commit(&[start_with(run, key, key)]).await;
        assert_eq!(node.holders(key, key).await, [Some(run); 2]);
    }
}

async fn only_its_holder_releases_a_key(database: &impl Backend) {
    let node = Node::open(database).await;
    let [holder, plain] = ids();
    node.commit(&[start_with(holder, "i", "b"), keyed(start(plain), None, Some(("p", Take)))]).await;
    let release = |run, position, key| keyed(append(run, position), None, Some((key, Release)));
    node.commit(&[release(holder, 1, "p"), release(plain, 1, "b")]).await;
    assert_eq!(node.holders("i", "b").await, [Some(holder); 2]);
    assert_eq!(node.holders("i", "p").await, [Some(holder), Some(plain)]);

    assert_eq!(node.refused(&[Write { basis: vec![7], ..release(holder, 2, "b") }]).await, [holder]);
    assert_eq!(node.holders("i", "b").await, [Some(holder); 2]);

    node.commit(&[release(holder, 2, "b"), release(plain, 2, "p")]).await;
    assert_eq!(node.holders("i", "b").await, [Some(holder), None]);
    assert_eq!(node.holders("i", "p").await, [Some(holder), None]);
}

async fn a_retried_run_takes_its_key_again(database: &impl Backend) {
    let node = Node::open(database).await;
    let [retried, newer] = ids();
    let end = |run| keyed(moved(run, 1, SETTLED), None, Some(("b", Release)));
    let retry = |position| keyed(moved(retried, position, Placement::Owned), None, Some(("b", Take)));
    node.commit(&[start_with(retried, "i", "b")]).await;
    node.commit(&[end(retried)]).await;
    node.commit(&[start_with(newer, "i2", "b")]).await;

    assert_eq!(node.claim(retried, ClaimScope::Any).await, Claim::Won);
    assert_eq!(node.refused(&[retry(2)]).await, [retried]);
    assert_eq!(node.log(retried).await, [0, 1]);
    node.commit(&[end(newer)]).await;
    node.commit(&[retry(2)]).await;
    node.commit(&[retry(3)]).await;
    assert_eq!(node.holders("i", "b").await, [Some(retried); 2]);
}

async fn a_passed_key_must_be_free_and_stays_free(database: &impl Backend) {
    let node = Node::open(database).await;
    let [first, second, beaten, holder, late] = ids();
    let pass = |run, idempotency| keyed(moved(run, 0, SETTLED), idempotency, Some(("b", Pass)));
    node.commit(&[pass(first, Some("i")), pass(second, None)]).await;
    assert_eq!(node.holders("i", "b").await, [Some(first), None]);
    assert_eq!(node.refused(&[start_with(holder, "i2", "b"), pass(beaten, None)]).await, [beaten]);
    assert_eq!(node.refused(&[pass(late, Some("i3"))]).await, [late]);
    assert_eq!(node.holders("i3", "b").await, [None, Some(holder)]);
}

async fn each_contended_key_has_one_winner(database: &impl Backend) {
    let nodes = Node::rivals(database).await;
    for round in 0..10 {
        let winners = race(&nodes, |node| async move {
            let mut keys: Vec<String> = (0..50).map(|index| format!("{round}/{index}")).collect();
            fastrand::shuffle(&mut keys);
            let writes: Vec<Write> = keys.iter().map(|key| start_with(RunId::generate(), key, key)).collect();
            let refused = node.refused(&writes).await;
            let runs = writes.iter().map(|write| write.run);
            keys.into_iter().zip(runs).filter(|(_, run)| !refused.contains(run)).collect::<Vec<_>>()
        });
        let winners = winners.await.concat();
        assert_eq!(winners.len(), 50);
        for (key, run) in winners {
            assert_eq!(nodes[0].holders(&key, &key).await, [Some(run); 2]);
        }
    }
}
