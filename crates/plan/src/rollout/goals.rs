//! What each Release should hold in each cluster.

use std::collections::BTreeSet;

use slipway_api::meta::join;
use slipway_api::{Meta, Release};
use xxhash_rust::xxh64::xxh64;

use crate::blocks::Cover;
use crate::evidence::Share;
use crate::lineage::{Lineage, Member};
use crate::{Site, Snapshot, Targets, soundness};

/// Why no step may move. Repair and status go on.
#[derive(Debug)]
pub(super) enum Freeze {
    Blocked(String),
    StepOutOfRange,
    /// Says what cannot be meant about a step that a cluster would be taken to.
    UnsoundStep(String),
    /// Names a remnant that is newer than the lead.
    RemnantAhead(String),
    /// The lead is aborted, and there is nothing to go back to.
    Aborted,
    /// No Release is placed yet, so nothing says what the remnants should hold.
    NoLead,
}

pub(super) struct Rollout<'a> {
    pub snapshot: &'a Snapshot,
    pub lineage: &'a Lineage<'a>,
    /// The member whose step is pursued: the contender, or while that cannot be placed, the one before.
    pub lead: Option<usize>,
    pub incumbent: Option<usize>,
    pub freeze: Option<Freeze>,
    /// Changes whenever a goal may rise. See [`slipway_api::Record::plan`].
    pub plan_id: String,
    pub stages: Vec<Stage<'a>>,
}

/// The rollout in one cluster.
pub(super) struct Stage<'a> {
    pub cluster: &'a str,
    /// `None` if no such Cluster is joined.
    pub site: Option<&'a Site>,
    /// Its `allowedNamespaces` leave the Application out.
    pub is_forbidden: bool,
    /// Oldest first.
    pub seats: Vec<Seat<'a>>,
}

/// One member in one cluster.
pub(super) struct Seat<'a> {
    /// Its place in the lineage.
    pub index: usize,
    pub member: &'a Member<'a>,
    pub targets: &'a Targets,
    pub goal: Share,
    /// It is to be uninstalled here, once it holds nothing.
    pub leaving: bool,
    /// It leaves because it is aborted, or has gone back to before this cluster's wave.
    pub is_recalled: bool,
    /// What it probably holds, for a target that has to be made (again).
    pub estimate: Share,
    /// Its targets carry this plan's stamp, or need none because it neither holds nor gets anything.
    pub fenced: bool,
}

impl<'a> Rollout<'a> {
    pub fn new(snapshot: &'a Snapshot, lineage: &'a Lineage<'a>) -> Self {
        let members = &lineage.members;
        let placed_release =
            members.iter().rposition(|m| m.release.is_some() && !m.deleted && !m.chosen.is_empty());
        // When the only Release is deleted, what it took from a remnant goes back there.
        let remnant = || {
            let deleted = members.iter().rposition(|member| member.deleted)?;
            lineage.incumbent_of(deleted).filter(|index| members[*index].release.is_none())
        };
        let lead = match placed_release {
            Some(aborted) if members[aborted].withdrawn => lineage.incumbent_of(aborted),
            placed => placed.or_else(remnant),
        };
        let incumbent = lead.and_then(|lead| lineage.incumbent_of(lead));
        let mut rollout = Self {
            snapshot,
            lineage,
            lead,
            incumbent,
            freeze: None,
            plan_id: String::new(),
            stages: Vec::new(),
        };
        rollout.freeze = rollout.find_freeze();
        rollout.plan_id = rollout.name_plan();
        let clusters: BTreeSet<&str> =
            members.iter().flat_map(|m| m.placed.iter().chain(m.targets.keys())).copied().collect();
        rollout.stages = clusters.into_iter().map(|cluster| rollout.stage(cluster)).collect();
        rollout
    }

    pub fn lead_release(&self) -> Option<&'a Release> {
        self.lineage.members[self.lead?].release.map(|release| &**release)
    }

    /// Whether the lead has been told to go to a step before the one that it last met.
    pub fn steps_back(&self) -> bool {
        self.lead_release().is_some_and(|release| release.achieved_step() > Some(release.spec.target_step))
    }

    pub fn at_last_step(&self) -> bool {
        self.lead_release().is_none_or(|release| {
            let (target, last) = (release.spec.target_step, release.spec.environment.strategy.last_index());
            Some(target).filter(|it| *it <= last).or(release.achieved_step()).is_none_or(|step| step >= last)
        })
    }

    fn find_freeze(&self) -> Option<Freeze> {
        let members = &self.lineage.members;
        if self.lead.is_none() && !members.iter().any(|member| member.deleted) {
            return Some(Freeze::NoLead);
        }
        // A remnant leads only on behalf of a deleted Release, which has already succeeded those before it.
        let newest = self.lead.and_then(|lead| {
            members[lead]
                .release
                .map(|_| &members[lead])
                .or_else(|| members.iter().rfind(|member| member.deleted))
        });
        if let Some(remnant) =
            newest.and_then(|newest| self.lineage.remnant_ahead_of(Some(newest.generation)))
        {
            return Some(Freeze::RemnantAhead(remnant.name.to_owned()));
        }
        if self
            .lead_release()
            .is_some_and(|release| release.spec.environment.strategy.step(release.spec.target_step).is_none())
        {
            return Some(Freeze::StepOutOfRange);
        }
        if self.lead.is_some_and(|lead| members[lead].is_aborted()) {
            return Some(Freeze::Aborted);
        }
        if let Some(flaw) = self.flaw_ahead() {
            return Some(Freeze::UnsoundStep(flaw));
        }
        // An abort is an act of the deleted contender, so that Release's overrides let it through.
        let aborted = members[self.lead.unwrap_or(0)..]
            .iter()
            .filter(|member| member.deleted)
            .filter_map(|member| member.release);
        let blocks = &self.snapshot.blocks;
        let own = self.lead_release().map_or_else(
            || Cover::of(&**self.lineage.application, blocks),
            |release| Cover::of(release, blocks),
        );
        let is_let_through = self.lineage.application.is_terminating()
            || members[self.lead.unwrap_or(0)..].iter().any(|member| member.withdrawn)
            || aborted.into_iter().any(|release| !Cover::of(&**release, blocks).is_blocked());
        (own.is_blocked() && !is_let_through).then(|| Freeze::Blocked(join(&own.holding)))
    }

    /// A complete Release has taken its last step already, and an abort returns to that whatever it is.
    fn flaw_ahead(&self) -> Option<String> {
        let (lead, release) = (&self.lineage.members[self.lead?], self.lead_release()?);
        let (strategy, target) = (&release.spec.environment.strategy, release.spec.target_step);
        let steps = lead.chosen.iter().filter_map(|cluster| lead.waves.step_in(cluster, target));
        let mut steps =
            steps.chain([target]).filter(|step| !(lead.complete && *step == strategy.last_index()));
        steps.find_map(|step| soundness::flaw(strategy, step))
    }

    /// Why the lead's wave, which moves none of its clusters, is not passed.
    pub fn stray_wave(&self) -> Option<String> {
        let (lead, release) = (&self.lineage.members[self.lead?], self.lead_release()?);
        let (strategy, target) = (&release.spec.environment.strategy, release.spec.target_step);
        let step = strategy.step(target).filter(|_| lead.waves.is_empty(target) && !lead.complete)?;
        let is_in_it = |name: &&str| {
            self.snapshot
                .cluster(name)
                .zip(step.clusters.as_ref())
                .is_some_and(|(it, wave)| wave.among.covers(it))
        };
        soundness::stray_wave(strategy, target, &self.snapshot.clusters).or_else(|| {
            let late = lead.chosen.iter().find(|name| is_in_it(name))?;
            Some(format!("{late} did not match the wave {:?} when it was chosen; `restart`", step.name))
        })
    }

    fn name_plan(&self) -> String {
        let sides =
            [self.lead, self.incumbent].into_iter().flatten().map(|index| &self.lineage.members[index]);
        let identity: Vec<_> = sides
            .map(|member| match member.release {
                Some(release) => format!("{}:{}", release.uid(), join(&member.chosen)),
                None => member.name.to_owned(),
            })
            .collect();
        format!(
            "{}-{:x}",
            self.lead_release().map_or(0, Release::revision),
            xxh64(identity.join(" ").as_bytes(), 0)
        )
    }

    /// Old Releases at zero are left out, or every step would rewrite the whole history.
    pub fn needs_fence(&self, seat: &Seat) -> bool {
        let has_role = !seat.leaving && [self.lead, self.incumbent].contains(&Some(seat.index));
        has_role || seat.targets.hold_something() || seat.is_provisional()
    }
}

impl Stage<'_> {
    pub fn is_up(&self) -> bool {
        self.site.is_some_and(Site::is_up)
    }

    /// What is there already may stay.
    pub fn refuses(&self, seat: &Seat) -> bool {
        self.is_forbidden && !seat.leaving && seat.targets.metadata().next().is_none()
    }

    /// The seat of a member that stays here.
    pub fn seat_of(&self, index: Option<usize>) -> Option<&Seat<'_>> {
        self.seats.iter().find(|seat| Some(seat.index) == index && !seat.leaving)
    }
}

impl Seat<'_> {
    pub fn is_provisional(&self) -> bool {
        self.targets.capacity.as_ref().is_some_and(|target| target.spec.provisional)
            || self.targets.traffic.as_ref().is_some_and(|target| target.spec.provisional)
    }
}
