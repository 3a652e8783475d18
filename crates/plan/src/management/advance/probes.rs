//! The checks of the lead's step: which are due, and how they stand.
//!
//! An answer goes into the Release's status first, and only what is stored there decides anything.

use slipway_api::{Check, CheckStatus, Meta, Release, Verdict};

use super::checks::{self, Query, TIMEOUT};
use crate::Timestamp;
use crate::common::time::after;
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
        format!("the check {:?} in {}", self.check.name, self.status.cluster)
    }

    fn due(&self) -> Timestamp {
        self.status.time.as_ref().map_or(Timestamp::MIN, |time| after(time.0, checks::interval(self.check)))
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
        let stored =
            self.all.iter().find(|it| it.status.result != Verdict::Pass || after(it.due(), TIMEOUT) < now);
        stored.or_else(|| Some(self.all.iter().zip(next).find(|(_, next)| next.result != Verdict::Pass)?.0))
    }

    /// Since when, and what to say of it.
    pub fn longest_without_data(&self) -> Option<(Timestamp, String)> {
        let waits = self.all.iter().filter_map(|it| Some((it.status.waiting_since.as_ref()?.0, it)));
        let (since, probe) = waits.min_by_key(|(since, _)| *since)?;
        Some((since, format!("{} has no data: {}", probe.title(), probe.status.message)))
    }

    /// Returns the next status, the queries that are due, and when the next one will be.
    pub fn measure(
        &self,
        rollout: &Rollout,
        now: Timestamp,
    ) -> (Vec<CheckStatus>, Vec<Query>, Option<Timestamp>) {
        let (mut statuses, mut queries) = (Vec::new(), Vec::new());
        for probe @ Probe { check, status } in &self.all {
            let ticket = Ticket {
                release: self.release.uid().into(),
                visit: status.visit,
                cluster: status.cluster.clone(),
                check: check.name.clone(),
                number: status.measurements.saturating_add(1),
            };
            match rollout.snapshot.measurements.iter().find(|it| it.ticket == ticket) {
                Some(answer) => statuses.push(checks::count(check, status.clone(), answer)),
                None => {
                    statuses.push(status.clone());
                    let text = (probe.due() <= now).then(|| self.text(rollout, probe)).flatten();
                    queries.extend(text.map(|text| Query { ticket, text }));
                }
            }
        }
        (statuses, queries, self.all.iter().map(Probe::due).filter(|due| *due > now).min())
    }

    /// `None` while the cluster's pods are not known, or are yet to come.
    fn text(&self, rollout: &Rollout, probe: &Probe) -> Option<String> {
        let cluster = probe.status.cluster.as_str();
        let targets = self
            .lead
            .targets
            .get(cluster)
            .filter(|it| it.capacity.as_ref().is_some_and(|it| it.status.is_some()));
        let pods = checks::pod_pattern(targets.filter(|_| !self.lead.placement().fills(cluster))?);
        let variables = [
            ("release", self.lead.name.as_str()),
            (
                "incumbent",
                rollout.cluster(cluster)?.incumbent.map_or("", |it| &rollout.lineage.versions[it].name),
            ),
            ("pods", &pods),
            ("app", rollout.lineage.application.name()),
            ("namespace", self.release.ns()),
            ("cluster", cluster),
        ];
        Some(checks::fill(&probe.check.query, &variables))
    }
}
