//! Runs the hooks of one event, one after another, and each once.

use serde_json::{Value, json};
use slipway_api::rendered::Rendered;
use slipway_api::{InstallationTarget, Meta, annotation, label};
use slipway_plan::agent::install::hooks::{self, Step};
use slipway_plan::agent::install::once::{self, Turn};
use slipway_plan::agent::install::{apply, compare, health};

use super::kept::{INSTALLED, ONCE};
use super::objects::can_be_tried;
use super::{Halt, Pass, Work};

/// The note that a run is no longer waited for. Its hooks are then watched, and none is started.
pub(super) fn passed_over(run: &str) -> String {
    format!("{run}/late")
}

impl Pass<'_> {
    pub(super) async fn run_hooks(&mut self, work: &Work<'_>, event: &str) -> Result<(), Halt> {
        self.run_hooks_as(work, event, event).await
    }

    /// They run once for each `run`.
    pub(super) async fn run_hooks_as(&mut self, work: &Work<'_>, event: &str, run: &str) -> Result<(), Halt> {
        let hooks = hooks::of(&work.manifest.objects, event);
        if hooks.is_empty() || self.has_done(work.target, run) {
            return Ok(());
        }
        for hook in &hooks {
            let entry = format!("{run}/{}/{}", hook.kind(), hook.name());
            if let Some(name) = once::run_of(work.target, hook, run) {
                self.run_for_the_fleet(work, hook, (event, run), name).await?;
            } else if !self.has_done(work.target, &entry) && !self.is_given(work, hook, false).await? {
                self.run_hook(work, hook, event, run).await?;
                self.note(work.target, &entry).await?;
            }
        }
        // Only now, since a later hook may use an earlier one.
        for hook in hooks.into_iter().filter(|hook| hooks::goes_on_success(hook)).collect::<Vec<_>>() {
            let place = self.locate(hook).await?;
            if let Some(live) =
                place.fetch().await?.filter(|it| hooks::step(hook, run, Some(&json!(it))) == Step::Done)
            {
                place.delete(&live).await?;
            }
        }
        self.note(work.target, run).await
    }

    async fn run_for_the_fleet(
        &mut self,
        work: &Work<'_>,
        hook: &Value,
        (event, run): (&str, &str),
        name: String,
    ) -> Result<(), Halt> {
        let note = format!("{ONCE}{name}");
        match once::turn(work.target, &name) {
            _ if self.has_done(work.target, &note) => Ok(()),
            Turn::Pass => Ok(()),
            Turn::Wait(message) => {
                self.reached = Some(name);
                Err(Halt::waiting(message))
            }
            Turn::Run => {
                // A Job that went by itself while the agent was away would be run again.
                let mut lasting = hook.clone();
                lasting["spec"].as_object_mut().map(|spec| spec.remove("ttlSecondsAfterFinished"));
                self.run_hook(work, &lasting, event, run).await?;
                self.note(work.target, &note).await
            }
        }
    }

    /// Before an uninstall takes their Jobs and the notes on them away.
    pub(super) async fn report_once_hooks(&mut self, target: &InstallationTarget) -> Result<(), Halt> {
        let manifest = if target.spec.once.is_some() { self.recall(target).await? } else { None };
        for hook in manifest.iter().flat_map(|it| &it.objects).filter(|it| once::is_listed(target, it)) {
            let Some(live) = self.locate(hook).await?.fetch_json().await? else { continue };
            let event = live.annotation(annotation::HOOK_EVENT).unwrap_or_default();
            if let Some(run) = once::run_of(target, hook, event)
                && matches!(hooks::step(hook, event, Some(&live)), Step::Done)
            {
                self.note(target, &format!("{ONCE}{run}")).await?;
            }
        }
        once::may_forget(target, &self.runs_done(target)).map_err(Halt::waiting)
    }

    pub(super) async fn try_out_hook(&mut self, work: &Work<'_>, hook: &Value) -> Result<(), Halt> {
        if self.is_given(work, hook, true).await? {
            return Ok(());
        }
        let mut place = self.locate(hook).await?;
        place.is_trial = true;
        if let Step::Foreign(owner) = hooks::step(hook, "", place.fetch_json().await?.as_ref()) {
            return Err(foreign(hook, &owner));
        }
        match can_be_tried(hook).then(|| place.create(apply::creation(hook))) {
            // A conflict means that it is valid, and that an earlier run has left one.
            Some(trial) => trial
                .await
                .map(drop)
                .or_else(|halt| if let Halt::Again(_) = halt { Ok(()) } else { Err(halt) }),
            None => Ok(()),
        }
    }

    async fn run_hook(&mut self, work: &Work<'_>, hook: &Value, event: &str, run: &str) -> Result<(), Halt> {
        self.await_kind(work, hook).await?;
        let (place, title) = (self.locate(hook).await?, format!("the {event} hook {}", hook.title()));
        let mut marked = hook.clone();
        marked["metadata"]["annotations"][annotation::HOOK_EVENT] = run.into();
        let live = place.fetch().await?;
        let json = json!(live);
        // Two Releases that are new here would delete each other's Job for ever. The contender goes first.
        let mut others = work.all.iter().filter(|it| it.spec.can_override && !work.target.spec.can_override);
        if others.any(|it| json.label(label::OWNED_BY) == Some(it.name()) && !self.has_done(it, INSTALLED)) {
            return Err(Halt::waiting(format!("{title} waits for that of a newer Release")));
        }
        match (hooks::step(hook, run, live.as_ref().map(|_| &json)), &live) {
            (Step::Create | Step::Update | Step::Delete, _)
                if self.has_done(work.target, &passed_over(run)) =>
            {
                return Err(Halt::refused(format!(
                    "{title} has not succeeded, and is not started this late"
                )));
            }
            (Step::Create, _) | (_, None) => place.create_in_helm_style(&marked).await?,
            (Step::Update, _) if !compare::must_be_made_anew(&marked, &json) => {
                place.apply(&json, |live| apply::configuration(&marked, live)).await?;
            }
            (Step::Delete | Step::Update, Some(live)) => {
                place.delete(live).await?;
                place.create_in_helm_style(&marked).await?;
            }
            (Step::Done, _) => return Ok(()),
            (Step::Wait, _) => {
                return Err(Halt::waiting(
                    self.with_pods_trouble(format!("{title} is running"), &json).await,
                ));
            }
            (Step::Foreign(owner), _) => return Err(foreign(hook, &owner)),
            (Step::Failed(cause), _) => {
                let failure = self.with_pods_trouble(format!("{title} has failed: {cause}"), &json).await;
                let skip = annotation::HOOK_SKIP;
                return Err(Halt::refused(match work.rollback() {
                    Some(_) => failure,
                    None => format!(
                        "{failure}; delete it to run it again, or give it the annotation {skip} to go on"
                    ),
                }));
            }
        }
        if hook.is_task() { Err(Halt::waiting(format!("{title} is running"))) } else { Ok(()) }
    }

    /// Adds what is wrong with the pods of a workload or a task, if that can be found out.
    pub(super) async fn with_pods_trouble(&self, message: String, live: &Value) -> String {
        let pods = if live.is("", "Pod") {
            vec![live.clone()]
        } else {
            self.pods_of(live).await.unwrap_or_default()
        };
        health::trouble(&pods).map_or(message.clone(), |trouble| format!("{message} ({trouble})"))
    }
}

fn foreign(hook: &Value, owner: &str) -> Halt {
    Halt::refused(format!("the hook {} exists and belongs to {owner}; rename it in the chart", hook.title()))
}
