//! What each event of a history does to the world.

use std::sync::Arc;

use slipway_api::meta::join;
use slipway_api::{
    After, Application, ApplicationSpec, Environment, Failover, Meta, MetaMut, Write, annotation,
};
use slipway_plan::present::steering;
use slipway_plan::present::summary::Subject;

use crate::event::{APPLICATION, CLUSTERS, Dice, Event, FAILOVER, Move, nth};
use crate::faults::{is_damaged, mend};
use crate::judge::{Verdict, last_defence};
use crate::store::Watch;
use crate::template::clusters_in;
use crate::world::World;

impl World {
    pub fn play(&mut self, event: Event) -> Verdict {
        let counted = match event {
            Event::Run { steps, seed } => {
                let mut dice = Dice::new(seed);
                for _ in 0..steps {
                    if !self.step(&mut dice)? {
                        self.note_rest()?;
                        break;
                    }
                }
                None
            }
            Event::Settle { seed } => {
                self.settle(&mut Dice::new(seed))?;
                self.note_rest()?;
                None
            }
            Event::Wait => {
                // What was under way arrives, and `mgmt` finds out who answers.
                self.settle(&mut Dice::new(0))?;
                self.let_pass(FAILOVER, &mut Dice::new(0));
                self.wake(0);
                Some("a minute passes")
            }
            Event::Heal => self.heal().then_some("heal"),
            Event::User(action) => {
                self.act(action).inspect(|_| self.judge.after_move(action, &self.management, &self.clusters))
            }
            Event::Fault(fault) => self.strike(fault)?,
        };
        if let Some(what) = counted {
            self.log.count(what);
            self.log.tell(|| format!("{what} ({event:?})"));
        }
        Ok(())
    }

    fn note_rest(&mut self) -> Verdict {
        for (index, (cluster, agent)) in self.clusters.iter().zip(&self.agents).enumerate() {
            let are_current = |watches: &[&dyn Watch]| {
                !watches.iter().any(|it| it.is_behind() || it.lag().is_stalled.get())
            };
            if cluster.lease_ends.is_none() && are_current(&agent.watches()) {
                last_defence::check_at_rest(cluster)?;
                if cluster.is_in_touch() && are_current(&self.mgmt.targets[index].watches()) {
                    self.judge.after_all_is_seen(index);
                }
            }
        }
        self.judge.at_rest(&self.management, &self.clusters, self.is_healthy());
        Ok(())
    }

    fn is_healthy(&self) -> bool {
        self.clusters.iter().all(|cluster| {
            cluster.is_in_touch() && cluster.failing.is_empty() && !cluster.has_stalled_replica_sets
        }) && self.management.is_unreadable.get() == [false; 3]
            && self.management.is_crowded.get() == [false; 3]
            && self.management.releases.find(is_damaged).is_none()
            && self
                .all_watches()
                .into_iter()
                .all(|(program, number)| !self.watch(program, number).lag().is_stalled.get())
    }

    /// Returns whether there was something to heal.
    fn heal(&mut self) -> bool {
        if self.is_healthy() {
            return false;
        }
        self.all_watches()
            .into_iter()
            .for_each(|(program, number)| self.watch(program, number).lag().is_stalled.set(false));
        self.management.is_unreadable.take();
        self.management.is_crowded.take();
        while let Some(damaged) = self.management.releases.find(is_damaged) {
            self.management.releases.edit(&damaged, mend);
        }
        self.judge.read_specs(&self.management, &self.clusters);
        for cluster in &mut self.clusters {
            (cluster.is_partitioned, cluster.fails_watches, cluster.lease_ends) = (false, false, None);
            cluster.has_stalled_replica_sets = false;
            cluster.failing.clear();
            cluster.wake_kubelet();
        }
        (0..4).for_each(|program| self.wake(program));
        true
    }

    pub fn apply_template(&self, template: Environment) -> Option<()> {
        let write = match self.management.application() {
            Some(application) if application.is_terminating() => return None,
            Some(application) => {
                Write::update(&application, |application| application.spec.template = template)?
            }
            None => {
                let failover =
                    self.management.is_pool.then(|| Failover { after: format!("{}s", FAILOVER.as_secs()) });
                let mut application = Application::new(
                    APPLICATION,
                    ApplicationSpec {
                        template,
                        revision_history_limit: Some(1),
                        failover,
                        after: Vec::from_iter(
                            self.management
                                .rules
                                .borrow()
                                .leaders
                                .keys()
                                .map(|name| After { application: name.clone(), same_label: None }),
                        ),
                        ..Default::default()
                    },
                );
                application.metadata.namespace = Some(APPLICATION.into());
                application.annotate(annotation::LEAVE_DATA, !self.management.guards_data);
                Write::Create(application)
            }
        };
        self.submit_application(write)
    }

    /// Returns what to count, unless the move was impossible or denied.
    fn act(&mut self, action: Move) -> Option<&'static str> {
        let management = &self.management;
        let step_to = |step: i32| {
            let contender = management.contender()?;
            let what =
                if step > contender.spec.target_step { "move: step forward" } else { "move: step back" };
            contender.spec.environment.strategy.step(step)?;
            self.submit(Write::update(&contender, |release| release.spec.target_step = step)?).map(|()| what)
        };
        let subject = || Some(Subject::new(management.application()?, management.owned(), Vec::new()));
        let complete = |number| {
            let mut all = management.owned();
            all.pop();
            all.retain(|release| release.is_complete());
            Some(nth(&all, number)?.name().to_owned())
        };
        match action {
            Move::Rollback(number) => {
                let write =
                    steering::rollback(&subject()?, Some(&complete(number)?), false, self.now).ok()?;
                self.submit_application(write).map(|()| "move: roll back")
            }
            Move::Hold(number) => {
                let write = steering::hold(&subject()?, Some(&complete(number)?), self.now).ok()?;
                self.submit(write).map(|()| "move: roll back and hold")
            }
            Move::Retry => self.submit(steering::retry(&subject()?, self.now).ok()?).map(|()| "move: retry"),
            Move::Edit(template) => {
                self.share_strategy(template);
                self.apply_template(template.environment(management.is_pool))
                    .map(|()| "move: edit the template")
            }
            Move::Promote => step_to(
                management
                    .contender()
                    .filter(|release| release.achieved_step() == Some(release.spec.target_step))?
                    .spec
                    .target_step
                    + 1,
            ),
            Move::StepTo(step) => step_to(
                i32::from(step) % (management.contender()?.spec.environment.strategy.last_index() + 1),
            ),
            Move::Abort => self.submit(Write::Delete(management.contender()?)).map(|()| "move: abort"),
            Move::SetAborted(is_aborted) => {
                let write =
                    Write::update(&management.contender()?, |release| release.spec.aborted = is_aborted)?;
                self.submit(write)
                    .map(|()| if is_aborted { "move: set aborted" } else { "move: clear aborted" })
            }
            Move::DeleteOlderRelease(number) => {
                let mut older: Vec<_> =
                    management.owned().into_iter().filter(|release| !release.is_terminating()).collect();
                older.pop();
                self.submit(Write::Delete(nth(&older, number)?.clone()))
                    .map(|()| "move: delete an older Release")
            }
            Move::DeleteApplication => {
                let application =
                    management.application().filter(|application| !application.is_terminating())?;
                self.submit_application(Write::Delete(application)).map(|()| "move: delete the Application")
            }
            Move::Block => self.block(false, None).map(|()| "move: block"),
            Move::BlockSoon => self.block(true, None).map(|()| "move: block by the calendar"),
            Move::BlockCluster(number) => {
                self.block(false, nth(&CLUSTERS, number).copied()).map(|()| "move: block a cluster")
            }
            Move::Approve(number) => self.approve(number),
            Move::BypassWebhook => self.bypass_webhook(),
            Move::Guard(bits) => Some(self.guard(bits)),
            Move::RenameSteps => Some(self.rename_steps()),
            Move::Unblock => management
                .blocks
                .find(|_| true)
                .map(|block| management.blocks.swap(&block, None))
                .map(|_| "move: unblock"),
            Move::Drain(bits) => {
                for cluster in management.clusters.all().iter() {
                    let drain = Some(clusters_in(bits).any(|name| name == cluster.name()));
                    management
                        .clusters
                        .edit(cluster, |it| it.spec.scheduler.get_or_insert_default().drain = drain);
                }
                self.wake(0);
                Some(if bits == 0 { "move: undrain" } else { "move: drain" })
            }
            Move::Skip(number) => {
                let write = steering::skip(&subject()?, nth(&CLUSTERS, number)?, false).ok()?;
                self.submit(write).map(|()| "move: skip a cluster")
            }
            Move::UndoSkips => {
                let all = management.releases.all().to_vec();
                let skipping = all.into_iter().filter(|it| it.annotation(annotation::SKIP).is_some());
                let undone = skipping.filter_map(|it| {
                    self.submit(Write::update(&it, |it| it.annotate(annotation::SKIP, ""))?)
                });
                (undone.count() > 0).then_some("move: undo a skip")
            }
            Move::Suspend(bits) => {
                for cluster in management.clusters.all().iter() {
                    let is_suspended = clusters_in(bits).any(|name| name == cluster.name());
                    management.clusters.edit(cluster, |it| it.spec.suspended = is_suspended);
                }
                self.wake(0);
                Some(if bits == 0 { "move: resume" } else { "move: suspend" })
            }
            Move::Limit(number) => {
                let (index, mut is_crowded) = (usize::from(number % 3), management.is_crowded.get());
                management
                    .clusters
                    .edit(management.clusters.all().get(index)?, |it| it.spec.max_rollouts = Some(1));
                is_crowded[index] = number / 3 % 3 > 0;
                management.is_crowded.set(is_crowded);
                self.wake(0);
                Some("move: limit a cluster's rollouts")
            }
            Move::Join => {
                management.join(CLUSTERS.get(management.clusters.all().len())?);
                self.wake(0);
                Some("move: join")
            }
            Move::EditClusters(bits) => {
                let bits = bits % (1 << management.clusters.all().len());
                let write = Write::update(&management.contender()?, |release| {
                    release.annotate(annotation::CLUSTERS, join(clusters_in(bits)))
                })?;
                self.submit(write).map(|()| "move: edit the cluster list")
            }
            Move::EditClusterValues(number) => {
                management.clusters.edit(nth(&management.clusters.all(), number)?, |cluster| {
                    let values = cluster.spec.values.get_or_insert_default();
                    values["edits"] = (values["edits"].as_u64().unwrap_or(0) + 1).into();
                });
                self.wake(0);
                Some("move: edit a Cluster's values")
            }
            Move::Republish => {
                self.management.editions += 1;
                Some("move: publish the chart again")
            }
            Move::AllowLeavingData => {
                let write = Write::update(&management.application()?, |it| {
                    it.annotate(annotation::LEAVE_DATA, true)
                })?;
                management.applications.apply(write);
                self.management.guards_data = false;
                Some("move: allow leaving data")
            }
            Move::Backup => {
                self.backup = Some(self.take_backup()?);
                Some("move: back up")
            }
            Move::RebuildFromGit => {
                let (application, _) = self.take_backup()?;
                self.wipe_management();
                self.apply_template(application.spec.template).map(|()| "move: rebuild from Applications")
            }
            Move::RebuildFromBackup { keeps_releases } => {
                let (application, releases) = self.backup.take().or_else(|| self.take_backup())?;
                self.wipe_management();
                self.management.applications.apply(Write::Create(application));
                for mut release in releases {
                    release.metadata.owner_references.take_if(|_| keeps_releases);
                    self.management.releases.apply(Write::Create(release));
                }
                Some("move: restore a backup")
            }
        }
    }

    /// Without status, and with the owners' UIDs as they were.
    fn take_backup(&self) -> Option<(Application, Vec<slipway_api::Release>)> {
        let application =
            self.management.application().filter(|application| !application.is_terminating())?;
        let releases = self.management.owned().into_iter().filter(|release| !release.is_terminating());
        let releases =
            releases.map(|release| slipway_api::Release { status: None, ..Arc::unwrap_or_clone(release) });
        Some((Application { status: None, ..Arc::unwrap_or_clone(application) }, releases.collect()))
    }

    fn wipe_management(&mut self) {
        self.let_pass(std::time::Duration::from_secs(1), &mut Dice::new(0));
        self.management.applications.clear();
        self.management.releases.clear();
        self.management.blocks.clear();
        self.management.rules.borrow_mut().make_key(self.now);
        let under_way = self.restart(0);
        self.late.extend(under_way);
        self.late.retain(|batch| batch.worker.cluster().is_some());
    }
}
