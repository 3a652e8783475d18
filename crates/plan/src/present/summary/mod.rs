//! One Application as people are shown it, from what the management cluster has.

mod causes;
mod notes;
mod subject;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use slipway_api::condition::kind;
use slipway_api::{CheckStatus, Conditions, Gate, Meta, Pace, Placement, Release, Step};

pub use self::causes::Cause;
pub(crate) use self::causes::step_of_abort;
pub use self::notes::Note;
pub use self::subject::{State, Subject};
use crate::Timestamp;
use crate::common::rollback::Rollback;
use crate::management::state::sealed;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub version: u32,
    pub namespace: String,
    pub name: String,
    pub state: State,
    /// The Applications that it comes after.
    pub after: Vec<String>,
    pub steps: Vec<Step>,
    pub gates: Vec<Gate>,
    pub target_step: Option<i32>,
    pub achieved_step: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aborted_step: Option<i32>,
    /// Newest first.
    pub releases: Vec<ReleaseSummary>,
    pub checks: Vec<CheckStatus>,
    pub causes: Vec<Cause>,
    /// What holds nothing up, and should be known.
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReleaseSummary {
    pub name: String,
    /// `contender`, `aborted`, `live`, `incumbent`, `earlier`, `superseded` or `deleted`.
    pub role: &'static str,
    pub chart: String,
    /// Of a chart in Git, once the Release is placed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub created: Option<Timestamp>,
    pub placements: Vec<Placement>,
    pub images: Vec<String>,
    /// Who has changed the template, if the webhook noted that.
    pub author: Option<String>,
    /// When it was completed or aborted.
    pub ended: Option<Timestamp>,
    /// Why it was aborted.
    pub cause: Option<String>,
}

/// A tag or a branch may have moved since, so the commit stands beside it.
fn chart_of(release: &Release) -> String {
    let slipway_api::Chart { name, version, .. } = &release.spec.environment.chart;
    let commit = release.commit().filter(|it| it != version).map(|it| format!(" ({it:.7})"));
    format!("{name} {version}{}", commit.unwrap_or_default())
}

impl Subject {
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
        let is_incumbent = |it: &Arc<Release>| {
            (is(self.incumbent(), it) && !self.is_displaced(it)) || self.keeps_a_cluster(it)
        };
        let describe = |release: &Arc<Release>| ReleaseSummary {
            name: release.name().into(),
            role: match (is(newest, release), release.is_complete()) {
                _ if release.is_terminating() => "deleted",
                _ if is_held(release) => "aborted",
                (true, _) if is_over => "live",
                (true, false) if release.spec.aborted => "aborted",
                (true, _) => "contender",
                _ if is_incumbent(release) && !is_over => "incumbent",
                (false, true) => "earlier",
                (false, false) => "superseded",
            },
            chart: chart_of(release),
            commit: release.commit().map(Into::into),
            created: release.metadata.creation_timestamp.as_ref().map(|time| time.0),
            placements: release.status.as_ref().map(|status| status.placements.clone()).unwrap_or_default(),
            images: release.status.as_ref().map(|status| status.images.clone()).unwrap_or_default(),
            author: sealed::origin(release, "").claimed().and_then(|it| it.author),
            ended: [kind::ABORTED, kind::COMPLETE].into_iter().find_map(|kind| {
                Some(
                    release
                        .conditions()
                        .find(kind)
                        .filter(|it| it.is_true())?
                        .last_transition_time
                        .as_ref()?
                        .0,
                )
            }),
            cause: causes::of_abort(release),
        };
        let causes = causes::of(self, state);
        Summary {
            version: 1,
            namespace: self.application.ns().into(),
            name: self.application.name().into(),
            state,
            after: self.application.leaders().into_iter().map(Into::into).collect(),
            gates: newest.map(|it| it.gates().to_vec()).unwrap_or_default(),
            steps: newest.map(|it| it.spec.environment.strategy.steps.clone()).unwrap_or_default(),
            target_step: newest.map(|it| it.spec.target_step),
            achieved_step: newest.and_then(|it| it.achieved_step()),
            aborted_step: newest.and_then(|it| step_of_abort(it)),
            releases: self.releases.iter().rev().map(describe).collect(),
            checks: newest.map(|it| it.checks().to_vec()).unwrap_or_default(),
            notes: notes::of(self, &causes),
            causes,
        }
    }
}

impl Subject {
    /// Where an abort leads, unless there is no incumbent.
    pub fn way_back(&self) -> Option<String> {
        let releases = self.summary().releases;
        let own = releases.iter().filter(|it| it.role == "incumbent").map(|it| it.name.as_str());
        let all = BTreeSet::from_iter(own.chain(self.incumbents_without_a_release()));
        match Vec::from_iter(all)[..] {
            _ if !self.has_incumbent() => None,
            [] => None,
            [only] => Some(format!("every cluster returns to {only}")),
            ref several => {
                Some(format!("each cluster returns to its own incumbent, of {}", several.join(" and ")))
            }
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

    /// What the newest Release replaces in the cluster. `None` unless that differs from cluster to cluster.
    pub fn own_incumbent(&self, cluster: &str) -> Option<&str> {
        let placements = &self.releases.first()?.placements;
        let all = BTreeSet::from_iter(placements.iter().filter_map(|it| it.incumbent.as_ref()));
        placements.iter().find(|it| it.cluster == cluster && all.len() > 1)?.incumbent.as_deref()
    }

    /// Set if the cluster does not move with the fleet.
    pub fn pace(&self, cluster: &str) -> Option<Pace> {
        self.releases.iter().find_map(|it| it.placement(cluster)?.pace)
    }

    /// Such as `canary (step 2 of 3)`.
    pub fn progress(&self) -> String {
        let step = if self.state == State::Aborted { self.aborted_step } else { self.target_step };
        let Some((index, name)) = step.zip(self.step_name(step)) else { return String::new() };
        match self.steps.len() {
            1 => name.into(),
            count => format!("{name} (step {} of {count})", index + 1),
        }
    }

    /// Whether it is stuck, has failed, or waits for a person.
    pub fn needs_attention(&self) -> bool {
        self.state < State::Progressing || self.causes.iter().any(Cause::needs_a_person)
    }

    pub fn notes_beside_causes(&self) -> impl Iterator<Item = &String> {
        self.notes.iter().filter(|it| !it.repeats_a_cause).map(|it| &it.text)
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

/// Such as `2/4 pods, 25% traffic`. `None` if it has nothing there.
pub fn holding(placement: &Placement) -> Option<String> {
    let (available, desired) = pods(placement);
    Some(match (available, desired, placement.traffic) {
        _ if placement.in_place => {
            format!("in place, {}", if placement.ready { "ready" } else { "updating" })
        }
        (0, 0, 0) => return None,
        _ if placement.unshifted => format!("{available}/{desired} pods"),
        (.., traffic) => format!("{available}/{desired} pods, {traffic}% traffic"),
    })
}
