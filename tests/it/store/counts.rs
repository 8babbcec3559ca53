//! Counts of runs.

use std::{collections::BTreeMap, num::NonZeroU32};

use super::{postgres::Session, *};

on_stores!([postgres, sqlite, memory]: counts_follow_every_change_whenever_they_are_folded);

const DAY: i64 = 86_400_000_000;

pub fn id_at(time: Time, random: &mut fastrand::Rng) -> RunId {
    RunId(uuid::Uuid::from_u128(RunId::floor(time).0.as_u128() | random.u128(..1 << 80)))
}

/// Near each other, and near the start of every kind of period.
fn any_time(random: &mut fastrand::Rng) -> Time {
    let spread = random.choice([2_000_000, 200_000_000, DAY, 70 * DAY]).unwrap();
    Time::from_micros(640 * DAY + random.i64(-spread..spread))
}

fn indexed(run: RunId, position: i64, index: &Index) -> Write {
    let placement = if index.ended_at.is_some() { SETTLED } else { Placement::Owned };
    Write { row: Some(Row { index: index.clone(), ..row(placement) }), ..append(run, position) }
}

fn all_time() -> Counting {
    let (basis, grouping) = (Basis::Start, Grouping::EachClass);
    Counting { workspace: DEFAULT, basis, period: Time::ALL, step: None, grouping }
}

async fn compare(store: &dyn Store, runs: &BTreeMap<RunId, (i64, Index)>, random: &mut fastrand::Rng) {
    let classes = store.classes(DEFAULT).await.unwrap();
    let together = random.bool().then(|| vec![classes[0].0, classes[1].0]);
    let counting = Counting {
        basis: if random.bool() { Basis::Start } else { Basis::End },
        period: if random.u8(..4) == 0 { Time::ALL } else { any_time(random)..any_time(random) },
        step: NonZeroU32::new(random.choice([0, 15, 60, 7200, 86_400]).unwrap()),
        grouping: together.clone().map_or(Grouping::EachClass, Grouping::Together),
        ..all_time()
    };
    let mut expected = BTreeMap::<_, (u64, f64)>::new();
    for (_, index) in runs.values() {
        let class = classes.iter().find(|(_, body)| *body == index.class).unwrap().0;
        let time = if counting.basis == Basis::End { index.ended_at } else { Some(index.created_at) };
        if let Some(time) = time.filter(|time| counting.period.contains(time))
            && together.as_ref().is_none_or(|together| together.contains(&class))
        {
            let period = counting.step.map_or(Time::default(), |step| time.floor(step.get()));
            let (runs, seconds) = expected.entry((together.is_none().then_some(class), period)).or_default();
            *runs += 1;
            *seconds += index.ended_at.map_or(0.0, |end| end.since(index.created_at).as_secs_f64());
        }
    }
    let counted = store.count(&counting).await.unwrap();
    assert_eq!(counted.len(), expected.len(), "{counting:?}");
    for Counted { class, period, runs, seconds } in counted {
        let (expected_runs, expected_seconds) = expected[&(class, period)];
        assert!(runs == expected_runs && (seconds - expected_seconds).abs() < 0.001, "{counting:?}");
    }
}

async fn counts_follow_every_change_whenever_they_are_folded(database: &impl Backend) {
    let node = Node::open(database).await;
    let (mut random, mut runs) = (fastrand::Rng::with_seed(2), BTreeMap::<RunId, (i64, Index)>::new());
    for round in 0..8 {
        let mut writes = Vec::new();
        for (&run, (position, index)) in &mut runs {
            if random.u8(..5) == 0 {
                assert_eq!(node.claim(run, ClaimScope::Any).await, Claim::Won);
                index.class = vec![random.u8(..4)];
                index.ended_at = random.bool().then(|| any_time(&mut random).max(index.created_at));
                *position += 1;
                writes.push(indexed(run, *position, index));
            }
        }
        for class in 0..40 {
            let (created_at, terms) = (any_time(&mut random), vec!["red".to_owned()]);
            let ended_at = random.bool().then(|| any_time(&mut random).max(created_at));
            let (run, index) = (
                id_at(created_at, &mut random),
                Index { class: vec![class % 4], terms, created_at, ended_at },
            );
            writes.push(indexed(run, 0, &index));
            runs.insert(run, (0, index));
        }
        node.commit(&writes).await;
        let erased = runs.extract_if(.., |_, (_, index)| index.ended_at.is_some() && random.u8(..9) == 0);
        let erased: Vec<_> = erased.map(|(run, _)| run).collect();
        node.store.erase(Erase::Runs(&erased)).await.unwrap();
        if round % 3 == 1 {
            node.store.fold_counts().await.unwrap();
        }
        for _ in 0..25 {
            compare(&*node.store, &runs, &mut random).await;
        }
    }

    let red = Scan { term: Some("red".into()), ..Scan::of(DEFAULT, 1000) };
    assert_eq!(node.store.scan(&red).await.unwrap().rows.len(), runs.len());
    for (class, body) in node.store.classes(DEFAULT).await.unwrap() {
        let oldest = runs.iter().find(|(_, (_, index))| index.class == body && index.ended_at.is_none());
        assert_eq!(node.store.oldest(&[class]).await.unwrap()[0].0, *oldest.unwrap().0);
    }
}

#[tokio::test]
async fn a_transaction_that_outlasts_folds_is_counted_once() {
    let database = Database::postgres().await;
    let node = Node::open(&database).await;
    let total = async || node.store.count(&all_time()).await.unwrap().iter().map(|it| it.runs).sum::<u64>();
    let mut slow = Session::open(&database).await;
    slow.run("BEGIN; INSERT INTO weir_deltas VALUES (txid_current(), 0, 1, 5, NULL, 100, 0)").await;
    for run in many_ids(3) {
        node.commit(&[start(run)]).await;
        node.store.fold_counts().await.unwrap();
    }
    assert_eq!(total().await, 3);
    slow.run("COMMIT").await;
    assert_eq!(total().await, 103);
    node.store.fold_counts().await.unwrap();
    assert_eq!(total().await, 103);

    // As after a restore into a cluster that has had fewer transactions.
    slow.run("UPDATE weir_folds SET first_unseen = 1e12, other_unseen = '{}'").await;
    node.commit(&[start(many_ids(1)[0])]).await;
    assert_eq!(total().await, 104);
    node.store.fold_counts().await.unwrap();
    assert_eq!(total().await, 104);
}
