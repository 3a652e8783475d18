//! One call on its way to an API server, and what can befall it.

use std::sync::Arc;

use slipway_api::{Meta, Target, Write, annotation, label};
use slipway_plan::agent::members::Act;
use slipway_plan::agent::serving::{self, Deployment, Service};
use slipway_plan::management::targets::write::TargetWrite;

use crate::call::{Batch, Call, Worker};
use crate::cluster::Cluster;
use crate::event::{APPLICATION, Fault};
use crate::judge::{Verdict, is_automatic_step};
use crate::members::Change;
use crate::records::Lag;
use crate::store::{Watch, Written};
use crate::world::World;

pub const WRITES: &str = "writes";

impl World {
    /// Makes the batch's next call. Returns whether the object was no longer as it had been read.
    pub fn make_call(&mut self, batch: &mut Batch) -> Verdict<bool> {
        let Some(call) = batch.calls.pop_front() else { return Ok(false) };
        if self.is_cut_off(batch.worker) {
            batch.calls.clear();
            return Ok(false);
        }
        let fault = self.armed.take();
        let written = match fault {
            Some(Fault::Conflict) => {
                self.log.count("fault: a write conflicts");
                Some(Written::Conflict)
            }
            Some(Fault::ReplyLost) => {
                self.log.count("fault: a reply is lost");
                self.land(&call, batch, "reply lost").map(|_| None)?
            }
            Some(_) => {
                self.log.count("fault: a write times out");
                self.log.tell(|| format!("    {:?} times out on: {call}", batch.worker));
                self.late.push(Batch { calls: [call.clone()].into(), ..batch.clone() });
                None
            }
            None => Some(self.land(&call, batch, "")?),
        };
        match written {
            Some(Written::Stored) => {
                self.watch_of(batch.worker, &call).into_iter().for_each(Watch::await_newest)
            }
            Some(Written::Removed) => {}
            Some(Written::Conflict) => skip_after_failure(batch, &call),
            None => {
                skip_after_failure(batch, &call);
                self.remember_fault(batch.worker, &call);
            }
        }
        Ok(fault.is_none() && written == Some(Written::Conflict))
    }

    /// Lands the next call of a batch whose maker no longer waits for it.
    pub fn make_late_call(&mut self, position: usize) -> Verdict {
        if self.is_cut_off(self.late[position].worker) {
            return Ok(());
        }
        let mut batch = Batch { is_late: true, ..self.late.remove(position) };
        let Some(call) = batch.calls.pop_front() else { return Ok(()) };
        // Nothing can fence a creation. What one leaves once the last target has gone is an orphan.
        let has_keeper = match batch.worker {
            Worker::Installation(index) => self.clusters[index]
                .installations
                .find(|target| call.concerns(target.name()) && !target.spec.uninstall)
                .is_some(),
            _ => self.management.application().is_some_and(|application| !application.is_terminating()),
        };
        if call.creates() && !has_keeper {
            return Ok(());
        }
        let makes_a_release = matches!(&call, Call::Release(Write::Create(late)) if self.management.releases.find(|release| release.name() == late.name()).is_none());
        self.judge.releases_due += usize::from(makes_a_release);
        if self.land(&call, &batch, "late")? == Written::Conflict {
            self.log.count("fault: a late write is fenced off");
            skip_after_failure(&mut batch, &call);
        } else {
            self.log.count("fault: a late write lands");
            if call.creates() && batch.worker.program() == 0 {
                self.judge.after_late_creation(&call);
            }
        }
        self.late.extend((!batch.calls.is_empty()).then_some(batch));
        Ok(())
    }

    fn is_cut_off(&self, worker: Worker) -> bool {
        matches!(worker, Worker::Targets(index) if self.clusters[index].is_partitioned)
    }

    fn land(&mut self, call: &Call, batch: &Batch, remark: &str) -> Verdict<Written> {
        if let Some(index) = batch.worker.cluster().filter(|_| !batch.is_late) {
            self.judge.check_first_members(call, index, &self.management, &self.clusters)?;
        }
        let written = match (call.clone(), batch.worker.cluster()) {
            (Call::Application(write), _) => self.management.applications.apply(write),
            (Call::Release(write), _) => self.management.releases.apply(write),
            (call, Some(index)) => land_in(&mut self.clusters[index], call),
            (_, None) => Written::Conflict,
        };
        self.log.count(WRITES);
        if matches!(call, Call::Preview(..)) && written == Written::Stored {
            self.wake(batch.worker.program());
        }
        if written != Written::Conflict {
            let place = batch.worker.cluster().map_or("", |index| self.clusters[index].name);
            self.log.tell(|| {
                format!(
                    "    {} {place}: {call} {remark}",
                    if batch.worker.program() == 0 { "mgmt" } else { "app" }
                )
            });
            self.judge.after_call(call, batch, &self.management, &self.clusters, self.now)?;
            self.count(call, batch);
        }
        Ok(written)
    }

    /// Counts what a run has to bring about to prove anything.
    fn count(&mut self, call: &Call, batch: &Batch) {
        if let Call::Release(Write::Update { from, to }) = call
            && self.management.records.of(to).is_won > self.management.records.of(from).is_won
        {
            self.log.count("a cluster is won");
        }
        if let Call::Release(Write::Update { from, to }) = call {
            let [before, after] = [from, to].map(|it| self.management.records.of(it).lags);
            for (index, lags) in before.into_iter().zip(after).enumerate() {
                self.log.count(match lags {
                    (None, Some(_)) if !self.clusters[index].is_in_touch() => {
                        "a cluster is skipped in an outage"
                    }
                    (Some(Lag::CatchingUp(a)), Some(Lag::CatchingUp(b))) if a < b => {
                        "a cluster passes a canary of its own"
                    }
                    (Some(Lag::CatchingUp(_)), None) if to.is_complete() => {
                        "a cluster catches up with a complete Release"
                    }
                    (Some(Lag::CatchingUp(_)), Some(Lag::WentBack)) => "a cluster goes back alone",
                    _ => continue,
                });
            }
        }
        if let Call::Release(Write::Status { to, .. }) = call {
            for (sign, what) in [
                ("maxRollouts", "a cluster queues behind another Application"),
                ("atOnce", "a cluster queues behind another cluster"),
                ("approval", "a gate holds"),
                ("yet to complete", "a follower waits to start"),
                ("yet to serve there", "a follower waits in one cluster"),
                ("has moved too", crate::LEADER_STAYS),
                ("runs once, in", "a cluster waits for another's hook"),
            ] {
                if to.conditions().iter().any(|it| it.message.contains(sign)) {
                    self.log.count(what);
                }
            }
            for check in to.checks() {
                self.log.count(match (check.name.as_str(), check.result) {
                    ("smoke", slipway_api::Verdict::Pass) => "a test passes",
                    ("smoke", slipway_api::Verdict::Fail) => "a test fails",
                    (_, slipway_api::Verdict::Pass) if check.speaks_for_all() => "a comparison passes",
                    _ => continue,
                });
            }
            let mut incumbents =
                to.status.iter().flat_map(|it| &it.placements).filter_map(|it| it.incumbent.as_ref());
            if incumbents.any(|name| {
                self.management.releases.find(|it| it.name() == name && !it.is_complete()).is_some()
            }) {
                self.log.count("a Release keeps what it has won");
            }
            if to.conditions().iter().any(|it| it.reason == "WouldLeaveData") {
                self.log.count("a hold keeps data where it is");
            }
        }
        if let Call::Target(TargetWrite::Installation(Write::Status { to, .. })) = call
            && to.conditions().iter().any(|it| it.message.contains("would start empty"))
        {
            self.log.count("members wait for a cluster to answer");
        }
        if matches!(call, Call::Release(Write::Update { from, to }) if to.is_complete() && !from.is_complete())
        {
            self.log.count(crate::COMPLETED);
        }
        if let Call::Release(Write::Update { from, to }) = call {
            let failure = to.annotation(annotation::CLOCK).unwrap_or_default();
            if to.spec.aborted && !from.spec.aborted {
                self.log.count(
                    if to.annotation(annotation::RESUMED) != from.annotation(annotation::RESUMED) {
                        "an abort is remembered"
                    } else if failure.contains("CheckFailed") {
                        "a failed check aborts"
                    } else {
                        "a deadline aborts"
                    },
                );
            } else if is_automatic_step(from, to) {
                self.log.count("a timer moves a step");
            }
        }
        if let Call::Scale(scale) = call
            && scale.stamp.contains('+')
        {
            let is_trade = scale.replicas < scale.deployment.replicas
                && batch.worker.cluster().is_some_and(|index| self.clusters[index].quota.is_some());
            self.log.count(if is_trade {
                "a pod is traded under a quota"
            } else {
                "a pod stays as a substitute"
            });
        }
        if let Call::Release(Write::Status { to, .. }) = call
            && to.conditions().iter().any(|it| it.reason == "UnsoundStrategy")
        {
            self.log.count("an unsound step holds");
        }
        if let Call::Preview(Some(from), Some(to)) = call
            && from.selector != to.selector
        {
            self.log.count("a preview moves to another Release");
        }
        if matches!(call, Call::Members(Change::Move(Act::Delete(_)))) {
            self.log.count("a member is replaced");
        }
        if let Call::Release(Write::Update { from, to }) = call
            && to.annotation(annotation::RELOCATIONS).is_some()
        {
            let has_left = |it: &&Cluster| {
                from.chosen_clusters().contains(it.name) && !to.chosen_clusters().contains(it.name)
            };
            for cluster in self.clusters.iter().filter(has_left) {
                self.log.count(match (cluster.is_partitioned, batch.saw_a_block) {
                    (true, _) => "a dead cluster is replaced",
                    (_, true) => "a cluster is replaced under a block",
                    _ => "a cluster is replaced",
                });
            }
        }
    }

    fn watch_of(&self, worker: Worker, call: &Call) -> Option<&dyn Watch> {
        match (worker, call) {
            (_, Call::Application(_)) => Some(&self.mgmt.applications),
            (_, Call::Release(_)) => Some(&self.mgmt.releases),
            (Worker::Targets(index), _) => self.mgmt.targets[index].watch_of(call),
            (Worker::Serving(index), Call::Pod(_)) => Some(&self.agents[index].pods),
            (Worker::Serving(index), Call::Selector(_)) => Some(&self.agents[index].services),
            (Worker::Serving(index), Call::Scale(_)) => Some(&self.agents[index].deployments),
            _ => self.agents[worker.cluster()?].targets.watch_of(call),
        }
    }

    fn remember_fault(&mut self, worker: Worker, call: &Call) {
        let Worker::Serving(index) = worker else { return };
        match call {
            Call::Pod(_) | Call::Selector(_) => self.agents[index].traffic_fault = Some("no answer".into()),
            Call::Scale(scale) => drop(
                self.agents[index]
                    .scaling_faults
                    .insert(scale.deployment.release.clone(), "no answer".into()),
            ),
            _ => {}
        }
    }
}

/// Drops the calls that the real controller does not make after this one has failed.
fn skip_after_failure(batch: &mut Batch, failed: &Call) {
    match (batch.worker, failed) {
        (Worker::Serving(_), Call::Scale(scale)) => batch.calls.retain(|call| {
            !matches!(call, Call::Target(TargetWrite::Capacity(status)) if status.object().name() == scale.deployment.release && !serving::reports_a_fault(status))
        }),
        (Worker::Serving(_) | Worker::Releases, _) => {}
        _ => batch.calls.clear(),
    }
}

fn land_in(cluster: &mut Cluster, call: Call) -> Written {
    match call {
        Call::Target(write) => cluster.write_target(write),
        Call::Pod(write) => cluster.pods.edit(&write.pod, |pod| {
            pod.labels.insert(
                label::TRAFFIC.into(),
                if write.enabled { label::ENABLED } else { label::DISABLED }.into(),
            );
            (pod.marked, pod.stamp) = (write.marked, Some(write.stamp));
        }),
        Call::Selector(write) => cluster.services.edit(&write.service, |service| {
            (service.selector, service.stamp) = (write.selector, Some(write.stamp))
        }),
        Call::Preview(read, _) if read != cluster.preview || cluster.services.all().is_empty() => {
            Written::Conflict
        }
        Call::Preview(_, due) => {
            cluster.preview = due;
            Written::Stored
        }
        Call::Scale(scale) => cluster.scale(scale),
        Call::Render { release, result } => {
            cluster.rendered.entry(release).or_insert(Arc::new(result));
            cluster.wake_kubelet();
            Written::Stored
        }
        Call::CreateDeployment { release, chart_replicas } if cluster.deployment(&release).is_none() => {
            cluster.deployments.insert(Deployment {
                name: release.clone(),
                release,
                chart_replicas: Some(chart_replicas),
                ..Deployment::default()
            })
        }
        Call::CreateService if cluster.services.all().is_empty() => {
            let selector =
                [(label::APP.into(), APPLICATION.into()), (label::TRAFFIC.into(), label::ENABLED.into())]
                    .into();
            cluster.services.insert(Service { name: APPLICATION.into(), selector, ..Service::default() })
        }
        Call::DeleteDeployment(deployment) => {
            let written = cluster.deployments.swap(&deployment, None);
            if written == Written::Removed {
                cluster.pods_of(&deployment.release).iter().for_each(|pod| _ = cluster.pods.swap(pod, None));
            }
            written
        }
        Call::RunHook { release, .. } => match cluster.migrated.insert(release) {
            true => Written::Stored,
            false => Written::Conflict,
        },
        Call::Members(change) => cluster.members.as_mut().map_or(Written::Conflict, |set| set.apply(change)),
        Call::DeleteService(service) => {
            let written = cluster.services.swap(&service, None);
            // It is the preview's owner.
            cluster.preview.take_if(|_| written == Written::Removed);
            written
        }
        Call::DeleteRender(release, read) => {
            if !cluster.rendered.get(&release).is_some_and(|render| Arc::ptr_eq(render, &read)) {
                return Written::Conflict;
            }
            cluster.rendered.remove(&release);
            cluster.migrated.remove(&release);
            Written::Removed
        }
        Call::CreateDeployment { .. } | Call::CreateService | Call::Application(_) | Call::Release(_) => {
            Written::Conflict
        }
    }
}
