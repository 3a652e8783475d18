//! Timers, checks and deadlines.

use serde_json::{Value, json};

use super::*;

fn timed() -> Value {
    json!({"advanceAfter": "1m"})
}

fn checked(fields: Value) -> Value {
    let mut check = json!({"name": "errors", "query": "errors", "max": 1, "interval": "10s"});
    fields.as_object().into_iter().flatten().for_each(|(key, value)| check[key] = value.clone());
    json!({"advanceAfter": "1m", "checks": [check]})
}

impl Bench {
    /// Where `v2` is headed after so many seconds.
    fn step_after(&mut self, seconds: u64) -> i32 {
        self.run();
        self.wait(seconds).run();
        self.release("v2").spec.target_step
    }

    fn well(&mut self) -> &mut Self {
        self.metrics = vec![("eu", 0.5), ("us", 0.5)];
        self
    }
}

#[test]
fn the_timer_starts_with_the_achieved_step_and_survives_a_restart() {
    let mut bench = Bench::with_strategy([timed(), json!({}), json!({})], json!({}));
    bench.unwell.push(("us", "v2"));
    assert_eq!(bench.step_after(600), 0);
    bench.unwell.clear();
    assert_eq!(bench.step_after(59), 0);
    bench.says("v2", "Advancing True Soaking it stays until 1970-01-01T00:11:00Z");
    (bench.release("v2").status, bench.snapshot.probing_since) = (None, Some(bench.now));
    assert_eq!([bench.step_after(1), bench.step_after(600)], [1, 1]);
}

#[test]
fn the_timer_stops_under_a_block() {
    let mut bench = Bench::with_strategy([timed(), json!({}), json!({})], json!({}));
    bench.step_after(40);
    bench.snapshot.blocks.push(block("retail", "freeze"));
    assert_eq!(bench.step_after(600), 0);
    bench.snapshot.blocks.clear();
    assert_eq!([bench.step_after(19), bench.step_after(1)], [0, 1]);
}

#[test]
fn a_person_who_steps_back_is_not_overruled() {
    let mut bench = Bench::with_strategy([timed(), timed(), json!({})], json!({}));
    assert_eq!(bench.step_after(60), 1);
    assert_eq!(bench.step("v2", 0).step_after(600), 0);
    bench.says("v2", "Advancing False Held");
    assert_eq!(bench.step("v2", 1).step_after(60), 2);
    assert_eq!(bench.step("v2", 1).step_after(600), 1);
}

#[test]
fn a_step_is_left_only_once_each_check_has_passed_in_each_of_its_clusters() {
    let mut canary = checked(json!({}));
    canary["clusters"] = json!({"names": ["eu"]});
    let mut bench = Bench::with_strategy([canary, checked(json!({})), checked(json!({}))], json!({}));
    bench.metrics.push(("eu", 0.5));
    assert_eq!([bench.step_after(60), bench.step_after(600)], [1, 1]);
    bench.says("v2", "Checking the check \"errors\" in us has yet to pass: the query finds no series");
    assert_eq!(bench.well().step_after(10), 2);
    bench.metrics.pop();
    bench.step_after(600);
    assert!(!bench.release("v2").is_complete());
    assert!(texts(bench.application().conditions()).contains("Ready False Progressing"));
    bench.well().step_after(10);
    assert!(bench.release("v2").is_complete());
}

#[test]
fn a_pass_from_before_an_outage_does_not_count() {
    let mut bench = Bench::with_strategy([checked(json!({})), json!({}), json!({})], json!({}));
    bench.well().run();
    bench.metrics = vec![("eu", 0.5), ("us", 9.0)];
    assert_eq!(bench.step_after(600), 0);
    bench.says("v2", "Stalled True CheckFailed");
}

#[test]
fn a_failure_that_arrives_as_the_timer_ends_counts() {
    let mut bench = Bench::with_strategy([checked(json!({})), json!({}), json!({})], json!({}));
    bench.well().step_after(49);
    let mut late = bench.snapshot.measurements.pop().unwrap();
    late.ticket.number += 1;
    late.answer = Ok(crate::management::observe::answers::Answer { values: vec![9.0], ..Default::default() });
    bench.snapshot.measurements.push(late);
    bench.wait(11).run();
    bench.says("v2", "Stalled True CheckFailed");
}

#[test]
fn pods_that_fail_during_the_soak_meet_the_deadline() {
    let mut bench = Bench::with_strategy(
        [timed(), json!({}), json!({})],
        json!({"progressDeadline": "5m", "onFailure": "Abort"}),
    );
    bench.step_after(30);
    bench.unwell.push(("us", "v2"));
    bench.step_after(299);
    assert!(!bench.release("v2").spec.aborted);
    bench.step_after(1);
    bench.says("v2", "Aborted True ProgressDeadlineExceeded");
}

#[test]
fn a_failure_past_the_limit_aborts_everywhere_even_under_a_block() {
    let step = checked(json!({"failureLimit": 1}));
    let mut bench = Bench::with_strategy([timed(), step, json!({})], json!({"onFailure": "Abort"}));
    bench.metrics = vec![("eu", 0.5), ("us", 9.0)];
    assert_eq!(bench.step_after(60), 1);
    bench.snapshot.blocks.push(block("retail", "freeze"));
    bench.step_after(10);
    bench.says("v2", "Aborted True CheckFailed at the step \"half\", the check \"errors\" in us failed: 9 is above the maximum of 1");
    assert_eq!(
        ["eu", "us"].map(|it| (bench.targets(it, "v1").percent(), bench.site(it).targets.len())),
        [(100, 1); 2]
    );
    assert_eq!(bench.release("v2").checks()[1].value.as_deref(), Some("9"));
    bench.snapshot.blocks.clear();
    assert_eq!([bench.well().abort("v2", false).step_after(60), bench.step_after(60)], [1, 2]);
}

#[test]
fn a_failure_pauses_by_default_and_with_no_incumbent() {
    for (fields, has_incumbent) in [(json!({}), true), (json!({"onFailure": "Abort"}), false)] {
        let mut bench =
            Bench::with_strategy([checked(json!({"onNoData": "Fail"})), json!({}), json!({})], fields);
        if !has_incumbent {
            bench.delete("v1");
        }
        bench.run();
        assert_eq!(bench.well().wait(600).run(), "");
        bench.says("v2", "Stalled True CheckFailed");
        assert_eq!(bench.targets("eu", "v2").percent(), 10);
        bench.step("v2", 1).run();
        bench.says("v2", "Stalled False");
    }
}

#[test]
fn the_deadline_covers_the_step_and_checks_without_data_but_no_block_or_outage() {
    let cases: [(Act, u64, &str); 4] = [
        (|b| b.unwell.push(("us", "v2")), 300, "the deadline of 5m has passed: us: crashing"),
        (|_| {}, 300, "the check \"errors\" in eu has no data"),
        (
            |b| b.snapshot.probing_since = Some(b.now + std::time::Duration::from_secs(100)),
            400,
            "has no data",
        ),
        (
            |b| {
                b.run();
                b.snapshot.blocks.push(block("retail", "freeze"));
                b.step_after(900);
                b.snapshot.blocks.clear();
            },
            300,
            "has no data",
        ),
    ];
    for (act, seconds, said) in cases {
        let fields = json!({"progressDeadline": "5m", "onFailure": "Abort"});
        let mut bench = Bench::with_strategy([checked(json!({})), json!({}), json!({})], fields);
        act(&mut bench);
        bench.step_after(seconds - 1);
        assert!(!bench.release("v2").spec.aborted, "{said}");
        bench.step_after(1);
        bench.says("v2", "Aborted True ProgressDeadlineExceeded");
        bench.says("v2", said);
    }
}
