//! The ValidatingWebhookConfiguration.

use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    RuleWithOperations, ValidatingWebhook, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use kube::api::ObjectMeta;
use slipway_api::{GROUP, Write};
use url::Url;

pub const NAME: &str = GROUP;

/// With a URL the configuration is ours to make. Without one, only its CA bundle is.
pub fn write(
    live: Option<Arc<ValidatingWebhookConfiguration>>,
    url: Option<&Url>,
    bundle: &[u8],
) -> Option<Write<ValidatingWebhookConfiguration>> {
    let endpoint = url.map(|url| format!("{}/validate", url.as_str().trim_end_matches('/')));
    let edit = |configuration: &mut ValidatingWebhookConfiguration| {
        let webhooks = configuration.webhooks.get_or_insert_default();
        if endpoint.is_some()
            && !matches!(&webhooks[..], [only] if only.client_config.url == endpoint && only.rules == Some(rules()))
        {
            *webhooks = vec![ValidatingWebhook {
                name: NAME.into(),
                admission_review_versions: vec!["v1".into()],
                side_effects: "None".into(),
                failure_policy: Some("Fail".into()),
                client_config: WebhookClientConfig {
                    url: endpoint.clone(),
                    ..WebhookClientConfig::default()
                },
                rules: Some(rules()),
                ..ValidatingWebhook::default()
            }];
        }
        webhooks
            .iter_mut()
            .for_each(|webhook| webhook.client_config.ca_bundle = Some(ByteString(bundle.into())));
    };
    match live {
        Some(live) => Write::update(&live, edit),
        None => url.map(|_| {
            let mut fresh = ValidatingWebhookConfiguration {
                metadata: ObjectMeta { name: Some(NAME.into()), ..ObjectMeta::default() },
                webhooks: None,
            };
            edit(&mut fresh);
            Write::Create(fresh)
        }),
    }
}

/// The schemas check the other kinds, so a block can be made or lifted while `mgmt` is down.
fn rules() -> Vec<RuleWithOperations> {
    let list = |entries: &[&str]| Some(entries.iter().map(ToString::to_string).collect());
    vec![RuleWithOperations {
        api_groups: list(&[GROUP]),
        api_versions: list(&["v1alpha1"]),
        operations: list(&["CREATE", "UPDATE", "DELETE"]),
        resources: list(&["applications", "releases"]),
        scope: Some("Namespaced".into()),
    }]
}
