//! Makes a StatefulSet fit to have its members moved by us, and keeps its claims safe.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use slipway_api::rendered::Rendered;
use slipway_api::{annotation, label, role};

use super::{Object, ShapeError};

pub fn fingerprint(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hex::encode(&Sha256::digest(sorted.to_string())[..5])
}

pub fn retain_claims(set: &mut Object) {
    if set.is("apps", "StatefulSet") && set.0["spec"]["persistentVolumeClaimRetentionPolicy"].is_object() {
        set.0["spec"]["persistentVolumeClaimRetentionPolicy"] =
            json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
    }
}

/// With `keeps_template`, its members run already, and any addition would restart them.
pub fn shape(set: &mut Object, keeps_template: bool) -> Result<(), ShapeError> {
    retain_claims(set);
    if !keeps_template && set.pod()["spec"]["affinity"]["podAntiAffinity"].is_null() {
        let mut peers = set.0["spec"]["selector"].clone();
        peers
            .pointer_mut("/matchLabels")
            .and_then(Value::as_object_mut)
            .map(|labels| labels.remove(label::NODE_SET));
        let term = json!({"weight": 100, "podAffinityTerm": {"labelSelector": peers, "topologyKey": "kubernetes.io/hostname"}});
        let soft = json!({"preferredDuringSchedulingIgnoredDuringExecution": [term]});
        set.map("/spec/template/spec/affinity")?.insert("podAntiAffinity".into(), soft);
    }
    if set.role() == Some(role::STATEFUL) {
        set.map("/spec")?.insert("updateStrategy".into(), json!({"type": "OnDelete"}));
        if !keeps_template {
            let hash = fingerprint(set.pod());
            set.map("/spec/template/metadata/annotations")?.insert(annotation::TEMPLATE.into(), hash.into());
        }
    }
    Ok(())
}
