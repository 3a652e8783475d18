//! The rights that a chart needs beyond the deployer's defaults, all at once.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use slipway_api::rendered::{Rendered, items};
use slipway_api::{DEPLOYER, role};

use super::object_id::ObjectId;

pub const RBAC: &str = "rbac.authorization.k8s.io";
pub const VERBS: &[&str] = &["get", "list", "watch", "create", "update", "patch", "delete"];
const WITHOUT_DELETE: &[&str] = VERBS.split_at(6).0;
const TO_MAKE: &[&str] = VERBS.split_at(4).0;

/// By API group, the resources on which the deployer has [`VERBS`] in its own namespace.
pub const DEFAULTS: [(&str, &[&str]); 12] = [
    (
        "",
        &[
            "configmaps",
            "events",
            "persistentvolumeclaims",
            "pods",
            "replicationcontrollers",
            "secrets",
            "serviceaccounts",
            "services",
        ],
    ),
    ("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"]),
    ("autoscaling", &["horizontalpodautoscalers"]),
    ("batch", &["cronjobs", "jobs"]),
    ("cert-manager.io", &["certificates", "issuers"]),
    ("coordination.k8s.io", &["leases"]),
    ("gateway.networking.k8s.io", &["grpcroutes", "httproutes"]),
    ("keda.sh", &["scaledobjects", "triggerauthentications"]),
    ("monitoring.coreos.com", &["podmonitors", "prometheusrules", "servicemonitors"]),
    ("networking.k8s.io", &["ingresses", "networkpolicies"]),
    ("policy", &["poddisruptionbudgets"]),
    (RBAC, &["rolebindings", "roles"]),
];

/// For when there is no cluster to ask. A kind that starts with `Cluster` counts too.
const CLUSTER_SCOPED: [&str; 17] = [
    "APIService",
    "CSIDriver",
    "CustomResourceDefinition",
    "FlowSchema",
    "GatewayClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeSnapshotClass",
];

/// A kind as the API server has it.
pub struct Resource {
    pub plural: String,
    pub is_namespaced: bool,
}

/// The namespace, if any; the API group; the verbs; and the resource, if the rule is limited to names.
type RuleKey<'a> = (Option<String>, String, Vec<&'a str>, Option<String>);

pub struct Needs<'a> {
    home: &'a str,
    objects: &'a [Value],
    /// With their resources, or else their names.
    rules: BTreeMap<RuleKey<'a>, BTreeSet<String>>,
}

/// Whether an API server has said this to the deployer.
pub fn is_refusal(message: &str) -> bool {
    message.contains(&format!(":{DEPLOYER}\"")) && message.contains("forbidden")
}

/// A refusal without the object's name, which a template may have made from a secret in a form that no mask fits.
pub fn without_name(refusal: &str) -> String {
    format!("a read is forbidden: {}", refusal.rsplit_once(" is forbidden: ").unwrap_or_default().1)
}

fn is_default(group: &str, resource: &str) -> bool {
    DEFAULTS.iter().any(|it| it.0 == group && it.1.contains(&resource))
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Value::as_str)
}

impl<'a> Needs<'a> {
    /// `home` is the Application's namespace, and `served` knows the kinds that the cluster has.
    pub fn of(objects: &'a [Value], home: &'a str, served: impl Fn(&ObjectId) -> Option<Resource>) -> Self {
        let mut needs = Self { home, objects, rules: BTreeMap::new() };
        for object in objects {
            let id = ObjectId::of(object, home);
            let resource = served(&id).unwrap_or_else(|| needs.guess(&id));
            let scope = resource.is_namespaced.then(|| id.namespace.clone());
            let is_at_home = scope.as_deref() == Some(home);
            let verbs = match ObjectId::defined_by(object) {
                Some(kind) if served(&kind).is_some() && object.role() != Some(role::DEFINITION) => continue,
                Some(_) => WITHOUT_DELETE,
                None if id.is("", "Namespace") && id.name == home => continue,
                None if id.is("", "Namespace") => TO_MAKE,
                None => VERBS,
            };
            if !is_at_home || !is_default(&id.group, &resource.plural) {
                needs.add((scope.clone(), id.group.clone(), verbs.into(), None), &resource.plural);
            }
            if !is_at_home && id.is("apps", "StatefulSet") {
                needs.add((scope.clone(), String::new(), VERBS.into(), None), "pods");
            }
            if id.group == RBAC {
                needs.add_delegation(object, scope);
            }
        }
        needs
    }

    fn add(&mut self, key: RuleKey<'a>, resource: &str) {
        self.rules.entry(key).or_default().insert(resource.into());
    }

    fn guess(&self, id: &ObjectId) -> Resource {
        let defines_it = |it: &&Value| ObjectId::defined_by(it).is_some_and(|it| it.is(&id.group, &id.kind));
        match self.objects.iter().find(defines_it).map(|it| &it["spec"]) {
            Some(spec) => Resource {
                plural: spec["names"]["plural"].as_str().unwrap_or_default().into(),
                is_namespaced: spec["scope"] == "Namespaced",
            },
            None => Resource {
                plural: ApiResource::from_gvk(&GroupVersionKind::gvk(&id.group, "v1", &id.kind)).plural,
                is_namespaced: !id.kind.starts_with("Cluster") && !CLUSTER_SCOPED.contains(&&*id.kind),
            },
        }
    }

    /// Kubernetes lets nobody pass on more than they hold, without `escalate` for a role and `bind` for its binding.
    fn add_delegation(&mut self, object: &Value, scope: Option<String>) {
        let (reference, is_at_home) = (&object["roleRef"], scope.as_deref() == Some(self.home));
        let plural = |kind: &Value| if kind == "Role" { "roles" } else { "clusterroles" };
        if let Some(name) = reference["name"].as_str() {
            let mut bound =
                self.objects.iter().filter(|it| it["kind"] == reference["kind"] && it.name() == name);
            if !is_at_home || !bound.any(|role| self.holds(role)) {
                self.add((scope, RBAC.into(), vec!["bind"], Some(plural(&reference["kind"]).into())), name);
            }
        } else if !self.holds(object) {
            self.add((scope, RBAC.into(), vec!["escalate"], None), plural(&object["kind"]));
        }
    }

    /// Whether the defaults have all that the role gives.
    fn holds(&self, role: &Value) -> bool {
        let is_held = |rule: &Value| {
            texts(&rule["verbs"]).all(|verb| VERBS.contains(&verb))
                && texts(&rule["apiGroups"])
                    .all(|group| texts(&rule["resources"]).all(|it| is_default(group, it)))
        };
        role.kind() == "Role"
            && ObjectId::of(role, self.home).namespace == self.home
            && items(&role["rules"]).iter().all(is_held)
    }

    /// Adds what an API server has refused, such as a `lookup`, unless that is there already.
    pub fn with_refusal(mut self, message: &str) -> Self {
        let quoted = |after: &str| Some(message.split_once(&format!("{after} \""))?.1.split_once('"')?.0);
        let verb = VERBS.iter().find(|verb| message.contains(&format!("cannot {verb} resource ")));
        let (Some(verb), Some(resource), Some(group)) = (verb, quoted("resource"), quoted("API group"))
        else {
            return self;
        };
        let scope = quoted("in the namespace").map(String::from);
        let covers = |((place, of, verbs, name), resources): (&RuleKey, &BTreeSet<String>)| {
            (place.is_none() || *place == scope)
                && of == group
                && verbs.contains(verb)
                && name.is_none()
                && resources.contains(resource)
        };
        if !self.rules.iter().any(covers) {
            self.add((scope, group.into(), vec![verb], None), resource);
        }
        self
    }

    /// A List of roles and their bindings, unless nothing is needed.
    pub fn grant(&self, application: &str) -> Option<Value> {
        let mut by_scope = BTreeMap::<_, Vec<_>>::new();
        for ((scope, group, verbs, resource), entries) in &self.rules {
            let rule = match resource {
                Some(resource) => {
                    json!({"apiGroups": [group], "resources": [resource], "resourceNames": entries, "verbs": verbs})
                }
                None => json!({"apiGroups": [group], "resources": entries, "verbs": verbs}),
            };
            by_scope.entry(scope).or_default().push(rule);
        }
        let objects = by_scope
            .into_iter()
            .flat_map(|(scope, rules)| self.role_for(application, scope.as_deref(), rules));
        Some(json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)}))
            .filter(|_| !self.rules.is_empty())
    }

    fn role_for(&self, application: &str, scope: Option<&str>, rules: Vec<Value>) -> Vec<Value> {
        // Named by its rules, so that it takes nothing from a Release that needs others.
        let hash = hex::encode(&Sha256::digest(json!(rules).to_string())[..4]);
        let name = format!("{DEPLOYER}:{}:{application}:{hash}", self.home);
        let (kind, metadata) = match scope {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        let is_made_by_chart = |name: &&str| {
            *name != self.home && self.objects.iter().any(|it| it.is("", "Namespace") && it.name() == *name)
        };
        let namespace = scope
            .filter(is_made_by_chart)
            .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let version = format!("{RBAC}/v1");
        let role = json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules});
        let binding = json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.home, "name": DEPLOYER}],
        });
        namespace.into_iter().chain([role, binding]).collect()
    }
}
