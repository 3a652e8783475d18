//! What a canary cannot split, as far as only several renders or the live objects show it.

use std::sync::Arc;

use serde_json::{Value, json};
use slipway_api::meta::join;
use slipway_api::rendered::Rendered;
use slipway_api::{annotation, role};

use super::configuration::{self, content};
use super::{Object, chart_name};
use crate::Manifest;

/// Its ConfigMaps or Secrets of which pods get a copy.
pub fn copied<'a>(manifest: &'a Manifest, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = move || manifest.objects.iter().filter(move |it| it.is("", kind));
    all().filter(|it| it.role() != Some(role::COPY)).filter(move |original| {
        let is_named_for_it =
            |copy: &Value| copy.name().strip_prefix(original.name()).is_some_and(|it| it.starts_with('-'));
        all().any(|copy| {
            (copy.role() == Some(role::COPY) || is_named_for_it(copy)) && content(copy) == content(*original)
        })
    })
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    content(object).into_iter().filter_map(Value::as_object).flatten()
}

fn namesakes<'a>(object: &'a Value, manifest: &'a Manifest) -> impl Iterator<Item = &'a Value> {
    manifest.objects.iter().filter(|it| it.kind() == object.kind() && it.name() == object.name())
}

/// The keys that have another value in `other`.
fn differing_keys<'a>(secret: &'a Value, other: &'a Manifest) -> impl Iterator<Item = &'a String> {
    let theirs = move || namesakes(secret, other).flat_map(entries);
    entries(secret).filter(move |own| theirs().any(|it| it.0 == own.0 && it.1 != own.1)).map(|own| own.0)
}

pub fn has_other_secrets(manifest: &Manifest, running: &[Arc<Manifest>]) -> bool {
    copied(manifest, "Secret")
        .any(|secret| running.iter().any(|it| differing_keys(secret, it).next().is_some()))
}

/// `again` is a second render of the same input.
pub fn of_generated_secrets(manifest: &Manifest, again: &Manifest) -> Option<String> {
    let keys = copied(manifest, "Secret")
        .flat_map(|secret| differing_keys(secret, again).map(|key| format!("{}/{key}", secret.name())));
    Some(join(keys)).filter(|keys| !keys.is_empty()).map(|keys| {
        format!("old and new pods may distrust each other, since each render makes these Secret keys anew; if so, give the chart fixed ones: {keys:.400}")
    })
}

/// `live` is the original of a copied ConfigMap.
pub fn of_added_keys(original: &Value, live: &Value, running: &[Arc<Manifest>]) -> Option<String> {
    let rendered =
        || running.iter().flat_map(|it| namesakes(original, it)).chain([original]).flat_map(entries);
    let added = entries(live).map(|it| it.0).filter(|key| !rendered().any(|it| it.0 == *key));
    Some(join(added)).filter(|keys| !keys.is_empty()).map(|keys| {
        format!(
            "the pods mount a copy of {}, without what was added to it ({keys:.200}); for the original, list it in workloads as InPlace",
            original.title()
        )
    })
}

/// Of the stepped Deployments whose pods are replaced only because another's have changed.
pub fn of_unchanged_deployments(manifest: &Manifest, running: &[Arc<Manifest>]) -> Option<String> {
    let earlier = Vec::from_iter(running.iter().flat_map(|it| stepped_pods(it)));
    let (unchanged, changed): (Vec<_>, Vec<_>) = stepped_pods(manifest).partition(|it| earlier.contains(it));
    (!unchanged.is_empty() && !changed.is_empty()).then(|| {
        format!(
            "these Deployments have not changed, and get new pods all the same; to keep their pods, list them in workloads as InPlace: {:.200}",
            join(unchanged.iter().map(|it| &it.0))
        )
    })
}

/// By Deployment: its pod template without our labels, and with the content of its configuration in place of the names.
fn stepped_pods(manifest: &Manifest) -> impl Iterator<Item = (String, Value)> {
    let has_pods = |it: &&Value| it.is_stepped() && it.annotation(annotation::CHART_REPLICAS) != Some("0");
    manifest.objects.iter().filter(has_pods).map(|deployment| {
        let mut plain = Object(deployment.clone());
        let contents = configuration::used_by(&plain).into_iter().filter_map(|id| {
            let file = manifest.objects.iter().find(|it| it.is("", id.0) && it.name() == id.1)?;
            Some((id, json!(content(file)).to_string()))
        });
        configuration::redirect(&mut plain, &contents.collect());
        let mut labels = plain.pod_labels();
        labels.retain(|key, _| !key.starts_with("shipper-"));
        (chart_name(deployment), json!([labels, plain.pod()["metadata"]["annotations"], plain.pod()["spec"]]))
    })
}
