//! Which clusters have to wait for their turn: under a step's `atOnce`, or a Cluster's `maxRollouts`.

use slipway_api::Step;

use crate::management::history::version::Version;
use crate::management::observe::snapshot::Snapshot;
use crate::management::observe::turns::Stage;

/// The step for which the cluster needs a turn. What goes back needs none, and neither does a replacement.
pub fn needs_turn(snapshot: &Snapshot, lead: &Version, cluster: &str) -> Option<i32> {
    let release = lead.release.filter(|_| lead.is_chosen(cluster) && !lead.placement().fills(cluster))?;
    let (strategy, target) = (&release.spec.environment.strategy, release.spec.target_step);
    let is_limited = || snapshot.max_rollouts(cluster).is_some();
    if let Some(lag) = lead.lag(cluster) {
        return lag.own_clock().map(|clock| clock.step).filter(|_| is_limited() && !lead.is_rollback());
    }
    let is_paced = || strategy.step(target).and_then(Step::at_once).is_some() && lead.covers(target, cluster);
    if lead.complete || lead.is_rollback() || !(is_paced() || is_limited()) {
        return None;
    }
    let index = lead.step_in(cluster, target).filter(|index| release.achieved_step() < Some(*index))?;
    let step = strategy.step(index)?;
    let stood_at = release.achieved_step().and_then(|it| strategy.step(lead.step_in(cluster, it)?));
    let stays = stood_at.is_some_and(|it| (it.capacity, it.traffic) == (step.capacity, step.traffic));
    // It retreats if it holds more than this step and the achieved one give. Pods alone do not tell, since a preview has more.
    let most = |of: fn(&Step) -> i32| stood_at.map_or(0, of).max(of(step));
    let retreats = lead.targets.get(cluster).is_some_and(|it| {
        it.percent() > most(|it| it.capacity.contender)
            || (it.percent() > step.capacity.contender && it.weight() > most(|it| it.traffic.contender))
    });
    (!stays && !retreats).then_some(index)
}

pub fn is_queued(snapshot: &Snapshot, lead: &Version, cluster: &str) -> bool {
    needs_turn(snapshot, lead, cluster)
        .is_some_and(|step| lead.turns.stage(cluster, step) < Some(Stage::Moving))
}

/// Whether the lead has failed under `atOnce` before it came to the clusters that this one replaces.
pub fn is_spared(lead: &Version, cluster: &str) -> bool {
    let Some(release) = lead.release.filter(|_| lead.has_failed() && !lead.complete) else { return false };
    let (target, replaced) = (release.spec.target_step, || lead.placement().replaced_by(cluster));
    release.achieved_step() < Some(target)
        && release.spec.environment.strategy.step(target).and_then(Step::at_once).is_some()
        && replaced().next().is_some()
        && replaced().all(|old| lead.turns.stage(old, target) < Some(Stage::Moving))
}
