//! `maxSurge` and `maxUnavailable`. Every chart has ten pods.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::testing::fixtures::template;

#[test]
fn a_cluster_keeps_between_the_floor_and_the_surge_and_arrives() {
    for (fields, bounds) in [
        (json!({}), (10, 19)),
        (json!({"maxSurge": 2}), (10, 12)),
        (json!({"maxSurge": "25%"}), (10, 13)),
        (json!({"maxSurge": 0, "maxUnavailable": 1}), (9, 10)),
        (json!({"maxSurge": 1, "maxUnavailable": "25%"}), (8, 11)),
    ] {
        let mut bench = Bench::with_strategy(Default::default(), fields.clone());
        let moves = [bench.run(), bench.step("v2", 2).run()].join(", ");
        let mut pods = BTreeMap::from([("v1", 10)]);
        let counts = moves.split(", ").filter_map(|it| {
            let (image, percent) = it.strip_prefix("eu ")?.strip_suffix('%')?.split_once(' ')?;
            pods.insert(image, percent.parse::<u32>().ok()?.div_ceil(10));
            Some(pods.values().sum())
        });
        assert_eq!(
            counts.fold((10, 10), |(low, high), it: u32| (it.min(low), it.max(high))),
            bounds,
            "{fields}: {moves}"
        );
        bench.says("v2", "Complete True");
    }
}

#[test]
fn pods_that_do_not_turn_ready_stop_the_walk_and_an_abort_takes_none() {
    let mut bench = Bench::with_strategy(Default::default(), json!({"maxSurge": 2}));
    bench.run();
    bench.step("v2", 2).unwell.push(("eu", "v2"));
    bench.run();
    assert_eq!(["v1", "v2"].map(|image| bench.targets("eu", image).percent()), [90, 30]);
    assert!(bench.abort("v2", true).run().starts_with("eu v1 100%"));
}

#[test]
fn a_full_cluster_is_named_with_the_numbers_and_the_remedy() {
    let mut bench = Bench::with_v2_at(0, EU);
    bench.step("v2", 2).over_quota.push(("eu", "v2"));
    bench.run();
    let cause = bench.subject().summary().causes.remove(0);
    assert_eq!(
        cause.cause,
        "there is no room for the surge, so 0 of 10 new pods run beside 9 old ones: exceeded quota: small"
    );
    assert!(cause.next.contains("strategy.maxSurge"));
}

#[test]
fn a_lost_target_takes_no_pod_away_before_the_agent_has_counted_them() {
    let mut bench = Bench::with_strategy(Default::default(), json!({"maxSurge": 2}));
    bench.run();
    bench.step("v2", 1).run();
    bench.step("v2", 2).silent.push("eu");
    bench.targets("eu", "v2").capacity = None;
    bench.run();
    assert!(bench.targets("eu", "v2").capacity.as_ref().is_some_and(|it| it.spec.provisional));
    assert_eq!(["v1", "v2"].map(|image| bench.targets("eu", image).weight()), [50, 50]);
}

#[test]
fn a_release_that_has_won_a_cluster_gets_its_pods_back_when_a_later_one_is_deleted() {
    let all = json!({"incumbent": 0, "contender": 100});
    let wave = json!({"clusters": {"names": ["eu"]}, "capacity": all, "traffic": all});
    let mut bench = Bench::with_strategy([json!({}), wave, json!({})], json!({"maxSurge": 2}));
    bench.run();
    bench.step("v2", 1).run();
    bench.edit("v3", BOTH).run();
    bench.step("v3", 1).run();
    let moves = bench.delete("v3").run();
    let first = moves.split(", ").find(|it| it.starts_with("eu "));
    assert!(first == Some("eu v2 100%") && !moves.contains("eu v1"), "{moves}");
}

#[test]
fn it_holds_where_the_incumbent_has_only_run_elsewhere() {
    let mut bench = Bench::with_v1(EU);
    let held = bench.site("eu").clone();
    bench.edit("v2", &["us"]).run();
    bench.step("v2", 2).run();
    *bench.site("eu") = held;
    bench.forget(&["v1", "v2"]).edit("v3", EU).extend_strategy(Default::default(), json!({"maxSurge": 2}));
    bench.run();
    bench.step("v3", 2).unwell.push(("eu", "v3"));
    bench.run();
    assert_eq!(bench.targets("eu", "v3").percent(), 30);
}

#[test]
fn a_cluster_that_is_added_at_a_step_gets_no_weight_before_its_pods() {
    let mut bench = Bench::with_strategy(Default::default(), json!({"maxSurge": 2}));
    bench.application().spec.template.cluster_requirements = template("v2", EU).cluster_requirements;
    bench.run();
    bench.step("v2", 1).run();
    bench.release("v2").annotate(annotation::CLUSTERS, "eu,us");
    bench.silent.push("us");
    bench.run();
    assert_eq!((bench.targets("us", "v2").percent(), bench.targets("us", "v2").weight()), (0, 0));
}
