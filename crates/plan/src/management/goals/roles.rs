//! Who has which part in each cluster, and what each should hold there.

use std::cmp::Ordering;

use slipway_api::Release;

use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::sight::ClusterView;
use crate::management::observe::snapshot::Snapshot;
use crate::management::observe::targets::{Share, Targets};
use crate::management::permit::holds::{Action, Hold, permit};
use crate::management::state::lag::Lag;
use crate::management::state::placement::Presence;

pub struct Rollout<'a> {
    pub snapshot: &'a Snapshot,
    pub lineage: &'a Lineage<'a>,
    /// See [`Lineage::lead`].
    pub lead: Option<usize>,
    pub holds: Vec<Hold>,
    pub clusters: Vec<ClusterGoals<'a>>,
}

/// The rollout in one cluster.
pub struct ClusterGoals<'a> {
    pub name: &'a str,
    /// `None` if no such Cluster is joined.
    pub view: Option<&'a ClusterView>,
    /// The rollout's lead, or what this cluster has gone back to, by an abort or alone.
    pub lead: Option<usize>,
    pub incumbent: Option<usize>,
    pub course: Course,
    /// The newest Release is withdrawn, whether or not it has been here.
    pub follows_an_abort: bool,
    /// Changes whenever a goal may rise. See [`slipway_api::Record::plan`].
    pub plan_id: String,
    /// Set if the rollout's lead has gone on without it.
    pub lag: Option<&'a Lag>,
    /// It waits for its turn.
    pub is_queued: bool,
    /// It replaces a cluster whose turn had not come when the lead failed, and so stays at the step before.
    pub is_spared: bool,
    /// What has been replaced here goes on serving until this follower has left.
    pub follower: Option<&'a str>,
    /// A block on some clusters, which holds its moves.
    pub block: Option<Hold>,
    /// What would keep the lead from using a turn here, if it is queued: that block, or what keeps it out.
    pub turn_hold: Option<Hold>,
    /// It has a move to make, and that block keeps it where it is.
    pub is_held: bool,
    /// Its goals are only a stop on the way to its step, to keep within `maxSurge`.
    pub is_partway: bool,
    /// That stop is not known before the agent has counted the pods, so no capacity or weight changes.
    pub awaits_counts: bool,
    /// No hold stops its next move.
    pub may_move: bool,
    /// Its `allowedNamespaces` leave the Application out.
    pub is_forbidden: bool,
    /// Oldest first.
    pub instances: Vec<Instance<'a>>,
}

/// Where a lead is going.
#[derive(Clone, Copy, Default)]
pub struct Course {
    pub at_last_step: bool,
    /// It is to have all of the cluster's traffic.
    pub takes_over: bool,
    /// To a step before the one that it last met.
    pub steps_back: bool,
    /// A rollback in one step has made it, and it is still taking that step.
    pub rolls_back: bool,
}

impl Course {
    /// Of a complete version that has a cluster to itself.
    pub const WHOLE: Self =
        Self { at_last_step: true, takes_over: true, steps_back: false, rolls_back: false };
}

/// One version in one cluster.
pub struct Instance<'a> {
    /// The version's place in the lineage.
    pub index: usize,
    pub version: &'a Version<'a>,
    pub targets: &'a Targets,
    pub goal: Share,
    /// What it probably holds, for a target that has to be made (again).
    pub estimate: Share,
    /// It is complete, or keeps the cluster that it has won.
    pub is_proven: bool,
    /// It is to be uninstalled here, once it holds nothing.
    pub leaving: bool,
    /// It leaves because it is aborted, or has gone back to before this cluster's wave.
    pub is_recalled: bool,
    /// What keeps it from getting its targets here.
    pub hold: Option<Hold>,
    /// Complete versions at zero do not, or every step would rewrite the whole history.
    pub needs_fence: bool,
    /// Its targets carry this plan's stamp, or need none.
    pub fenced: bool,
}

impl<'a> Rollout<'a> {
    pub fn lead_version(&self) -> Option<&'a Version<'a>> {
        Some(&self.lineage.versions[self.lead?])
    }

    pub fn lead_release(&self) -> Option<&'a Release> {
        self.lead_version()?.release.map(|release| &**release)
    }

    pub fn permits(&self, action: Action) -> bool {
        permit(action, &self.holds).is_ok()
    }

    /// Whether the goals are those of the lead's `targetStep`. The other holds leave them at an earlier step, or at none.
    pub fn pursues_its_step(&self) -> bool {
        self.holds.iter().all(|hold| matches!(hold, Hold::Blocked(_) | Hold::Deleted))
    }

    pub fn cluster(&self, name: &str) -> Option<&ClusterGoals<'a>> {
        self.clusters.iter().find(|cluster| cluster.name == name)
    }

    pub fn course(&self) -> Course {
        let Some(release) = self.lead_release() else {
            return Course::WHOLE;
        };
        let target = self.lead_version().map_or(0, |it| it.within_gates(release.spec.target_step));
        let last = release.spec.environment.strategy.last_index();
        let at_last_step =
            Some(target).filter(|it| *it <= last).or(release.achieved_step()).is_none_or(|it| it >= last);
        let rolls_back = self.lead_version().is_some_and(Version::rolls_back);
        Course {
            at_last_step,
            takes_over: at_last_step,
            steps_back: release.achieved_step() > Some(target),
            rolls_back,
        }
    }
}

impl<'a> ClusterGoals<'a> {
    /// Whether its targets can be read and written.
    pub fn is_seen(&self) -> bool {
        self.view.is_some_and(|view| view.targets().is_ok())
    }

    /// Whether their statuses are evidence.
    pub fn is_live(&self) -> bool {
        self.view.is_some_and(ClusterView::is_live)
    }

    pub fn is_pending(&self) -> bool {
        self.view.is_some_and(ClusterView::is_pending)
    }

    /// Whether it moves with the fleet.
    pub fn keeps_up(&self) -> bool {
        self.lag.is_none() && !self.is_queued && !self.is_held
    }

    /// Whether what runs there is to stay as it is, because it is skipped, queued or blocked.
    pub fn stands_still(&self, rollout: &Rollout) -> bool {
        self.lead == rollout.lead
            && (self.is_queued || self.is_held || self.lag.is_some_and(|it| it.own_clock().is_none()))
    }

    /// Whether a hold on the fleet, or a block on this cluster, keeps steps from moving here.
    pub fn is_frozen(&self, rollout: &Rollout) -> bool {
        !rollout.permits(Action::Step) || self.block.is_some()
    }

    /// That version's instance, if it stays here.
    pub fn staying(&self, index: Option<usize>) -> Option<&Instance<'a>> {
        self.instances.iter().find(|it| Some(it.index) == index && !it.leaving)
    }

    pub fn is_led_by(&self, instance: &Instance) -> bool {
        self.lead == Some(instance.index) && !instance.leaving
    }

    /// Only the lead and the incumbent are started in a cluster. Any other version at most keeps what it has.
    pub fn is_lead_or_incumbent(&self, index: usize) -> bool {
        [self.lead, self.incumbent].contains(&Some(index))
    }

    pub fn has_role(&self, instance: &Instance) -> bool {
        !instance.leaving && self.is_lead_or_incumbent(instance.index)
    }

    /// What is there already may stay.
    pub fn refuses(&self, instance: &Instance) -> bool {
        instance.hold.is_some() || (self.is_forbidden && !instance.leaving && !instance.targets.exist())
    }

    /// What keeps the cluster from its step, though the fleet may go on.
    pub fn own_hold(&self) -> Option<&Hold> {
        let kept_out =
            self.instances.iter().rev().filter(|it| self.has_role(it)).find_map(|it| it.hold.as_ref());
        let in_line = self.turn_hold.as_ref().filter(|_| self.block.is_none());
        self.block.as_ref().filter(|_| self.is_held).or(kept_out).or(in_line)
    }

    pub fn is_filled_with(&self, instance: &Instance) -> bool {
        instance.version.placement().fills(self.name)
    }

    pub fn is_vacated_by(&self, instance: &Instance) -> bool {
        instance.leaving && instance.version.placement().presence(self.name) == Some(&Presence::Replaced)
    }

    pub fn awaits_replacement(&self, instance: &Instance) -> bool {
        instance.leaving
            && !instance.version.deleted
            && !instance.version.withdrawn
            && instance.version.placement().awaits_replacement(self.name)
    }

    /// Whether its share of the traffic is to rise or fall. Weights are relative, so its own says little.
    pub fn share_trend(&self, instance: &Instance) -> Ordering {
        let total = |weight: fn(&Instance) -> i32| {
            self.instances.iter().map(|it| i128::from(weight(it))).sum::<i128>().max(1)
        };
        let due = i128::from(instance.goal.weight) * total(|it| it.targets.weight());
        due.cmp(&(i128::from(instance.targets.weight()) * total(|it| it.goal.weight)))
    }

    /// Whether the lead, or a version after it, has something to give up here.
    pub fn goes_back(&self) -> bool {
        let gives_up =
            |it: &Instance| it.targets.percent() > it.goal.percent || self.share_trend(it) == Ordering::Less;
        self.course.steps_back || self.instances.iter().any(|it| Some(it.index) >= self.lead && gives_up(it))
    }
}
