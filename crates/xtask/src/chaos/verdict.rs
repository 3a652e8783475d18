//! Holds what the observer saw against the guarantees.

use anyhow::{Context, Result, ensure};
use slipway_sandbox::Fleet;
use slipway_sandbox::observer::Moment;

use super::user::User;
use super::{DRAIN, Run};

/// What the example's three steps give a contender. At each, four pods serve.
const PODS: [usize; 3] = [1, 2, 4];
/// Half of six pods is three, but the contender has only two.
const SERVING: [usize; 3] = [0, 2, 4];

pub fn check_history(run: &Run, user: &User, cluster: &str, history: &[Moment]) -> Result<()> {
    let place = format!("{} in {cluster}", user.namespace);
    for moment in history.iter().filter(|moment| moment.revision > user.installed_at) {
        ensure!(
            moment.serving.values().sum::<usize>() >= 4,
            "Serving is broken: too few pods of {place} served at {moment:?}"
        );
        if let Some(removal) = &moment.removal {
            // The observer hears of each change a little late, and of some later than of others.
            let is_drained =
                !removal.was_serving && removal.drained_for.is_none_or(|drained| drained >= DRAIN / 3);
            ensure!(is_drained, "Serving is broken: a pod of {place} was removed undrained at {moment:?}");
            removal.drained_for.inspect(|_| run.count("pods drained and removed"));
        }
        for (release, pods) in &moment.pods {
            let asked =
                user.asked.iter().filter(|((name, _), since)| name == release && **since < moment.revision);
            let step = usize::try_from(asked.map(|((_, step), _)| *step).max().unwrap_or(0))?;
            let is_bounded = *pods <= PODS[step]
                && moment.serving.get(release).is_none_or(|serving| *serving <= SERVING[step]);
            ensure!(
                is_bounded,
                "Bounded is broken: {release} of {place} was asked for step {step} at most, at {moment:?}"
            );
        }
    }
    for ((release, step), claimed_at) in &user.claims {
        let step = usize::try_from(*step)?;
        let stands = |moment: &Moment| {
            moment.pods.get(release) == Some(&PODS[step])
                && moment.serving.get(release).copied().unwrap_or(0) == SERVING[step]
        };
        let has_stood = history.iter().take_while(|moment| moment.revision < *claimed_at).any(stands);
        ensure!(has_stood, "Truthful is broken: {release} claimed step {step} before {place} stood there");
    }
    Ok(())
}

pub async fn check_quiet(fleet: &Fleet) -> Result<()> {
    let writes = fleet.writes_at_rest().await.context("cannot tell whether Quiet holds")?;
    ensure!(writes.is_empty(), "Quiet is broken: {writes:#?}");
    Ok(())
}
