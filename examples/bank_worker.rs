//! A small bank that keeps balances in memory, for `examples/pipelines/transfer.yaml`.
//!
//! ```text
//! weir serve --pipelines examples/pipelines
//! cargo run --example bank_worker -- http://127.0.0.1:8470
//! curl 'localhost:8470/runs?wait=5s' \
//!   -d '{"pipeline": "transfer", "input": {"payer": "a1", "payee": "a2", "cents": 2500}}'
//! ```
//!
//! It opens the accounts `a0` to `a9` with 1,000.00 each. Try a payee that does not exist, more than the
//! payer has, or 200.00 and up, which the bank holds for a review.

use std::{
    collections::{BTreeMap, HashMap},
    env,
    error::Error,
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use weir::client::{
    Credentials,
    worker::{Component, Context, Worker, shutdown_signal},
};

const REVIEWED_FROM: u64 = 20_000;

#[derive(Deserialize)]
pub struct Entry {
    account: String,
    cents: u64,
}

#[derive(Clone, Copy)]
pub enum Side {
    Withdraw,
    Deposit,
}

/// The verdict that the flow routes by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Booked,
    Declined,
    Pending,
}

/// Clones share the books.
#[derive(Clone)]
pub struct Bank(Arc<Mutex<Books>>);

struct Books {
    balances: BTreeMap<String, u64>,
    /// By idempotency key. A real bank writes this and the balance in one transaction.
    answers: HashMap<Uuid, Answer>,
}

impl Bank {
    pub fn open(accounts: usize, cents: u64) -> Self {
        let balances = (0..accounts).map(|number| (format!("a{number}"), cents)).collect();
        Self(Arc::new(Mutex::new(Books { balances, answers: HashMap::new() })))
    }

    pub fn balances(&self) -> BTreeMap<String, u64> {
        self.0.lock().balances.clone()
    }

    /// weir may ask again after a crash, a failure or a pending answer, always with the same key.
    /// So money moves once for each key, and a final answer never changes.
    pub fn book(&self, key: Uuid, side: Side, entry: &Entry) -> Answer {
        let mut books = self.0.lock();
        let answer = match books.answers.get(&key).copied() {
            None if entry.cents >= REVIEWED_FROM => Answer::Pending,
            None | Some(Answer::Pending) => {
                books.apply(side, entry).map_or(Answer::Declined, |()| Answer::Booked)
            }
            Some(settled) => settled,
        };
        books.answers.insert(key, answer);
        answer
    }

    fn component(&self, name: &str, side: Side) -> Component {
        let bank = self.clone();
        Component::new(name, move |entry: Entry, context: Context| {
            let answer = bank.book(context.task().idempotency_key, side, &entry);
            tracing::info!(task = context.task().task, ?answer, balances = ?bank.balances());
            async move { Ok(answer) }
        })
    }
}

impl Books {
    fn apply(&mut self, side: Side, entry: &Entry) -> Option<()> {
        let balance = self.balances.get_mut(&entry.account)?;
        *balance = match side {
            Side::Withdraw => balance.checked_sub(entry.cents)?,
            Side::Deposit => balance.checked_add(entry.cents)?,
        };
        Some(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt::init();
    let bank = Bank::open(10, 100_000);
    let worker = Worker::new(env::args().skip(1))
        .credentials(Credentials::from_env()?)
        .serve(bank.component("bank/Withdraw", Side::Withdraw).description("Takes cents from an account"))
        .serve(bank.component("bank/Deposit", Side::Deposit).description("Adds cents to an account"));
    Ok(worker.run(shutdown_signal()?).await?)
}
