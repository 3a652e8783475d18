//! What the simulation has found, each cut down to the state that went wrong.

mod members;

use std::sync::Arc;

use slipway_api::condition::reason;
use slipway_api::*;

use crate::agent::install::{self, Outcome};
use crate::agent::serving::{self, Deployment};
use crate::management::history::lineage::Lineage;
use crate::management::observe::health::{Agent, Link};
use crate::management::observe::targets::Targets;
use crate::management::state::lag::Lag;
use crate::management::state::stored;
use crate::testing::fixtures::{Bench, NOW, block};

const EU: &[&str] = &["eu"];
const BOTH: &[&str] = &["eu", "us"];

#[test]
fn a_remnants_lost_targets_are_made_again_and_not_confirmed() {
    let mut bench = Bench::with_v1(EU);
    bench.snapshot.releases.clear();
    bench.connect_to_another(true);
    bench
        .site("eu")
        .targets
        .values_mut()
        .for_each(|targets| (targets.traffic, targets.installation) = (None, None));
    bench.run();
    let targets = bench.site("eu").targets.values().next().unwrap();
    assert!(targets.installation.is_some() && targets.traffic.as_ref().unwrap().spec.provisional);

    bench.connect_to_another(false);
    bench.run();
    let installation = bench.site("eu").targets.values().next().unwrap().installation.clone().unwrap();
    assert_eq!(installation.spec.chart.name, "shop", "the Release that takes over supplies the chart");
}

/// `v1` stopped at half, and no Release has ever completed.
fn with_no_incumbent() -> Bench {
    let mut bench = Bench::with_v1(EU);
    bench.delete("v1").run();
    bench.step("v1", 1).run();
    bench
}

#[test]
fn with_no_incumbent_the_largest_older_release_serves_on() {
    let mut bench = with_no_incumbent();
    bench.edit("v2", EU).run();
    bench.edit("v3", EU).run();
    assert_eq!(bench.images(), ["v1", "v3"]);
}

#[test]
fn a_stand_in_keeps_its_capacity_when_its_target_is_lost() {
    let mut bench = with_no_incumbent();
    bench.edit("v2", &["us"]).run();
    bench.site("eu").targets.values_mut().for_each(|targets| targets.capacity = None);
    assert_eq!(bench.run(), "eu v1 50%");
}

#[test]
fn a_stand_in_that_loses_both_its_targets_keeps_the_pods_that_the_agent_finds() {
    let mut bench = with_no_incumbent();
    bench.edit("v2", &["us"]).run();
    let found = bench.targets("eu", "v1").clone();
    bench.site("eu").targets.values_mut().for_each(|it| (it.capacity, it.traffic) = (None, None));
    bench.silent.push("eu");
    bench.run();
    let targets = bench.targets("eu", "v1");
    let capacity = Arc::make_mut(targets.capacity.as_mut().unwrap());
    let traffic = Arc::make_mut(targets.traffic.as_mut().unwrap());
    assert!(capacity.spec.provisional && traffic.spec.provisional);

    let observed_generation = Some(1);
    let (pods, served) = (found.capacity.unwrap().status.clone(), found.traffic.unwrap().status.clone());
    capacity.status =
        pods.map(|it| CapacityTargetStatus { observed_generation, achieved_percent: 100, ..it });
    traffic.status = served.map(|it| TrafficTargetStatus { observed_generation, ..it });
    assert!(bench.run().starts_with("eu v1 100%"));
}

#[test]
fn a_release_with_a_weight_and_no_pods_stands_in_for_nobody() {
    let mut bench = with_no_incumbent();
    Arc::make_mut(bench.edit("v2", EU).targets("eu", "v1").capacity.as_mut().unwrap()).spec.percent = 0;
    bench.run();
    assert_eq!(bench.images(), ["v2"]);
}

#[test]
fn spent_targets_go_after_their_application() {
    let mut bench = Bench::with_v2_at(2, EU);
    let spent = bench.release("v1").metadata.name.clone().unwrap();
    Arc::make_mut(bench.site("eu").targets.get_mut(&spent).unwrap().installation.as_mut().unwrap())
        .spec
        .uninstall = true;
    (bench.snapshot.application, bench.snapshot.releases) = (None, Vec::new());
    bench.run();
    assert_eq!((bench.site("eu").targets.len(), bench.site("eu").targets.contains_key(&spent)), (1, false));
}

#[test]
fn a_deletion_that_a_block_holds_up_does_not_loop() {
    let mut bench = Bench::with_v2_at(2, BOTH);
    bench.snapshot.blocks.push(block("retail", "freeze"));
    bench.delete("v1").release("v1").annotate(annotation::CLUSTERS, "eu");
    assert_eq!(bench.run(), "");
}

#[test]
fn a_staged_remnant_that_lost_its_capacity_target_is_taken_over() {
    let mut bench = Bench::with_v2_at(0, EU);
    let name = bench.release("v2").name().to_owned();
    let staged = bench.targets("eu", "v2");
    staged.capacity = None;
    Arc::make_mut(staged.traffic.as_mut().unwrap()).spec.weight = 0;
    bench.forget(&["v1", "v2"]).run();
    assert_eq!(bench.release("v2").name(), name);
}

#[test]
fn a_remnant_does_not_count_where_nothing_was_ever_rendered() {
    let mut bench = Bench::with_v1(BOTH);
    let ghost = bench.targets("us", "v1").installation.as_mut().unwrap();
    Arc::make_mut(ghost).spec.chart = Chart::default();
    let report = install::status(ghost, &Outcome::BadChart("no chart".into()), NOW).unwrap();
    *ghost = Arc::new(report.object().clone());
    let snapshot = &bench.forget(&["v1"]).seen();
    let lineage = Lineage::of(snapshot, snapshot.application.as_ref().unwrap());
    assert_eq!(Vec::from_iter(lineage.versions[0].placement().chosen()), ["eu"]);
}

#[test]
fn an_abort_with_nobody_to_lead_waits_for_no_remnant() {
    let mut bench = with_no_incumbent();
    bench.edit("v2", EU).run();
    bench.unwell.push(("eu", "v1"));
    assert!(bench.forget(&["v1"]).delete("v2").run().contains("eu v2 uninstall"));
}

#[test]
fn a_remnant_that_the_aborted_release_succeeded_freezes_nothing() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.unwell.push(("eu", "v3"));
    bench.edit("v3", EU).run();
    assert!(bench.forget(&["v1", "v2"]).delete("v3").run().contains("eu v3 uninstall"));
}

#[test]
fn weights_do_not_wait_for_a_drain_that_waits_for_them() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.silent.push("eu");
    assert_eq!(bench.step("v2", 2).run(), "eu v2 100%");
    let target = Arc::make_mut(bench.targets("eu", "v2").capacity.as_mut().unwrap());
    target.status = Some(CapacityTargetStatus {
        observed_generation: target.metadata.generation,
        desired_replicas: Some(10),
        replicas: Some(12),
        available_replicas: 12,
        conditions: vec![Condition::new("Ready", false).because(reason::IN_PROGRESS, "draining")],
        ..CapacityTargetStatus::default()
    });
    assert_eq!(bench.run(), "eu v2 weight 100");
}

#[test]
fn a_release_whose_weight_stands_shrinks_only_once_the_agent_has_seen_the_other() {
    let mut bench = Bench::with_v1(EU);
    let steps = &mut bench.edit("v2", EU).application().spec.template.strategy.steps;
    *steps = vec![Step::new("canary", (100, 10), (9, 1)), Step::new("all", (100, 100), (0, 1))];
    bench.run();
    bench.step("v2", 1).run();
    bench.silent.push("eu");
    assert_eq!(bench.step("v2", 0).run(), "eu v1 weight 9");
    bench.silent.clear();
    assert_eq!(bench.run(), "eu v2 10%");
}

#[test]
fn a_goal_stays_on_record_while_nothing_leads() {
    let mut bench = Bench::with_v1(EU);
    bench.targets("eu", "v1").capacity = None;
    bench.forget(&["v1"]).connect_to_another(true);
    bench.run();
    let traffic = bench.site("eu").targets.values().next().unwrap().traffic.clone().unwrap();
    assert_eq!(Record::of(&*traffic).unwrap().percent, 100);
}

#[test]
fn a_release_whose_pods_never_started_is_not_taken_to_have_served() {
    for (is_unwell, weight) in [(false, 1), (true, 0)] {
        let mut bench = Bench::with_v1(EU);
        bench.unwell.extend(is_unwell.then_some(("eu", "v2")));
        bench.edit("v2", EU).run();
        let targets = bench.targets("eu", "v2");
        targets.traffic = None;
        assert_eq!(targets.holding().weight, weight);
    }
}

#[test]
fn a_cached_deployment_without_a_target_is_doubted() {
    let deployment =
        |release: &str| Arc::new(Deployment { release: release.into(), ..Deployment::default() });
    let snapshot =
        serving::Snapshot { deployments: ["v1", "v2"].map(deployment).into(), ..Default::default() };
    let targets = [Arc::new(InstallationTarget::new("v1", InstallationTargetSpec::default()))];
    assert_eq!(install::unvouched(&targets, &snapshot), [deployment("v2")]);
}

#[test]
fn a_target_that_was_made_again_at_zero_holds_the_pods_that_it_finds() {
    for (achieved, percent) in [(0, 0), (34, 33), (100, 100)] {
        let mut bench = Bench::with_v2_at(2, EU);
        let targets = bench.targets("eu", "v1");
        let capacity = Arc::make_mut(targets.capacity.as_mut().unwrap());
        let status = capacity.status.as_mut().unwrap();
        (capacity.spec.provisional, status.replicas, status.achieved_percent) = (true, Some(1), achieved);
        assert_eq!(targets.holding().percent, percent);
    }
}

#[test]
fn an_emptied_remnant_stays_empty_while_its_successors_cluster_is_cut_off() {
    let mut bench = Bench::with_v1(BOTH);
    bench.edit("v2", EU).run();
    bench.step("v2", 2).run();
    assert_eq!(bench.forget(&["v1", "v2"]).cut_off("eu").run(), "");
    assert_eq!(bench.images(), ["v2"]);
}

#[test]
fn a_rebuild_empties_no_cluster_on_the_word_of_another_whose_record_is_behind() {
    // Records from before there were epochs have no order.
    for (behind, epochs) in BOTH.iter().flat_map(|it| [(it, [1, 2]), (it, [0, 0])]) {
        let mut bench = Bench::with_v1(BOTH);
        for cluster in BOTH {
            let (clusters, epoch) =
                if cluster == behind { (*behind, epochs[0]) } else { ("eu,us", epochs[1]) };
            bench.rewrite_record(cluster, "v1", |it| Record { clusters: clusters.into(), epoch, ..it });
        }
        // The remnant's targets are stamped with one record before its Release is made again.
        for connecting in [true, false] {
            bench.connect_to_another(connecting);
            assert_eq!(bench.forget(&["v1"]).run(), "");
        }
        assert_eq!(bench.release("v1").annotation(annotation::CLUSTERS), Some("eu,us"));
    }
}

#[test]
fn an_abort_that_a_later_release_has_overtaken_holds_up_no_other() {
    let mut bench = Bench::with_v1(EU);
    bench.edit("v2", BOTH).run();
    bench.edit("v3", BOTH).run();
    bench.abort("v2", true).run();
    assert!(bench.targets("us", "v2").weight() > 0, "it stands in there");
    assert!(bench.edit("v4", BOTH).run().contains("eu v4 10%"));
}

#[test]
fn a_release_does_not_leave_the_last_cluster_whose_agent_runs() {
    let mut bench = Bench::with_v1(BOTH);
    bench.never_ran_v1();
    let wave = serde_json::json!({"names": ["eu", "us"]});
    let steps = &mut bench.edit("v2", BOTH).application().spec.template.strategy.steps;
    steps[0].clusters = serde_json::from_value(wave).unwrap();
    bench.run();
    bench.site("us").link = Link::Up(Agent::Stopped);
    bench.release("v2").annotate(annotation::CLUSTERS, "elsewhere");
    assert_eq!(bench.run(), "");
}

#[test]
fn an_abort_does_not_leave_the_last_traffic_to_a_stopped_agent() {
    let mut bench = Bench::with_v1(BOTH);
    bench.delete("v1").run();
    bench.step("v1", 1).run();
    bench.edit("v2", BOTH).run();
    bench.release("v1").spec.environment.strategy.steps[1].traffic.contender = 0;
    Arc::make_mut(bench.targets("eu", "v1").traffic.as_mut().unwrap()).spec.weight = 0;
    bench.site("us").link = Link::Up(Agent::Stopped);
    assert!(!bench.delete("v2").run().contains("eu v2 weight 0"));
    bench.site("us").link = Link::Up(Agent::Running);
    assert!(bench.run().contains("eu v2 weight 0"));
}

#[test]
fn pods_that_never_started_stand_in_for_nobody_whatever_selects_them() {
    type Doubt = fn(&mut Targets);
    let lost_weight: Doubt = |it| {
        let spec = &mut Arc::make_mut(it.traffic.as_mut().unwrap()).spec;
        (spec.weight, spec.provisional) = (0, true);
    };
    let no_chart: Doubt = |it| {
        let target = it.installation.as_mut().unwrap();
        Arc::make_mut(target).spec.chart.name.clear();
        let report = install::status(target, &Outcome::BadChart("no chart".into()), NOW).unwrap();
        *target = Arc::new(report.object().clone());
    };
    for doubt in [lost_weight, no_chart] {
        let mut targets = with_no_incumbent().targets("eu", "v1").clone();
        doubt(&mut targets);
        assert!(!targets.never_started());
        Arc::make_mut(targets.capacity.as_mut().unwrap()).status.as_mut().unwrap().proven_replicas = Some(0);
        assert!(targets.never_started());
    }
}

#[test]
fn an_abort_that_a_remnant_has_overtaken_holds_up_no_release() {
    let mut bench = Bench::with_v2_at(1, EU);
    let (backup, v2) = (bench.snapshot.releases.clone(), bench.targets("eu", "v2").clone());
    bench.edit("v3", EU).run();
    bench.snapshot.releases = backup;
    let name = bench.release("v2").name().to_owned();
    bench.site("eu").targets.insert(name, v2);
    bench.abort("v2", true).edit("v4", EU).run();
    assert_eq!(bench.release("v4").annotation(annotation::CLUSTERS), Some("eu"));
}

#[test]
fn a_rebuild_takes_over_what_is_seen_only_in_the_cluster_that_it_has_left() {
    let mut bench = Bench::with_v1(BOTH);
    let name = bench.release("v1").name().to_owned();
    let targets = bench.targets("eu", "v1");
    Arc::make_mut(targets.installation.as_mut().unwrap()).spec.uninstall = true;
    (targets.capacity, targets.traffic) = (None, None);
    bench.silent.push("eu");
    bench.forget(&["v1"]).cut_off("us").run();
    assert_eq!(bench.release("v1").name(), name);
}

#[test]
fn a_release_that_serves_while_it_leaves_gets_its_lost_installation_target_again() {
    let mut bench = Bench::with_v1(EU);
    bench.edit("v2", EU).run();
    bench.step("v2", 1).run();
    bench.silent.push("eu");
    bench.delete("v2").run();
    bench.targets("eu", "v2").installation = None;
    bench.run();
    let targets = bench.targets("eu", "v2");
    assert!(targets.hold_something() && targets.installation.as_ref().is_some_and(|it| !it.spec.uninstall));
}

#[test]
fn an_abort_returns_to_the_incumbent_though_its_release_was_never_placed() {
    let mut bench = Bench::with_v2_at(1, EU);
    assert_eq!(bench.edit("v3", &["nowhere"]).run(), "");
    let moves = bench.abort("v3", true).run();
    assert!(moves.starts_with("eu v1 100%, eu v1 weight 100, eu v2 weight 0"), "{moves}");
}

#[test]
fn a_step_back_confirms_no_weight_for_pods_that_never_started() {
    let mut bench = with_no_incumbent();
    bench.silent.push("us");
    bench.step("v1", 0).release("v1").annotate(annotation::CLUSTERS, "eu,us");
    bench.run();
    let none_yet = CapacityTargetStatus { proven_replicas: Some(0), ..Default::default() };
    Arc::make_mut(bench.targets("us", "v1").capacity.as_mut().unwrap()).status = Some(none_yet);
    (bench.silent, bench.unwell) = (vec![], vec![("us", "v1")]);
    bench.run();
    assert!(bench.targets("us", "v1").never_started());
}

#[test]
fn neither_does_an_abort_to_an_unproven_release() {
    let mut bench = with_no_incumbent();
    bench.silent.push("us");
    bench.release("v1").annotate(annotation::CLUSTERS, "eu,us");
    bench.run();
    let none_yet = CapacityTargetStatus { proven_replicas: Some(0), ..Default::default() };
    Arc::make_mut(bench.targets("us", "v1").capacity.as_mut().unwrap()).status = Some(none_yet);
    (bench.silent, bench.unwell) = (vec![], vec![("us", "v1"), ("us", "v2")]);
    bench.edit("v2", BOTH).run();
    bench.delete("v2").run();
    assert!(bench.targets("us", "v1").never_started());
}

#[test]
fn a_release_takes_over_no_installation_target_of_a_deleted_namesake() {
    let mut bench = Bench::with_v1(EU);
    let mut left = bench.targets("eu", "v1").installation.clone().unwrap();
    Arc::make_mut(&mut left).spec.chart_digest = Some("as it was then published".into());
    bench.delete("v1").run();
    bench.targets("eu", "v1").installation = Some(left);
    bench.run();
    let target = bench.targets("eu", "v1").installation.as_ref().unwrap();
    assert_eq!(target.spec.chart_digest.as_deref(), Some("1.0.0"));
}

#[test]
fn a_traffic_target_that_was_made_without_its_release_gets_its_settings() {
    let mut bench = Bench::with_v1(&["eu"]);
    let settings = slipway_api::Traffic { drain: Some("20s".into()), ..Default::default() };
    bench.edit("v2", &["eu"]).application().spec.template.traffic = Some(settings.clone());
    bench.run();
    bench.targets("eu", "v2").traffic.iter_mut().for_each(|it| Arc::make_mut(it).spec.traffic = None);
    assert_eq!(bench.run(), "");
    assert_eq!(
        bench.targets("eu", "v2").traffic.as_ref().and_then(|it| it.spec.traffic.clone()),
        Some(settings)
    );
}
