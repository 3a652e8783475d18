//! Going on without a cluster, and bringing it up to date.

use std::sync::Arc;

use serde_json::{Value, json};
use slipway_api::{Failover, Meta, Pace, Step};

use super::placement::UP;
use super::*;
use crate::management::advance::skipping;
use crate::management::goals::shares;
use crate::management::history::lineage::Lineage;
use crate::management::state::stored;
use crate::present::steering;
use crate::present::summary::State;
use crate::present::vigil::{Goal, Outcome, Vigil};
use crate::testing::fixtures::{NOW, Site};

const CANARY: &str = "us v3 10%, us v3 weight 1, us v1 weight 9, us v1 90%";

impl Bench {
    /// Each canary soaks for a minute and is checked, and a cluster is skipped after five.
    fn ship(&mut self, image: &str) -> &mut Self {
        let step = json!({"advanceAfter": "1m", "checks": [{"name": "errors", "query": "errors", "max": 1}]});
        let fields = json!({"unreachable": {"skipAfter": "5m"}, "progressDeadline": "2m"});
        self.edit(image, BOTH).extend_strategy([step.clone(), step, json!({})], fields);
        self
    }

    fn minutes(&mut self, count: usize) -> String {
        let moves = (0..=count).map(|minute| self.wait(if minute == 0 { 0 } else { 60 }).run());
        Vec::from_iter(moves.filter(|it| !it.is_empty())).join("; ")
    }

    /// `v2` and `v3` have completed while `us`, which runs `v1`, was away.
    fn two_releases_on() -> (Self, Site) {
        let mut bench = Self::with_v1(BOTH);
        bench.application().spec.revision_history_limit = Some(1);
        bench.metrics = vec![("eu", 0.5), ("us", 0.5)];
        let away = bench.lose("us");
        bench.ship("v2").minutes(7);
        bench.ship("v3").minutes(2);
        (bench, away)
    }

    /// `v2`, the first Release, has completed without `us`, where `v3` now has the traffic.
    fn with_v3_where_v2_never_ran() -> Self {
        let mut bench = Self::with_v1(BOTH);
        bench.never_ran_v1();
        bench.edit("v2", BOTH).cluster("us").spec.suspended = true;
        bench.run();
        bench.step("v2", 2).run();
        bench.edit("v3", BOTH).run();
        bench.cluster("us").spec.suspended = false;
        assert!(bench.run().contains("us v3 weight 1"));
        bench
    }

    fn bring_back(&mut self, cluster: &str, site: Site) -> &mut Self {
        *self.site(cluster) = site;
        self.link(cluster, UP)
    }

    fn paces(&mut self) -> Vec<Option<Pace>> {
        BOTH.iter().map(|cluster| self.subject().summary().pace(cluster)).collect()
    }
}

#[test]
fn a_cluster_holds_a_step_until_skip_after_and_no_deadline_runs_meanwhile() {
    let mut bench = Bench::with_v1(BOTH);
    bench.metrics = vec![("eu", 0.5)];
    bench.lose("us");
    assert_eq!(bench.ship("v2").minutes(4), "eu v2 10%, eu v2 weight 1");
    bench.says("v2", "Stalled False");
    assert_eq!(bench.wait(60).run(), "eu v1 weight 9, eu v1 90%");
    bench.says("v2", "Behind True Skipped us: skipped, and catches up when it returns");
}

#[test]
fn two_releases_complete_past_a_cluster_whose_incumbent_is_kept() {
    let (mut bench, _) = Bench::two_releases_on();
    assert_eq!((bench.paces(), bench.images()), (vec![None, Some(Pace::Skipped)], vec!["v1", "v2", "v3"]));
    assert_eq!(Vec::from_iter(bench.release("v3").placements().iter().map(|it| it.skipped)), [false, true]);
    let subject = bench.subject();
    assert_eq!(Vigil::new(&subject, Goal::Complete).look(&subject), Outcome::Done);
    assert!(subject.summary().notes[0].text.starts_with("us: skipped"));
    assert!(texts(bench.application().conditions()).contains("Behind True Skipped us"));
}

#[test]
fn it_returns_straight_to_the_newest_release_through_canaries_of_its_own() {
    let disturbances: [Act; 3] =
        [|_| {}, |b| b.release("v3").status = None, |b| _ = b.forget(&["v1", "v2", "v3"]).run()];
    for disturb in disturbances {
        let (mut bench, away) = Bench::two_releases_on();
        disturb(&mut bench);
        assert_eq!(bench.bring_back("us", away).run(), CANARY);
        assert_eq!((bench.paces()[1], bench.subject().state()), (Some(Pace::CatchingUp), State::Complete));
        assert_eq!(bench.wait(59).run(), "");
        assert_eq!(bench.wait(1).run(), "us v3 50%, us v1 weight 50, us v3 weight 50, us v1 50%");
        assert!(bench.wait(60).run().starts_with("us v3 100%, us v3 weight 100, us v1 weight 0, us v1 0%"));
        assert_eq!((bench.paces(), bench.images().contains(&"v1")), (vec![None, None], false));
        assert!(!texts(bench.application().conditions()).contains("Behind"));
    }
}

#[test]
fn one_that_cannot_catch_up_goes_back_alone_until_a_retry() {
    let failures: [(Act, &str); 2] = [
        (|b| b.metrics[1].1 = 9.0, "the check \"errors\" in us failed"),
        (|b| b.unwell.push(("us", "v3")), "the deadline of 2m"),
    ];
    for (fail, cause) in failures {
        let (mut bench, away) = Bench::two_releases_on();
        fail(bench.bring_back("us", away));
        let moves = bench.minutes(3);
        assert!(moves.ends_with("us v3 0%, us v3 uninstall") && !moves.contains("eu"), "{moves}");
        assert_eq!((bench.targets("us", "v1").percent(), bench.paces()[1]), (100, Some(Pace::WentBack)));
        let summary = bench.subject().summary();
        assert!(
            summary.state == State::Stalled && summary.causes[0].cause.contains(cause),
            "{:?}",
            summary.causes
        );
        assert!(texts(bench.application().conditions()).contains("Stalled True CatchUpFailed"));

        (bench.metrics[1].1, bench.unwell) = (0.5, Vec::new());
        assert_eq!(bench.minutes(5), "");
        assert_eq!(bench.retry().run(), CANARY);
    }
}

#[test]
fn one_that_left_half_way_gives_that_release_up_for_its_own_incumbent() {
    let mut bench = Bench::with_v2_at(1, BOTH);
    bench.metrics = vec![("eu", 0.5), ("us", 0.5)];
    let away = bench.lose("us");
    bench.ship("v3").minutes(7);
    bench.says("v3", "Complete True");
    assert_eq!(
        bench.bring_back("us", away).run(),
        "us v1 90%, us v3 10%, us v3 weight 1, us v2 weight 0, us v1 weight 9, us v2 0%, us v2 uninstall"
    );
}

#[test]
fn no_more_are_skipped_than_at_most_and_no_step_is_met_on_no_evidence() {
    let cases: [(Value, &str); 2] =
        [(json!(1), "the cluster is unreachable"), (json!("100%"), "every cluster of this step is skipped")];
    for (most, wait) in cases {
        let rule = json!({"unreachable": {"skipAfter": "1m", "atMost": most}});
        let mut bench = Bench::with_strategy(Default::default(), rule);
        bench.run();
        BOTH.iter().for_each(|cluster| _ = bench.lose(cluster));
        bench.step("v2", 2).minutes(5);
        assert_eq!(bench.paces().iter().flatten().count(), if most == 1 { 1 } else { 2 });
        assert_eq!(bench.release("v2").achieved_step(), Some(0));
        bench.says("v2", wait);
    }
}

#[test]
fn a_person_skips_a_cluster_for_one_release_or_suspends_it_for_all() {
    let cases: [(Act, Act); 2] = [
        (|b| _ = b.skip("us", false), |b| _ = b.skip("us", true)),
        (|b| b.cluster("us").spec.suspended = true, |b| b.cluster("us").spec.suspended = false),
    ];
    for (keep_out, let_in) in cases {
        let mut bench = Bench::with_v2_at(0, BOTH);
        keep_out(&mut bench);
        assert_eq!(bench.step("v2", 2).run(), "eu v2 100%, eu v2 weight 100, eu v1 weight 0, eu v1 0%");
        bench.says("v2", "Complete True");
        let_in(&mut bench);
        assert_eq!(
            bench.run(),
            "us v2 50%, us v1 weight 50, us v2 weight 50, us v1 50%, us v2 100%, us v2 weight 100, us v1 weight 0, us v1 0%"
        );
    }
}

#[test]
fn an_abort_reaches_a_suspended_cluster() {
    let mut bench = Bench::with_v2_at(0, BOTH);
    bench.cluster("us").spec.suspended = true;
    bench.step("v2", 1).run();
    assert!(bench.abort("v2", true).run().contains("us v2 uninstall"));
}

#[test]
fn a_skip_that_would_do_nothing_is_refused_with_the_reason() {
    let (under_way, done) = (Bench::with_v2_at(1, BOTH).subject(), Bench::with_v2_at(2, BOTH).subject());
    for (subject, cluster, undo, reason) in [
        (&under_way, "mars", false, "it is in eu,us"),
        (&under_way, "us", true, "does not skip \"us\" by hand"),
        (&done, "us", false, "`clusters suspend`"),
    ] {
        assert!(steering::skip(subject, cluster, undo).is_err_and(|it| it.contains(reason)), "{reason}");
    }
}

#[test]
fn an_outage_alone_starts_no_rollout() {
    let outages: [Act; 2] = [|b| _ = b.lose("us"), |b| _ = b.link("us", Link::Up(Agent::Stopped))];
    for outage in outages {
        let mut bench = Bench::with_v2_at(2, BOTH);
        outage(&mut bench);
        assert_eq!((bench.minutes(9), bench.subject().state()), (String::new(), State::Complete));
        assert!(texts(bench.application().conditions()).contains("Ready True Complete"));
    }
}

#[test]
fn a_cluster_that_was_skipped_by_hand_is_filled_all_the_same_as_a_replacement() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.join("spare").release("v2").annotate(annotation::SKIP, "spare");
    let moves = bench.drain("eu").run();
    assert!(
        moves.starts_with("spare v1 50%, spare v1 weight 50, spare v2 50%, spare v2 weight 50, eu"),
        "{moves}"
    );
}

#[test]
fn a_suspended_cluster_comes_to_rest_when_a_complete_release_is_deleted() {
    let mut bench = Bench::with_v2_at(2, BOTH);
    bench.cluster("us").spec.suspended = true;
    assert!(bench.delete("v2").step("v1", 1).run().contains("us v2 uninstall"));
}

#[test]
fn it_catches_up_where_a_deleted_release_has_all_the_traffic_and_no_incumbent_takes_it() {
    let mut bench = Bench::with_v1(BOTH);
    bench.never_ran_v1();
    bench.edit("v2", BOTH).run();
    let all_of_us = json!({"clusters": {"names": ["us"]}, "capacity": {"incumbent": 0, "contender": 100}, "traffic": {"incumbent": 0, "contender": 100}});
    bench.edit("v3", BOTH).extend_strategy([all_of_us, json!({}), json!({})], json!({}));
    bench.run();
    bench.cluster("us").spec.suspended = true;
    bench.delete("v3").run();
    bench.cluster("us").spec.suspended = false;
    let moves = bench.run();
    assert!(moves.starts_with("us v2 10%, us v2 weight 1, us v3 weight 0"), "{moves}");
    assert_eq!(bench.paces(), [None, None]);
}

#[test]
fn targets_that_were_made_only_to_leave_bring_no_chart_to_a_skipped_cluster() {
    let mut bench = Bench::with_v1(BOTH);
    bench.cluster("us").spec.suspended = true;
    bench.edit("v2", BOTH).run();
    let mut stray = bench.targets("eu", "v2").clone();
    let name = bench.release("v2").name().to_owned();
    stray.installation = None;
    stray.traffic = None;
    let capacity = Arc::make_mut(stray.capacity.as_mut().unwrap());
    (capacity.spec.percent, capacity.status) = (0, None);
    bench.site("us").targets.insert(name.clone(), stray);
    bench.run();
    assert!(!bench.site("us").targets.contains_key(&name));
}

#[test]
fn a_cluster_does_not_catch_up_with_a_release_that_is_being_deleted() {
    let mut bench = Bench::with_v1(BOTH);
    bench.metrics = vec![("eu", 0.5)];
    let away = bench.lose("us");
    bench.ship("v2").minutes(5);
    let seen = bench.delete("v2").bring_back("us", away).seen();
    let lineage = Lineage::of(&seen, seen.application.as_ref().unwrap());
    assert!(skipping::plan(&shares::rollout(&seen, &lineage), NOW).is_none());
}

#[test]
fn a_release_that_has_yet_to_start_there_is_no_reason_to_leave_the_canary_out() {
    let (mut complete, away) = Bench::two_releases_on();
    complete.bring_back("us", away);
    let mut unfinished = Bench::with_v1(BOTH);
    unfinished.never_ran_v1();
    unfinished.edit("v2", BOTH).run();
    unfinished.edit("v3", BOTH).cluster("us").spec.suspended = true;
    unfinished.run();
    unfinished.step("v3", 1).run();
    unfinished.cluster("us").spec.suspended = false;

    for (mut bench, older) in [(complete, "v1"), (unfinished, "v2")] {
        let targets = bench.targets("us", older);
        Arc::make_mut(targets.traffic.as_mut().unwrap()).spec.provisional = true;
        let status = Arc::make_mut(targets.capacity.as_mut().unwrap()).status.as_mut().unwrap();
        (status.replicas, status.available_replicas) = (Some(0), 0);
        let seen = bench.seen();
        let lineage = Lineage::of(&seen, seen.application.as_ref().unwrap());
        let write = skipping::plan(&shares::rollout(&seen, &lineage), NOW).unwrap();
        let lag = stored::read(write.object()).0.behind.remove("us").unwrap();
        assert_eq!(lag.own_clock().map(|it| it.step), Some(0), "{older}");
    }
}

#[test]
fn an_abort_trades_pods_for_an_incumbent_that_has_yet_to_catch_up() {
    let mut bench = Bench::with_v3_where_v2_never_ran();
    bench.abort("v3", true).over_quota.push(("us", "v2"));
    let moves = bench.run();
    assert!(moves.contains("us v3 0%"), "{moves}");
}

#[test]
fn a_suspended_cluster_that_was_replaced_serves_until_its_incumbent_can() {
    let mut bench = Bench::with_v1(EU);
    bench
        .join("spare")
        .link("eu", UP)
        .link("us", UP)
        .release("v1")
        .annotate(annotation::CLUSTERS, "eu,spare");
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.edit("v2", EU).application().spec.template.strategy.steps[0] = Step::new("all", (0, 100), (0, 100));
    bench.cluster("spare").spec.scheduler.get_or_insert_default().unschedulable = Some(true);
    bench.run();
    bench.cluster("spare").spec.scheduler = None;
    let away = bench.lose("eu");
    bench.cluster("eu").spec.suspended = true;
    bench.run();
    bench.wait(61).run();
    assert_eq!(bench.clusters_of("v2"), "spare");
    assert_eq!(bench.bring_back("eu", away).run(), "");
    bench.cluster("eu").spec.suspended = false;
    let moves = bench.run();
    assert!(moves.starts_with("eu v1 100%, eu v1 weight 100, eu v2 weight 0"), "{moves}");
}

#[test]
fn an_abort_ends_under_a_block_where_the_incumbent_has_yet_to_catch_up() {
    let mut bench = Bench::with_v3_where_v2_never_ran();
    bench.abort("v3", true).snapshot.blocks.push(block("retail", "freeze"));
    let moves = bench.run();
    assert!(moves.contains("us v2 weight 100") && moves.contains("us v3 uninstall"), "{moves}");
}

#[test]
fn an_abort_removes_idle_pods_under_a_block_where_the_incumbent_has_yet_to_catch_up() {
    let mut bench = Bench::with_v1(BOTH);
    bench.never_ran_v1();
    bench.edit("v2", BOTH).cluster("us").spec.suspended = true;
    bench.run();
    bench.step("v2", 2).run();
    bench.unwell.push(("us", "v3"));
    bench.edit("v3", BOTH).run();
    bench.cluster("us").spec.suspended = false;
    assert_eq!(bench.run(), "us v3 10%");
    bench.abort("v3", true).snapshot.blocks.push(block("retail", "freeze"));
    let moves = bench.run();
    assert!(moves.contains("us v3 uninstall"), "{moves}");
}

#[test]
fn an_abort_trades_pods_also_in_a_cluster_that_the_aborted_release_never_reached() {
    let mut bench = Bench::with_v1(BOTH);
    bench.edit("v2", BOTH).cluster("us").spec.suspended = true;
    bench.run();
    bench.step("v2", 2).run();
    bench.edit("v3", EU).run();
    bench.abort("v3", true).run();
    bench.over_quota.push(("us", "v2"));
    bench.cluster("us").spec.suspended = false;
    let moves = bench.run();
    assert!(moves.contains("us v1 90%"), "{moves}");
}

#[test]
fn a_cluster_that_returns_to_the_step_that_it_had_met_is_checked_with_the_fleet() {
    let mut bench = Bench::with_v1(BOTH);
    bench.metrics = vec![("eu", 0.5)];
    let strategy = &mut bench.ship("v2").application().spec.template.strategy;
    (strategy.steps[0].advance_after, strategy.progress_deadline) = (None, None);
    bench.run();
    let away = bench.lose("us");
    bench.skip("us", false).run();
    assert_eq!(bench.paces(), [None, Some(Pace::Skipped)]);
    bench.metrics.push(("us", 2.0));
    bench.bring_back("us", away).minutes(3);
    assert_eq!(bench.paces(), [None, None]);
    bench.says("v2", "CheckFailed");
}

#[test]
fn a_deletion_regrows_the_incumbent_in_a_cluster_that_the_release_before_then_skips() {
    let mut bench = Bench::with_v2_at(0, BOTH);
    bench.silent.push("eu");
    bench.step("v2", 1).run();
    bench.edit("v3", &["us"]).run();
    bench.step("v3", 1).run();
    bench.cluster("us").spec.suspended = true;
    let moves = bench.delete("v3").run();
    assert!(moves.contains("us v1 100%, us v1 weight 100, us v3 weight 0"), "{moves}");
}

#[test]
fn the_incumbent_s_replacement_is_filled_at_the_last_step_for_a_cluster_that_catches_up() {
    let mut bench = Bench::with_v1(EU);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.unwell.push(("spare", "v1"));
    let away = bench.join("spare").link("us", UP).lose("eu");
    bench.run();
    bench.wait(60).run();
    assert_eq!(bench.clusters_of("v1"), "spare");
    bench.cluster("spare").spec.scheduler.get_or_insert_default().unschedulable = Some(true);
    bench.edit("v2", EU).application().spec.failover = None;
    bench.run();
    assert_eq!(bench.clusters_of("v2"), "eu");
    bench.skip("eu", false).step("v2", 2).run();
    Arc::make_mut(bench.targets("spare", "v1").traffic.as_mut().unwrap()).spec.weight = 0;
    bench.unwell.clear();
    let mut moves = bench.bring_back("eu", away).run();
    moves += &bench.minutes(3);
    assert!(moves.contains("eu v1 weight 0") && bench.release("v2").is_complete(), "{moves}");
}

#[test]
fn a_cluster_that_catches_up_is_checked_for_the_time_of_the_last_step_too() {
    let last = json!({"advanceAfter": "10m", "checks": [{"name": "errors", "query": "errors", "max": 1}]});
    let mut bench = Bench::with_strategy([json!({}), json!({}), last], json!({}));
    bench.metrics = vec![("eu", 0.5), ("us", 0.5)];
    bench.cluster("us").spec.suspended = true;
    bench.run();
    bench.step("v2", 2).minutes(11);
    bench.says("v2", "Complete True");
    bench.cluster("us").spec.suspended = false;
    bench.run();
    bench.metrics[1].1 = 9.0;
    bench.minutes(1);
    assert_eq!(bench.paces()[1], Some(Pace::WentBack));
}

#[test]
fn while_a_skip_is_awaited_a_cluster_is_checked_only_with_all_the_pods_of_its_step() {
    let step = json!({"checks": [{"name": "errors", "query": "errors", "max": 1}]});
    for (surge, is_checked) in [(Value::Null, true), (json!(1), false)] {
        let fields = json!({"unreachable": {"skipAfter": "5m"}, "maxSurge": surge});
        let mut bench = Bench::with_strategy([json!({}), step.clone(), json!({})], fields);
        bench.metrics = vec![("eu", 0.5)];
        bench.run();
        bench.lose("us");
        bench.step("v2", 1).minutes(1);
        assert_eq!(!bench.release("v2").checks().is_empty(), is_checked, "{surge}");
    }
}

#[test]
fn a_cluster_that_cannot_take_its_turn_to_catch_up_stops_no_timer_of_the_fleet_s() {
    let mut bench = Bench::with_strategy([json!({"advanceAfter": "1m"}), json!({}), json!({})], json!({}));
    bench.application().spec.template.take_over = true;
    bench.cluster("eu").status.get_or_insert_default().agent_features =
        vec![slipway_api::TAKEOVER_FEATURE.into()];
    let us = &mut bench.cluster("us").spec;
    (us.suspended, us.max_rollouts) = (true, Some(1));
    bench.run();
    bench.cluster("us").spec.suspended = false;
    bench.minutes(1);
    assert_eq!(bench.release("v2").spec.target_step, 1);
}

#[test]
fn an_older_release_s_drain_does_not_wait_for_a_catch_up_that_is_to_empty_it() {
    let mut bench = Bench::with_v1(EU);
    bench.never_ran_v1();
    let dark = json!({"traffic": {"incumbent": 100, "contender": 0}});
    bench.edit("v2", EU).extend_strategy([dark, json!({}), json!({})], json!({}));
    bench.run();
    let draining = bench.join("spare").link("eu", UP).link("us", UP).release("v2");
    draining.annotate(annotation::CLUSTERS, "eu,spare");
    draining.annotate(annotation::PLACED, "eu,spare");
    draining.annotate(annotation::RELOCATIONS, "spare=dead,spare=eu");
    bench.cluster("eu").spec.suspended = true;
    bench.step("v2", 2).run();
    // Otherwise the drain would be called off before v3 has skipped the cluster.
    let record = bench.release("v2").annotation(annotation::STATE).unwrap().to_owned();
    bench.release("v2").annotate(annotation::STATE, format!("{record}!"));
    bench.edit("v3", EU).application().spec.template.cluster_requirements.regions[0].replicas = Some(2);
    bench.run();
    bench.release("v2").annotate(annotation::STATE, record);
    bench.cluster("eu").spec.suspended = false;
    let moves = bench.run();
    assert!(moves.contains("eu v2 0%"), "{moves}");
}
