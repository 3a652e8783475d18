//! One team, which keeps rolling its Application and notes what it has asked for.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::api::{DeleteParams, ListParams};
use slipway_api::condition::kind;
use slipway_api::{Conditions, InstallationTarget, Meta, Release, Unreachable};
use slipway_sandbox::example::{Handle, template};
use slipway_sandbox::observer::{census, revision};
use slipway_sandbox::{Fleet, until};

use super::{Run, SKIP_AFTER};

pub const APPLICATION: &str = "hello";
pub const COMPLETED: &str = "rollouts completed";
pub const SKIPPED: &str = "steps met without a cluster";
const LAST_STEP: i32 = 2;

const EDIT: &str = "move: edit the template";
const EDIT_EARLY: &str = "move: edit over an unfinished rollout";
const ABORT: &str = "move: abort";
const BACK: &str = "move: step back";
const FORWARD: &str = "move: step forward";
const FINISH: &str = "move: go to the last step";
pub const MOVES: [&str; 6] = [EDIT, EDIT_EARLY, ABORT, BACK, FORWARD, FINISH];

pub struct User {
    pub namespace: String,
    /// The revision from which the first Release was complete.
    pub installed_at: u64,
    /// By Release and step: a revision before which it had not been asked to go that far.
    pub asked: BTreeMap<(String, i32), u64>,
    /// Each step that a Release was seen to claim, with that Release as it then was.
    pub claims: BTreeMap<(String, i32), Release>,
    handle: Handle,
    dice: Rng,
    versions: u32,
}

impl User {
    pub async fn start(fleet: &Fleet, namespace: String, dice: Rng) -> Result<Self> {
        fleet.create_namespace(&namespace).await?;
        let handle = Handle::new(&fleet.sandbox.management.client, &namespace, APPLICATION);
        let first = handle.release(&template(&fleet.charts.url, &["eu", "us"], "v0")).await?;
        let installed_at = revision(&handle.go_to(&first, LAST_STEP).await?);
        handle
            .applications
            .patch(
                APPLICATION,
                &Default::default(),
                &kube::api::Patch::Merge(serde_json::json!({"spec": {"revisionHistoryLimit": 2}})),
            )
            .await?;
        Ok(Self {
            namespace,
            installed_at,
            asked: [((first, LAST_STEP), 0)].into(),
            claims: BTreeMap::new(),
            handle,
            dice,
            versions: 0,
        })
    }

    pub async fn roll(&mut self, run: &Run) -> Result<()> {
        while !run.is_over() {
            tokio::time::sleep(Duration::from_millis(self.dice.u64(300..2000))).await;
            // A call fails while the API server or the webhook is down. The user just comes back later.
            if let Ok(Some(what)) = self.act(run).await {
                run.count(what);
            }
        }
        Ok(())
    }

    async fn act(&mut self, run: &Run) -> Result<Option<&'static str>> {
        let releases = self.handle.all_releases().await?;
        let wanted = self.handle.applications.get(APPLICATION).await?.spec.template;
        let Some(contender) = releases
            .last()
            .filter(|release| !release.is_terminating() && release.spec.environment.same_as(&wanted))
        else {
            return Ok(None);
        };
        let (step, has_met) = (contender.spec.target_step, self.note_claim(contender, run));
        let is_broken = wanted
            .values
            .as_ref()
            .is_some_and(|values| values["image"].as_str().is_some_and(|image| image.contains("missing")));
        // Most wait for the step. Some act in the middle of a move.
        if !has_met && self.dice.u8(..if is_broken { 10 } else { 100 }) > 0 {
            return Ok(None);
        }
        let possible = match step {
            _ if contender.is_complete() => &[EDIT][..],
            _ if is_broken => &[ABORT, ABORT, EDIT_EARLY],
            0 => &[EDIT_EARLY, ABORT, FORWARD, FORWARD, FORWARD, FINISH, FINISH, FINISH, FINISH, FINISH],
            1 => &[EDIT_EARLY, ABORT, BACK, BACK, FORWARD, FORWARD, FORWARD, FORWARD, FORWARD, FORWARD],
            _ => &[EDIT_EARLY, ABORT, BACK, BACK],
        };
        // A move that nobody has made yet goes first, so that a short run has each one too.
        let untried = possible.iter().find(|what| !run.counts.lock().contains_key(**what));
        let what = *untried.or_else(|| self.dice.choice(possible)).context("no move is possible")?;
        match what {
            EDIT | EDIT_EARLY => self.edit(run).await?,
            ABORT => drop(self.handle.releases.delete(contender.name(), &DeleteParams::default()).await?),
            BACK => self.ask(contender, step - 1).await?,
            FORWARD => self.ask(contender, step + 1).await?,
            _ => self.ask(contender, LAST_STEP).await?,
        }
        Ok(Some(what))
    }

    fn note_claim(&mut self, release: &Release, run: &Run) -> bool {
        let step = release.spec.target_step;
        let has_met = release.achieved_step() == Some(step);
        if has_met && !self.claims.contains_key(&(release.name().into(), step)) {
            self.claims.insert((release.name().into(), step), release.clone());
            if release.conditions().holds(kind::BEHIND) {
                run.count(SKIPPED);
            }
            if step == LAST_STEP && revision(release) > self.installed_at && self.versions > 0 {
                run.count(COMPLETED);
            }
        }
        has_met && release.conditions().holds(kind::READY)
    }

    async fn edit(&mut self, run: &Run) -> Result<()> {
        self.versions += 1;
        let image = format!(
            "{}{}",
            if self.dice.u8(..8) == 0 && !run.is_over() { "missing" } else { "v" },
            self.versions
        );
        let mut template = template(&run.fleet.charts.url, &["eu", "us"], &image);
        let skip_after = format!("{}s", SKIP_AFTER.as_secs());
        template.strategy.unreachable =
            (self.dice.u8(..4) > 0).then_some(Unreachable { skip_after, at_most: None });
        self.handle.apply(&template).await?;
        Ok(())
    }

    /// Noted first, since a call that fails may still have landed.
    async fn ask(&mut self, release: &Release, step: i32) -> Result<()> {
        self.asked.entry((release.name().into(), step)).or_insert(revision(release));
        self.handle.set_step(release.name(), step).await?;
        Ok(())
    }

    /// Convergent: a last rollout completes, and leaves nothing behind.
    pub async fn finish(&mut self, run: &Run) -> Result<()> {
        let handle = self.handle.clone();
        let last = handle.release(&template(&run.fleet.charts.url, &["eu", "us"], "last")).await?;
        self.ask(&handle.releases.get(&last).await?, LAST_STEP).await?;
        handle.achieved(&last).await?;
        let is_clean = || async {
            let releases = handle.all_releases().await?;
            ensure!(
                releases.iter().all(|release| release.is_complete() && !release.is_terminating()),
                "an unfinished Release is left"
            );
            ensure!(
                releases.iter().all(|release| release.name().ends_with("-0")),
                "a Release was made twice"
            );
            let mut names: Vec<_> = releases.iter().map(|release| release.name()).collect();
            names.sort_unstable();
            for cluster in &run.fleet.sandbox.clusters {
                let (client, all) = (&cluster.client, ListParams::default());
                let found = census(client, &self.namespace, APPLICATION).await?;
                ensure!(
                    found.pods == [(last.clone(), 4)].into() && found.serving == found.pods,
                    "{} has {found:?}",
                    cluster.name
                );
                let deployments = Api::<Deployment>::namespaced(client.clone(), &self.namespace)
                    .list_metadata(&all)
                    .await?;
                let targets = Api::<InstallationTarget>::namespaced(client.clone(), &self.namespace)
                    .list_metadata(&all)
                    .await?;
                let is_exact = deployments.iter().map(Meta::name).eq(names.iter().copied())
                    && targets.iter().map(Meta::name).eq(names.iter().copied());
                ensure!(
                    is_exact,
                    "{} has other Deployments or targets than those of {names:?}",
                    cluster.name
                );
            }
            Ok(())
        };
        until("nothing is left behind", is_clean)
            .await
            .with_context(|| format!("Convergent is broken in {}", self.namespace))
    }
}
