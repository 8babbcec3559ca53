//! Bulk jobs.

use super::{
    fields::*,
    requests::{read_paging, write_paging},
    *,
};
use crate::model::{self, Error, Job, JobPreview, JobRefusal, Paging, Result, open_enum::OpenEnum};

impl From<Job> for BulkJob {
    fn from(job: Job) -> Self {
        Self {
            id: job.id.to_string(),
            action: write_name(&job.action),
            filter: Some(job.filter.into()),
            rate: write_text(job.rate),
            status: job.status.to_string(),
            total: job.total,
            done: job.done,
            refused: job.refused,
            by: write_name(&job.by),
            created_at: Some(job.created_at.into()),
            finished_at: job.finished_at.map(Into::into),
        }
    }
}

impl TryFrom<BulkJob> for Job {
    type Error = Error;

    fn try_from(job: BulkJob) -> Result<Self> {
        Ok(Self {
            id: parse("id", &job.id)?,
            action: job.action.into(),
            filter: job.filter.and_then(|filter| model::RunFilter::try_from(filter).ok()).unwrap_or_default(),
            rate: parse_optional("rate", job.rate)?,
            status: OpenEnum::from_reply(&job.status),
            total: job.total,
            done: job.done,
            refused: job.refused,
            by: job.by.into(),
            created_at: required("created_at", job.created_at)?.into(),
            finished_at: job.finished_at.map(Into::into),
        })
    }
}

impl From<JobPreview> for PreviewBulkJobResponse {
    fn from(JobPreview { total, refused }: JobPreview) -> Self {
        Self { total, refused }
    }
}

impl From<PreviewBulkJobResponse> for JobPreview {
    fn from(PreviewBulkJobResponse { total, refused }: PreviewBulkJobResponse) -> Self {
        Self { total, refused }
    }
}

impl From<JobRefusal> for BulkJobRefusal {
    fn from(JobRefusal { id, code, detail }: JobRefusal) -> Self {
        Self { id, code: code.to_string(), detail }
    }
}

impl TryFrom<BulkJobRefusal> for JobRefusal {
    type Error = Error;

    fn try_from(BulkJobRefusal { id, code, detail }: BulkJobRefusal) -> Result<Self> {
        Ok(Self { id, code: OpenEnum::from_reply(&code), detail })
    }
}

impl TryFrom<StartBulkJobRequest> for model::Bulk {
    type Error = Error;

    fn try_from(request: StartBulkJobRequest) -> Result<Self> {
        required("bulk", request.bulk)?.try_into()
    }
}

impl TryFrom<PreviewBulkJobRequest> for model::Bulk {
    type Error = Error;

    fn try_from(request: PreviewBulkJobRequest) -> Result<Self> {
        required("bulk", request.bulk)?.try_into()
    }
}

impl From<Paging> for ListBulkJobsRequest {
    fn from(paging: Paging) -> Self {
        let (limit, cursor) = write_paging(paging);
        Self { limit, cursor }
    }
}

impl From<ListBulkJobsRequest> for Paging {
    fn from(ListBulkJobsRequest { limit, cursor }: ListBulkJobsRequest) -> Self {
        read_paging(limit, cursor)
    }
}

impl From<(String, Paging)> for ListBulkJobRefusalsRequest {
    fn from((id, paging): (String, Paging)) -> Self {
        let (limit, cursor) = write_paging(paging);
        Self { id, limit, cursor }
    }
}

impl From<ListBulkJobRefusalsRequest> for (String, Paging) {
    fn from(ListBulkJobRefusalsRequest { id, limit, cursor }: ListBulkJobRefusalsRequest) -> Self {
        (id, read_paging(limit, cursor))
    }
}
