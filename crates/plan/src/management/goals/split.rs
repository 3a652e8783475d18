//! How one cluster is shared out between the versions that are in it.

use slipway_api::{CapacityTarget, Release, Step, Target};

use super::roles::{ClusterGoals, Instance, Rollout};
use crate::management::history::version::Version;
use crate::management::observe::targets::{Share, Targets};
use crate::management::permit::approvals;
use crate::management::permit::holds::Hold;
use crate::management::permit::in_force::is_given_up;
use crate::management::state::lag::Lag;
use crate::management::state::placement::{Placement, Presence};

/// A step of the lead, as it applies to both sides.
#[derive(Clone, Copy, Default)]
struct Position {
    contender: Share,
    incumbent: Share,
    is_last: bool,
    /// The lead is to run in the cluster.
    covers: bool,
}

impl Position {
    fn at(release: &Release, index: i32, covers: bool) -> Option<Self> {
        let strategy = &release.spec.environment.strategy;
        let Step { capacity, traffic, .. } = strategy.step(index)?;
        Some(Self {
            contender: Share { percent: capacity.contender, weight: traffic.contender },
            incumbent: Share { percent: capacity.incumbent, weight: traffic.incumbent },
            is_last: index == strategy.last_index(),
            covers,
        })
    }

    fn of(lead: &Version, cluster: &str, step: i32) -> Option<Self> {
        match lead.step_in(cluster, step) {
            _ if !lead.is_chosen(cluster) => Self::at(lead.release?, step, false),
            Some(step) => Self::at(lead.release?, step, true),
            None => Some(Self::default()),
        }
    }
}

/// What a version holds when it has the cluster to itself.
pub fn whole(version: &Version, cluster: &str) -> Share {
    let position = version.release.and_then(|release| match version.complete {
        true => Position::at(release, release.spec.environment.strategy.last_index(), true),
        false => Position::of(version, cluster, version.within_gates(release.spec.target_step)),
    });
    position.map_or(Share { percent: 100, weight: 100 }, |position| position.contender)
}

pub(super) struct Split<'r, 'a> {
    rollout: &'r Rollout<'a>,
    cluster: &'r ClusterGoals<'a>,
    /// At the step that the lead is to reach, or else at the one that it last met.
    target: Option<Position>,
    achieved: Option<Position>,
}

impl<'r, 'a> Split<'r, 'a> {
    pub fn new(rollout: &'r Rollout<'a>, cluster: &'r ClusterGoals<'a>) -> Self {
        let name = cluster.name;
        let lead = cluster.lead.filter(|_| !cluster.stands_still(rollout));
        let Some(lead) = lead.map(|index| &rollout.lineage.versions[index]) else {
            return Self { rollout, cluster, target: None, achieved: None };
        };
        let release = lead.release.filter(|_| cluster.lead == rollout.lead);
        if let Some((release, own)) = release.zip(cluster.lag.and_then(Lag::own_clock)) {
            let target = Position::at(release, lead.within_gates(own.step), lead.is_chosen(name));
            return Self { rollout, cluster, target, achieved: None };
        }
        let achieved = release.and_then(|it| Position::of(lead, name, it.achieved_step()?));
        let last_met = || {
            achieved.or_else(|| {
                Position::of(
                    lead,
                    name,
                    release.filter(|_| lead.complete)?.spec.environment.strategy.last_index(),
                )
            })
        };
        let gate = rollout.holds.iter().find_map(|hold| match hold {
            Hold::Unapproved(step, _) => Some(*step),
            hold => (*hold == Hold::HandMade).then_some(0),
        });
        let target = match release {
            Some(release) if gate.is_some() => {
                // Where it has no targets, the gate keeps it out, and nothing else goes meanwhile. One Cluster's
                // gate, which is shut while that cannot be seen, takes it out of no other.
                let is_recalled = lead.targets.contains_key(name) && lead.within_gates(0) < 0;
                let last = gate.map(|step| if is_recalled { step - 1 } else { (step - 1).max(0) });
                let before = release.achieved_step().or(Some(0)).min(last);
                Some(before.and_then(|step| Position::of(lead, name, step)).unwrap_or_default())
            }
            Some(_) if matches!(rollout.holds.first(), Some(Hold::UnsoundStep(_))) => {
                Some(last_met().unwrap_or_default())
            }
            Some(_) if cluster.is_spared => Some(achieved.unwrap_or_default()),
            Some(release) => Position::of(lead, name, release.spec.target_step).or_else(last_met),
            None => Some(Position {
                contender: whole(lead, name),
                incumbent: Share::NOTHING,
                is_last: true,
                covers: lead.is_chosen(name),
            }),
        };
        Self { rollout, cluster, target, achieved }
    }

    /// Whether it is kept from one of its clusters: by an abort, until its wave or its turn comes, or
    /// because it has left that cluster behind.
    pub fn is_held_back(&self, index: usize) -> bool {
        let (version, name) = (&self.rollout.lineage.versions[index], self.cluster.name);
        let was_let_in = || version.targets.get(name).is_some_and(|it| it.were_let_in());
        let has_reached = match self.cluster.lead == Some(index) {
            true if self.cluster.stands_still(self.rollout)
                || (version.has_a_damaged_record() && !version.complete) =>
            {
                was_let_in()
            }
            true if self.target.is_none_or(|position| position.covers) => true,
            // With nothing to go back to, it keeps its objects, members and records, as history does.
            true => self.cluster.incumbent.is_none() && version.is_complete_in(name) && was_let_in(),
            false if version.lag(name).is_some() => self.cluster.incumbent == Some(index),
            false => version.complete || version.has_reached(name),
        };
        version.is_chosen(name) && !version.deleted && !has_reached
    }

    /// After a rebuild, a cluster that has yet to answer may show that the lead has long since emptied a
    /// remnant, which must then not come back to life.
    fn lead_may_be_further(&self) -> bool {
        let is_silent =
            |cluster: &str| self.rollout.snapshot.view(cluster).is_none_or(|it| it.targets().is_err());
        // What the lead itself has emptied, and now leaves, is no matter of doubt.
        let is_unsure = |lead: &Version| {
            lead.placement().presence(self.cluster.name) != Some(&Presence::Replaced)
                && lead.targets.get(self.cluster.name).is_none_or(|it| it.weight() == 0)
                && lead.placement().chosen().any(is_silent)
        };
        self.rollout.lead_release().is_some_and(|release| release.achieved_step().is_none())
            && self.rollout.lead_version().is_some_and(is_unsure)
            && self.largest_that_serves().is_none()
    }

    /// Where there is no incumbent, the largest older Release that serves keeps doing so in its place, even a
    /// deleted one. The contender's first steps count on someone to carry the traffic.
    fn stand_in(&self) -> Option<usize> {
        let has_incumbent = self
            .cluster
            .incumbent
            .is_some_and(|it| self.rollout.lineage.versions[it].is_chosen(self.cluster.name));
        if has_incumbent { None } else { self.largest_that_serves() }
    }

    fn largest_that_serves(&self) -> Option<usize> {
        let name = self.cluster.name;
        let may_stay = |it: &Placement| {
            it.is_chosen(name)
                || (it.presence(name) == Some(&Presence::Leaving) && !it.awaits_replacement(name))
        };
        let older = self.rollout.lineage.versions[..self.cluster.lead?]
            .iter()
            .enumerate()
            .filter(|(_, it)| may_stay(it.placement()));
        let held = older.filter_map(|(index, it)| {
            Some((
                index,
                it.targets.get(name).filter(|it| !it.never_started() && !it.keep_no_pod())?.holding(),
            ))
        });
        held.filter(|(_, held)| held.weight > 0).max_by_key(|(_, held)| held.percent).map(|(index, _)| index)
    }

    /// Whether a later Release, whose incumbent it is here, has been deleted and still has pods in a skipped cluster.
    fn takes_back(&self, index: usize) -> bool {
        let (lineage, name) = (self.rollout.lineage, self.cluster.name);
        let gives_back = |later: usize| {
            let version = &lineage.versions[later];
            version.deleted
                && version.targets.get(name).is_some_and(|it| it.hold_something())
                && lineage.incumbent_in(name, later) == Some(index)
        };
        self.cluster.lag.is_some()
            && self.cluster.lead.is_some_and(|lead| (lead + 1..lineage.versions.len()).any(gives_back))
    }

    /// Whether it is being moved here from a cluster that catches up, where it can give way only once this one is full.
    fn relieves_a_catch_up(&self, version: &Version) -> bool {
        let catches_up =
            |old| self.rollout.lead_version().and_then(|lead| lead.lag(old)?.own_clock()).is_some();
        version.placement().replaced_by(self.cluster.name).any(catches_up)
    }

    /// A gate keeps the lead out, so the incumbent has to serve alone, even where the lead had taken over.
    fn replaces_a_dead_one_without_the_lead(&self) -> bool {
        let (Rollout { snapshot, lineage, .. }, name) = (self.rollout, self.cluster.name);
        self.rollout.lead_version().is_some_and(|lead| {
            lead.placement().replaced_by(name).any(|old| snapshot.is_blind(old))
                && approvals::hold_outside(snapshot, lineage, lead, name).is_some()
        })
    }

    pub fn instance(&self, index: usize, version: &'a Version<'a>) -> Instance<'a> {
        let (rollout, cluster, name) = (self.rollout, self.cluster, self.cluster.name);
        let (is_lead, stands_in) = (cluster.lead == Some(index), self.stand_in() == Some(index));
        let targets = version.targets.get(name).copied().unwrap_or(Targets::NONE);
        let stands_still = cluster.stands_still(rollout);
        let held = if stands_in || stands_still || (cluster.lead.is_none() && rollout.holds.is_empty()) {
            targets.holding()
        } else {
            Share { percent: targets.percent(), weight: targets.weight() }
        };
        let is_discarded = version.release.is_none()
            && cluster.lead.is_some_and(|lead| rollout.lineage.is_surplus(index, lead));
        let is_ahead =
            matches!(rollout.holds.first(), Some(Hold::RemnantAhead(_))) && Some(index) > cluster.lead;
        let is_recalled = self.is_held_back(index);
        let stays =
            version.is_chosen(name) && !version.deleted && !is_recalled && (!is_discarded || is_ahead);
        // Taking the incumbent off a cluster is no part of an abort.
        let is_kept = is_lead
            && rollout.lineage.versions[index..].iter().any(|it| is_given_up(rollout.snapshot, it))
            && cluster.is_frozen(rollout)
            && version.placement().presence(name) == Some(&Presence::Leaving)
            && targets.hold_something();
        let share_at = |position: Position| {
            let gives_way = if position.covers {
                !self.replaces_a_dead_one_without_the_lead()
            } else {
                position.is_last && !self.relieves_a_catch_up(version)
            };
            let is_incumbent = stays && cluster.incumbent == Some(index);
            match () {
                () if stands_in && gives_way => {
                    Share { percent: held.percent.min(position.incumbent.percent), ..position.incumbent }
                }
                () if stands_in || is_kept => held,
                () if stays && is_lead && position.covers => position.contender,
                () if !is_incumbent => Share::NOTHING,
                () if gives_way => position.incumbent,
                () if version.release.is_none()
                    && held == Share::NOTHING
                    && targets.exist()
                    && self.lead_may_be_further() =>
                {
                    held
                }
                () => whole(version, name),
            }
        };
        let goal = match self.target {
            Some(position) => share_at(position),
            None if stays && self.takes_back(index) => whole(version, name),
            None if stays || (stands_still && stands_in) => held,
            None => Share::NOTHING,
        };
        // With no lead, what cannot serve would keep a deleted Release serving in its place.
        let has_no_ready_pod = |it: &CapacityTarget| {
            it.is_observed()
                && it
                    .status
                    .as_ref()
                    .is_some_and(|it| it.available_replicas == 0 && it.proven_replicas == Some(0))
        };
        let leads_nowhere = cluster.lead.is_none()
            && rollout.holds.is_empty()
            && (goal.percent == 0 || goal.weight == 0)
            && targets.capacity.as_deref().is_some_and(has_no_ready_pod);
        let goal = if leads_nowhere { Share::NOTHING } else { goal };
        let before = self.achieved.map(share_at);
        let is_filled_here = stays && version.placement().fills(name);
        let model = version.model_for(name).filter(|_| is_filled_here && cluster.is_lead_or_incumbent(index));
        let is_proven =
            version.is_complete_in(name) || (rollout.lead != Some(index) && version.has_won(name));
        // A provisional target removes nothing, so the estimate errs towards less for the contender.
        let estimate = match model {
            Some(model) if !is_lead => model,
            // It may have got that weight by standing in for an incumbent.
            Some(model) if cluster.is_frozen(rollout) => {
                Share { weight: model.weight.min(version.most_weight_within_gates()), ..model }
            }
            _ if is_lead => {
                let before = model.or(before).unwrap_or(if is_proven { goal } else { Share::NOTHING });
                Share { percent: before.percent.min(goal.percent), weight: before.weight.min(goal.weight) }
            }
            _ => {
                let before =
                    before.unwrap_or(if is_filled_here && is_proven { whole(version, name) } else { goal });
                Share { weight: before.weight.max(goal.weight), ..before }
            }
        };
        let leaving = !stays && goal == Share::NOTHING;
        let has_role = !leaving && cluster.is_lead_or_incumbent(index);
        // A late write from when it led could start it again, and it has no part in the history.
        let was_superseded = !leaving && !version.complete;
        let needs_fence = has_role || was_superseded || targets.hold_something() || targets.are_provisional();
        let fenced = !needs_fence || targets.carry_plan(&cluster.plan_id);
        Instance {
            index,
            version,
            targets,
            goal,
            estimate,
            is_proven,
            leaving,
            is_recalled,
            hold: None,
            needs_fence,
            fenced,
        }
    }
}
