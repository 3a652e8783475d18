//! `strategyRef`, and `--require-strategy`.

use std::sync::Arc;

use slipway_api::{SharedStrategy, Step, Strategy, StrategyRef};

use super::*;
use crate::management::observe::policy::Lookup;
use crate::management::observe::seal::Key;

fn starting_at(percent: i32) -> Lookup {
    let steps = vec![Step::new("first", (100, percent), (1, 0)), Step::new("full", (0, 100), (0, 1))];
    Some(Ok(Arc::new(SharedStrategy::new("usual", Strategy { steps, ..Strategy::default() }))))
}

fn refer(bench: &mut Bench) -> &mut Bench {
    let template = &mut bench.edit("v2", EU).application().spec.template;
    (template.strategy, template.strategy_ref) =
        (Strategy::default(), Some(StrategyRef { name: "usual".into() }));
    bench
}

#[test]
fn the_namespace_s_own_comes_first_unless_the_shared_one_is_required() {
    for (own, shared, is_required, expected) in [
        (starting_at(20), starting_at(30), false, "eu v2 20%"),
        (None, starting_at(30), true, "eu v2 30%"),
        (starting_at(20), starting_at(30), true, "--require-strategy"),
        (None, None, false, r#"there is no Strategy "usual""#),
        (Some(Err("it cannot be read".into())), starting_at(30), false, "it cannot be read"),
    ] {
        let mut bench = Bench::with_v1(EU);
        let policy = &mut refer(&mut bench).snapshot.policy;
        (policy.own, policy.shared, policy.requires_strategy) = (own, shared, is_required);
        let said = bench.run() + &texts(bench.application().conditions());
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn an_edit_or_a_loss_of_the_strategy_changes_no_release() {
    let mut bench = Bench::with_v1(EU);
    refer(&mut bench).snapshot.policy.shared = starting_at(30);
    bench.run();
    for shared in [starting_at(60), None] {
        bench.snapshot.policy.shared = shared;
        assert_eq!((bench.run(), bench.images()), (String::new(), vec!["v1", "v2"]));
    }
    assert!(bench.step("v2", 1).run().contains("eu v2 100%"));
}

#[test]
fn requiring_one_stops_only_new_templates_with_steps_of_their_own() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.snapshot.policy.requires_strategy = true;
    assert!(bench.step("v2", 2).run().contains("eu v2 100%"));
    assert_eq!((bench.edit("v3", EU).run(), bench.images()), (String::new(), vec!["v1", "v2"]));
    assert!(bench.roll_back("v1", false).run().contains("eu v1 100%"));
}

#[test]
fn a_release_that_nothing_vouches_for_and_that_never_ran_makes_way_for_a_new_one() {
    let gated = |percent| {
        let mut strategy = Arc::unwrap_or_clone(starting_at(percent).unwrap().unwrap());
        strategy.spec.steps[0].approval = Some(Default::default());
        Some(Ok(Arc::new(strategy)))
    };
    let mut bench = Bench::with_v1(EU);
    refer(&mut bench).snapshot.policy.shared = gated(30);
    assert_eq!(bench.run(), "");
    // As after a restore, with the Strategy edited meanwhile.
    (bench.snapshot.policy.key, bench.snapshot.policy.shared) = (Key::new(&[8; 32]), gated(60));
    assert_eq!((bench.run(), bench.images()), ("eu v2 uninstall".into(), vec!["v1", "v2"]));
    assert_eq!(bench.release("v2").spec.environment.strategy.steps[0].capacity.contender, 60);
    bench.says("v2", "AwaitingApproval True");
}
