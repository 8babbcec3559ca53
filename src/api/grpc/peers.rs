//! `weir.internal.Peers`.

use futures_util::{StreamExt, stream::BoxStream};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Request, Response, Status, Streaming,
    service::{Interceptor, interceptor::InterceptedService},
};

use crate::{
    model::{
        Code, Result,
        proto::peers::{
            Envelope, LEASE_KEY,
            peers_server::{self, PeersServer},
        },
    },
    service::{Peer, Service},
};

pub fn server(service: &Service) -> InterceptedService<PeersServer<Peers>, PeerGate> {
    InterceptedService::new(
        PeersServer::new(Peers).max_decoding_message_size(usize::MAX),
        PeerGate(service.clone()),
    )
}

/// Authenticates a call before any of its messages is read.
#[derive(Clone)]
pub struct PeerGate(Service);

impl Interceptor for PeerGate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let lease = request.metadata().get(LEASE_KEY).and_then(|lease| lease.to_str().ok()?.parse().ok());
        let peer = self.0.authenticate_peer(lease)?;
        request.extensions_mut().insert(peer);
        Ok(request)
    }
}

fn admitted<T>(request: Request<T>) -> Result<(Peer, T)> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((
        extensions.remove().ok_or_else(|| Code::Internal.because("the call was not authenticated"))?,
        message,
    ))
}

pub struct Peers;

#[tonic::async_trait]
impl peers_server::Peers for Peers {
    type LendStream = BoxStream<'static, Result<Envelope, Status>>;

    async fn ask(&self, request: Request<Envelope>) -> Result<Response<Envelope>, Status> {
        let (peer, envelope) = admitted(request)?;
        Ok(Response::new(Envelope::of(&peer.ask(envelope.open_one()?).await)))
    }

    async fn lend(
        &self,
        request: Request<Streaming<Envelope>>,
    ) -> Result<Response<Self::LendStream>, Status> {
        let (peer, mut envelopes) = admitted(request)?;
        let (link, replies) = peer.lend();
        let reader = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(envelope)) = envelopes.next().await {
                match envelope.open() {
                    Ok(messages) => link.receive(messages),
                    Err(error) => return tracing::warn!(%error, "a link from another node is closed"),
                }
            }
        }));
        let keep_reading = move |envelope| {
            let _reader = &reader;
            Ok(envelope)
        };
        Ok(Response::new(Envelope::stream(replies).map(keep_reading).boxed()))
    }
}
