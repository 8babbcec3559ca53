//! The gRPC services.

mod health;
mod orchestrator;
mod peers;
mod workers;

use std::io;

use axum::Router;
use tonic::{
    Request, Status,
    service::{Interceptor, Routes, interceptor::InterceptedService},
};
use tonic_health::pb::health_server::HealthServer;

use super::bearer;
use crate::{
    model::{Code, Result, proto},
    service::{Caller, Service},
};

pub fn router(service: &Service) -> io::Result<Router> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (v1, v1alpha) = (reflection().build_v1(), reflection().build_v1alpha());
    let gate = || Gate(service.clone());
    let routes = Routes::new(HealthServer::new(health::Health(service.clone())))
        .add_service(InterceptedService::new(orchestrator::server(service), gate()))
        .add_service(InterceptedService::new(workers::server(service), gate()))
        .add_service(peers::server(service))
        .add_service(InterceptedService::new(v1.map_err(io::Error::other)?, gate()))
        .add_service(InterceptedService::new(v1alpha.map_err(io::Error::other)?, gate()));
    Ok(routes.prepare().into_axum_router())
}

/// Authenticates a call before any of its messages is read.
#[derive(Clone)]
struct Gate(Service);

impl Interceptor for Gate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let token = request.metadata().get("authorization").and_then(|header| bearer(header.as_bytes()));
        let caller = self.0.authenticate(token)?;
        request.extensions_mut().insert(caller);
        Ok(request)
    }
}

/// Who passed the [`Gate`], and what they sent.
fn admitted<T>(request: Request<T>) -> Result<(Caller, T)> {
    let (_, mut extensions, message) = request.into_parts();
    let caller =
        extensions.remove().ok_or_else(|| Code::Internal.because("the call was not authenticated"))?;
    Ok((caller, message))
}
