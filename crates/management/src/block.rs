//! The rollout-block controller: says when a block holds and who overrides it, and strips the overrides of a deleted one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::Api;
use slipway_api::RolloutBlock;
use slipway_api::meta::is_dns_subdomain;
use slipway_plan::management::permit::blocks::{status, tidy_overrides};
use slipway_plan::management::permit::calendar::Calendar;
use slipway_runtime::queue::Slot;
use slipway_runtime::write::apply;

use crate::context::Context;

/// The wall clock may be set meanwhile.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(600);

pub async fn pass(context: Arc<Context>, key: String, _slot: Slot) -> Result<()> {
    let (applications, releases) = context.overriding(&key);
    let block = if key.contains('/') { context.blocks.get(&key)?.pop() } else { None };
    let mut outcome = Ok(());
    let gone = match &block {
        Some(block) => {
            // The write of that change brings a pass for every Application that the block covers.
            let now = slipway_runtime::now();
            if let Some(change) = Calendar::of(&block.spec).ok().and_then(|it| it.next_change(now)) {
                context
                    .queues
                    .blocks
                    .add_after(&key, now.duration_until(change).unsigned_abs().min(LONGEST_SLEEP));
            }
            if let Some(write) = status(block, &applications, &releases, now) {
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
