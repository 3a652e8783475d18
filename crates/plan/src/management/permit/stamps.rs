//! What the mutating webhook writes on a person's change: who made it, as the API server names them.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use serde_json::json;
use slipway_api::meta::join;
use slipway_api::{Application, JournalEntry, Meta, MetaMut, Release, annotation};

use super::admission::gates;
use crate::Timestamp;
use crate::common::rollback::Rollback;
use crate::management::history::clearance::Clearance;
use crate::management::observe::seal::Key;
use crate::management::observe::snapshot::Snapshot;
use crate::management::state::lag::Lag;
use crate::management::state::sealed::{self, Approved};
use crate::management::state::stored;

/// The journal takes each act within a moment. These few are for when it cannot.
const KEPT_ACTS: usize = 8;
const MAX_REASON: usize = 500;

pub struct Actor<'a> {
    pub user: &'a str,
    pub groups: &'a [String],
    pub key: &'a Key,
    pub now: Timestamp,
}

fn act(event: &str, message: impl Into<String>) -> JournalEntry {
    JournalEntry { event: event.into(), message: message.into(), ..JournalEntry::default() }
}

/// Takes a request off the object. One that was there before is someone else's, from when the webhook was down.
fn take<K: Resource>(old: Option<&K>, new: &mut K, key: &str) -> Option<String> {
    let text = new.meta_mut().annotations.as_mut()?.remove(key)?;
    Some(text).filter(|it| old.and_then(|old| old.annotation(key)) != Some(it))
}

fn keep<K: Resource>(old: Option<&K>, new: &mut K, key: &str) {
    match old.and_then(|it| it.annotation(key)) {
        Some(text) => new.annotate(key, text),
        None => new.meta_mut().annotations.iter_mut().for_each(|all| _ = all.remove(key)),
    }
}

fn added<K: Resource>(old: Option<&K>, new: &K, key: &str) -> Option<String> {
    let before = old.map(|it| it.annotation_list(key)).unwrap_or_default();
    Some(join(new.annotation_list(key).into_iter().filter(|it| !before.contains(it))))
        .filter(|it| !it.is_empty())
}

impl Actor<'_> {
    fn sign<K: Resource>(&self, old: Option<&K>, new: &mut K, mut acts: Vec<JournalEntry>) {
        let overridden = added(old, new, annotation::BLOCK_OVERRIDE);
        acts.extend(overridden.map(|blocks| act("override", format!("overrode the rollout block {blocks}"))));
        let reason = take(old, new, annotation::REASON).map(|it| format!("{:.MAX_REASON$}", it.trim()));
        keep(old, new, annotation::ACTS);
        if acts.is_empty() {
            return;
        }
        let slot = sealed::acts(new);
        let mut all = slot.read(Some(self.key)).unwrap_or_default();
        for act in acts {
            let id = all.last().map_or(0, |it| it.id + 1).max(self.now.as_millisecond());
            let (time, reason) = (Some(Time(self.now)), reason.clone().unwrap_or_default());
            all.push(JournalEntry { id, time, user: self.user.into(), reason, ..act });
        }
        all.drain(..all.len().saturating_sub(KEPT_ACTS));
        new.annotate(slot.key, slot.seal(self.key, &all));
    }

    pub fn stamp_application(&self, old: Option<&Application>, new: &mut Application) {
        keep(old, new, annotation::AUTHOR);
        let change =
            old.map_or(Some(act("create", "created the Application")), |old| change_of_template(old, new));
        let author = match old {
            Some(old) if change.is_none() => sealed::author(old).read(Some(self.key)),
            _ => Some(self.user.into()),
        };
        if let Some(author) = author {
            let slot = sealed::author(new);
            new.annotate(slot.key, slot.seal(self.key, &author));
        }
        self.sign(old, new, Vec::from_iter(change));
    }

    /// The snapshot has the Release as it was. An error refuses the change.
    pub fn stamp_release(&self, snapshot: &Snapshot, new: &mut Release) -> Result<(), String> {
        let Some(old) = snapshot.releases.first().map(|it| &**it) else { return Ok(()) };
        for key in [annotation::ORIGIN, annotation::APPROVALS] {
            if new.annotation(key).is_some_and(|it| Some(it) != old.annotation(key)) {
                return Err(format!("only mgmt writes the annotation {key}; to approve, use `mgmt approve`"));
            }
            keep(Some(old), new, key);
        }
        let mut acts = changes_of_release(old, new);
        if let Some(request) = take(Some(old), new, annotation::APPROVE) {
            acts.push(self.approve(snapshot, old, new, &request)?);
        }
        self.sign(Some(old), new, acts);
        Ok(())
    }

    fn approve(
        &self,
        snapshot: &Snapshot,
        old: &Release,
        new: &mut Release,
        request: &str,
    ) -> Result<JournalEntry, String> {
        let (name, user) = (old.name(), self.user);
        let number = request.split('@').next().and_then(|it| it.trim().parse::<i32>().ok());
        let mut shut = gates(snapshot);
        shut.retain(|it| Some(it.step) == number && it.missing > 0);
        let Some((step, application)) = shut.first().map(|it| it.step).zip(snapshot.application.as_ref())
        else {
            return Err(format!(
                "Release {name} needs no approval for the step {request:?}; `status` shows its gates"
            ));
        };
        let clearance = Clearance::of(snapshot, application, (old, old.spec.environment.fingerprint()), &[]);
        if clearance.author() == Some(user) {
            return Err(format!("{user} changed the template, so someone else has to approve it"));
        }
        let named = BTreeSet::from_iter(shut.iter().flat_map(|it| it.groups.clone()));
        let groups = Vec::from_iter(self.groups.iter().filter(|it| named.contains(*it)).cloned());
        let is_new = shut.iter().all(|gate| gate.approvers.iter().all(|it| it != user));
        shut.retain(|gate| gate.approvers.iter().all(|it| it != user));
        if !shut.iter().any(|gate| gate.groups.is_empty() || gate.groups.iter().any(|it| groups.contains(it)))
        {
            return Err(match is_new {
                true => format!(
                    "{user} is not in the group {}, so someone who is has to approve",
                    Vec::from_iter(named).join(" or ")
                ),
                false => format!("{user} has approved that step already, and it takes another person"),
            });
        }
        let (slot, mut approvals) = (sealed::approvals(old, &clearance.fingerprint), clearance.approvals);
        approvals.push(Approved { step, user: user.into(), groups });
        new.annotate(slot.key, slot.seal(self.key, &approvals));
        Ok(at_step(old, step, act("approve", "approved the step")))
    }
}

fn change_of_template(old: &Application, new: &Application) -> Option<JournalEntry> {
    let (before, mut after) = (&old.spec.template, new.spec.template.clone());
    // A Git tool writes a range back each time that it has been resolved.
    if old.annotation(annotation::CHART_VERSION_RAW) == Some(&after.chart.version) {
        after.chart.version.clone_from(&before.chart.version);
    }
    if after.same_as(before) {
        return None;
    }
    if let Some(rollback) =
        Rollback::requested_on(new).filter(|it| Some(it) != Rollback::requested_on(old).as_ref())
    {
        return Some(act("rollback", format!("rolled back to {}", rollback.to)));
    }
    let [before, after] = [before, &after].map(|it| json!(it));
    let fields = [&before, &after].into_iter().filter_map(|it| it.as_object()).flat_map(|it| it.keys());
    Some(act("edit", format!("changed the template's {}", join(fields.filter(|it| before[it] != after[it])))))
}

fn at_step(release: &Release, step: i32, act: JournalEntry) -> JournalEntry {
    let step = release.spec.environment.strategy.step(step).map(|it| it.name.clone());
    JournalEntry { step: step.unwrap_or_default(), ..act }
}

fn changes_of_release(old: &Release, new: &Release) -> Vec<JournalEntry> {
    let failures = |release: &Release| {
        let (state, _) = stored::read(release);
        state.behind.values().filter(|it| matches!(it, Lag::WentBack(_))).count()
            + state.clock.iter().filter(|it| it.failure.is_some()).count()
    };
    let hold = Rollback::holding(new).filter(|it| Some(it) != Rollback::holding(old).as_ref());
    let (from, to) = (old.spec.target_step, new.spec.target_step);
    let step = match hold {
        Some(hold) if !hold.retried => {
            Some(act("rollback", format!("rolled back to {}, to hold there", hold.to)))
        }
        _ if new.spec.aborted && !old.spec.aborted => {
            Some(at_step(old, from, act("abort", "aborted the rollout")))
        }
        _ if hold.is_some() || new.spec.aborted != old.spec.aborted || failures(new) < failures(old) => {
            Some(at_step(new, to, act("retry", "tried again")))
        }
        _ => (from != to).then(|| {
            at_step(
                new,
                to,
                act("promote", if to > from { "went on to the step" } else { "went back to the step" }),
            )
        }),
    };
    let lists = [
        ("skip", "went on without the cluster", added(Some(old), new, annotation::SKIP)),
        ("skip", "let the cluster catch up", added(Some(new), old, annotation::SKIP)),
        ("place", "added the cluster", added(Some(old), new, annotation::CLUSTERS)),
        ("place", "took the cluster away", added(Some(new), old, annotation::CLUSTERS)),
    ];
    let by_cluster = lists
        .into_iter()
        .filter_map(|(event, what, it)| Some(JournalEntry { cluster: it?, ..act(event, what) }));
    step.into_iter().chain(by_cluster).collect()
}
