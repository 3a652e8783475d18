//! `after`, and outputs.

use std::sync::Arc;

use serde_json::json;
use slipway_api::{After, Application, Meta, ValueSource};

use super::*;
use crate::management::observe::leaders::Leader;
use crate::management::observe::turns::Turns;
use crate::management::permit::order::cycle;

impl Bench {
    fn follow(&mut self, leader: &Self, same_label: Option<&str>) -> &mut Self {
        let mut application = leader.subject().application;
        Arc::make_mut(&mut application).metadata.name = Some("db".into());
        let releases = leader.snapshot.releases.clone();
        self.snapshot.leaders.insert("db".into(), Ok(Leader { application, releases }));
        self.application().spec.after =
            vec![After { application: "db".into(), same_label: same_label.map(Into::into) }];
        self
    }

    fn give_out(&mut self, cluster: &str, address: &str) -> &mut Self {
        let target = Arc::make_mut(self.targets(cluster, "v1").installation.as_mut().unwrap());
        target.status.as_mut().unwrap().outputs = [("address".into(), address.into())].into();
        self.run();
        self
    }
}

#[test]
fn a_follower_says_what_it_waits_for_and_installs_nothing() {
    let cases: [(Act, Option<&str>, &str); 5] = [
        (|b| _ = b.edit("v2", EU), None, "WaitingForLeader it comes after db, which has yet to complete"),
        (|b| _ = b.edit("v2", EU).run(), None, "which has yet to complete"),
        (
            |b| {
                b.edit("v2", EU).run();
                b.abort("v2", true).run();
            },
            None,
            "LeaderFailed it comes after db, which is aborted",
        ),
        (|_| {}, Some("build"), "which has yet to get the label build=2"),
        (|_| {}, Some("other"), "give this Application that label"),
    ];
    for (act, label, expected) in cases {
        let (mut leader, mut follower) = (Bench::with_v1(EU), Bench::with_v1(EU));
        act(&mut leader);
        follower.application().set_label("build", "2");
        assert_eq!(follower.follow(&leader, label).edit("v2", EU).run(), "");
        follower.says("v2", expected);

        let mut leader = Bench::with_v1(EU);
        leader.application().set_label("build", "2");
        assert!(follower.follow(&leader, Some("build")).run().starts_with("eu v2 10%"));
    }
}

#[test]
fn aborts_and_rollbacks_wait_for_no_leader() {
    let cases: [(i32, Act); 3] = [
        (1, |b| _ = b.abort("v2", true)),
        (2, |b| _ = b.roll_back("v1", false)),
        (2, |b| _ = b.roll_back("v1", true)),
    ];
    for (step, act) in cases {
        let mut follower = Bench::with_v2_at(step, EU);
        act(follower.follow(&Bench::with_v2_at(0, EU), None));
        assert!(follower.run().contains("eu v2 0%"));
    }
}

#[test]
fn in_a_cluster_that_both_come_to_the_leader_serves_first() {
    let (mut leader, mut follower) = (Bench::with_v1(EU), Bench::with_v1(EU));
    assert_eq!(follower.follow(&leader, None).join("spare").drain("eu").run(), "");
    leader.unwell.push(("spare", "v1"));
    leader.join("spare").drain("eu").run();
    assert_eq!(follower.follow(&leader, None).run(), "");
    follower.says("v1", "it comes after db, which has yet to serve there");
    leader.unwell.clear();
    leader.run();
    assert!(follower.follow(&leader, None).run().starts_with("spare v1 100%"));
}

#[test]
fn an_output_comes_from_the_same_cluster_and_is_fixed_once_it_is_taken() {
    let (mut leader, mut follower) = (Bench::with_v1(BOTH), Bench::with_v1(BOTH));
    let output = json!([{"name": "address", "from": {"kind": "Service", "name": "db", "jsonPath": "{.spec.clusterIP}"}}]);
    leader.release("v1").spec.environment.outputs = serde_json::from_value(output).unwrap();
    leader.application().spec.template = leader.release("v1").spec.environment.clone();
    let source = ValueSource {
        application: "db".into(),
        output: "address".into(),
        path: "db.host".into(),
        ..Default::default()
    };
    follower.edit("v2", BOTH).application().spec.template.values_from = vec![source];
    let moves = follower.follow(leader.give_out("eu", "10.0.0.1"), None).run();
    assert!(moves.starts_with("eu v2 10%") && !moves.contains("us"), "{moves}");
    follower.says("v2", r#"us: it takes the output "address" of db, which has no value there yet"#);

    follower.follow(leader.give_out("us", "10.0.0.2").give_out("eu", "10.9.9.9"), None).run();
    follower.says("v2", "InputsChanged True");
    for (cluster, address) in [("eu", "10.0.0.1"), ("us", "10.0.0.2")] {
        follower.targets(cluster, "v2").installation = None;
        follower.run();
        let given = json!(follower.targets(cluster, "v2").installation.as_ref().unwrap().spec).to_string();
        assert!(given.contains(address), "{given}");
    }
}

#[test]
fn a_cycle_is_named_by_its_members() {
    for (graph, expected) in [
        ("ab bc ca", "a after b after c after a"),
        ("aa", "a after a"),
        ("abc bc c", ""),
        ("ab bc cb", ""),
        ("ax", ""),
    ] {
        let all = Vec::from_iter(graph.split(' ').map(|names| {
            let mut application = Application::new(&names[..1], Default::default());
            application.spec.after =
                names[1..].chars().map(|it| After { application: it.into(), same_label: None }).collect();
            application
        }));
        let said = cycle(&all[0], |name| all.iter().find(|it| it.metadata.name.as_deref() == Some(name)))
            .unwrap_or_default();
        assert!(said.contains(expected) && said.is_empty() == expected.is_empty(), "{graph}: {said}");
    }
}

/// A leader that has filled `spare`, and its follower, which has yet to.
fn in_mid_drain() -> (Bench, Bench) {
    let (mut leader, mut follower) = (Bench::with_v2_at(2, EU), Bench::with_v1(EU));
    follower.follow(&leader, None).join("spare").drain("eu").run();
    leader.snapshot.followers = follower.snapshot.releases.clone();
    let moves = leader.join("spare").drain("eu").run();
    assert!(moves.contains("spare v2") && !moves.contains("eu v2"), "{moves}");
    (leader, follower)
}

#[test]
fn a_leader_serves_in_a_drained_cluster_until_its_follower_has_left() {
    let (mut leader, mut follower) = in_mid_drain();
    leader.says("v2", "eu has been replaced, and is emptied as soon as shop has moved too");
    for has_left in [false, true] {
        follower.silent = if has_left { vec![] } else { vec!["eu"] };
        assert!(follower.follow(&leader, None).run().contains("uninstall") == has_left);
        leader.snapshot.followers = follower.snapshot.releases.clone();
        assert_eq!(leader.run().contains("eu v2"), has_left);
    }
}

#[test]
fn that_wait_holds_up_no_rollout_and_no_way_back() {
    let acts: [Act; 3] =
        [|b| _ = b.edit("v3", EU), |b| _ = b.roll_back("v1", false), |b| _ = b.roll_back("v1", true)];
    for (number, act) in acts.into_iter().enumerate() {
        let (mut leader, _) = in_mid_drain();
        act(&mut leader);
        assert!(leader.run().contains("eu v2 0%"), "{number}");
    }
}

#[test]
fn a_follower_waits_for_no_leader_that_cannot_come() {
    for step in [2, 0] {
        let (mut leader, mut follower) = (Bench::with_v2_at(step, EU), Bench::with_v1(EU));
        ["v1", "v2"].into_iter().for_each(|it| leader.release(it).annotate(annotation::STATEFUL, true));
        leader.join("spare").drain("eu").run();
        leader.says("v2", "WouldLeaveData");
        let moves = follower.follow(&leader, None).join("spare").drain("eu").run();
        assert!(moves.starts_with("spare v1 100%"), "step {step}: {moves}");
    }
}

#[test]
fn a_leader_that_was_rolled_back_does_not_count_as_the_build_that_it_left() {
    let (mut leader, mut follower) = (Bench::with_v1(EU), Bench::with_v1(EU));
    [&mut leader, &mut follower].into_iter().for_each(|it| it.application().set_label("build", "2"));
    leader.edit("v2", EU).run();
    leader.roll_back("v1", false).run();
    assert_eq!(follower.follow(&leader, Some("build")).edit("v2", EU).run(), "");
    follower.says("v2", "which was rolled back from build=2");
    [&mut leader, &mut follower].into_iter().for_each(|it| it.application().set_label("build", "3"));
    assert!(follower.follow(&leader, Some("build")).run().starts_with("eu v2 10%"));
}

#[test]
fn nor_does_one_whose_contender_was_deleted_until_that_build_is_rolled_out_again() {
    let (mut leader, mut follower) = (Bench::with_v1(EU), Bench::with_v1(EU));
    [&mut leader, &mut follower].into_iter().for_each(|it| it.application().set_label("build", "2"));
    leader.edit("v2", EU).run();
    leader.delete("v2").run();
    assert_eq!(follower.follow(&leader, Some("build")).edit("v2", EU).run(), "");
    follower.says("v2", "which was rolled back from build=2");
    leader.edit("v3", EU).run();
    leader.step("v3", 2).run();
    assert!(follower.follow(&leader, Some("build")).run().starts_with("eu v2 10%"));
}

#[test]
fn the_note_of_a_deleted_build_outlasts_a_second_deletion_and_ends_with_its_rollout() {
    let mut leader = Bench::with_v1(EU);
    let noted =
        |leader: &mut Bench| leader.application().annotation(annotation::ABORTED_LABELS).map(String::from);
    leader.application().set_label("team", "x");
    leader.edit("v2", EU).run();
    leader.step("v2", 2).run();
    leader.application().set_label("build", "3");
    leader.edit("v3", EU).run();
    leader.delete("v3").run();
    leader.delete("v2").run();
    assert_eq!(noted(&mut leader).as_deref(), Some("build=3,team=x"));
    leader.edit("v4", EU).run();
    assert_eq!(noted(&mut leader), None);
}

/// It is complete, and has yet to serve in `us`.
fn leader_that_is_behind() -> Bench {
    let mut leader = Bench::with_v1(BOTH);
    leader.edit("v2", BOTH).cluster("us").spec.suspended = true;
    leader.run();
    leader.step("v2", 2).run();
    leader
}

#[test]
fn a_follower_that_waits_in_one_cluster_is_checked_where_it_serves() {
    let step = json!({"checks": [{"name": "errors", "query": "errors", "max": 1}]});
    for (errors, is_aborted) in [(0.5, false), (9.0, true)] {
        let fields = json!({"onFailure": "Abort", "progressDeadline": "5m"});
        let mut follower = Bench::with_strategy([step.clone(), json!({}), json!({})], fields);
        follower.metrics = vec![("eu", errors)];
        follower.follow(&leader_that_is_behind(), None).run();
        follower.wait(3600).run();
        assert_eq!(follower.release("v2").spec.aborted, is_aborted);
    }
}

#[test]
fn a_follower_takes_no_place_that_its_leader_needs_to_catch_up() {
    let fields = json!({"onFailure": "Abort", "progressDeadline": "5m"});
    let mut follower = Bench::with_strategy(Default::default(), fields);
    follower.cluster("us").spec.max_rollouts = Some(1);
    follower.follow(&leader_that_is_behind(), None).run();
    assert_eq!(Turns::of(follower.release("v2")).stage("us", 0), None);
    follower.wait(3600).run();
    follower.says("v2", "us: it comes after db, which has yet to serve there");
    assert!(follower.follow(&Bench::with_v1(BOTH), None).run().starts_with("us v2 10%"));
}
