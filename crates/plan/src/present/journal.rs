//! What goes into an Application's journal. It is worked out from what is true of its objects and has not been
//! entered yet, so no restart loses an entry.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use slipway_api::condition::kind;
use slipway_api::meta::join;
use slipway_api::{
    Application, Conditions, JournalEntry, JournalSpec, Meta, Pace, Release, Truth, annotation,
};
use xxhash_rust::xxh64::xxh64;

use super::notices;
use super::summary::step_of_abort;
use crate::Timestamp;
use crate::common::time::after;
use crate::management::observe::seal::Key;
use crate::management::permit::blocks::OVERRIDDEN_REASON;
use crate::management::state::sealed;

pub const MAX_ENTRIES: usize = 200;
/// How long `started` waits for an agent to name the images.
pub const PATIENCE: Duration = Duration::from_secs(10);
const MAX_MESSAGE: usize = 600;

/// What was true of one object at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    key: String,
    /// Each with what tells it from the others. Its text may change.
    facts: Vec<(String, JournalEntry)>,
    /// When it was made, or 1970 if it has come back by a restore or a rebuild.
    since: Timestamp,
}

/// What the journal needs besides the objects.
pub struct Setting<'a> {
    pub key: Option<&'a Key>,
    /// What a Release did before there were journals is no news.
    pub since: Timestamp,
    /// The namespaces whose receivers hear of this Application.
    pub receivers: Vec<String>,
    pub now: Timestamp,
}

/// Whether it is placed, and `started` still waits for its images.
pub fn awaits_images(release: &Release, now: Timestamp) -> bool {
    let conditions = release.conditions();
    let chosen = conditions.find(kind::CLUSTERS_CHOSEN).filter(|it| it.is_true());
    chosen.and_then(|it| it.last_transition_time.as_ref()).is_some_and(|it| now < after(it.0, PATIENCE))
        && release.status.iter().all(|it| it.images.is_empty() && it.achieved_step.is_none())
        && !conditions.holds(kind::STALLED)
}

impl Sighting {
    /// `None` until `mgmt` has given it a status.
    pub fn of(release: &Release, now: Timestamp) -> Option<Self> {
        let status = release.status.as_ref().filter(|it| it.observed_generation.is_some())?;
        let created = release.metadata.creation_timestamp.as_ref().map_or(now, |it| it.0);
        let mut times = status.conditions.iter().filter_map(|it| it.last_transition_time.as_ref());
        // Two clocks date these, and may differ by a little.
        let is_restored = times.any(|it| after(it.0, PATIENCE) < created);
        let has_come_back = is_restored || release.annotation(annotation::RESUMED).is_some();
        let mut facts = facts(release, now);
        for (_, entry) in &mut facts {
            (entry.release, entry.time) = (release.name().into(), Some(Time(now)));
            entry.images.clone_from(&status.images);
            entry.message = format!("{:.MAX_MESSAGE$}", entry.message);
        }
        Some(Self {
            key: release.name().into(),
            facts,
            since: if has_come_back { Timestamp::UNIX_EPOCH } else { created },
        })
    }

    fn of_acts(object: &impl Meta, release: &str, key: Option<&Key>) -> Self {
        let acts = sealed::acts(object).read(key).unwrap_or_default().into_iter();
        let facts =
            acts.map(|it| (it.id.to_string(), JournalEntry { release: release.into(), ..it })).collect();
        Self { key: format!("{release}/acts"), facts, since: Timestamp::MAX }
    }

    fn hashes(&self) -> impl Iterator<Item = String> {
        self.facts.iter().map(|(id, _)| format!("{:08x}", xxh64(id.as_bytes(), 0) >> 32))
    }

    pub fn differs_from(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| self.hashes().ne(other.hashes()))
    }
}

fn facts(release: &Release, now: Timestamp) -> Vec<(String, JournalEntry)> {
    let (conditions, strategy) = (release.conditions(), &release.spec.environment.strategy);
    let holding = |kind| conditions.find(kind).filter(|it| it.is_true());
    let (achieved, is_complete) = (release.achieved_step(), conditions.holds(kind::COMPLETE));
    let mut facts = Vec::new();
    let mut tell =
        |id: String, event: &str, step: Option<i32>, cluster: String, (reason, message): (&str, &str)| {
            let step = step.and_then(|it| strategy.step(it)).map(|it| it.name.clone()).unwrap_or_default();
            let (event, reason, message) = (event.into(), reason.into(), message.into());
            facts.push((
                format!("{event} {id}"),
                JournalEntry { event, step, cluster, reason, message, ..Default::default() },
            ));
        };
    let none = String::new;

    if let Some(passed) =
        conditions.find(kind::BLOCKED).filter(|it| it.reason == OVERRIDDEN_REASON && !is_complete)
    {
        tell(
            passed.message.clone(),
            "overridden",
            None,
            none(),
            (&passed.reason, &format!("it passes the block {}", passed.message)),
        );
    }
    if let Some(chosen) = holding(kind::CLUSTERS_CHOSEN).filter(|_| !awaits_images(release, now)) {
        tell(
            none(),
            "started",
            Some(0),
            chosen.message.clone(),
            ("", &format!("it rolls out to {}", chosen.message)),
        );
    }
    if let Some(step) = achieved {
        tell(step.to_string(), "achieved", achieved, none(), ("", "it has met the step"));
    }
    let failed = || release.checks().iter().filter(|it| it.failures > 0);
    for check in failed() {
        let said = format!("the check {:?} failed: {}", check.name, check.message);
        tell(
            format!("{} {} {}", check.name, check.cluster, check.visit),
            "checkFailed",
            Some(check.step),
            check.cluster.clone(),
            ("CheckFailed", &said),
        );
    }
    for pace in [Pace::Skipped, Pace::CatchingUp, Pace::WentBack] {
        for there in release.placements().iter().filter(|it| it.pace == Some(pace)) {
            tell(
                format!("{pace} {}", there.cluster),
                "behind",
                there.step,
                there.cluster.clone(),
                (&format!("{pace:?}"), &pace.to_string()),
            );
        }
    }
    if is_complete {
        let behind = join(release.placements().iter().filter(|it| it.skipped).map(|it| &it.cluster));
        let but =
            if behind.is_empty() { none() } else { format!(" but in {behind}, which will have to catch up") };
        tell(
            none(),
            "completed",
            Some(strategy.last_index()),
            behind,
            ("", &format!("it has met its last step everywhere{but}")),
        );
    }

    let step = failed().map(|it| it.step).next().or(Some(release.spec.target_step));
    let (place, target) = (join(failed().map(|it| &it.cluster)), release.spec.target_step);
    let awaits_command =
        release.strategy_status().is_some_and(|it| it.state.waiting_for_command == Truth::True);
    let is_deleted = conditions.find(kind::READY).is_some_and(|it| it.reason == "Terminating");
    if let Some(it) = holding(kind::ABORTED) {
        tell(none(), "aborted", step_of_abort(release).or(step), place, (&it.reason, &it.message));
    } else if is_deleted {
        tell(none(), "deleted", None, none(), ("Deleted", "it was deleted"));
    } else if let Some(it) = holding(kind::STALLED) {
        tell(it.reason.clone(), "stalled", step, place, (&it.reason, &it.message));
    } else if let Some(it) = holding(kind::AWAITING_APPROVAL) {
        let gate = release.gates().iter().find(|it| it.missing > 0);
        let (step, clusters) = gate.map(|it| (it.step, join(&it.clusters))).unzip();
        tell(
            format!("gate {step:?}"),
            "waiting",
            step,
            clusters.unwrap_or_default(),
            (&it.reason, &it.message),
        );
    } else if let Some(name) = strategy.step(target).filter(|_| awaits_command).map(|it| &it.name) {
        let said = format!("the step {name:?} is achieved; promote it to go on");
        tell(format!("{achieved:?}"), "waiting", achieved, none(), ("WaitingForCommand", &said));
    }
    facts
}

/// Enters what is new. `earlier` are the states that the Releases have been in since the last time, oldest first.
pub fn update(
    journal: &mut JournalSpec,
    (application, releases): (&Application, &[Arc<Release>]),
    earlier: &[Sighting],
    setting: &Setting,
) {
    let mut releases = releases.to_vec();
    releases.sort_by_key(|it| it.generation());
    let mut present = vec![Sighting::of_acts(application, "", setting.key)];
    present.extend(releases.iter().map(|it| Sighting::of_acts(&**it, it.name(), setting.key)));
    present.extend(releases.iter().filter_map(|it| Sighting::of(it, setting.now)));

    let mut news = Vec::new();
    for sighting in earlier.iter().chain(&present) {
        let known = journal.seen.insert(sighting.key.clone(), join(sighting.hashes()));
        if known.is_some() || sighting.since >= setting.since {
            let is_new =
                |(hash, _): &(String, _)| known.iter().flat_map(|it| it.split(',')).all(|it| it != hash);
            news.extend(
                sighting.hashes().zip(&sighting.facts).filter(is_new).map(|(_, (_, entry))| entry.clone()),
            );
        }
    }
    // A restored Release has no status at first, and must not be told of again.
    let living = BTreeSet::from_iter(releases.iter().map(|it| it.name()));
    journal.seen.retain(|key, hashes| match key.strip_suffix("/acts") {
        Some(name) => !hashes.is_empty() && (name.is_empty() || living.contains(name)),
        None => living.contains(key.as_str()),
    });

    // An act's id is its time in milliseconds, and stored times have only seconds.
    news.sort_by_key(|it| {
        let found = it.time.as_ref().filter(|_| it.user.is_empty()).map(|it| it.0.as_millisecond());
        (found.unwrap_or(it.id), found.is_some())
    });
    for mut entry in news {
        if entry.event == "deleted" && !led(journal, &entry.release) {
            continue;
        }
        entry.id =
            journal.entries.last().map_or(0, |it| it.id.saturating_add(1)).max(setting.now.as_millisecond());
        entry.unsent = notices::event(&entry).map(|_| setting.receivers.clone()).unwrap_or_default();
        journal.entries.push(entry);
    }
    journal.entries.drain(..journal.entries.len().saturating_sub(MAX_ENTRIES));
}

/// Whether its rollout was under way, so that its deletion is an abort and no trimming of history.
fn led(journal: &JournalSpec, release: &str) -> bool {
    let last = journal.entries.iter().rfind(|it| begins_or_ends_a_rollout(it));
    last.is_some_and(|it| it.release == release && ["started", "retry"].contains(&it.event.as_str()))
}

pub(super) fn begins_or_ends_a_rollout(entry: &JournalEntry) -> bool {
    ["started", "completed", "aborted", "retry"].contains(&entry.event.as_str())
}

#[cfg(test)]
mod tests;
