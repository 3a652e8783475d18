//! What Slipway asked of an API server, by that server's own audit log.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Call {
    pub verb: String,
    pub resource: String,
    pub subresource: String,
    pub is_conflict: bool,
    pub is_dry_run: bool,
    pub namespace: String,
    pub name: String,
    /// The user, or the one that it impersonated.
    pub acting_as: String,
}

impl Call {
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str()) && self.resource != "selfsubjectreviews"
    }
}

/// Logs each call of Slipway's and of one more user once, as it ends or, for a watch, begins.
pub fn policy(user: &str) -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts:shipper-system"]}, {"level": "Metadata", "users": [user]}],
    })
}

pub fn read(log: &Path) -> Result<Vec<Call>> {
    let text = std::fs::read_to_string(log)?;
    // The last line may be half written.
    let events = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let calls = events
        .filter(|event| (event["verb"] == "watch") == (event["stage"] == "ResponseStarted"))
        .map(|event| {
            let text = |pointer| event.pointer(pointer).and_then(Value::as_str).map(String::from);
            Call {
                verb: text("/verb").unwrap_or_default(),
                resource: text("/objectRef/resource").unwrap_or_default(),
                subresource: text("/objectRef/subresource").unwrap_or_default(),
                is_conflict: event["responseStatus"]["code"] == 409,
                is_dry_run: text("/requestURI").is_some_and(|uri| uri.contains("dryRun=")),
                namespace: text("/objectRef/namespace").unwrap_or_default(),
                name: text("/objectRef/name").unwrap_or_default(),
                acting_as: text("/impersonatedUser/username").or(text("/user/username")).unwrap_or_default(),
            }
        });
    Ok(calls.collect())
}
