//! One Application as people are shown it, from what the management cluster has.

mod causes;
mod notes;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use slipway_api::condition::kind;
use slipway_api::{Application, CheckStatus, Conditions, Meta, Placement, Release, RolloutBlock, Step};

pub use self::causes::Cause;
use crate::Timestamp;
use crate::rollback::{Rollback, stands_for};

/// An Application with what bears on it.
#[derive(Clone, Debug)]
pub struct Subject {
    pub application: Arc<Application>,
    /// Oldest first.
    pub releases: Vec<Arc<Release>>,
    pub blocks: Vec<Arc<RolloutBlock>>,
}

/// In the order in which they need attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Stalled,
    Aborted,
    Blocked,
    /// For a person's command.
    Waiting,
    Progressing,
    Complete,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub version: u32,
    pub namespace: String,
    pub name: String,
    pub state: State,
    pub steps: Vec<Step>,
    pub target_step: Option<i32>,
    pub achieved_step: Option<i32>,
    /// Newest first.
    pub releases: Vec<ReleaseSummary>,
    pub checks: Vec<CheckStatus>,
    pub causes: Vec<Cause>,
    /// What holds nothing up, and should be known.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReleaseSummary {
    pub name: String,
    /// `contender`, `aborted`, `live`, `incumbent`, `earlier`, `superseded` or `deleted`.
    pub role: &'static str,
    pub chart: String,
    pub created: Option<Timestamp>,
    pub placements: Vec<Placement>,
}

impl Subject {
    pub fn new(
        application: Arc<Application>,
        mut releases: Vec<Arc<Release>>,
        blocks: Vec<Arc<RolloutBlock>>,
    ) -> Self {
        releases.sort_by_key(|release| release.generation());
        Self { application, releases, blocks }
    }

    pub fn newest(&self) -> Option<&Arc<Release>> {
        self.releases.iter().rfind(|release| !release.is_terminating())
    }

    /// The template's Release. Just after an edit there is none, and the last one's status says nothing.
    pub fn current(&self) -> Option<&Arc<Release>> {
        self.newest().filter(|release| stands_for(release, &self.application.spec.template))
    }

    /// The complete Releases that no hold has withdrawn, newest first.
    fn sound(&self) -> impl Iterator<Item = &Arc<Release>> {
        let hold = self.newest().and_then(|it| Rollback::holding(it));
        let end = hold.and_then(|hold| self.releases.iter().position(|it| it.name() == hold.to));
        let earlier = self.releases.iter().take(end.map_or(usize::MAX, |it| it + 1)).rev();
        earlier.filter(|it| it.is_complete() && !it.is_terminating() && Rollback::holding(it).is_none())
    }

    /// The newest complete Release before the newest.
    pub fn incumbent(&self) -> Option<&Arc<Release>> {
        self.sound().find(|release| self.newest().is_some_and(|newest| !Arc::ptr_eq(newest, release)))
    }

    /// What a rollback goes to: the newest complete Release that is not of the template.
    pub fn fallback(&self) -> Option<&Arc<Release>> {
        self.sound().find(|release| !release.spec.environment.same_as(&self.application.spec.template))
    }

    pub fn state(&self) -> State {
        let application = &self.application;
        let is_blocked = crate::blocks::Cover::of(&**application, &self.blocks).is_blocked();
        let is_observed = |release: &&Arc<Release>| {
            release.status.as_ref().is_some_and(|it| it.observed_generation == release.metadata.generation)
        };
        let Some(release) = self.current().filter(is_observed) else {
            let is_observed = application
                .status
                .as_ref()
                .is_some_and(|it| it.observed_generation == application.metadata.generation);
            return match self.current() {
                None if is_observed && application.conditions().holds(kind::STALLED) => State::Stalled,
                None if is_blocked => State::Blocked,
                _ => State::Progressing,
            };
        };
        let holds = |kind| release.conditions().holds(kind);
        let is_last = release.spec.target_step == release.spec.environment.strategy.last_index();
        match () {
            // A hold changes no generation, so the status may not know of it yet.
            () if Rollback::holding(release).is_some() && self.incumbent().is_some() => State::Aborted,
            () if holds(kind::ABORTED) => State::Aborted,
            () if holds(kind::STALLED) => State::Stalled,
            () if holds(kind::READY) && holds(kind::COMPLETE) && is_last => State::Complete,
            () if holds(kind::BLOCKED) => State::Blocked,
            () if holds(kind::READY) && !holds(kind::ADVANCING) && !is_last => State::Waiting,
            () => State::Progressing,
        }
    }

    pub fn summary(&self) -> Summary {
        let (newest, state) = (self.newest(), self.state());
        let is =
            |one: Option<&Arc<Release>>, other: &Arc<Release>| one.is_some_and(|one| Arc::ptr_eq(one, other));
        let is_held = |it: &Release| Rollback::holding(it).is_some() && self.incumbent().is_some();
        let is_over = newest.is_some_and(|it| {
            it.is_complete()
                && !is_held(it)
                && it.spec.target_step == it.spec.environment.strategy.last_index()
        });
        let describe = |release: &Arc<Release>| ReleaseSummary {
            name: release.name().into(),
            role: match (is(newest, release), release.is_complete()) {
                _ if release.is_terminating() => "deleted",
                _ if is_held(release) => "aborted",
                (true, _) if is_over => "live",
                (true, false) if release.spec.aborted => "aborted",
                (true, _) => "contender",
                _ if is(self.incumbent(), release) && !is_over => "incumbent",
                (false, true) => "earlier",
                (false, false) => "superseded",
            },
            chart: format!(
                "{} {}",
                release.spec.environment.chart.name, release.spec.environment.chart.version
            ),
            created: release.metadata.creation_timestamp.as_ref().map(|time| time.0),
            placements: release.status.as_ref().map(|status| status.placements.clone()).unwrap_or_default(),
        };
        Summary {
            version: 1,
            namespace: self.application.ns().into(),
            name: self.application.name().into(),
            state,
            steps: newest.map(|it| it.spec.environment.strategy.steps.clone()).unwrap_or_default(),
            target_step: newest.map(|it| it.spec.target_step),
            achieved_step: newest.and_then(|it| it.achieved_step()),
            releases: self.releases.iter().rev().map(describe).collect(),
            checks: newest.map(|it| it.checks().to_vec()).unwrap_or_default(),
            causes: causes::of(self, state),
            notes: notes::of(self),
        }
    }
}

impl Summary {
    /// The newest Release, and each other that has a part in the rollout.
    pub fn active(&self) -> impl Iterator<Item = &ReleaseSummary> {
        let has_a_part = |it: &ReleaseSummary| {
            it.role == "incumbent" || it.placements.iter().any(|it| it.desired > 0 || it.available > 0)
        };
        self.releases
            .iter()
            .enumerate()
            .filter(move |(age, it)| *age == 0 || has_a_part(it))
            .map(|(_, it)| it)
    }

    pub fn clusters(&self) -> BTreeSet<&str> {
        self.active().flat_map(|release| &release.placements).map(|it| it.cluster.as_str()).collect()
    }

    pub fn step_name(&self, step: Option<i32>) -> Option<&str> {
        Some(&self.steps.get(usize::try_from(step?).ok()?)?.name)
    }
}

impl ReleaseSummary {
    pub fn placement(&self, cluster: &str) -> Option<&Placement> {
        self.placements.iter().find(|it| it.cluster == cluster)
    }
}

/// Available and desired, with the stateful members that run its template.
pub fn pods(placement: &Placement) -> (i32, i32) {
    let members = placement.sets.iter().filter_map(|set| Some((set.updated?, set.available)));
    members.fold((placement.available, placement.desired), |sum, (updated, available)| {
        (sum.0 + available.min(updated), sum.1 + updated)
    })
}
