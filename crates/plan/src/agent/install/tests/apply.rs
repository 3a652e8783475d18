use super::helm::object;
use super::*;
use crate::agent::install::apply::{MANAGER, configuration, ownership_patch, whole};
use crate::agent::members::data::immutable_change;

#[test]
fn the_chart_has_no_say_in_what_the_steps_and_the_cluster_set() {
    let storage = |size: &str| json!({"resources": {"requests": {"storage": size}}});
    let with_role = |role: &str| json!({"annotations": {annotation::ROLE: role}});
    // The kind, its metadata, the live spec, the chart's, and what is applied.
    for (kind, metadata, live, rendered, expected) in [
        (
            "ConfigMap",
            json!({}),
            json!({"x": 1}),
            json!({"a": 2, "b": null, "caBundle": ""}),
            json!({"a": 2, "caBundle": ""}),
        ),
        ("StatefulSet", json!({}), json!({"replicas": 7}), json!({}), json!({"replicas": 7})),
        (
            "StatefulSet",
            with_role(role::STATEFUL),
            json!({"template": 1}),
            json!({"template": 2, "replicas": 2}),
            json!({"template": 1, "replicas": 2}),
        ),
        (
            "Service",
            json!({"labels": {label::LB: label::LB_PRODUCTION}}),
            json!({"selector": 1}),
            json!({"selector": 2}),
            json!({"selector": 1}),
        ),
        ("Job", json!({}), json!({"a": 1}), json!({"b": 1}), json!({"a": 1})),
        ("PersistentVolumeClaim", json!({}), storage("1Gi"), storage("2G"), storage("2G")),
        ("PersistentVolumeClaim", json!({}), storage("1Gi"), storage("1G"), storage("1Gi")),
    ] {
        let annotations = json!({annotation::WRITTEN_FOR: "a", annotation::FIELDS: "{}"});
        let live = json!({"metadata": {"uid": "u", "resourceVersion": "7", "annotations": annotations}, "spec": live, "status": {"phase": "Bound"}});
        let applied = configuration(&object(kind, json!({"metadata": metadata, "spec": rendered})), &live);
        assert_eq!(applied["spec"], expected, "{kind}");
        assert_eq!([&applied["metadata"]["uid"], &applied["metadata"]["resourceVersion"]], ["u", "7"]);
        assert_eq!(
            [annotation::WRITTEN_FOR, annotation::FIELDS].map(|it| applied.annotation(it)),
            [Some("a"), None]
        );
    }
}

#[test]
fn an_empty_ca_is_left_to_its_injector() {
    let service = json!({"apiVersion": "apiregistration.k8s.io/v1", "spec": {"caBundle": "", "group": "a"}});
    assert_eq!(configuration(&service, &json!({}))["spec"], json!({"group": "a"}));
}

#[test]
fn nulls_and_whole_numbers_are_sent_as_helm_stores_them() {
    let rendered =
        json!({"metadata": {"labels": {"a": null}}, "stringData": {"empty": null, "one": "1"}, "user": 1e6});
    let stored = spelling::as_stored(&object("Secret", rendered));
    assert_eq!(
        json!([stored["metadata"]["labels"], stored["data"], stored["user"]]).to_string(),
        r#"[{"a":""},{"empty":"","one":"MQ=="},1000000]"#
    );
}

#[test]
fn an_empty_pod_management_policy_is_the_default() {
    for (live, rendered, is_refused) in
        [("OrderedReady", "", false), ("Parallel", "", true), ("OrderedReady", "Parallel", true)]
    {
        let [live, rendered] =
            [live, rendered].map(|it| object("StatefulSet", json!({"spec": {"podManagementPolicy": it}})));
        assert_eq!(immutable_change(&rendered, &live).is_some(), is_refused);
    }
}

/// Each entry is `manager operation label`.
fn owned_by(entries: &[&str]) -> Value {
    let entry = |text: &&str| {
        let [manager, operation, label] = text.split(' ').collect::<Vec<_>>()[..] else { return Value::Null };
        json!({"manager": manager, "operation": operation, "fieldsV1": {"f:metadata": {"f:labels": {format!("f:{label}"): {}}}}})
    };
    json!({"metadata": {"labels": {"a": "", "b": "", "c": ""}, "managedFields": Vec::from_iter(entries.iter().map(entry))}})
}

#[test]
fn what_earlier_charts_set_becomes_ours_once() {
    let live = owned_by(&["slipway Update a", "kubectl Update b", "helm Apply c"]);
    let patch = ownership_patch(&live).unwrap();
    let [ours, theirs] = &slipway_api::rendered::items(&patch["metadata"]["managedFields"]) else {
        panic!("{patch}")
    };
    assert_eq!([&ours["manager"], &ours["operation"], &theirs["manager"]], [MANAGER, "Apply", "kubectl"]);
    assert_eq!(ours["fieldsV1"]["f:metadata"]["f:labels"], json!({"f:a": {}, "f:c": {}}));
    assert_eq!(ownership_patch(&owned_by(&["slipway-chart Apply a", "slipway Update b"])), None);
    assert!(ownership_patch(&owned_by(&["slipway-chart Apply a", "slipway-chart Update b"])).is_some());
    assert_eq!(whole(json!({}), &live), json!({"metadata": {"labels": {"b": ""}}}));

    let mut taken_over = live;
    taken_over["metadata"]["annotations"][annotation::TAKEN_FROM] = "kubectl".into();
    assert!(ownership_patch(&taken_over).unwrap()["metadata"]["managedFields"][1].is_null());
}

#[test]
fn a_secret_is_made_anew_for_another_type_also_if_that_is_the_default() {
    let tls = Some("kubernetes.io/tls");
    for (rendered, live, is_made_anew) in [
        (None, tls, true),
        (tls, Some("Opaque"), true),
        (None, Some("Opaque"), false),
        (Some(""), Some("Opaque"), false),
    ] {
        let [rendered, live] =
            [rendered, live].map(|it| json!({"apiVersion": "v1", "kind": "Secret", "type": it}));
        assert_eq!(
            crate::agent::install::compare::must_be_made_anew(&rendered, &live),
            is_made_anew,
            "{rendered} {live}"
        );
    }
}
