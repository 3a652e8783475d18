//! The finds that concern a StatefulSet's members.

use super::*;

/// No Release has completed, and the superseded `v2` has a StatefulSet.
fn with_members_of_v2() -> Bench {
    let mut bench = with_no_incumbent();
    bench.edit("v2", EU).run();
    let installation = Arc::make_mut(bench.targets("eu", "v2").installation.as_mut().unwrap());
    let inventory = Inventory { stateful: true, stateful_sets: vec!["db".into()], ..Inventory::default() };
    installation.status.as_mut().unwrap().inventory = Some(inventory);
    bench.edit("v3", EU).run();
    bench
}

#[test]
fn a_superseded_release_whose_template_members_may_run_outlasts_a_rebuild() {
    let mut bench = with_members_of_v2();
    assert_eq!(bench.forget(&["v1", "v2", "v3"]).run(), "");
    let moves = bench.step("v3", 2).run();
    assert!(moves.contains("eu v2 uninstall"), "{moves}");
}

#[test]
fn a_remnant_records_that_it_has_members_though_its_release_never_did() {
    let mut bench = with_members_of_v2();
    let name = bench.release("v2").name().to_owned();
    bench.rewrite_record("eu", "v2", |record| Record { stateful: false, ..record });
    bench.forget(&["v2"]).run();
    bench.site("eu").targets.get_mut(&name).unwrap().installation = None;
    bench.run();
    assert!(bench.site("eu").targets.contains_key(&name));
}

#[test]
fn a_superseded_release_whose_template_members_may_run_gets_its_installation_target_again() {
    let mut bench = with_members_of_v2();
    let name = bench.release("v2").name().to_owned();
    bench.silent.push("eu");
    let targets = bench.targets("eu", "v2");
    targets.installation = None;
    Arc::make_mut(targets.traffic.as_mut().unwrap()).spec.weight = 0;
    let capacity = Arc::make_mut(targets.capacity.as_mut().unwrap());
    (capacity.spec.percent, capacity.spec.provisional) = (0, true);
    let status = capacity.status.as_mut().unwrap();
    status.replicas = Some(1);
    status.conditions.push(Condition::new("Operational", true));
    let release = bench.release("v2");
    let (mut state, _) = stored::read(release);
    state.behind.insert("eu".into(), Lag::Skipped);
    release.annotate(annotation::STATE, serde_json::json!(state));
    bench.run();
    let installation = bench.site("eu").targets[&name].installation.as_ref();
    assert_eq!(installation.map(|it| it.spec.uninstall), Some(false));
}

#[test]
fn an_unfinished_remnant_takes_the_members_of_the_last_release_when_that_is_deleted() {
    let mut bench = with_members_of_v2();
    bench.forget(&["v1", "v2", "v3"]).run();
    let v2 = bench.site("eu").targets.iter().find(|(_, it)| it.is_stateful()).unwrap().0.clone();
    bench.connect_to_another(true);
    bench.delete("v3").run();
    let spec = &bench.site("eu").targets[&v2].installation.as_ref().unwrap().spec;
    assert_eq!((spec.can_override, spec.member_percent), (true, Some(100)));
}

#[test]
fn the_template_gets_its_release_again_though_such_a_remnant_cannot_take_the_members() {
    let mut bench = with_members_of_v2();
    bench.forget(&["v1", "v2", "v3"]).run();
    bench.silent.push("eu");
    bench.delete("v3").run();
    assert_eq!(bench.images(), ["v3", "v3"]);
}

#[test]
fn a_stateful_release_that_never_ran_in_a_cluster_has_no_data_there() {
    let mut bench = Bench::with_v1(EU);
    bench.edit("v2", BOTH).run();
    let idle = bench.targets("us", "v2").clone();
    bench.abort("v2", true).run();
    bench.silent.push("us");
    bench.edit("v3", &["us"]).run();
    let inventory = Inventory { stateful: true, ..Inventory::default() };
    let mut idle = Targets { capacity: None, traffic: None, ..idle };
    for targets in [&mut idle, bench.targets("eu", "v1")] {
        Arc::make_mut(targets.installation.as_mut().unwrap()).status.as_mut().unwrap().inventory =
            Some(inventory.clone());
    }
    let name = bench.release("v2").name().to_owned();
    bench.site("us").targets = [(name, idle)].into();
    bench.release("v3").annotate(annotation::CLUSTERS, "us");
    bench.run();
    assert_eq!(bench.targets("us", "v3").installation.as_ref().unwrap().spec.data_may_be_in, ["eu"]);
}

#[test]
fn members_keep_their_template_while_a_forerunners_target_is_lost() {
    let mut bench = with_members_of_v2();
    let all = Vec::from_iter(bench.site("eu").targets.values().filter_map(|it| it.installation.clone()));
    let lost = Arc::new(CapacityTarget::new("lost", CapacityTargetSpec::default()));
    for (capacity_targets, found) in [(vec![], 1), (vec![lost], 0)] {
        let snapshot = serving::Snapshot { capacity_targets, ..Default::default() };
        assert_eq!(crate::agent::members::data::forerunners("db", &all, &snapshot).len(), found);
    }
}

#[test]
fn members_wait_while_two_releases_are_told_to_move_them() {
    let target = |name, member_percent| {
        let spec = InstallationTargetSpec { member_percent, ..InstallationTargetSpec::default() };
        Arc::new(InstallationTarget::new(name, spec))
    };
    for (other, waits) in [(None, false), (Some(100), true)] {
        let all = [target("v2", Some(10)), target("v1", other)];
        assert_eq!(crate::agent::members::data::disputed(&all[0], &all).is_some(), waits);
    }
}

#[test]
fn a_superseded_release_at_zero_is_fenced_against_its_own_late_writes() {
    let mut bench = with_members_of_v2();
    bench.step("v3", 1).run();
    let [superseded, lead] = ["v2", "v3"].map(|image| bench.targets("eu", image).clone());
    assert!(!superseded.hold_something() && superseded.carry_plan(&lead.record().unwrap().plan));
}

#[test]
fn the_lead_makes_the_members_while_its_forerunner_waits_for_a_once_hook() {
    let mut bench = with_members_of_v2();
    let waiting = OnceStatus { reached: Some("install/Job/migrate".into()), done: Vec::new() };
    for (once, may_create) in [(None, false), (Some(waiting), true)] {
        let forerunner = bench.targets("eu", "v2");
        Arc::make_mut(forerunner.installation.as_mut().unwrap()).status.as_mut().unwrap().once = once;
        Arc::make_mut(forerunner.capacity.as_mut().unwrap()).spec.percent = 100;
        let capacity_targets = Vec::from_iter(forerunner.capacity.clone());
        let snapshot = serving::Snapshot { capacity_targets, ..Default::default() };
        let all = Vec::from_iter(bench.site("eu").targets.values().filter_map(|it| it.installation.clone()));
        let lead = all.iter().find(|it| it.spec.can_override).unwrap();
        assert_eq!(crate::agent::members::data::may_create(lead, "db", &all, &snapshot), may_create);
    }
}

#[test]
fn in_a_replacement_the_members_of_an_idle_forerunner_all_run_the_lead() {
    for (relocations, percent) in [("", 10), ("eu=us", 100)] {
        let mut bench = with_members_of_v2();
        bench.site("eu").targets.retain(|_, it| it.percent() <= 10);
        bench.release("v3").annotate(annotation::RELOCATIONS, relocations);
        let snapshot = bench.seen();
        let lineage = Lineage::of(&snapshot, snapshot.application.as_ref().unwrap());
        let rollout = crate::management::goals::shares::rollout(&snapshot, &lineage);
        let eu = rollout.cluster("eu").unwrap();
        let due = crate::management::gates::members::due_members(&rollout, eu, eu.staying(eu.lead).unwrap());
        assert_eq!(due, Some(percent));
    }
}
