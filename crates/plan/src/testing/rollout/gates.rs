//! Steps that only take away, so that nothing but the gates holds them.

use slipway_api::{Step, Write};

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
