//! What the webhook allows.

use std::sync::Arc;

use kube::Resource;
use slipway_api::meta::join;
use slipway_api::{Application, Gate, Meta, Release, RolloutBlock, annotation};

use crate::Timestamp;
use crate::common::values;
use crate::management::history::clearance::has_rules;
use crate::management::history::lineage::Lineage;
use crate::management::observe::policy::Policy;
use crate::management::observe::snapshot::Snapshot;
use crate::management::permit::blocks::{self, Cover};
use crate::management::permit::{approvals, calendar, order};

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
        let (ours, theirs) = (&self.spec.environment, &old.spec.environment);
        if !ours.same_as(theirs) || ours.strategy != theirs.strategy {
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

/// Allows a request, or says why not. `blocks` need not be active.
pub fn review<K: Guarded>(
    request: &Request<K>,
    blocks: &[Arc<RolloutBlock>],
    now: Timestamp,
) -> Result<(), String> {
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
    let active = calendar::active(blocks.to_vec(), now);
    let holding = Cover::of(object, &active).holding;
    if moves && !holding.is_empty() {
        let said = active.iter().filter(|it| holding.contains(&it.qualified_name()));
        return Err(format!(
            "rollouts are blocked by {}; {}; wait until that ends, or name the blocks in the annotation {}",
            join(&holding),
            Vec::from_iter(said.map(|it| blocks::describe(it, Some(now)))).join("; "),
            annotation::BLOCK_OVERRIDE
        ));
    }
    Ok(())
}

/// Refuses a cycle, and what `--require-strategy` forbids. `neighbours` are the namespace's Applications.
pub fn review_application(
    (old, new): (Option<&Application>, &Application),
    neighbours: &[Arc<Application>],
    releases: &[Arc<Release>],
    policy: &Policy,
) -> Result<(), String> {
    let template = &new.spec.template;
    let is_known = old.is_some_and(|it| it.spec.template.same_as(template))
        || releases.iter().any(|it| it.is_complete() && it.spec.environment.same_as(template));
    policy.objection(template).filter(|_| !is_known).map_or(Ok(()), Err)?;
    let find = |name: &str| neighbours.iter().find(|it| it.name() == name).map(|it| &**it);
    order::cycle(new, find)
        .filter(|_| old.is_none_or(|old| old.leaders() != new.leaders()))
        .map_or(Ok(()), Err)
}

/// The gates of the snapshot's only Release. The webhook sees no targets, so it takes the status's word for those.
pub(crate) fn gates(snapshot: &Snapshot) -> Vec<Gate> {
    let Some((application, release)) = snapshot.application.as_ref().zip(snapshot.releases.first()) else {
        return Vec::new();
    };
    let lineage = Lineage::of(snapshot, application);
    let mut gates =
        Vec::from_iter(lineage.versions.iter().flat_map(|it| approvals::gates(snapshot, &lineage, it)));
    for gate in &mut gates {
        let is_open = |name| release.gates().iter().any(|it| it.missing == 0 && it.clusters.contains(name));
        if !gate.clusters.is_empty() && gate.clusters.iter().all(is_open) {
            gate.missing = 0;
        }
    }
    gates
}

/// Refuses what would pass a gate. The snapshot has the Release as it is to be.
pub fn review_release(snapshot: &Snapshot, old: Option<&Release>) -> Result<(), String> {
    let Some((application, new)) = snapshot.application.as_ref().zip(snapshot.releases.first()) else {
        return Ok(());
    };
    let name = application.name();
    let Some(old) = old else {
        let refusal = format!("{name} has gates, so only mgmt makes its Releases; edit its template");
        return if has_rules(snapshot, application) { Err(refusal) } else { Ok(()) };
    };
    if new.annotation(annotation::APPROVE).is_some_and(|it| Some(it) != old.annotation(annotation::APPROVE)) {
        return Err("nobody can approve now, since the mutating webhook does not answer; see that the MutatingWebhookConfiguration shipper.booking.com exists".into());
    }
    if new.spec.target_step <= old.spec.target_step {
        return Ok(());
    }
    let crossed = old.spec.target_step + 1..=new.spec.target_step;
    let shut = gates(snapshot).into_iter().find(|it| it.missing > 0 && crossed.contains(&it.step));
    shut.map_or(Ok(()), |gate| {
        Err(format!("{}; ask for `mgmt approve {name}`", approvals::hold(new, &gate).cause().1))
    })
}

#[cfg(test)]
mod tests;
