//! How many replicas each Deployment has. It grows at once, and shrinks only over drained pods.

use super::clock::Clock;
use super::counts::count;
use super::traffic::Split;
use super::workloads::Group;
use super::writes::{Plan, Scale};
use crate::Timestamp;
use crate::common::time::after;

pub(super) fn plan(split: &Split, is_relabelling: bool, before: &Clock, prompts: bool, plan: &mut Plan) {
    let (workloads, now) = (split.workloads, split.timing.now);
    for group in &workloads.groups {
        // Where some pods serve, the wait also lets the ReplicaSet controller see which are marked.
        for pod in group
            .pods
            .iter()
            .filter(|pod| (pod.marked || group.weight() == 0) && !workloads.is_in_service(pod))
        {
            plan.clock.out.insert(pod.uid.clone(), before.out.get(&pod.uid).copied().unwrap_or(now));
        }
        let (Some(stamp), Some(deployment), Some(desired)) =
            (split.stamp(group), group.deployment(), group.desired)
        else {
            continue;
        };
        let replicas = desired.saturating_add(count(split.substitutes.spared(group)));
        let shrinks = deployment.replicas > replicas;
        // Substitutes come and go under one target, so there the stamp is what tells two scales apart.
        let has_substitutes = replicas > desired || deployment.was_stamped_for_substitutes();
        let may_shrink = shrinks
            && !is_relabelling
            // An autoscaler would undo it, so that has to go first.
            && !deployment.is_autoscaled()
            && !split.substitutes.keeps_whole(group)
            && (!has_substitutes || split.is_fenced(group));
        let end = may_shrink.then(|| drained_at(split, group, &plan.clock)).flatten();
        plan.wake(end.filter(|end| *end > now));
        let is_draining = shrinks && end.is_none_or(|end| end > now);

        // Stamped even if the count stands, so that a late scale for an older target fails.
        let is_being_emptied = is_draining && replicas == 0 && !has_substitutes;
        let needs_stamp = !(split.is_fenced(group) || is_being_emptied || group.awaits_its_first_pods());
        let is_new =
            |total: &i32| deployment.autoscaling.is_some_and(|it| !it.is_active && it.total != Some(*total));
        let total = group.total.filter(|total| desired > 0 && is_new(total));
        // A ReplicaSet that is behind would still remove those pods, though they had returned to serve.
        let awaits_removals = replicas > deployment.replicas && group.has_pods_on_their_way_out();
        let replicas = if is_draining || awaits_removals { deployment.replicas } else { replicas };
        let retried_at = (prompts && deployment.is_over_quota() && group.absent() > 0).then_some(now);
        if needs_stamp || deployment.replicas != replicas || total.is_some() || retried_at.is_some() {
            plan.scales.push(Scale { deployment: deployment.clone(), replicas, stamp, total, retried_at });
        }
    }
}

/// When the last of the pods that are to go will have drained, if all are out of the Service.
fn drained_at(split: &Split, group: &Group, clock: &Clock) -> Option<Timestamp> {
    let workloads = split.workloads;
    let selects_it_whole = workloads.services.iter().any(|service| {
        !service.is_split() && service.rests_on().is_none_or(|release| release == group.release)
    });
    if selects_it_whole || group.has_unseen_pods() || !workloads.selectors_are_fenced() {
        return None;
    }
    // A pod that is still to come has no mark, so the ReplicaSet may keep it and remove one that serves.
    if group.lacks_pods() && group.staying().iter().any(|pod| workloads.is_in_service(pod)) {
        return None;
    }
    // A ReplicaSet may remove any pod that is marked, also where more are marked than are to go.
    let also_marked = group.staying().iter().filter(|pod| pod.marked);
    let mut going = group.leaving().iter().chain(also_marked).filter(|pod| !split.substitutes.has(pod));
    going.try_fold(Timestamp::MIN, |latest, pod| {
        let since = clock.out.get(&pod.uid).filter(|_| pod.marked)?;
        Some(latest.max(after(*since, split.timing.drain)))
    })
}
