//! What one instance's capacity and traffic still wait for, and whether the evidence can be trusted.

use slipway_api::condition::{kind, reason};
use slipway_api::{Conditions, SadPod, Target, annotation};

use super::members::members_wait;
use crate::common::evidence::{
    capacity_is_settled, has_lost_pods, runs_nothing, saw_the_same_pods, traffic_is_settled,
};
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::observe::sight::Refusal;
use crate::management::observe::targets::Share;

pub const NO_ROOM: &str = "there is no room for the surge";

#[derive(Clone)]
pub struct Wait {
    pub reason: &'static str,
    pub message: String,
    /// The target's reason, if only a person can end the wait.
    pub stalled: Option<String>,
}

impl Wait {
    pub fn on(message: impl Into<String>) -> Self {
        Self { reason: "NotReady", message: message.into(), stalled: None }
    }
}

/// `Ok` may tell of a failure that holds nothing up, because its version gains nothing by the move.
pub type Outcome = Result<Option<String>, Wait>;

/// Why the cluster's targets cannot be seen.
pub fn blindness(cluster: &ClusterGoals) -> Option<Wait> {
    let message = match cluster.view {
        Some(view) => view.targets().err()?.to_string(),
        None => format!(
            "no Cluster of this name is joined; join it, or take it out of the Release's annotation {}",
            annotation::CLUSTERS
        ),
    };
    Some(Wait { reason: "TargetClusterClientError", ..Wait::on(message) })
}

pub fn refusal(cluster: &ClusterGoals, namespace: &str) -> Option<String> {
    if cluster
        .instances
        .iter()
        .any(|it| cluster.refuses(it) && it.hold.is_none() && it.goal != Share::NOTHING)
    {
        return Some(format!(
            "the Cluster's allowedNamespaces leave out {namespace:?}; edit the Release's annotation {}",
            annotation::CLUSTERS
        ));
    }
    cluster.view?.refusal.as_ref().map(|refusal| match refusal {
        Refusal::NoNamespace => {
            format!("the namespace {namespace:?} does not exist there; create it, or run the agent with --create-namespaces")
        }
        Refusal::Other(message) => format!("a target could not be written: {message}"),
    })
}

/// A cluster that gives no evidence holds up a step only if the step has to change something there.
pub fn concerns_lead(cluster: &ClusterGoals, instance: &Instance) -> bool {
    let is_changed =
        || cluster.staying(cluster.lead).is_some() || (cluster.view.is_some() && cluster.course.at_last_step);
    match cluster.is_live() {
        true => cluster.has_role(instance) || instance.targets.hold_something() || !is_idle(instance),
        false => cluster.has_role(instance) && is_changed(),
    }
}

/// Whether the evidence is fit to declare a new step: seen after this plan's stamp.
pub fn evidence_is_current<'r, 'a>(rollout: &'r Rollout<'a>) -> Result<(), &'r ClusterGoals<'a>> {
    let is_concerned = |cluster: &&ClusterGoals| {
        cluster.is_live()
            && cluster.keeps_up()
            && cluster.instances.iter().any(|it| concerns_lead(cluster, it))
    };
    rollout.clusters.iter().filter(is_concerned).find(|it| !is_final(it)).map_or(Ok(()), Err)
}

/// The same, for one cluster.
pub fn is_final(cluster: &ClusterGoals) -> bool {
    cluster.instances.iter().all(|it| it.fenced && (!it.targets.are_provisional() || is_idle(it)))
}

/// Whether it has nothing, gets nothing, and the agent has nothing left to do for it.
fn is_idle(instance: &Instance) -> bool {
    let targets = instance.targets;
    let is_gone = targets.installation.as_ref().is_none_or(|it| it.spec.uninstall)
        && targets.capacity.is_none()
        && targets.traffic.is_none();
    instance.goal == Share::NOTHING
        && ((instance.leaving && (is_gone || targets.is_uninstalled()))
            || (pods(instance, false).is_ok() && weight(instance, false).is_ok()))
}

pub fn capacity(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> Outcome {
    members_wait(rollout, cluster, instance).map_or(Ok(()), |message| Err(Wait::on(message)))?;
    let goes_forward = cluster.is_led_by(instance) && !cluster.course.steps_back;
    // A step back is met with pods that fail, and not with pods that are missing.
    let lacks_pods =
        cluster.is_led_by(instance) && instance.targets.capacity.as_deref().is_some_and(has_lost_pods);
    let outcome =
        pods(instance, goes_forward || lacks_pods).map_err(|wait| match lack_of_room(cluster, instance) {
            Some(lack) if goes_forward && !instance.is_proven => {
                Wait { message: format!("{lack}: {}", wait.message), ..wait }
            }
            _ => wait,
        })?;
    if goes_forward && cluster.is_partway {
        return Err(Wait::on(format!(
            "capacity is at {}% on its way to the step, within maxSurge",
            instance.goal.percent
        )));
    }
    Ok(outcome)
}

/// Says so if a quota or the nodes keep its pods out while other Releases have theirs.
fn lack_of_room(cluster: &ClusterGoals, instance: &Instance) -> Option<String> {
    let status = instance.targets.capacity.as_ref().filter(|it| it.is_observed())?.status.as_ref()?;
    let finds_no_node = |pod: &SadPod| {
        let said = pod.condition.message.as_deref().unwrap_or_default();
        said.contains("Insufficient") || said.contains("Too many pods")
    };
    let is_short = status.conditions.holds(kind::QUOTA_EXCEEDED) || status.sad_pods.iter().any(finds_no_node);
    let others = cluster.instances.iter().filter(|it| it.index != instance.index);
    let running: i32 = others.filter_map(|it| it.targets.capacity.as_ref()?.status.as_ref()?.replicas).sum();
    (is_short && running > 0).then(|| {
        let (available, desired) = (status.available_replicas, status.desired_replicas.unwrap_or(0));
        format!("{NO_ROOM}, so {available} of {desired} new pods run beside {running} old ones")
    })
}

pub fn traffic(cluster: &ClusterGoals, instance: &Instance) -> Outcome {
    weight(instance, cluster.is_led_by(instance) && !cluster.course.steps_back)
}

fn pods(instance: &Instance, must_be_ready: bool) -> Outcome {
    let Some(target) = instance.targets.capacity.as_deref() else {
        return missing(instance, "CapacityTarget");
    };
    let (held, due) = (target.spec.percent, instance.goal.percent);
    if held != due {
        return Err(Wait::on(format!("capacity is at {held}% and has yet to move to {due}%")));
    }
    if target.spec.provisional && due == 0 && !runs_nothing(target) {
        return Err(Wait::on("pods that were found running have yet to go"));
    }
    let outcome = judge(target, if must_be_ready { target.is_ready() } else { capacity_is_settled(target) });
    // Pods that are stuck need nobody's help to go.
    outcome.map_err(|wait| Wait { stalled: wait.stalled.filter(|_| due > 0), ..wait })
}

fn weight(instance: &Instance, must_be_ready: bool) -> Outcome {
    let Some(target) = instance.targets.traffic.as_deref() else { return missing(instance, "TrafficTarget") };
    let (held, due) = (target.spec.weight, instance.goal.weight);
    if held != due {
        return Err(Wait::on(format!("the weight is {held} and has yet to move to {due}")));
    }
    let is_current =
        instance.targets.capacity.as_ref().is_some_and(|it| !it.is_ready() || saw_the_same_pods(it, target));
    judge(target, is_current && if must_be_ready { target.is_ready() } else { traffic_is_settled(target) })
}

fn missing(instance: &Instance, kind: &str) -> Outcome {
    if instance.leaving && instance.targets.is_uninstalled() {
        return Ok(None);
    }
    Err(Wait::on(format!("the {kind} is being created")))
}

pub fn judge<T: Target>(target: &T, is_met: bool) -> Outcome {
    match target.complaint() {
        complaint if is_met => {
            Ok(complaint.filter(|it| it.reason != reason::IN_PROGRESS).map(|it| it.message.clone()))
        }
        Some(it) => {
            let needs_a_person =
                [reason::CHART_ERROR, reason::DEPLOYMENT_STUCK].contains(&it.reason.as_str());
            Err(Wait { stalled: needs_a_person.then(|| it.reason.clone()), ..Wait::on(&it.message) })
        }
        None => Err(Wait::on(format!("the agent has yet to report on the {}", T::kind(&())))),
    }
}
