//! The clusters' queues of rollouts. They are stored nowhere but on the Releases that stand in them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use slipway_api::Meta;
use slipway_plan::management::observe::snapshot::Snapshot;
use slipway_plan::management::observe::turns::{Place, Turns};
use slipway_runtime::cache::Head;

use crate::context::Context;

/// Starts the index keys under which a Release is found by the clusters where it has a place.
pub const QUEUE: &str = "queue ";

/// By cluster: its queue when those in it were last woken.
pub type Announced = Mutex<HashMap<String, Vec<Place>>>;

pub fn keys(release: &Head) -> Vec<String> {
    Turns::of(release).open().map(|(cluster, _)| format!("{QUEUE}{cluster}")).collect()
}

fn places(context: &Context, cluster: &str) -> Vec<Place> {
    let queued = context.releases.peek(&format!("{QUEUE}{cluster}"));
    queued.iter().filter_map(|release| Place::of(&**release, cluster)).collect()
}

/// Those of the Snapshot's Clusters that have a `maxRollouts`.
pub fn queues(context: &Context, snapshot: &Snapshot) -> BTreeMap<String, Arc<[Place]>> {
    let limited = snapshot.clusters.iter().filter(|it| it.spec.max_rollouts.is_some());
    limited.map(|it| (it.name().into(), places(context, it.name()).into())).collect()
}

pub fn note_change(context: &Context, cluster: &str) {
    let (now, mut announced) = (places(context, cluster), context.announced_queues.lock());
    let before = announced.remove(cluster).unwrap_or_default();
    if now != before {
        let most = context.clusters.peek(cluster).pop().and_then(|it| it.spec.max_rollouts?.try_into().ok());
        Place::stirred(&before, &now, most.unwrap_or(0))
            .iter()
            .for_each(|key| context.queues.releases.add(key));
    }
    announced.extend((!now.is_empty()).then(|| (cluster.into(), now)));
}
