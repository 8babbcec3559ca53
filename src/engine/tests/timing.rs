//! `every`, and computed timeouts.

use super::case::{Case, case};

fn subscription(transition: &str) -> Case {
    case(&format!(
        "
        begin: active
        end: over
        stateMachine:
          active: [{transition}, {{after: 90d, end: over}}, {{event: ping}}]"
    ))
}

#[test]
fn every_repeats_and_leaves_other_timers_alone_even_when_they_are_due_together() {
    for transition in [
        "{every: 30d, component: Charge}",
        "{weir: {every: 30d}, component: Charge}",
        "{every: 30d, children: [{component: Charge}]}",
    ] {
        subscription(transition)
            .start()
            .after("45d")
            .ask("event ping")
            .crash()
            .after("15d")
            .called("Charge Charge")
            .after("30d")
            .is("success @over")
            .keys("Charge", "abc")
            .sent("Charge", "params", "[{}, {}, {}]");
    }
}

#[test]
fn turns_that_were_missed_count_as_one() {
    subscription("{every: 10d, component: Charge}")
        .on("Charge", "in 35d: ok | ok")
        .start()
        .after("49d")
        .called("Charge Charge")
        .after("1d")
        .called("Charge Charge Charge");
}

#[test]
fn a_retry_repeats_a_turn_only_if_it_did_not_finish() {
    for trigger in ["every", "after"] {
        let monthly = || subscription(&format!("{{{trigger}: 30d, component: Charge}}"));
        monthly().start().after("31d").ask("cancel").ask("retry").called("Charge");
        monthly().on("Charge", "fail x | ok").start().after("31d").ask("retry").called("Charge Charge");
    }
}

#[test]
fn every_stays_a_parameter_beside_another_trigger() {
    subscription("{event: go, component: Plan, every: 2d}").start().ask("event go").sent(
        "Plan",
        "params",
        "[{every: 2d}]",
    );
}

#[test]
fn timeouts_can_be_computed() {
    let waiting = |options: &str| {
        case(&format!("pipeline: [{{task: a, name: A, {options}}}]"))
            .input("{n: 5, none: null}")
            .on("A", "silent")
    };
    waiting("timeout: '${ n }s'").start().after("4s").is("running").after("1s").is("failure timeout a");
    waiting("queue_timeout: '${ duration(\"1m\") }'")
        .unserved("A")
        .start()
        .crash()
        .after("59s")
        .is("running")
        .after("1s")
        .is("failure no_worker a");
    waiting("timeout: '${ none }'").start().after("1000d").is("running");
    for unusable in ["${ n }", "${ n - 5 }s", "${ typo }"] {
        waiting(&format!("timeout: '{unusable}'")).start().is("failure expression_error a").called("");
    }
}

#[test]
fn a_runs_timeout_is_computed_again_on_a_retry() {
    case("timeout: ${ limit }\npipeline: [{task: a, name: Pause}]")
        .input("{limit: 1h}")
        .start()
        .after("1h")
        .is("failure run_timeout")
        .ask("retry {data: {limit: 2h}}")
        .after("119m")
        .is("blocked")
        .after("1m")
        .is("failure run_timeout");
}
