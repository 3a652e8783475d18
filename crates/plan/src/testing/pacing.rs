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

/// A status is its reason, its pods, those of them that are selected, and its share.
fn traffic(weight: i32, goal: i32, (reason, pods, selected, share): (&str, i32, i32, i32)) -> TrafficTarget {
    let mut target = TrafficTarget::new("v2", Default::default());
    let status = json!({
        "observedGeneration": 1, "conditions": conditions(reason),
        "pods": pods, "selectedPods": selected, "achievedTraffic": share,
    });
    (target.metadata.generation, target.status) = (Some(1), serde_json::from_value(status).unwrap());
    target.spec.weight = weight;
    let record = Record { version: 1, weight: goal, ..Record::default() };
    slipway_api::MetaMut::annotate(&mut target, slipway_api::annotation::TARGET_RECORD, record.encode());
    target
}

#[test]
fn a_recount_waits_for_the_end_of_the_step() {
    let before = ("", 4, 4, 100);
    for (name, goal, to, other, can_wait) in [
        ("another Release grows", 100, ("", 4, 4, 80), (2, "InProgress", 4, 1), true),
        ("that one is there", 100, ("", 4, 4, 80), (2, "", 4, 4), false),
        ("its weight is about to move", 50, ("", 3, 3, 80), (2, "", 4, 4), true),
        ("its own pods are compared", 100, ("", 3, 3, 80), (2, "InProgress", 4, 1), false),
        ("it serves no longer", 50, ("", 4, 0, 0), (2, "InProgress", 4, 1), false),
        ("it is ready no longer", 50, ("InProgress", 4, 4, 80), (2, "InProgress", 4, 1), false),
    ] {
        let from = Arc::new(traffic(100, goal, before));
        let snapshot = serving::Snapshot {
            capacity_targets: vec![Arc::new(capacity(other))],
            traffic_targets: vec![from.clone()],
            ..Default::default()
        };
        let traffic_statuses = vec![Write::Status { from, to: traffic(100, goal, to) }];
        let mut plan = serving::Plan { traffic_statuses, ..Default::default() };
        assert_eq!(plan.has_reports_that_can_wait(&snapshot), can_wait, "{name}");
        plan.drop_reports_that_can_wait(&snapshot);
        assert_eq!(plan.traffic_statuses.is_empty(), can_wait, "{name}");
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
    for (before, after, can_wait) in [
        (&[installed][..], &[installed, grown][..], true),
        (&[installed, grown], &[installed], false),
        (&[], &[installed], false),
    ] {
        let [from, to] = [before, after].map(|phases| {
            let mut release = report("ClustersNotReady", "ClustersNotReady", 1).object().clone();
            let strategy = release.status.get_or_insert_default().strategy.get_or_insert_default();
            strategy.conditions = phases.iter().map(|it| Condition::new(it, true)).collect();
            release
        });
        assert_eq!(
            has_reports_that_can_wait(&[Write::Status { from: from.into(), to }]),
            can_wait,
            "{after:?}"
        );
    }
}
