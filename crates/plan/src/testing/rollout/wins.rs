//! A cluster that a Release has won keeps it.

use std::sync::Arc;

use slipway_api::{Failover, InstallationPhase, Inventory, Meta, MetaMut, Step, annotation};

use super::placement::UP;
use super::{BOTH, EU};
use crate::agent::members::data;
use crate::agent::serving;
use crate::management::observe::seal::Key;
use crate::management::observe::targets::Targets;
use crate::testing::fixtures::{Act, Bench, block};

impl Bench {
    /// All of `eu`, then all of `us`, and then the last step.
    fn edit_in_waves(&mut self, image: &str) -> &mut Self {
        let steps = &mut self.edit(image, BOTH).application().spec.template.strategy.steps;
        *steps = ["eu", "us", "done"].map(|name| Step::new(name, (0, 100), (0, 100))).into();
        for (step, name) in steps.iter_mut().zip(BOTH) {
            step.clusters = serde_json::from_value(serde_json::json!({"names": [name]})).unwrap();
        }
        self
    }

    /// The images with traffic in `eu`, and in `us`.
    fn serving(&mut self) -> String {
        let images = |cluster: &&str| {
            let serving = self.sites[*cluster].targets.values().filter(|it| it.weight() > 0);
            String::from_iter(
                serving.filter_map(|it| it.installation.as_ref()?.spec.values.as_ref()?["image"].as_str()),
            )
        };
        Vec::from_iter(BOTH.iter().map(images)).join(" ")
    }
}

/// `v2` has won both clusters, and `v3` has taken `eu` from it.
fn with_v3_in_eu() -> Bench {
    let mut bench = Bench::with_v1(BOTH);
    bench.edit_in_waves("v2").run();
    bench.step("v2", 1).run();
    let moves = bench.edit_in_waves("v3").run();
    assert!(!moves.contains("us ") && !moves.contains("v1"), "{moves}");
    bench
}

#[test]
fn it_stays_until_a_later_wave_comes_and_an_abort_returns_to_it() {
    let cases: [(&str, Act, &str); 11] = [
        ("at rest", |_| {}, "v3 v2"),
        ("the later wave comes", |b| _ = b.step("v3", 1), "v3 v3"),
        ("an abort", |b| _ = b.abort("v3", true), "v2 v2"),
        (
            "an abort under a block",
            |b| b.abort("v3", true).snapshot.blocks.push(block("retail", "freeze")),
            "v2 v2",
        ),
        ("a deletion", |b| _ = b.delete("v3"), "v2 v2"),
        ("a rebuild", |b| _ = b.forget(&["v1", "v2", "v3"]), "v3 v2"),
        ("a damaged record", |b| b.release("v2").annotate(annotation::STATE, "{"), "v3 v2"),
        (
            "a deleted record",
            |b| _ = b.release("v2").metadata.annotations.get_or_insert_default().remove(annotation::STATE),
            "v3 v2",
        ),
        ("the winner is aborted", |b| _ = b.abort("v2", true), "v3 v1"),
        ("a held rollback", |b| _ = b.roll_back("v1", true), "v1 v1"),
        ("a rollback", |b| _ = b.roll_back("v1", false), "v1 v1"),
    ];
    for (name, act, expected) in cases {
        let mut bench = with_v3_in_eu();
        act(&mut bench);
        bench.run();
        assert_eq!(bench.serving(), expected, "{name}");
    }
}

#[test]
fn the_winner_goes_once_a_later_release_completes() {
    let mut bench = with_v3_in_eu();
    bench.step("v3", 2).run();
    assert_eq!(bench.images(), ["v1", "v3"]);
}

#[test]
fn each_cluster_shows_its_own_incumbent() {
    let mut bench = Bench::with_v1(BOTH);
    bench.edit_in_waves("v2").run();
    bench.edit("v3", BOTH).run();
    let (summary, names) =
        (bench.subject().summary(), ["v2", "v1"].map(|it| bench.release(it).name().to_owned()));
    assert_eq!(["eu", "us"].map(|it| summary.own_incumbent(it).unwrap_or_default()), names);
    assert_eq!([bench.targets("eu", "v2").percent(), bench.targets("us", "v1").percent()], [90, 90]);
}

#[test]
fn a_fix_on_top_of_an_unfinished_rollback_does_not_bring_the_bad_version_back() {
    let mut bench = Bench::with_v2_at(2, BOTH);
    bench.roll_back("v1", false).cut_off("us").run();
    let moves = bench.edit("v3", EU).run();
    assert!(moves.contains("eu v3 10%") && !moves.contains("v2"), "{moves}");
    let moves = bench.abort("v3", true).run();
    assert!(moves.contains("eu v3 uninstall") && !moves.contains("v2"), "{moves}");
}

/// `v2` has won `eu`, and only then is its origin asked for.
fn with_an_unsealed_winner() -> Bench {
    let mut bench = Bench::with_v1(BOTH);
    bench.edit_in_waves("v2").run();
    bench.snapshot.policy.requires_strategy = true;
    bench.snapshot.policy.key = Key::new(&[8; 32]);
    bench
}

#[test]
fn it_stays_while_the_proof_of_its_origin_is_out_of_sight() {
    let mut bench = with_an_unsealed_winner();
    bench.cut_off("eu").cut_off("us").run();
    let record = bench.release("v2").annotation(annotation::STATE).unwrap();
    assert_eq!(record.matches(r#""won":true"#).count(), 1, "{record}");
}

#[test]
fn it_is_not_forgotten_while_nothing_proves_its_origin() {
    let mut bench = with_an_unsealed_winner();
    bench.edit("v3", BOTH).site("eu").targets.clear();
    bench.plan_releases_once();
    let record = bench.release("v2").annotation(annotation::STATE).unwrap();
    assert_eq!(record.matches(r#""won":true"#).count(), 1, "{record}");
}

/// `v2` has won `eu` with a StatefulSet, and `v3` stands at its first step there.
fn with_members_of_a_winner() -> Bench {
    let mut bench = Bench::with_v1(BOTH);
    let list_members = |bench: &mut Bench, image| {
        let target = Arc::make_mut(bench.targets("eu", image).installation.as_mut().unwrap());
        target.status.as_mut().unwrap().inventory =
            Some(Inventory { stateful_sets: vec!["db".into()], ..Inventory::default() });
        bench.run();
    };
    list_members(&mut bench, "v1");
    bench.edit_in_waves("v2").run();
    list_members(&mut bench, "v2");
    bench.edit("v3", BOTH).run();
    bench
}

#[test]
fn the_loss_of_its_installation_target_gives_nothing_back_to_the_one_before() {
    for is_blocked in [false, true] {
        let mut bench = with_members_of_a_winner();
        bench.snapshot.blocks.extend(is_blocked.then(|| block("retail", "freeze")));
        bench.targets("eu", "v2").installation = None;
        bench.run();
        let phases = ["v1", "v2"].map(|it| bench.targets("eu", it).installation.as_ref().unwrap().spec.phase);
        assert_eq!(phases, [None, Some(InstallationPhase::LastStep)]);
    }
}

#[test]
fn members_wait_while_the_winner_s_installation_target_is_lost() {
    let mut bench = with_members_of_a_winner();
    let older = Arc::make_mut(bench.targets("eu", "v1").installation.as_mut().unwrap());
    older.spec.phase = Some(InstallationPhase::LastStep);
    let forerunners = |bench: &mut Bench| {
        let targets = &bench.site("eu").targets;
        let all = Vec::from_iter(targets.values().filter_map(|it| it.installation.clone()));
        let capacity_targets = targets.values().filter_map(|it| it.capacity.clone()).collect();
        let snapshot = serving::Snapshot { capacity_targets, ..Default::default() };
        Vec::from_iter(data::forerunners("db", &all, &snapshot).iter().map(|it| it.name().to_owned()))
    };
    assert_eq!(forerunners(&mut bench), [bench.release("v2").name()]);
    bench.targets("eu", "v2").installation = None;
    assert_eq!(forerunners(&mut bench), [""; 0]);
}

#[test]
fn it_outlasts_an_edit_of_the_list_that_is_undone_while_the_record_is_damaged() {
    let mut bench = Bench::with_v1(BOTH);
    bench.edit_in_waves("v2").application().spec.template.strategy.steps[0].advance_after = Some("1h".into());
    bench.run();
    let record = bench.release("v2").annotation(annotation::STATE).unwrap().to_owned();
    bench.release("v2").annotate(annotation::STATE, "{");
    bench.release("v2").annotate(annotation::CLUSTERS, "us");
    bench.run();
    bench.release("v2").annotate(annotation::STATE, record);
    bench.release("v2").annotate(annotation::CLUSTERS, "eu,us");
    bench.plan_releases_once();
    assert!(bench.release("v2").annotation(annotation::STATE).unwrap().contains(r#""won":true"#));
}

#[test]
fn a_late_installation_target_of_a_lost_rollback_wins_nothing() {
    let mut bench = Bench::with_v2_at(2, EU);
    let before = bench.site("eu").targets.clone();
    bench.silent.push("eu");
    bench.roll_back("v1", false).run();
    let name = bench.release("v1").name().to_owned();
    let late = Targets { capacity: None, traffic: None, ..bench.targets("eu", "v1").clone() };
    bench.site("eu").targets = before.into_iter().chain([(name, late)]).collect();
    bench.snapshot.releases.clear();
    bench.silent.clear();
    let moves = bench.edit("v3", EU).run();
    assert!(moves.contains("eu v2 weight 9") && !moves.contains("eu v1 weight"), "{moves}");
}

#[test]
fn an_abort_returns_to_a_lost_winner_that_has_been_emptied() {
    let mut bench = with_v3_in_eu();
    bench.forget(&["v2"]).run();
    bench.abort("v3", true).run();
    assert_eq!(bench.serving(), "v2 v2");
}

#[test]
fn it_goes_along_in_a_failover_while_that_proof_is_in_the_dead_cluster() {
    let mut bench = Bench::with_v1(BOTH);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.edit_in_waves("v2").run();
    bench.join("spare").link("us", UP).lose("eu");
    bench.snapshot.policy.requires_strategy = true;
    bench.snapshot.policy.key = Key::new(&[8; 32]);
    bench.wait(61).run();
    assert_eq!(bench.clusters_of("v2"), "spare,us");
    let record = bench.release("v2").annotation(annotation::STATE).unwrap();
    assert_eq!(record.matches(r#""won":true"#).count(), 1, "{record}");
}

#[test]
fn a_failover_empties_nothing_while_a_gate_keeps_the_winner_out_of_the_replacement() {
    let mut bench = Bench::with_v1(BOTH);
    bench.never_ran_v1();
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    let template = &mut bench.edit_in_waves("v2").application().spec.template;
    template.strategy.steps.swap(0, 1);
    template.cluster_requirements.regions.pop();
    bench.run();
    bench.step("v2", 1).run();
    bench.join("spare").link("us", UP).lose("eu");
    bench.snapshot.policy.requires_strategy = true;
    bench.snapshot.policy.key = Key::new(&[8; 32]);
    bench.release("v2").status = None;
    bench.wait(61).run();
    assert_eq!(bench.release("v2").annotation(annotation::RELOCATIONS), Some("spare=eu"));
}

#[test]
fn a_restored_release_loses_no_win_by_a_step_that_its_targets_overrule() {
    let mut bench = Bench::with_v1(BOTH);
    bench.edit_in_waves("v2").run();
    bench.step("v2", 1).run();
    let restored = bench.release("v2");
    (restored.metadata.uid, restored.metadata.generation) = (Some("restored".into()), Some(1));
    restored.spec.target_step = 0;
    let wins =
        |it: &mut Bench| it.release("v2").annotation(annotation::STATE).unwrap().matches("won").count();
    let before = wins(&mut bench);
    bench.plan_releases_once();
    assert_eq!((bench.release("v2").spec.target_step, wins(&mut bench)), (1, before));
}

#[test]
fn a_restored_release_wins_though_a_later_one_had_completed_and_was_taken_back() {
    let mut bench = Bench::with_v1(BOTH);
    bench.edit_in_waves("v2").run();
    let backup = bench.release("v2").clone();
    bench.edit("v3", BOTH).run();
    bench.step("v3", 2).run();
    let taken_back = bench.release("v3").name().to_owned();
    for cluster in BOTH {
        let targets = bench.targets(cluster, "v3");
        Arc::make_mut(targets.capacity.as_mut().unwrap()).spec.percent = 0;
        Arc::make_mut(targets.traffic.as_mut().unwrap()).spec.weight = 0;
    }
    bench.forget(&["v2", "v3"]).edit_in_waves("v2").snapshot.releases.push(backup.into());
    bench.run();
    assert!(bench.site("eu").targets.contains_key(&taken_back));
    let record = bench.release("v2").annotation(annotation::STATE).unwrap();
    assert!(record.contains(r#""won":true"#), "{record}");
}

#[test]
fn a_release_that_was_made_blindly_comes_after_the_remnant_of_its_generation() {
    let mut bench = Bench::with_v1(EU);
    let away = bench.lose("eu");
    bench.forget(&["v1"]).edit("v2", BOTH).run();
    assert_eq!(bench.release("v2").generation(), Some(0));
    *bench.site("eu") = away;
    bench.link("eu", UP).run();
    assert_eq!(bench.release("v2").generation(), Some(1));
}

#[test]
fn a_step_back_after_a_rebuild_regrows_the_remnant_though_another_cluster_is_silent() {
    let mut bench = Bench::with_v1(BOTH);
    bench.edit_in_waves("v2").run();
    bench.step("v2", 2).run();
    bench.forget(&["v1", "v2"]).cut_off("eu").run();
    bench.release("v2").status = None;
    let moves = bench.step("v2", 0).run();
    assert!(moves.starts_with("us v1 100%, us v1 weight 100, us v2 weight 0"), "{moves}");
}

#[test]
fn people_are_told_of_no_incumbent_that_has_lost_all_its_clusters() {
    let mut bench = with_v3_in_eu();
    let expected = format!("every cluster returns to {}", bench.release("v2").name());
    assert_eq!(bench.subject().way_back(), Some(expected));
}
