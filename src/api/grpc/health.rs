//! `grpc.health.v1`, which says what `/readyz` says.

use std::time::Duration;

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus, health_server,
};

use crate::{
    model::proto::{orchestrator_server, workers_server},
    service::Service,
};

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Health(pub Service);

impl Health {
    fn status(&self, service: &str) -> ServingStatus {
        match service {
            "" | orchestrator_server::SERVICE_NAME | workers_server::SERVICE_NAME => {
                if self.0.is_ready() {
                    ServingStatus::Serving
                } else {
                    ServingStatus::NotServing
                }
            }
            _ => ServingStatus::ServiceUnknown,
        }
    }
}

#[tonic::async_trait]
impl health_server::Health for Health {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match self.status(&request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("there is no such service")),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let watch = (self.clone(), request.into_inner().service, None);
        let changes = stream::unfold(watch, |(health, service, last)| async move {
            loop {
                let status = health.status(&service);
                if last != Some(status) {
                    return Some((
                        Ok(HealthCheckResponse { status: status.into() }),
                        (health, service, Some(status)),
                    ));
                }
                tokio::time::sleep(WATCH_INTERVAL).await;
            }
        });
        Ok(Response::new(changes.boxed()))
    }
}
