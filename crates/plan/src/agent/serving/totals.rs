//! What 100% means for each Deployment of a lane.

use std::sync::Arc;

use slipway_api::{Meta, ReplicaDemand, annotation, label};

use super::workloads::Group;

pub(super) fn assign<'a>(mut groups: Vec<Group<'a>>, demands: &[Arc<ReplicaDemand>]) -> Vec<Group<'a>> {
    let totals: Vec<_> = groups.iter().map(|group| total(group, &groups, demands)).collect();
    groups.iter_mut().zip(totals).for_each(|(group, total)| group.total = total);
    groups
}

fn total(group: &Group, lane: &[Group], demands: &[Arc<ReplicaDemand>]) -> Option<i32> {
    let deployment = group.deployment();
    let Some(own) = deployment.and_then(|it| it.autoscaling).filter(|it| !it.is_active) else {
        return last_total(group);
    };
    let is_alone = |of: &Group| lane.iter().filter(|it| it.release == of.release).count() == 1;
    let is_counterpart = |other: &&Group| {
        let runs = other.deployment().is_some_and(|it| it.replicas > 0);
        let is_renamed = is_alone(group) && is_alone(other);
        runs && other.release != group.release && (other.component == group.component || is_renamed)
    };
    let counterparts = lane.iter().filter(is_counterpart);
    // An autoscaler at work knows the load. Any other figure is a memory of it.
    let live = counterparts.clone().filter(|it| it.deployment().is_some_and(|it| it.is_autoscaled()));
    let whole = |it: &Group| {
        it.deployment()
            .filter(|it| !it.node_sets.is_empty())
            .map(|it| it.node_sets.values().sum())
            .or(last_total(it))
    };
    let is_for_it = |demand: &&Arc<ReplicaDemand>| {
        counterparts
            .clone()
            .chain([group])
            .any(|it| demand.label(label::COMPONENT).unwrap_or_default() == it.component)
    };
    let shared = demands.iter().filter(is_for_it).map(|it| it.spec.replicas).max();
    let ran = live
        .filter_map(last_total)
        .max()
        .or(shared)
        .or_else(|| counterparts.filter_map(whole).chain(own.total).max());
    let inherited =
        group.capacity.iter().flat_map(|it| &it.spec.inherited).filter(|it| it.component == group.component);
    Some(inherited.map(|it| it.replicas).chain(ran).max().unwrap_or(0).min(own.max).max(own.min))
}

fn last_total(group: &Group) -> Option<i32> {
    let deployment = group.deployment();
    if let Some((deployment, autoscaling)) = deployment.and_then(|it| Some((it, it.autoscaling?))) {
        return if autoscaling.is_active { Some(deployment.replicas) } else { autoscaling.total };
    }
    let target = group.capacity.filter(|_| group.component.is_empty() && group.node_set.is_empty());
    // `mgmt` leaves it out, and a typed client that writes the target back turns that into 0.
    let given = target.and_then(|target| {
        target
            .spec
            .total_replica_count
            .filter(|total| *total > 0 || target.annotation(annotation::TARGET_RECORD).is_none())
    });
    given.or(deployment.and_then(|deployment| deployment.chart_replicas))
}
