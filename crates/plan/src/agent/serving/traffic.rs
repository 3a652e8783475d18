//! Which pods serve. Pods are added first, and others are taken out only once those have served for the overlap.

use std::sync::Arc;

use slipway_api::label;

use super::clock::Timing;
use super::counts::{ceil_share, count};
use super::findings::{Gate, Reading};
use super::substitutes::{Substitutes, holds};
use super::view::{Labels, Pod, Service};
use super::workloads::{Group, Workloads, version, weight};
use super::writes::{PodWrite, ServiceWrite};
use crate::Timestamp;

#[derive(Default)]
pub(super) struct Writes {
    pub pods: Vec<PodWrite>,
    pub services: Vec<ServiceWrite>,
    /// When an overlap ends.
    pub wake_at: Option<Timestamp>,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.services.is_empty()
    }
}

/// Why the split is not yet as it should be.
enum Wait {
    ForListing,
    ForOverlap,
    ForPodsToLeave,
    Other(String),
}

impl<T: Into<String>> From<T> for Wait {
    fn from(message: T) -> Self {
        Self::Other(message.into())
    }
}

pub(super) fn plan<'a>(split: &Split<'a>, gate: &Gate, writes: &mut Writes) -> Vec<Reading<'a>> {
    let groups = &split.workloads.groups;
    if groups.iter().all(|group| group.traffic.is_none() && group.capacity.is_none()) {
        return Vec::new();
    }
    let wait = split.relabel(gate, writes).err();
    // The way back to a complete Release does not wait for a route that the contender has never been on.
    let for_route = |group: &Group| {
        gate.wait
            .clone()
            .filter(|_| !group.is_complete() || (gate.is_split && groups.iter().all(Group::is_complete)))
    };
    groups
        .iter()
        .zip(&split.chosen)
        .map(|(group, chosen)| {
            let wait = for_route(group).or_else(|| split.tell(wait.as_ref()?, group));
            split.read(group, chosen, wait)
        })
        .collect()
}

pub(super) struct Split<'a> {
    pub workloads: &'a Workloads<'a>,
    pub timing: Timing<'a>,
    pub substitutes: Substitutes<'a>,
    /// The pods that should serve, for each group.
    chosen: Vec<Vec<&'a Arc<Pod>>>,
    pub lacks_a_weight: bool,
    /// The weights are not final, so no pod is taken out.
    on_hold: bool,
}

/// One Release behind one Service.
pub(super) struct Side<'a> {
    pub release: &'a str,
    pub weight: i32,
    /// None of its pods is in a Service.
    pub is_newcomer: bool,
    /// Of those that should serve.
    pub ready: Vec<&'a Arc<Pod>>,
}

impl<'a> Split<'a> {
    pub fn of(workloads: &'a Workloads<'a>, timing: Timing<'a>) -> Self {
        let groups = &workloads.groups;
        let staying = |groups: &[Group]| count(groups.iter().map(|group| group.staying().len()).sum());
        let total_weight = workloads.releases().map(|groups| i64::from(weight(groups))).sum();
        let in_service = |group: &Group| group.pods.iter().filter(|pod| workloads.is_in_service(pod)).count();

        let lacks_a_weight = groups
            .iter()
            .any(|group| !group.has_final_weight() && group.weight() == 0 && in_service(group) > 0);

        let choose = |own: &[Group<'a>], group: &Group<'a>| {
            let sets = || own.iter().filter(|it| it.component == group.component);
            let for_release = ceil_share(staying(groups), weight(own), total_weight);
            let pods = count(sets().map(|set| set.staying().len()).sum());
            let mut wanted = usize::try_from(ceil_share(for_release, pods, staying(own).into())).unwrap_or(0);
            if lacks_a_weight {
                // With a weight missing from the sum, every other share looks larger than it is.
                wanted = wanted.min(sets().map(in_service).sum::<usize>().max(1));
            }
            let merit = |pod: &Pod| (!pod.is_ready(), !pod.is_enabled());
            let mut best = Vec::new();
            for set in sets() {
                let mut pods = set.staying().to_vec();
                pods.sort_by_key(|pod| (merit(pod), &pod.name));
                best.extend(
                    pods.into_iter().enumerate().map(|(turn, pod)| (merit(pod), turn, set.node_set, pod)),
                );
            }
            // Node sets take turns.
            best.sort_by_key(|(merit, turn, ..)| (*merit, *turn));
            best.into_iter().take(wanted).filter(|it| it.2 == group.node_set).map(|it| it.3).collect()
        };
        // With its pods missing from the sum, the others' shares look smaller than they are.
        let lacks_pods = |group: &Group| {
            group.weight() > 0 && group.pods.is_empty() && group.capacity.is_none_or(|it| it.spec.provisional)
        };
        let on_hold = lacks_a_weight
            || groups.iter().any(lacks_pods)
            || groups.iter().any(|group| !group.has_final_weight() && group.weight() > 0);
        let chosen: Vec<_> =
            workloads.releases().flat_map(|own| own.iter().map(|group| choose(own, group))).collect();
        let substitutes = Substitutes::of(workloads, &chosen, timing.clock);
        Self { workloads, timing, substitutes, chosen, lacks_a_weight, on_hold }
    }

    /// Names what the Deployment is scaled for. See [`super::Deployment::stamped_for`].
    pub fn stamp(&self, group: &Group) -> Option<String> {
        let target = version(&**group.capacity?);
        Some(match self.substitutes.spared(group) {
            0 => target,
            spared => format!("{target}+{spared}"),
        })
    }

    /// Whether no scale that was decided for an earlier CapacityTarget, or for fewer substitutes, can land any more.
    pub fn is_fenced(&self, group: &Group) -> bool {
        group.deployment().is_none_or(|it| it.stamp.is_some() && it.stamp == self.stamp(group))
    }

    pub fn sides(&self, service: &Service) -> impl Iterator<Item = Side<'a>> {
        self.workloads.releases().map(|own| {
            let is_its =
                |pod: &&Arc<Pod>| pod.release() == Some(own[0].release) && service.is_for(&pod.labels);
            Side {
                release: own[0].release,
                weight: weight(own),
                is_newcomer: self.is_newcomer(own),
                ready: self.ready_chosen().filter(is_its).collect(),
            }
        })
    }

    fn is_newcomer(&self, own: &[Group]) -> bool {
        !own.iter().flat_map(|group| &group.pods).any(|pod| self.workloads.is_in_service(pod))
    }

    pub fn services(&self) -> &'a [&'a Arc<Service>] {
        &self.workloads.services
    }

    /// Every pod, with whether it should serve and whether it is to go.
    fn pods(&self) -> impl Iterator<Item = (&'a Arc<Pod>, bool, bool)> {
        self.workloads.groups.iter().zip(&self.chosen).flat_map(move |(group, chosen)| {
            let is_chosen = move |pod: &Arc<Pod>| holds(chosen, pod) || self.substitutes.has(pod);
            // A late scale for the last target would remove the pods that were marked for it, or others.
            let keeps_marks = !self.is_fenced(group);
            // Then one write takes a pod out and marks it.
            let going = if group.is_being_emptied() { group.pods.len() } else { group.surplus };
            group.pods.iter().enumerate().map(move |(position, pod)| match pod.marked && keeps_marks {
                true => (*pod, is_chosen(pod) && pod.is_enabled(), true),
                false => (*pod, is_chosen(pod), position < going && !self.substitutes.has(pod)),
            })
        })
    }

    fn ready_chosen(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.chosen.iter().flatten().copied().filter(|pod| pod.is_ready())
    }

    /// The ready pods that are to go on serving.
    fn remaining(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.ready_chosen().chain(self.substitutes.pods.iter().copied())
    }

    /// When the newest of those will have been listed for the overlap, unless it has. A failure starts a pod's
    /// overlap again, unless most others are steady: one that keeps failing must not hold an abort open.
    fn overlap_end(&self) -> Option<Timestamp> {
        let (clock, services) = (self.timing.clock, self.services());
        let has_flapped = |pod: &&Arc<Pod>| clock.has_flapped(pod);
        let most_are_steady = 2 * self.remaining().filter(has_flapped).count() < self.remaining().count();
        let since = |pod: &'a Arc<Pod>| match most_are_steady && has_flapped(&pod) {
            true => clock.first_listed(pod),
            false => services.iter().filter_map(|it| clock.listed_since(it, pod)).max(),
        };
        self.timing.overlap_end(self.remaining().filter_map(since).max())
    }

    /// Plans the next writes, or says what they wait for.
    fn relabel(&self, gate: &Gate, plan: &mut Writes) -> Result<(), Wait> {
        let write = |pod: &Arc<Pod>, enabled, marked| PodWrite {
            pod: pod.clone(),
            enabled,
            marked,
            stamp: self.workloads.stamp.clone(),
        };
        let to_split: Vec<_> =
            self.services().iter().filter(|service| !service.is_split() && !self.may_rest(service)).collect();
        let another_serves =
            gate.holds_newcomers && self.ready_chosen().any(|pod| self.workloads.is_in_service(pod));
        let held = self
            .workloads
            .releases()
            .filter(|own| another_serves && self.is_newcomer(own) && !own[0].is_complete());
        let held = Vec::from_iter(held.map(|own| Some(own[0].release)));
        let mut surplus = Vec::new();
        for (pod, is_chosen, is_leaving) in
            self.pods().filter(|(pod, is_chosen, _)| !(*is_chosen && held.contains(&pod.release())))
        {
            // A pod that serves by its Release's label must not drop out when the selector changes.
            if is_chosen || to_split.iter().any(|service| service.selects(pod)) {
                if !pod.is_enabled() || (pod.marked && !is_leaving) {
                    plan.pods.push(write(pod, true, false));
                }
            } else if pod.is_enabled() && (pod.is_ready() || self.on_hold) {
                surplus.push(write(pod, false, is_leaving));
            } else if pod.is_enabled() || pod.marked != is_leaving {
                plan.pods.push(write(pod, false, is_leaving));
            }
        }
        if !plan.pods.is_empty() {
            return Ok(());
        }
        if !to_split.is_empty() {
            // A pod that is due may already serve by its Release's label, and would drop out.
            let is_from_helm = to_split.iter().any(|service| service.is_untouched());
            let may_have_more = |group: &Group| {
                let rests_on_it = to_split.iter().any(|service| service.rests_on() == Some(group.release));
                group.lacks_pods() && (rests_on_it || is_from_helm)
            };
            if self.workloads.groups.iter().any(|group| group.has_unseen_pods() || may_have_more(group))
                || (is_from_helm && !self.workloads.is_whole())
            {
                return Err("waiting to see every available pod".into());
            }
            let serving = self.pods().map(|(pod, ..)| pod).filter(|pod| pod.is_ready() && pod.is_enabled());
            if self.fence_one(serving, plan) {
                plan.services.extend(to_split.into_iter().filter_map(|service| self.select(service, None)));
            }
            return Ok(());
        }
        // Keys of the chart's that only some Releases' pods carry would keep the others out.
        let mended = self
            .services()
            .iter()
            .filter(|service| service.is_split() && self.selector(service, None) != service.selector);
        plan.services.extend(mended.filter_map(|service| self.select(service, None)));
        if !plan.services.is_empty() {
            return Ok(());
        }
        if gate.keeps_pods {
            let has_more_to_do = !held.is_empty() || !(surplus.is_empty() || self.on_hold);
            return if gate.wait.is_none() && has_more_to_do { Err(Wait::ForOverlap) } else { Ok(()) };
        }
        if self.on_hold { self.explain_hold() } else { self.take_out(surplus, plan) }
    }

    fn take_out(&self, surplus: Vec<PodWrite>, plan: &mut Writes) -> Result<(), Wait> {
        let workloads = self.workloads;
        if !surplus.is_empty() {
            if workloads.lacks_a_service() || !self.remaining().all(|pod| workloads.is_listed_everywhere(pod))
            {
                return Err(Wait::ForListing);
            }
            let someone_should_serve = workloads.groups.iter().any(|group| {
                (group.weight() > 0 || !group.has_final_weight())
                    && group.desired != Some(0)
                    && !group.is_idle_orphan()
            });
            if someone_should_serve && self.remaining().next().is_none() {
                return Err("the last serving pods stay until a pod that should serve is ready".into());
            }
            plan.wake_at = self.overlap_end();
            if plan.wake_at.is_some() {
                return Err(Wait::ForOverlap);
            }
        }
        let shrinks = workloads.groups.iter().any(Group::shrinks);
        if (shrinks || !surplus.is_empty()) && !workloads.selectors_are_fenced() {
            plan.services.extend(
                self.services()
                    .iter()
                    .filter(|service| service.is_split())
                    .filter_map(|service| self.select(service, None)),
            );
        }
        if !surplus.is_empty() && self.fence_one(self.remaining(), plan) && plan.services.is_empty() {
            plan.pods = surplus;
        }
        if !plan.is_empty() {
            return Ok(());
        }
        if self.lingering().next().is_some() {
            return Err(Wait::ForPodsToLeave);
        }
        self.fence_idle_pods(plan);
        if let Some([holder, ..]) =
            workloads.sole_holder().filter(|groups| groups.iter().all(Group::keeps_its_pods))
            && self.substitutes.pods.is_empty()
        {
            let to_rest = self.services().iter().filter(|service| service.is_split());
            plan.services.extend(to_rest.filter_map(|service| self.select(service, Some(holder.release))));
        }
        Ok(())
    }

    /// The pods that serve and should not.
    fn lingering(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        let lingers = |pod: &Pod, is_chosen: bool| !is_chosen && self.workloads.is_in_service(pod);
        self.pods().filter(move |(pod, is_chosen, _)| lingers(pod, *is_chosen)).map(|(pod, ..)| pod)
    }

    /// The waits that every step has are told only where they apply, since each telling takes two writes.
    fn tell(&self, wait: &Wait, group: &Group) -> Option<String> {
        let has_its_own_target = |pod: &Arc<Pod>| {
            let is_its = |other: &Group| pod.release() == Some(other.release) && other.traffic.is_some();
            pod.release() != Some(group.release) && self.workloads.groups.iter().any(is_its)
        };
        match wait {
            Wait::ForListing | Wait::ForOverlap if group.pods.is_empty() && group.weight() == 0 => None,
            Wait::ForOverlap => Some(format!(
                "waiting out the overlap of {:?}, for load balancers to follow",
                self.timing.overlap
            )),
            Wait::ForListing => {
                Some("waiting for the new pods to be listed as endpoints before others are taken out".into())
            }
            Wait::ForPodsToLeave if self.lingering().all(has_its_own_target) => None,
            Wait::ForPodsToLeave => Some("waiting for pods to leave the endpoints".into()),
            Wait::Other(message) => Some(message.clone()),
        }
    }

    /// A hold by a provisional weight is no wait: `mgmt` lifts it once the gaining side is ready.
    fn explain_hold(&self) -> Result<(), Wait> {
        let is_unaccounted = |group: &&Group| {
            group.traffic.is_none() && group.pods.iter().any(|pod| self.workloads.is_in_service(pod))
        };
        self.workloads.groups.iter().find(is_unaccounted).map_or(Ok(()), |group| {
            Err(format!("pods of {} serve, and it has no TrafficTarget; if it is no Release any more, delete its Deployment", group.release).into())
        })
    }

    /// Whether one of `serving` carries the stamp, which no late write can then take out. Sees to it if not.
    fn fence_one(&self, serving: impl Iterator<Item = &'a Arc<Pod>>, plan: &mut Writes) -> bool {
        let stamp = &self.workloads.stamp;
        let best = serving.max_by_key(|pod| pod.stamp.as_ref() == Some(stamp));
        let Some(pod) = best.filter(|pod| pod.stamp.as_ref() != Some(stamp)) else { return true };
        plan.pods.push(PodWrite {
            pod: pod.clone(),
            enabled: true,
            marked: pod.marked,
            stamp: stamp.clone(),
        });
        false
    }

    /// Stamps a contender's idle pods, so that no label of an earlier step can land on them any more.
    fn fence_idle_pods(&self, plan: &mut Writes) {
        let Workloads { groups, stamp, .. } = self.workloads;
        for group in groups.iter().filter(|group| group.has_changed_step()) {
            let idle = group.staying().iter().filter(|pod| !pod.is_enabled() && !pod.marked);
            plan.pods.extend(idle.filter(|pod| pod.stamp.as_ref() != Some(stamp)).map(|pod| PodWrite {
                pod: (*pod).clone(),
                enabled: false,
                marked: false,
                stamp: stamp.clone(),
            }));
        }
    }

    /// Whether a Service that selects one Release whole may go on doing so.
    fn may_rest(&self, service: &Service) -> bool {
        let Some(release) = service.rests_on() else { return false };
        let has_all_traffic =
            self.workloads.groups.iter().all(|group| group.release == release || group.weight() == 0)
                && self.substitutes.pods.iter().all(|pod| pod.release() == Some(release));
        let holds_on = |own: &[Group]| {
            let keeps_its_pods = weight(own) > 0 && own.iter().all(Group::keeps_its_pods);
            // Its pods may serve before the cache shows them, so a lost weight is no reason to split.
            own[0].release == release && (keeps_its_pods || !own[0].has_final_weight())
        };
        has_all_traffic && (self.on_hold || self.workloads.releases().any(holds_on))
    }

    fn selector(&self, service: &Service, resting_on: Option<&str>) -> Labels {
        let mut selector = service.chart_selector.clone().unwrap_or_else(|| {
            let mut common = service.selector.clone();
            common.retain(|key, value| {
                key != label::TRAFFIC
                    && key != label::RELEASE
                    && self.pods().all(|(pod, ..)| pod.labels.get(key) == Some(value))
            });
            common
        });
        let application = self.pods().find_map(|(pod, ..)| pod.labels.get(label::APP));
        selector.extend(application.map(|name| (label::APP.into(), name.clone())));
        let (key, value) =
            resting_on.map_or((label::TRAFFIC, label::ENABLED), |release| (label::RELEASE, release));
        selector.insert(key.into(), value.into());
        selector
    }

    fn select(&self, service: &Arc<Service>, resting_on: Option<&str>) -> Option<ServiceWrite> {
        let (selector, stamp) = (self.selector(service, resting_on), self.workloads.stamp.clone());
        (selector != service.selector || service.stamp.as_ref() != Some(&stamp)).then(|| ServiceWrite {
            service: service.clone(),
            selector,
            stamp,
        })
    }

    fn read(&self, group: &'a Group<'a>, chosen: &[&Arc<Pod>], wait: Option<String>) -> Reading<'a> {
        let workloads = self.workloads;
        let listed = |pods: &[&Arc<Pod>]| {
            pods.iter().filter(|pod| pod.is_ready() && workloads.is_listed_everywhere(pod)).count()
        };
        Reading {
            group,
            has_service: !self.services().is_empty(),
            wait,
            selected: group.pods.iter().filter(|pod| workloads.is_in_service(pod)).count(),
            substitutes: group.pods.iter().filter(|pod| self.substitutes.has(pod)).count(),
            chosen: chosen.len(),
            ready: chosen.iter().filter(|pod| pod.is_ready()).count(),
            listed: listed(chosen),
            serving: listed(&group.pods),
        }
    }
}
