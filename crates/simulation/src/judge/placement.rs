//! Each change of a Release's clusters must follow from what users did, and none may leave data behind unasked.

use std::collections::BTreeSet;

use slipway_api::meta::join;
use slipway_api::{Meta, Record, Release, annotation};

use super::decisions::Seen;
use super::{Judge, Verdict, broken};
use crate::call::Call;
use crate::cluster::Cluster;
use crate::event::CLUSTERS;
use crate::intent::{asks_for_all, has_failed_a_check, is_aborted, is_held};
use crate::members::Change;
use crate::mgmt::Management;

/// How many clusters its template asks for. `None` stands for all.
pub fn asked_for(release: &Release) -> Option<usize> {
    let regions = &release.spec.environment.cluster_requirements.regions;
    regions.iter().map(|region| (!region.all).then(|| region.count())).sum()
}

impl Judge {
    pub(super) fn check_placement(&mut self, from: &Release, to: &Release, seen: &Seen) -> Verdict {
        let (name, [before, after]) = (to.name(), [from, to].map(|it| seen.management.records.of(it)));
        let is_recorded =
            |list: &BTreeSet<&str>| seen.records_of(name).iter().any(|it| it.clusters == join(list));
        let (old, new) = (from.chosen_clusters(), to.chosen_clusters());
        let [was_chosen, chosen] = [before, after].map(|it| {
            BTreeSet::from_iter((0..3).filter(|index| it.is_chosen[*index]).map(|it| CLUSTERS[it]))
        });
        // While a user's list is held, a move changes both.
        let moves = was_chosen != old
            && was_chosen != chosen
            && !was_chosen.is_empty()
            && is_called_for(from, [&was_chosen, &chosen], seen);
        if old != new && !is_recorded(&new) && !moves && !is_called_for(from, [&old, &new], seen) {
            return broken("Bounded", format!("nothing calls for {name} to go from {old:?} to {new:?}"));
        }
        let only_stays = !before.is_chosen.contains(&true) && seen.targets_of(name).next().is_some();
        if before.is_chosen != after.is_chosen
            && chosen != new
            && !is_recorded(&chosen)
            && !only_stays
            && !moves
            && !to.is_terminating()
        {
            return broken("Bounded", format!("{name} is placed in {chosen:?}, and its list has {new:?}"));
        }
        for (index, cluster) in seen.management.clusters.all().iter().enumerate() {
            if to.placed_clusters().contains(cluster.name())
                && !from.placed_clusters().contains(cluster.name())
            {
                let edits = cluster.spec.values.as_ref().and_then(|values| values["edits"].as_u64());
                // Values that could not be read then are read when they are needed.
                let edits = edits.filter(|_| !seen.management.is_unreadable.get()[index]).unwrap_or(u64::MAX);
                self.edits_when_placed.insert((to.uid().into(), index), edits);
            }
            let is_inherited = before.is_won.contains(&true)
                && to
                    .annotation_list(annotation::RELOCATIONS)
                    .iter()
                    .any(|it| it.starts_with(cluster.name()));
            let serves = || seen.targets_in(index).any(|(other, it)| other == name && it.weight() > 0);
            let may_have_lost = !after.is_chosen[index]
                || !asks_for_all(to, index)
                || to.is_complete()
                || to.is_terminating()
                || is_aborted(to)
                || has_failed_a_check(to)
                || to.annotation(annotation::HOLD).is_some()
                || seen
                    .snapshot
                    .releases
                    .iter()
                    .any(|it| it.generation() > to.generation() && it.is_complete())
                || (0..3)
                    .flat_map(|it| seen.targets_in(it))
                    .flat_map(|it| seen.records_of(it.0))
                    .any(|it| it.complete && Some(it.generation.into()) > to.generation())
                || is_recorded(&chosen);
            match (before.is_won[index], after.is_won[index]) {
                (false, true)
                    if !is_inherited && !serves() && !seen.records_of(name).iter().any(|it| it.won) =>
                {
                    return broken(
                        "Truthful",
                        format!("{name} has won {}, where it has no traffic", cluster.name()),
                    );
                }
                (true, false) if !may_have_lost => {
                    return broken("Harmless", format!("{name} loses {}, which it had won", cluster.name()));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn is_called_for(release: &Release, [old, new]: [&BTreeSet<&str>; 2], seen: &Seen) -> bool {
    let cluster = |name: &str| seen.snapshot.clusters.iter().find(|it| it.name() == name);
    let is_drained = |name: &&str| cluster(name).is_some_and(|it| it.is_drained());
    let is_lost = |name: &&str| {
        is_drained(name) || seen.snapshot.views.get(*name).is_some_and(|it| it.targets().is_err())
    };
    let regions = &release.spec.environment.cluster_requirements.regions;
    let is_in_a_region = |name: &&str| {
        cluster(name).is_some_and(|it| regions.iter().any(|region| region.name == it.spec.region))
    };
    let follows_data = seen.management.guards_data;
    let is_a_choice = asked_for(release).is_none_or(|count| count == new.len())
        && new.iter().all(|it| is_in_a_region(it) && (follows_data || !is_drained(it)));
    let (added, mut removed) = (Vec::from_iter(new.difference(old)), old.difference(new));
    let moving = release.annotation(annotation::RELOCATIONS).unwrap_or_default();
    let is_a_move = added.iter().all(|it| !is_drained(it))
        && (asked_for(release).is_none() || added.len() <= old.iter().filter(|it| is_lost(it)).count())
        && removed.all(|it| is_lost(it) || moving.contains(it));
    if old.is_empty() { is_a_choice } else { is_a_move || (follows_data && is_a_choice) }
}

impl Judge {
    /// `mgmt` deletes no Release that was complete before a rebuild and still serves, unless a later one is complete.
    pub(super) fn check_trim(
        &self,
        release: &Release,
        management: &Management,
        clusters: &[Cluster; 3],
    ) -> Verdict {
        let records =
            || clusters.iter().flat_map(|it| it.capacities.all().to_vec()).filter_map(|it| Record::of(&*it));
        let is_succeeded = |own: &Record| {
            management.owned().iter().any(|it| it.is_complete() && it.generation() > release.generation())
                || records().any(|it| it.complete && it.generation > own.generation)
        };
        let is_asked_for = management.application().is_none_or(|it| it.is_terminating())
            || is_held(management, release)
            || is_aborted(release);
        let serves = |cluster: &&Cluster| {
            let target = cluster.capacities.find(|it| it.name() == release.name() && it.spec.percent > 0);
            let inherited = target.and_then(|it| Record::of(&*it)).filter(|it| it.uid != release.uid());
            inherited.is_some_and(|it| {
                it.complete && it.weight > 0 && !self.deleted.contains(&it.uid) && !is_succeeded(&it)
            })
        };
        match clusters.iter().find(serves).filter(|_| !is_asked_for) {
            Some(cluster) => broken(
                "Harmless",
                format!("{} is trimmed, and is what {} runs", release.name(), cluster.name),
            ),
            None => Ok(()),
        }
    }

    /// Without `leave-data`, members start with no claims only for a Release that also stays where the data is.
    pub fn check_first_members(
        &self,
        call: &Call,
        index: usize,
        management: &Management,
        clusters: &[Cluster; 3],
    ) -> Verdict {
        let is_first = clusters[index].members.as_ref().is_some_and(|set| !set.has_claims);
        let (Call::Members(Change::Create(template)), true) = (call, is_first && management.guards_data)
        else {
            return Ok(());
        };
        let name = slipway_plan::agent::members::template_of(template);
        let target = clusters[index].installations.find(|it| it.name() == name);
        let placed = target.and_then(|it| Record::of(&*it)).unwrap_or_default();
        let release = management.releases.find(|it| it.name() == name);
        let is_listed = |cluster: &str| {
            placed.clusters.contains(cluster)
                || release.as_ref().is_some_and(|it| it.chosen_clusters().contains(cluster))
        };
        if management.application().is_none_or(|it| it.is_terminating()) {
            return Ok(());
        }
        let has_data = |cluster: &&Cluster| {
            let is_proven = |record: Record| {
                record.complete && record.percent > 0 && !self.deleted.contains(record.uid.as_str())
            };
            cluster.members.as_ref().is_some_and(|set| set.live.is_some())
                && cluster
                    .capacities
                    .find(|it| it.spec.percent > 0 && Record::of(it).is_some_and(is_proven))
                    .is_some()
        };
        match clusters
            .iter()
            .filter(has_data)
            .find(|it| !is_listed(it.name) && !self.revenants.contains(name))
        {
            Some(home) => broken(
                "Harmless",
                format!("{name} starts empty in {}, and its data is in {}", CLUSTERS[index], home.name),
            ),
            None => Ok(()),
        }
    }
}
