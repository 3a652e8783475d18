//! The ValidatingWebhookConfiguration and the MutatingWebhookConfiguration.

use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use serde_json::{Value, json};
use slipway_api::{GROUP, Write, webhooks};
use slipway_runtime::write::Writable;
use url::Url;

pub const NAME: &str = GROUP;

pub trait Configuration: Writable + PartialEq {
    const PATH: &str;

    fn webhook(client: &Value) -> Value;
}

impl Configuration for ValidatingWebhookConfiguration {
    const PATH: &str = "validate";

    fn webhook(client: &Value) -> Value {
        webhooks::validating(client, "Fail")
    }
}

impl Configuration for MutatingWebhookConfiguration {
    const PATH: &str = "mutate";

    fn webhook(client: &Value) -> Value {
        webhooks::mutating(client)
    }
}

/// With a URL the configuration is ours to make. Without one, only its CA bundle is.
pub fn write<K: Configuration>(live: Option<Arc<K>>, url: Option<&Url>, bundle: &[u8]) -> Option<Write<K>> {
    let wanted = url.map(|url| {
        K::webhook(&json!({"url": format!("{}/{}", url.as_str().trim_end_matches('/'), K::PATH)}))
    });
    let mut next = live.as_ref().map_or(json!({"metadata": {"name": NAME}}), |it| json!(it));
    if let Some(wanted) = &wanted {
        let agrees = |field| next["webhooks"][0].pointer(field) == wanted.pointer(field);
        if !["/clientConfig/url", "/rules", "/matchConditions"].into_iter().all(agrees) {
            next["webhooks"] = json!([wanted]);
        }
    }
    for webhook in next["webhooks"].as_array_mut()? {
        webhook["clientConfig"]["caBundle"] = json!(ByteString(bundle.into()));
    }
    let next: K = serde_json::from_value(next).ok()?;
    match live {
        Some(live) => Write::update(&live, |it| *it = next),
        None => Some(Write::Create(next)),
    }
}
