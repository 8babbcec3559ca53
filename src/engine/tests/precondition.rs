//! `if_seq`.

use super::case::{Trial, action, case};
use crate::{
    engine::{Input, Request},
    model::Code,
};

impl Trial {
    fn seq(&self) -> u64 {
        self.sandbox.run().history_len() as u64
    }

    fn ask_if(&mut self, seq: u64, request: &str) -> Option<Code> {
        let request = Request {
            action: action(request),
            by: "op".into(),
            key: None,
            if_seq: Some(seq),
            move_to: None,
            matched: None,
        };
        self.sandbox.feed(Input::Request(request)).err().map(|refusal| refusal.code)
    }
}

const CHANGED: Option<Code> = Some(Code::RunChanged);

fn gates(event: &str) -> Trial {
    case(&format!(
        "pipeline:
           - {{task: first, name: Pause, params: {{Event: {event}}}}}
           - {{task: between, name: Wait, depends: first, params: {{WaitingTime: 1s}}}}
           - {{task: second, name: Pause, depends: between, params: {{Event: {event}}}}}
           - {{task: aside, name: Pause, params: {{Event: note}}}}"
    ))
    .start()
}

#[test]
fn a_repeated_approval_never_reaches_the_next_gate() {
    for (event, request) in [("null", "resume"), ("go", "event go"), ("go", "resolve first ok")] {
        let trial = gates(event);
        let seen = trial.seq();
        let mut trial = trial.ask("event note");
        assert_eq!([trial.ask_if(seen, request), trial.ask_if(seen, request)], [None, CHANGED], "{request}");
        let mut trial = trial.after("2s");
        assert_eq!(trial.ask_if(seen, request), CHANGED, "{request}");
        trial.tasks("second=blocked");
    }
}

#[test]
fn a_cancel_and_a_retry_act_on_the_whole_run() {
    let trial = gates("go");
    let seen = trial.seq();
    let mut trial = trial.ask("event note");
    assert_eq!([trial.ask_if(seen, "cancel"), trial.ask_if(trial.seq(), "cancel")], [CHANGED, None]);
    let seen = trial.seq();
    let mut trial = trial.ask("retry").ask("cancel");
    assert_eq!(trial.ask_if(seen, "retry"), CHANGED);
    assert_eq!(trial.ask_if(trial.seq() + 1, "retry"), Some(Code::InvalidRequest));
}

#[test]
fn an_event_for_a_machine_is_refused_once_it_has_taken_a_transition() {
    let mut trial =
        case("begin: a\nstateMachine: {a: [{event: go, end: b}], b: [{event: back, end: a}]}").start();
    let seen = trial.seq();
    assert_eq!([trial.ask_if(seen, "event go"), trial.ask_if(seen, "event back")], [None, CHANGED]);
}
