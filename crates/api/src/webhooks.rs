//! The two admission webhooks, for whoever registers them without the chart.

use serde_json::{Value, json};

use crate::{GROUP, annotation};

/// Denies what blocks and gates forbid. The schemas check the other kinds, so a block can be made or lifted while
/// `mgmt` is down. `client` is its `clientConfig`.
pub fn validating(client: &Value, failure_policy: &str) -> Value {
    let mut webhook = webhook(client, failure_policy, &["CREATE", "UPDATE", "DELETE"]);
    webhook["matchConditions"] = json!([{"name": "not-an-abort", "expression": not_an_abort()}]);
    webhook
}

/// Writes down who has made a change. While it is down nobody can approve, so it need deny nothing.
pub fn mutating(client: &Value) -> Value {
    let mut webhook = webhook(client, "Ignore", &["CREATE", "UPDATE"]);
    webhook["timeoutSeconds"] = 5.into();
    webhook
}

/// An abort that changes nothing else would be allowed, and so passes while the webhook is down too.
fn not_an_abort() -> String {
    let has = |object: &str, key: &str| format!("'{key}' in {object}.metadata.?annotations.orValue({{}})");
    format!(
        "!(request.operation == 'UPDATE' && request.resource.resource == 'releases' && object.spec.?aborted.orValue(false) && !oldObject.spec.?aborted.orValue(false) && object.spec.targetStep == oldObject.spec.targetStep && object.spec.environment == oldObject.spec.environment && !({}) && !({}))",
        has("oldObject", annotation::COMPLETE),
        has("object", annotation::HOLD),
    )
}

fn webhook(client: &Value, failure_policy: &str, operations: &[&str]) -> Value {
    let rule = json!({
        "apiGroups": [GROUP], "apiVersions": ["v1alpha1"], "resources": ["applications", "releases"],
        "operations": operations, "scope": "Namespaced",
    });
    json!({
        "name": GROUP, "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule],
        "failurePolicy": failure_policy, "clientConfig": client,
    })
}
