//! The installation controller and the janitor. They share a queue, so that one never removes an
//! object while the other writes it.

mod applied;
mod autoscalers;
mod catalogue;
mod download;
mod forms;
mod hooks;
mod in_place;
mod install;
mod inventory;
mod janitor;
mod kept;
mod members;
mod objects;
mod outputs;
mod place;
mod render;
mod renderer;
mod retirement;
mod rights;
mod rollback;
mod secrets;
mod takeover;
mod tenant;
mod test_runs;
mod warnings;
mod window;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use slipway_api::{InstallationTarget, Meta, OnceStatus, SetStatus};
use slipway_chart::{Helm, Kustomize, Limits, Manifest, Repositories};
use slipway_plan::agent::install::outputs::images;
use slipway_plan::agent::install::{Findings, ObjectId, Outcome, inventory, status_with};
use slipway_plan::common::redaction::redact;
use slipway_runtime::cache::{Unusable, namespace_of};
use slipway_runtime::client::{describe, status_code};
use slipway_runtime::now;
use slipway_runtime::process::Tasks;
use slipway_runtime::queue::Slot;
use slipway_runtime::write::WriteError;
use tokio::sync::Semaphore;

use self::catalogue::Catalogue;
use self::inventory::{Inventory, Watch};
use self::kept::Kept;
pub use self::tenant::Tenant;
use crate::context::Context;
use crate::namespaces;

/// Nothing tells us when a right is granted or a repository is back, so we try again.
const TRY_AGAIN: Duration = Duration::from_secs(3);

struct Controllers {
    context: Arc<Context>,
    helm: Arc<Helm>,
    kustomize: Arc<Kustomize>,
    repositories: Repositories,
    catalogue: Catalogue,
    inventory: Inventory,
    memories: Mutex<HashMap<String, Memory>>,
    /// In MiB, for the renders that are held in memory.
    room: Arc<Semaphore>,
}

/// What is kept of one Application between passes.
#[derive(Default)]
struct Memory {
    /// By the UID of the InstallationTarget.
    kept: HashMap<String, Kept>,
    /// The same UIDs: nothing stood in the way of their objects.
    vetted: HashSet<String>,
    /// The version at which an object last had no drift.
    undrifted: HashMap<ObjectId, Option<String>>,
    /// By the same UID: why the chart did not render, and until when that stands.
    bad_charts: HashMap<String, (String, Instant)>,
    /// By the same UID: a read that the chart was refused while it rendered.
    denials: HashMap<String, rights::Denial>,
    /// By the same UID.
    downloads: HashMap<String, download::Download>,
    /// By run: since when its rollback hooks, or its tests' Services, have been waited for.
    hooks_began: HashMap<String, Instant>,
    watches: Vec<Arc<Watch>>,
    lookout: secrets::Lookout,
    is_bound: bool,
}

/// One pass over one Application.
struct Pass<'a> {
    shared: &'a Controllers,
    key: &'a str,
    tenant: Tenant,
    memory: &'a mut Memory,
    slot: Slot,
    /// What the members of the Release in hand wait for, and their counts.
    members: Option<(Option<String>, Vec<SetStatus>)>,
    /// What is wrong with its rollback hooks.
    hook_trouble: Option<String>,
    /// The run of a `once` hook that it waits at.
    reached: Option<String>,
    /// Its data may be elsewhere. An inventory would tell `mgmt` that it is here.
    awaits_recovery: bool,
    /// What its trial has just found absent. If that has come since, the creation meets a conflict.
    absent: HashSet<ObjectId>,
}

/// One Release's part of a pass.
struct Work<'a> {
    target: &'a InstallationTarget,
    /// The Application's targets, this one among them.
    all: &'a [Arc<InstallationTarget>],
    manifest: Arc<Manifest>,
    /// Its objects have not all been there yet.
    is_new: bool,
}

/// Why the work on one target ended early.
enum Halt {
    Report(Outcome),
    /// What was read is out of date. There is nothing to report, and another pass follows.
    Again(anyhow::Error),
}

impl Halt {
    /// `doing` reads like "cannot …".
    fn by(error: kube::Error, doing: impl std::fmt::Display) -> Self {
        let message = format!("{doing}: {}", describe(&error));
        match status_code(&error) {
            Some(409) => Self::Again(WriteError::Stale.into()),
            Some(400 | 403 | 404 | 413 | 422) => Self::refused(message),
            _ => Self::Report(Outcome::Failed(message)),
        }
    }

    fn refused(message: String) -> Self {
        Self::Report(Outcome::Refused(message))
    }

    fn waiting(message: String) -> Self {
        Self::Report(Outcome::Waiting(message))
    }

    /// A deletion has also succeeded if there was nothing to delete.
    fn unless_gone<T>(deletion: kube::Result<T>, doing: impl std::fmt::Display) -> Result<(), Self> {
        match deletion {
            Err(error) if status_code(&error) != Some(404) => Err(Self::by(error, doing)),
            _ => Ok(()),
        }
    }
}

impl From<Unusable> for Halt {
    fn from(unusable: Unusable) -> Self {
        Self::Again(unusable.into())
    }
}

pub fn start(context: &Arc<Context>, tasks: &mut Tasks) -> Result<()> {
    let flags = &context.flags;
    let limits = Limits { cpu: flags.render_cpu, memory_mib: flags.render_memory };
    let controllers = Arc::new(Controllers {
        context: context.clone(),
        helm: Helm::locate(&flags.helm)?.within(limits).into(),
        kustomize: Kustomize::new(&flags.kustomize, limits).into(),
        repositories: Repositories::new(flags.common.cache_folder())?
            .allowing(&flags.common.chart_repositories)?,
        catalogue: Catalogue::new(context.client.clone()),
        inventory: Inventory::new(context),
        memories: Mutex::default(),
        room: Arc::new(Semaphore::new(kept::ROOM_MIB)),
    });
    tasks.spawn(
        context
            .clone()
            .work(context.installation_queue.clone(), move |key, slot| controllers.clone().pass(key, slot)),
    );
    Ok(())
}

impl Controllers {
    async fn pass(self: Arc<Self>, key: String, slot: Slot) -> Result<()> {
        if key == namespaces::REQUESTS {
            return namespaces::answer_requests(&self.context).await;
        }
        let mut targets = self.context.installations.get(&key)?;
        let tenant = Tenant::new(&self.context.client, namespace_of(&key))?;
        let mut memory = self.memories.lock().remove(&key).unwrap_or_default();
        let is_current =
            |uid: &String| targets.iter().any(|target| target.uid() == uid && !target.is_uninstalled());
        let known = memory.kept.len();
        memory.kept.retain(|uid, _| is_current(uid));
        if memory.kept.len() < known {
            memory.undrifted.clear();
            memory.hooks_began.retain(|_, began| began.elapsed() < rollback::PATIENCE * 2);
        }
        memory.vetted.retain(is_current);
        memory.denials.retain(|uid, _| is_current(uid));
        memory.downloads.retain(|uid, _| targets.iter().any(|it| it.uid() == uid && !it.spec.uninstall));
        memory.bad_charts.retain(|uid, (_, until)| is_current(uid) && *until > Instant::now());
        // Repair waits for no repository, and a missing shared object comes back in its right form.
        targets.sort_by_key(|target| {
            (!memory.kept.contains_key(target.uid()), target.spec.uninstall, !target.spec.can_override)
        });

        let mut pass = Pass {
            shared: &self,
            key: &key,
            tenant,
            memory: &mut memory,
            slot,
            members: None,
            hook_trouble: None,
            reached: None,
            awaits_recovery: false,
            absent: HashSet::new(),
        };
        let mut outcome = Ok(());
        for target in &targets {
            outcome = outcome.and(pass.enforce(target, &targets).await);
        }
        if self.context.runs("installation") {
            outcome = outcome.and(pass.drop_spent_demands().await.map_err(Into::into));
        }
        self.context.forget_secrets(&key);
        if !targets.is_empty() {
            self.memories.lock().insert(key, memory);
        }
        outcome
    }
}

impl Pass<'_> {
    async fn enforce(
        &mut self,
        target: &Arc<InstallationTarget>,
        all: &[Arc<InstallationTarget>],
    ) -> Result<()> {
        let context = &self.shared.context;
        if target.is_uninstalled()
            || !context.runs(if target.spec.uninstall { "janitor" } else { "installation" })
        {
            return Ok(());
        }
        // Only a pass that gets far enough can tell that it need not wait.
        let may_wait = !target.spec.data_may_be_in.is_empty() && target.inventory().is_none();
        (self.members, self.hook_trouble, self.reached, self.awaits_recovery) = (None, None, None, may_wait);
        self.absent.clear();
        let work = match namespaces::check(&context.flags, target.ns()) {
            Ok(()) if target.spec.uninstall => {
                self.uninstall(target, all).await.map(|()| Outcome::Uninstalled)
            }
            Ok(()) => self.install(target, all).await.map(|()| Outcome::Installed),
            Err(_) if target.spec.uninstall => Ok(Outcome::Uninstalled),
            Err(refusal) => Ok(Outcome::Refused(refusal)),
        };
        let outcome = match work {
            Ok(outcome) => outcome,
            Err(Halt::Again(cause)) => return Err(cause),
            Err(Halt::Report(outcome)) => {
                // The binding may be what is missing.
                self.memory.is_bound &= !matches!(outcome, Outcome::Refused(_));
                context.installation_queue.add_after(self.key, TRY_AGAIN);
                outcome
            }
        };
        let (outcome, grant) = self.with_grant(target, outcome).await;
        let mut findings = self.findings(target).await?;
        let secrets = Vec::from_iter(self.memory.kept.values().flat_map(|kept| kept.secrets.clone()));
        let secrets =
            [secrets, self.memory.denials.values().flat_map(|it| it.secrets.clone()).collect()].concat();
        // It has only kinds, namespaces and the names of roles, and is of no use with a mask in one of them.
        findings.rights_needed = grant.and_then(|it| it.as_object().cloned());
        findings.warnings = findings.warnings.map(|it| redact(&it, &secrets));
        if let Some((Some(wait), _)) = &mut findings.members {
            *wait = redact(wait, &secrets);
        }
        findings.tests = self.run_tests(target, &secrets).await;
        findings.hook_trouble = self.hook_trouble.take().map(|trouble| redact(&trouble, &secrets));
        if let Some(status) = status_with(target, &outcome.without(&secrets), findings, now()) {
            context.report(&context.installations, &status).await?;
        }
        Ok(())
    }

    async fn findings(&mut self, target: &InstallationTarget) -> Result<Findings> {
        let known = Findings::of(target);
        let Some(manifest) = self.memory.kept.get(target.uid()).and_then(Kept::manifest) else {
            return Ok(known);
        };
        self.shared.context.note_secrets(self.key, target.name(), &manifest.secrets);
        let (mut changed_inputs, mut outputs, mut warnings) = (None, known.outputs, Vec::new());
        if target.spec.can_override {
            changed_inputs =
                self.changed_secret(target, &manifest.secrets).await.unwrap_or(known.changed_inputs);
            warnings.clone_from(&manifest.warnings);
            warnings.extend(self.read_outputs(target, &manifest, &mut outputs).await?);
        }
        let once = OnceStatus { reached: self.reached.take(), done: self.runs_done(target) };
        Ok(Findings {
            inventory: (manifest.is_helm_style && !self.awaits_recovery)
                .then(|| inventory(&manifest.objects)),
            changed_inputs,
            members: self.members.take(),
            warnings: Some(warnings.join(". ")).filter(|it| !it.is_empty()),
            images: images(&manifest.objects, &manifest.secrets),
            outputs,
            once: Some(once).filter(|it| *it != OnceStatus::default()),
            ..Findings::default()
        })
    }

    async fn bind(&mut self) -> Result<(), Halt> {
        if !self.memory.is_bound {
            self.tenant.bind(&self.shared.context.client).await?;
            self.memory.is_bound = true;
        }
        Ok(())
    }
}
