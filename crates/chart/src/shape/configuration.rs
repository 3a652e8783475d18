//! The ConfigMaps and Secrets that pods use.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use slipway_api::rendered::{Rendered, items};

use super::Object;

/// A kind and a name.
pub type Reference = (&'static str, String);

pub fn id(object: &Object) -> Option<Reference> {
    let kind = ["ConfigMap", "Secret"].into_iter().find(|kind| object.is("", kind))?;
    // Kubernetes fills these in.
    (object.0["type"] != "kubernetes.io/service-account-token").then(|| (kind, object.name().into()))
}

pub fn content(object: &impl Rendered) -> [&Value; 3] {
    ["data", "stringData", "binaryData"].map(|field| &object.json()[field])
}

/// The texts that a workload's containers are started with.
pub fn arguments(workload: &Object) -> impl Iterator<Item = &str> {
    let texts = workload.containers().into_iter().flat_map(|container| {
        let settings = items(&container["env"]).iter().map(|variable| &variable["value"]);
        settings.chain(items(&container["command"])).chain(items(&container["args"]))
    });
    texts.filter_map(Value::as_str)
}

/// What stands before and after each place where the text has the name as a word of its own.
pub fn mentions<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let is_in_word = |it: char| it.is_ascii_alphanumeric() || it == '-';
    let places = text.match_indices(name).map(|(start, _)| (&text[..start], &text[start + name.len()..]));
    places.filter(move |(before, after)| !before.ends_with(is_in_word) && !after.starts_with(is_in_word))
}

/// The ConfigMaps that no pod mounts, and that the chart's pods seem to read from the API server.
pub fn read_by_name(objects: &[Object]) -> BTreeSet<Reference> {
    let covers_them = |rule: &Value| items(&rule["resources"]).iter().any(|it| it == "configmaps");
    let has_role =
        objects.iter().any(|it| it.kind().ends_with("Role") && items(&it.0["rules"]).iter().any(covers_them));
    let texts = Vec::from_iter(objects.iter().filter(|it| it.is_workload()).flat_map(arguments));
    let is_named = |name: &str| texts.iter().any(|text| mentions(text, name).next().is_some());
    let mounted = BTreeSet::from_iter(objects.iter().flat_map(used_by));
    let maps = objects.iter().filter(|it| it.is("", "ConfigMap") && (has_role || is_named(it.name())));
    maps.filter_map(id).filter(|id| !mounted.contains(id)).collect()
}

pub fn used_by(object: &Object) -> BTreeSet<Reference> {
    let mut used = BTreeSet::new();
    visit(&mut object.pod()["spec"].clone(), "", &mut |kind, name| _ = used.insert((kind, name.clone())));
    used
}

/// Points its pods at the copies.
pub fn redirect(object: &mut Object, copies: &BTreeMap<Reference, String>) {
    let Some(spec) =
        object.pod_pointer().and_then(|pointer| object.0.pointer_mut(&format!("{pointer}/spec")))
    else {
        return;
    };
    visit(spec, "", &mut |kind, name| {
        if let Some(copy) = copies.get(&(kind, name.clone())) {
            name.clone_from(copy);
        }
    });
}

/// `field` is the key under which `value`, or the list that holds it, stands in a pod's spec.
fn visit(value: &mut Value, field: &str, found: &mut impl FnMut(&'static str, &mut String)) {
    let kind = match field {
        "configMap" | "configMapRef" | "configMapKeyRef" => Some("ConfigMap"),
        "secret" | "secretRef" | "secretKeyRef" | "imagePullSecrets" | "nodePublishSecretRef" => {
            Some("Secret")
        }
        _ => None,
    };
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, field, found)),
        Value::Object(map) => {
            for (key, inner) in map {
                match (kind, inner) {
                    (Some(kind), Value::String(name)) if key == "name" || key == "secretName" => {
                        found(kind, name)
                    }
                    (_, inner) => visit(inner, key, found),
                }
            }
        }
        _ => {}
    }
}
