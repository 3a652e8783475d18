//! The safety guarantees, checked on the world as it really is after each change.
//!
//! The programs may act on any spec that they have seen, so the judge allows whatever one of the specs
//! since the fleet last stood at its step asks for. That stretch is the *window*.

mod automation;
mod checks;
pub mod last_defence;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slipway_api::condition::kind;
use slipway_api::{Conditions, Meta, Write, annotation};
use slipway_plan::Timestamp;

use slipway_plan::serving::Pod;

pub use self::automation::is_automatic_step;
use crate::agent::DRAIN;
use crate::call::{Batch, Call};
use crate::cluster::Cluster;
use crate::event::Move;
use crate::intent::{Intent, intents, lead};
use crate::mgmt::Management;

#[derive(Clone, Debug)]
pub struct Violation {
    pub guarantee: &'static str,
    pub message: String,
}

pub type Verdict<T = ()> = Result<T, Violation>;

pub fn broken<T>(guarantee: &'static str, message: impl Into<String>) -> Verdict<T> {
    Err(Violation { guarantee, message: message.into() })
}

#[derive(Default)]
pub struct Judge {
    windows: [Window; 3],
    traces: [Trace; 3],
    /// No user has asked for a change within the window.
    is_untouched: bool,
    /// The programs may act on what no present spec says, as when a move is cut short by a rebuild.
    has_lost_intent: bool,
    /// Releases that have been complete, and so are bounded by no step.
    proven: BTreeSet<String>,
    /// The lead and its step, and the clusters that have stood at that step since it was set.
    pursued: Option<(String, i32)>,
    met: [bool; 3],
    /// The clusters that `mgmt` has taken a Release off, for a drain or a failover.
    replaced: [bool; 3],
    /// How many pods served in the whole fleet when the window began.
    fleet_served: usize,
    /// By Release: the step that it last achieved, and when.
    achieved: BTreeMap<String, (i32, Timestamp)>,
    /// How many Releases may yet be made.
    pub releases_due: usize,
    /// Something was lost that alone said where to clean up.
    pub may_have_orphans: bool,
}

#[derive(Default)]
struct Window {
    intents: Vec<Intent>,
    most_pods: usize,
    has_pod_faults: bool,
    /// The lowest that has been in force.
    quota: Option<usize>,
    /// Those that served beside the contender when it began. No step of their own bounds them.
    stand_ins: BTreeSet<String>,
}

/// What a cluster's pods have been through.
#[derive(Default)]
struct Trace {
    serving: Vec<Arc<Pod>>,
    /// When each pod began to serve, and when it stopped, by UID.
    joined: BTreeMap<String, Timestamp>,
    left: BTreeMap<String, Timestamp>,
    /// By Release: what the pass that last scaled it knew of the pods.
    scaled_seeing: BTreeMap<String, u64>,
}

impl Trace {
    /// Returns the pods that served before.
    fn update(&mut self, cluster: &Cluster, now: Timestamp) -> Vec<Arc<Pod>> {
        let before = std::mem::replace(&mut self.serving, cluster.serving());
        let stopped = before.iter().filter(|pod| !self.serving.iter().any(|still| still.uid == pod.uid));
        self.left.extend(stopped.map(|pod| (pod.uid.clone(), now)));
        let new = self.serving.iter().filter(|pod| !before.iter().any(|old| old.uid == pod.uid));
        self.joined.extend(new.map(|pod| (pod.uid.clone(), now)));
        before
    }
}

fn count_of(pods: &[Arc<Pod>], release: &str) -> usize {
    pods.iter().filter(|pod| pod.release() == Some(release)).count()
}

impl Judge {
    pub fn after_move(&mut self, action: Move, management: &Management, clusters: &[Cluster; 3]) {
        match action {
            Move::Block | Move::Unblock | Move::Backup | Move::Drain(_) | Move::Join => {}
            Move::RebuildFromGit => self.has_lost_intent |= !self.is_untouched,
            Move::RebuildFromBackup => (self.has_lost_intent, self.is_untouched) = (true, false),
            _ => self.is_untouched = false,
        }
        self.releases_due += match action {
            Move::Edit(_) | Move::Abort | Move::DeleteOlderRelease(_) | Move::Rollback(_) | Move::Retry => 1,
            // Each cluster that answers late may show a newer Release that has to be taken over.
            Move::RebuildFromGit | Move::RebuildFromBackup => 1 + clusters.len(),
            _ => 0,
        };
        self.may_have_orphans |= matches!(action, Move::RebuildFromGit | Move::RebuildFromBackup);
        self.read_specs(management, clusters);
    }

    /// A creation cannot be fenced, so a late one may bring back what no spec asks for any more. If that
    /// looks newer than the contender, another Release has to follow it.
    pub fn after_late_creation(&mut self) {
        self.releases_due += 1;
        (self.has_lost_intent, self.is_untouched) = (true, false);
    }

    /// The programs have nothing to do. If the fleet stands at its step, a new window begins.
    pub fn at_rest(&mut self, management: &Management, clusters: &[Cluster; 3], is_healthy: bool) {
        let stands =
            management.contender().is_some_and(|contender| contender.conditions().holds(kind::READY))
                && management.blocks.all().is_empty()
                && management.releases.find(|release| release.is_terminating()).is_none();
        if is_healthy && stands {
            (self.windows, self.is_untouched, self.has_lost_intent) = (Default::default(), true, false);
            (self.fleet_served, self.replaced) = (self.fleet_serves(), [false; 3]);
            let contender = management.contender();
            for (window, trace) in self.windows.iter_mut().zip(&self.traces) {
                let serving = trace.serving.iter().filter_map(|pod| pod.release());
                let others =
                    serving.filter(|release| contender.as_ref().is_none_or(|it| it.name() != *release));
                window.stand_ins = others.map(Into::into).collect();
            }
            self.read_specs(management, clusters);
        }
    }

    fn note_relocation(&mut self, release: &str, entry: &str, clusters: &[Cluster; 3]) {
        let Some((new, old)) = entry.split_once('=') else { return };
        let [new, old] = [new, old].map(|name| crate::event::CLUSTERS.iter().position(|it| *it == name));
        old.into_iter().for_each(|old| self.replaced[old] = true);
        let Some(new) = new else { return };
        // It is filled with what the old one holds, for whichever spec that was.
        if let Some(old) = old {
            let mut intents = self.windows[old].intents.clone();
            intents.retain(|it| !self.windows[new].intents.contains(it));
            self.windows[new].intents.splice(..0, intents);
        }
        // The step now covers a cluster where an older Release ran whole, and may ask for fewer pods.
        let runs_another = self.traces[new].serving.iter().any(|pod| pod.release() != Some(release));
        let was_in_use = !self.traces[new].serving.is_empty() || clusters[new].members.is_some();
        self.is_untouched &= !if old.is_some() { runs_another } else { was_in_use };
    }

    fn fleet_serves(&self) -> usize {
        self.traces.iter().map(|trace| trace.serving.len()).sum()
    }

    /// With no user's move, only a drain or a failover takes pods out, and others serve first.
    fn check_fleet(&self, call: &Call, before: usize) -> Verdict {
        let (now, is_calm) = (self.fleet_serves(), !self.windows.iter().any(|window| window.has_pod_faults));
        if self.is_untouched && is_calm && now < before.min(self.fleet_served) {
            return broken(
                "Serving",
                format!("{now} serve in the fleet after {call}, and {} did before", self.fleet_served),
            );
        }
        Ok(())
    }

    fn read_specs(&mut self, management: &Management, clusters: &[Cluster; 3]) {
        if management.application().is_some_and(|application| application.is_terminating()) {
            self.windows.iter_mut().for_each(|window| window.intents.insert(0, Intent::default()));
        }
        let pursued = lead(management).map(|lead| (lead.uid().to_owned(), lead.spec.target_step));
        if self.pursued != pursued {
            (self.pursued, self.met) = (pursued, [false; 3]);
        }
        for (index, intent) in intents(management, clusters).into_iter().flatten().enumerate() {
            let window = &mut self.windows[index];
            window.intents.retain(|known| *known != intent);
            window.intents.push(intent);
            self.note_progress(index, &clusters[index]);
        }
    }

    fn note_progress(&mut self, index: usize, cluster: &Cluster) {
        let window = &mut self.windows[index];
        window.most_pods = window.most_pods.max(cluster.pods.all().len());
        window.quota = window.quota.into_iter().chain(cluster.quota).min();
        let Some(intent) = window.intents.last().filter(|_| !self.met[index]) else { return };
        // Evidence that was true may be overtaken by a failure on its way.
        self.met[index] = window.has_pod_faults
            || intent.contender.as_ref().is_none_or(|due| {
                let serves = due.weight == 0 || count_of(&self.traces[index].serving, &due.release) > 0;
                serves && count_of(&cluster.pods.all(), &due.release) == due.pods
            });
    }

    pub fn after_pod_fault(&mut self, index: usize, cluster: &Cluster, now: Timestamp) {
        self.windows[index].has_pod_faults = true;
        self.traces[index].update(cluster, now);
        self.note_progress(index, cluster);
    }

    pub fn after_kubernetes(
        &mut self,
        index: usize,
        cluster: &Cluster,
        removed: &[Arc<Pod>],
        now: Timestamp,
    ) -> Verdict {
        self.traces[index].update(cluster, now);
        let trace = &self.traces[index];
        // Which pods a ReplicaSet removes cannot be steered past a failure that nobody has seen yet.
        let was_foreseeable = |pod: &Pod| {
            pod.release().and_then(|release| trace.scaled_seeing.get(release))
                >= Some(&cluster.last_pod_fault)
        };
        for pod in removed.iter().filter(|pod| pod.is_ready() && was_foreseeable(pod)) {
            self.check_removal(pod, index, cluster)?;
            if let Some(drained) = trace
                .left
                .get(&pod.uid)
                .map(|left| now.duration_since(*left).unsigned_abs())
                .filter(|drained| *drained < DRAIN)
            {
                return broken(
                    "Serving",
                    format!("{} in {} was removed {drained:?} after it last served", pod.name, cluster.name),
                );
            }
        }
        self.note_progress(index, cluster);
        Ok(())
    }

    pub fn after_call(
        &mut self,
        call: &Call,
        batch: &Batch,
        management: &Management,
        clusters: &[Cluster; 3],
        now: Timestamp,
    ) -> Verdict {
        let is_going = management.application().is_none_or(|application| application.is_terminating());
        let is_replaced = batch.worker.cluster().is_some_and(|index| self.replaced[index]);
        self.check_automation(call, batch, management, now)?;
        if batch.saw_a_block && !is_going && !batch.saw_an_abort && checks::moves_a_step(call, is_replaced) {
            return broken("Frozen", format!("under a block that it had seen, mgmt went on to {call}"));
        }
        match (call, batch.worker.cluster()) {
            (Call::Release(Write::Status { from, to }), _) => return self.check_claim(from, to, management),
            (Call::Release(write), _) => {
                if matches!(write, Write::Create(_)) {
                    self.releases_due = self
                        .releases_due
                        .checked_sub(1)
                        .map_or(broken("Convergent", format!("nobody asked to {call}")), Ok)?;
                }
                for entry in write.object().annotation_list(annotation::RELOCATIONS) {
                    self.note_relocation(write.object().name(), entry, clusters);
                }
                self.proven.extend(write.object().is_complete().then(|| write.object().name().into()));
                self.read_specs(management, clusters);
            }
            (Call::Target(_) | Call::Application(_), _) | (_, None) => {}
            (_, Some(index)) => {
                let before = self.fleet_serves();
                self.check_serving(call, batch, index, &clusters[index], now)?;
                self.check_fleet(call, before)?;
                self.check_members(call, batch, index, &clusters[index])?;
                self.check_scale(call, batch, index)?;
                self.note_progress(index, &clusters[index]);
            }
        }
        Ok(())
    }
}
