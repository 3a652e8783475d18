//! Works out one cluster's part of the rollout from the lead's step.

use slipway_api::{Meta, Release, Step};

use super::goals::{Freeze, Rollout, Seat, Stage};
use crate::evidence::{Share, holding};
use crate::lineage::Member;
use crate::placement::allows;
use crate::{Site, Targets};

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
    fn at(release: &Release, index: i32) -> Option<Self> {
        let strategy = &release.spec.environment.strategy;
        let Step { capacity, traffic, .. } = strategy.step(index)?;
        Some(Self {
            contender: Share { percent: capacity.contender, weight: traffic.contender },
            incumbent: Share { percent: capacity.incumbent, weight: traffic.incumbent },
            is_last: index == strategy.last_index(),
            covers: false,
        })
    }

    /// A member on its own, with everything that it would ever hold.
    fn whole(member: &Member) -> Self {
        let last = member
            .release
            .and_then(|release| Self::at(release, release.spec.environment.strategy.last_index()));
        let contender = last.map_or(Share { percent: 100, weight: 100 }, |last| last.contender);
        Self { contender, incumbent: Share::default(), is_last: true, covers: false }
    }
}

impl<'a> Rollout<'a> {
    /// At the step that the lead is to reach, or else at the one that it last met.
    fn target(&self, cluster: &str) -> Option<Position> {
        let lead = &self.lineage.members[self.lead?];
        match lead.release {
            Some(_) if matches!(self.freeze, Some(Freeze::UnsoundStep(_))) => {
                self.achieved(cluster).or(Some(Position::default()))
            }
            Some(release) => {
                self.position(cluster, release.spec.target_step).or_else(|| self.achieved(cluster))
            }
            None => Some(Position { covers: lead.chosen.contains(cluster), ..Position::whole(lead) }),
        }
    }

    fn achieved(&self, cluster: &str) -> Option<Position> {
        self.position(cluster, self.lead_release()?.achieved_step()?)
    }

    fn position(&self, cluster: &str, step: i32) -> Option<Position> {
        let (lead, release) = (&self.lineage.members[self.lead?], self.lead_release()?);
        match lead.waves.step_in(cluster, step) {
            _ if !lead.chosen.contains(cluster) => Position::at(release, step),
            Some(step) => Some(Position { covers: true, ..Position::at(release, step)? }),
            None => Some(Position::default()),
        }
    }

    /// Whether it is kept from one of its clusters: by an abort, or until its wave comes.
    fn is_held_back(&self, index: usize, cluster: &str) -> bool {
        let member = &self.lineage.members[index];
        let has_reached = match self.lead == Some(index) {
            true => self.target(cluster).is_none_or(|position| position.covers),
            false => member.complete || member.has_reached(cluster),
        };
        member.chosen.contains(cluster) && !member.deleted && !has_reached
    }

    /// After a rebuild, a cluster that has yet to answer may show that the lead has long since emptied a
    /// remnant, which must then not come back to life.
    fn lead_may_be_further(&self) -> bool {
        let is_silent = |cluster: &&str| !self.snapshot.sites.get(*cluster).is_some_and(Site::is_up);
        self.lead_release().is_some_and(|release| release.achieved_step().is_none())
            && self.lead.is_some_and(|lead| self.lineage.members[lead].chosen.iter().any(is_silent))
    }

    pub(super) fn stage(&self, cluster: &'a str) -> Stage<'a> {
        let members = self.lineage.members.iter().enumerate();
        let present = members.filter(|(index, member)| {
            (member.placed.contains(cluster) && !self.is_held_back(*index, cluster))
                || member.targets.contains_key(cluster)
        });
        let stand_in = self.stand_in(cluster);
        let seats = present
            .map(|(index, member)| self.seat(cluster, index, member, stand_in == Some(index)))
            .collect();
        let is_forbidden =
            self.snapshot.cluster(cluster).is_some_and(|it| !allows(it, self.lineage.application.ns()));
        Stage { cluster, site: self.snapshot.sites.get(cluster), is_forbidden, seats }
    }

    /// Where there is no incumbent, the largest older Release that serves keeps doing so in its place, even a
    /// deleted one. The contender's first steps count on someone to carry the traffic.
    fn stand_in(&self, cluster: &str) -> Option<usize> {
        let members = &self.lineage.members;
        if self.incumbent.is_some_and(|incumbent| members[incumbent].chosen.contains(cluster)) {
            return None;
        }
        let older =
            members[..self.lead?].iter().enumerate().filter(|(_, member)| member.chosen.contains(cluster));
        let held = older.filter_map(|(index, member)| Some((index, holding(member.targets.get(cluster)?))));
        held.filter(|(_, held)| held.weight > 0).max_by_key(|(_, held)| held.percent).map(|(index, _)| index)
    }

    fn seat(&self, cluster: &str, index: usize, member: &'a Member<'a>, stands_in: bool) -> Seat<'a> {
        let targets = member.targets.get(cluster).copied().unwrap_or(Targets::NONE);
        let held = if stands_in {
            holding(targets)
        } else {
            Share { percent: targets.percent(), weight: targets.weight() }
        };
        let is_discarded =
            member.release.is_none() && self.lead.is_some_and(|lead| self.lineage.is_surplus(index, lead));
        let is_ahead = matches!(self.freeze, Some(Freeze::RemnantAhead(_))) && Some(index) > self.lead;
        let is_recalled = self.is_held_back(index, cluster);
        let stays =
            member.chosen.contains(cluster) && !member.deleted && !is_recalled && (!is_discarded || is_ahead);
        let share_at = |position: Position| {
            let gives_way = position.covers || position.is_last;
            if stands_in {
                if gives_way {
                    Share { percent: held.percent.min(position.incumbent.percent), ..position.incumbent }
                } else {
                    held
                }
            } else if stays && self.lead == Some(index) && position.covers {
                position.contender
            } else if stays && self.incumbent == Some(index) {
                if gives_way {
                    position.incumbent
                } else if member.release.is_none() && held == Share::default() && self.lead_may_be_further() {
                    held
                } else {
                    Position::whole(member).contender
                }
            } else {
                Share::default()
            }
        };
        let goal = self.target(cluster).map(share_at).unwrap_or(if stays { held } else { Share::default() });
        let before = self.achieved(cluster).map(share_at);
        let is_filled_here = stays && member.relocations.fills(cluster);
        let model = member.model_for(cluster).filter(|_| is_filled_here);
        // A provisional target removes nothing, so the estimate errs towards less for the contender.
        let estimate = match model {
            Some(model) if self.freeze.is_some() || self.lead != Some(index) => model,
            _ if self.lead == Some(index) => {
                let before =
                    model.or(before).unwrap_or(if member.complete { goal } else { Share::default() });
                Share { percent: before.percent.min(goal.percent), weight: before.weight.min(goal.weight) }
            }
            _ => {
                let before = before.unwrap_or(if is_filled_here && member.complete {
                    Position::whole(member).contender
                } else {
                    goal
                });
                Share { weight: before.weight.max(goal.weight), ..before }
            }
        };

        let mut seat = Seat {
            index,
            member,
            targets,
            goal,
            estimate,
            is_recalled,
            leaving: !stays && goal == Share::default(),
            fenced: true,
        };
        seat.fenced = !self.needs_fence(&seat) || super::targets::carry_plan(targets, &self.plan_id);
        seat
    }
}
