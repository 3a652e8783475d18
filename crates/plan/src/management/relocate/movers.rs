//! The Releases that may change clusters, and which cluster each would go to.

use slipway_api::{Cluster, Meta};

use crate::management::goals::roles::{ClusterGoals, Rollout};
use crate::management::observe::known::Known;
use crate::management::permit::blocks;
use crate::management::place::change::{Change, Edit};
use crate::management::place::choose::Request;

pub struct Mover<'a> {
    pub index: usize,
    pub edit: Edit<'a>,
    /// It serves, or an abort would go back to it. The others are history.
    pub is_in_use: bool,
    request: Request<'a>,
}

pub fn is_in_service(cluster: &Cluster) -> bool {
    cluster.status.as_ref().is_some_and(|status| status.in_service)
}

/// Whether it runs something older than the fleet does. That does not follow it to another cluster.
pub fn is_behind(rollout: &Rollout, cluster: &str) -> bool {
    let fleets = [rollout.lead, rollout.lead.and_then(|it| rollout.lineage.incumbent_of(it))];
    fleets.into_iter().flatten().any(|it| {
        rollout.lineage.versions[it].complete && rollout.lineage.versions[it].lag(cluster).is_some()
    })
}

fn is_open(cluster: &Cluster) -> bool {
    is_in_service(cluster) && !cluster.spec.suspended
}

impl<'a> Mover<'a> {
    /// Those in use first, and of those the newest.
    pub fn all(rollout: &'a Rollout<'a>) -> Vec<Self> {
        let Rollout { snapshot, lineage, .. } = *rollout;
        let is_over =
            rollout.lead_version().is_some_and(|lead| lead.complete) && rollout.course().at_last_step;
        let movers = lineage.versions.iter().enumerate().rev().filter_map(|(index, version)| {
            let release = version.release.filter(|it| !it.is_terminating())?;
            let is_used_in = |cluster: &ClusterGoals| {
                let has_share = || cluster.staying(Some(index)).is_some_and(|it| it.goal.percent > 0);
                let has_role = cluster.lead == Some(index);
                let is_incumbent = cluster.incumbent == Some(index) && !is_behind(rollout, cluster.name);
                let is_last_complete = rollout.lead.and_then(|it| lineage.incumbent_of(it)) == Some(index);
                let is_needed = !is_over || (cluster.lag.is_none() && has_share());
                (has_role && !is_behind(rollout, cluster.name))
                    || ((is_incumbent || is_last_complete) && is_needed)
            };
            let is_in_use = rollout.lead == Some(index) || rollout.clusters.iter().any(is_used_in);
            let request = Request::new(
                lineage.application,
                &release.spec.environment.cluster_requirements,
                &snapshot.clusters,
            );
            Some(Self { index, edit: Edit::of(snapshot, version, release), is_in_use, request })
        });
        let mut movers = Vec::from_iter(movers);
        movers.sort_by_key(|it| !it.is_in_use);
        movers
    }

    /// For the clusters that `all` asks for, and it is not in. A failed one that has returned is emptied first.
    pub fn joins(&self, rollout: &'a Rollout) -> Vec<Change<'a>> {
        let regions = self.request.requirements.regions.iter().filter(|region| region.all && self.is_in_use);
        let eligible =
            regions.flat_map(|region| self.request.ranked(&region.name, &rollout.snapshot.clusters));
        let join = |cluster: &'a Cluster| {
            let name = cluster.name();
            let mut instances = rollout.cluster(name).into_iter().flat_map(|it| &it.instances);
            let is_blocked = |lead| blocks::hold_in(rollout.snapshot, lead, name).is_some();
            if rollout.lead == Some(self.index)
                && instances.any(|it| it.version.withdrawn && it.targets.weight() > 0)
            {
                is_in_service(cluster).then_some(Change::TakeBack(name))
            } else {
                (is_open(cluster) && !rollout.lead_release().is_some_and(is_blocked))
                    .then_some(Change::Join(name))
            }
        };
        eligible.filter(|it| !self.edit.placement().contains(it.name())).filter_map(join).collect()
    }
}

pub fn replacement<'a>(
    rollout: &Rollout<'a>,
    all: &[Mover],
    mover: &Mover,
    old: &Cluster,
    has_failed: bool,
) -> Option<&'a str> {
    let (snapshot, placement) = (rollout.snapshot, mover.edit.placement());
    let staying = Vec::from_iter(
        placement.chosen().filter(|name| *name != old.name() && !placement.awaits_replacement(name)),
    );
    let others =
        || all.iter().filter(|it| it.is_in_use && it.index != mover.index).map(|it| it.edit.placement());
    let is_taken = |new: &str| others().any(|other| other.is_chosen(new));
    let is_partners = |new: &str| others().any(|other| other.replaced_by(new).any(|it| it == old.name()));
    let is_held = |name| rollout.cluster(name).is_some_and(|it| it.is_frozen(rollout));
    let fits = |new: &&'a Cluster| {
        let name = new.name();
        let stands_in = rollout.cluster(name).is_some_and(|it| it.staying(Some(mover.index)).is_some());
        // Where the other side runs whole, it would give way, and the fleet would lose pods.
        let adds_pods =
            has_failed || !mover.is_in_use || (!stands_in && (!is_taken(name) || is_partners(name)));
        // Its pods are spoken for, it has just been called off, or it has targets that a hold keeps from rising.
        let is_on_its_way_out = (placement.awaits_replacement(name)
            && !placement.replaced_by(old.name()).any(|it| it == name))
            || mover.edit.version.is_chosen(name)
            || (mover.is_in_use && is_held(name) && placement.contains(name));
        let may_pair = |other: &&str| match snapshot.cluster(other) {
            Known::Present(other) => mover.request.may_pair(new, other),
            Known::Absent => true,
            Known::Unknown(_) => mover.request.requirements.spread_by.is_none(),
        };
        is_open(new)
            && !is_behind(rollout, name)
            && adds_pods
            && !is_on_its_way_out
            && !placement.is_chosen(name)
            && staying.iter().all(may_pair)
    };
    let fitting = mover.request.ranked(&old.spec.region, &snapshot.clusters).into_iter().filter(fits);
    fitting.min_by_key(|new| !is_taken(new.name())).map(Meta::name)
}
