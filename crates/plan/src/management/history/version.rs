//! A Release, or a *remnant*: targets whose Release was lost with an earlier management cluster.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slipway_api::{Meta, Record, Release, Strategy, Total, ValueSource, annotation, label};

use super::clearance::Clearance;
use crate::common::rollback::Rollback;
use crate::common::values::Inputs;
use crate::management::observe::snapshot::Snapshot;
use crate::management::observe::targets::{Share, Targets};
use crate::management::observe::turns::Turns;
use crate::management::state::clock::Clock;
use crate::management::state::inputs::Contributions;
use crate::management::state::lag::Lag;
use crate::management::state::placement::Placement;
use crate::management::state::record::State;
use crate::management::state::stored::{self, Source};

#[derive(Debug, Default)]
pub struct Version<'a> {
    pub name: String,
    /// `None` for a remnant.
    pub release: Option<&'a Arc<Release>>,
    /// -1 if nothing says.
    pub generation: i64,
    /// Of its environment.
    pub hash: Option<String>,
    pub state: State,
    pub source: Source,
    /// Its targets, in the clusters that can be seen.
    pub targets: BTreeMap<&'a str, &'a Targets>,
    /// For a remnant: the newest record on its targets.
    pub record: Option<Record>,
    /// False again once a held rollback has withdrawn it.
    pub complete: bool,
    /// Targets at zero, or of a deleted Release of the same name, are no sign of that: a late write may leave them.
    pub has_run: bool,
    /// It was deleted, and the deletion counts.
    pub deleted: bool,
    /// It is aborted, and there is an incumbent to go back to.
    pub withdrawn: bool,
    /// Set once a later version has completed. What this one has won then counts only in the clusters that are named.
    pub(super) overtaken_but_in: Option<BTreeSet<String>>,
    /// The clusters show that `state` is further than what is stored.
    pub is_outdated: bool,
    pub turns: Turns,
    /// The held rollback that goes back past it. That counts as an abort.
    pub rolled_back: Option<Rollback>,
    /// `None` for a remnant, and if the Application has no gates.
    pub clearance: Option<Clearance>,
    pub(super) contributions: OnceCell<Result<Contributions, String>>,
}

impl<'a> Version<'a> {
    pub fn of(release: &'a Arc<Release>, targets: BTreeMap<&'a str, &'a Targets>) -> Self {
        let (mut state, source) = stored::read(release);
        // The legacy annotations know of no wins and no skipped clusters, and its targets do.
        for (cluster, own) in state.placement.clusters.iter_mut().filter(|_| source != Source::Record) {
            own.won |= targets
                .get(cluster.as_str())
                .and_then(|it| it.record())
                .is_some_and(|it| it.won && it.uid == release.uid());
        }
        if source != Source::Record {
            let records = Vec::from_iter(targets.iter().filter_map(|(name, it)| Some((*name, it.record()?))));
            let own = Vec::from_iter(records.into_iter().filter(|(_, it)| it.uid == release.uid()));
            Lag::recorded(&own)
                .into_iter()
                .for_each(|name| _ = state.behind.entry(name).or_insert(Lag::Skipped));
        }
        // Its targets may not have heard of the skip yet.
        if matches!(source, Source::Unreadable(_)) && !state.complete && !release.is_complete() {
            for name in release.annotation_list(annotation::SKIP) {
                state.behind.entry(name.into()).or_insert(Lag::Skipped);
            }
        }
        // As in recovery, what an earlier Release of its name has left idle does not count.
        let records = |targets: &&'a Targets| {
            let runs = targets.may_hold_something();
            targets.records().filter(move |it| runs || it.uid == release.uid())
        };
        let recorded = || Record::newest(targets.values().flat_map(records));
        Self {
            name: release.name().into(),
            release: Some(release),
            // One that is deleted before it has heard from its targets never takes their place in the history.
            generation: release
                .generation()
                .filter(|_| !release.is_terminating())
                .or_else(|| release.generation().max(recorded().map(|it| it.generation.into())))
                .unwrap_or(-1),
            hash: release.label(label::RELEASE_HASH).map(Into::into),
            complete: state.complete || release.is_complete(),
            turns: Turns::of(&**release),
            state,
            source,
            targets,
            ..Self::default()
        }
    }

    pub fn placement(&self) -> &Placement {
        &self.state.placement
    }

    /// That step, or the last before it that no step's gate keeps it from. -1 if there is none.
    pub fn within_gates(&self, step: i32) -> i32 {
        self.clearance.as_ref().map_or(step, |it| step.min(it.last_step))
    }

    /// Whether no step's gate is shut.
    pub fn may_complete(&self) -> bool {
        self.strategy().is_none_or(|it| self.within_gates(it.last_index()) == it.last_index())
    }

    pub fn most_weight_within_gates(&self) -> i32 {
        let gated = self.strategy().filter(|_| !self.may_complete());
        let open = gated.into_iter().flat_map(|it| (0..=self.within_gates(it.last_index())).zip(&it.steps));
        open.map(|(_, step)| step.traffic.contender).max().unwrap_or(i32::MAX)
    }

    pub fn is_chosen(&self, cluster: &str) -> bool {
        self.placement().is_chosen(cluster)
    }

    pub fn lag(&self, cluster: &str) -> Option<&Lag> {
        self.state.behind.get(cluster)
    }

    /// Whether it is complete, and has not left this cluster behind.
    pub fn is_complete_in(&self, cluster: &str) -> bool {
        self.complete && self.lag(cluster).is_none()
    }

    /// The same, also if a held rollback has withdrawn it since.
    pub fn has_completed_in(&self, cluster: &str) -> bool {
        let was_complete = self.state.complete || self.release.is_some_and(|it| it.is_complete());
        (self.complete || (self.rolled_back.is_some() && was_complete)) && self.lag(cluster).is_none()
    }

    pub fn is_aborted(&self) -> bool {
        // A held rollback may have nowhere to return to.
        let is_stopped = |it: &Arc<Release>| it.spec.aborted || Rollback::holding(it).is_some();
        self.rolled_back.is_some() || (!self.complete && self.release.is_some_and(is_stopped))
    }

    /// Whether it is complete, and has been set to an earlier step again.
    pub fn is_stepped_back(&self) -> bool {
        self.complete
            && self.release.is_some_and(|it| it.spec.target_step < it.spec.environment.strategy.last_index())
    }

    /// At its present step, by a check or by the deadline.
    pub fn has_failed(&self) -> bool {
        self.present_clock().is_some_and(|it| it.failure.is_some())
    }

    pub fn has_failed_a_check(&self) -> bool {
        self.present_clock().is_some_and(Clock::has_failed_a_check)
    }

    fn present_clock(&self) -> Option<&Clock> {
        let step = self.release?.spec.target_step;
        self.state.clock.as_ref().filter(|it| it.step == step)
    }

    pub fn is_stateful(&self) -> bool {
        self.state.stateful || self.targets.values().any(|targets| targets.is_stateful())
    }

    pub fn holds_something(&self) -> bool {
        self.targets.values().any(|targets| targets.hold_something())
    }

    /// Its targets in the clusters that this one replaces, as far as they can be seen.
    pub fn replaced_targets(&self, cluster: &str) -> impl Iterator<Item = &'a Targets> {
        self.placement().replaced_by(cluster).filter_map(|old| self.targets.get(old).copied())
    }

    /// What that cluster is to be filled with.
    pub fn model_for(&self, cluster: &str) -> Option<Share> {
        self.replaced_targets(cluster).map(Targets::holding).max_by_key(|share| (share.percent, share.weight))
    }

    /// What the autoscalers ran in the replaced clusters. Of a dead one, only the Release's status knows.
    pub fn inheritance(&self, cluster: &str) -> Vec<Total> {
        let totals_in = |old: &str| {
            let reported =
                self.targets.get(old).and_then(|it| Some(&it.capacity.as_ref()?.status.as_ref()?.autoscaled));
            let remembered = || self.release?.status.as_ref()?.placements.iter().find(|it| it.cluster == old);
            reported.or_else(|| Some(&remembered()?.autoscaled))
        };
        self.placement().replaced_by(cluster).filter_map(totals_in).flatten().cloned().collect()
    }

    /// Read only when needed, since they can be large.
    pub fn contributions(&self) -> &Result<Contributions, String> {
        self.contributions
            .get_or_init(|| self.release.map_or(Ok(Default::default()), |it| Contributions::of(it)))
    }

    /// Its values for the cluster, as they were when it was placed there. `None` if they are not known.
    pub fn inputs(&self, snapshot: &Snapshot, cluster: &str) -> Option<Inputs> {
        let known = self.contributions().as_ref().ok().filter(|_| self.placement().contains(cluster))?;
        known.inputs(&self.release?.spec.environment, cluster, snapshot.cluster(cluster)).ok()
    }

    /// An output that its values for the cluster lack.
    pub fn missing_output(&self, snapshot: &Snapshot, cluster: &str) -> Option<&'a ValueSource> {
        let environment = &self.release?.spec.environment;
        environment.output_sources().next()?;
        self.contributions().as_ref().ok()?.inputs(environment, cluster, snapshot.cluster(cluster)).err()?
    }

    /// Says which of its annotations cannot be read.
    pub fn unreadable(&self) -> Option<&String> {
        if let Source::Unreadable(cause) = &self.source {
            Some(cause)
        } else {
            self.contributions().as_ref().err()
        }
    }

    fn strategy(&self) -> Option<&'a Strategy> {
        self.release.map(|release| &release.spec.environment.strategy)
    }

    /// The last step is for every cluster, whatever it says.
    fn is_wave(&self, step: i32) -> bool {
        self.strategy()
            .is_some_and(|it| step < it.last_index() && it.step(step).is_some_and(|it| it.clusters.is_some()))
    }

    /// Whether some clusters move before others.
    pub fn has_waves(&self) -> bool {
        (0..self.strategy().map_or(0, Strategy::last_index)).any(|step| self.is_wave(step))
            || self.strategy().and_then(|it| it.steps.last()?.at_once()).is_some()
    }

    pub fn covers(&self, step: i32, cluster: &str) -> bool {
        let waves = || self.placement().clusters.get(cluster)?.waves.as_ref();
        !self.is_wave(step) || waves().is_some_and(|waves| waves.contains(&step))
    }

    pub fn is_empty_wave(&self, step: i32) -> bool {
        self.is_wave(step) && !self.placement().chosen().any(|cluster| self.covers(step, cluster))
    }

    /// Where the cluster stands when the Release is at `step`. `None` before its first wave.
    pub fn step_in(&self, cluster: &str, step: i32) -> Option<i32> {
        (0..=step).rev().find(|step| self.covers(*step, cluster))
    }

    /// Whether its own step has brought it to this one of its clusters.
    pub fn has_reached(&self, cluster: &str) -> bool {
        !self.withdrawn && self.release.is_none_or(|it| self.step_in(cluster, it.spec.target_step).is_some())
    }

    /// Whether a rollback has made it, to go to its last step at once.
    pub fn is_rollback(&self) -> bool {
        let is_at_once = |it: &Release| Rollback::that_made(it).is_some_and(|it| !it.stepwise);
        self.release.is_some_and(|it| {
            self.within_gates(it.spec.target_step) == it.spec.environment.strategy.last_index()
                && is_at_once(it)
        })
    }

    /// And it is still on its way there.
    pub fn rolls_back(&self) -> bool {
        !self.complete && self.is_rollback()
    }

    /// Whether its waves ask for all of the cluster's traffic, and nothing speaks against it there.
    pub fn may_win(&self, cluster: &str) -> bool {
        // What would prove that it has passed its gates may be in that very cluster, or in one that it replaces.
        let is_unseen = self.clearance.as_ref().is_some_and(|it| {
            self.placement().replaced_by(cluster).chain([cluster]).any(|name| it.unseen.contains(name))
        });
        self.may_win_at(cluster, |target| if is_unseen { target } else { self.within_gates(target) })
    }

    /// While nothing shows that it has passed its gates, its wins do not count, and are not forgotten either.
    pub fn keeps_its_win(&self, cluster: &str) -> bool {
        self.may_win(cluster) || self.may_win_at(cluster, |target| target)
    }

    /// `reach` tells how far it gets towards its `targetStep`.
    fn may_win_at(&self, cluster: &str, reach: impl Fn(i32) -> i32) -> bool {
        let asks_for_all = |release: &Arc<Release>| {
            let index = self.step_in(cluster, reach(release.spec.target_step))?;
            let step = release.spec.environment.strategy.step(index)?;
            let has_failed =
                self.state.clock.as_ref().is_some_and(|it| it.step == index && it.has_failed_a_check());
            Some(self.has_waves() && step.takes_over() && !has_failed)
        };
        !self.complete
            && !self.deleted
            && self.overtaken_but_in.as_ref().is_none_or(|but| but.contains(cluster))
            && !self.is_aborted()
            && self.is_chosen(cluster)
            && self.release.is_none_or(|release| asks_for_all(release) == Some(true) || self.rolls_back())
    }

    /// Whether its record, which cannot be read, may name clusters that it has won.
    pub fn may_hide_wins(&self) -> bool {
        matches!(self.source, Source::Unreadable(_)) && self.placement().chosen().any(|it| self.may_win(it))
    }

    /// It cannot be read, and may name clusters that it has left behind, or has yet to hear from.
    pub fn has_a_damaged_record(&self) -> bool {
        matches!(self.source, Source::Unreadable(_)) && !self.deleted
    }

    pub fn wins(&self) -> impl Iterator<Item = &str> {
        self.placement().chosen().filter(|cluster| self.has_won(cluster))
    }

    /// A rollback has won from the start: nobody wants back what it has fled.
    pub fn has_won(&self, cluster: &str) -> bool {
        let has_fled = || self.rolls_back() && self.lag(cluster).is_none();
        (self.placement().clusters.get(cluster).is_some_and(|it| it.won) || has_fled())
            && self.may_win(cluster)
    }
}
