//! Runs a test once for each seed. `WEIR_SEEDS=7` or `WEIR_SEEDS=0..1000000` picks other seeds.

use std::{
    env,
    ops::Range,
    panic::{RefUnwindSafe, catch_unwind},
    thread,
};

use fastrand::Rng;

/// Enough to tell one fault from several.
const FAILURES_PER_THREAD: usize = 3;

pub fn for_each(count: u64, test: impl Fn(Rng) + Sync + RefUnwindSafe) {
    let seeds = env::var("WEIR_SEEDS").map_or(0..count, |text| range(&text));
    let threads = thread::available_parallelism().unwrap().get();
    let failures_from = |first| -> Vec<u64> {
        let share = seeds.clone().skip(first).step_by(threads);
        let fails = |&seed: &u64| catch_unwind(|| test(Rng::with_seed(seed))).is_err();
        share
            .filter(fails)
            .inspect(|seed| eprintln!("that was seed {seed}"))
            .take(FAILURES_PER_THREAD)
            .collect()
    };
    let failed: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || failures_from(first))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "the seeds {failed:?} fail; set WEIR_SEEDS to one of them to replay it");
}

fn range(text: &str) -> Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("WEIR_SEEDS is a seed, or a range such as 0..1000");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(text)..number(text) + 1,
    }
}

pub trait Chance {
    fn one_in(&mut self, odds: u32) -> bool;
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T;
}

impl Chance for Rng {
    fn one_in(&mut self, odds: u32) -> bool {
        self.u32(..odds) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }
}
