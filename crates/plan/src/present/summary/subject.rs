//! An Application with its Releases, and the state that they are in.

use std::sync::Arc;

use serde::Serialize;
use slipway_api::condition::kind;
use slipway_api::{Application, Conditions, Environment, Meta, Placement, Release, RolloutBlock, annotation};

use crate::common::rollback::{Rollback, stands_for};

/// An Application with what bears on it.
#[derive(Clone, Debug)]
pub struct Subject {
    pub application: Arc<Application>,
    /// Oldest first.
    pub releases: Vec<Arc<Release>>,
    /// Those that are active.
    pub blocks: Vec<Arc<RolloutBlock>>,
}

/// In the order in which they need attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Stalled,
    Aborted,
    Blocked,
    /// For a person's command or approval.
    Waiting,
    Progressing,
    Complete,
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

    /// Whether the template is this one, as applying it would leave it.
    pub fn has_template(&self, written: &Environment) -> bool {
        let (application, mut stored) = (&self.application, self.application.spec.template.clone());
        // A range is replaced by the version that it resolves to.
        if application.annotation(annotation::CHART_VERSION_RAW) == Some(&written.chart.version)
            && application.annotation(annotation::CHART_VERSION_RESOLVED) == Some(&stored.chart.version)
        {
            stored.chart.version.clone_from(&written.chart.version);
        }
        stored.restarted_at.take_if(|_| written.restarted_at.is_none());
        stored.same_as(written)
    }

    /// The Release that the template goes back to, after an abort has left that one running.
    pub fn reverts_to(&self) -> Option<&Arc<Release>> {
        self.newest().filter(|it| it.spec.aborted && !it.is_complete() && self.current().is_none())?;
        self.incumbent().filter(|it| stands_for(it, &self.application.spec.template))
    }

    pub fn starts_a_rollout(&self) -> bool {
        self.current().or(self.reverts_to()).is_none()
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

    /// What Helm installed, or what has outlived a lost management cluster.
    pub(super) fn incumbents_without_a_release(&self) -> impl Iterator<Item = &str> {
        let placements = self.newest().into_iter().flat_map(|it| &it.status).flat_map(|it| &it.placements);
        let names = placements.filter_map(|it| it.incumbent.as_deref());
        names.filter(|name| self.releases.iter().all(|it| it.name() != *name))
    }

    pub fn has_incumbent(&self) -> bool {
        self.incumbent().is_some() || self.incumbents_without_a_release().next().is_some()
    }

    /// Whether it is the newest Release's incumbent in some cluster, as one that has won there is.
    pub fn keeps_a_cluster(&self, release: &Release) -> bool {
        let mut placements =
            self.newest().into_iter().flat_map(|it| &it.status).flat_map(|it| &it.placements);
        placements.any(|it| it.incumbent.as_deref() == Some(release.name()))
    }

    /// Whether a Release has yet to leave a cluster that it no longer lists. It may serve there until others do.
    pub fn is_leaving(&self, cluster: &str) -> bool {
        self.releases
            .iter()
            .any(|it| it.placed_clusters().contains(cluster) && !it.chosen_clusters().contains(cluster))
    }

    /// Whether others are the newest Release's incumbents in all its clusters.
    pub(super) fn is_displaced(&self, release: &Release) -> bool {
        let has_another = |own: &Placement| {
            let mut here = self
                .newest()
                .into_iter()
                .flat_map(|it| it.placements())
                .filter(|it| it.cluster == own.cluster);
            here.any(|it| it.incumbent.as_ref().is_some_and(|name| name != release.name()))
        };
        !release.placements().is_empty() && release.placements().iter().all(has_another)
    }

    /// What a rollback goes to: the newest complete Release that is not of the template.
    pub fn fallback(&self) -> Option<&Arc<Release>> {
        self.sound().find(|release| !release.spec.environment.same_as(&self.application.spec.template))
    }

    pub fn state(&self) -> State {
        let application = &self.application;
        let is_blocked =
            crate::management::permit::blocks::Cover::of(&**application, &self.blocks).is_blocked();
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
                Some(release) if release.spec.aborted && !release.is_complete() => State::Aborted,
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
            () if holds(kind::AWAITING_APPROVAL) && !holds(kind::ADVANCING) => State::Waiting,
            () if holds(kind::READY) && !holds(kind::ADVANCING) && !is_last => State::Waiting,
            () => State::Progressing,
        }
    }
}
