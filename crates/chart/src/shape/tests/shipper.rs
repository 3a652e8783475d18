use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::shape::{Fit, fit, render_name, shape};

const DEPLOYMENT: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: shop-1a2b-0-web}\nspec: {replicas: 3, template: {metadata: {labels: {team: chart}}}}\n";
const SERVICE: &str =
    "apiVersion: v1\nkind: Service\nmetadata: {name: shop}\nspec: {selector: {app: shop}}\n";

fn shaped(documents: &[&str], extra_labels: &[(&str, &str)]) -> Result<Vec<Value>, String> {
    let manifest = shape(parse(documents)?, RELEASE, &labels(extra_labels));
    manifest.map(|manifest| manifest.objects).map_err(|error| error.to_string())
}

#[test]
fn a_chart_is_of_this_style_only_if_it_fits() {
    let named = SERVICE.replace("name: shop", "name: shop-1a2b-0");
    let labelled = SERVICE.replace("{name: shop}", "{name: main, labels: {shipper-lb: production}}");
    let (second, database) =
        (DEPLOYMENT.replace("-web", "-job"), DEPLOYMENT.replace("Deployment", "StatefulSet"));
    let hook =
        "{apiVersion: batch/v1, kind: Job, metadata: {name: a, annotations: {helm.sh/hook: pre-delete}}}";
    let cases: [(&[&str], &str, Fit); 12] = [
        (&[DEPLOYMENT, SERVICE], "false", Fit::Yes),
        (&[DEPLOYMENT, SERVICE, hook], "false", Fit::DespiteHooks),
        (&[DEPLOYMENT, &labelled, hook], "false", Fit::ByLabel),
        (&[DEPLOYMENT, &named], "false", Fit::No),
        (&[DEPLOYMENT, &named], "true", Fit::ByLabel),
        (&[DEPLOYMENT, &named, &labelled], "false", Fit::ByLabel),
        (&[DEPLOYMENT, &named, SERVICE], "false", Fit::No),
        (&[DEPLOYMENT], "true", Fit::No),
        (&[DEPLOYMENT, &second, SERVICE], "false", Fit::No),
        (&[&DEPLOYMENT.replace("shop-1a2b-0-", ""), SERVICE], "false", Fit::No),
        (&[DEPLOYMENT, &database, SERVICE], "false", Fit::No),
        (&[DEPLOYMENT, &database, &labelled], "false", Fit::ByLabel),
    ];
    for (documents, workaround, expected) in cases {
        let labels = labels(&[(label::HELM_WORKAROUND, workaround)]);
        assert_eq!(fit(&parse(documents).unwrap(), RELEASE, &labels), Ok(expected), "{documents:?}");
    }
}

#[test]
fn the_deployment_starts_at_zero_under_its_own_name_and_our_labels_win() {
    let objects = shaped(&[DEPLOYMENT, SERVICE], &[]).unwrap();
    let labels = json!({"shipper-app": "shop", "shipper-release": RELEASE, "shipper-owned-by": RELEASE, "team": "retail"});
    assert_eq!(
        objects[1]["metadata"],
        json!({"name": "shop-1a2b-0-web", "labels": labels, "annotations": {annotation::CHART_REPLICAS: "3"}})
    );
    assert_eq!(
        objects[1]["spec"],
        json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}})
    );
}

#[test]
fn the_replica_count_defaults_to_one_and_may_be_zero() {
    for (written, total) in [("null", "1"), ("0", "0"), ("1e+06", "1000000")] {
        let objects =
            shaped(&[&DEPLOYMENT.replace("replicas: 3", &format!("replicas: {written}")), SERVICE], &[])
                .unwrap();
        assert_eq!(objects[1]["metadata"]["annotations"][annotation::CHART_REPLICAS], total);
    }
}

#[test]
fn only_the_traffic_service_gets_our_selector() {
    let labelled = SERVICE
        .replace("{name: shop}", "{name: main, labels: {shipper-lb: production}}")
        .replace("{app: shop}", "{app: shop, instance: shop-1a2b-0-web, release: shop-1a2b-0}");
    let objects = shaped(&[DEPLOYMENT, SERVICE, &labelled], &[(label::HELM_WORKAROUND, "true")]).unwrap();
    assert_eq!(
        objects[0]["spec"]["selector"],
        json!({"app": "shop", "shipper-app": "shop", "shipper-traffic-status": "enabled"})
    );
    assert_eq!(objects[1]["spec"]["selector"], json!({"app": "shop"}));
    assert_eq!(objects[1]["metadata"]["labels"].get(label::LB), None);
}

#[test]
fn objects_are_ordered_by_kind_and_then_by_name() {
    let other = |kind, name| format!("apiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}}}\n");
    let objects = shaped(
        &[
            &other("Zebra", "a"),
            DEPLOYMENT,
            &other("Apple", "a"),
            &other("Secret", "b"),
            SERVICE,
            &other("Secret", "a"),
        ],
        &[],
    )
    .unwrap();
    let order: Vec<_> = objects
        .iter()
        .map(|object| {
            format!("{}/{}", object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap())
        })
        .collect();
    assert_eq!(
        order,
        ["Secret/a", "Secret/b", "Service/shop", "Deployment/shop-1a2b-0-web", "Apple/a", "Zebra/a"]
    );
}

#[test]
fn a_chart_that_breaks_a_rule_is_told_which() {
    let cases: [(&[&str], &str); 9] = [
        (&[SERVICE], "exactly one apps/v1 Deployment, and it renders 0"),
        (&[&DEPLOYMENT.replace("shop-1a2b-0-web", "web"), SERVICE], "must contain {{ .Release.Name }}"),
        (
            &[&DEPLOYMENT.replace("replicas: 3", "replicas: many"), SERVICE],
            "spec.replicas must be a whole number",
        ),
        (&[DEPLOYMENT], "renders 0 Services"),
        (
            &[DEPLOYMENT, SERVICE, &SERVICE.replace("name: shop", "name: other")],
            "renders 2 Services, 0 of them labelled",
        ),
        (&[DEPLOYMENT, SERVICE, SERVICE], "renders Service \"shop\" twice"),
        (&[DEPLOYMENT, &SERVICE.replace("app: shop", "release: x")], "enable-helm-release-workaround"),
        (&[DEPLOYMENT, &SERVICE.replace("{app: shop}", "[a]")], "spec.selector must be a map"),
        (&[DEPLOYMENT, "just: text\n"], "document 2 of the chart's output lacks"),
    ];
    for (documents, expected) in cases {
        let error = shaped(documents, &[]).unwrap_err();
        assert!(error.contains(expected), "{error:?} lacks {expected:?}");
    }
}

#[test]
fn long_names_are_shortened_without_colliding() {
    let name = |iteration| render_name(&format!("{}-1a2b3c4d-{iteration}", "a".repeat(50)));
    assert_eq!(name(0).len(), 53);
    assert_ne!(name(0), name(1));
    assert_eq!(render_name(RELEASE), RELEASE);
}

proptest! {
    #[test]
    fn damaged_output_is_refused_or_still_starts_at_zero(at in 0..DEPLOYMENT.len(), cut in 0..12_usize, junk in "[ -~\n]{0,6}") {
        let damaged = format!("{}{junk}{}\n", &DEPLOYMENT[..at], &DEPLOYMENT[(at + cut).min(DEPLOYMENT.len())..]);
        if let Ok(objects) = shaped(&[&damaged, SERVICE], &[]) {
            let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
            prop_assert_eq!(&deployment["spec"]["replicas"], &json!(0));
        }
    }
}

#[test]
fn a_service_that_keeps_traffic_on_its_node_is_warned_of() {
    let local = SERVICE.replace("spec: {", "spec: {externalTrafficPolicy: Local, ");
    let manifest = shape(parse(&[DEPLOYMENT, &local]).unwrap(), RELEASE, &labels(&[])).unwrap();
    assert!(manifest.warnings[0].contains("drops connections"));
}
