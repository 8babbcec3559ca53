//! `weir test`.

use std::fs;

use super::{Ran, Shell, repository};

const ORDER: &str = "name: order
result: [id]
pipeline:
  - {task: reserve, name: stock/Reserve, compensate: stock/Release}
  - {task: charge, name: pay/Charge, depends: reserve}
";

async fn test_order(file: &str) -> (Ran, Shell) {
    let shell = Shell::new();
    shell.write("order.yaml", ORDER);
    shell.write("order.test.yaml", file);
    (shell.run("weir test --junit junit.xml").await, shell)
}

#[tokio::test]
async fn every_example_has_tests_that_pass() {
    let results = Shell::new().json("weir test examples/pipelines").await;
    let files: Vec<_> =
        results.as_array().unwrap().iter().map(|file| file["file"].as_str().unwrap()).collect();
    let paths = fs::read_dir(repository("examples/pipelines")).unwrap().map(|entry| entry.unwrap().path());
    for example in paths.filter(|path| path.is_file()) {
        let test = format!("examples/pipelines/tests/{}.test.yaml", example.file_stem().unwrap().display());
        assert!(files.contains(&&*test), "{test} is missing");
    }
}

#[tokio::test]
async fn a_failure_shows_each_difference_at_its_line() {
    let (ran, shell) = test_order(
        "mocks: {reserve: {output: {id: 7}}, charge: {error: 402}, stock/Release: {}}
cases:
  - name: <pays> & ships
    expect:
      status: success
      calls: [reserve, charge]
      tasks: {reserve: {output: {id: 8}}, absent: success}
  - {name: fails, expect: {error: 402}}
",
    )
    .await;
    ran.exits(1)
        .prints(r#"order.test.yaml:5:7: status: expected "success", got "failure""#)
        .prints(r#":6:7: calls differs (- expected, + actual) "reserve" "charge" + "reserve:undo""#)
        .prints(r#"- "id": 8 + "id": 7"#)
        .prints("the run has no task absent")
        .prints("1 passed, 1 failed");
    let junit = fs::read_to_string(shell.folder.path().join("junit.xml")).unwrap();
    assert!(junit.contains(r#"failures="1""#) && junit.contains("&lt;pays&gt; &amp; ships"), "{junit}");
    shell.ok("weir test --case fails").await.prints("1 passed, 0 failed");
    shell.run("weir test --case absent").await.exits(1).complains("no case");
}

#[tokio::test]
async fn a_case_cannot_pass_by_accident() {
    for (case, reason) in [
        ("expect: {status: running}", "calls stock/Reserve, and `mocks` has neither"),
        (
            "mocks: {reserve: silent}, steps: [resume: ], expect: {status: running}",
            "refused with not_blocked",
        ),
        (
            "mocks: {reserve: silent, stock/Release: {}}, steps: [{cancel: , refused: run_ended}], expect: {error: null}",
            "was accepted",
        ),
        ("refused: invalid_input", "the start should be refused"),
        ("mocks: {reserve: echo, charge: {output: {id: 1}}}, expect: {result: {}}", r#"+ "id": 1"#),
    ] {
        test_order(&format!("cases: [{{name: a, {case}}}]")).await.0.exits(1).prints(reason);
    }
}

#[tokio::test]
async fn mistakes_in_a_test_file_have_a_line_and_a_column() {
    for (marked, words) in [
        ("§expcet: {status: success}", "did you mean `expect`?"),
        ("expect: §{}", "checks nothing"),
        ("expect: {status: §done}", "`success`"),
        ("expect: {tasks: {charge: §done}}", "`omitted`"),
        ("expect: {calls: [{§tsak: a}]}", "did you mean `task`?"),
        ("mocks: {§chrage: echo}, expect: {error: a}", "did you mean `charge`?"),
        ("mocks: {charge: {§outptu: {}}}, expect: {error: a}", "did you mean `output`?"),
        ("mocks: {charge: §ok}, expect: {error: a}", "must be an outcome"),
        ("steps: [advance: §48], expect: {error: a}", "needs a unit"),
        ("steps: [§{advance: 1s, send: a}], expect: {error: a}", "exactly one of"),
        ("input: §[1], expect: {error: a}", "expected a map"),
    ] {
        let line = format!("  - {{name: a, {marked}}}");
        let (ran, _) = test_order(&format!("cases:\n{}", line.replace('§', ""))).await;
        let place = format!("order.test.yaml:2:{}", line.find('§').unwrap() + 1);
        ran.exits(1).complains(&place).complains(words).prints("1 file could not be run");
    }
}

#[tokio::test]
async fn steps_can_cancel_and_retry_and_a_lost_call_is_repeated() {
    let file = "mocks: {reserve: [lost, echo], charge: [silent, {output: {id: 1.0}}], stock/Release: {}}
cases:
  - name: a
    steps: [cancel: {reason: why}, expect: {status: cancelled}, retry: ]
    expect: {result: {id: 1}, calls: [reserve, reserve, charge, 'reserve:undo', reserve, charge]}";
    test_order(file).await.0.exits(0).prints("1 passed");
}

#[tokio::test]
async fn a_case_says_who_starts_and_who_approves() {
    let shell = Shell::new();
    let ask = "{task: ask, name: Pause, params: {Event: go, Approvers: [kim@example.com, finance], NotStarter: true}}";
    shell.write("refund.yaml", &format!("{{name: refund, pipeline: [{ask}]}}"));
    shell.write(
        "refund.test.yaml",
        "cases:
  - {name: an address, steps: [{send: go, by: Kim@example.com}], expect: {status: success}}
  - name: a group
    by: kim@example.com
    steps:
      - {send: go, refused: forbidden}
      - {send: go, by: kim@example.com, refused: forbidden}
      - {send: go, by: {email: lee@example.com, groups: [finance]}}
    expect: {status: success}
",
    );
    shell.run("weir test").await.exits(0);
}

#[tokio::test]
async fn params_can_be_expected_as_they_were_sent() {
    let shell = Shell::new();
    shell
        .write("a.yaml", r#"{name: a, pipeline: [{task: a, name: A, params: {k: "${ secrets.K + 'b' }"}}]}"#);
    let case = "{name: a, secrets: {K: a}, expect: {tasks: {a: {params: {k: ab}}}}}";
    shell.write("a.test.yaml", &format!("{{mocks: {{A: {{}}}}, cases: [{case}]}}"));
    shell.run("weir test").await.exits(0).prints("1 passed");
}
