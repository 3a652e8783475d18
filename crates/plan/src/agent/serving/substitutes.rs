//! The last line of defence. While pods that should serve are not ready, no healthy pod of another Release is
//! taken out or removed, whatever the targets ask: it stays as a *substitute*.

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
        let ready_chosen = chosen.iter().flatten().filter(|pod| pod.is_ready()).count();
        let (mut found, mut idle, mut traders, mut wanted) = (Self::default(), Vec::new(), Vec::new(), 0);
        for (group, own) in lane.groups.iter().zip(chosen) {
            let Shortfall { unready, over_quota } = shortfall(lane, chosen, group.release, ready_chosen);
            if unready + over_quota == 0 {
                continue;
            }
            let spare = group.lasting().iter().copied().filter(|pod| pod.is_ready() && !holds(own, pod));
            let (serving, out): (Vec<_>, Vec<_>) = spare.partition(|pod| lane.is_selected(pod));
            found.pods.extend(serving);
            // A version that has never had these requests is not tried on them.
            let may_return = |pod: &&Arc<Pod>| {
                clock.has_served(pod)
                    || (group.is_complete() && (ready_chosen == 0 || holds(group.leaving(), pod)))
            };
            idle.extend(out.into_iter().rev().filter(may_return));
            wanted = wanted.max(unready);
            if unready > 0 { found.kept_whole.push(group.release) } else { traders.push(group) }
        }
        if ready_chosen + found.pods.len() == 0 {
            wanted = idle.len();
        }
        found.pods.extend(idle.into_iter().take(wanted.saturating_sub(found.pods.len())));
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
            let trader =
                traders.into_iter().filter(|group| group.surplus > 0).min_by_key(|group| group.is_complete());
            let staying = lane.groups.iter().flat_map(Group::staying).filter(|pod| pod.is_ready());
            let at_work = if lane.has_weights() { ready_chosen } else { staying.count() };
            trader.into_iter().for_each(|group| found.give_way(group, at_work));
        }
        found
    }

    /// Lets a few go, and never the last pod that is at work.
    fn give_way(&mut self, group: &Group, at_work: usize) {
        let few = usize::try_from(replicas(group.total.unwrap_or(1), TRADED_PERCENT)).unwrap_or(1);
        let few = few.min((at_work + self.pods.len()).saturating_sub(1)).min(group.surplus);
        self.pods.retain(|pod| !holds(&group.leaving()[..few], pod));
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

fn shortfall(lane: &Workloads, chosen: &[Vec<&Arc<Pod>>], release: &str, ready_chosen: usize) -> Shortfall {
    let has_weights = lane.has_weights();
    let mut sum = Shortfall::default();
    for (group, chosen) in lane.groups.iter().zip(chosen) {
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
        sum.unready += usize::from(leads_nowhere && ready_chosen == 0 && at_work.is_empty());
    }
    sum
}
