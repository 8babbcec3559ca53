//! The requests of bulk jobs.

use super::case::{Trial, action, case, yaml};
use crate::{
    engine::{Input, Matched, Request, RequestKey},
    model::{Code, Time},
};

const CHANGED: Option<Code> = Some(Code::NoLongerMatches);

impl Trial {
    /// As a job would that found the run at `at`. Each such time stands for one job.
    fn ask_matched(&mut self, filter: &str, at: Time, request: &str) -> Option<Code> {
        let key = Some(RequestKey { key: at.to_string(), digest: String::new() });
        let matched = Some(Box::new(Matched { filter: yaml(filter), at }));
        let request =
            Request { action: action(request), by: "op".into(), key, if_seq: None, move_to: None, matched };
        self.sandbox.feed(Input::Request(request)).err().map(|refusal| refusal.code)
    }
}

fn gates() -> Trial {
    case("pipeline: [{task: first, name: Pause}, {task: second, name: Pause, depends: first}]").start()
}

#[test]
fn a_resume_releases_only_the_wait_that_matched() {
    let trial = gates();
    let before = trial.sandbox.now();
    let mut trial = trial.after("1s").ask("resume");
    let (resume, since) = ("bulk-resume {task: second}", trial.sandbox.now());
    assert_eq!(trial.ask_matched("{status: blocked}", before, resume), CHANGED);
    assert_eq!(trial.ask_matched("{task: first}", since, resume), CHANGED);
    assert_eq!(trial.ask_matched("{task: second}", since, resume), None);
    trial.tasks("second=success");
}

#[test]
fn a_repeat_is_accepted_though_the_run_no_longer_matches() {
    let mut trial = gates();
    let at = trial.sandbox.now();
    assert_eq!(trial.ask_matched("{status: blocked}", at, "cancel"), None);
    let mut trial = trial.after("1s").crash();
    assert_eq!(trial.ask_matched("{status: blocked}", at, "cancel"), None);
    let later = trial.sandbox.now();
    assert_eq!(trial.ask_matched("{status: blocked}", later, "cancel"), CHANGED);
    assert_eq!(trial.ask_matched("{status: cancelled}", later, "cancel"), Some(Code::RunEnded));
}

#[test]
fn a_retry_leaves_a_newer_ending_alone() {
    let trial = gates().ask("cancel");
    let at = trial.sandbox.now();
    let mut trial = trial.after("1s").ask("retry").ask("cancel");
    assert_eq!(trial.ask_matched("{status: cancelled}", at, "retry"), CHANGED);
}
