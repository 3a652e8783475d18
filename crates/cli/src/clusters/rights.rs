//! The RBAC objects of an application cluster.

use serde_json::{Value, json};
use slipway_api::{AGENT_LEASE, DEPLOYER, GROUP, label};
use slipway_plan::agent::install::rights::{DEFAULTS, RBAC, VERBS};

/// An empty namespace is none.
fn object(api_version: &str, kind: &str, namespace: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = api_version.into();
    body["kind"] = kind.into();
    body["metadata"]["name"] = name.into();
    body["metadata"]["labels"][label::RBAC_DOMAIN] = "application".into();
    if !namespace.is_empty() {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

fn rbac(kind: &str, namespace: &str, name: &str, body: Value) -> Value {
    object(&format!("{RBAC}/v1"), kind, namespace, name, body)
}

/// What a chart may do in its own namespace. An admin adds to it with a labelled ClusterRole.
pub fn deployer() -> [Value; 2] {
    let marker = json!({label::AGGREGATE_TO_DEPLOYER: "true"});
    let rules = DEFAULTS
        .map(|(group, resources)| json!({"apiGroups": [group], "resources": resources, "verbs": VERBS}));
    [
        rbac(
            "ClusterRole",
            "",
            &format!("{DEPLOYER}-defaults"),
            json!({"metadata": {"labels": marker}, "rules": rules}),
        ),
        rbac(
            "ClusterRole",
            "",
            DEPLOYER,
            json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": marker}]}}),
        ),
    ]
}

/// The account of `mgmt`: it may write the targets' specs and read the agent's Lease, nothing else.
pub fn management_account(namespace: &str, account: &str) -> [Value; 5] {
    let role = format!("slipway-targets:{namespace}:{account}");
    let binding = |kind| {
        json!({
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
        })
    };
    let targets = json!({"apiGroups": [GROUP], "resources": ["installationtargets", "capacitytargets", "traffictargets"], "verbs": VERBS});
    let lease = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [AGENT_LEASE], "verbs": ["get"]});
    [
        object("v1", "ServiceAccount", namespace, account, json!({})),
        rbac("ClusterRole", "", &role, json!({"rules": [targets]})),
        rbac("ClusterRoleBinding", "", &role, binding("ClusterRole")),
        rbac("Role", namespace, &role, json!({"rules": [lease]})),
        rbac("RoleBinding", namespace, &role, binding("Role")),
    ]
}
