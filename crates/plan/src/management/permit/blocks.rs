//! Which rollout blocks hold an object, and the upkeep of overrides.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use slipway_api::condition::kind;
use slipway_api::meta::join;
use slipway_api::{
    Application, BlockOverrides, Condition, GLOBAL_BLOCKS_NAMESPACE, Meta, MetaMut, Release, RolloutBlock,
    RolloutBlockStatus, Write, annotation,
};

use super::calendar::Calendar;
use super::holds::{BLOCKED_REASON, Hold};
use crate::Timestamp;
use crate::management::observe::known::Known;
use crate::management::observe::snapshot::Snapshot;

pub const OVERRIDDEN_REASON: &str = "RolloutBlockOverridden";

/// The blocks that cover one object, as `namespace/name`.
#[derive(Debug, Default, PartialEq)]
pub struct Cover {
    pub holding: BTreeSet<String>,
    /// Those that hold only some clusters.
    pub partial: BTreeSet<String>,
    pub overridden: BTreeSet<String>,
}

impl Cover {
    pub fn of(object: &impl Meta, blocks: &[Arc<RolloutBlock>]) -> Self {
        let overrides = object.annotation_list(annotation::BLOCK_OVERRIDE);
        let mut cover = Self::default();
        for block in
            blocks.iter().filter(|block| [object.ns(), GLOBAL_BLOCKS_NAMESPACE].contains(&block.ns()))
        {
            let name = block.qualified_name();
            let part = match block.spec.clusters {
                _ if overrides.contains(name.as_str()) => &mut cover.overridden,
                Some(_) => &mut cover.partial,
                None => &mut cover.holding,
            };
            part.insert(name);
        }
        cover
    }

    pub fn is_blocked(&self) -> bool {
        !self.holding.is_empty()
    }

    pub(crate) fn hold(&self) -> Option<Hold> {
        self.is_blocked().then(|| Hold::Blocked(join(&self.holding)))
    }

    pub fn condition(&self) -> Condition {
        let condition = Condition::new(kind::BLOCKED, self.is_blocked());
        if self.is_blocked() {
            condition.because(BLOCKED_REASON, join(&self.holding))
        } else if self.overridden.is_empty() {
            condition
        } else {
            condition.because(OVERRIDDEN_REASON, join(&self.overridden))
        }
    }
}

/// Its author and its message, and with `now` also its end.
pub fn describe(block: &RolloutBlock, now: Option<Timestamp>) -> String {
    let end = now.and_then(|now| Calendar::of(&block.spec).ok()?.next_change(now));
    let until = end.map(|end| format!(", until {end:.0}")).unwrap_or_default();
    format!("{} says {:?}{until}", block.spec.author.name, block.spec.message)
}

/// A block on some clusters that holds the object's moves in this one.
pub(crate) fn hold_in(snapshot: &Snapshot, object: &impl Meta, cluster: &str) -> Option<Hold> {
    snapshot.blocks.iter().find(|it| it.spec.clusters.is_some())?;
    let (partial, Known::Present(cluster)) =
        (Cover::of(object, &snapshot.blocks).partial, snapshot.cluster(cluster))
    else {
        return None;
    };
    let holds = |it: &&Arc<RolloutBlock>| {
        partial.contains(&it.qualified_name())
            && it.spec.clusters.as_ref().is_some_and(|it| it.covers(cluster))
    };
    let block = snapshot.blocks.iter().filter(holds).min_by_key(|it| it.qualified_name())?;
    Some(Hold::Blocked(format!("{} ({})", block.qualified_name(), describe(block, None))))
}

/// Brings a block's status up to date, given the objects that name it.
pub fn status(
    block: &Arc<RolloutBlock>,
    applications: &[Arc<Application>],
    releases: &[Arc<Release>],
    now: Timestamp,
) -> Option<Write<RolloutBlock>> {
    let overrides = BlockOverrides {
        application: join(applications.iter().map(|application| application.qualified_name())),
        release: join(releases.iter().map(|release| release.qualified_name())),
    };
    let calendar = Calendar::of(&block.spec);
    let status = RolloutBlockStatus {
        observed_generation: block.metadata.generation,
        overrides,
        active: Some(calendar.as_ref().map_or(true, |it| it.is_active(now))),
        next_change: calendar.as_ref().ok().and_then(|it| it.next_change(now)).map(Time),
        message: calendar.err().unwrap_or_default(),
    };
    Write::status(block, |block| block.status = Some(status))
}

/// Sorts an object's overrides, and drops `gone`: a block that the API server says does not exist.
pub fn tidy_overrides<K: Resource + Clone + PartialEq>(
    object: &Arc<K>,
    gone: Option<&str>,
) -> Option<Write<K>> {
    let mut overrides = object.annotation_list(annotation::BLOCK_OVERRIDE);
    overrides.retain(|name| Some(*name) != gone);
    Write::update(object, |object| object.annotate(annotation::BLOCK_OVERRIDE, join(&overrides)))
}
