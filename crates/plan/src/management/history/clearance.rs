//! How far a Release may go under approvals. It rests on seals and on the targets' records, since users can write
//! everything else on a Release.

use std::collections::BTreeSet;

use slipway_api::{Application, Approval, Gate, Meta, Record, Release, Strategy};

use crate::management::observe::snapshot::Snapshot;
use crate::management::observe::targets::Targets;
use crate::management::state::sealed::{self, Approved, Origin};

#[derive(Debug)]
pub struct Clearance {
    pub fingerprint: String,
    /// `None` if nothing shows that its environment is one that the Application has asked for.
    pub origin: Option<Origin>,
    pub approvals: Vec<Approved>,
    /// The step before the first whose own gate is shut. -1 if it may enter none.
    pub last_step: i32,
    /// The Release's clusters whose records cannot be seen, and might show more.
    pub unseen: BTreeSet<String>,
}

/// Whether any gate may stand in the Application's way.
pub fn is_guarded(snapshot: &Snapshot, application: &Application) -> bool {
    has_rules(snapshot, application)
        || snapshot.clusters.iter().any(|it| it.spec.approval.is_some())
        || snapshot.releases.iter().any(|it| it.spec.environment.strategy.has_gates())
}

/// Whether a Release with other steps than the template's could get around something.
pub fn has_rules(snapshot: &Snapshot, application: &Application) -> bool {
    let policy = &snapshot.policy;
    policy.requires_strategy || policy.strategy(&application.spec.template).map_or(true, Strategy::has_gates)
}

/// Whether two fingerprints are of one template, whatever Strategy each had a copy of.
pub fn is_same_template(one: &str, other: &str) -> bool {
    one.split('.').next() == other.split('.').next()
}

/// The targets' record, if they run. One from before there were gates is taken to be of its Release as that is now.
pub fn evidence(targets: &Targets, release: Option<(&Release, &str)>) -> Option<Record> {
    let mut record = targets.record().filter(|_| targets.were_let_in())?;
    let own = release.filter(|(release, _)| release.uid() == record.uid);
    record.fingerprint = record.fingerprint.or(own.map(|(_, fingerprint)| fingerprint.into()));
    Some(record)
}

impl Clearance {
    /// `records` are the [`evidence`] of all the Application's versions.
    pub fn of(
        snapshot: &Snapshot,
        application: &Application,
        (release, fingerprint): (&Release, String),
        records: &[Record],
    ) -> Self {
        let (key, environment) = (snapshot.policy.key.as_ref(), &release.spec.environment);
        let passed_by = |record: &Record| match record.fingerprint.as_ref()? {
            other if record.complete && is_same_template(other, &fingerprint) => Some(i32::MAX),
            other => (*other == fingerprint && record.aborted.as_ref().is_none_or(|it| it.uid != record.uid))
                .then_some(record.step.into()),
        };
        let reached = records.iter().filter_map(passed_by).max();
        let template = &application.spec.template;
        let is_asked_for = || {
            environment.same_as(template) && snapshot.policy.strategy(template) == Ok(&environment.strategy)
        };
        let found = || (reached.is_some() || is_asked_for()).then(Origin::default);
        let gated = || {
            (0..).zip(&environment.strategy.steps).filter_map(|(at, it)| Some((at, it.approval.as_ref()?)))
        };
        let passed = gated().map(|(step, _)| step).filter(|step| Some(*step) <= reached).last();
        let origin = sealed::origin(release, &fingerprint).read(key).or_else(found);
        let mut clearance = Self {
            origin: origin.map(|it| Origin { passed: it.passed.max(passed), ..it }),
            approvals: sealed::approvals(release, &fingerprint).read(key).unwrap_or_default(),
            fingerprint,
            last_step: -1,
            unseen: release
                .placed_clusters()
                .into_iter()
                .filter(|it| snapshot.is_blind(it))
                .map(Into::into)
                .collect(),
        };
        if clearance.origin.is_some() || !has_rules(snapshot, application) {
            let shut = gated().find(|(step, rule)| clearance.step_gate(*step, rule).missing > 0);
            clearance.last_step = shut.map_or(i32::MAX, |(step, _)| step - 1);
        }
        clearance
    }

    pub fn author(&self) -> Option<&str> {
        self.origin.as_ref()?.author.as_deref()
    }

    /// If the author is not known, any approver could be that person, so it takes one more.
    pub fn gate(&self, step: i32, rule: &Approval) -> Gate {
        let counts = |it: &&Approved| {
            it.step == step
                && Some(it.user.as_str()) != self.author()
                && (rule.groups.is_empty() || it.groups.iter().any(|group| rule.groups.contains(group)))
        };
        let approvers = BTreeSet::from_iter(self.approvals.iter().filter(counts).map(|it| it.user.clone()));
        let needed = rule.count.unwrap_or(1).saturating_add(self.author().is_none().into());
        Gate {
            step,
            clusters: Vec::new(),
            groups: rule.groups.clone(),
            missing: needed.saturating_sub(approvers.len().try_into().unwrap_or(0)).max(0),
            approvers: Vec::from_iter(approvers),
        }
    }

    pub fn step_gate(&self, step: i32, rule: &Approval) -> Gate {
        let gate = self.gate(step, rule);
        let is_passed = self.origin.as_ref().is_some_and(|it| it.passed >= Some(step));
        Gate { missing: if is_passed { 0 } else { gate.missing }, ..gate }
    }
}
