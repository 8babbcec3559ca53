//! Bulk jobs.

use super::*;

on_stores!([postgres, sqlite, memory]: a_job_changes_by_compare_and_set_and_expires_with_its_pages);

async fn a_job_changes_by_compare_and_set_and_expires_with_its_pages(database: &impl Backend) {
    let (store, id, at) = (database.open().await, Uuid::from_u128(7), Time::from_micros);
    let row = |version, stage| {
        let expires_at = (stage != JobStage::Running).then(|| at(10));
        JobRow { id, workspace: DEFAULT, version, stage, expires_at, body: vec![0, version as u8] }
    };
    let page = |kind, until| JobPage { kind, until, body: vec![255, until as u8] };
    let pages = async |kind, after| store.job_pages(id, kind, after, 9).await.unwrap();
    let put =
        async |version, stage, page: JobPage| store.put_job(&row(version, stage), Some(&page)).await.unwrap();

    assert!(!put(2, JobStage::Draft, page(PageKind::Items, 1)).await);
    assert!(put(1, JobStage::Draft, page(PageKind::Items, 2)).await);
    assert!(!put(1, JobStage::Draft, page(PageKind::Items, 3)).await);
    assert_eq!(store.jobs(DEFAULT, Uuid::max(), 9).await.unwrap(), []);
    assert!(put(2, JobStage::Running, page(PageKind::Items, 4)).await);
    assert!(!put(2, JobStage::Ended, page(PageKind::Items, 5)).await);
    assert_eq!(pages(PageKind::Items, 1).await, [page(PageKind::Items, 2), page(PageKind::Items, 4)]);
    assert_eq!(pages(PageKind::Items, 2).await, [page(PageKind::Items, 4)]);
    assert_eq!(store.running_jobs().await.unwrap(), [row(2, JobStage::Running)]);
    assert_eq!(store.jobs(WorkspaceId(5), Uuid::max(), 9).await.unwrap(), []);
    assert_eq!(store.erase_jobs(at(99), 9).await.unwrap(), 0);

    assert!(put(3, JobStage::Ended, page(PageKind::Refusals, 4)).await);
    assert_eq!((pages(PageKind::Items, 0).await.len(), pages(PageKind::Refusals, 0).await.len()), (0, 1));
    assert_eq!(store.jobs(DEFAULT, Uuid::max(), 9).await.unwrap(), [row(3, JobStage::Ended)]);
    assert_eq!(
        [store.erase_jobs(at(9), 9).await.unwrap(), store.erase_jobs(at(10), 9).await.unwrap()],
        [0, 1]
    );
    assert_eq!((store.job(id).await.unwrap(), pages(PageKind::Refusals, 0).await), (None, vec![]));
}
