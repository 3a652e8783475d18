//! Steps that only take away, so that nothing but the gates holds them.

use std::sync::Arc;

use slipway_api::condition::{kind, reason};
use slipway_api::{Condition, Step, Write};

use super::EU;
use crate::management::observe::answers::ChartAnswers;
use crate::management::rollout;
use crate::management::targets::write::TargetWrite;
use crate::testing::fixtures::{Bench, NOW};

/// Both are whole, and `v2` has just been told to go to its last step.
fn about_to_empty_v1() -> Bench {
    let mut bench = Bench::with_v1(EU);
    bench.edit("v2", EU).application().spec.template.strategy.steps[0] =
        Step::new("both", (100, 100), (100, 100));
    bench.run();
    bench.step("v2", 2);
    bench
}

#[test]
fn nothing_shrinks_while_the_side_that_gains_is_not_ready() {
    let mut bench = about_to_empty_v1();
    bench.unwell.push(("eu", "v2"));
    assert_eq!(bench.run(), "");
    bench.unwell.clear();
    assert_eq!(bench.run(), "eu v1 weight 0, eu v1 0%");
}

#[test]
fn every_target_is_stamped_before_any_shrinks() {
    let plan = rollout::plan(&about_to_empty_v1().seen(), &ChartAnswers::new(), NOW);
    let only_stamps = |write: &TargetWrite| match write {
        TargetWrite::Capacity(Write::Update { from, to }) => from.spec == to.spec,
        TargetWrite::Traffic(Write::Update { from, to }) => from.spec == to.spec,
        _ => false,
    };
    assert_eq!(Vec::from_iter(plan.targets["eu"].iter().map(only_stamps)), [true; 4]);
}

#[test]
fn a_step_back_is_met_with_pods_that_fail_and_not_with_pods_that_are_missing() {
    for (reason, achieved) in [(reason::PODS_NOT_READY, 0), (reason::IN_PROGRESS, 1)] {
        let mut bench = Bench::with_v2_at(1, EU);
        let before = bench.release("v2").status.clone();
        bench.step("v2", 0).run();
        (bench.release("v2").status, bench.silent) = (before, vec!["eu"]);
        let target = Arc::make_mut(bench.targets("eu", "v2").capacity.as_mut().unwrap());
        let status = target.status.as_mut().unwrap();
        (status.desired_replicas, status.proven_replicas, status.available_replicas) = (Some(1), Some(1), 0);
        status.conditions = vec![Condition::new(kind::READY, false).because(reason, "")];
        bench.run();
        assert_eq!(bench.release("v2").achieved_step(), Some(achieved), "{reason}");
    }
}
