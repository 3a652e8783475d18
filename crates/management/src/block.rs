//! The rollout-block controller: lists who overrides a block, and strips the overrides of a deleted one.

use std::sync::Arc;

use anyhow::Result;
use kube::Api;
use slipway_api::RolloutBlock;
use slipway_api::meta::is_dns_subdomain;
use slipway_plan::management::permit::blocks::{status, tidy_overrides};
use slipway_runtime::queue::Slot;
use slipway_runtime::write::apply;

use crate::context::Context;

pub async fn pass(context: Arc<Context>, key: String, _slot: Slot) -> Result<()> {
    let (applications, releases) = context.overriding(&key);
    let block = if key.contains('/') { context.blocks.get(&key)?.pop() } else { None };
    let mut outcome = Ok(());
    let gone = match &block {
        Some(block) => {
            if let Some(write) = status(block, &applications, &releases) {
                outcome = apply(&context.client, &context.blocks, &write).await;
            }
            None
        }
        None if applications.is_empty() && releases.is_empty() => None,
        None => (!exists(&context, &key).await?).then_some(key.as_str()),
    };
    for write in applications.iter().filter_map(|application| tidy_overrides(application, gone)) {
        outcome = outcome.and(apply(&context.client, &context.applications, &write).await);
    }
    for write in releases.iter().filter_map(|release| tidy_overrides(release, gone)) {
        outcome = outcome.and(apply(&context.client, &context.releases, &write).await);
    }
    Ok(outcome?)
}

/// The key is a user's text, and the cache may not have the block yet.
async fn exists(context: &Context, key: &str) -> Result<bool> {
    let Some((namespace, name)) =
        key.split_once('/').filter(|(namespace, name)| is_dns_subdomain(namespace) && is_dns_subdomain(name))
    else {
        return Ok(false);
    };
    Ok(Api::<RolloutBlock>::namespaced(context.client.clone(), namespace)
        .get_metadata_opt(name)
        .await?
        .is_some())
}
