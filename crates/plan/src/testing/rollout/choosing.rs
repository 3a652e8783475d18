//! Which clusters an Application is given, and what it takes from each.

use serde_json::json;
use slipway_api::Meta;

use super::*;

#[test]
fn a_cluster_that_joins_gets_only_what_asks_for_all() {
    for (all, is_blocked, expected) in [(true, false, "eu,new"), (true, true, "eu"), (false, false, "eu")] {
        let mut bench = Bench::with_v1(&["eu"]);
        bench.edit("v2", &["eu"]).application().spec.template.cluster_requirements.regions[0].all = all;
        bench.run();
        bench.step("v2", 2).run();
        bench.snapshot.blocks.extend(is_blocked.then(|| block("retail", "freeze")));
        let moves = bench.join("new").run();
        assert_eq!((bench.clusters_of("v1"), bench.clusters_of("v2")), ("eu".into(), expected.into()));
        assert_eq!(moves, if expected == "eu" { "" } else { "new v2 100%, new v2 weight 100" });
    }
}

#[test]
fn an_edited_list_does_not_get_past_allowed_namespaces() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.cluster("us").spec.allowed_namespaces = vec!["other".into()];
    bench.release("v1").annotate(annotation::CLUSTERS, "us");
    assert_eq!(bench.run(), "");
    assert!(texts(bench.release("v1").conditions()).contains("allowedNamespaces leave out \"retail\""));
}

#[test]
fn a_release_keeps_the_clusters_values_as_they_were_when_it_was_placed() {
    let mut bench = Bench::with_v1(&["eu"]);
    let set = |bench: &mut Bench, zone| {
        bench.cluster("eu").spec.values = json!({"zone": zone}).as_object().cloned()
    };
    set(&mut bench, "a");
    bench.edit("v2", &["eu"]).run();
    assert!(texts(bench.release("v2").conditions()).contains("InputsChanged False"));
    set(&mut bench, "b");
    bench.targets("eu", "v2").installation = None;
    bench.run();
    assert_eq!(
        json!(bench.targets("eu", "v2").installation.as_ref().unwrap().spec.values),
        json!({"image": "v2", "zone": "a"})
    );
    assert!(texts(bench.application().conditions()).contains("InputsChanged True"));
}

#[test]
fn an_application_s_status_does_not_grow_with_the_fleet() {
    let mut bench = Bench::with_v1(&["us"]);
    let before = bench.application().status.clone();
    (0..40).for_each(|number| _ = bench.join(&format!("eu-{number:02}")));
    bench.drain("eu-07").lose("eu-08");
    bench.run();
    assert_eq!(bench.application().status, before);

    bench.edit("v2", &["eu"]).run();
    let chosen = bench.release("v2").annotation(annotation::CLUSTERS).unwrap().to_owned();
    let listed = bench.application().status.clone().unwrap().placement.unwrap().candidates;
    assert!(listed.len() == 17 && listed.iter().any(|it| it.cluster == chosen), "{listed:?}");
}

#[test]
fn a_cluster_that_is_off_the_list_counts_as_being_left_while_it_serves() {
    let mut bench = Bench::with_v1(EU);
    bench.unwell.push(("us", "v1"));
    bench.release("v1").annotate(annotation::CLUSTERS, "us");
    bench.run();
    assert!(bench.targets("eu", "v1").weight() > 0 && bench.subject().is_leaving("eu"));
    bench.unwell.clear();
    bench.run();
    assert!(!bench.subject().is_leaving("eu"));
}
