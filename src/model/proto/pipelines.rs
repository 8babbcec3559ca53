//! Published definitions.

use super::{fields::*, *};
use crate::model::{self, Error, Published, ReplyKind, Result};

impl From<model::Fault> for Fault {
    fn from(model::Fault { message, line, column }: model::Fault) -> Self {
        Self { message, line, column }
    }
}

impl From<Fault> for model::Fault {
    fn from(Fault { message, line, column }: Fault) -> Self {
        Self { message, line, column }
    }
}

impl From<(Published, ReplyKind)> for PublishPipelineResponse {
    fn from((published, kind): (Published, ReplyKind)) -> Self {
        Self {
            name: write_name(&published.name),
            version: published.version,
            warnings: convert_all(published.warnings),
            created: kind == ReplyKind::Created,
        }
    }
}

impl From<PublishPipelineResponse> for (Published, ReplyKind) {
    fn from(PublishPipelineResponse { name, version, warnings, created }: PublishPipelineResponse) -> Self {
        let kind = if created { ReplyKind::Created } else { ReplyKind::Done };
        (Published { name: name.into(), version, warnings: convert_all(warnings) }, kind)
    }
}

impl From<model::Pipeline> for Pipeline {
    fn from(
        model::Pipeline { name, version, description, created_at, by, owner, hold, source }: model::Pipeline,
    ) -> Self {
        let (by, owner) = (by.as_ref().map(write_name), owner.as_ref().map(write_name));
        Self {
            name: write_name(&name),
            version,
            description,
            created_at: Some(created_at.into()),
            by,
            owner,
            hold: hold.map(Into::into),
            source,
        }
    }
}

impl TryFrom<Pipeline> for model::Pipeline {
    type Error = Error;

    fn try_from(
        Pipeline { name, version, description, created_at, by, owner, hold, source }: Pipeline,
    ) -> Result<Self> {
        let created_at = required("created_at", created_at)?.into();
        Ok(Self {
            name: name.into(),
            version,
            description,
            created_at,
            by: by.map(Into::into),
            owner: owner.map(Into::into),
            hold: hold.map(TryInto::try_into).transpose()?,
            source,
        })
    }
}
