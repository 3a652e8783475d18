use serde_json::json;
use slipway_api::rendered::Rendered;

use super::helm::{SCALER, SETTINGS, USES_SETTINGS, workload};
use super::*;
use crate::shape::lay_out;

fn shaped(documents: &[&str], release: &str, layout: Value) -> Result<Vec<Value>, String> {
    let layout = serde_json::from_value(layout).map_err(|error| error.to_string())?;
    let documents = lay_out(parse(documents)?, release, &layout, Style::Helm);
    let manifest =
        documents.and_then(|it| shape_for_helm(it, release, &labels(&[(label::RELEASE, release)])));
    manifest.map(|manifest| manifest.objects).map_err(|error| error.to_string())
}

#[test]
fn what_is_absent_is_inherited_and_what_is_empty_is_cleared() {
    let chart = "nodeSelector: {os: linux}, tolerations: [{key: chart}], affinity: {nodeAffinity: {by: chart}, podAffinity: {by: chart}}";
    let layout = json!({
        "schedulers": [{"affinity": {"podAffinity": {"by": "scheduler"}}, "tolerations": [{"key": "scheduler"}]}],
        "nodeSets": [
            {"name": "a", "nodeSelector": {"zone": "a"}},
            {"name": "b", "replicas": 2, "nodeSelector": {}, "tolerations": [], "affinity": {"nodeAffinity": {}}},
            {"name": "c", "affinity": {}},
        ],
    });
    let [a, b, c] =
        shaped(&[&workload("Deployment", "web", chart)], RELEASE, layout).unwrap().try_into().unwrap();
    let affinity = |node: Value| json!({"nodeAffinity": node, "podAffinity": {"by": "scheduler"}});
    assert_eq!(
        a.pod()["spec"],
        json!({"nodeSelector": {"os": "linux", "zone": "a"}, "tolerations": [{"key": "scheduler"}], "affinity": affinity(json!({"by": "chart"}))})
    );
    assert_eq!(
        b.pod()["spec"],
        json!({"nodeSelector": {}, "tolerations": [], "affinity": affinity(json!({}))})
    );
    assert_eq!(
        c.pod()["spec"]["affinity"],
        json!({"nodeAffinity": {}, "podAffinity": {}, "podAntiAffinity": {}})
    );
    assert_eq!((b.name(), b.label(label::COMPONENT)), ("web-b-1a2b-0", Some("web")));
    assert_eq!(b.annotation(annotation::NODE_SETS), Some("a=1,b=2,c=1"));
}

#[test]
fn a_members_template_changes_only_with_what_it_runs() {
    let database = workload("StatefulSet", "db", USES_SETTINGS)
        .replace("replicas: 3", "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}");
    let spec = |settings: &str, release| {
        shaped(&[&database, settings], release, json!({})).unwrap().pop().unwrap()["spec"].take()
    };
    let first = spec(SETTINGS, RELEASE);
    assert_eq!(first, spec(SETTINGS, "shop-ffff-0"));
    assert_ne!(
        first["template"]["metadata"],
        spec(&SETTINGS.replace(":80", ":81"), RELEASE)["template"]["metadata"]
    );
    assert_eq!(first["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Retain");
    assert!(first["template"]["spec"]["affinity"]["podAntiAffinity"].is_object());
}

#[test]
fn a_layout_that_does_not_fit_the_chart_says_why() {
    let (web, db) = (workload("Deployment", "web", ""), workload("StatefulSet", "db", ""));
    let sets = json!({"nodeSets": [{"name": "a"}]});
    let writer = workload("Deployment", "web", "volumes: [{persistentVolumeClaim: {claimName: data}}]");
    for (documents, layout, expected) in [
        (&[&*web, &db], json!({"replicas": 1}), "primaryWorkload to one of [web, db]"),
        (&[&web, &db], json!({"replicas": 1, "primaryWorkload": "typo"}), "one of [web, db]"),
        (&[&writer, SETTINGS], sets.clone(), "several Deployments mount the claim \"data\""),
        (&[&web, SCALER], sets, "cannot scale a workload that is split"),
    ] {
        let error = shaped(documents, RELEASE, layout).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(
        shaped(&[&web, &db], RELEASE, json!({"replicas": 7, "primaryWorkload": "db"})).unwrap()[1]["spec"]["replicas"],
        7
    );
}
