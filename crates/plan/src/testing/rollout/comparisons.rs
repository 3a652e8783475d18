//! `compare` checks, in a rollout over two clusters.

use serde_json::{Value, json};

use super::*;
use crate::management::rollout;
use crate::present::summary::Subject;

/// One interval: the contender's bad and total, then the incumbent's.
type Interval = [f64; 4];

const SOUND: Interval = [10.0, 1000.0, 90.0, 9000.0];
const BAD: Interval = [100.0, 1000.0, 90.0, 9000.0];

fn compared(fields: Value) -> Value {
    let compare = json!({"bad": "bad{pod=~'$pods'}", "total": "all{pod=~'$pods'}", "tolerance": 0.02});
    let mut check = json!({"name": "errors", "compare": compare, "interval": "10s"});
    fields.as_object().into_iter().flatten().for_each(|(key, value)| check[key] = value.clone());
    json!({"advanceAfter": "10s", "checks": [check]})
}

impl Bench {
    fn comparing(fields: Value) -> Self {
        let mut bench =
            Self::with_strategy([compared(fields), json!({}), json!({})], json!({"onFailure": "Abort"}));
        bench.counters = ["eu", "us"].map(|it| (it, [0.0, 0.0, 5000.0, 500_000.0])).into();
        bench.run();
        bench
    }

    /// In `eu` and `us`.
    fn serve(&mut self, times: usize, intervals: [Interval; 2]) -> &mut Self {
        for _ in 0..times {
            for (counters, more) in self.counters.values_mut().zip(intervals) {
                counters.iter_mut().zip(more).for_each(|(counter, more)| *counter += more);
            }
            self.wait(10).run();
        }
        self
    }

    fn counted_in_eu(&mut self) -> [i64; 4] {
        self.release("v2").checks()[0].comparison.as_ref().map(|it| it.counted.into()).unwrap_or_default()
    }

    fn notes(&mut self) -> Vec<String> {
        let application = self.application().clone().into();
        let summary = Subject::new(application, self.snapshot.releases.clone(), Vec::new()).summary();
        serde_json::from_value(json!(summary)["notes"].take()).expect("a list of texts")
    }
}

#[test]
fn an_equal_contender_waits_for_enough_requests_and_goes_on() {
    let mut bench = Bench::comparing(json!({}));
    bench.says("v2", "Soaking");
    bench.serve(1, [[1.0, 100.0, 9.0, 900.0]; 2]);
    let waits = "the check \"errors\" waits: 1% of 200 requests failed against 1% of 1,800; about ";
    assert!(matches!(&bench.notes()[..], [only] if only.starts_with(waits)), "{:?}", bench.notes());
    assert_eq!(bench.subject().summary().notes_beside_causes().count(), 0);
    assert_eq!(bench.serve(1, [SOUND; 2]).release("v2").spec.target_step, 0);
    assert_eq!(bench.serve(2, [SOUND; 2]).release("v2").spec.target_step, 1);
    assert!(bench.notes()[0].ends_with("which is within the tolerance of 2%"), "{:?}", bench.notes());
}

#[test]
fn a_fault_in_one_cluster_aborts_all_and_is_named() {
    let mut bench = Bench::comparing(json!({}));
    bench.serve(4, [SOUND, BAD]).says(
        "v2",
        "Aborted True CheckFailed at the step \"canary\", the check \"errors\" failed: 5.5% of 8,000 requests failed against 1% of 72,000, worst in us with 10% against 1%",
    );
    assert_eq!(["eu", "us"].map(|it| bench.site(it).targets.len()), [1, 1]);
    assert_eq!(
        bench.journal.entries.iter().filter(|it| it.message.contains("the check \"errors\" failed")).count(),
        2
    );
}

#[test]
fn what_hits_both_or_upsets_the_counters_fails_nothing() {
    let cases: [(&str, &[Interval]); 5] = [
        ("a burst", &[[500.0, 1000.0, 4500.0, 9000.0]]),
        (
            "a burst that the contender's scrape sees first",
            &[[500.0, 1000.0, 90.0, 9000.0], [10.0, 1000.0, 4500.0, 9000.0]],
        ),
        ("a burst that it sees last", &[[10.0, 1000.0, 4500.0, 9000.0], [500.0, 1000.0, 90.0, 9000.0]]),
        (
            "a burst, and a reset that hides the incumbent's part",
            &[[500.0, 1000.0, 90.0, 9000.0], [10.0, 1000.0, -100.0, -90_000.0]],
        ),
        (
            "a pod that comes back with its history",
            &[[-5.0, -500.0, 90.0, 9000.0], [900.0, 9000.0, 90.0, 9000.0]],
        ),
    ];
    for (name, intervals) in cases {
        let mut bench = Bench::comparing(json!({}));
        bench.serve(2, [SOUND; 2]);
        intervals.iter().for_each(|it| _ = bench.serve(1, [*it, [0.0; 4]]));
        assert!(!bench.serve(5, [SOUND, [0.0; 4]]).release("v2").spec.aborted, "{name}");
    }
}

#[test]
fn a_restart_counts_no_request_twice() {
    let mut bench = Bench::comparing(json!({}));
    bench.serve(1, [SOUND; 2]);
    // The answers that it had are given again, and then it has none and asks again.
    bench.run();
    bench.snapshot.measurements.clear();
    assert_eq!(bench.serve(1, [[0.0; 4]; 2]).counted_in_eu(), [10, 1000, 90, 9000]);
    bench.release("v2").status = None;
    bench.snapshot.measurements.clear();
    bench.run();
    assert_eq!(bench.serve(1, [SOUND; 2]).counted_in_eu(), [10, 1000, 90, 9000]);
}

#[test]
fn a_cluster_that_counts_nothing_holds_the_step_unless_the_check_says_otherwise() {
    for (fields, us, step, said) in [
        (json!({}), Some([0.0; 4]), 0, "no requests of both Releases have been counted in us yet"),
        (json!({}), Some([9.0, 1.0, 9.0, 1.0]), 0, "both must be counters"),
        (
            json!({}),
            None,
            0,
            "the check \"errors\" in us has yet to pass: total finds no series for the contender",
        ),
        (json!({"onNoData": "Pass"}), Some([0.0; 4]), 1, ""),
    ] {
        let mut bench = Bench::comparing(fields);
        bench.counters.retain(|name, _| *name == "eu" || us.is_some());
        assert_eq!(
            bench.serve(8, [SOUND, us.unwrap_or_default()]).release("v2").spec.target_step,
            step,
            "{said}"
        );
        bench.says("v2", said);
    }
}

#[test]
fn where_there_is_no_incumbent_nothing_is_compared() {
    let mut bench = Bench::with_v1(EU);
    bench.edit("v2", &["us"]).extend_strategy([compared(json!({})), json!({}), json!({})], json!({}));
    bench.run();
    assert_eq!(bench.serve(1, [SOUND; 2]).release("v2").spec.target_step, 1);
    assert!(bench.notes()[0].contains("nothing was compared"));
}

#[test]
fn a_warning_is_shown_though_the_counters_are_usable() {
    let mut bench = Bench::comparing(json!({}));
    bench.warning = Some("a store is down".into());
    assert!(bench.serve(1, [SOUND; 2]).notes()[0].ends_with("; a store is down"), "{:?}", bench.notes());
}

#[test]
fn nothing_is_measured_while_the_incumbents_pods_are_unknown() {
    let mut bench = Bench::comparing(json!({"onNoData": "Pass"}));
    let measured = bench.release("v2").checks().to_vec();
    std::sync::Arc::make_mut(bench.targets("eu", "v1").capacity.as_mut().unwrap()).status = None;
    let planned = crate::management::rollout::plan(&bench.wait(10).seen(), &Default::default(), bench.now);
    assert_eq!(measured.len(), 2);
    assert_eq!(Vec::from_iter(planned.queries.iter().map(|it| &*it.ticket.cluster)), ["us"]);
}

#[test]
fn members_count_for_the_release_whose_template_they_run_and_none_are_measured_while_they_are_unknown() {
    let mut bench = Bench::comparing(json!({}));
    let set = slipway_api::SetStatus {
        updated_pods: vec!["db-1".into()],
        other_pods: vec!["db-0".into()],
        ..Default::default()
    };
    for (members, is_asked) in [(vec![set], true), (Vec::new(), false)] {
        let target = std::sync::Arc::make_mut(bench.targets("eu", "v2").installation.as_mut().unwrap());
        target.spec.member_percent = Some(50);
        target.status.get_or_insert_default().members = members;
        let plan = rollout::plan(&bench.wait(10).seen(), &Default::default(), bench.now);
        let asked =
            format!("{:?}", Vec::from_iter(plan.queries.iter().filter(|it| it.ticket.cluster == "eu")));
        assert_eq!([asked != "[]", asked.contains("db-0"), asked.contains("db-1")], [is_asked; 3], "{asked}");
    }
}
