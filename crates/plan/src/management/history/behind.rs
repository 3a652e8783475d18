//! What a cluster that was left behind means for the versions before and after. All lists are oldest first.

use std::collections::BTreeSet;

use super::version::Version;

/// Once a later version is complete in the cluster, nothing is left to catch up with.
pub fn forget_overtaken(versions: &mut [Version]) {
    forget(versions, |versions, index, cluster| {
        versions[index + 1..].iter().any(|it| it.has_completed_in(cluster))
    });
}

/// A cluster may have finished its move unseen. What serves there is then its incumbent.
pub fn forget_arrived(versions: &mut [Version], lead: Option<usize>) {
    forget(versions, |versions, index, cluster| {
        let serves = |it: &Version| it.targets.get(cluster).is_some_and(|it| it.holding().weight > 0);
        Some(index) < lead && serves(&versions[index]) && !versions[..index].iter().any(serves)
    });
}

fn forget(versions: &mut [Version], is_over: impl Fn(&[Version], usize, &str) -> bool) {
    for index in 0..versions.len() {
        let lagging = versions[index].state.behind.keys();
        for cluster in Vec::from_iter(lagging.filter(|it| is_over(versions, index, it)).cloned()) {
            versions[index].state.behind.remove(&cluster);
            versions[index].is_outdated = true;
        }
    }
}

/// A complete version ends the wins of those before it, but not in the clusters that it has left behind.
pub fn note_overtaken(versions: &mut [Version]) {
    // Emptied remnants with nothing after them were taken back, as a restored Release finds them.
    let is_emptied = |it: &Version| {
        let holds_nothing = |cluster| it.targets.get(cluster).is_some_and(|it| !it.may_hold_something());
        it.release.is_none() && it.placement().chosen().all(holds_nothing)
    };
    let mut but_in: Option<BTreeSet<String>> = None;
    for version in versions.iter_mut().rev().skip_while(|it| is_emptied(it)) {
        version.overtaken_but_in = version.overtaken_but_in.take().or(but_in.clone());
        if version.complete && !version.deleted {
            let is_still_open = |it: &&String| but_in.as_ref().is_none_or(|open| open.contains(*it));
            but_in = Some(version.state.behind.keys().filter(is_still_open).cloned().collect());
        }
    }
}
