//! A fleet under measurement, and the users who roll out to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use slipway_api::condition::kind;
use slipway_api::{Conditions, Environment, Meta, Release};
use slipway_runtime::cache::Source;
use slipway_sandbox::example::{Handle, template};
use slipway_sandbox::{Fleet, Programs, workspace};

use crate::follower::Follower;
use crate::meter::Meter;

/// Longer than any write is held back.
const CALM: Duration = Duration::from_secs(32);
/// Those of [`Rig::of_two`].
pub const REGIONS: [&str; 2] = ["eu", "us"];

pub struct Rig {
    pub releases: Follower<Release>,
    pub fleet: Fleet,
}

/// One Application.
pub struct User<'a> {
    rig: &'a Rig,
    pub handle: Handle,
    pub key: String,
    pub template: Environment,
}

impl Rig {
    pub async fn start(programs: Programs, clusters: &[&str]) -> Result<Self> {
        let logs = workspace().join("target/sandbox/bench");
        let fleet = Fleet::start(programs, clusters, &["--drain=0s"], &logs).await?;
        fleet.sandbox.planes().for_each(|plane| plane.kubelet.set_delay(Duration::ZERO));
        Ok(Self {
            releases: Follower::start(&fleet.sandbox.management.client, Source::of::<Release>()),
            fleet,
        })
    }

    /// With two clusters. `title` heads the figures that follow.
    pub async fn of_two(title: &str, programs: Programs) -> Result<Self> {
        println!("{title}");
        Self::start(programs, &["eu-1", "us-1"]).await
    }

    /// In a namespace of its own. Each region has one cluster.
    pub async fn user(&self, namespace: &str, regions: &[&str]) -> Result<User<'_>> {
        let sandbox = &self.fleet.sandbox;
        let is_asked = |name: &str| name.split_once('-').is_none_or(|(region, _)| regions.contains(&region));
        let planes = sandbox.planes().filter(|plane| is_asked(&plane.name));
        try_join_all(planes.map(|plane| plane.create_namespace(namespace))).await?;
        Ok(self.user_in(namespace, "hello", regions))
    }

    /// In a namespace that exists.
    pub fn user_in(&self, namespace: &str, name: &str, regions: &[&str]) -> User<'_> {
        User {
            rig: self,
            handle: Handle::new(&self.fleet.sandbox.management.client, namespace, name),
            key: format!("{namespace}/{name}"),
            template: template(&self.fleet.charts.url, regions, ""),
        }
    }

    /// Waits for the writes that trail a rollout.
    pub async fn calm(&self) -> Result<()> {
        let (meter, mut writes, mut last) = (Meter::start(&self.fleet)?, 0, Instant::now());
        while last.elapsed() < CALM {
            tokio::time::sleep(Duration::from_secs(2)).await;
            if std::mem::replace(&mut writes, meter.read()?.writes()) != writes {
                last = Instant::now();
            }
        }
        Ok(())
    }

    /// From when `cause` begins until `span` after it has ended.
    pub async fn writes_within(
        &self,
        span: Duration,
        cause: impl Future<Output = Result<()>>,
    ) -> Result<usize> {
        let meter = Meter::start(&self.fleet)?;
        cause.await?;
        tokio::time::sleep(span).await;
        Ok(meter.read()?.writes())
    }
}

impl User<'_> {
    /// Applies a version, and waits for its first step.
    pub async fn begin(&self, image: &str) -> Result<Arc<Release>> {
        let mut template = self.template.clone();
        template.values.get_or_insert_default().insert("image".into(), image.into());
        self.handle.apply(&template).await?;
        let is_there = |it: &Release| it.spec.environment.same_as(&template) && it.achieved_step() == Some(0);
        self.rig.releases.until(&self.key, is_there).await
    }

    /// Returns the seconds from `targetStep` to `achievedStep`.
    pub async fn step(&self, release: &Release, step: i32) -> Result<f64> {
        let started = Instant::now();
        self.handle.set_step(release.name(), step).await?;
        let is_there = |it: &Release| it.name() == release.name() && it.achieved_step() == Some(step);
        self.rig.releases.until(&self.key, is_there).await?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// Returns the seconds of the whole, and of each step that was asked for.
    pub async fn roll_out(&self, image: &str) -> Result<(f64, Vec<f64>)> {
        let (started, mut steps) = (Instant::now(), Vec::new());
        let release = self.begin(image).await?;
        for step in 1..=self.template.strategy.last_index() {
            steps.push(self.step(&release, step).await?);
        }
        let is_over = |it: &Release| it.name() == release.name() && it.conditions().holds(kind::COMPLETE);
        self.rig.releases.until(&self.key, is_over).await?;
        Ok((started.elapsed().as_secs_f64(), steps))
    }

    /// The median of some rollouts that follow a first install, in seconds.
    pub async fn usual_rollout(&self) -> Result<f64> {
        let mut times = Vec::new();
        self.roll_out("v0").await?;
        self.rig.calm().await?;
        for round in 1..=5 {
            times.push(self.roll_out(&format!("v{round}")).await?.0);
        }
        Ok(median(times))
    }
}

pub async fn roll_all(users: &[User<'_>], image: &str) -> Result<()> {
    try_join_all(users.iter().map(|user| user.roll_out(image))).await.map(drop)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
