//! Blocks with `clusters`.

use std::sync::Arc;

use serde_json::json;
use slipway_api::ClusterMatch;

use super::placement::UP;
use super::*;

fn block_us(bench: &mut Bench) -> &mut Bench {
    let mut block = Arc::unwrap_or_clone(block("retail", "sale"));
    block.spec.clusters = Some(ClusterMatch { names: vec!["us".into()], ..ClusterMatch::default() });
    (block.spec.message, block.spec.author.name) = ("the autumn sale".into(), "ann".into());
    bench.snapshot.blocks.push(block.into());
    bench
}

#[test]
fn it_holds_the_moves_in_its_clusters_and_lets_an_abort_through() {
    check(&[
        (
            "a step",
            0,
            BOTH,
            |b| _ = block_us(b).step("v2", 1),
            "eu v2 50%, eu v1 weight 50, eu v2 weight 50, eu v1 50%",
        ),
        (
            "another cluster",
            1,
            EU,
            |b| _ = block_us(b).step("v2", 2),
            "eu v2 100%, eu v2 weight 100, eu v1 weight 0, eu v1 0%",
        ),
        (
            "an abort",
            1,
            &["us"],
            |b| _ = block_us(b).abort("v2", true),
            "us v1 100%, us v1 weight 100, us v2 weight 0, us v2 0%, us v2 uninstall",
        ),
    ]);
}

#[test]
fn the_step_is_not_met_until_it_is_lifted() {
    let mut bench = Bench::with_v1(BOTH);
    block_us(&mut bench).edit("v2", BOTH).run();
    assert_eq!((bench.release("v2").achieved_step(), bench.site("us").targets.len()), (None, 1));
    bench.says("v2", r#"retail/sale (ann says "the autumn sale")"#);
    bench.snapshot.blocks.clear();
    assert!(bench.run().starts_with("us v2 10%"));
}

#[test]
fn an_abort_does_not_finish_the_incumbent_s_move_out_of_a_blocked_cluster() {
    let mut bench = Bench::with_v2_at(0, &["us"]);
    bench.unwell.push(("eu", "v1"));
    bench.release("v1").annotate(annotation::CLUSTERS, "eu");
    bench.run();
    bench.unwell.clear();
    let moves = block_us(&mut bench).abort("v2", true).run();
    assert!(moves.contains("us v2 0%") && !moves.contains("us v1 weight 0"), "{moves}");
    bench.snapshot.blocks.clear();
    assert!(bench.run().contains("us v1 weight 0"));
}

#[test]
fn an_incumbent_that_has_failed_over_serves_on_where_the_lead_is_to_follow_it() {
    let mut bench = Bench::with_v1(&["us"]);
    block_us(&mut bench).edit("v2", &["us"]).run();
    let v1 = bench.release("v1");
    v1.annotate(annotation::CLUSTERS, "eu");
    v1.annotate(annotation::PLACED, "eu,us");
    v1.annotate(annotation::RELOCATIONS, "=us");
    let moves = bench.run();
    assert!(!moves.contains("us v1"), "{moves}");
    bench.snapshot.blocks.clear();
    assert!(bench.run().contains("us v2 weight 1, us v1 weight 0"));
}

#[test]
fn no_deadline_runs_while_it_keeps_a_cluster_from_its_turn() {
    for (step, most) in [(json!({"clusters": {"atOnce": 1}}), None), (json!({}), Some(5))] {
        let fields = json!({"progressDeadline": "5m", "onFailure": "Abort"});
        let mut bench = Bench::with_strategy([step, json!({}), json!({})], fields);
        bench.cluster("us").spec.max_rollouts = most;
        block_us(&mut bench).run();
        bench.wait(3600).run();
        bench.says("v2", "the autumn sale");
        bench.snapshot.blocks.clear();
        assert!(bench.run().starts_with("us v2 10%"));
    }
}

#[test]
fn a_replacement_is_filled_under_it_while_the_lead_queues_there() {
    let mut bench = Bench::with_v1(EU);
    bench.cluster("us").spec.region = "eu".into();
    bench.link("us", UP).silent.push("us");
    bench.drain("eu").run();
    bench.cluster("us").spec.max_rollouts = Some(1);
    block_us(&mut bench).edit("v2", EU).run();
    bench.silent.clear();
    let moves = bench.run();
    assert!(moves.ends_with("eu v1 uninstall") && !moves.contains("v2"), "{moves}");
}

#[test]
fn the_clusters_that_have_met_the_step_are_checked_meanwhile() {
    let step = json!({"checks": [{"name": "errors", "query": "errors", "max": 1, "interval": "10s"}]});
    for (errors, is_aborted) in [(0.5, false), (2.0, true)] {
        let mut bench =
            Bench::with_strategy([step.clone(), json!({}), json!({})], json!({"onFailure": "Abort"}));
        bench.metrics = vec![("eu", errors), ("us", 2.0)];
        block_us(&mut bench).run();
        bench.wait(60).run();
        let release = bench.release("v2");
        assert_eq!((release.spec.aborted, release.achieved_step()), (is_aborted, None));
        assert_eq!(Vec::from_iter(release.checks().iter().map(|it| &it.cluster)), ["eu"]);
    }
}

#[test]
fn a_failure_that_was_counted_under_it_stays_counted() {
    let check = json!({"name": "errors", "query": "errors", "max": 1, "interval": "10s", "failureLimit": 5});
    let mut bench = Bench::with_strategy([json!({"checks": [check]}), json!({}), json!({})], json!({}));
    bench.metrics = vec![("eu", 2.0)];
    block_us(&mut bench).run();
    bench.snapshot.blocks.clear();
    bench.unwell.push(("us", "v2"));
    bench.run();
    bench.wait(10).run();
    assert_eq!(Vec::from_iter(bench.release("v2").checks().iter().map(|it| it.failures)), [2]);
}
