use proptest::prelude::*;
use serde_json::json;
use slipway_api::rendered::Rendered;

use super::*;
use crate::shape::shape_predecessor;

pub const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}}";
pub const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, annotations: {helm.sh/resource-policy: keep}}, data: {url: 'http://web:80'}}";
pub const USES_SETTINGS: &str =
    "containers: [{envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: settings}}]}]";
const MOUNTS: &str = "volumes: [{persistentVolumeClaim: {claimName: data}}]";
pub const SCALER: &str = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: {kind: Deployment, name: web}, minReplicas: 2, maxReplicas: 9}}";
const BUDGET: &str = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}}}";

pub fn workload(kind: &str, name: &str, pod: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{replicas: 3, template: {{metadata: {{labels: {{app: {name}, team: chart}}}}, spec: {{{pod}}}}}}}}}"
    )
}

pub fn web(pod: &str) -> String {
    workload("Deployment", "web", pod)
}

fn shaped(documents: &[&str]) -> Result<Vec<Value>, String> {
    let manifest = shape_for_helm(parse(documents)?, RELEASE, &labels(&[]));
    manifest.map(|manifest| manifest.objects).map_err(|error| error.to_string())
}

pub fn roles(objects: &[Value]) -> String {
    let role = |object: &Value| {
        let called = if object.annotation(annotation::CALLED).is_some() { "called" } else { "shifted" };
        let role = object.role().unwrap_or(if object.is_shifted() { called } else { "shared" });
        format!("{} {role}", object.name())
    };
    Vec::from_iter(objects.iter().map(role)).join(", ")
}

#[test]
fn each_object_gets_its_role() {
    let claim = |mode| {
        format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{accessModes: [{mode}]}}}}"
        )
    };
    let hook = |event| {
        format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{generateName: job-, annotations: {{helm.sh/hook: '{event}'}}}}}}"
        )
    };
    let recreate = web("").replace("replicas: 3", "strategy: {type: Recreate}");
    let lookalike = |pod| workload("DaemonSet", "web", pod);
    let by_hand = workload("StatefulSet", "db", USES_SETTINGS)
        .replace("replicas: 3", "updateStrategy: {type: OnDelete}");
    let by_role = SERVICE.replace("{app: web}", "{app: web, role: primary}");
    let cases: [(&[&str], &str); 17] = [
        (&[&web(""), SERVICE], "web shifted, web-1a2b-0 copy"),
        (&[&format!("{{kind: List, items: [{}, {{kind: List}}]}}", web(""))], "web-1a2b-0 copy"),
        (&[&web(USES_SETTINGS), SETTINGS], "settings shared, settings-1a2b-0 copy, web-1a2b-0 copy"),
        (&[&by_hand, SETTINGS], "settings in-place, db in-place"),
        (&[&recreate, SERVICE, BUDGET, SCALER], "web shared, web in-place, web in-place, web shared"),
        (&[&web(""), BUDGET, SCALER], "web-1a2b-0 copy, web-1a2b-0 copy, web-1a2b-0 autoscaler"),
        (&[&web(MOUNTS)], "web in-place"),
        (&[&web(MOUNTS), &claim("ReadWriteOnce")], "data shared, web in-place"),
        (&[&web(MOUNTS), &claim("ReadWriteMany")], "data shared, web-1a2b-0 copy"),
        (&[&hook("test"), &hook("test, pre-upgrade")], "job-1a2b-0 hook"),
        (&[&hook("pre-rollback")], "job-1a2b-0 hook"),
        (&[&web(""), &lookalike(""), SERVICE], "web shifted, web in-place, web-1a2b-0 copy"),
        (
            &[&web(""), &lookalike("containers: [{ports: [{name: http}]}]"), SERVICE],
            "web shared, web in-place, web-1a2b-0 copy",
        ),
        (&[&workload("StatefulSet", "web", ""), &by_role], "web in-place, web stateful"),
        (
            &[&web(USES_SETTINGS), &SETTINGS.replace("url: 'http://web:80'", "")],
            "settings shared, web-1a2b-0 copy",
        ),
        (
            &[&web(""), SERVICE, &workload("DaemonSet", "a", USES_SETTINGS), SETTINGS],
            "settings in-place, web called, a in-place, web-1a2b-0 copy",
        ),
        (
            &[SERVICE, "{apiVersion: db.example/v1, kind: Database, metadata: {name: db}}"],
            "web shared, db shared",
        ),
    ];
    for (documents, expected) in cases {
        assert_eq!(roles(&shaped(documents).unwrap()), expected, "{documents:?}");
    }
}

#[test]
fn a_copy_uses_the_releases_own_objects_and_only_our_labels_select() {
    let [budget, settings, copy, deployment, scaler] =
        shaped(&[&web(USES_SETTINGS), SETTINGS, SCALER, BUDGET]).unwrap().try_into().unwrap();
    let mut ours = json!({label::APP: "shop", label::RELEASE: RELEASE, label::OWNED_BY: RELEASE, label::COMPONENT: "web"});
    assert_eq!(deployment["spec"]["selector"]["matchLabels"], ours);
    (ours["app"], ours["team"]) = ("web".into(), "chart".into());
    assert_eq!(deployment.pod()["metadata"]["labels"], ours);
    assert_eq!(deployment.label("team"), Some("retail"));
    assert_eq!(
        deployment.pod()["spec"]["containers"][0]["envFrom"],
        json!([{"configMapRef": {"name": "settings-1a2b-0"}}, {"secretRef": {"name": "settings"}}])
    );
    assert_eq!(deployment.annotation(annotation::AUTOSCALER_RANGE), Some("2,9"));
    assert_eq!(scaler["spec"]["scaleTargetRef"]["name"], "web-1a2b-0");
    assert_eq!(budget["spec"]["selector"]["matchLabels"][label::RELEASE], RELEASE);
    assert_eq!(
        [&settings, &copy].map(|it| it.annotation(annotation::HELM_RESOURCE_POLICY)),
        [Some("keep"), None]
    );
}

#[test]
fn what_keeps_its_name_keeps_its_pods_and_leaves_the_count_to_its_autoscaler() {
    let database = workload("ReplicaSet", "web", USES_SETTINGS);
    let objects = shaped(&[&database, &SCALER.replace("kind: Deployment", "kind: ReplicaSet")]).unwrap();
    assert_eq!(objects[0]["spec"], json!({"template": parse(&[&database]).unwrap()[0].pod()}));
}

#[test]
fn a_bare_pod_is_no_part_of_the_releases_capacity() {
    let pod = shaped(&["{apiVersion: v1, kind: Pod, metadata: {name: a}}"]).unwrap().remove(0);
    assert_eq!([label::RELEASE, label::OWNED_BY].map(|key| pod.label(key)), [None, Some(RELEASE)]);
}

#[test]
fn the_applications_own_name_counts_as_a_call_only_in_an_address() {
    for (argument, expected) in
        [("http://shop/a", true), ("shop:80", true), ("shop", false), ("shop-db:80", false)]
    {
        let caller = workload("Deployment", "worker", &format!("containers: [{{args: ['{argument}']}}]"));
        let service =
            shaped(&[&web(""), &caller, &SERVICE.replace("name: web", "name: shop")]).unwrap().remove(0);
        assert_eq!(service.annotation(annotation::CALLED).is_some(), expected, "{argument}");
    }
}

#[test]
fn a_predecessor_keeps_its_names_and_selectors() {
    let documents = parse(&[&web(USES_SETTINGS), SETTINGS, SERVICE, SCALER]).unwrap();
    let objects =
        shape_predecessor(documents, "shop-helm", &labels(&[]), &Layout::default()).unwrap().objects;
    assert_eq!(roles(&objects), "settings in-place, web copy, web autoscaler, web shifted");
    assert_eq!(objects[1]["spec"]["selector"], Value::Null);
}

#[test]
fn a_selector_that_matches_no_pod_is_refused() {
    for kind in ["Deployment", "StatefulSet"] {
        assert!(
            shaped(&[&workload(kind, "other", ""), SERVICE]).unwrap_err().contains("\"web\" matches no pod")
        );
    }
}

#[test]
fn long_names_are_shortened_without_colliding() {
    let [one, other] = ["a", "b"].map(|end| workload("Deployment", &("n".repeat(70) + end), ""));
    let objects = shaped(&[&one, &other]).unwrap();
    for name in
        [|it: &Value| it.name().to_owned(), |it: &Value| it.label(label::COMPONENT).unwrap().to_owned()]
    {
        assert_eq!(name(&objects[0]).len(), 63);
        assert_ne!(name(&objects[0]), name(&objects[1]));
    }
}

proptest! {
    #[test]
    fn a_mistyped_field_is_refused_or_nothing_starts(which in 0..5_usize, at in 0..60_usize, junk in 0..5_usize) {
        fn spoil(value: &mut Value, countdown: &mut usize, junk: &Value) {
            *countdown = countdown.wrapping_sub(1);
            match value {
                _ if *countdown == 0 => *value = junk.clone(),
                Value::Object(map) => map.values_mut().for_each(|inner| spoil(inner, countdown, junk)),
                Value::Array(items) => items.iter_mut().for_each(|inner| spoil(inner, countdown, junk)),
                _ => {}
            }
        }
        let mut documents = parse(&[&web(USES_SETTINGS), SETTINGS, SERVICE, SCALER, BUDGET]).unwrap();
        spoil(&mut documents[which], &mut (at % 20 + 1), &json!([null, 1, "a", [1], {"a": 1}])[junk]);
        for object in shape_for_helm(documents, RELEASE, &labels(&[])).iter().flat_map(|it| &it.objects) {
            prop_assert!(!object.is_stepped() || object["spec"]["replicas"] == 0);
        }
    }
}
