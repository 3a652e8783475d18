mod approvals;
mod automation;
mod blind_spots;
mod choosing;
mod comparisons;
mod gates;
mod once;
mod order;
mod phases;
mod placement;
mod queues;
mod remembered;
mod returning;
mod scoped_blocks;
mod shared_strategies;
mod skipping;
mod soundness;
mod sources;
mod superseded;
mod surge;
mod test_runs;
mod waves;
mod wins;

use slipway_api::{MetaMut, annotation};

use crate::management::observe::health::Agent;
use crate::management::observe::health::Link;
use crate::management::targets::write::TargetWrite;
use crate::testing::fixtures::{Act, Bench, block, texts};

const EU: &[&str] = &["eu"];
const BOTH: &[&str] = &["eu", "us"];

/// A name, the step that `v2` stands at, its regions, what happens, and the moves that follow.
type Case = (&'static str, i32, &'static [&'static str], Act, &'static str);

fn check(cases: &[Case]) {
    let wrong = cases.iter().filter_map(|(name, step, regions, act, expected)| {
        let mut bench = Bench::with_v2_at(*step, regions);
        act(&mut bench);
        let moves = bench.run();
        (moves != *expected).then(|| format!("{name}: {moves}"))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn every_direction_grows_and_then_shrinks() {
    check(&[
        ("at rest", 1, BOTH, |_| {}, ""),
        // 9:1 to 50:50 must not visit 9:50.
        ("forward", 0, EU, |b| _ = b.step("v2", 1), "eu v2 50%, eu v1 weight 50, eu v2 weight 50, eu v1 50%"),
        (
            "past a step",
            0,
            EU,
            |b| _ = b.step("v2", 2),
            "eu v2 100%, eu v2 weight 100, eu v1 weight 0, eu v1 0%",
        ),
        ("back", 1, EU, |b| _ = b.step("v2", 0), "eu v1 90%, eu v2 weight 1, eu v1 weight 9, eu v2 10%"),
        (
            "back from complete",
            2,
            EU,
            |b| _ = b.step("v2", 1),
            "eu v1 50%, eu v1 weight 50, eu v2 weight 50, eu v2 50%",
        ),
        (
            "abort",
            1,
            EU,
            |b| _ = b.delete("v2"),
            "eu v1 100%, eu v1 weight 100, eu v2 weight 0, eu v2 0%, eu v2 uninstall",
        ),
        (
            "a third Release",
            1,
            EU,
            |b| _ = b.edit("v3", EU),
            "eu v1 90%, eu v3 10%, eu v3 weight 1, eu v2 weight 0, eu v1 weight 9, eu v2 0%, eu v2 uninstall",
        ),
        (
            "to another cluster",
            2,
            EU,
            |b| b.release("v2").annotate(annotation::CLUSTERS, "us"),
            "us v2 100%, us v2 weight 100, eu v2 weight 0, eu v2 0%, eu v2 uninstall",
        ),
    ]);
}

#[test]
fn a_move_waits_only_for_the_release_that_gains() {
    check(&[
        (
            "the contender is unwell in one cluster",
            1,
            BOTH,
            |b| b.step("v2", 2).unwell.push(("us", "v2")),
            "eu v2 100%, us v2 100%, eu v2 weight 100",
        ),
        (
            "the incumbent is unwell",
            1,
            EU,
            |b| b.step("v2", 2).unwell.push(("eu", "v1")),
            "eu v2 100%, eu v2 weight 100, eu v1 weight 0, eu v1 0%",
        ),
        (
            "an abort of an unwell contender",
            1,
            EU,
            |b| b.delete("v2").unwell.push(("eu", "v2")),
            "eu v1 100%, eu v1 weight 100, eu v2 weight 0, eu v2 0%, eu v2 uninstall",
        ),
        (
            "an abort to an unwell incumbent",
            1,
            EU,
            |b| b.delete("v2").unwell.push(("eu", "v1")),
            "eu v1 100%",
        ),
        ("a status of an older spec", 1, EU, |b| b.step("v2", 2).silent.push("eu"), "eu v2 100%"),
        (
            "forward with a cluster cut off",
            1,
            BOTH,
            |b| _ = b.step("v2", 2).cut_off("us"),
            "eu v2 100%, eu v2 weight 100",
        ),
        (
            "back with a cluster cut off",
            1,
            BOTH,
            |b| _ = b.step("v2", 0).cut_off("us"),
            "eu v1 90%, eu v2 weight 1, eu v1 weight 9, eu v2 10%",
        ),
    ]);
}

#[test]
fn nothing_moves_without_an_order() {
    fn blocked(bench: &mut Bench) -> &mut Bench {
        bench.snapshot.blocks.push(block("retail", "freeze"));
        bench
    }
    check(&[
        ("a block", 1, EU, |b| _ = blocked(b).step("v2", 2), ""),
        (
            "a block, and a list of only new clusters",
            1,
            EU,
            |b| blocked(b).release("v2").annotate(annotation::CLUSTERS, "us"),
            "",
        ),
        (
            "a block after the deletion of every Release was accepted",
            1,
            EU,
            |b| {
                let uids = ["v1", "v2"]
                    .map(|image| b.delete(image).release(image).metadata.uid.clone().unwrap_or_default());
                blocked(b).application().annotate(annotation::ACCEPTED_DELETIONS, uids.join(","));
            },
            "",
        ),
        ("a step that does not exist", 1, EU, |b| _ = b.step("v2", 3), ""),
        ("a superseded Release's step", 2, EU, |b| _ = b.step("v1", 0), ""),
        ("no Application", 1, EU, |b| b.snapshot.application = None, ""),
        ("no Releases", 1, EU, |b| b.snapshot.releases.clear(), ""),
        (
            "no statuses",
            1,
            EU,
            |b| ["v1", "v2"].into_iter().for_each(|image| b.release(image).status = None),
            "",
        ),
        ("the CRDs are being deleted", 1, EU, |b| b.delete("v2").snapshot.api_removed = true, ""),
    ]);
}

#[test]
fn the_status_says_what_it_waits_for_and_where() {
    let cases: [(Act, &str); 4] = [
        (|b| b.unwell.push(("us", "v2")), "Ready False ClustersNotReady us: crashing"),
        (
            |b| _ = b.cut_off("us"),
            "StrategyExecuted False StrategyExecutionFailed us: the cluster is unreachable: no route",
        ),
        (|b| b.silent.push("eu"), "eu: the agent has yet to report on the CapacityTarget"),
        (|b| b.site("us").link = Link::Up(Agent::Stopped), "us: the agent is not running there"),
    ];
    for (fault, expected) in cases {
        let mut bench = Bench::with_v2_at(1, BOTH);
        fault(bench.step("v2", 2));
        bench.run();
        let release = bench.release("v2");
        assert_eq!((release.achieved_step(), release.is_complete()), (Some(1), false), "{expected}");
        assert!(texts(release.conditions()).contains(expected), "{}", texts(release.conditions()));
    }
}

#[test]
fn a_deleted_release_takes_no_step_before_its_deletion_counts() {
    for is_deleted in [false, true] {
        let mut bench = Bench::with_v2_at(1, EU);
        bench.step("v2", 2);
        if is_deleted {
            bench.delete("v2");
        }
        let plan = crate::management::rollout::plan(&bench.seen(), &Default::default(), bench.now);
        let grows =
            |it: &TargetWrite| matches!(it, TargetWrite::Capacity(it) if it.object().spec.percent == 100);
        assert_eq!(plan.targets["eu"].iter().any(grows), !is_deleted);
    }
}
