//! What a Helm-style Release's InstallationTarget is told.

use std::sync::Arc;

use serde_json::json;
use slipway_api::{InstallationPhase, InstallationTarget, Inventory, MetaMut, Record, SecretRef, annotation};

use crate::testing::fixtures::{Act, Bench, block};

impl Bench {
    fn installation(&mut self, image: &str) -> &mut InstallationTarget {
        Arc::make_mut(self.targets("eu", image).installation.as_mut().expect("a target"))
    }
}

#[test]
fn phases_follow_the_rollout() {
    let cases: [(&str, Act, &str); 5] = [
        ("half way", |_| {}, "Some(LastStep) None"),
        (
            "on the way to the last step",
            |b| b.step("v2", 2).unwell.push(("us", "v2")),
            "Some(LastStep) Some(LastStep)",
        ),
        ("complete", |b| _ = b.step("v2", 2), "Some(Retired) Some(Arrived)"),
        ("back from there", |b| _ = (b.step("v2", 2).run(), b.step("v2", 1)), "Some(LastStep) None"),
        (
            "blocked",
            |b| b.step("v2", 2).snapshot.blocks.push(block("retail", "freeze")),
            "Some(LastStep) None",
        ),
    ];
    for (name, act, expected) in cases {
        let mut bench = Bench::with_v2_at(1, &["eu", "us"]);
        for image in ["v1", "v2"] {
            bench.installation(image).status.get_or_insert_default().inventory = Some(Inventory::default());
        }
        bench.run();
        act(&mut bench);
        bench.run();
        let [old, new] = ["v1", "v2"].map(|image| bench.installation(image).spec.phase);
        assert_eq!(format!("{old:?} {new:?}"), expected, "{name}");
        assert_eq!(["v1", "v2"].map(|image| bench.installation(image).spec.upgrade), [false, true]);
    }
}

#[test]
fn a_login_is_not_given_to_a_release_from_another_host() {
    let mut bench = Bench::with_v1(&["eu"]);
    let spec = &mut bench.edit("v2", &["eu"]).application().spec;
    (spec.template.chart.repo_url, spec.chart_secret_ref) =
        ("http://private.example".into(), Some(SecretRef { name: "login".into() }));
    bench.run();
    assert_eq!(
        ["v1", "v2"].map(|image| bench.installation(image).spec.chart_secret_ref.is_some()),
        [false, true]
    );
}

#[test]
fn what_keeps_its_name_changes_in_each_cluster_with_its_own_wave() {
    let all = json!({"clusters": {"names": ["eu"]}, "capacity": {"incumbent": 0, "contender": 100}, "traffic": {"incumbent": 0, "contender": 100}});
    let mut bench = Bench::with_strategy([json!({}), all, json!({})], json!({}));
    bench.silent = vec!["eu", "us"];
    bench.run();
    for cluster in bench.silent.split_off(0) {
        let target = Arc::make_mut(bench.targets(cluster, "v2").installation.as_mut().unwrap());
        let inventory = Inventory { daemon_sets: vec!["logs".into()], ..Inventory::default() };
        target.status.get_or_insert_default().inventory = Some(inventory);
    }
    let mut told = |step| {
        bench.step("v2", step).run();
        let spec = |cluster| bench.targets(cluster, "v2").installation.clone().unwrap().spec.clone();
        ["eu", "us"].map(spec).map(|it| (it.phase, it.node_percent))
    };
    assert_eq!(told(0), [(None, Some(10)); 2]);
    assert_eq!(told(1), [(Some(InstallationPhase::Arrived), None), (None, Some(10))]);
    assert_eq!(told(0), [(None, Some(10)); 2]);
}

#[test]
fn a_rebuild_fences_the_target_that_moves_members_and_no_other() {
    for (stateful_sets, is_written) in [(vec!["db".into()], true), (Vec::new(), false)] {
        let mut bench = Bench::with_v2_at(1, &["eu"]);
        let inventory = Inventory { stateful_sets, ..Inventory::default() };
        bench.installation("v2").status.get_or_insert_default().inventory = Some(inventory);
        bench.run();
        let before = bench.installation("v2").clone();
        bench.forget(&["v2"]).run();
        assert_eq!(bench.installation("v2").spec, before.spec);
        assert_eq!(bench.installation("v2").metadata != before.metadata, is_written);
    }
}

#[test]
fn a_stamp_keeps_the_clusters_of_a_record_without_an_epoch() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.release("v1").remove_annotation(annotation::STATE);
    bench.rewrite_record("eu", "v1", |it| Record { epoch: 0, revision: 1, ..it });
    bench.edit("v2", &["eu"]).run();
    assert_eq!(
        Record::of(bench.installation("v1")).map(|it| (it.epoch, it.clusters)),
        Some((0, "eu".into()))
    );
}
