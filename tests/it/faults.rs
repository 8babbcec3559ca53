//! Ordinary faults harm no healthy run. These need real processes, sockets and databases.

mod damage;
mod isolation;
mod outages;
mod peers;
mod secret_key;
mod unsent;

use axum::Json;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::{
    mock::Mock,
    rest::{Rest, column},
    server::Server,
    until_some,
};

const ORDER: &str = "{name: order, pipeline: [{task: charge, name: Charge, compensate: Refund}]}";
/// Ends at once, and calls nothing.
const TRIFLE: &str = "{name: trifle, pipeline: [{task: only, name: Set}]}";

/// The webhooks `Charge` and `Refund`, which hold their answers back until the bank opens.
struct Bank {
    mock: Mock,
    open: CancellationToken,
}

impl Bank {
    async fn closed(server: &Rest) -> Self {
        let open = CancellationToken::new();
        let opening = open.clone();
        let mock = Mock::start(move |_| {
            let opened = opening.clone().cancelled_owned();
            async {
                opened.await;
                Json(json!({"status": "success"}))
            }
        })
        .await;
        for name in ["Charge", "Refund"] {
            server
                .put(&format!("/components/{name}"), json!({"url": mock.url(), "timeout": "1h"}))
                .await
                .ok();
        }
        Self { mock, open }
    }

    async fn opened(server: &Rest) -> Self {
        let bank = Self::closed(server).await;
        bank.open.cancel();
        bank
    }

    /// The component of each call so far.
    fn calls(&self) -> Value {
        column(self.mock.received().iter().map(|call| &call.body), "component")
    }

    /// Opens, and checks that so many orders succeed with one charge each and no refund.
    async fn charges_once(&self, server: &Rest, orders: usize) {
        self.open.cancel();
        let runs = server.until_ended("pipeline=order", orders).await;
        assert_eq!(column(&runs, "error"), json!(vec![Value::Null; orders]));
        assert_eq!(self.calls(), json!(vec!["Charge"; orders]));
    }
}

async fn place_orders(server: &Rest, count: usize) {
    server.publish(ORDER).await;
    for _ in 0..count {
        server.begin("order", json!({})).await;
    }
}

/// Waits until a server, which must stay up, gives this as the reason why it is not ready, and logs it.
async fn until_unready(server: &mut Server, reason: &str) {
    until_some(&format!("/readyz and the log to say {reason:?}"), async || {
        assert_eq!(server.process.exit_status(), None, "the server has exited");
        let reply = server.request("GET", "/readyz").try_send().await.ok()?;
        let is_given = reply.status == 503 && reply.body["detail"].as_str()?.contains(reason);
        (is_given && server.process.log().contains(reason)).then_some(())
    })
    .await;
}
