//! What the webhook allows.

use std::sync::Arc;

use kube::Resource;
use slipway_api::meta::join;
use slipway_api::{Application, Meta, Release, RolloutBlock, annotation};

use crate::common::values;
use crate::management::permit::blocks::Cover;

pub enum Request<'a, K> {
    Create(&'a K),
    Update { old: &'a K, new: &'a K },
    Delete(&'a K),
}

/// A kind that rollout blocks apply to.
pub trait Guarded: Resource<DynamicType = ()> {
    /// Whether the spec means something else now. An error refuses the change, block or no block.
    fn spec_changed_from(&self, old: &Self) -> Result<bool, String>;

    fn is_too_deep(&self) -> bool {
        false
    }
}

pub fn too_deep() -> String {
    format!("its values are nested deeper than the limit of {}; flatten them", values::MAX_DEPTH)
}

impl Guarded for Application {
    fn is_too_deep(&self) -> bool {
        values::are_too_deep(&self.spec.template)
    }

    fn spec_changed_from(&self, old: &Self) -> Result<bool, String> {
        Ok(!self.spec.template.same_as(&old.spec.template)
            || self.history_limit() != old.history_limit()
            || self.spec.deletion_policy != old.spec.deletion_policy
            || self.spec.drift != old.spec.drift
            || self.spec.failover != old.spec.failover
            || self.spec.chart_secret_ref != old.spec.chart_secret_ref)
    }
}

impl Guarded for Release {
    fn spec_changed_from(&self, old: &Self) -> Result<bool, String> {
        if !self.spec.environment.same_as(&old.spec.environment) {
            let application = old.application_name().unwrap_or_default();
            return Err(format!(
                "spec.environment of a Release cannot change; edit spec.template of the Application {application:?}, which makes a new Release"
            ));
        }
        if self.spec.aborted && !old.spec.aborted && old.is_complete() {
            return Err("a complete Release cannot be aborted; to roll back, put an older Release's environment in the Application's template".into());
        }
        if self.annotation(annotation::HOLD) != old.annotation(annotation::HOLD) {
            return Ok(true);
        }
        // An abort passes a block.
        let stays_put = self.spec.aborted && !old.is_complete();
        Ok(!stays_put
            && (self.spec.target_step, self.spec.aborted) != (old.spec.target_step, old.spec.aborted))
    }
}

/// Allows a request, or says why not.
pub fn review<K: Guarded>(request: &Request<K>, blocks: &[Arc<RolloutBlock>]) -> Result<(), String> {
    let (object, old, moves) = match *request {
        Request::Create(object) => (object, None, true),
        Request::Update { old, .. } | Request::Delete(old) if old.is_terminating() => return Ok(()),
        Request::Update { old, new } => (new, Some(old), new.spec_changed_from(old)?),
        Request::Delete(object) => (object, Some(object), true),
    };
    // What is stored already stays open to edits.
    if object.is_too_deep() && !old.is_some_and(K::is_too_deep) {
        return Err(too_deep());
    }
    let cover = Cover::of(object, blocks);
    let mut unknown = object.annotation_list(annotation::BLOCK_OVERRIDE);
    let known_before = old.map(|old| old.annotation_list(annotation::BLOCK_OVERRIDE)).unwrap_or_default();
    unknown.retain(|name| !cover.overridden.contains(*name) && !known_before.contains(name));
    if !unknown.is_empty() {
        return Err(format!(
            "the annotation {} names {}, but no such rollout block covers this namespace; write each as namespace/name",
            annotation::BLOCK_OVERRIDE,
            join(unknown)
        ));
    }
    if moves && cover.is_blocked() {
        return Err(format!(
            "rollouts are blocked by {}; wait until the blocks are deleted, or name them in the annotation {}",
            join(&cover.holding),
            annotation::BLOCK_OVERRIDE
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
