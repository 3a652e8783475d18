//! How many replicas each Deployment has. It grows at once, and shrinks only over drained pods.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use slipway_api::condition::{kind, merge, reason};
use slipway_api::{CapacityTarget, CapacityTargetStatus, Condition, SadPod, Target, Truth, Write};

use super::workloads::{Group, Workloads, version};
use super::{DrainClock, Plan, Scale, ceil_share, count};
use crate::Timestamp;

const MAX_SAD_PODS: usize = 5;

pub(super) fn plan(
    workloads: &Workloads,
    clock: &DrainClock,
    drain: Duration,
    now: Timestamp,
    plan: &mut Plan,
) {
    for group in &workloads.groups {
        // Where some pods serve, the wait also lets the ReplicaSet controller see which are marked.
        for pod in group
            .pods
            .iter()
            .filter(|pod| (pod.marked || group.weight() == 0) && !workloads.is_in_service(pod))
        {
            plan.clock.insert(pod.uid.clone(), clock.get(&pod.uid).copied().unwrap_or(now));
        }
        let Some(target) = group.capacity else { continue };
        let mut scale = None;
        if let Some((deployment, replicas)) = group.deployment().zip(group.desired) {
            let stamp = version(&**target);
            let end = group.shrinks().then(|| drained_at(workloads, group, drain, plan)).flatten();
            plan.wake_at = plan.wake_at.into_iter().chain(end.filter(|end| *end > now)).min();
            let is_draining = group.shrinks() && end.is_none_or(|end| end > now);
            // Stamped even if the count stands, so that a late scale for an older target fails.
            let needs_stamp = deployment.stamp.as_ref() != Some(&stamp) && !(is_draining && replicas == 0);
            let replicas = if is_draining { deployment.replicas } else { replicas };
            scale = (needs_stamp || deployment.replicas != replicas).then(|| Scale {
                deployment: deployment.clone(),
                replicas,
                stamp,
            });
        }
        let fault = workloads.snapshot.scaling_faults.get(group.release).filter(|_| scale.is_some());
        let has_reported = target.status.as_ref().is_some_and(|status| status.proven_replicas.is_some());
        if scale.is_none() || fault.is_some() || !has_reported {
            plan.capacity_statuses.extend(status(group, scale.is_some(), fault, now));
        }
        plan.scales.extend(scale);
    }
}

/// When the last of the pods that are to go will have drained, if all are out of the Service.
fn drained_at(workloads: &Workloads, group: &Group, drain: Duration, plan: &Plan) -> Option<Timestamp> {
    let selects_it_whole = workloads.snapshot.services.iter().any(|service| {
        !service.is_split() && service.rests_on().is_none_or(|release| release == group.release)
    });
    let is_relabelling = !plan.pods.is_empty() || !plan.services.is_empty();
    if selects_it_whole || is_relabelling || group.has_unseen_pods() || !workloads.selectors_are_fenced() {
        return None;
    }
    group.leaving().iter().try_fold(Timestamp::MIN, |latest, pod| {
        let since = plan.clock.get(&pod.uid).filter(|_| pod.marked)?;
        Some(latest.max(since.checked_add(drain).unwrap_or(Timestamp::MAX)))
    })
}

fn status(
    group: &Group,
    is_scaling: bool,
    fault: Option<&String>,
    now: Timestamp,
) -> Option<Write<CapacityTarget>> {
    let target = group.capacity?;
    let deployment = group.deployment();
    let (asked_for, available) =
        deployment.map_or((0, 0), |deployment| (deployment.replicas, deployment.available));
    let present = asked_for.max(count(group.pods.len()));
    let ready_pods = count(group.pods.iter().filter(|pod| pod.is_ready()).count());
    let mut sad: Vec<&SadPod> = group.pods.iter().filter_map(|pod| pod.trouble.as_deref()).collect();
    sad.sort_by_key(|pod| &pod.name);

    let unready = |reason, message: &str| Condition::new(kind::READY, false).because(reason, message);
    let (operational, ready) = match deployment.zip(group.desired) {
        None => {
            let message = match group.deployments.len() {
                0 => format!("no Deployment has the labels of Release {}", group.release),
                1 => "the chart's replica count is not known yet; see the InstallationTarget".into(),
                several => format!(
                    "{several} Deployments have the labels of Release {}; delete all but one",
                    group.release
                ),
            };
            (
                Condition::new(kind::OPERATIONAL, false).because(reason::INTERNAL_ERROR, message),
                Condition::new(kind::READY, Truth::Unknown),
            )
        }
        Some((deployment, desired)) => {
            let is_met = !is_scaling
                && deployment.observed
                && [asked_for, available, present, ready_pods] == [desired; 4];
            let ready = match (fault, &deployment.stuck) {
                _ if is_met => Condition::new(kind::READY, true),
                (Some(fault), _) => unready(reason::INTERNAL_ERROR, fault),
                (_, Some(cause)) => unready(reason::DEPLOYMENT_STUCK, cause),
                _ if !sad.is_empty() => unready(reason::PODS_NOT_READY, &describe(&sad, desired)),
                _ if present > desired => {
                    unready(reason::IN_PROGRESS, &format!("draining pods, to go down to {desired}"))
                }
                _ => unready(reason::IN_PROGRESS, &format!("{available} of {desired} pods are available")),
            };
            (Condition::new(kind::OPERATIONAL, true), ready)
        }
    };

    // What ran before we first looked is not growth of ours.
    let proven_before = target.status.as_ref().and_then(|status| status.proven_replicas).unwrap_or(asked_for);
    let status = CapacityTargetStatus {
        observed_generation: target.metadata.generation,
        available_replicas: available,
        achieved_percent: ceil_share(100, available, group.total().unwrap_or(0).into()),
        desired_replicas: group.desired,
        replicas: Some(present),
        proven_replicas: Some(match group.desired {
            // Until the stamp is written, a late scale could still take the pods away.
            _ if is_scaling && fault.is_some() => 0,
            Some(desired) => proven_before.max(available.min(ready_pods)).min(desired),
            None => proven_before,
        }),
        sad_pods: if ready.is_true() {
            Vec::new()
        } else {
            sad.into_iter().take(MAX_SAD_PODS).cloned().collect()
        },
        conditions: merge(target.conditions(), vec![operational, ready], now),
        clusters: None,
    };
    if target.status.as_ref() == Some(&status) {
        return None;
    }
    Write::status(target, |target| target.status = Some(status))
}

/// `2/4 pods are not ready: container "app" (image shop:v2) in 2 pods: ImagePullBackOff`.
fn describe(sad: &[&SadPod], desired: i32) -> String {
    let mut containers: BTreeMap<(&str, &str), (usize, BTreeSet<&str>)> = BTreeMap::new();
    let mut others = BTreeSet::new();
    for pod in sad {
        let mut unready =
            pod.init_containers.iter().chain(&pod.containers).filter(|container| !container.ready).peekable();
        if unready.peek().is_none() {
            others.extend(pod.condition.message.as_deref().or(pod.condition.reason.as_deref()));
        }
        for container in unready {
            let (pods, reasons) = containers.entry((&container.name, &container.image)).or_default();
            *pods += 1;
            for state in container.state.iter().chain(&container.last_state) {
                reasons.extend(state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref()));
                reasons.extend(state.terminated.as_ref().and_then(|terminated| terminated.reason.as_deref()));
            }
        }
    }
    let containers = containers.into_iter().map(|((name, image), (pods, reasons))| {
        let reasons =
            if reasons.is_empty() { "not ready".into() } else { Vec::from_iter(reasons).join(", ") };
        format!("container {name:?} (image {image}) in {pods} pods: {reasons}")
    });
    let causes: Vec<_> = containers.chain(others.into_iter().map(String::from)).collect();
    format!("{}/{desired} pods are not ready: {}", sad.len(), causes.join("; "))
}
