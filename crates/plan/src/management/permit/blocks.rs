//! Which rollout blocks hold an object, and the upkeep of overrides.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::Resource;
use slipway_api::condition::kind;
use slipway_api::meta::join;
use slipway_api::{
    Application, BlockOverrides, Condition, GLOBAL_BLOCKS_NAMESPACE, Meta, MetaMut, Release, RolloutBlock,
    RolloutBlockStatus, Write, annotation,
};

use super::holds::{BLOCKED_REASON, Hold};

pub const OVERRIDDEN_REASON: &str = "RolloutBlockOverridden";

/// The blocks that cover one object, as `namespace/name`.
#[derive(Debug, Default, PartialEq)]
pub struct Cover {
    pub holding: BTreeSet<String>,
    pub overridden: BTreeSet<String>,
}

impl Cover {
    pub fn of(object: &impl Meta, blocks: &[Arc<RolloutBlock>]) -> Self {
        let overrides = object.annotation_list(annotation::BLOCK_OVERRIDE);
        let covering =
            blocks.iter().filter(|block| [object.ns(), GLOBAL_BLOCKS_NAMESPACE].contains(&block.ns()));
        let (overridden, holding) =
            covering.map(|block| block.qualified_name()).partition(|name| overrides.contains(name.as_str()));
        Self { holding, overridden }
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

/// Brings a block's status up to date, given the objects that name it.
pub fn status(
    block: &Arc<RolloutBlock>,
    applications: &[Arc<Application>],
    releases: &[Arc<Release>],
) -> Option<Write<RolloutBlock>> {
    let overrides = BlockOverrides {
        application: join(applications.iter().map(|application| application.qualified_name())),
        release: join(releases.iter().map(|release| release.qualified_name())),
    };
    Write::status(block, |block| {
        block.status = Some(RolloutBlockStatus { observed_generation: block.metadata.generation, overrides })
    })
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
