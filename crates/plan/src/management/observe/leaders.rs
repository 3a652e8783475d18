//! The Applications that one comes after.

use std::collections::BTreeMap;
use std::sync::Arc;

use slipway_api::condition::kind;
use slipway_api::{Application, Conditions, Meta, Release, ValueSource, annotation};

use crate::common::rollback::Rollback;

/// By name, with those that they come after in turn. One that does not exist is left out. The error says why one
/// cannot be read.
pub type Leaders = BTreeMap<String, Result<Leader, String>>;

#[derive(Clone, Debug)]
pub struct Leader {
    pub application: Arc<Application>,
    pub releases: Vec<Arc<Release>>,
}

impl Leader {
    fn living(&self) -> impl Iterator<Item = &Arc<Release>> {
        self.releases.iter().filter(|it| !it.is_terminating())
    }

    pub(crate) fn newest(&self) -> Option<&Arc<Release>> {
        self.living().max_by_key(|it| it.generation())
    }

    /// Both a contender's deletion and a rollback leave the Application's labels. The rollback gives them to a Release
    /// with an earlier template.
    pub(crate) fn has_gone_back_from(&self, key: &str, value: &str) -> bool {
        let labelled = |it: &&Arc<Release>| it.label(key) == Some(value);
        match self.newest().filter(labelled) {
            Some(newest) => Rollback::that_made(newest).is_some_and(|rollback| {
                !self.releases.iter().filter(labelled).any(|it| it.name() == rollback.to)
            }),
            None => self
                .application
                .annotation_list(annotation::ABORTED_LABELS)
                .contains(&*format!("{key}={value}")),
        }
    }

    /// The newest that is complete, and not rolled back.
    pub(crate) fn live(&self) -> Option<&Arc<Release>> {
        let is_sound = |it: &&Arc<Release>| it.is_complete() && Rollback::holding(it).is_none();
        self.living().filter(is_sound).max_by_key(|it| it.generation())
    }
}

/// What changes in place has its final value only in the status that says `Complete`.
pub fn output(leaders: &Leaders, source: &ValueSource, cluster: &str) -> Option<String> {
    let release = leaders.get(&source.application)?.as_ref().ok()?.live()?;
    let there = release.placements().iter().find(|it| it.cluster == cluster && !it.skipped)?;
    there.outputs.get(&source.output).filter(|_| release.conditions().holds(kind::COMPLETE)).cloned()
}
