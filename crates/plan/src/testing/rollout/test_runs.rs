//! `job` and `helmTest` checks, as far as `mgmt` has a part in them.

use std::sync::Arc;

use serde_json::{Value, json};
use slipway_api::{AGENT_FEATURES, TestRequest, TestResult, TestState};

use super::*;

impl Bench {
    fn testing(check: Value, new_agents: &[&str]) -> Self {
        let step =
            json!({"advanceAfter": "0s", "checks": [check], "traffic": {"incumbent": 100, "contender": 0}});
        let mut bench = Self::with_strategy([step, json!({}), json!({})], json!({"progressDeadline": "1h"}));
        for name in new_agents {
            bench.cluster(name).status.get_or_insert_default().agent_features =
                AGENT_FEATURES.iter().map(|it| (*it).into()).collect();
        }
        bench.run();
        bench
    }

    fn asked(&mut self, cluster: &str) -> Vec<TestRequest> {
        TestRequest::all_on(self.targets(cluster, "v2").installation.as_ref().unwrap())
    }

    fn report_test(&mut self, cluster: &str, state: TestState, message: &str) -> &mut Self {
        let TestRequest { check, run, .. } = self.asked(cluster).remove(0);
        let target = Arc::make_mut(self.targets(cluster, "v2").installation.as_mut().unwrap());
        target.status.get_or_insert_default().tests =
            vec![TestResult { check, run, state, message: message.into() }];
        self.run();
        self
    }
}

fn smoke() -> Value {
    json!({"name": "smoke", "helmTest": true})
}

#[test]
fn a_step_is_left_once_each_cluster_has_passed_however_long_ago() {
    let mut bench = Bench::testing(smoke(), BOTH);
    assert_eq!(bench.asked("us")[0].variables["cluster"], "us");
    bench.report_test("eu", TestState::Passed, "").wait(600).report_test(
        "us",
        TestState::Running,
        "it is slow",
    );
    bench.says("v2", "the check \"smoke\" in us has yet to pass: it is slow");
    assert_eq!(bench.asked("eu"), []);
    assert_eq!(bench.report_test("us", TestState::Passed, "").release("v2").spec.target_step, 1);
}

#[test]
fn a_failed_run_is_repeated_up_to_the_limit_and_then_stops_all_runs() {
    let job = json!({"template": {"spec": {"containers": [{}]}}});
    let mut bench = Bench::testing(json!({"name": "load", "job": job, "failureLimit": 1}), BOTH);
    let first = bench.asked("eu").remove(0);
    assert_eq!(json!(first.job), job);
    assert_eq!(bench.report_test("eu", TestState::Failed, "too slow").asked("eu"), []);
    bench.wait(30).run();
    assert_ne!(bench.asked("eu")[0].run, first.run);
    bench.report_test("eu", TestState::Failed, "still too slow");
    bench.says(
        "v2",
        "Stalled True CheckFailed at the step \"canary\", the check \"load\" in eu failed: still too slow",
    );
    assert_eq!((bench.asked("us"), bench.targets("us", "v2").weight()), (Vec::new(), 0));
}

#[test]
fn what_never_ends_or_has_no_tests_does_not_pass() {
    for (state, said) in [(TestState::Running, "it is slow"), (TestState::NoTests, "has no verdict")] {
        let mut bench = Bench::testing(smoke(), BOTH);
        bench
            .report_test("eu", TestState::Passed, "")
            .report_test("us", state, "it is slow")
            .wait(3600)
            .run();
        bench.says("v2", "Stalled True ProgressDeadlineExceeded");
        bench.says("v2", said);
    }
}

#[test]
fn a_person_who_steps_past_a_test_ends_it() {
    let mut bench = Bench::testing(smoke(), BOTH);
    bench.step("v2", 1).run();
    assert_eq!(bench.asked("eu"), []);
}

#[test]
fn an_agent_that_would_never_answer_gets_no_release() {
    Bench::testing(smoke(), EU).says("v2", "does not know job and helmTest checks");
}

#[test]
fn while_a_skip_is_awaited_no_test_starts_before_the_hooks_of_a_takeover() {
    for (step, starts) in [(1, true), (2, false)] {
        let checked = json!({"checks": [smoke()]});
        let fields = json!({"unreachable": {"skipAfter": "5m"}});
        let mut bench = Bench::with_strategy([json!({}), checked.clone(), checked], fields);
        for name in BOTH {
            bench.cluster(name).status.get_or_insert_default().agent_features =
                AGENT_FEATURES.iter().map(|it| (*it).into()).collect();
        }
        bench.run();
        bench.lose("us");
        bench.step("v2", step).run();
        assert_eq!(!bench.asked("eu").is_empty(), starts, "{step}");
    }
}
