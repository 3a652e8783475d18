use slipway_api::{
    CapacityTarget, CapacityTargetSpec, InstallationTargetStatus, TrafficTarget, TrafficTargetSpec,
};

use super::*;
use crate::agent::serving::{Autoscaling, Deployment};

pub fn object(kind: &str, mut body: Value) -> Value {
    let version = match kind {
        "Job" => "batch/v1",
        "Deployment" | "StatefulSet" | "DaemonSet" => "apps/v1",
        _ => "v1",
    };
    (body["apiVersion"], body["kind"], body["metadata"]["name"]) =
        (version.into(), kind.into(), "web".into());
    body
}

fn target(name: &str, can_override: bool, phase: Option<InstallationPhase>) -> Arc<InstallationTarget> {
    let mut target =
        InstallationTarget::new(name, InstallationTargetSpec { can_override, phase, ..Default::default() });
    target.metadata.namespace = Some("retail".into());
    target.set_label(label::APP, "shop");
    target.status =
        Some(InstallationTargetStatus { inventory: Some(Inventory::default()), ..Default::default() });
    Arc::new(target)
}

#[test]
fn what_keeps_its_name_changes_at_the_last_step_and_changes_back() {
    let last = Some(InstallationPhase::LastStep);
    let written = |by: &str, role: &str| json!({"labels": {label::APP: "shop", label::OWNED_BY: by}, "annotations": {annotation::ROLE: role}});
    let helms = |name: &str| json!({"annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "retail"}});
    // The contender's phase, the role that is rendered, the live object, and what v1 and v2 do.
    for (phase, role, live, expected) in [
        (None, role::IN_PLACE, written("v1", role::IN_PLACE), "Keep Keep"),
        (last, role::IN_PLACE, written("v1", role::IN_PLACE), "Keep Replace"),
        (last, role::IN_PLACE, written("v2", role::IN_PLACE), "Keep Keep"),
        (None, role::IN_PLACE, written("v2", role::IN_PLACE), "Replace Keep"),
        (None, "", written("v1", role::IN_PLACE), "Keep Keep"),
        (None, "", written("v1", ""), "Keep Replace"),
        (last, role::IN_PLACE, written("v1", role::COPY), "Keep Refuse"),
        (None, "", written("v2", role::HOOK), "Keep Replace"),
        (None, "", helms("shop"), "Replace Replace"),
        (None, "", helms("cart"), "Refuse Refuse"),
    ] {
        let all = [target("v1", false, Some(InstallationPhase::Arrived)), target("v2", true, phase)];
        let rendered = object("Deployment", json!({"metadata": {"annotations": {annotation::ROLE: role}}}));
        let meta = serde_json::from_value(live.clone()).unwrap();
        let found = all.each_ref().map(|it| format!("{:?}", helm_action(it, &all, &rendered, Some(&meta))));
        assert_eq!(
            found.each_ref().map(|it| it.split('(').next().unwrap()).join(" "),
            expected,
            "{phase:?} {live}"
        );
    }
}

#[test]
fn nothing_is_taken_back_from_a_contender_of_the_other_style() {
    let mut all = [target("v1", false, Some(InstallationPhase::Arrived)), target("v2", true, None)];
    Arc::make_mut(&mut all[1]).status = None;
    let rendered =
        object("StatefulSet", json!({"metadata": {"annotations": {annotation::ROLE: role::IN_PLACE}}}));
    let live =
        serde_json::from_value(json!({"labels": {label::APP: "shop", label::OWNED_BY: "v2"}})).unwrap();
    assert_eq!(helm_action(&all[0], &all, &rendered, Some(&live)), Action::Keep);
}

#[test]
fn drift_is_a_changed_field_and_not_the_servers_spelling() {
    let pod = |container: Value| json!({"spec": {"containers": [container]}});
    let stepped = |replicas: i32| json!({"metadata": {"annotations": {annotation::CHART_REPLICAS: "3"}}, "spec": {"replicas": replicas}});
    let route = |rules, note: &str| json!({"metadata": {"annotations": {note: "{}"}}, "spec": {"rules": vec![json!({}); rules]}});
    let shifted = |value: &str| json!({"metadata": {"labels": {label::LB: label::LB_PRODUCTION}}, "spec": {"selector": {"a": value}}});
    for (kind, rendered, live, has_drifted) in [
        ("ConfigMap", json!({"data": {"a": "1"}}), json!({"data": {"a": "1", "b": "2"}}), false),
        ("ConfigMap", json!({"data": {"a": "1"}}), json!({"data": {"a": "1.0"}}), true),
        ("ConfigMap", json!({"data": {"a": "1"}}), json!({}), true),
        ("Secret", json!({"stringData": {"a": "1"}}), json!({"data": {"a": "MQ=="}}), false),
        (
            "Any",
            pod(json!({"env": [], "tty": false, "imagePullPolicy": ""})),
            pod(json!({"imagePullPolicy": "Always"})),
            false,
        ),
        (
            "Any",
            pod(json!({"limits": {"cpu": 0.5, "memory": "1024Mi"}})),
            pod(json!({"limits": {"cpu": "500m", "memory": "1Gi"}})),
            false,
        ),
        ("Any", pod(json!({"limits": {"memory": "1G"}})), pod(json!({"limits": {"memory": "1Gi"}})), true),
        ("Any", pod(json!({"args": ["a"]})), pod(json!({"args": ["a", "b"]})), true),
        ("Deployment", stepped(0), stepped(3), false),
        ("Service", shifted("1"), shifted("2"), false),
        ("HTTPRoute", route(1, "other"), route(2, "other"), true),
        ("HTTPRoute", json!({"spec": {"rules": [{}]}}), route(2, annotation::ROUTED), false),
        ("HTTPRoute", json!({"spec": {"rules": [{}]}}), route(2, annotation::PREVIEWED), false),
    ] {
        let rendered = object(kind, rendered);
        let live = object(kind, live);
        let wanted = super::super::apply::repair(&rendered, &live);
        assert_eq!(!compare::covers(&live, &wanted), has_drifted, "{rendered}");
    }
}

#[test]
fn a_hook_runs_once_for_each_release_and_event() {
    use hooks::Step::*;
    let made = |kind: &str, application: &str, release: &str, event: &str, status: Value| {
        let labels = json!({label::APP: application, label::OWNED_BY: release});
        object(
            kind,
            json!({"metadata": {"labels": labels, "annotations": {annotation::HOOK_EVENT: event}}, "status": status}),
        )
    };
    let ended = |kind: &str| json!({"conditions": [{"type": kind, "status": "True", "reason": "Why", "message": "because"}]});
    let mut skipped = made("Job", "shop", "v2", "pre", ended("Failed"));
    skipped["metadata"]["annotations"][annotation::HOOK_SKIP] = "true".into();
    for (live, expected) in [
        (made("Job", "shop", "v2", "pre", json!({})), Wait),
        (made("Job", "shop", "v2", "pre", ended("Complete")), Done),
        (made("Job", "shop", "v2", "pre", ended("Failed")), Failed("Why: because".into())),
        (skipped, Done),
        (made("Pod", "shop", "v2", "pre", json!({"phase": "Succeeded"})), Done),
        (made("Job", "shop", "v2", "post", ended("Complete")), Delete),
        (made("Job", "shop", "v1", "pre", json!({})), Delete),
        (made("Secret", "shop", "v1", "pre", json!({})), Update),
        (made("Job", "cart", "v2", "pre", json!({})), Foreign("the Application \"cart\"".into())),
        (object("Job", json!({"metadata": {"annotations": {annotation::HELM_HOOK: "pre"}}})), Delete),
        (object("Job", json!({})), Foreign("no Application".into())),
    ] {
        assert_eq!(
            hooks::step(&made(live.kind(), "shop", "v2", "", json!({})), "pre", Some(&live)),
            expected,
            "{live}"
        );
    }
}

#[test]
fn a_service_may_not_lose_the_pods_that_run() {
    let service = |selector: Value| {
        let metadata = json!({"labels": {label::LB: label::LB_PRODUCTION}});
        object("Service", json!({"metadata": metadata, "spec": {"selector": selector}}))
    };
    let pod = json!({"metadata": {"labels": {"a": "1", "b": "1"}}});
    let web = object(
        "Deployment",
        json!({"metadata": {"annotations": {annotation::CHART_REPLICAS: "1"}}, "spec": {"template": pod}}),
    );
    let others = [service(json!({"a": "1"})), web];
    for (selector, is_cut_off) in
        [(json!({"b": "1"}), false), (json!({"a": "1"}), false), (json!({"a": "2"}), true)]
    {
        assert_eq!(reach::cutoff(&service(selector.clone()), &others).is_some(), is_cut_off, "{selector}");
    }
}

#[test]
fn lost_labels_come_back_on_what_is_provably_ours() {
    let ours = json!({label::APP: "shop", label::RELEASE: "v1"});
    let deployment = |own: &Value, of_pods: &Value| {
        let metadata = json!({"labels": own, "annotations": {annotation::CHART_REPLICAS: "1"}});
        object(
            "Deployment",
            json!({"metadata": metadata, "spec": {"template": {"metadata": {"labels": of_pods}}}}),
        )
    };
    for (own, of_pods, expected) in [
        (&ours, &ours, Value::Null),
        (&json!({}), &ours, ours.clone()),
        (&json!({label::APP: "shop"}), &ours, json!({label::RELEASE: "v1"})),
        (&json!({}), &json!({label::APP: "shop", label::RELEASE: "v2"}), Value::Null),
        (&json!({}), &json!({}), Value::Null),
    ] {
        let patch = relabelling(&deployment(&ours, &ours), &deployment(own, of_pods)).unwrap_or_default();
        assert_eq!(patch["metadata"]["labels"], expected, "{own} {of_pods}");
    }
}

#[test]
fn an_autoscaler_works_while_its_release_is_whole_and_has_the_load() {
    // Whether it works now, the percentage, its weight, the other Release's, and whether it should.
    for (is_active, percent, weight, other, expected) in [
        (false, 100, 100, 0, true),
        (false, 100, 0, 0, true),
        (false, 100, 0, 100, false),
        (false, 100, 50, 50, false),
        (false, 99, 100, 0, false),
        (true, 100, 1, 99, true),
        (true, 100, 0, 100, false),
        (true, 50, 100, 0, false),
    ] {
        let traffic = |name, weight| {
            Arc::new(TrafficTarget::new(name, TrafficTargetSpec { weight, ..Default::default() }))
        };
        let snapshot = Snapshot {
            capacity_targets: vec![Arc::new(CapacityTarget::new(
                "v1",
                CapacityTargetSpec { percent, ..Default::default() },
            ))],
            traffic_targets: vec![traffic("v1", weight), traffic("v2", other)],
            ..Snapshot::default()
        };
        let autoscaling = Some(Autoscaling { is_active, ..Autoscaling::default() });
        let deployment = Deployment {
            release: "v1".into(),
            replicas: 1,
            stamp: Some("/0".into()),
            autoscaling,
            ..Default::default()
        };
        assert_eq!(
            autoscaler::is_due(&deployment, &snapshot),
            expected,
            "{is_active} {percent} {weight} {other}"
        );
    }
}

#[test]
fn a_workload_is_done_when_all_its_pods_are_new_and_ready() {
    for (strategy, updated, ready, is_done) in [
        (json!({}), 3, 3, true),
        (json!({}), 2, 3, false),
        (json!({}), 3, 2, false),
        (json!({"type": "OnDelete"}), 0, 3, true),
        (json!({"rollingUpdate": {"partition": 1}}), 2, 3, true),
    ] {
        let status = json!({"updatedReplicas": updated, "readyReplicas": ready});
        let live = object(
            "StatefulSet",
            json!({"spec": {"replicas": 3, "updateStrategy": strategy}, "status": status}),
        );
        assert_eq!(health::shortfall(&live).is_none(), is_done, "{live}");
    }
}

#[test]
fn hooks_of_one_weight_run_by_name_and_then_by_kind() {
    let hook = |(kind, name, weight): (&str, &str, &str)| {
        let annotations = json!({annotation::ROLE: role::HOOK, annotation::HELM_HOOK: "pre", "helm.sh/hook-weight": weight});
        json!({"kind": kind, "metadata": {"name": name, "annotations": annotations}})
    };
    let installed =
        [("Secret", "c", "-1"), ("Secret", "b", ""), ("Pod", "b", "0"), ("Job", "a", "")].map(hook);
    let order =
        Vec::from_iter(hooks::of(&installed, "pre").iter().map(|it| format!("{} {}", it.kind(), it.name())));
    assert_eq!(order, ["Secret c", "Job a", "Secret b", "Pod b"]);
}

#[test]
fn a_budget_over_a_part_of_the_pods_lets_one_go() {
    let budget = |role: &str, spec: Value| json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"annotations": {annotation::ROLE: role}}, "spec": spec});
    for (role, spec, percent, expected) in [
        (role::COPY, json!({"minAvailable": 2}), 10, json!({"maxUnavailable": 1})),
        (role::COPY, json!({"minAvailable": 2}), 100, Value::Null),
        (role::COPY, json!({"maxUnavailable": "50%"}), 10, Value::Null),
        ("", json!({"minAvailable": 2}), 10, Value::Null),
    ] {
        assert_eq!(overlap::budget_at(&budget(role, spec), percent).unwrap_or_default()["spec"], expected);
    }
}

#[test]
fn a_webhook_trusts_the_pods_of_both_releases() {
    let with = |bundle: &str| {
        let webhooks = json!([{"name": "none"}, {"name": "guard", "clientConfig": {"caBundle": bundle}}]);
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "Any", "metadata": {"name": "a"}, "webhooks": webhooks})
    };
    let both = overlap::trusting(&with("QQ=="), "v1", &[with("Qg==")]).unwrap();
    assert_eq!(both["webhooks"], with("QQpC")["webhooks"]);
    assert_eq!(both.annotation(annotation::ADAPTED_FOR), Some("v1"));
    for (own, other) in [("QQ==", "QQ=="), ("QQ==", ""), ("", "Qg==")] {
        assert_eq!(overlap::trusting(&with(own), "v1", &[with(other)]), None);
    }
}

#[test]
fn stepped_pods_wait_for_their_successors_unless_they_are_in_their_way() {
    for (ready, scheduler, waits) in [
        (2, "", false),
        (1, "", true),
        (1, "2 Insufficient cpu", true),
        (1, "2 node(s) didn't have free ports for the requested pod ports", false),
        (0, "2 node(s) didn't match pod anti-affinity rules", true),
    ] {
        let status = json!({"updatedReplicas": 2, "availableReplicas": ready});
        let live = object("Deployment", json!({"spec": {"replicas": 2}, "status": status}));
        let pods = [json!({"status": {"conditions": [{"message": scheduler}]}})];
        assert_eq!(health::shortfall_as_successor(&live, &pods).is_some(), waits, "{ready} {scheduler}");
    }
}
