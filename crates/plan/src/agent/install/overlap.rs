//! Objects that need another form while two Releases run.

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use slipway_api::meta::join;
use slipway_api::rendered::{Rendered, items};
use slipway_api::{annotation, role};

/// A Release's own budget at `percent`. The chart's `minAvailable` is meant for all the pods, and would keep
/// a share of them from ever being evicted.
pub fn budget_at(budget: &Value, percent: i32) -> Option<Value> {
    let is_own = budget.is("policy", "PodDisruptionBudget") && budget.role() == Some(role::COPY);
    if !is_own || percent >= 100 || budget["spec"]["minAvailable"].is_null() {
        return None;
    }
    let mut relaxed = budget.clone();
    relaxed["spec"].as_object_mut()?.remove("minAvailable");
    relaxed["spec"]["maxUnavailable"] = 1.into();
    relaxed["metadata"]["annotations"][annotation::ADAPTED_FOR] = "part of the pods".into();
    Some(relaxed)
}

/// The places of the CAs by which the API server trusts a chart's pods, each with the webhook's name.
fn bundles(object: &Value) -> Vec<(String, &Value)> {
    let places = match object.group() {
        "admissionregistration.k8s.io" => Vec::from_iter(
            items(&object["webhooks"])
                .iter()
                .enumerate()
                .map(|(index, it)| (format!("/webhooks/{index}/clientConfig/caBundle"), &it["name"])),
        ),
        "apiregistration.k8s.io" => vec![("/spec/caBundle".into(), &Value::Null)],
        _ => Vec::new(),
    };
    places.into_iter().filter(|(pointer, _)| pem_at(object, pointer).is_some()).collect()
}

fn pem_at(object: &Value, pointer: &str) -> Option<Vec<u8>> {
    ByteString::deserialize(object.pointer(pointer)?).ok().map(|it| it.0).filter(|it| !it.is_empty())
}

pub fn has_bundles(object: &Value) -> bool {
    !bundles(object).is_empty()
}

/// The object with the CAs of another Release too, whose pods may have certificates from those.
pub fn trusting(object: &Value, release: &str, theirs: &[Value]) -> Option<Value> {
    let other = theirs.iter().find(|it| it.kind() == object.kind() && it.name() == object.name())?;
    let mut next = object.clone();
    for (pointer, name) in bundles(object) {
        let own = pem_at(object, &pointer)?;
        let more = bundles(other).into_iter().find(|it| it.1 == name).and_then(|it| pem_at(other, &it.0));
        if let Some(more) = more.filter(|more| *more != own) {
            *next.pointer_mut(&pointer)? = json!(ByteString([own, more].join(&b'\n')));
        }
    }
    let earlier = object.annotation(annotation::ADAPTED_FOR).into_iter().flat_map(|it| it.split(','));
    (next != *object).then(|| {
        next["metadata"]["annotations"][annotation::ADAPTED_FOR] = join(earlier.chain([release])).into();
        next
    })
}
