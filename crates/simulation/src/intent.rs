//! What the users' specs ask of each cluster, worked out from the contract and apart from the planner.

use std::sync::Arc;

use slipway_api::{CapacityTarget, Meta, Record, Release, Step, annotation};
use slipway_plan::common::rollback::Rollback;

use crate::cluster::Cluster;
use crate::event::CLUSTERS;
use crate::members::MEMBERS;
use crate::mgmt::Management;
use crate::records::Lag;
use crate::template::rendering;

#[derive(Clone, Debug, PartialEq)]
pub struct Due {
    pub release: String,
    pub pods: usize,
    pub weight: usize,
    /// Of a StatefulSet.
    pub members: usize,
}

/// For one cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Intent {
    pub contender: Option<Due>,
    pub incumbent: Option<Due>,
    /// Under `maxSurge`: the incumbent's full count. The pods beyond it are the room that the walk uses.
    pub floor: Option<usize>,
}

impl Intent {
    pub fn sides(&self) -> impl Iterator<Item = &Due> {
        self.contender.iter().chain(&self.incumbent)
    }

    pub fn total_weight(&self) -> usize {
        self.sides().map(|due| due.weight).sum()
    }

    pub fn serving(&self, due: &Due) -> usize {
        let pods: usize = self.sides().map(|due| due.pods).sum();
        (pods * due.weight).div_ceil(self.total_weight().max(1)).min(due.pods)
    }
}

fn runs_in(management: &Management, release: &Release, cluster: usize) -> bool {
    management.records.of(release).is_chosen[cluster]
}

/// The step at which the cluster stands, once one of the Release's waves has come to it.
fn step_in<'a>(release: &'a Release, step: i32, cluster: &str) -> Option<&'a Step> {
    release.spec.environment.strategy.step((0..=step).rev().find(|step| is_in_wave(release, *step, cluster))?)
}

/// Whether its waves ask for all of the cluster's traffic.
pub fn asks_for_all(release: &Release, cluster: usize) -> bool {
    let step = step_in(release, release.spec.target_step, CLUSTERS[cluster]);
    let strategy = &release.spec.environment.strategy;
    strategy.steps.iter().any(|it| it.clusters.is_some()) && step.is_some_and(|it| it.traffic.incumbent == 0)
}

pub fn has_failed_a_check(release: &Release) -> bool {
    release.annotation(annotation::CLOCK).is_some_and(|clock| clock.contains("CheckFailed"))
}

/// The newest unfinished Release between the two generations that has won the cluster, by its waves or as a rollback.
fn winner(
    management: &Management,
    cluster: &Cluster,
    index: usize,
    (after, before): (Option<i64>, Option<i64>),
) -> Option<Due> {
    let (owned, application) = (management.owned(), management.application()?);
    let deleted = application.annotation_list(annotation::ACCEPTED_DELETIONS);
    let of_release = |it: &Arc<Release>| {
        let (spec, record) = (&it.spec, management.records.of(it));
        let is_rollback =
            Rollback::that_made(it).is_some() && spec.target_step == spec.environment.strategy.last_index();
        let wave = (0..=spec.target_step).rev().find(|step| is_in_wave(it, *step, cluster.name))?;
        let clock = it.annotation(annotation::CLOCK).unwrap_or_default();
        let has_failed_here = has_failed_a_check(it) && clock.contains(&format!("\"step\":{wave},"));
        let has_won = (is_rollback && record.lags[index].is_none())
            || (record.is_won[index] && asks_for_all(it, index) && !has_failed_here);
        let stands =
            !it.is_complete() && !deleted.contains(it.uid()) && !is_aborted(it) && !is_held(management, it);
        let step = step_in(it, spec.target_step, cluster.name)
            .filter(|_| has_won && stands && record.is_chosen[index])?;
        Some((it.generation(), due(it.name(), total(it), step.capacity.contender, step.traffic.contender)))
    };
    let of_remnant = |target: &Arc<CapacityTarget>| {
        let record = Record::of(&**target).filter(|it| it.won && !deleted.contains(it.uid.as_str()))?;
        let total = cluster
            .deployment(target.name())
            .filter(|_| !owned.iter().any(|it| it.name() == target.name()))?
            .chart_replicas?;
        Some((Some(record.generation.into()), due(target.name(), total, 100, 100)))
    };
    let targets = cluster.capacities.all();
    let winners = owned.iter().filter_map(of_release).chain(targets.iter().filter_map(of_remnant));
    winners.filter(|it| after < it.0 && it.0 < before).max_by_key(|it| it.0).map(|it| it.1)
}

fn due(release: &str, total: i32, percent: i32, weight: i32) -> Due {
    Due {
        release: release.into(),
        pods: usize::try_from(total * percent).unwrap_or(0).div_ceil(100),
        weight: weight.try_into().unwrap_or(0),
        members: MEMBERS * usize::try_from(percent).unwrap_or(0) / 100,
    }
}

fn total(release: &Release) -> i32 {
    rendering(release.spec.environment.values.as_ref()).0
}

/// The complete Releases, lost ones too, that are no newer than `lead`: each one's generation and name.
fn predecessors(
    management: &Management,
    clusters: &[Cluster; 3],
    lead: &Arc<Release>,
) -> Vec<(Option<i64>, String)> {
    let (owned, Some(application)) = (management.owned(), management.application()) else {
        return Vec::new();
    };
    let deleted = application.annotation_list(annotation::ACCEPTED_DELETIONS);
    let older = owned.iter().take_while(|release| !Arc::ptr_eq(release, lead));
    let mut complete: Vec<_> = older
        .filter(|release| release.is_complete() && !release.is_terminating() && !is_held(management, release))
        .map(|release| (release.generation(), release.name().to_owned()))
        .collect();
    for target in clusters.iter().flat_map(|cluster| cluster.capacities.all().to_vec()) {
        let is_remnant = !owned.iter().any(|release| release.name() == target.name());
        let record = is_remnant.then(|| Record::of(&*target)).flatten().filter(|record| {
            record.complete
                && !deleted.contains(record.uid.as_str())
                && Some(record.generation.into()) <= lead.generation()
        });
        complete.extend(record.map(|record| (Some(record.generation.into()), target.name().to_owned())));
    }
    complete
}

/// Whether the Release, or the remnant, has gone on without the cluster.
fn has_left_behind(management: &Management, clusters: &[Cluster; 3], name: &str, index: usize) -> bool {
    if let Some(release) = management.releases.find(|it| it.name() == name) {
        return management.records.of(&release).lags[index].is_some();
    }
    let record = |cluster: &Cluster| Record::of(&*cluster.capacities.find(|it| it.name() == name)?);
    clusters.iter().filter_map(record).any(|it| it.behind.contains(CLUSTERS[index]))
        && record(&clusters[index]).is_none_or(|it| !it.complete)
}

/// The newest Release that has been placed and not deleted. An abort returns to the incumbent, placed or not.
fn newest(management: &Management, clusters: &[Cluster; 3]) -> Option<Arc<Release>> {
    management.owned().into_iter().rfind(|release| {
        let is_withdrawn = (is_aborted(release) || is_held(management, release))
            && !predecessors(management, clusters, release).is_empty();
        !release.is_terminating()
            && (is_withdrawn || management.records.of(release).is_chosen.contains(&true))
    })
}

pub fn is_aborted(release: &Release) -> bool {
    release.spec.aborted && !release.is_complete()
}

/// Whether a `rollback --hold` goes back past it, to a Release that is still there or else to the one before.
pub fn is_held(management: &Management, release: &Release) -> bool {
    let owned = management.owned();
    let passes_it = |marked: &Arc<Release>| {
        let Some(hold) = Rollback::holding(marked) else { return false };
        let earlier = owned.iter().filter(|it| it.generation() < marked.generation());
        let mut sound =
            earlier.filter(|it| it.is_complete() && !it.is_terminating() && Rollback::holding(it).is_none());
        let to = sound.clone().find(|it| it.name() == hold.to).or(sound.next_back());
        to.is_some_and(|to| {
            to.generation() < release.generation() && release.generation() <= marked.generation()
        })
    };
    owned.iter().any(passes_it)
}

/// Whether its step sends traffic to no pods, which asks for nothing.
pub fn is_at_an_unsound_step(release: &Release) -> bool {
    let step = release.spec.environment.strategy.step(release.spec.target_step);
    step.is_some_and(|step| step.capacity.contender == 0 && step.traffic.contender > 0)
}

/// That one, or after its abort the incumbent.
pub fn lead(management: &Management, clusters: &[Cluster; 3]) -> Option<Arc<Release>> {
    let newest = newest(management, clusters)?;
    let is_incumbent = |it: &Arc<Release>| {
        it.is_complete()
            && !it.is_terminating()
            && it.generation() < newest.generation()
            && !is_held(management, it)
    };
    Some(
        (is_aborted(&newest) || is_held(management, &newest))
            .then(|| management.owned().into_iter().rfind(is_incumbent))
            .flatten()
            .unwrap_or(newest),
    )
}

/// Whether the step is for this one of the Release's clusters.
pub fn is_in_wave(release: &Release, step: i32, cluster: &str) -> bool {
    let strategy = &release.spec.environment.strategy;
    let is_wave =
        step < strategy.last_index() && strategy.step(step).is_some_and(|step| step.clusters.is_some());
    let entries = release.annotation_list(annotation::WAVES);
    let steps = entries.iter().find_map(|entry| entry.strip_prefix(cluster)?.strip_prefix('='));
    !is_wave || steps.is_some_and(|steps| steps.split('+').any(|it| it.parse() == Ok(step)))
}

/// `None` while there is no Release to say, as just after a rebuild.
pub fn intents(management: &Management, clusters: &[Cluster; 3]) -> Option<[Intent; 3]> {
    let owned = management.owned();
    let Some(lead) = lead(management, clusters) else {
        return owned.iter().any(|release| release.is_terminating()).then(Default::default);
    };
    // A rollout holds where it stood, also in a cluster that is added meanwhile.
    let holds = is_at_an_unsound_step(&lead) && !is_aborted(&lead);
    let strategy = &lead.spec.environment.strategy;
    let last_met = lead.achieved_step().or(lead.is_complete().then(|| strategy.last_index())).unwrap_or(-1);
    let index = if holds { last_met } else { lead.spec.target_step };
    let (target, is_last) = (strategy.step(index.max(0))?, index == strategy.last_index());

    let (predecessors, lags) = (predecessors(management, clusters, &lead), management.records.of(&lead).lags);
    let newest = newest(management, clusters)?;
    // An aborted Release leads here only if its incumbent has no Release.
    let is_withdrawn = (is_aborted(&lead) || Rollback::holding(&lead).is_some()) && !predecessors.is_empty();
    Some([0, 1, 2].map(|position| {
        let (cluster, lag) = (&clusters[position], lags[position].filter(|_| !is_withdrawn));
        let arrived =
            predecessors.iter().filter(|it| !has_left_behind(management, clusters, &it.1, position));
        let (since, incumbent) = arrived.max().cloned().unzip();
        let since = if lead.is_complete() && lag.is_none() { lead.generation() } else { since.flatten() };
        let before =
            if matches!(lag, Some(Lag::CatchingUp(_))) { lead.generation() } else { newest.generation() };
        let winner = winner(management, cluster, position, (since, before));
        if winner.is_some() && lag.is_none() && (is_withdrawn || !Arc::ptr_eq(&lead, &newest)) {
            return Intent { contender: None, incumbent: winner, floor: None };
        }
        let wave = match lag {
            None => step_in(&lead, index, cluster.name),
            Some(Lag::CatchingUp(own)) => strategy.step(own),
            Some(Lag::Skipped | Lag::WentBack) => None,
        };
        let wave = wave.filter(|_| runs_in(management, &lead, position) && !is_withdrawn);
        let gives_way = wave.is_some() || (is_last && !is_withdrawn && lag.is_none());
        let step = wave.unwrap_or(target);
        let mut floor = None;
        let incumbent = winner.as_ref().map(|it| &it.release).or(incumbent.as_ref()).and_then(|name| {
            let total = match owned.iter().find(|release| release.name() == name) {
                Some(release) => runs_in(management, release, position).then(|| total(release))?,
                None => cluster.deployment(name)?.chart_replicas?,
            };
            floor = usize::try_from(total).ok().filter(|_| strategy.max_surge.is_some() && wave.is_some());
            Some(match &winner {
                _ if gives_way => due(name, total, step.capacity.incumbent, step.traffic.incumbent),
                Some(winner) => winner.clone(),
                None => due(name, total, 100, 1),
            })
        });
        Intent {
            contender: wave
                .map(|step| due(lead.name(), total(&lead), step.capacity.contender, step.traffic.contender)),
            incumbent,
            floor,
        }
    }))
}
