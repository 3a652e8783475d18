//! The clusters' queues of rollouts. They are stored nowhere but on the Releases that stand in them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use slipway_api::Release;
use slipway_plan::management::observe::turns::{Place, Turn, Turns};

use crate::context::Context;

/// An index over the cache of Releases, so that no plan has to decode those of other Applications.
#[derive(Default)]
pub struct TurnIndex {
    /// Every snapshot shares it.
    pub by_cluster: Arc<BTreeMap<String, Arc<[Place]>>>,
    /// And then by cluster.
    by_application: HashMap<String, BTreeMap<String, Vec<Turn>>>,
}

impl TurnIndex {
    /// Returns the Applications that the change stirs. `room` gives a cluster's `maxRollouts`.
    fn follow(
        &mut self,
        key: &str,
        releases: &[Arc<Release>],
        room: impl Fn(&str) -> usize,
    ) -> BTreeSet<String> {
        let mut now = BTreeMap::<String, Vec<Turn>>::new();
        for release in releases {
            Turns::of(&**release)
                .open()
                .for_each(|(name, turn)| now.entry(name.into()).or_default().push(turn));
        }
        let (before, mut stirred) = (self.by_application.remove(key).unwrap_or_default(), BTreeSet::new());
        let changed = before.keys().chain(now.keys()).filter(|it| before.get(*it) != now.get(*it));
        for cluster in BTreeSet::from_iter(changed) {
            let queues = Arc::make_mut(&mut self.by_cluster);
            let old = queues.remove(cluster).unwrap_or_default();
            let own = now
                .get(cluster)
                .into_iter()
                .flatten()
                .map(|turn| Place { application: key.into(), turn: *turn });
            let new =
                Arc::<[_]>::from_iter(old.iter().filter(|it| it.application != key).cloned().chain(own));
            stirred.extend(Place::stirred(&old, &new, room(cluster)).into_iter().map(String::from));
            queues.extend((!new.is_empty()).then(|| (cluster.clone(), new)));
        }
        self.by_application.extend((!now.is_empty()).then(|| (key.into(), now)));
        stirred
    }
}

/// The watch calls this with each change, and on `mgmt`'s one thread no plan runs in between. So a plan that sees its own
/// claim also sees every earlier one.
pub fn note_change(context: &Context, key: &str) {
    let room = |name: &str| context.clusters.peek(name).pop()?.spec.max_rollouts?.try_into().ok();
    let stirred = context.turns.lock().follow(key, &context.releases.peek(key), |it| room(it).unwrap_or(0));
    stirred.iter().for_each(|key| context.queues.releases.add(key));
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use slipway_api::meta::join;
    use slipway_api::{MetaMut, annotation};

    use super::*;

    #[test]
    fn each_queue_follows_the_releases_and_a_change_stirs_only_its_head() {
        let mut index = TurnIndex::default();
        for (key, stages, since, queues, stirred) in [
            ("a", &[("eu", "Moving"), ("us", "Met")][..], 1, "eu: a", ""),
            ("b", &[("eu", "Waiting"), ("us", "Moving")], 2, "eu: a,b; us: b", "b"),
            ("c", &[("eu", "Waiting")], 3, "eu: a,b,c; us: b", "b,c"),
            ("c", &[("eu", "Waiting")], 3, "eu: a,b,c; us: b", ""),
            ("a", &[("eu", "Met")], 1, "eu: b,c; us: b", "b"),
            ("b", &[], 2, "eu: c", "c"),
            ("c", &[], 3, "", ""),
        ] {
            let turn = |(name, stage): &(&'static str, &str)| {
                (*name, json!({"step": 0, "stage": stage, "since": since}))
            };
            let mut release = Release::new(key, Default::default());
            release.annotate(
                annotation::TURNS,
                json!({"version": 1, "clusters": BTreeMap::from_iter(stages.iter().map(turn))}),
            );
            assert_eq!(join(index.follow(key, &[release.into()], |_| 1)), stirred, "{key} {stages:?}");
            let shown = index
                .by_cluster
                .iter()
                .map(|(name, it)| format!("{name}: {}", join(it.iter().map(|it| &it.application))));
            assert_eq!(Vec::from_iter(shown).join("; "), queues);
        }
        assert!(index.by_application.is_empty());
    }
}
