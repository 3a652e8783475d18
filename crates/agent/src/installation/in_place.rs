//! Watches over the workloads that keep their names, while the contender changes them.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};
use slipway_api::rendered::Rendered;
use slipway_api::{InstallationTarget, Meta, Record, annotation, label, role};
use slipway_chart::chart_name;
use slipway_plan::agent::install::{ObjectId, apply, health, nodes};
use slipway_plan::agent::serving::Deployment;

use super::kept::FINISHED;
use super::{Halt, Pass, Work};

/// A run that a person has started by hand changes nothing that is watched.
const LOOK_AT_RUNS: Duration = Duration::from_secs(10);

fn is_complete(target: &InstallationTarget) -> bool {
    Record::of(target).is_some_and(|it| it.complete)
}

impl Pass<'_> {
    /// Also takes the nodes back that no Release asks for any more.
    pub(super) async fn move_nodes(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        let mut wait = None;
        for rendered in Vec::from_iter(work.with_role(role::IN_PLACE).filter(|it| it.is("apps", "DaemonSet")))
        {
            let moves_it = |it: &&Arc<InstallationTarget>| {
                let has_it = it
                    .inventory()
                    .is_some_and(|own| own.daemon_sets.iter().any(|name| name == rendered.name()));
                has_it && it.spec.can_override && it.spec.node_percent > Some(0)
            };
            let (mover, place) = (work.all.iter().find(moves_it), self.locate(rendered).await?);
            let is_moved = place
                .cached
                .iter()
                .flat_map(|it| &it.annotations)
                .any(|it| it.contains_key(annotation::NODES_MOVING));
            let is_due = mover.map_or(is_moved || place.is_unknown, |it| it.name() == work.target.name());
            let Some(live) = (if is_due { place.fetch_json().await? } else { None }) else { continue };
            let writer = work.all.iter().find(|it| live.label(label::OWNED_BY) == Some(it.name()));
            // Without the render that it has its form from, no node could return.
            let Some(writer) = writer else { continue };
            let Some(theirs) = self.recall(writer).await? else { continue };
            let Some(old) = theirs.objects.iter().find(|it| it.title() == rendered.title()) else { continue };
            let has_canary = nodes::has_canary(rendered, &work.manifest.objects, &theirs.objects);
            let Some(percent) = mover.and_then(|it| it.spec.node_percent).filter(|_| has_canary) else {
                if nodes::is_moving(&live) {
                    place.apply(&live, |live| apply::configuration(old, live)).await?;
                }
                continue;
            };
            // A template whose pods have never been ready may never reach all nodes.
            if nodes::is_rolling(&live) && self.has_done(writer, FINISHED) {
                wait = wait.or(Some(format!("{} first returns to the incumbent", live.title())));
                continue;
            }
            let pods = self.pods_of(&live).await?;
            let plan = nodes::plan([old, rendered], &live, &pods, percent);
            if let Some(next) = plan.write {
                place.apply(&live, |live| apply::configuration(&next, live)).await?;
            }
            for pod in plan.replaced {
                self.replace_pod(pod).await?;
            }
            wait = wait.or(plan.wait);
        }
        wait.map_or(Ok(()), |wait| Err(Halt::waiting(wait)))
    }

    /// Whether its pods differ from those of each complete Release.
    async fn changes_pods(&mut self, work: &Work<'_>, rendered: &Value) -> Result<bool, Halt> {
        for other in Vec::from_iter(work.all.iter().filter(|it| is_complete(it))) {
            let is_alike = |it: &Value| it.title() == rendered.title() && it.pod() == rendered.pod();
            if self.recall(other).await?.is_some_and(|theirs| theirs.objects.iter().any(is_alike)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A run that fails holds up the Release that has changed the CronJob, until that is complete.
    pub(super) async fn await_cron_jobs(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        let is_on_trial =
            work.target.spec.can_override && !is_complete(work.target) && work.rollback().is_none();
        let own = work.with_role(role::IN_PLACE).filter(|it| is_on_trial && it.is("batch", "CronJob"));
        for rendered in Vec::from_iter(own) {
            if !self.changes_pods(work, rendered).await? {
                continue;
            }
            let live = self.locate(rendered).await?.fetch_json().await?;
            let Some(live) = live.filter(|it| it.label(label::OWNED_BY) == Some(work.target.name())) else {
                continue;
            };
            self.shared.context.installation_queue.add_after(self.key, LOOK_AT_RUNS);
            let home = ObjectId::of(rendered, work.target.ns()).namespace;
            let jobs =
                Api::<Job>::namespaced(self.tenant.client.clone(), &home).list(&ListParams::default()).await;
            let jobs = jobs
                .map_err(|error| Halt::by(error, format_args!("cannot list the Jobs of {}", live.title())))?;
            let jobs = Vec::from_iter(jobs.iter().map(|it| json!(it)));
            if let Some((job, failure)) = health::failed_run(&live, &jobs) {
                let failure = self.with_pods_trouble(failure, job).await;
                return Err(Halt::waiting(format!(
                    "{failure}; it goes on once a run succeeds, or that Job is deleted"
                )));
            }
        }
        Ok(())
    }

    /// The steps take a stepped Deployment's pods away, whether or not the one in its place works.
    pub(super) async fn await_successors(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        let deployments = self.shared.context.deployments.peek(self.key);
        let replaces_pods = |object: &&Value| {
            let is_replaced = |it: &Arc<Deployment>| it.replicas > 0 && it.component == chart_name(*object);
            work.target.spec.can_override
                && object.is("apps", "Deployment")
                && deployments.iter().any(is_replaced)
        };
        for successor in work.with_role(role::IN_PLACE).filter(replaces_pods).collect::<Vec<_>>() {
            let Some(live) = self.locate(successor).await?.fetch_json().await? else { continue };
            if let Some(shortfall) = health::shortfall_as_successor(&live, &self.pods_of(&live).await?) {
                return Err(Halt::waiting(self.with_pods_trouble(shortfall, &live).await));
            }
        }
        Ok(())
    }
}
