//! The safety guarantees, checked on the world as it really is after each change.
//!
//! The programs may act on any spec that they have seen, so the judge allows whatever one of the specs
//! since the fleet last stood at its step asks for. That stretch is the *window*.

mod automation;
mod checks;
mod decisions;
pub mod last_defence;
mod pace;
mod placement;
mod process;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slipway_api::condition::kind;
use slipway_api::{Conditions, Meta, Write, annotation};
use slipway_plan::Timestamp;

use slipway_plan::agent::serving::Pod;

pub use self::automation::is_automatic_step;
pub use self::decisions::Seen;
pub use self::placement::asked_for;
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
    pub process: process::Process,
    windows: [Window; 3],
    traces: [Trace; 3],
    /// No user has asked for a change within the window.
    is_untouched: bool,
    /// The Releases that a late creation has brought back, or a target of.
    revenants: BTreeSet<String>,
    /// The UIDs of the Releases whose deletion has counted, which a rebuild forgets.
    deleted: BTreeSet<String>,
    /// The Releases whose list of clusters a user has edited.
    pub edited: BTreeSet<String>,
    /// By UID and cluster: how often the Cluster's values had been edited when the Release was placed there.
    edits_when_placed: BTreeMap<(String, usize), u64>,
    /// Releases that have been complete, and so are bounded by no step.
    proven: BTreeSet<String>,
    /// The lead and its step, and the clusters that have stood at that step since it was set.
    pursued: Option<(String, i32)>,
    met: [bool; 3],
    /// The same, whether or not its pods were healthy. Stepping back waits for no pod that is to go.
    has_its_count: [bool; 3],
    /// The clusters that are being filled, or that a rebuilt `mgmt` has chosen or passed over blindly. They may be given up again.
    tentative: [bool; 3],
    /// The clusters that `mgmt` has taken a Release off, for a drain or a failover.
    replaced: [bool; 3],
    /// How many pods served in the whole fleet when the window began.
    fleet_served: usize,
    /// By Release: the step that it last achieved, and when.
    achieved: BTreeMap<String, (i32, Timestamp)>,
    /// By UID and cluster: the step that it is catching up at, and when that began.
    own_steps: BTreeMap<(String, usize), (i32, Timestamp)>,
    /// How many Releases may yet be made.
    pub releases_due: usize,
    /// Something was lost that alone said where to clean up.
    pub may_have_orphans: bool,
}

#[derive(Default)]
struct Window {
    intents: Vec<Intent>,
    most_pods: usize,
    /// Pods have failed, and word of that may still be on its way to `mgmt`.
    has_unseen_faults: bool,
    /// The Releases whose pods have failed or were taken away.
    struck: BTreeSet<String>,
    has_lost_a_target: bool,
    lost_members: usize,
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
    /// By Release: what it was last scaled to.
    replicas: BTreeMap<String, i32>,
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
        self.process.after_move(action, management);
        match action {
            Move::BlockSoon | Move::BlockCluster(_) | Move::RenameSteps => {}
            Move::Block | Move::Unblock | Move::Backup | Move::Drain(_) | Move::Join => {}
            Move::EditClusterValues(_) | Move::Republish | Move::Limit(_) => {}
            // A Release that runs nowhere yet has left no record, and starts anew.
            Move::RebuildFromGit => {
                self.is_untouched &=
                    self.windows.iter().any(|it| it.intents.last().is_some_and(|it| it.contender.is_some()))
            }
            Move::EditClusters(_) => {
                self.edited.extend(management.contender().map(|it| it.name().into()));
                self.is_untouched = false;
            }
            _ => self.is_untouched = false,
        }
        self.releases_due += match action {
            Move::Edit(_) | Move::Abort | Move::DeleteOlderRelease(_) | Move::Rollback(_) | Move::Retry => 1,
            // Each cluster that answers late may show a newer Release that has to be taken over.
            Move::RebuildFromGit | Move::RebuildFromBackup { .. } => 1 + clusters.len(),
            _ => 0,
        };
        self.may_have_orphans |= matches!(action, Move::RebuildFromGit | Move::RebuildFromBackup { .. });
        self.read_specs(management, clusters);
    }

    /// A creation cannot be fenced, so a late one may bring back what no spec asks for any more. If that
    /// looks newer than the contender, another Release has to follow it.
    pub fn after_late_creation(&mut self, call: &Call) {
        self.releases_due += 1;
        self.revenants.extend(call.release().map(Into::into));
        self.is_untouched &= !matches!(call, Call::Release(_));
    }

    pub fn after_all_is_seen(&mut self, index: usize) {
        self.windows[index].has_unseen_faults = false;
    }

    pub fn after_lost_target(&mut self, index: usize) {
        self.windows[index].has_lost_a_target = true;
        self.process.aborted = None;
    }

    pub fn after_lost_members(&mut self, index: usize, count: usize) {
        self.windows[index].lost_members += count;
    }

    /// Whether no step bounds it here: it has been complete, has won the cluster, or has come back by a late creation.
    fn is_unbounded(&self, release: &str, index: usize) -> bool {
        let mut incumbents = self.windows[index].intents.iter().filter_map(|it| it.incumbent.as_ref());
        self.proven.contains(release)
            || self.revenants.contains(release)
            || incumbents.any(|it| it.release == release)
    }

    /// The programs have nothing to do. If the fleet stands at its step, a new window begins.
    pub fn at_rest(&mut self, management: &Management, clusters: &[Cluster; 3], is_healthy: bool) {
        let stands =
            management.contender().is_some_and(|contender| contender.conditions().holds(kind::READY))
                && management.releases.find(|it| it.conditions().holds(kind::BEHIND)).is_none()
                && management.blocks.all().is_empty()
                && management.releases.find(|release| release.is_terminating()).is_none();
        if is_healthy {
            self.process.at_rest(management);
        }
        if is_healthy && stands {
            (self.windows, self.is_untouched, self.revenants) = (Default::default(), true, BTreeSet::new());
            (self.fleet_served, self.replaced, self.tentative) =
                (self.fleet_serves(), [false; 3], [false; 3]);
            let contender = management.contender();
            // One that is still being filled is emptied again if the drain is called off.
            let owned = management.owned();
            for entry in
                BTreeSet::from_iter(owned.iter().flat_map(|it| it.annotation_list(annotation::RELOCATIONS)))
            {
                let new = clusters.iter().position(|it| entry.starts_with(it.name) && !entry.ends_with('='));
                self.fleet_served =
                    self.fleet_served.saturating_sub(new.map_or(0, |it| self.traces[it].serving.len()));
            }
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
        self.tentative[new] = true;
        // It is filled with what the old one holds, for whichever spec that was.
        if let Some(old) = old {
            let mut intents = self.windows[old].intents.clone();
            intents.retain(|it| !self.windows[new].intents.contains(it));
            self.windows[new].intents.splice(..0, intents);
        }
        // The step now covers a cluster where an older Release ran whole, and may ask for fewer pods.
        let runs_another = clusters[new].pods.all().iter().any(|pod| pod.release() != Some(release));
        let was_in_use = !self.traces[new].serving.is_empty() || clusters[new].members.is_some();
        self.is_untouched &= !if old.is_some() { runs_another } else { was_in_use };
    }

    fn fleet_serves(&self) -> usize {
        self.traces.iter().map(|trace| trace.serving.len()).sum()
    }

    /// With no user's move, only a drain or a failover takes pods out, and others serve first.
    fn check_fleet(&self, call: &Call, before: usize) -> Verdict {
        let now = self.fleet_serves();
        if self.is_untouched && now < before.min(self.fleet_served) {
            return broken(
                "Serving",
                format!("{now} serve in the fleet after {call}, and {} did before", self.fleet_served),
            );
        }
        Ok(())
    }

    pub fn read_specs(&mut self, management: &Management, clusters: &[Cluster; 3]) {
        if management.application().is_some_and(|application| application.is_terminating()) {
            self.windows.iter_mut().for_each(|window| window.intents.insert(0, Intent::default()));
        }
        let pursued = lead(management, clusters).map(|lead| (lead.uid().to_owned(), lead.spec.target_step));
        if self.pursued != pursued {
            (self.pursued, self.met, self.has_its_count) = (pursued, [false; 3], [false; 3]);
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
        self.has_its_count[index] |= intent
            .contender
            .as_ref()
            .is_some_and(|due| count_of(&cluster.pods.all(), &due.release) == due.pods);
        // Evidence that was true may be overtaken by a failure on its way.
        self.met[index] = window.has_unseen_faults
            || intent.contender.as_ref().is_none_or(|due| {
                let serves = due.weight == 0 || count_of(&self.traces[index].serving, &due.release) > 0;
                serves && count_of(&cluster.pods.all(), &due.release) == due.pods
            });
    }

    pub fn after_pod_fault(&mut self, index: usize, before: &[Arc<Pod>], cluster: &Cluster, now: Timestamp) {
        let struck = Vec::from_iter(
            before.iter().filter(|pod| !cluster.pods.all().iter().any(|it| Arc::ptr_eq(it, pod))),
        );
        self.fleet_served = self.fleet_served.saturating_sub(struck.len());
        self.windows[index].struck.extend(struck.iter().filter_map(|pod| pod.release()).map(Into::into));
        self.windows[index].has_unseen_faults = true;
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
        self.check_automation(call, batch, management, clusters, now)?;
        match (call, batch.worker.cluster()) {
            (Call::Release(Write::Status { from, to }), _) => {
                return self.check_claim(from, to, management, clusters);
            }
            (Call::Release(write), _) => {
                if let Write::Delete(release) = write {
                    self.check_trim(release, management, clusters)?;
                }
                if matches!(write, Write::Create(_)) {
                    self.is_untouched &= self.revenants.is_empty();
                    self.releases_due = self
                        .releases_due
                        .checked_sub(1)
                        .map_or(broken("Convergent", format!("nobody asked to {call}")), Ok)?;
                }
                // A late target may bring word of a user's edit that a rebuild had lost.
                if let Write::Update { from, to } = write
                    && self.revenants.contains(to.name())
                {
                    self.is_untouched &= from.chosen_clusters() == to.chosen_clusters();
                }
                if let Write::Update { from, to } = write
                    && from.placed_clusters().is_empty()
                {
                    let runs = clusters.each_ref().map(|it| it.deployment(to.name()).is_some());
                    for index in (0..3).filter(|_| runs.contains(&true)) {
                        self.tentative[index] |=
                            runs[index] != to.placed_clusters().contains(clusters[index].name);
                    }
                }
                for entry in write.object().annotation_list(annotation::RELOCATIONS) {
                    self.note_relocation(write.object().name(), entry, clusters);
                }
                self.proven.extend(write.object().is_complete().then(|| write.object().name().into()));
                self.read_specs(management, clusters);
            }
            (Call::Application(write), _) => {
                let accepted = write.object().annotation_list(annotation::ACCEPTED_DELETIONS);
                // A deletion that counts gives its clusters to the incumbent before it.
                if !accepted.is_empty() {
                    self.deleted.extend(accepted.into_iter().map(Into::into));
                    self.read_specs(management, clusters);
                }
            }
            // Nothing can fence a creation.
            (Call::RunHook { release, uid }, _) if !batch.is_late => {
                self.process.after_hook((release, uid), clusters)?
            }
            (Call::Target(_), _) | (_, None) => {}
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
