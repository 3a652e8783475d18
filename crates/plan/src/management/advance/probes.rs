//! The checks of the lead's step: which are due, and how they stand.
//!
//! An answer goes into the Release's status first, and only what is stored there decides anything.

use std::collections::BTreeMap;

use slipway_api::{Check, CheckStatus, Meta, Release, Verdict};

use super::checks::comparison::{self, Entry};
use super::checks::questions::{Query, TIMEOUT, interval};
use super::checks::{bounds, test_runs};
use crate::Timestamp;
use crate::common::time::after;
use crate::management::gates::testing;
use crate::management::goals::roles::Rollout;
use crate::management::history::version::Version;
use crate::management::observe::answers::Ticket;
use crate::management::state::clock::{CHECK_FAILED, Clock, Failure};

/// One check in one cluster.
pub(super) struct Probe<'a> {
    check: &'a Check,
    pub status: CheckStatus,
}

pub(super) struct Probes<'a> {
    lead: &'a Version<'a>,
    release: &'a Release,
    pub all: Vec<Probe<'a>>,
}

impl Probe<'_> {
    pub fn title(&self) -> String {
        self.status.title()
    }

    /// `None` for a test that is running, or has passed.
    fn due(&self) -> Option<Timestamp> {
        let Self { check, status } = self;
        let rests = check.is_test() && (status.run.is_some() || status.result == Verdict::Pass);
        (!rests).then(|| status.time.as_ref().map_or(Timestamp::MIN, |time| after(time.0, interval(check))))
    }
}

impl<'a> Probes<'a> {
    /// For the clock's visit to its step.
    pub fn of(
        lead: &'a Version<'a>,
        release: &'a Release,
        checks: &'a [Check],
        &Clock { step: index, visit, .. }: &Clock,
        clusters: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let probe = |cluster: &str, check: &'a Check| {
            let stored = release
                .checks()
                .iter()
                .find(|it| (it.visit, &*it.cluster, &it.name) == (visit, cluster, &check.name));
            let new = || CheckStatus {
                name: check.name.clone(),
                cluster: cluster.into(),
                step: index,
                visit,
                ..Default::default()
            };
            Probe { check, status: stored.cloned().unwrap_or_else(new) }
        };
        let all = clusters
            .into_iter()
            .flat_map(|cluster| checks.iter().map(move |check| probe(cluster, check)))
            .collect();
        Self { lead, release, all }
    }

    pub fn failure(&self) -> Option<Failure> {
        let failed = self.all.iter().find(|it| it.status.failures > it.check.failure_limit.unwrap_or(0))?;
        Some(Failure {
            reason: CHECK_FAILED.into(),
            message: format!("{} failed: {}", failed.title(), failed.status.message),
        })
    }

    /// One whose latest measurement is no pass, or is too old to count, as after an outage of ours.
    /// An answer among `next` that is no pass counts before it is stored.
    pub fn unpassed(&self, next: &[CheckStatus], now: Timestamp) -> Option<&Probe<'a>> {
        let is_old = |probe: &Probe| probe.due().is_some_and(|due| after(due, TIMEOUT) < now);
        let stored = self.all.iter().find(|it| it.status.result != Verdict::Pass || is_old(it));
        stored.or_else(|| Some(self.all.iter().zip(next).find(|(_, next)| next.result != Verdict::Pass)?.0))
    }

    /// Since when, and what to say of it.
    pub fn longest_without_data(&self) -> Option<(Timestamp, String)> {
        let waits = self.all.iter().filter_map(|it| Some((it.status.waiting_since.as_ref()?.0, it)));
        let (since, probe) = waits.min_by_key(|(since, _)| *since)?;
        let lack = if probe.check.is_test() || probe.status.speaks_for_all() { "verdict" } else { "data" };
        Some((since, format!("{} has no {lack}: {}", probe.title(), probe.status.message)))
    }

    /// Returns the next status, the queries that are due, and when the next one will be.
    pub fn measure(
        &self,
        rollout: &Rollout,
        now: Timestamp,
    ) -> (Vec<CheckStatus>, Vec<Query>, Option<Timestamp>) {
        let mut statuses = Vec::from_iter(self.all.iter().map(|it| it.status.clone()));
        let (mut queries, mut comparisons) = (Vec::new(), BTreeMap::new());
        for (probe, status) in self.all.iter().zip(&mut statuses) {
            let (check, cluster, ticket) = (probe.check, &*probe.status.cluster, self.ticket(probe));
            let measured = rollout.snapshot.measurements.iter().find(|it| it.ticket == ticket);
            let is_due = measured.is_none() && probe.due().is_some_and(|due| due <= now);
            match is_due.then(|| testing::scope(rollout, cluster)).flatten() {
                Some(scope) if scope.contender.pods.is_empty() => {}
                Some(_) if check.is_test() => test_runs::start(status, now),
                Some(_) if check.compare.is_some() && !is_shared_with_an_incumbent(rollout, cluster) => {
                    comparison::pass_alone(status, now);
                }
                Some(scope) if check.compare.is_some() && scope.incumbent.pods.is_empty() => {}
                Some(scope) => queries.push(Query { ticket, question: scope.question(check) }),
                None => {}
            }
            if let Some(compare) = &check.compare {
                let entry = Entry { status, news: measured.map(|it| (&it.answer, it.time)) };
                comparisons.entry(&check.name).or_insert((check, compare, Vec::new())).2.push(entry);
            } else if let Some(measured) = measured {
                bounds::count(check, status, &measured.answer, measured.time);
            } else if let Some(target) =
                self.lead.targets.get(cluster).and_then(|it| it.installation.as_ref())
            {
                test_runs::follow(check, status, target, now);
            }
        }
        for (check, compare, mut entries) in comparisons.into_values() {
            comparison::count(check, compare, &mut entries, self.lead.placement().chosen().count());
        }
        (statuses, queries, self.all.iter().filter_map(Probe::due).filter(|due| *due > now).min())
    }

    fn ticket(&self, Probe { status, .. }: &Probe) -> Ticket {
        Ticket {
            release: self.release.uid().into(),
            visit: status.visit,
            cluster: status.cluster.clone(),
            check: status.name.clone(),
            number: status.measurements.saturating_add(1),
        }
    }
}

fn is_shared_with_an_incumbent(rollout: &Rollout, cluster: &str) -> bool {
    rollout.cluster(cluster).and_then(|it| it.staying(it.incumbent)).is_some_and(|it| it.goal.weight > 0)
}
