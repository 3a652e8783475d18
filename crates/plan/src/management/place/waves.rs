//! Which waves a cluster is put in when it is chosen.

use std::collections::BTreeMap;

use slipway_api::Strategy;

use crate::management::observe::known::Known;
use crate::management::observe::snapshot::Snapshot;
use crate::management::state::placement::Placement;

pub fn assign(placement: &mut Placement, strategy: &Strategy, snapshot: &Snapshot) {
    let earlier = (0..strategy.last_index()).zip(&strategy.steps);
    let waves = Vec::from_iter(earlier.filter_map(|(index, step)| Some((index, step.clusters.as_ref()?))));
    let mut taken = BTreeMap::<i32, i64>::new();
    for step in placement.clusters.values().flat_map(|it| it.waves.iter().flatten()) {
        *taken.entry(*step).or_default() += 1;
    }
    let new = placement.clusters.iter_mut().filter(|(_, it)| it.presence.is_chosen() && it.waves.is_none());
    for (name, state) in new.filter(|_| !waves.is_empty()) {
        let cluster = match snapshot.cluster(name) {
            Known::Present(cluster) => Some(cluster),
            Known::Absent => None,
            Known::Unknown(_) => continue,
        };
        let steps = state.waves.get_or_insert_default();
        for (step, wave) in waves.iter().filter(|(_, wave)| cluster.is_some_and(|it| wave.among.covers(it))) {
            let taken = taken.entry(*step).or_default();
            if wave.count.is_none_or(|count| *taken < count.into()) {
                steps.insert(*step);
                *taken += 1;
            }
        }
    }
}
