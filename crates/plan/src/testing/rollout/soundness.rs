//! Steps that cannot be meant.

use slipway_api::Step;

use super::EU;
use crate::present::summary::State;
use crate::testing::fixtures::{Bench, texts};

#[test]
fn a_rollout_holds_at_a_step_that_cannot_be_meant_and_can_be_aborted() {
    for (index, capacity, traffic, said) in [
        (0, (100, 0), (0, 100), "sends traffic to the contender"),
        (1, (0, 50), (50, 50), "sends traffic to the incumbent"),
        (2, (100, 0), (100, 0), "leaves the contender no pods"),
    ] {
        let mut bench = Bench::with_v1(EU);
        bench.edit("v2", EU).application().spec.template.strategy.steps[index] =
            Step::new("odd", capacity, traffic);
        let moves = match index {
            0 => bench.run(),
            _ => {
                bench.run();
                bench.step("v2", index.try_into().unwrap()).run()
            }
        };
        let conditions = texts(bench.release("v2").conditions());
        assert_eq!((&*moves, bench.subject().state()), ("", State::Stalled), "{conditions}");
        assert!(
            conditions.contains("Stalled True UnsoundStrategy") && conditions.contains(said),
            "{conditions}"
        );
        assert!(!bench.release("v2").is_complete());

        bench.abort("v2", true).run();
        assert_eq!(bench.targets("eu", "v1").percent(), 100);
    }
}
