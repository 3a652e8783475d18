//! Whose a pod is. A workload's selector may match the pods of others too.

use serde_json::Value;
use slipway_api::rendered::{Rendered, items};

/// Of the pods that `owner` selects. One without a controller is about to be adopted.
pub fn is_pod_of(pod: &Value, owner: &Value) -> bool {
    let (kind, name) = match owner.kind() {
        "Deployment" => {
            ("ReplicaSet", format!("{}-{}", owner.name(), pod.label("pod-template-hash").unwrap_or_default()))
        }
        kind => (kind, owner.name().into()),
    };
    let mut controllers =
        items(&pod["metadata"]["ownerReferences"]).iter().filter(|it| it["controller"] == true);
    controllers.all(|it| it["kind"] == kind && it["name"] == name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workload_has_only_the_pods_that_it_controls() {
        for (kind, controller, expected) in [
            ("DaemonSet", Some(("DaemonSet", "logs")), true),
            ("DaemonSet", None, true),
            ("DaemonSet", Some(("DaemonSet", "other")), false),
            ("DaemonSet", Some(("ReplicaSet", "logs-5d4")), false),
            ("StatefulSet", Some(("Job", "logs")), false),
            ("Deployment", Some(("ReplicaSet", "logs-5d4")), true),
            ("Deployment", Some(("ReplicaSet", "logs-web-5d4")), false),
        ] {
            let owners =
                controller.map(|(kind, name)| [json!({"kind": kind, "name": name, "controller": true})]);
            let pod =
                json!({"metadata": {"labels": {"pod-template-hash": "5d4"}, "ownerReferences": owners}});
            let owner = json!({"kind": kind, "metadata": {"name": "logs"}});
            assert_eq!(is_pod_of(&pod, &owner), expected, "{kind} and {controller:?}");
        }
    }
}
