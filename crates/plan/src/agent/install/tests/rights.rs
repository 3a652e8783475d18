use slipway_api::rendered::items;

use super::*;
use crate::agent::install::rights::{Needs, RBAC, Resource, is_refusal, without_name};

const REFUSAL: &str = r#"secrets "a" is forbidden: User "system:serviceaccount:retail:slipway-deployer" cannot get resource "secrets" in API group "" in the namespace "other""#;

fn object(version: &str, kind: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"], body["metadata"]["name"]) = (version.into(), kind.into(), "a".into());
    body
}

/// Each rule as its place, its last verb, its resources and its names.
fn rules(needs: Needs) -> String {
    let grant = needs.grant("shop").unwrap_or_default();
    let rules = items(&grant["items"])
        .iter()
        .flat_map(|role| items(&role["rules"]).iter().map(move |rule| (role, rule)));
    let shown = rules.map(|(role, rule)| {
        let words = items(&rule["verbs"])
            .last()
            .into_iter()
            .chain(items(&rule["resources"]))
            .chain(items(&rule["resourceNames"]));
        let place = role["metadata"]["namespace"].as_str().unwrap_or("*");
        Vec::from_iter([place].into_iter().chain(words.filter_map(Value::as_str))).join(" ")
    });
    Vec::from_iter(shown).join(", ")
}

#[test]
fn a_chart_is_told_all_that_it_lacks_and_no_more() {
    let version = format!("{RBAC}/v1");
    let role = |kind, resource| {
        object(
            &version,
            kind,
            json!({"rules": [{"apiGroups": [""], "resources": [resource], "verbs": ["get"]}]}),
        )
    };
    let binding =
        |kind: &str, to: &str| object(&version, kind, json!({"roleRef": {"kind": to, "name": "a"}}));
    let definition = |kind: &str, role: &str| {
        let spec =
            json!({"group": "example.com", "scope": "Cluster", "names": {"kind": kind, "plural": "mice"}});
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            json!({"metadata": {"annotations": {annotation::ROLE: role}}, "spec": spec}),
        )
    };
    let abroad = object("v1", "Secret", json!({"metadata": {"namespace": "other"}}));
    for (objects, expected) in [
        (vec![role("Role", "pods"), binding("RoleBinding", "Role")], ""),
        (
            vec![role("Role", "endpoints"), binding("RoleBinding", "Role")],
            "retail bind roles a, retail escalate roles",
        ),
        (vec![binding("RoleBinding", "ClusterRole")], "retail bind clusterroles a"),
        (
            vec![role("ClusterRole", "pods"), binding("ClusterRoleBinding", "ClusterRole")],
            "* bind clusterroles a, * escalate clusterroles, * delete clusterrolebindings clusterroles",
        ),
        (vec![abroad.clone()], "other delete secrets"),
        (vec![definition("Served", "")], ""),
        (vec![definition("Served", role::DEFINITION)], "* patch customresourcedefinitions"),
        (
            vec![definition("Mouse", ""), object("example.com/v1", "Mouse", json!({}))],
            "* patch customresourcedefinitions, * delete mice",
        ),
    ] {
        let served = |id: &ObjectId| {
            (id.kind == "Served").then(|| Resource { plural: String::new(), is_namespaced: true })
        };
        assert_eq!(rules(Needs::of(&objects, "retail", served)), expected);
    }
    assert!(is_refusal(REFUSAL) && !is_refusal("pods is forbidden: exceeded quota"));
    assert_eq!(rules(Needs::of(&[], "retail", |_| None).with_refusal(REFUSAL)), "other get secrets");
    assert_eq!(rules(Needs::of(&[abroad], "retail", |_| None).with_refusal(REFUSAL)), "other delete secrets");
}

#[test]
fn a_refusal_is_still_one_without_the_objects_name() {
    let cause =
        format!("User \"system:serviceaccount:a:{}\" cannot get resource \"nodes\"", slipway_api::DEPLOYER);
    let told = without_name(&format!("nodes \"HUNTER2\" is forbidden: {cause}"));
    assert!(is_refusal(&told) && told.ends_with(&cause) && !told.contains("HUNTER2"), "{told}");
}
