//! Holds.

use super::{
    Hold, HoldPipelineResponse, HoldRunRequest,
    fields::*,
    requests::{read_options, read_run, write_options, write_run},
};
use crate::model::{self, Error, HoldRequest, Options, PipelineHold, Result, RunRef};

impl From<model::Hold> for Hold {
    fn from(model::Hold { since, by, reason }: model::Hold) -> Self {
        Self { since: Some(since.into()), by: write_name(&by), reason }
    }
}

impl TryFrom<Hold> for model::Hold {
    type Error = Error;

    fn try_from(Hold { since, by, reason }: Hold) -> Result<Self> {
        Ok(Self { since: required("since", since)?.into(), by: by.into(), reason })
    }
}

impl From<PipelineHold> for HoldPipelineResponse {
    fn from(PipelineHold { name, hold }: PipelineHold) -> Self {
        Self { name: write_name(&name), hold: hold.map(Into::into) }
    }
}

impl TryFrom<HoldPipelineResponse> for PipelineHold {
    type Error = Error;

    fn try_from(HoldPipelineResponse { name, hold }: HoldPipelineResponse) -> Result<Self> {
        Ok(Self { name: name.into(), hold: hold.map(TryInto::try_into).transpose()? })
    }
}

impl From<(RunRef, HoldRequest, Options)> for HoldRunRequest {
    fn from((run, HoldRequest { reason }, options): (RunRef, HoldRequest, Options)) -> Self {
        let (id, by_key) = write_run(run);
        let (wait, idempotency_key, if_seq) = write_options(options);
        Self { id, by_key, wait, idempotency_key, if_seq, reason }
    }
}

impl TryFrom<HoldRunRequest> for (RunRef, HoldRequest, Options) {
    type Error = Error;

    fn try_from(
        HoldRunRequest { id, by_key, wait, idempotency_key, if_seq, reason }: HoldRunRequest,
    ) -> Result<Self> {
        Ok((read_run(&id, by_key)?, HoldRequest { reason }, read_options(wait, idempotency_key, if_seq)?))
    }
}
