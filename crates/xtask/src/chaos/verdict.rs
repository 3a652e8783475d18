//! Holds what the observer saw against the guarantees.

use anyhow::{Context, Result, ensure};
use slipway_api::Release;
use slipway_sandbox::Fleet;
use slipway_sandbox::observer::{Counts, Moment, revision};

use super::user::User;
use super::{DRAIN, Run};

/// What the example's three steps give a contender. At each, four pods serve.
const PODS: [usize; 3] = [1, 2, 4];
/// Half of six pods is three, but the contender has only two.
const SERVING: [usize; 3] = [0, 2, 4];

fn of(counts: &Counts, release: &str) -> usize {
    counts.get(release).copied().unwrap_or(0)
}

/// A ReplicaSet makes a pod twice if its API server dies before it answers, and later removes one.
/// Neither is Slipway's doing.
#[derive(Default)]
struct Duplicates {
    alive: Counts,
    pods: Counts,
}

impl Duplicates {
    /// Returns whether this change is the removal of one.
    fn follow(&mut self, moment: &Moment) -> bool {
        let before = std::mem::replace(&mut self.pods, moment.pods.clone());
        for (release, pods) in &moment.pods {
            if *pods > of(&before, release).max(of(&moment.replicas, release)) {
                *self.alive.entry(release.clone()).or_default() += 1;
            }
        }
        let mut shrunk =
            self.alive.iter_mut().filter(|(release, _)| of(&moment.pods, release) < of(&before, release));
        shrunk.find(|(_, alive)| **alive > 0).map(|(_, alive)| *alive -= 1).is_some()
    }
}

pub fn check_history(run: &Run, user: &User, cluster: &str, history: &[Moment]) -> Result<()> {
    let place = format!("{} in {cluster}", user.namespace);
    let mut duplicates = Duplicates::default();
    for (index, moment) in history.iter().enumerate().filter(|(_, it)| it.revision > user.installed_at) {
        let lately = || {
            String::from_iter(history[index.saturating_sub(30)..=index].iter().map(|it| format!("\n{it:?}")))
        };
        ensure!(
            moment.serving.values().sum::<usize>() >= 4,
            "Serving is broken: too few pods of {place} served after{}",
            lately()
        );
        let removes_a_duplicate = duplicates.follow(moment);
        if let Some(removal) = moment.removal.as_ref().filter(|_| !removes_a_duplicate) {
            // The observer hears of each change a little late, and of some later than of others.
            let is_drained =
                !removal.was_serving && removal.drained_for.is_none_or(|drained| drained >= DRAIN / 3);
            ensure!(
                is_drained,
                "Serving is broken: a pod of {place} was removed undrained after{}",
                lately()
            );
            removal.drained_for.inspect(|_| run.count("pods drained and removed"));
        }
        for release in moment.replicas.keys().chain(moment.serving.keys()) {
            let asked =
                user.asked.iter().filter(|((name, _), since)| name == release && **since < moment.revision);
            let step = usize::try_from(asked.map(|((_, step), _)| *step).max().unwrap_or(0))?;
            let extra = if SERVING[step] == 0 { 0 } else { duplicates.alive.values().sum() };
            ensure!(
                of(&moment.replicas, release) <= PODS[step]
                    && of(&moment.serving, release) <= SERVING[step] + extra,
                "Bounded is broken: {release} of {place} was asked for step {step} at most, at {moment:?}"
            );
        }
    }
    let is_skipped =
        |claimant: &Release| claimant.placements().iter().any(|it| it.cluster == cluster && it.skipped);
    for ((release, step), claimant) in user.claims.iter().filter(|(_, it)| !is_skipped(it)) {
        let step = usize::try_from(*step)?;
        let stands = |moment: &Moment| {
            of(&moment.pods, release) == PODS[step] && of(&moment.serving, release) == SERVING[step]
        };
        let has_stood = history.iter().take_while(|moment| moment.revision < revision(claimant)).any(stands);
        ensure!(has_stood, "Truthful is broken: {release} claimed step {step} before {place} stood there");
    }
    Ok(())
}

pub async fn check_quiet(fleet: &Fleet) -> Result<()> {
    let writes = fleet.writes_at_rest().await.context("cannot tell whether Quiet holds")?;
    ensure!(writes.is_empty(), "Quiet is broken: {writes:#?}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pod_that_a_replica_set_made_twice_may_go_undrained() {
        let mut duplicates = Duplicates::default();
        // Replicas and pods: it grows, overshoots, mends that, and is then scaled down.
        let removals = [(2, 1), (2, 2), (2, 3), (2, 2), (1, 2), (1, 1)].map(|(replicas, pods)| {
            let [replicas, pods] = [replicas, pods].map(|count| [("v1".into(), count)].into());
            duplicates.follow(&Moment { replicas, pods, ..Moment::default() })
        });
        assert_eq!(removals, [false, false, false, true, false, false]);
    }
}
