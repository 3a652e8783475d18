//! The last line of defence. While pods that should serve are not ready, no healthy pod of another Release is
//! taken out or removed, whatever the targets ask: it stays as a *substitute*.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::clock::Clock;
use super::counts::replicas;
use super::view::Pod;
use super::workloads::{Group, Workloads};

/// The share of a Deployment that gives way at once to pods for which a quota has no room.
const TRADED_PERCENT: i32 = 25;

/// What the other Releases lack of the pods that are to take a Release's place.
#[derive(Clone, Copy, Default)]
struct Shortfall {
    unready: usize,
    /// They cannot be made until other pods have gone.
    over_quota: usize,
}

#[derive(Default)]
pub(super) struct Substitutes<'a> {
    /// They serve, though the weights do not ask for it.
    pub pods: Vec<&'a Arc<Pod>>,
    /// The Releases of which no ready pod is removed.
    kept_whole: Vec<&'a str>,
}

impl<'a> Substitutes<'a> {
    /// `chosen` are the pods that the weights ask for, for each group.
    pub fn of(lane: &'a Workloads<'a>, chosen: &[Vec<&'a Arc<Pod>>], clock: &Clock) -> Self {
        let (mut found, whole) = (Self::default(), Part::of(lane, chosen, |_| true));
        let components = BTreeSet::from_iter(lane.groups.iter().map(|group| group.component));
        // First within each component, since another's pods may not answer the same requests.
        for component in components.iter().filter(|_| components.len() > 1) {
            found.fill(&Part::of(lane, chosen, |group| group.component == *component), clock);
        }
        // Then across the lane, for a Deployment that was renamed.
        found.fill(&whole, clock);
        let mut traders = Vec::new();
        for (group, _) in &whole.groups {
            match whole.shortfall(group.release) {
                Shortfall { unready: 1.., .. } => found.kept_whole.push(group.release),
                Shortfall { over_quota: 1.., .. } if group.surplus > 0 => traders.push(*group),
                _ => {}
            }
        }
        let is_going = |group: &Group| group.leaving().iter().any(|pod| !found.has(pod));
        // Idle pods that are about to be let go make room at no cost.
        let is_about_to_go = |group: &Group| {
            group.gives_pods_up()
                && group.surplus == 0
                && !group.pods.is_empty()
                && group.weight() == 0
                && !group.pods.iter().any(|pod| lane.is_selected(pod))
        };
        // The pod that has taken the last room must serve first.
        let is_unsettled =
            |group: &Group| is_going(group) || is_about_to_go(group) || group.has_unseen_pods();
        if clock.may_make_room() && !lane.groups.iter().any(is_unsettled) {
            // One Release at a time, and first one that has never been complete.
            let release = traders.iter().min_by_key(|group| group.is_complete()).map(|group| group.release);
            for trader in traders.into_iter().filter(|group| Some(group.release) == release) {
                let is_peer = |group: &Group| group.component == trader.component;
                let peers = Part::of(lane, chosen, is_peer);
                let is_replaced = peers
                    .groups
                    .iter()
                    .any(|(group, _)| group.release != trader.release && group.desired > Some(0));
                if found.give_way(trader, if is_replaced { &peers } else { &whole }) {
                    break;
                }
            }
        }
        found
    }

    /// Keeps the spare pods that serve, and takes idle ones back for those that are not ready.
    fn fill(&mut self, part: &Part<'_, 'a>, clock: &Clock) {
        let (ready_chosen, mut idle, mut wanted) = (part.ready_chosen(), Vec::new(), 0);
        for (group, own) in &part.groups {
            let Shortfall { unready, over_quota } = part.shortfall(group.release);
            if unready + over_quota == 0 {
                continue;
            }
            let is_spare = |pod: &&Arc<Pod>| pod.is_ready() && !holds(own, pod) && !self.has(pod);
            let spare = group.lasting().iter().copied().filter(is_spare);
            let (serving, out): (Vec<_>, Vec<_>) = spare.partition(|pod| part.lane.is_selected(pod));
            self.pods.extend(serving);
            // A version that has never had these requests is not tried on them.
            let may_return = |pod: &&Arc<Pod>| {
                clock.has_served(pod)
                    || (group.is_complete() && (ready_chosen == 0 || holds(group.leaving(), pod)))
            };
            idle.extend(out.into_iter().rev().filter(may_return));
            wanted = wanted.max(unready);
        }
        let kept = self.count_in(part);
        if ready_chosen + kept == 0 {
            wanted = idle.len();
        }
        self.pods.extend(idle.into_iter().take(wanted.saturating_sub(kept)));
    }

    fn count_in(&self, part: &Part) -> usize {
        part.groups.iter().flat_map(|(group, _)| &group.pods).filter(|pod| self.has(pod)).count()
    }

    /// Lets a few go, and never the last pod that is at work in `part`. Returns whether any may.
    fn give_way(&mut self, group: &Group, part: &Part) -> bool {
        let few = usize::try_from(replicas(group.total.unwrap_or(1), TRADED_PERCENT)).unwrap_or(1);
        let few = few.min((part.at_work() + self.count_in(part)).saturating_sub(1)).min(group.surplus);
        self.pods.retain(|pod| !holds(&group.leaving()[..few], pod));
        few > 0
    }

    pub fn has(&self, pod: &Arc<Pod>) -> bool {
        holds(&self.pods, pod)
    }

    pub fn keeps_whole(&self, group: &Group) -> bool {
        self.kept_whole.contains(&group.release) && group.leaving().iter().any(|pod| pod.is_ready())
    }

    /// How many of the pods that its target would remove serve on.
    pub fn spared(&self, group: &Group) -> usize {
        group.leaving().iter().filter(|pod| self.has(pod)).count()
    }
}

pub(super) fn holds(pods: &[&Arc<Pod>], pod: &Arc<Pod>) -> bool {
    pods.iter().any(|it| Arc::ptr_eq(it, pod))
}

/// Some of a lane's groups, each with the pods that the weights ask for.
struct Part<'c, 'a> {
    lane: &'a Workloads<'a>,
    groups: Vec<(&'a Group<'a>, &'c [&'a Arc<Pod>])>,
}

impl<'c, 'a> Part<'c, 'a> {
    fn of(lane: &'a Workloads<'a>, chosen: &'c [Vec<&'a Arc<Pod>>], is_in: impl Fn(&Group) -> bool) -> Self {
        let all = lane.groups.iter().zip(chosen.iter().map(Vec::as_slice));
        Self { lane, groups: all.filter(|(group, _)| is_in(group)).collect() }
    }

    fn ready_chosen(&self) -> usize {
        self.groups.iter().flat_map(|(_, chosen)| *chosen).filter(|pod| pod.is_ready()).count()
    }

    fn at_work(&self) -> usize {
        let staying = self.groups.iter().flat_map(|(group, _)| group.staying()).filter(|pod| pod.is_ready());
        if self.lane.has_weights() { self.ready_chosen() } else { staying.count() }
    }

    fn shortfall(&self, release: &str) -> Shortfall {
        let has_weights = self.lane.has_weights();
        let mut sum = Shortfall::default();
        for &(group, chosen) in &self.groups {
            if group.release == release || (has_weights && group.weight() == 0) {
                continue;
            }
            let at_work = if has_weights { chosen } else { group.staying() };
            sum.unready += at_work.iter().filter(|pod| !pod.is_ready()).count();
            let absent = if at_work.len() == group.staying().len() { group.absent() } else { 0 };
            if group.deployment().is_some_and(|it| it.is_over_quota()) {
                sum.over_quota += absent;
            } else {
                sum.unready += absent;
            }
            // A weight with no capacity leads nowhere. A chart that renders no replicas means it.
            let leads_nowhere = has_weights && group.capacity.is_none_or(|it| it.spec.percent == 0);
            sum.unready += usize::from(leads_nowhere && at_work.is_empty() && self.ready_chosen() == 0);
        }
        sum
    }
}
