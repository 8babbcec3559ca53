//! Lists of runs.

use super::*;

on_stores!([postgres, sqlite, memory]:
    pages_add_up_to_exactly_the_matching_runs,
    a_rare_match_gives_short_pages_unless_an_index_finds_it,
    a_run_that_moves_between_tables_is_always_listed_once,
);

fn listed(run: RunId, row: Row) -> Write {
    Write { row: Some(Row { summary: run.0.as_bytes().to_vec(), ..row }), ..append(run, 0) }
}

/// The runs of each page, to the end.
async fn pages(node: &Node, mut scan: Scan) -> Vec<Vec<RunId>> {
    let mut pages = Vec::new();
    loop {
        let page = node.store.scan(&scan).await.unwrap();
        assert!(page.rows.len() <= scan.limit);
        assert!(page.rows.iter().all(|(run, summary)| summary == run.0.as_bytes()));
        pages.push(page.rows.into_iter().map(|(run, _)| run).collect());
        let Some(next) = page.next else { return pages };
        assert!(scan.before.is_none_or(|before| next < before));
        scan.before = Some(next);
    }
}

fn matches(scan: &Scan, run: RunId, row: &Row) -> bool {
    scan.pipeline.as_ref().is_none_or(|pipeline| row.pipeline == pipeline.as_str())
        && (scan.key.is_none() || row.key == scan.key)
        && scan.status.is_none_or(|status| row.status == status)
        && !(scan.unsettled_only && row.placement == SETTLED)
        && scan.before.is_none_or(|before| run < before)
        && scan.from.is_none_or(|from| run >= from)
}

async fn pages_add_up_to_exactly_the_matching_runs(database: &impl Backend) {
    use RunStatus::{Blocked, Failure, Running, Success};
    let node = Node::open(database).await;
    let mut random = fastrand::Rng::with_seed(1);
    let keys = [None, Some("A-17".to_owned()), Some("A\0B".to_owned())];
    let runs: [RunId; 200] = ids();
    let rows = runs.map(|_| {
        let status = random.choice([Running, Blocked, Success, Failure]).unwrap();
        let placement = if status.has_ended() && random.u8(..4) > 0 { SETTLED } else { Placement::Owned };
        let pipeline = random.choice(["order", "refund"]).unwrap().into();
        Row { pipeline, key: random.choice(&keys).unwrap().clone(), status, ..row(placement) }
    });
    node.commit(&runs.iter().zip(&rows).map(|(&run, row)| listed(run, row.clone())).collect::<Vec<_>>())
        .await;

    for _ in 0..200 {
        let scan = Scan {
            workspace: DEFAULT,
            pipeline: random.choice([None, None, Some("order"), Some("no\0ne")]).unwrap().map(Into::into),
            key: random.choice(&keys).unwrap().clone().filter(|_| random.bool()),
            status: random.choice([None, None, Some(Blocked), Some(Success), Some(Failure)]).unwrap(),
            unsettled_only: random.u8(..4) == 0,
            before: random.choice(&runs[100..]).copied().filter(|_| random.bool()),
            from: random.choice(&runs[..110]).copied().filter(|_| random.bool()),
            limit: random.choice([3, 20, usize::MAX]).unwrap(),
        };
        let matching = runs.iter().zip(&rows).rev().filter(|&(&run, row)| matches(&scan, run, row));
        let expected: Vec<RunId> = matching.map(|(&run, _)| run).collect();
        let pages = pages(&node, scan.clone()).await;
        assert_eq!(pages.concat(), expected, "{scan:?}");
        assert_eq!(pages.len(), expected.len().div_ceil(scan.limit).max(1), "{scan:?}");
    }
}

async fn a_rare_match_gives_short_pages_unless_an_index_finds_it(database: &impl Backend) {
    let node = Node::open(database).await;
    let [failed, blocked] = ids();
    let crowd = |placement: Placement| -> Vec<Write> {
        many_ids(5000).into_iter().map(|run| listed(run, row(placement.clone()))).collect()
    };
    let rare = |status, placement| Row {
        pipeline: "rare".into(),
        key: Some("A-17".into()),
        status,
        ..row(placement)
    };
    node.commit(&[
        listed(failed, rare(RunStatus::Failure, SETTLED)),
        listed(blocked, rare(RunStatus::Blocked, Placement::Owned)),
    ])
    .await;
    node.commit(&crowd(SETTLED)).await;

    let scan = Scan::of(DEFAULT, 2);
    let by_pipeline = Scan { pipeline: Some("rare".into()), ..scan.clone() };
    let by_key = Scan { key: Some("A-17".into()), ..scan.clone() };
    assert_eq!(pages(&node, by_pipeline.clone()).await, [[blocked, failed]]);
    assert_eq!(pages(&node, Scan { status: Some(RunStatus::Failure), ..scan }).await, [[failed]]);

    node.commit(&crowd(Placement::Owned)).await;
    assert_eq!(pages(&node, by_key).await, [[blocked, failed]]);
    assert_eq!(pages(&node, by_pipeline).await, [vec![], vec![], vec![blocked, failed]]);
}

async fn a_run_that_moves_between_tables_is_always_listed_once(database: &impl Backend) {
    let node = Node::open(database).await;
    let [run] = ids();
    node.commit(&[start(run)]).await;
    let moving = async {
        for position in 1..50 {
            node.commit(&[moved(run, position, SETTLED)]).await;
            assert_eq!(node.claim(run, ClaimScope::Any).await, Claim::Won);
        }
    };
    let looking = async {
        for _ in 0..100 {
            assert_eq!(node.store.scan(&Scan::of(DEFAULT, 9)).await.unwrap().rows.len(), 1);
            assert!(node.location(run).await.is_some());
        }
    };
    tokio::join!(moving, looking);
}
