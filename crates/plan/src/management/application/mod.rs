//! Which Releases an Application has: new ones, aborts, trimming and teardown.

mod aborted_labels;
mod new_release;
mod status;
#[cfg(test)]
mod tests;
mod trim;

use std::sync::Arc;

use slipway_api::meta::{MAX_NAME, join, shorten};
use slipway_api::{Application, Chart, Meta, MetaMut, Release, Strategy, Write, annotation};

use self::new_release::{iteration, make_a_rollback, new_release, owner_reference};
use self::status::Obstacle;
use super::history::clearance::{has_rules, is_same_template};
use super::history::lineage::Lineage;
use super::history::ownership::{Ownership, is_orphaning, ownership};
use super::history::version::Version;
use super::observe::answers::ChartAnswers;
use super::observe::hooks;
use super::observe::snapshot::Snapshot;
use super::permit::blocks::Cover;
use super::state::sealed::{self, Origin};
use crate::Timestamp;
use crate::common::draft::Draft;
use crate::common::rollback::{Rollback, stands_for};

/// Accepted deletions that are remembered after their Release has gone, for targets that turn up late.
const REMEMBERED_DELETIONS: usize = 8;

#[derive(Debug, Default)]
pub struct Plan {
    pub application: Option<Write<Application>>,
    pub releases: Vec<Write<Release>>,
    /// Plan again once the highest version that matches this chart is known. The writes do for until then.
    pub resolve: Option<Chart>,
}

/// What the controller found out while carrying out an earlier plan.
#[derive(Debug, Default)]
pub struct Answers {
    pub versions: ChartAnswers,
    /// Why the API server refused the new Release.
    pub creation_failure: Option<String>,
}

pub fn plan(snapshot: &Snapshot, answers: &Answers, now: Timestamp) -> Plan {
    let Some(application) = &snapshot.application else { return Plan::default() };
    let lineage = Lineage::of(snapshot, application);
    if application.is_terminating() {
        return teardown(snapshot, &lineage);
    }
    let history = History { snapshot, lineage: &lineage, answers, application };
    let mut next = Draft::of(application);
    next.add_finalizer();
    let mut plan = Plan::default();
    let obstacle = history.advance(&mut next, &mut plan).err();

    // A version that `mgmt` has resolved is still its author's.
    if let Some(key) =
        snapshot.policy.key.as_ref().filter(|_| next.spec.template != application.spec.template)
        && let Some(author) = sealed::author(application).read(Some(key))
    {
        let slot = sealed::author(&next);
        next.annotate(slot.key, slot.seal(key, &author));
    }
    if let Some(write) = next.finish() {
        // The Application is written first, and the rest is decided again on what was written.
        return Plan { application: Some(write), ..Plan::default() };
    }
    let creating = plan.releases.iter().any(|write| matches!(write, Write::Create(_)));
    if !creating && !snapshot.is_lagging() {
        plan.application = status::write(snapshot, &lineage, obstacle, now);
    }
    plan
}

fn teardown(snapshot: &Snapshot, lineage: &Lineage) -> Plan {
    let application = lineage.application;
    let mut plan = Plan::default();
    if application.has_finalizer("orphan") {
        return plan;
    }
    let owned =
        snapshot.releases.iter().filter(|release| ownership(release, Some(application)) == Ownership::Ours);
    plan.releases
        .extend(owned.clone().filter(|release| !release.is_terminating()).cloned().map(Write::Delete));
    let workloads_settled =
        is_orphaning(snapshot, application) || (lineage.versions.is_empty() && !snapshot.is_pending());
    if owned.count() == 0 && workloads_settled {
        plan.application = Write::update(application, MetaMut::remove_finalizer);
    }
    plan
}

struct History<'a> {
    snapshot: &'a Snapshot,
    lineage: &'a Lineage<'a>,
    answers: &'a Answers,
    application: &'a Arc<Application>,
}

impl History<'_> {
    fn advance(&self, next: &mut Draft<Application>, plan: &mut Plan) -> Result<(), Obstacle> {
        if self.snapshot.api_removed {
            return Ok(());
        }
        self.claim_releases(plan)?;
        if let Some((version, _)) = self
            .lineage
            .releases()
            .find(|(_, release)| release.generation().is_none() && !release.is_terminating())
        {
            return Err(Obstacle::Waiting(format!(
                "the place of Release {} in the history is not known",
                version.name
            )));
        }
        let contender = self.contender();
        let is_current = contender.is_some_and(|(_, release)| stands_for(release, &next.spec.template));
        if is_current || self.rollback().is_none() {
            end_rollback_request(next);
        }
        if Cover::of(&**self.application, &self.snapshot.blocks).is_blocked() {
            return if is_current { Ok(()) } else { Err(Obstacle::Blocked) };
        }
        // A deletion may be an abort. All else can wait for a watch to catch up.
        if self.accept_deletions(next) || self.snapshot.is_lagging() {
            return Ok(());
        }
        let newest = self
            .lineage
            .releases()
            .rfind(|(version, _)| !version.deleted)
            .map(|(version, _)| version.generation);
        let ahead = self.lineage.remnant_ahead_of(newest);
        let Some((index, release)) = contender.filter(|_| is_current) else {
            let contender = contender.filter(|_| ahead.is_none());
            if let Some(needless) = contender.and_then(|it| trim::needless(self.snapshot, self.lineage, it.0))
            {
                plan.releases.push(Write::Delete(needless.clone()));
                return Err(Obstacle::Waiting(format!("Release {} is being deleted", needless.name())));
            }
            return self.create(ahead, next, plan);
        };
        let version = &self.lineage.versions[index];
        if ahead.is_none() && self.can_never_start(version, release) {
            return self.create(None, next, plan);
        }
        if let Some(ahead) = ahead {
            // A Release that has not begun can follow the remnant. Any other would resume out of turn.
            let has_begun = version.complete || release.spec.target_step > 0;
            if has_begun || ahead.hash.as_deref() == Some(&next.spec.template.hash()) {
                return self.create(Some(ahead), next, plan);
            }
        }
        // After the next rebuild, only the generations would tell their order.
        let is_tied = self.lineage.versions.iter().any(|other| {
            other.name != version.name
                && other.generation == version.generation
                && (other.release.is_some() || !other.deleted)
        });
        if ahead.is_some() || is_tied {
            plan.releases.extend(Write::update(release, |release| {
                release.annotate(annotation::GENERATION, self.next_generation())
            }));
            return Ok(());
        }
        if !status::has_broken_generation(next) {
            next.annotate(annotation::HIGHEST_GENERATION, version.generation);
        }
        aborted_labels::forget_those_of(release, next);
        if !is_resolved(next) {
            note_resolution(next.edit(), release.spec.environment.chart.version.clone());
        }
        plan.releases.extend(trim::surplus(self.snapshot, self.lineage, index).cloned().map(Write::Delete));
        Ok(())
    }

    /// Nothing vouches for its steps, as after a restore across an edit of its Strategy, and it has run nowhere.
    fn can_never_start(&self, version: &Version, release: &Release) -> bool {
        version.clearance.as_ref().is_some_and(|it| it.origin.is_none() && it.unseen.is_empty())
            && has_rules(self.snapshot, self.application)
            && (version.state.uid == release.uid() && version.state.unrecovered.is_empty())
            && !(version.has_run || version.is_aborted())
    }

    /// The newest Release that is not being deleted, with its place in the lineage.
    fn contender(&self) -> Option<(usize, &Arc<Release>)> {
        let mut versions = self.lineage.versions.iter().enumerate().rev();
        versions.find_map(|(index, version)| {
            Some((index, version.release.filter(|release| !release.is_terminating())?))
        })
    }

    /// The rollback that gave the Application its template, with the Release that it names.
    fn rollback(&self) -> Option<(Rollback, &Release)> {
        let rollback = Rollback::requested_on(&**self.application)?;
        let (_, model) = self.lineage.releases().find(|(version, _)| version.name == rollback.to)?;
        model.spec.environment.same_as(&self.application.spec.template).then_some((rollback, model))
    }

    /// Adopts the Releases that have no owner. One with a stale owner is never relinked: the garbage
    /// collector may already be deleting it, and that deletion would then count as an abort.
    fn claim_releases(&self, plan: &mut Plan) -> Result<(), Obstacle> {
        let mut unclaimed = Ok(());
        for release in &self.snapshot.releases {
            let message = match ownership(release, Some(self.application)) {
                Ownership::Ours => continue,
                Ownership::Foreign => {
                    "belongs to an earlier Application of this name; waiting for the garbage collector to remove it"
                }
                Ownership::Nobody if release.is_terminating() => "has no owner and is being deleted",
                Ownership::Nobody => {
                    let owner = owner_reference(self.application);
                    plan.releases.extend(Write::update(release, |release| {
                        release.metadata.owner_references.get_or_insert_default().push(owner)
                    }));
                    "is being adopted"
                }
            };
            unclaimed = Err(Obstacle::Waiting(format!("Release {} {message}", release.name())));
        }
        unclaimed
    }

    /// Records which deletions count, and reverts the template in the same write. That write succeeds
    /// only while the Application is alive and unchanged, which no cache can vouch for.
    fn accept_deletions(&self, next: &mut Draft<Application>) -> bool {
        let terminating = self.lineage.releases().filter(|(_, release)| release.is_terminating());
        let fresh: Vec<_> = terminating.clone().filter(|(version, _)| !version.deleted).collect();
        if fresh.is_empty() {
            return false;
        }
        let current: Vec<_> = terminating.map(|(_, release)| release.uid()).collect();
        let earlier =
            self.application.annotation(annotation::ACCEPTED_DELETIONS).unwrap_or_default().split(',');
        let earlier =
            earlier.filter(|uid| !uid.is_empty() && !current.contains(uid)).take(REMEMBERED_DELETIONS);
        next.annotate(
            annotation::ACCEPTED_DELETIONS,
            current.iter().copied().chain(earlier).collect::<Vec<_>>().join(","),
        );

        if let Some((index, remaining)) = self.contender() {
            let generation = self.lineage.versions[index].generation;
            let mut aborted = fresh.iter().filter(|(version, _)| version.generation >= generation);
            if let Some((_, aborted)) =
                aborted.find(|(_, it)| it.spec.environment.same_as(&next.spec.template))
            {
                aborted_labels::note(next, aborted, remaining);
                next.edit().spec.template = remaining.spec.environment.as_template();
                note_resolution(next.edit(), remaining.spec.environment.chart.version.clone());
                next.annotate(annotation::HIGHEST_GENERATION, generation.max(0));
            }
        }
        true
    }

    fn create(
        &self,
        ahead: Option<&Version>,
        next: &mut Draft<Application>,
        plan: &mut Plan,
    ) -> Result<(), Obstacle> {
        let hash = next.spec.template.hash();
        // Under another name, a hook that runs once would run again.
        let has_begun_a_hook = |it: &&Version| {
            it.release.is_none() && !it.deleted && it.targets.values().any(|it| hooks::has_begun(it))
        };
        let newest = self.lineage.versions.last().filter(has_begun_a_hook);
        let taken_over =
            ahead.into_iter().chain(newest).find(|remnant| remnant.hash.as_deref() == Some(&hash));
        if self.contender().is_none() {
            let same = |release: &Release| release.spec.environment.same_as(&next.spec.template);
            // It goes only once its members have moved, and an unproven remnant may never take them.
            let is_unproven = |it: &Version| it.release.is_none() && !it.complete && !it.deleted;
            if let Some((_, release)) = self.lineage.releases().find(|(_, release)| same(release))
                && !self.lineage.versions.iter().any(|it| is_unproven(it) && it.is_stateful())
            {
                return Err(Obstacle::Waiting(format!(
                    "Release {} is made again once it has gone",
                    release.name()
                )));
            }
            if self.snapshot.is_pending() {
                return Err(Obstacle::Waiting(
                    "waiting for every cluster to show what already runs there".into(),
                ));
            }
        }
        let strategy = self.strategy(taken_over.is_some()).map_err(Obstacle::NoStrategy)?;
        // What runs, or has run, needs no repository.
        if taken_over.is_none() && self.rollback().is_none() && !is_resolved(next) {
            match self.answers.versions.get(&next.spec.template.chart) {
                None => {
                    plan.resolve = Some(next.spec.template.chart.clone());
                    return Err(Obstacle::Waiting(
                        "waiting for the chart's repository to list its versions".into(),
                    ));
                }
                Some(Ok(version)) => note_resolution(next.edit(), version.clone()),
                Some(Err(failure)) => return Err(Obstacle::Unresolved(failure.message.clone())),
            }
            return Ok(());
        }
        if let Some(failure) = &self.answers.creation_failure {
            return Err(Obstacle::Refused(failure.clone()));
        }
        // After a rebuild, what is seen only where it has been emptied may run under that name in a blind cluster.
        let is_rebuilt = ahead.is_none() && self.lineage.releases().next().is_none();
        let is_blind = self.snapshot.views.values().any(|it| it.targets().is_err());
        let has_its_name = |it: &&Version| it.deleted || !(is_rebuilt && is_blind);
        let same_hash =
            self.lineage.versions.iter().filter(|it| it.hash.as_deref() == Some(&hash)).filter(has_its_name);
        let (name, generation) = match taken_over {
            Some(remnant) if remnant.generation >= 0 => (remnant.name.to_owned(), remnant.generation),
            Some(remnant) => (remnant.name.to_owned(), self.next_generation()),
            None => {
                let iteration = same_hash
                    .filter_map(|version| iteration(&version.name))
                    .max()
                    .map_or(0, |highest| highest + 1);
                // The name is also a label's value.
                let end = format!("-{hash}-{iteration}");
                (shorten(next.name(), MAX_NAME - end.len()) + &end, self.next_generation())
            }
        };
        let mut release = new_release(next, &name, &hash, generation);
        release.spec.environment.strategy = strategy.clone();
        if let Some(key) = &self.snapshot.policy.key {
            let origin = Origin { author: sealed::author(self.application).read(Some(key)), passed: None };
            let slot = sealed::origin(&release, &release.spec.environment.fingerprint());
            release.annotate(slot.key, slot.seal(key, &origin));
        }
        if let Some((rollback, model)) = self.rollback() {
            make_a_rollback(&mut release, &rollback, model);
        }
        plan.releases.push(Write::Create(release));
        Ok(())
    }

    /// What runs already is taken over with its own steps, and a rollback waits for no Strategy.
    fn strategy(&self, takes_over: bool) -> Result<&Strategy, String> {
        let template = &self.application.spec.template;
        self.snapshot.policy.strategy(template).or_else(|refusal| {
            let fingerprint = template.fingerprint();
            let mut targets = self.lineage.versions.iter().flat_map(|it| it.targets.values());
            let has_completed = targets.any(|it| {
                it.record().is_some_and(|it| {
                    it.complete && it.fingerprint.is_some_and(|it| is_same_template(&it, &fingerprint))
                })
            });
            let mut models =
                self.lineage.releases().map(|(_, it)| &it.spec.environment).filter(|it| it.same_as(template));
            match models.next_back() {
                _ if template.strategy_ref.is_none() && (has_completed || takes_over) => {
                    Ok(&template.strategy)
                }
                Some(model) if has_completed => Ok(&model.strategy),
                _ => Err(refusal),
            }
        })
    }

    fn next_generation(&self) -> i64 {
        self.lineage.versions.last().map_or(0, |newest| newest.generation + 1).min(u32::MAX.into())
    }
}

/// The blocks that it has overridden hold again for what follows.
fn end_rollback_request(next: &mut Draft<Application>) {
    if let Some(request) = Rollback::requested_on(&**next).filter(|it| !it.overrides.is_empty()) {
        let all = next.annotation_list(annotation::BLOCK_OVERRIDE);
        let lasting = join(all.into_iter().filter(|name| request.overrides.iter().all(|it| it != name)));
        next.annotate(annotation::BLOCK_OVERRIDE, lasting);
    }
    next.remove_annotation(annotation::ROLLBACK_REQUEST);
}

fn is_resolved(application: &Application) -> bool {
    let chart = &application.spec.template.chart;
    application.annotation(annotation::CHART_NAME) == Some(&chart.name)
        && application.annotation(annotation::CHART_VERSION_RESOLVED) == Some(&chart.version)
}

fn note_resolution(application: &mut Application, version: String) {
    let chart = &mut application.spec.template.chart;
    let (name, raw) = (chart.name.clone(), std::mem::replace(&mut chart.version, version.clone()));
    application.annotate(annotation::CHART_NAME, name);
    application.annotate(annotation::CHART_VERSION_RAW, raw);
    application.annotate(annotation::CHART_VERSION_RESOLVED, version);
}
