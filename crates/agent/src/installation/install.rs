//! Installs a Release in order, and brings back what goes missing.

use std::sync::Arc;

use serde_json::Value;
use slipway_api::rendered::Rendered;
use slipway_api::{InstallationPhase, InstallationTarget, Meta, role};
use slipway_plan::agent::install::{ObjectId, gives_lasting_form, health, hooks, is_wanted, once};

use super::kept::{FINISHED, INSTALLED};
use super::{Halt, Pass, Work};

impl Work<'_> {
    pub(super) fn with_role(&self, role: &'static str) -> impl Iterator<Item = &Value> {
        self.manifest.objects.iter().filter(move |object| object.role() == Some(role))
    }

    fn pre_event(&self) -> &'static str {
        if self.manifest.is_upgrade { "pre-upgrade" } else { "pre-install" }
    }

    /// After a first Release that never completed, the install has yet to end.
    fn post_event(&self) -> &'static str {
        let follows_helm = self.all.iter().any(|other| other.name() == self.predecessor());
        if self.manifest.is_upgrade && (self.target.spec.upgrade || follows_helm) {
            "post-upgrade"
        } else {
            "post-install"
        }
    }
}

impl Pass<'_> {
    pub(super) async fn install(
        &mut self,
        target: &InstallationTarget,
        all: &[Arc<InstallationTarget>],
    ) -> Result<(), Halt> {
        self.bind().await?;
        let manifest = self.manifest(target, all).await?;
        let is_new = match manifest.is_helm_style {
            true => !self.has_done(target, INSTALLED),
            false => {
                !self.shared.context.deployments.peek(self.key).iter().any(|it| it.release == target.name())
            }
        };
        let work = Work { target, all, manifest, is_new };
        let phase = target.spec.phase.filter(|_| work.manifest.is_helm_style);
        if is_new && work.manifest.is_helm_style && !is_wanted(target, &self.shared.context.glance(self.key))
        {
            return Err(Halt::waiting("it is installed once it is to run here".into()));
        }
        if phase == Some(InstallationPhase::Retired) {
            return self.retire(&work).await;
        }
        self.await_recovery(&work).await?;
        if is_new && !work.is_predecessor() {
            self.prepare(&work).await?;
        }
        let before_rollback = self.run_rollback_hooks(&work, "pre-rollback").await;
        // What runs already is repaired meanwhile.
        let (may_follow, mut outcome) = match before_rollback {
            Ok(has_succeeded) => (has_succeeded, Ok(())),
            Err(halt) => (false, Err(halt)),
        };
        for rendered in &work.manifest.objects {
            if !matches!(rendered.role(), Some(role::HOOK | role::AUTOSCALER)) && (outcome.is_ok() || !is_new)
            {
                // Once it runs, one object that cannot be had holds up the repair of no other.
                outcome = outcome.and(self.ensure(&work, rendered).await);
            }
        }
        if outcome.is_ok() || !is_new {
            outcome = outcome.and(self.tend_autoscalers(&work).await);
        }
        if let Some(percent) = target.spec.member_percent.filter(|_| outcome.is_ok() || !is_new) {
            self.members = Some(self.move_members(&work, percent).await?);
        }
        let nodes = if outcome.is_ok() || !is_new { self.move_nodes(&work).await } else { Ok(()) };
        outcome?;
        if work.is_predecessor() {
            self.label_stragglers(&work).await?;
        }
        if work.manifest.is_helm_style {
            self.note(target, INSTALLED).await?;
            self.await_successors(&work).await?;
        }
        nodes?;
        self.await_cron_jobs(&work).await?;
        // The workloads of a later Release say nothing of this one, whose hooks would then run late.
        let is_due = phase == Some(InstallationPhase::Arrived) && gives_lasting_form(target, all);
        if is_due && !self.has_done(target, FINISHED) {
            self.finish(&work).await?;
        }
        if phase == Some(InstallationPhase::Arrived) && may_follow {
            self.run_rollback_hooks(&work, "post-rollback").await?;
        }
        Ok(())
    }

    /// Nothing is written until every object can be.
    async fn prepare(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        if !self.memory.vetted.contains(work.target.uid()) {
            self.keep_data(work).await?;
            if let Some(mistake) = once::misspelling(work.target, &work.manifest.objects) {
                return Err(Halt::refused(mistake));
            }
            for rendered in &work.manifest.objects {
                match rendered.role() {
                    Some(role::HOOK)
                        if work.rollback().is_some() || !hooks::is_needed_going_forward(rendered) => {}
                    Some(role::HOOK) => self.try_out_hook(work, rendered).await?,
                    _ => self.try_out(work, rendered).await?,
                }
            }
            self.await_takeover(work).await?;
            self.memory.vetted.insert(work.target.uid().into());
        }
        let is_for_hooks = |object: &&Value| hooks::may_mount(object) || object.is_definition();
        for object in work.manifest.objects.iter().filter(is_for_hooks).collect::<Vec<_>>() {
            // As in Helm, the hooks find a definition in the form that it had.
            match ObjectId::defined_by(object) {
                Some(kind) if self.shared.catalogue.find(&kind, None).await?.is_some() => {}
                _ => self.ensure(work, object).await?,
            }
        }
        self.run_hooks_going_forward(work, work.pre_event()).await
    }

    async fn run_hooks_going_forward(&mut self, work: &Work<'_>, event: &str) -> Result<(), Halt> {
        if work.rollback().is_some() { Ok(()) } else { self.run_hooks(work, event).await }
    }

    async fn finish(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        for workload in
            work.with_role(role::IN_PLACE).filter(|object| object.is_workload()).collect::<Vec<_>>()
        {
            let Some(live) = self.locate(workload).await?.fetch_json().await? else { continue };
            if let Some(shortfall) = health::shortfall(&live) {
                return Err(Halt::waiting(self.with_pods_trouble(shortfall, &live).await));
            }
        }
        self.run_hooks_going_forward(work, work.post_event()).await?;
        self.note(work.target, FINISHED).await
    }
}
