//! Aborts and rollbacks, and what they do not wait for.

use slipway_api::{GLOBAL_BLOCKS_NAMESPACE, Meta, MetaMut, StrategyRef, annotation};

use super::{BOTH, EU, check};
use crate::common::rollback::Rollback;
use crate::management::application;
use crate::management::observe::answers::ChartAnswers;
use crate::management::permit::admission;
use crate::management::rollout;
use crate::present::summary::{State, Subject};
use crate::present::{forecast, steering};
use crate::testing::fixtures::{Bench, NOW, block, texts};

const BACK_TO_V1: &str = "eu v1 100%, eu v1 weight 100, eu v2 weight 0, eu v2 0%, eu v2 uninstall";

#[test]
fn going_back_waits_neither_for_room_nor_for_another_cluster() {
    check(&[
        ("an abort under a quota", 1, EU, |b| b.abort("v2", true).over_quota.push(("eu", "v1")), BACK_TO_V1),
        ("a step forward under one", 1, EU, |b| b.step("v2", 2).over_quota.push(("eu", "v2")), "eu v2 100%"),
        ("a hold", 2, EU, |b| _ = b.roll_back("v1", true), BACK_TO_V1),
        ("a hold in mid rollout", 1, EU, |b| _ = b.roll_back("v1", true), BACK_TO_V1),
        (
            "a hold under a quota",
            2,
            EU,
            |b| b.roll_back("v1", true).over_quota.push(("eu", "v1")),
            BACK_TO_V1,
        ),
        ("a hold with a cluster cut off", 2, BOTH, |b| _ = b.roll_back("v1", true).cut_off("us"), BACK_TO_V1),
        (
            "a hold that cannot be read",
            2,
            EU,
            |b| b.release("v2").annotate(annotation::HOLD, "yes"),
            BACK_TO_V1,
        ),
        (
            "a rollback with a cluster cut off",
            2,
            BOTH,
            |b| _ = b.roll_back("v1", false).cut_off("us"),
            "eu v1 100%, eu v1 weight 100, eu v2 weight 0, eu v2 0%",
        ),
    ]);
}

#[test]
fn an_abort_that_trades_names_the_quota() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.abort("v2", true).over_quota.push(("eu", "v1"));
    bench.run();
    let causes = bench.subject().summary().causes;
    assert!(causes.iter().any(|it| it.cause.contains("exceeded quota: small")), "{causes:?}");
}

#[test]
fn an_abort_does_not_wait_for_the_next_templates_download() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.edit("v3", EU);
    let created = application::plan(&bench.seen(), &application::Answers::default(), NOW).releases;
    bench.snapshot.releases.extend(created.iter().map(|write| write.object().clone().into()));
    bench.release("v3").annotate(annotation::CLUSTERS, "eu");
    bench.step("v2", 0);
    let noted = rollout::plan(&bench.seen(), &ChartAnswers::new(), NOW).releases;
    *bench.release("v3") = noted[0].object().clone();
    let plan = rollout::plan(&bench.seen(), &ChartAnswers::new(), NOW);
    assert!(plan.pin.is_some() && plan.targets.contains_key("eu"), "{plan:?}");
}

#[test]
fn a_rollback_is_one_write_and_needs_no_repository() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.roll_back("v1", false).application().annotate(annotation::CHART_VERSION_RESOLVED, "2.0.0");
    let plan = application::plan(&bench.seen(), &application::Answers::default(), NOW);
    let made = plan.releases[0].object();
    assert_eq!((plan.resolve.as_ref(), made.spec.target_step), (None, 2));
    assert_eq!(made.annotation(annotation::CHART_DIGEST), Some("1.0.0"));

    bench.run();
    assert_eq!(bench.subject().state(), State::Complete);
    assert_eq!(bench.application().annotation(annotation::ROLLBACK_REQUEST), None);
    assert!(Rollback::due_in(bench.targets("eu", "v1").installation.as_ref().unwrap()).is_some());
}

#[test]
fn a_request_for_another_template_is_dropped() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.roll_back("v1", false).edit("v3", EU).run();
    assert_eq!(bench.release("v3").spec.target_step, 0);
    assert_eq!(bench.application().annotation(annotation::ROLLBACK_REQUEST), None);
}

#[test]
fn a_hold_lasts_until_the_template_changes_or_a_retry() {
    type Ending = fn(&mut Bench) -> &mut Bench;
    let cases: [(Ending, &str, &[&str], State); 4] = [
        (|b| b.edit("v2", EU), "", &["v1", "v2"], State::Aborted),
        (|b| b.edit("v1", EU), "eu v2 uninstall", &["v1"], State::Complete),
        (
            |b| b.edit("v3", EU),
            "eu v3 10%, eu v2 uninstall, eu v3 weight 1, eu v1 weight 9, eu v1 90%",
            &["v1", "v3"],
            State::Waiting,
        ),
        (
            |b| b.retry(),
            "eu v2 10%, eu v2 uninstall, eu v2 weight 1, eu v1 weight 9, eu v1 90%",
            &["v1", "v2"],
            State::Waiting,
        ),
    ];
    for (end, moves, images, state) in cases {
        let mut bench = Bench::with_v2_at(2, EU);
        bench.roll_back("v1", true).run();
        let said = texts(bench.application().conditions());
        assert!(said.contains("Stalled True RolledBack"), "{said}");
        assert_eq!(end(&mut bench).run(), moves);
        assert_eq!((&bench.images()[..], bench.subject().state()), (images, state));
    }
}

#[test]
fn a_hold_can_go_back_past_several_releases() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.edit("v3", EU).run();
    bench.step("v3", 2).run();
    let moves = bench.roll_back("v1", true).run();
    assert!(moves.contains("eu v1 weight 100, eu v3 weight 0") && !moves.contains("v2 100%"), "{moves}");
    assert_eq!(bench.images(), ["v1", "v3"]);
}

#[test]
fn a_revert_after_an_abort_replaces_nothing_and_can_be_rolled_back() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.edit("v3", EU).run();
    bench.abort("v3", true).run();
    assert_eq!(bench.edit("v2", EU).run(), "eu v3 uninstall");
    assert_eq!((bench.images(), bench.subject().state()), (vec!["v1", "v2"], State::Complete));

    // And where the revert has got a Release of its own.
    bench.edit("v3", EU).run();
    bench.edit("v2", EU).run();
    bench.step("v2", 2).run();
    let back = steering::rollback(&bench.subject(), None, false, NOW).unwrap();
    assert_eq!(back.object().spec.template, bench.release("v1").spec.environment);
}

#[test]
fn a_deleted_release_that_a_held_rollback_has_withdrawn_lets_the_plans_rest() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.silent.push("eu");
    bench.roll_back("v1", true).step("v1", 1).run();
    bench.cluster("eu").spec.suspended = true;
    bench.delete("v2").run();
    assert!(!bench.release("v1").annotation(annotation::STATE).unwrap().contains("skipped"));
}

#[test]
fn a_revert_soon_after_an_abort_revives_no_superseded_release() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.unwell.push(("eu", "v3"));
    bench.edit("v3", EU).run();
    assert_eq!(bench.images(), ["v1", "v2", "v3"]);
    let moves = bench.abort("v3", true).edit("v1", EU).run();
    assert_eq!((bench.images(), bench.subject().state()), (vec!["v1"], State::Complete), "{moves}");
}

#[test]
fn a_fix_waits_for_no_abort_to_a_cluster_that_has_left() {
    for before in [&["v2"][..], &["superseded", "v2"]] {
        let mut bench = Bench::with_v1(EU);
        bench.sites.remove("eu");
        bench.snapshot.clusters =
            bench.snapshot.clusters.iter().filter(|it| it.name() != "eu").cloned().collect();
        for image in before {
            bench.edit(image, &["us"]).run();
        }
        bench.abort("v2", true).run();
        let moves = bench.edit("v3", &["us"]).run();
        assert!(moves.contains("us v3 10%"), "{before:?}: {moves}");
    }
}

#[test]
fn history_keeps_what_shares_the_traffic_with_an_incumbent_that_was_stepped_back() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.application().spec.revision_history_limit = Some(1);
    bench.step("v2", 0).run();
    bench.edit("v3", EU).run();
    let moves = bench.abort("v3", true).run();
    assert_eq!(bench.site("eu").targets.values().map(|it| it.percent()).sum::<i32>(), 100, "{moves}");
}

#[test]
fn history_keeps_the_chart_of_a_rollback_until_that_is_complete() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.application().spec.revision_history_limit = Some(1);
    bench.silent.push("eu");
    let moves = bench.roll_back("v1", false).run();
    assert!(!moves.contains("uninstall"), "{moves}");
    bench.silent.clear();
    bench.run();
    assert_eq!(bench.images(), ["v2", "v1"]);
}

#[test]
fn a_rollback_overrides_the_blocks_that_its_user_may_not_list() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.snapshot.blocks.push(block(GLOBAL_BLOCKS_NAMESPACE, "freeze"));
    bench.run();
    let subject = Subject { blocks: Vec::new(), ..bench.subject() };
    let write = steering::past_blocks(&subject, steering::rollback(&subject, None, false, NOW).unwrap());
    let request = admission::Request::Update { old: &*subject.application, new: write.object() };
    assert_eq!(admission::review(&request, &bench.snapshot.blocks, NOW), Ok(()));
}

#[test]
fn a_forecast_has_an_unfinished_rollback_as_the_incumbent_also_with_a_shared_strategy() {
    let mut bench = Bench::with_v2_at(2, BOTH);
    bench.roll_back("v1", false).cut_off("us").run();
    bench.edit("v3", BOTH).application().spec.template.strategy_ref =
        Some(StrategyRef { name: "usual".into() });
    let incumbents = forecast::of(&bench.subject(), &bench.snapshot.clusters).incumbents;
    assert_eq!(incumbents["eu"], bench.release("v1").name());
}

#[test]
fn a_held_rollback_past_a_block_fills_a_cluster_that_has_joined_since() {
    let mut bench = Bench::with_v1(EU);
    for image in ["v2", "v3"] {
        bench.edit(image, EU).application().spec.template.cluster_requirements.regions[0].all = true;
        bench.run();
        bench.step(image, 2).run();
    }
    assert!(bench.join("spare").run().contains("spare v3 100%"));
    bench.snapshot.blocks.push(block("retail", "freeze"));
    bench.release("v3").annotate(annotation::BLOCK_OVERRIDE, "retail/freeze");
    let moves = bench.roll_back("v2", true).run();
    let spare = Vec::from_iter(moves.split(", ").filter(|it| it.starts_with("spare")));
    assert_eq!(
        spare,
        ["spare v2 100%", "spare v2 weight 100", "spare v3 weight 0", "spare v3 0%", "spare v3 uninstall"]
    );
}

#[test]
fn a_held_rollback_that_would_leave_data_behind_is_refused() {
    let mut bench = Bench::with_v1(EU);
    bench.edit("v2", BOTH).run();
    bench.step("v2", 2).run();
    bench.release("v2").annotate(annotation::STATEFUL, true);
    bench.run();
    let hold = |bench: &Bench| crate::present::steering::hold(&bench.subject(), None, bench.now);
    assert!(hold(&bench).unwrap_err().contains("leave its data behind in us"));
    bench.application().annotate(annotation::LEAVE_DATA, true);
    assert!(hold(&bench).is_ok());
}

#[test]
fn a_held_rollback_with_nowhere_to_return_stands_still_as_an_abort_does() {
    let mut bench = Bench::with_v2_at(0, EU);
    bench.roll_back("v1", true).never_ran_v1();
    bench.step("v2", 1).run();
    assert_eq!(bench.targets("eu", "v2").percent(), 10);
    bench.says("v2", "with no incumbent to go back to, it only stands still");
}
