//! The way back to a version that has been complete: what it does not wait for, and when its hooks are due.

use slipway_api::condition::{kind, reason};
use slipway_api::{Conditions, InstallationTarget, Target};

use super::goals::{Rollout, Seat, Stage};
use crate::rollback::Rollback;

impl Rollout<'_> {
    /// Whether the lead was made by a rollback in one step, and is still taking it.
    pub fn rolls_back(&self) -> bool {
        let is_rollback = |it| Rollback::that_made(it).is_some_and(|it| !it.stepwise) && !it.is_complete();
        self.lead_release().is_some_and(is_rollback) && self.at_last_step()
    }

    /// Whether a quota leaves the seat's pods no room until others have gone. Going back, that is not waited
    /// for: the agent is told the end state, and trades the pods a few at a time.
    pub fn has_to_trade(&self, stage: &Stage, seat: &Seat) -> bool {
        let is_over_quota = seat.targets.capacity.as_ref().is_some_and(|target| {
            target.spec.percent >= seat.goal.percent
                && target.is_observed()
                && target.conditions().holds(kind::QUOTA_EXCEEDED)
        });
        let is_proven = seat.member.complete || (self.lead == Some(seat.index) && self.rolls_back());
        let is_taken_back = self.goes_back(stage) || self.lead == Some(seat.index);
        is_over_quota && is_proven && is_taken_back
    }

    /// The held rollback that returns this cluster to the seat's Release, while there is something to return from.
    fn hold_for<'s>(&self, stage: &'s Stage, seat: &Seat) -> Option<&'s Rollback> {
        let is_due = self.lead == Some(seat.index) && !seat.leaving && self.freeze.is_none();
        let newer = stage.seats.iter().rev().filter(|other| is_due && other.index > seat.index);
        newer.filter_map(|other| other.member.hold.as_ref()).next()
    }

    /// For an InstallationTarget that is being made. Where nothing ran before, a rollback is an install.
    pub fn rollback_for_new_target(&self, stage: &Stage, seat: &Seat) -> Option<Rollback> {
        let follows = |other: &Seat| other.index < seat.index && other.targets.metadata().count() > 0;
        let own = || Rollback::that_made(seat.member.release?).filter(|_| stage.seats.iter().any(follows));
        self.hold_for(stage, seat).cloned().or_else(own)
    }

    /// The hold that the target has yet to be told of. Only Helm style has hooks.
    pub fn untold_hold<'s>(&self, stage: &'s Stage, seat: &Seat) -> Option<&'s Rollback> {
        let target = seat.targets.installation.as_ref().filter(|it| it.inventory().is_some())?;
        self.hold_for(stage, seat).filter(|hold| Rollback::due_in(target).is_none_or(|it| it.id != hold.id))
    }

    /// The agent ends this wait soon, whatever becomes of the hook.
    pub fn awaits_rollback_hook(&self, stage: &Stage, seat: &Seat) -> bool {
        let may_be_running = |target: &InstallationTarget| {
            let is_running = target.complaint().is_some_and(|it| it.reason == reason::ROLLBACK_HOOK_RUNNING);
            target.inventory().is_some() && (is_running || !target.is_observed())
        };
        self.untold_hold(stage, seat).is_some()
            || (self.hold_for(stage, seat).is_some()
                && seat.targets.installation.as_deref().is_some_and(may_be_running))
    }
}
