use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};
use slipway_api::{CapacityTarget, Condition, MetaMut, Record, Release, TrafficTarget, Write};

use crate::agent::pacing::{capacity_can_wait, is_turning_back};
use crate::agent::serving;
use crate::management::observe::snapshot::Snapshot;
use crate::management::rollout::pacing::{has_reports_that_can_wait, is_urgent};
use crate::testing::fixtures::{Act, Bench, NOW, texts};

fn conditions(reason: &str) -> Value {
    let ready = json!({"type": "Ready", "status": if reason.is_empty() { "True" } else { "False" }, "reason": reason});
    json!([{"type": "Operational", "status": "True"}, ready])
}

/// At generation 2, with 4 pods desired. A status is its generation, reason, pods and proven pods.
fn capacity((generation, reason, pods, proven): (i64, &str, i32, i32)) -> CapacityTarget {
    let mut target = CapacityTarget::new("v2", Default::default());
    let status = json!({
        "observedGeneration": generation, "conditions": conditions(reason),
        "desiredReplicas": 4, "replicas": pods, "provenReplicas": proven,
    });
    (target.metadata.generation, target.status) = (Some(2), serde_json::from_value(status).unwrap());
    target
}

#[test]
fn a_target_holds_back_only_progress() {
    let growing = (2, "InProgress", 4, 1);
    for (name, from, to, can_wait) in [
        ("it begins to grow", (1, "", 1, 1), growing, true),
        ("one more pod", growing, (2, "PodsNotReady", 4, 2), true),
        ("it is there", growing, (2, "", 4, 4), false),
        ("it has been there", growing, (2, "PodsNotReady", 4, 4), false),
        ("it is stuck", growing, (2, "DeploymentStuck", 4, 1), false),
        ("it is ready no longer", (2, "", 4, 4), (2, "PodsNotReady", 4, 4), false),
        ("lost pods are back, and fail", (2, "InProgress", 4, 4), (2, "PodsNotReady", 4, 4), false),
        ("it has too many after all", growing, (2, "InProgress", 5, 1), false),
        ("less is proven", (1, "", 8, 8), (2, "InProgress", 8, 4), false),
    ] {
        let write = Write::Status { from: Arc::new(capacity(from)), to: capacity(to) };
        assert_eq!(capacity_can_wait(&write), can_wait, "{name}");
    }
}

#[test]
fn a_target_holds_back_the_going_of_spare_pods_and_a_repair_that_an_order_overtakes() {
    let draining = |available, reason| {
        let mut target = capacity((2, reason, 6, 4));
        target.status.as_mut().unwrap().available_replicas = available;
        target
    };
    let broken = |generation| {
        let mut target = capacity((generation, "InternalError", 4, 1));
        target.status.as_mut().unwrap().conditions[0] = Condition::new("Operational", false);
        target
    };
    let growing = |goal| {
        let mut target = capacity((2, "InProgress", 4, 1));
        let record = Record { version: 1, percent: goal, ..Record::default() };
        target.annotate(slipway_api::annotation::TARGET_RECORD, record.encode());
        target
    };
    for (name, from, to, can_wait) in [
        ("the spare ones go", draining(6, "InProgress"), draining(4, "InProgress"), true),
        ("one that stays is gone", draining(6, "InProgress"), draining(3, "InProgress"), false),
        ("some fail", draining(6, "InProgress"), draining(4, "PodsNotReady"), false),
        ("there are spare ones", draining(4, "InProgress"), draining(6, "InProgress"), false),
        ("a fault has ended", broken(2), growing(0), false),
        ("and an order is to come", broken(2), growing(50), true),
        ("or has come", broken(1), growing(0), true),
    ] {
        assert_eq!(capacity_can_wait(&Write::Status { from: from.into(), to }), can_wait, "{name}");
    }
}

/// A status is its reason, its pods, those of them that are selected, and its share.
fn traffic(weight: i32, goal: i32, (reason, pods, selected, share): (&str, i32, i32, i32)) -> TrafficTarget {
    let mut target = TrafficTarget::new("v2", Default::default());
    let status = json!({
        "observedGeneration": 1, "conditions": conditions(reason),
        "pods": pods, "selectedPods": selected, "servingPods": selected, "achievedTraffic": share,
    });
    (target.metadata.generation, target.status) = (Some(1), serde_json::from_value(status).unwrap());
    target.spec.weight = weight;
    let record = Record { version: 1, weight: goal, ..Record::default() };
    slipway_api::MetaMut::annotate(&mut target, slipway_api::annotation::TARGET_RECORD, record.encode());
    target
}

fn waits(from: TrafficTarget, to: TrafficTarget, capacity: CapacityTarget) -> bool {
    let from = Arc::new(from);
    let snapshot = serving::Snapshot {
        capacity_targets: vec![Arc::new(capacity)],
        traffic_targets: vec![from.clone()],
        ..Default::default()
    };
    let mut plan = serving::Plan { traffic_statuses: vec![Write::Status { from, to }], ..Default::default() };
    let can_wait = plan.has_reports_that_can_wait(&snapshot);
    plan.drop_reports_that_can_wait(&snapshot);
    assert_eq!(plan.traffic_statuses.is_empty(), can_wait);
    can_wait
}

#[test]
fn a_recount_waits_for_the_end_of_the_step() {
    for (name, goal, to, other, can_wait) in [
        ("another Release grows", 100, ("", 4, 4, 80), (2, "InProgress", 4, 1), true),
        ("that one is there", 100, ("", 4, 4, 80), (2, "", 4, 4), false),
        ("its weight is about to move", 50, ("", 3, 3, 80), (2, "", 4, 4), true),
        ("its own pods are compared", 100, ("", 3, 3, 80), (2, "InProgress", 4, 1), false),
        ("it serves no longer", 50, ("", 4, 0, 0), (2, "InProgress", 4, 1), false),
        ("it is ready no longer", 50, ("InProgress", 4, 4, 80), (2, "InProgress", 4, 1), false),
    ] {
        let (from, to) = (traffic(100, goal, ("", 4, 4, 100)), traffic(100, goal, to));
        assert_eq!(waits(from, to, capacity(other)), can_wait, "{name}");
    }
}

#[test]
fn the_traffic_of_a_release_whose_pods_start_waits_unless_it_loses_some() {
    let (starting, there, stuck) = ((2, "InProgress", 4, 1), (2, "", 4, 4), (2, "DeploymentStuck", 4, 1));
    let (before, one_more) = (("", 2, 2, 50), ("PodsNotReady", 3, 3, 40));
    for (name, goal, to, own, can_wait) in [
        ("a new pod is not ready yet", 50, one_more, starting, true),
        ("its weight is about to rise", 100, one_more, there, true),
        ("nothing more is to come", 50, one_more, there, false),
        ("its weight is about to fall", 10, one_more, starting, false),
        ("its pods cannot be made", 50, one_more, stuck, false),
        ("a serving pod is lost", 50, ("PodsNotReady", 3, 1, 20), starting, false),
        ("a label cannot be written", 50, ("InternalError", 3, 3, 40), starting, false),
    ] {
        assert_eq!(
            waits(traffic(50, goal, before), traffic(50, goal, to), capacity(own)),
            can_wait,
            "{name}"
        );
    }
}

#[test]
fn a_new_weight_is_acknowledged_at_once_unless_it_is_none_for_pods_that_start() {
    for (weight, selected, provisional, can_wait) in
        [(0, 0, false, true), (0, 0, true, false), (50, 2, false, false)]
    {
        let [mut from, mut to] = [(); 2].map(|()| traffic(weight, weight, ("", 2, selected, weight)));
        from.status.as_mut().unwrap().observed_generation = Some(0);
        to.spec.provisional = provisional;
        assert_eq!(waits(from, to, capacity((2, "InProgress", 4, 1))), can_wait, "{weight}, {provisional}");
    }
}

fn report(from: &str, to: &str, generation: i64) -> Write<Release> {
    let release = |reason, generation| {
        let mut release = Release::new("v2", Default::default());
        let status = json!({"observedGeneration": generation, "conditions": conditions(reason)});
        release.status = serde_json::from_value(status).unwrap();
        release
    };
    Write::Status { from: Arc::new(release(from, 1)), to: release(to, generation) }
}

#[test]
fn a_release_holds_back_only_messages_and_counts() {
    let counts = || report("Superseded", "Superseded", 1);
    for (name, releases, can_wait) in [
        ("counts", vec![counts()], true),
        ("a new step", vec![report("ClustersNotReady", "ClustersNotReady", 2)], false),
        ("another reason", vec![report("ClustersNotReady", "Aborted", 1)], false),
        ("counts at a met step", vec![report("", "", 1)], false),
        ("counts beside a met step", vec![counts(), report("ClustersNotReady", "", 1)], false),
    ] {
        assert_eq!(has_reports_that_can_wait(&releases), can_wait, "{name}");
    }
}

#[test]
fn only_the_way_back_is_urgent() {
    let target = |generation, percent, pods| {
        let mut target = capacity((2, "", pods, pods));
        let record = Record { version: 1, generation, percent, ..Record::default() };
        slipway_api::MetaMut::annotate(&mut target, slipway_api::annotation::TARGET_RECORD, record.encode());
        Arc::new(target)
    };
    assert!(is_turning_back(&[target(0, 100, 2), target(1, 0, 2)]));
    assert!(!is_turning_back(&[target(0, 100, 4), target(1, 0, 0)]));
    assert!(!is_turning_back(&[target(0, 0, 2), target(1, 100, 2)]));
}

#[test]
fn only_a_move_forward_queues_for_a_busy_cluster() {
    let cases: [(Act, Option<u64>); 6] = [
        (|_| {}, None),
        (|b| _ = b.step("v2", 2), Some(120)),
        (
            |b| b.step("v2", 2).release("v2").spec.environment.strategy.progress_deadline = Some("5m".into()),
            Some(30),
        ),
        (|b| _ = b.step("v2", 0), None),
        (|b| _ = b.step("v2", 2).abort("v2", true), None),
        (|b| b.step("v2", 2).release("v2").annotate(slipway_api::annotation::RELOCATIONS, "us=eu"), None),
    ];
    for (number, (act, expected)) in cases.into_iter().enumerate() {
        let mut bench = Bench::with_v2_at(1, &["eu"]);
        act(&mut bench);
        let patience = crate::management::rollout::pacing::patience(&bench.snapshot.releases);
        assert_eq!(patience.map(|it| it.as_secs()), expected, "{number}");
    }
}

#[test]
fn a_rollout_that_queues_for_a_busy_cluster_says_so() {
    let mut seen = Bench::with_v2_at(1, &["eu"]).step("v2", 2).seen();
    seen.views.get_mut("eu").unwrap().is_busy = true;
    let writes = crate::management::rollout::plan(&seen, &Default::default(), NOW).releases;
    let said = String::from_iter(writes.iter().map(|it| texts(it.object().conditions())));
    assert!(said.contains("eu: it waits behind other rollouts"), "{said}");
}

#[test]
fn only_a_move_forward_can_wait_for_a_busy_cluster() {
    type Change = fn(&mut Bench);
    let cases: [(&str, Change, &str); 3] = [
        ("forward", |_| {}, "eu,us"),
        ("back from a step that is not met", |it| _ = it.step("v2", 1), ""),
        ("the incumbent has lost a target", |it| it.targets("eu", "v1").traffic = None, "us"),
    ];
    for (name, change, expected) in cases {
        let mut bench = Bench::with_v2_at(0, &["eu", "us"]);
        bench.step("v2", 2).unwell.extend([("eu", "v2"), ("us", "v2")]);
        bench.run();
        change(&mut bench);
        let plan = crate::management::rollout::plan(&bench.seen(), &Default::default(), bench.now);
        assert_eq!(plan.advancing.map(slipway_api::meta::join).as_deref(), Some(expected), "{name}");
    }
}

#[test]
fn an_abort_is_urgent_until_a_fix_has_begun_and_a_teardown_is_not() {
    let cases: [(&str, Act, bool); 5] = [
        ("a step", |b| _ = b.step("v2", 2), false),
        ("an abort", |b| _ = b.abort("v2", true), true),
        ("a fix waits", |b| b.abort("v2", true).edit("v3", &["eu"]).silent.push("eu"), true),
        ("it has begun", |b| _ = b.abort("v2", true).edit("v3", &["eu"]), false),
        (
            "a teardown",
            |b| {
                b.silent.push("eu");
                b.application().metadata.deletion_timestamp = Some(Time(NOW));
            },
            false,
        ),
    ];
    for (name, act, expected) in cases {
        let mut bench = Bench::with_v2_at(1, &["eu"]);
        act(&mut bench);
        bench.run();
        let Snapshot { application, releases, .. } = &bench.snapshot;
        assert_eq!(is_urgent(application.as_deref(), releases), expected, "{name}");
    }
}

#[test]
fn a_release_holds_back_no_lost_phase_and_no_installation() {
    let (installed, grown) = ("ContenderAchievedInstallation", "ContenderAchievedCapacity");
    for (reason, before, after, can_wait) in [
        ("ClustersNotReady", &[installed][..], &[installed, grown][..], true),
        ("ClustersNotReady", &[installed, grown], &[installed], false),
        ("ClustersNotReady", &[], &[installed], false),
        ("Superseded", &[installed, grown], &[installed], false),
    ] {
        let [from, to] = [before, after].map(|phases| {
            let mut release = report(reason, reason, 1).object().clone();
            let strategy = release.status.get_or_insert_default().strategy.get_or_insert_default();
            strategy.conditions = phases.iter().map(|it| Condition::new(it, true)).collect();
            release
        });
        let write = Write::Status { from: from.into(), to };
        assert_eq!(has_reports_that_can_wait(&[write]), can_wait, "{reason}: {after:?}");
    }
}

#[test]
fn that_its_targets_are_made_can_wait_unless_a_fault_ends_with_it() {
    for (reason, can_wait) in [("InProgress", true), ("ChartFetchFailure", false)] {
        let [from, to] =
            [Condition::new("Scheduled", false).because(reason, ""), Condition::new("Scheduled", true)].map(
                |scheduled| {
                    let mut release = report("ClustersNotReady", "ClustersNotReady", 1).object().clone();
                    release.status.get_or_insert_default().conditions.push(scheduled);
                    release
                },
            );
        assert_eq!(
            has_reports_that_can_wait(&[Write::Status { from: from.into(), to }]),
            can_wait,
            "{reason}"
        );
    }
}

#[test]
fn a_rollback_is_urgent_before_it_has_a_release() {
    let mut bench = Bench::with_v2_at(2, &["eu"]);
    let Snapshot { application, releases, .. } = &bench.roll_back("v1", false).snapshot;
    assert!(is_urgent(application.as_deref(), releases));
}
