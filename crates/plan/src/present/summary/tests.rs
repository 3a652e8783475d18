use super::*;
use crate::present::steering::{self, To};
use crate::present::vigil::{Goal, Outcome, Vigil};
use crate::testing::fixtures::{Act, Bench, NOW, block};

#[test]
fn each_state_has_its_cause_and_what_to_do() {
    let cases: [(Act, &str); 6] = [
        (|_| {}, "Waiting | the step is achieved | `promote`"),
        (|b| _ = b.step("v2", 2), "Complete"),
        (|b| _ = b.abort("v2", true), "Aborted | someone has aborted it | mend the template, or `retry`"),
        (
            |b| b.snapshot.blocks.push(block("retail", "freeze")),
            "Blocked retail/freeze | rollouts are blocked",
        ),
        (
            |b| _ = b.cut_off("us").step("v2", 2),
            "us | the cluster is unreachable: no route | bring the cluster back",
        ),
        (|b| _ = b.edit("v3", &["moon"]), "| correct the template, or what the message names"),
    ];
    for (act, expected) in cases {
        let mut bench = Bench::with_v2_at(1, &["eu", "us"]);
        act(&mut bench);
        bench.run();
        let Summary { state, causes, .. } = bench.subject().summary();
        let causes =
            causes.iter().map(|it| format!(" {} | {} | {}", it.place, it.cause, it.next).replace("  ", " "));
        let said = format!("{state:?}{}", String::from_iter(causes));
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn an_edit_that_never_got_a_release_is_rolled_back_to_what_runs_and_is_no_success() {
    let mut bench = Bench::with_v2_at(2, &["eu"]);
    let before = bench.subject();
    let edited = bench.edit("v3", &["eu"]).subject();
    let back = steering::rollback(&edited, None, false, NOW).unwrap();
    assert_eq!(back.object().spec.template, before.application.spec.template);
    let mut vigil = Vigil::new(&edited, Goal::Complete);
    assert_eq!([vigil.look(&edited), vigil.look(&before)], [Outcome::Pending, Outcome::Superseded]);
}

#[test]
fn a_command_that_cannot_be_obeyed_says_what_can() {
    let (half, done) = (Bench::with_v2_at(1, &["eu"]).subject(), Bench::with_v2_at(2, &["eu"]).subject());
    let step = |to| steering::promote(&half, to).map(|write| write.object().spec.target_step);
    assert_eq!([To::Next, To::Step("canary"), To::Step("2")].map(step), [Ok(2), Ok(0), Ok(2)]);
    assert_eq!(
        steering::rollback(&done, None, false, NOW).map(|it| it.object().spec.template.clone()),
        Ok(done.releases[0].spec.environment.clone())
    );
    for (refusal, expected) in [
        (step(To::Step("typo")).err(), "its steps are 0 \"canary\", 1 \"half\", 2 \"full\""),
        (steering::promote(&done, To::Next).err(), "at its last step"),
        (steering::abort(&done).err(), "use `rollback`"),
        (steering::retry(&half, NOW).err(), "neither aborted nor failed"),
        (
            steering::rollback(&Bench::with_v1(&["eu"]).subject(), None, false, NOW).err(),
            "no earlier complete Release",
        ),
        (steering::rollback(&done, Some("typo"), false, NOW).err(), "`history`"),
    ] {
        assert!(refusal.as_ref().is_some_and(|it| it.contains(expected)), "{refusal:?}");
    }
}

#[test]
fn an_aborted_rollout_shows_the_step_that_failed_and_not_the_first() {
    let mut bench = Bench::with_v2_at(1, &["eu"]);
    bench.steer_as("ann", steering::abort).unwrap();
    assert_eq!(bench.subject().state(), State::Aborted, "before mgmt has seen it");
    bench.run();
    let summary = bench.subject().summary();
    assert_eq!((summary.target_step, summary.progress()), (Some(0), "half (step 2 of 3)".into()));
}

#[test]
fn a_worker_is_not_said_to_have_traffic() {
    let web = Placement { available: 2, desired: 4, traffic: 25, ..Placement::default() };
    for (placement, expected) in [
        (web.clone(), Some("2/4 pods, 25% traffic")),
        (Placement { unshifted: true, ..web }, Some("2/4 pods")),
        (Placement { in_place: true, ready: true, ..Placement::default() }, Some("in place, ready")),
        (Placement { unshifted: true, ..Placement::default() }, None),
    ] {
        assert_eq!(holding(&placement).as_deref(), expected);
    }
}

#[test]
fn only_the_cluster_at_fault_is_blamed() {
    let mut bench = Bench::with_v2_at(1, &["eu", "us"]);
    bench.cut_off("us").step("v2", 2).run();
    assert_eq!(Vec::from_iter(bench.subject().summary().causes.iter().map(|it| &it.place)), ["us"]);
}

#[test]
fn a_stuck_release_does_not_stall_its_fix_while_it_goes() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.over_quota.push(("eu", "v2"));
    bench.edit("v2", &["eu"]).run();
    bench.journal.entries.clear();
    bench.edit("v3", &["eu"]).run();
    let stalls = bench.journal.entries.iter().filter(|it| it.event == "stalled").count();
    assert_eq!((stalls, bench.subject().state()), (0, State::Waiting));
}
