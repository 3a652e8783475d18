//! Where Slipway means to differ from Helm. `docs/charts.md` has a row for each, under the same name.

use std::collections::BTreeMap;

use serde_json::Value;
use slipway_api::annotation;
use slipway_api::rendered::{Rendered, items};

use super::Stage;
use super::helpers::THIRD_PARTY;
use super::objects::{Entry, differing};

/// One object on both sides. It is null where it is absent.
pub struct Pair<'a> {
    pub slipway: Value,
    pub helm: Value,
    pub stage: Stage,
    pub entry: &'a Entry,
    pub is_copy: bool,
    /// Of each copy, and of its original.
    pub names: &'a BTreeMap<String, &'a str>,
}

type Difference = (&'static str, fn(&mut Pair));

const DIFFERENCES: [Difference; 9] = [
    ("Copies", copies),
    ("Labels", labels),
    ("StatefulSets", stateful_sets),
    ("Jobs", jobs),
    ("Hooks", hooks),
    ("Definitions", definitions),
    ("Data", data),
    ("Injected CAs", injected_cas),
    ("Revision", revision),
];

pub fn names() -> Vec<&'static str> {
    DIFFERENCES.map(|(name, _)| name).into()
}

pub fn remove_all(pair: &mut Pair) {
    DIFFERENCES.iter().for_each(|(_, remove)| remove(pair));
    for object in [&mut pair.slipway, &mut pair.helm] {
        drop_emptied(object);
    }
}

/// At any depth.
pub fn remove_keys(value: &mut Value, goes: &dyn Fn(&str) -> bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| remove_keys(it, goes)),
        Value::Object(map) => {
            map.retain(|key, _| !goes(key));
            map.values_mut().for_each(|it| remove_keys(it, goes));
        }
        _ => {}
    }
}

/// The maps that were only there for what has been removed.
fn drop_emptied(value: &mut Value) {
    let Value::Object(map) = value else { return };
    map.values_mut().for_each(drop_emptied);
    let is_a_holder =
        |key: &str| ["affinity", "annotations", "data", "labels", "matchLabels", "metadata"].contains(&key);
    map.retain(|key, it| !is_a_holder(key) || it.as_object().is_none_or(|it| !it.is_empty()));
}

impl Pair<'_> {
    fn ignore(&mut self, parent: &str, key: &str) {
        for object in [&mut self.slipway, &mut self.helm] {
            object.pointer_mut(parent).and_then(Value::as_object_mut).map(|map| map.remove(key));
        }
    }

    fn ignore_whole(&mut self) {
        (self.slipway, self.helm) = (Value::Null, Value::Null);
    }
}

fn copies(pair: &mut Pair) {
    fn rename(value: &mut Value, names: &BTreeMap<String, &str>) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|it| rename(it, names)),
            Value::Object(map) => map.values_mut().for_each(|it| rename(it, names)),
            Value::String(text) => names.get(&**text).into_iter().for_each(|name| *text = (*name).into()),
            _ => {}
        }
    }
    rename(&mut pair.slipway, pair.names);
    if pair.is_copy {
        let is_the_originals = |key: &str| {
            key.starts_with(THIRD_PARTY)
                || key.starts_with(annotation::HELM_HOOK)
                || key == annotation::HELM_RESOURCE_POLICY
        };
        remove_keys(&mut pair.helm, &is_the_originals);
    }
}

fn labels(pair: &mut Pair) {
    remove_keys(&mut pair.slipway, &|key| key.starts_with("shipper-") || key.starts_with(slipway_api::GROUP));
    remove_keys(&mut pair.helm, &|key| key.starts_with("meta.helm.sh/"));
    let managed_by = "app.kubernetes.io/managed-by";
    if pair.entry.rendered.label(managed_by) != Some("Helm") {
        pair.ignore("/metadata/labels", managed_by);
    }
}

fn stateful_sets(pair: &mut Pair) {
    if pair.helm.is("apps", "StatefulSet") {
        pair.ignore("/spec", "updateStrategy");
        pair.ignore("/spec", "persistentVolumeClaimRetentionPolicy");
        if pair.helm.pod()["spec"]["affinity"]["podAntiAffinity"].is_null() {
            pair.ignore("/spec/template/spec/affinity", "podAntiAffinity");
        }
    }
}

fn jobs(pair: &mut Pair) {
    let rendered = &pair.entry.rendered;
    let has_expired = pair.helm.is_null() && rendered["spec"]["ttlSecondsAfterFinished"].is_number();
    if rendered.is("batch", "Job") && has_expired && pair.stage != Stage::Removal {
        pair.ignore_whole();
    }
    pair.ignore("/spec", "ttlSecondsAfterFinished");
    // Kubernetes gives a Job with no labels those of its pods, and ours always has some.
    if rendered.is("batch", "Job") && rendered["metadata"]["labels"].is_null() {
        pair.ignore("/metadata", "labels");
    }
}

fn hooks(pair: &mut Pair) {
    let has_gone_with_its_release =
        pair.slipway.is_null() && matches!(pair.stage, Stage::Rollback | Stage::Removal);
    // A copy has the settings of its own Release, and Helm's hook those of the last run.
    if pair.entry.is_hook() && (has_gone_with_its_release || (pair.is_copy && pair.stage == Stage::Rollback))
    {
        pair.ignore_whole();
    }
}

fn definitions(pair: &mut Pair) {
    if pair.entry.rendered.is_definition() {
        pair.ignore("/metadata/annotations", annotation::HELM_RESOURCE_POLICY);
        let stays = matches!(pair.stage, Stage::Rollback | Stage::Removal)
            || pair.helm.is_null()
            || pair.entry.is_hook();
        if stays && !pair.slipway.is_null() {
            pair.ignore_whole();
        }
    }
}

fn data(pair: &mut Pair) {
    let holds_data = pair.slipway.is("", "PersistentVolumeClaim") || pair.slipway.is("", "Namespace");
    if holds_data && (pair.helm.is_null() || pair.helm["metadata"]["deletionTimestamp"].is_string()) {
        pair.ignore_whole();
    }
}

fn injected_cas(pair: &mut Pair) {
    for (index, webhook) in items(&pair.entry.rendered["webhooks"]).iter().enumerate() {
        let is_emptied = pair.helm["webhooks"][index]["clientConfig"]["caBundle"].is_null();
        if webhook["clientConfig"]["caBundle"] == "" && is_emptied {
            pair.ignore(&format!("/webhooks/{index}/clientConfig"), "caBundle");
        }
    }
}

fn revision(pair: &mut Pair) {
    let Entry { rendered, as_first_revision, .. } = pair.entry;
    for at in differing(rendered, as_first_revision, "") {
        let is_first = as_first_revision.pointer(&at).is_some_and(|it| it == "1");
        if let Some(helms) = pair.helm.pointer_mut(&at).filter(|it| is_first && *it == "2") {
            *helms = "1".into();
        }
    }
}
