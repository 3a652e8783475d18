//! Hooks that run in one cluster for the whole fleet. `mgmt` says in which.

use serde_json::Value;
use slipway_api::meta::join;
use slipway_api::rendered::Rendered;
use slipway_api::{InstallationTarget, Meta, OnceState, annotation, role};

use crate::common::evidence::succeeded_runs;

#[derive(Debug, PartialEq)]
pub enum Turn {
    Run,
    /// It has succeeded in some cluster.
    Pass,
    Wait(String),
}

fn listed(target: &InstallationTarget) -> &[String] {
    target.spec.once.as_ref().map_or(&[], |once| &once.hooks)
}

pub fn is_listed(target: &InstallationTarget, hook: &Value) -> bool {
    hook.is_task() && listed(target).iter().any(|it| it == hook.name())
}

/// Names the hook's run, if it is to run once. One cluster's install is another's upgrade, so those are one run.
pub fn run_of(target: &InstallationTarget, hook: &Value, event: &str) -> Option<String> {
    let occasion = match event {
        "pre-install" | "pre-upgrade" => "pre",
        "post-install" | "post-upgrade" => "post",
        _ if event.contains("-rollback") => event,
        _ => return None,
    };
    is_listed(target, hook).then(|| format!("{occasion}/{}", hook.name()))
}

/// Whether the notes of these runs may go with an uninstall. The Release may come back, and must not run them again.
pub fn may_forget(target: &InstallationTarget, done: &[String]) -> Result<(), String> {
    let untold = done.iter().find(|run| !succeeded_runs(target).contains(run));
    untold.map_or(Ok(()), |run| Err(format!("first reporting that the hook {run} has succeeded")))
}

pub fn turn(target: &InstallationTarget, run: &str) -> Turn {
    let name = run.rsplit('/').next().unwrap_or_default();
    match target.spec.once.iter().flat_map(|once| &once.runs).find(|it| it.run == run) {
        _ if succeeded_runs(target).iter().any(|it| it == run) => Turn::Pass,
        Some(it) if it.state == OnceState::Here => Turn::Run,
        Some(it) if it.state == OnceState::Done => Turn::Pass,
        Some(it) => Turn::Wait(format!(
            "the hook {name} runs once, in {}; if that cluster is lost, see whether it has run, and annotate the Release {} with {}={name} to go on",
            it.cluster,
            target.name(),
            annotation::HOOK_SKIP
        )),
        None => Turn::Wait(format!("the hook {name} runs once, and mgmt has yet to say in which cluster")),
    }
}

/// A misspelt name would let its hook run in every cluster. One that a chart renders only for an upgrade is missing
/// too, so it counts only while there is a hook that could be meant.
pub fn misspelling(target: &InstallationTarget, objects: &[Value]) -> Option<String> {
    let tasks = objects.iter().filter(|it| it.role() == Some(role::HOOK) && it.is_task());
    let tasks = tasks.filter(|it| super::hooks::is_needed_going_forward(it)).map(Rendered::name);
    let others = join(tasks.filter(|name| !listed(target).iter().any(|it| it == name)));
    let is_hook = |name: &String| objects.iter().any(|it| it.role() == Some(role::HOOK) && it.name() == name);
    let unknown = listed(target).iter().find(|name| !is_hook(name) && !others.is_empty())?;
    Some(format!("hooks.once names {unknown:?}, which is no hook of the chart; its others are {others}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use slipway_api::{InstallationTargetSpec, OnceRun, OnceSpec, OnceStatus};

    use super::*;
    use crate::agent::install::{Findings, Outcome, status_with};
    use crate::testing::fixtures::NOW;

    fn hook(kind: &str, name: &str) -> Value {
        let annotations = json!({annotation::ROLE: role::HOOK, annotation::HELM_HOOK: "pre-upgrade"});
        let version = if kind == "Job" { "batch/v1" } else { "v1" };
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "annotations": annotations}})
    }

    fn target() -> InstallationTarget {
        let once = Some(OnceSpec { hooks: vec!["migrate".into()], runs: Vec::new() });
        InstallationTarget::new("it", InstallationTargetSpec { once, ..Default::default() })
    }

    #[test]
    fn only_a_listed_task_runs_once_and_an_install_counts_as_an_upgrade() {
        for (kind, name, event, expected) in [
            ("Job", "migrate", "pre-install", Some("pre/migrate")),
            ("Job", "migrate", "pre-upgrade", Some("pre/migrate")),
            ("Pod", "migrate", "post-upgrade", Some("post/migrate")),
            ("Job", "migrate", "pre-rollback@7", Some("pre-rollback@7/migrate")),
            ("Job", "migrate", "pre-delete", None),
            ("Job", "warm-up", "pre-upgrade", None),
            ("ServiceAccount", "migrate", "pre-upgrade", None),
        ] {
            assert_eq!(run_of(&target(), &hook(kind, name), event).as_deref(), expected, "{kind} {event}");
        }
    }

    #[test]
    fn a_success_is_reported_before_an_uninstall_and_outlasts_it() {
        let (run, mut target) = ("pre/migrate", target());
        let told = OnceRun { run: run.into(), cluster: "eu".into(), state: OnceState::Here };
        target.spec.once.as_mut().unwrap().runs.push(told);
        assert!(turn(&target, run) == Turn::Run && may_forget(&target, &[run.into()]).is_err());
        for done in [vec![run.into()], Vec::new()] {
            let findings = Findings { once: Some(OnceStatus { reached: None, done }), ..Findings::default() };
            let write = status_with(&target.clone().into(), &Outcome::Uninstalled, findings, NOW);
            target = write.map_or(target, |it| it.object().clone());
            assert!(turn(&target, run) == Turn::Pass && may_forget(&target, &[run.into()]).is_ok());
        }
    }

    #[test]
    fn a_name_that_is_no_hook_is_refused_if_another_could_be_meant() {
        for (names, is_refused) in
            [(&["web-migrate"][..], true), (&["migrate", "other"], false), (&[], false)]
        {
            let hooks = Vec::from_iter(names.iter().map(|name| hook("Job", name)));
            assert_eq!(misspelling(&target(), &hooks).is_some(), is_refused, "{names:?}");
        }
    }
}
