//! Gates on steps and on Clusters.

use serde_json::{Value, json};
use slipway_api::{Approval, Condition, Failover, Meta};

use super::placement::UP;
use super::*;
use crate::management::history::lineage::Lineage;
use crate::management::observe::seal::Key;
use crate::present::steering::{self, To};
use crate::testing::fixtures::template;

impl Bench {
    /// `ann` has shipped `v2`, which stands at its first step. The second has this gate.
    fn with_gate(approval: Value) -> Self {
        let mut bench = Self::with_v1(EU);
        let steps = [json!({"advanceAfter": "1m"}), json!({"approval": approval}), json!({})];
        bench.change_as("ann", |b| b.edit("v2", EU).extend_strategy(steps, json!({}))).run();
        bench
    }

    /// `v2` is the first Release. It has no traffic at its first step, and has been sent on to `second`.
    fn promoted_from_no_traffic(regions: &[&str], second: Value) -> Self {
        let mut bench = Self::with_v1(EU);
        bench.never_ran_v1();
        let dark = json!({"traffic": {"incumbent": 100, "contender": 0}});
        bench.edit("v2", regions).extend_strategy([dark, second, json!({})], json!({}));
        bench.run();
        bench.step("v2", 1).run();
        bench
    }

    fn guard(&mut self, cluster: &str) -> &mut Self {
        self.cluster(cluster).spec.approval = Some(Approval::default());
        self
    }
}

#[test]
fn a_gate_takes_distinct_people_of_its_groups_who_did_not_write_the_change() {
    let mut bench = Bench::with_gate(json!({"count": 2, "groups": ["sre"]}));
    for (person, refusal) in [
        ("ann sre", "ann changed the template"),
        ("eve dev", "eve is not in the group sre"),
        ("bob sre", ""),
        ("bob sre", "has approved that step already"),
    ] {
        let said = bench.approve_as(person).err().unwrap_or_default();
        assert!(said.contains(refusal) && said.is_empty() == refusal.is_empty(), "{person}: {said}");
        assert_eq!(bench.wait(60).run(), "");
    }
    bench.says(
        "v2",
        r#"AwaitingApproval True ApprovalNeeded the step "half" needs 1 approval from sre besides bob"#,
    );
    for to in [To::Next, To::Last] {
        assert!(
            bench
                .steer_as("bob sre", |it| steering::promote(it, to))
                .unwrap_err()
                .contains("needs 1 approval")
        );
    }
    bench.approve_as("cy dev sre").unwrap();
    assert!(bench.wait(60).run().starts_with("eu v2 50%"));
}

#[test]
fn with_the_webhook_down_no_edit_passes_a_gate_and_an_abort_works() {
    let forgeries: [Act; 7] = [
        |_| {},
        |b| b.release("v2").annotate(annotation::APPROVE, "1"),
        |b| {
            let body = json!([{"step": 1, "user": "bob", "groups": []}]);
            b.release("v2")
                .annotate(annotation::APPROVALS, json!({"version": 1, "body": body, "seal": "00"}));
        },
        |b| {
            let mut other = Bench::with_gate(json!({}));
            other.release("v2").metadata.uid = Some("another".into());
            other.approve_as("bob").unwrap();
            b.release("v2").annotate(
                annotation::APPROVALS,
                other.release("v2").annotation(annotation::APPROVALS).unwrap(),
            );
        },
        |b| b.release("v2").spec.environment.strategy.steps[1].approval = None,
        |b| b.release("v2").annotate(annotation::COMPLETE, true),
        |b| {
            let to = b.release("v1").name().to_owned();
            b.release("v2").annotate(annotation::ROLLBACK, json!({"to": to, "at": 0}));
        },
    ];
    for (number, forge) in forgeries.into_iter().enumerate() {
        let mut bench = Bench::with_gate(json!({}));
        forge(bench.step("v2", 2));
        let moves = bench.run();
        assert!(!moves.contains("v2 50%") && !moves.contains("v2 100%"), "{number}: {moves}");
        assert!(bench.abort("v2", true).run().contains("eu v2 0%"), "{number}");
    }
}

#[test]
fn a_hand_made_release_does_not_start() {
    let mut bench = Bench::with_gate(json!({}));
    let mut copy = bench.release("v2").clone();
    copy.spec.environment.strategy.steps[1].approval = None;
    (copy.metadata.name, copy.metadata.uid, copy.status) = (Some("mine".into()), Some("mine".into()), None);
    copy.annotate(annotation::GENERATION, 9);
    copy.spec.target_step = 2;
    bench.snapshot.releases.push(copy.into());
    bench.run();
    assert!(bench.site("eu").targets.get("mine").is_none_or(|it| it.percent() == 0));
}

#[test]
fn going_back_needs_no_approval() {
    let mut bench = Bench::with_gate(json!({}));
    bench.approve_as("bob").unwrap();
    bench.step("v2", 2).run();
    bench.change_as("ann", |b| _ = b.edit("v3", EU)).run();
    bench.step("v3", 2).run();
    let moves = bench.change_as("ann", |b| _ = b.roll_back("v2", false)).run();
    assert!(moves.contains("eu v2 100%") && moves.contains("eu v3 0%"), "{moves}");
}

#[test]
fn a_rebuild_keeps_the_gates_that_were_passed_and_forgets_the_author() {
    for (is_approved, missing) in [(false, 2), (true, 0)] {
        let mut bench = Bench::with_gate(json!({}));
        if is_approved {
            bench.approve_as("bob").unwrap();
            bench.step("v2", 1).run();
        }
        bench.snapshot.policy.key = Key::new(&[8; 32]);
        assert_eq!(bench.forget(&["v1", "v2"]).run(), "");
        assert_eq!(bench.release("v2").gates()[0].missing, missing);
    }
}

#[test]
fn a_cluster_s_gate_stands_before_the_first_step_that_covers_it() {
    let mut bench = Bench::with_v1(BOTH);
    let steps = [json!({"clusters": {"names": ["eu"]}}), json!({}), json!({})];
    assert_eq!(bench.guard("us").run(), "");
    let moves = bench.change_as("ann", |b| b.edit("v2", BOTH).extend_strategy(steps, json!({}))).run();
    assert!(moves.starts_with("eu v2 10%"), "{moves}");
    assert_eq!(bench.step("v2", 2).run(), "");
    bench.says("v2", r#"the step "half" into us needs 1 approval"#);
    bench.approve_as("bob").unwrap();
    assert!(bench.run().contains("us v2 100%"));
}

#[test]
fn a_failover_passes_a_cluster_s_gate_only_where_the_same_one_was_passed() {
    for (guards_the_old, is_complete, fills) in
        [(true, true, true), (false, true, false), (true, false, false)]
    {
        let mut bench = Bench::with_v1(EU);
        bench.application().spec.failover = Some(Failover { after: "1m".into() });
        bench.join("spare").guard("spare").link("eu", UP).link("us", UP);
        if guards_the_old {
            bench.guard("eu").run();
        }
        if !is_complete {
            bench.change_as("ann", |b| _ = b.edit("v2", EU)).run();
        }
        bench.lose("eu");
        bench.run();
        let moves = bench.wait(61).run();
        assert_eq!(moves.contains(if is_complete { "spare v1" } else { "spare v2" }), fills, "{moves}");
    }
}

#[test]
fn what_is_left_of_an_unapproved_release_holds_up_no_later_one() {
    let mut bench = Bench::with_v1(EU);
    bench.change_as("ann", |b| _ = b.edit("v2", EU)).run();
    let left = bench.targets("eu", "v2");
    (left.capacity, left.traffic) = (None, None);
    std::sync::Arc::make_mut(left.installation.as_mut().unwrap()).spec.uninstall = true;
    bench.guard("eu").change_as("ann", |b| _ = b.edit("v3", EU)).run();
    bench.approve_as("bob").unwrap();
    let moves = bench.run();
    assert!(moves.contains("eu v3 weight 1"), "{moves}");
}

#[test]
fn neither_do_its_late_targets_while_it_is_kept_for_its_members() {
    let mut bench = Bench::with_v1(EU);
    bench.never_ran_v1();
    bench.silent.push("us");
    bench.change_as("ann", |b| _ = b.edit("v2", BOTH)).run();
    bench.give_claims("eu", "v2").targets("us", "v2").installation = None;
    bench.silent.clear();
    bench.guard("us").change_as("ann", |b| _ = b.edit("v3", BOTH)).run();
    bench.approve_as("bob").unwrap();
    bench.run();
    assert_eq!(bench.release("v3").achieved_step(), Some(0));
}

#[test]
fn a_step_beyond_a_cluster_s_gate_wins_nothing() {
    let mut bench = Bench::with_v1(BOTH);
    bench.never_ran_v1();
    let steps = [json!({"clusters": {"names": ["eu"]}}), json!({}), json!({})];
    bench.guard("us").change_as("ann", |b| b.edit("v2", BOTH).extend_strategy(steps, json!({}))).run();
    assert_eq!((bench.step("v2", 2).run(), bench.targets("eu", "v2").percent()), (String::new(), 10));
    let record = bench.release("v2").annotation(annotation::STATE).unwrap();
    assert!(!record.contains("won"), "{record}");
}

#[test]
fn a_win_counts_while_the_proof_of_its_gate_is_out_of_sight_and_is_kept_if_that_has_gone() {
    let mut bench = Bench::with_v1(BOTH);
    let (eu, all) = (json!({"names": ["eu"]}), json!({"incumbent": 0, "contender": 100}));
    let gated = json!({"clusters": eu, "capacity": all, "traffic": all, "approval": {}});
    let steps = [json!({"clusters": eu}), gated, json!({})];
    bench.change_as("ann", |b| b.edit("v2", BOTH).extend_strategy(steps, json!({}))).run();
    bench.approve_as("bob").unwrap();
    bench.step("v2", 1).run();
    bench.snapshot.policy.key = Key::new(&[8; 32]);
    let has_won = |bench: &mut Bench| {
        bench.run();
        let snapshot = bench.seen();
        let lineage = Lineage::of(&snapshot, snapshot.application.as_ref().unwrap());
        (lineage.versions[1].has_won("eu"), lineage.versions[1].placement().clusters["eu"].won)
    };
    assert_eq!(has_won(bench.cut_off("eu")), (true, true));
    assert_eq!(has_won(bench.link("eu", UP)), (false, true));
}

#[test]
fn targets_that_were_made_on_an_estimate_open_no_gate() {
    let mut bench = Bench::with_v1(EU);
    bench.silent.push("us");
    bench.release("v1").annotate(annotation::CLUSTERS, "eu,us");
    bench.run();
    bench.targets("us", "v1").installation = None;
    bench.guard("us").run();
    assert!(bench.targets("us", "v1").installation.is_none());
}

#[test]
fn one_that_was_installed_gets_its_lost_installation_target_again_before_it_has_pods() {
    for was_installed in [false, true] {
        let mut bench = Bench::with_v1(EU);
        bench.guard("eu").change_as("ann", |b| _ = b.edit("v2", EU)).run();
        bench.silent.push("eu");
        bench.approve_as("bob").unwrap();
        bench.run();
        let idle = bench.targets("eu", "v2");
        let capacity = std::sync::Arc::make_mut(idle.capacity.as_mut().unwrap());
        capacity.spec.provisional = false;
        capacity.status.get_or_insert_default().conditions =
            vec![Condition::new("Operational", was_installed)];
        idle.installation = None;
        bench.snapshot.policy.key = Key::new(&[8; 32]);
        bench.run();
        assert_eq!(bench.targets("eu", "v2").installation.is_some(), was_installed);
    }
}

#[test]
fn the_gate_of_a_cluster_that_cannot_be_seen_empties_no_other() {
    let mut bench = Bench::with_v1(BOTH);
    bench.never_ran_v1();
    bench.guard("eu").guard("us").change_as("ann", |b| _ = b.edit("v2", BOTH)).run();
    bench.approve_as("bob").unwrap();
    bench.run();
    bench.change_as("ann", |b| _ = b.edit("v3", BOTH)).run();
    // As after a restore.
    (bench.release("v2").status, bench.snapshot.policy.key) = (None, Key::new(&[8; 32]));
    let moves = bench.cut_off("us").delete("v3").run();
    assert!(!moves.contains("eu v2 weight 0") && bench.targets("eu", "v2").weight() > 0, "{moves}");
}

#[test]
fn listing_a_dead_cluster_opens_no_gate_of_its_replacement() {
    let mut bench = Bench::with_v1(&["us"]);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.change_as("ann", |b| _ = b.edit("v2", &["us"])).run();
    bench.step("v2", 2).run();
    bench.join("spare").guard("spare").guard("eu").link("us", UP).lose("eu");
    let region = &mut bench.release("v2").spec.environment.cluster_requirements.regions[0];
    region.name = "eu".into();
    bench.application().spec.template.cluster_requirements.regions[0].name = "eu".into();
    bench.release("v2").annotate(annotation::CLUSTERS, "eu,us");
    bench.run();
    let moves = bench.wait(61).run();
    assert_eq!(bench.clusters_of("v2"), "spare,us");
    assert!(!moves.contains("spare v2"), "{moves}");
}

#[test]
fn a_deleted_release_serves_on_while_a_gate_keeps_the_one_before_from_its_traffic() {
    let mut bench = Bench::promoted_from_no_traffic(EU, json!({"approval": {}}));
    let (v2, targets) = (bench.snapshot.releases[0].clone(), bench.targets("eu", "v2").clone());
    bench.edit("v3", EU).application().spec.template.strategy = template("v3", EU).strategy;
    assert!(bench.run().contains("eu v3 weight 1"));
    // As if `v2` had yet to be cleared away.
    bench.site("eu").targets.insert(v2.name().into(), targets);
    bench.snapshot.releases.insert(0, v2);
    let moves = bench.delete("v3").run();
    bench.says("v2", "ApprovalNeeded");
    assert!(!moves.contains("v3 weight 0"), "{moves}");
}

#[test]
fn the_gate_of_an_unseen_cluster_takes_no_last_traffic_from_the_lead_elsewhere() {
    let mut bench = Bench::promoted_from_no_traffic(BOTH, json!({}));
    bench.guard("eu").guard("us").edit("v3", BOTH).run();
    bench.release("v2").status = None;
    let moves = bench.cut_off("us").delete("v3").run();
    assert!(!moves.contains("eu v2 weight 0"), "{moves}");
}

#[test]
fn the_checks_of_a_step_do_not_start_while_a_cluster_s_gate_keeps_all_at_the_one_before() {
    let mut bench = Bench::with_v1(BOTH);
    let checks = json!([{"name": "errors", "query": "errors", "max": 1}]);
    let steps = [json!({"clusters": {"names": ["eu"]}}), json!({"checks": checks}), json!({})];
    bench.metrics = vec![("eu", 0.5)];
    bench.guard("us").change_as("ann", |b| b.edit("v2", BOTH).extend_strategy(steps, json!({}))).run();
    bench.step("v2", 1).run();
    bench.wait(60).run();
    assert_eq!(bench.release("v2").checks(), []);
}

#[test]
fn a_replacement_copies_no_weight_from_beyond_a_gate() {
    let mut bench = Bench::with_gate(json!({}));
    std::sync::Arc::make_mut(bench.targets("eu", "v2").traffic.as_mut().unwrap()).spec.weight = 100;
    bench.snapshot.blocks.push(block("retail", "freeze"));
    bench.join("spare").link("us", UP).drain("eu").run();
    assert_eq!(bench.targets("spare", "v2").weight(), 1);
}

impl Bench {
    /// `v2` is complete, with an approval for the gated Cluster.
    fn past_the_gate_of(cluster: &str, regions: &[&str]) -> Self {
        let mut bench = Self::with_v1(regions);
        bench.guard(cluster).change_as("ann", |b| _ = b.edit("v2", regions)).run();
        bench.approve_as("bob").unwrap();
        bench.run();
        bench.step("v2", 2).run();
        bench
    }
}

#[test]
fn a_gated_cluster_that_cannot_be_seen_holds_up_no_rollback() {
    let mut bench = Bench::past_the_gate_of("us", BOTH);
    let moves = bench.cut_off("us").change_as("ann", |b| _ = b.roll_back("v1", false)).run();
    assert!(moves.contains("eu v1 100%"), "{moves}");
}

#[test]
fn nor_does_a_drain_to_a_cluster_with_the_same_gate() {
    for holds in [true, false] {
        let mut bench = Bench::past_the_gate_of("eu", EU);
        bench.join("spare").guard("spare").link("eu", UP).link("us", UP).drain("eu").run();
        let moves = bench.change_as("ann", |b| _ = b.roll_back("v1", holds)).run();
        assert!(moves.contains("spare v1 100%"), "{moves}");
    }
}

#[test]
fn the_incumbent_serves_in_a_replacement_that_a_gate_keeps_from_a_named_wave() {
    let mut bench = Bench::with_v1(BOTH);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    let all = json!({"incumbent": 0, "contender": 100});
    let wave = json!({"clusters": {"names": ["eu"]}, "capacity": all, "traffic": all});
    let steps = [wave, json!({"approval": {}}), json!({})];
    bench.change_as("ann", |b| b.edit("v2", BOTH).extend_strategy(steps, json!({}))).run();
    bench.join("spare").link("eu", UP).link("us", UP).lose("eu");
    bench.run();
    let moves = bench.wait(61).run();
    let v1 = bench.targets("spare", "v1");
    assert_eq!((v1.percent(), v1.weight(), moves.contains("spare v2")), (100, 100, false), "{moves}");
    bench.approve_as("bob").unwrap();
    assert!(bench.run().contains("spare v2 100%"));
}

#[test]
fn a_dead_cluster_that_was_replaced_opens_the_gate_of_no_other() {
    let mut bench = Bench::with_v1(EU);
    bench.guard("eu").run();
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.join("spare").guard("spare").link("eu", UP).link("us", UP).lose("eu");
    bench.run();
    assert!(bench.wait(61).run().contains("spare v1 100%"));
    bench.join("third").guard("third").release("v1").annotate(annotation::CLUSTERS, "spare,third");
    let moves = bench.run();
    assert!(!moves.contains("third v1"), "{moves}");
}
