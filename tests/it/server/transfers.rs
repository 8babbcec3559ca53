//! The money transfer example, with an unreliable bank and a server that keeps dying.

#[allow(dead_code, reason = "its main is not called")]
#[path = "../../../examples/bank_worker.rs"]
mod bank_worker;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bank_worker::{Bank, Entry, Side};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use weir::client::worker::{Component, Context, Halt};

use crate::support::{
    database::{Database, on_both_stores},
    rest::Rest,
    server::Server,
    until,
    worker::Crew,
};

on_both_stores!(no_money_is_made_or_lost);

const TRANSFERS: usize = 500;
const ACCOUNTS: usize = 40;
const OPENING_BALANCE: u64 = 50_000;
const KILLS: usize = 4;

/// Fails one call in five, half of them after the money has moved.
fn unreliable(bank: &Bank, name: &str, side: Side, calls: &Arc<AtomicUsize>) -> Component {
    let (bank, calls) = (bank.clone(), calls.clone());
    Component::new(name, move |entry: Entry, context: Context| {
        let book = || bank.book(context.task().idempotency_key, side, &entry);
        std::future::ready(match calls.fetch_add(1, Ordering::Relaxed) % 10 {
            3 => Err(Halt::fail("down", "the bank is closed")),
            7 => Err(Halt::fail("cut_off", format!("the answer {:?} was lost", book()))),
            _ => Ok(book()),
        })
    })
}

/// Some are for more than the bank holds, some are reviewed, and some go to an account that does not exist.
fn orders() -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(1);
    let order = |number| {
        let cents =
            if number % 25 == 0 { OPENING_BALANCE * ACCOUNTS as u64 + 1 } else { random.u64(1..25_000) };
        let (payer, payee) = (random.usize(..ACCOUNTS), random.usize(..ACCOUNTS + 4));
        json!({"payer": format!("a{payer}"), "payee": format!("a{payee}"), "cents": cents})
    };
    (0..TRANSFERS).map(order).collect()
}

async fn no_money_is_made_or_lost(database: &Database) {
    let mut server = Server::start_with(database, &[("WEIR_WORKER_GRACE", "1s")]).await;
    server.publish(include_str!("../../../examples/pipelines/transfer.yaml")).await;
    let (bank, calls, orders) = (Bank::open(ACCOUNTS, OPENING_BALANCE), Arc::default(), orders());
    let sides = [("bank/Withdraw", Side::Withdraw), ("bank/Deposit", Side::Deposit)];
    let _worker = Crew::serving(&[&server], sides.map(|(name, side)| unreliable(&bank, name, side, &calls)));

    let front_door = [Rest::clone(&server)];
    let load = stream::iter(orders.iter().enumerate()).for_each_concurrent(32, async |(number, order)| {
        let key = number.to_string();
        Rest::insist(&front_door, &key, &json!({"pipeline": "transfer", "key": key, "input": order})).await;
    });
    let crashes = async {
        // There are more calls than transfers, so the last kill too comes with work under way.
        for kill in 1..=KILLS {
            until("more calls", async || calls.load(Ordering::Relaxed) >= kill * TRANSFERS / KILLS).await;
            server.restart().await;
        }
    };
    tokio::join!(load, crashes);

    let runs = server.until_ended("pipeline=transfer", TRANSFERS).await;
    assert_eq!(server.list("/runs?limit=1000").await.len(), TRANSFERS);
    let mut endings = BTreeMap::<_, usize>::new();
    let mut expected: BTreeMap<_, _> =
        bank.balances().into_keys().map(|account| (account, OPENING_BALANCE)).collect();
    for run in &runs {
        *endings.entry((run["state"].as_str().unwrap(), run["status"].as_str().unwrap())).or_default() += 1;
        let order = &orders[run["key"].as_str().unwrap().parse::<usize>().unwrap()];
        if run["state"] == "paid" {
            let cents = order["cents"].as_i64().unwrap();
            for (account, change) in [(&order["payer"], -cents), (&order["payee"], cents)] {
                let balance = expected.get_mut(account.as_str().unwrap()).unwrap();
                *balance = balance.wrapping_add_signed(change);
            }
        }
    }
    let end_nodes = [("declined", "failure"), ("paid", "success"), ("refunded", "failure")];
    assert!(endings.keys().eq(&end_nodes), "{endings:?}");
    assert_eq!(bank.balances().values().sum::<u64>(), OPENING_BALANCE * ACCOUNTS as u64);
    assert_eq!(bank.balances(), expected);
}
