//! `atOnce` and `maxRollouts`.

use serde_json::json;
use slipway_api::{Failover, Meta};

use super::placement::UP;
use super::*;
use crate::management::observe::turns::{Place, Stage, Turn, Turns};
use crate::present::stuck::waiting_since;

fn place(application: &str, stage: Stage, since: i64) -> Place {
    Place { application: application.into(), turn: Turn { step: 0, stage, since, yields: false } }
}

impl Bench {
    /// Gives `eu` room for one rollout, and these other Applications in its queue.
    fn crowd(&mut self, rivals: &[Place]) -> &mut Self {
        self.cluster("eu").spec.max_rollouts = Some(1);
        self.snapshot.queues = std::sync::Arc::new([("eu".into(), rivals.into())].into());
        self
    }

    /// That of `v2` in `eu`.
    fn own_place(&mut self) -> Option<Place> {
        let (_, turn) = Turns::of(self.release("v2")).open().find(|(name, _)| *name == "eu")?;
        Some(Place { application: self.application().qualified_name(), turn })
    }

    fn with_a_first_release_that_does_not_start() -> Self {
        let mut bench =
            Self::with_strategy(Default::default(), json!({"progressDeadline": "1m", "onFailure": "Abort"}));
        bench.never_ran_v1();
        bench.crowd(&[]).unwell.push(("eu", "v2"));
        bench
    }

    /// Where `v2` comes to rest in the queue of `eu`.
    fn stage(&mut self) -> Option<Stage> {
        self.run();
        self.own_place().map(|it| it.turn.stage)
    }
}

#[test]
fn the_next_cluster_starts_once_one_has_met_the_step_and_passed_its_checks() {
    let step = json!({"clusters": {"atOnce": 1}, "checks": [{"name": "errors", "query": "errors", "max": 1, "interval": "10s"}]});
    let mut bench = Bench::with_strategy([step, json!({}), json!({})], json!({}));
    bench.unwell.push(("eu", "v2"));
    assert_eq!(bench.run(), "eu v2 10%");
    bench.says("v2", "Queued True Queued us: it is queued behind eu, since the step's atOnce is 1");
    bench.unwell.clear();
    assert_eq!(bench.run(), "eu v2 weight 1, eu v1 weight 9, eu v1 90%");
    assert_eq!(bench.site("us").targets.len(), 1);
    bench.metrics.push(("eu", 0.5));
    assert_eq!(bench.wait(10).run(), "us v2 10%, us v2 weight 1, us v1 weight 9, us v1 90%");
}

#[test]
fn a_rollout_queues_behind_others_with_its_deadline_stopped_and_holds_no_place_at_a_step() {
    let mut bench = Bench::with_strategy(Default::default(), json!({"progressDeadline": "1m"}));
    let moves = bench.crowd(&[place("a/first", Stage::Moving, -2)]).run();
    assert_eq!(moves, "us v2 10%, us v2 weight 1, us v1 weight 9, us v1 90%");
    bench.says("v2", "eu: it is queued behind a/first, since the Cluster's maxRollouts is 1");
    assert_eq!(bench.crowd(&[place("a/second", Stage::Waiting, -1)]).wait(3600).run(), "");
    bench.says("v2", "behind a/second");
    bench.says("v2", "Stalled False");
    let subject = bench.subject();
    assert_eq!(waiting_since(&subject.application, &subject.releases), None);

    assert!(bench.crowd(&[place("a/later", Stage::Waiting, 1)]).run().starts_with("eu v2 10%"));
    assert_eq!((bench.release("v2").achieved_step(), bench.own_place()), (Some(0), None));
}

#[test]
fn what_goes_back_or_replaces_a_cluster_passes_the_queue() {
    let cases: [(i32, Act, &str); 5] = [
        (1, |b| _ = b.abort("v2", true), "eu v2 uninstall"),
        (1, |b| _ = b.step("v2", 0), "eu v2 10%"),
        (2, |b| _ = b.roll_back("v1", false), "eu v2 0%"),
        (2, |b| _ = b.roll_back("v1", true), "eu v1 100%"),
        (1, |b| _ = b.join("spare").drain("eu"), "eu v1 0%"),
    ];
    for (step, act, expected) in cases {
        let mut bench = Bench::with_v2_at(step, EU);
        act(bench.crowd(&[place("a/first", Stage::Moving, -1)]));
        let moves = bench.run();
        assert!(moves.contains(expected), "{moves}");
    }
}

#[test]
fn a_change_of_a_queue_wakes_its_head_and_those_with_a_new_neighbour() {
    let line =
        |names: &str| Vec::from_iter(names.chars().map(|it| place(&it.to_string(), Stage::Waiting, 0)));
    for (before, after, most, woken) in
        [("abcde", "bcde", 1, "b"), ("abcde", "abde", 1, "ad"), ("abc", "abcd", 2, "abd"), ("a", "", 1, "")]
    {
        assert_eq!(Place::stirred(&line(before), &line(after), most).concat(), woken, "{before} {after}");
    }
}

#[test]
fn a_release_that_can_no_longer_move_gives_its_place_up() {
    let ends: [Act; 2] = [|b| _ = b.abort("v2", true), |b| b.snapshot.application = None];
    for end in ends {
        let mut bench = Bench::with_a_first_release_that_does_not_start();
        assert_eq!(bench.stage(), Some(Stage::Moving));
        end(&mut bench);
        assert_eq!(bench.stage(), None);
    }
}

#[test]
fn a_first_release_that_has_failed_lets_all_others_pass_and_goes_on_when_nobody_waits() {
    let mut bench = Bench::with_a_first_release_that_does_not_start();
    let later = [place("a/later", Stage::Waiting, i64::MAX)];
    assert_eq!(bench.crowd(&later).stage(), Some(Stage::Moving));
    assert_eq!(bench.crowd(&[]).wait(60).stage(), Some(Stage::Moving));
    let own = bench.own_place().unwrap();
    assert_eq!(Place::stirred(&[], std::slice::from_ref(&own), 1), [&own.application]);

    assert_eq!(bench.crowd(&later).stage(), Some(Stage::Waiting));
    bench.says("v2", "eu: it is queued behind a/later");
    bench.unwell.clear();
    assert_eq!(bench.crowd(&[]).stage(), None);
    assert_eq!(bench.release("v2").achieved_step(), Some(0));
}

#[test]
fn a_failed_cluster_that_returns_keeps_serving_while_the_lead_queues_there() {
    let mut bench = Bench::with_v1(EU);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    let held = bench.join("spare").link("us", UP).lose("eu");
    bench.wait(60).run();
    bench.unwell.push(("spare", "v2"));
    bench.edit("v2", EU).run();
    *bench.site("eu") = held;
    bench.crowd(&[place("a/first", Stage::Moving, -1)]).link("eu", UP);
    bench.release("v2").annotate(annotation::CLUSTERS, "eu,spare");
    let moves = bench.run();
    bench.says("v2", "eu: it is queued");
    assert!(!moves.contains("eu v1"), "{moves}");
}

#[test]
fn a_replacement_that_has_caught_up_is_full_while_it_queues_behind_the_cluster_that_it_replaces() {
    let mut bench = Bench::with_v1(EU);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.unwell.push(("spare", "v1"));
    let held = bench.join("spare").link("us", UP).lose("eu");
    bench.wait(60).run();
    *bench.site("eu") = held;
    bench.link("eu", UP).cluster("spare").spec.suspended = true;
    let step = json!({"clusters": {"atOnce": 1}});
    bench.edit("v2", EU).extend_strategy([step, json!({}), json!({})], json!({}));
    bench.unwell.push(("eu", "v2"));
    bench.run();
    bench.release("v2").annotate(annotation::CLUSTERS, "eu,spare");
    bench.run();
    bench.cluster("spare").spec.suspended = false;
    assert!(bench.run().ends_with("spare v1 90%"));
    bench.says("v2", "spare: it is queued behind eu");
    bench.unwell.clear();
    bench.run();
    assert_eq!(bench.release("v2").achieved_step(), Some(0), "{}", texts(bench.release("v2").conditions()));
}

/// One cluster at a time, with a check that fails where the metric is over 1.
fn checked_one_by_one() -> serde_json::Value {
    json!({"clusters": {"atOnce": 1}, "checks": [{"name": "errors", "query": "errors", "max": 1}]})
}

#[test]
fn a_canary_that_is_smaller_than_its_preview_still_takes_turns() {
    let preview = json!({"capacity": {"incumbent": 100, "contender": 100}, "traffic": {"incumbent": 100, "contender": 0}});
    let mut bench = Bench::with_strategy([preview, checked_one_by_one(), json!({})], json!({}));
    bench.run();
    bench.metrics = vec![("eu", 9.0), ("us", 9.0)];
    let moves = bench.step("v2", 1).run();
    assert_eq!(BOTH.iter().filter(|it| bench.targets(it, "v2").weight() > 0).count(), 1, "{moves}");
}

#[test]
fn the_replacement_of_a_queued_cluster_gets_nothing_of_a_release_that_has_failed() {
    let mut bench = Bench::with_strategy([checked_one_by_one(), json!({}), json!({})], json!({}));
    bench.metrics = vec![("eu", 9.0)];
    bench.run();
    bench.says("v2", "Stalled True CheckFailed");
    bench.join("spare").cluster("spare").spec.region = "us".into();
    bench.unwell.push(("spare", "v1"));
    let mut moves = bench.drain("us").run();
    bench.says("v2", "spare: it is being filled, and stays at the step before");
    bench.unwell.clear();
    moves += &bench.run();
    assert!(!moves.contains("spare v2") && moves.ends_with("us v1 uninstall"), "{moves}");
    assert_eq!(bench.targets("spare", "v1").percent(), 100);
}

#[test]
fn nor_does_a_cluster_that_returns_until_a_person_goes_on() {
    let mut bench = Bench::with_strategy([checked_one_by_one(), json!({}), json!({})], json!({}));
    bench.cluster("us").spec.suspended = true;
    bench.metrics = vec![("eu", 9.0)];
    bench.run();
    bench.cluster("us").spec.suspended = false;
    assert_eq!(bench.run(), "");
    bench.says("v2", "us: skipped, and does not catch up with a step whose check has failed");
    assert!(bench.step("v2", 1).run().contains("us v2 10%"));
}

#[test]
fn a_cluster_of_an_earlier_wave_is_checked_while_the_others_take_turns() {
    let mut second = checked_one_by_one();
    second["capacity"] = json!({"incumbent": 90, "contender": 10});
    second["traffic"] = json!({"incumbent": 9, "contender": 1});
    let mut bench =
        Bench::with_strategy([json!({"clusters": {"names": ["eu"]}}), second, json!({})], json!({}));
    bench.run();
    bench.metrics = vec![("eu", 9.0)];
    bench.unwell.push(("us", "v2"));
    bench.step("v2", 1).run();
    bench.says("v2", "Stalled True CheckFailed");
}

#[test]
fn a_turn_s_checks_get_the_whole_deadline_and_are_named_when_they_miss_it() {
    let fields = json!({"progressDeadline": "1m", "onFailure": "Abort"});
    let mut bench = Bench::with_strategy([checked_one_by_one(), json!({}), json!({})], fields);
    bench.unwell.push(("eu", "v2"));
    bench.run();
    bench.unwell.clear();
    bench.wait(50).run();
    bench.wait(59).run();
    assert!(!bench.release("v2").spec.aborted);
    bench.wait(1).run();
    bench.says("v2", "the deadline of 1m has passed: the check \"errors\" in eu has no data");
}
