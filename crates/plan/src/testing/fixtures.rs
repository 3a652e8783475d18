//! For the tables: one Application on two clusters, with agents that meet each target at once.
//! Releases go by their image.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use serde_json::json;
use slipway_api::condition::{kind, reason};
use slipway_api::*;

use crate::Timestamp;
use crate::agent::install::{self, Outcome};
use crate::management::advance::checks::questions::{Query, SERIES};
use crate::management::application::{self, Answers};
use crate::management::observe::answers::ChartAnswers;
use crate::management::observe::answers::{Answer, Measurement};
use crate::management::observe::health::Agent;
use crate::management::observe::health::Link;
use crate::management::observe::sight::{Blindness, ClusterView, Refusal};
use crate::management::observe::snapshot::Snapshot;
use crate::management::observe::targets::Targets;
use crate::management::rollout;
use crate::management::targets::write::TargetWrite;
use crate::present::journal::{self, Setting, Sighting};
use crate::present::steering;
use crate::present::summary::Subject;

pub const NOW: Timestamp = Timestamp::UNIX_EPOCH;

pub fn template(image: &str, regions: &[&str]) -> Environment {
    let regions =
        regions.iter().map(|name| RegionRequirement { name: (*name).into(), ..Default::default() }).collect();
    let steps = vec![
        Step::new("canary", (90, 10), (9, 1)),
        Step::new("half", (50, 50), (50, 50)),
        Step::new("full", (0, 100), (0, 100)),
    ];
    Environment {
        chart: Chart {
            name: "shop".into(),
            version: "1.0.0".into(),
            repo_url: "http://charts.example".into(),
            ..Chart::default()
        },
        values: json!({"image": image}).as_object().cloned(),
        cluster_requirements: ClusterRequirements { regions, ..Default::default() },
        strategy: Strategy { steps, ..Default::default() },
        ..Environment::default()
    }
}

pub fn block(namespace: &str, name: &str) -> Arc<RolloutBlock> {
    let mut block = RolloutBlock::new(name, RolloutBlockSpec::default());
    block.metadata.namespace = Some(namespace.into());
    Arc::new(block)
}

fn image(values: &Option<Values>) -> &str {
    values.as_ref().and_then(|values| values["image"].as_str()).unwrap_or_default()
}

pub type Act = fn(&mut Bench);

/// An application cluster as it really is.
#[derive(Clone, Default)]
pub struct Site {
    pub link: Link,
    pub targets: BTreeMap<String, Targets>,
    pub refusal: Option<Refusal>,
    /// `mgmt` cannot see it, whatever the link says.
    pub blindness: Option<Blindness>,
}

pub struct Bench {
    /// Without the clusters' views. See [`Bench::seen`].
    pub snapshot: Snapshot,
    pub sites: BTreeMap<String, Site>,
    /// Clusters and images whose pods do not turn ready.
    pub unwell: Vec<(&'static str, &'static str)>,
    /// Those for which a quota has no room.
    pub over_quota: Vec<(&'static str, &'static str)>,
    /// Clusters whose agent answers nothing.
    pub silent: Vec<&'static str>,
    pub now: Timestamp,
    /// By cluster: what every query finds. The others find nothing.
    pub metrics: Vec<(&'static str, f64)>,
    /// By cluster: the four counters that a comparison finds.
    pub counters: BTreeMap<&'static str, [f64; 4]>,
    /// Comes with every answer.
    pub warning: Option<String>,
    pub journal: JournalSpec,
    sightings: Vec<Sighting>,
    uids: u32,
}

impl Bench {
    /// `v1` is complete in these regions.
    pub fn with_v1(regions: &[&str]) -> Self {
        let cluster = |name: &str| {
            Arc::new(Cluster::new(name, ClusterSpec { region: name.into(), ..ClusterSpec::default() }))
        };
        let mut application = Application::new(
            "shop",
            ApplicationSpec { template: template("v1", regions), ..ApplicationSpec::default() },
        );
        (application.metadata.namespace, application.metadata.uid) =
            (Some("retail".into()), Some("app".into()));
        let snapshot = Snapshot {
            application: Some(Arc::new(application)),
            clusters: ["eu", "us"].map(cluster).into(),
            ..Snapshot::default()
        };
        let mut bench = Self {
            snapshot,
            sites: ["eu", "us"]
                .map(|name| (name.into(), Site { link: Link::Up(Agent::Running), ..Site::default() }))
                .into(),
            unwell: Vec::new(),
            over_quota: Vec::new(),
            silent: Vec::new(),
            now: NOW,
            metrics: Vec::new(),
            counters: BTreeMap::new(),
            warning: None,
            journal: JournalSpec::default(),
            sightings: Vec::new(),
            uids: 0,
        };
        bench.run();
        bench.step("v1", 2).run();
        bench
    }

    /// And `v2` has met this step there.
    pub fn with_v2_at(step: i32, regions: &[&str]) -> Self {
        let mut bench = Self::with_v1(regions);
        bench.edit("v2", regions).run();
        bench.step("v2", step).run();
        bench
    }

    pub fn seen(&self) -> Snapshot {
        let mut snapshot = self.snapshot.clone();
        for (name, Site { link, targets, refusal, blindness }) in self.sites.clone() {
            let view = blindness.map_or_else(|| ClusterView::new(link, targets), ClusterView::blind);
            snapshot.add_view(&name, ClusterView { refusal, ..view });
        }
        snapshot
    }

    pub fn subject(&self) -> Subject {
        let snapshot = self.snapshot.clone();
        Subject::new(snapshot.application.expect("an Application"), snapshot.releases, snapshot.blocks)
    }

    /// As `mgmt rollback` does, to the Release with this image.
    pub fn roll_back(&mut self, image: &str, holds: bool) -> &mut Self {
        let (name, subject) = (self.release(image).name().to_owned(), self.subject());
        if holds {
            self.write_release(steering::hold(&subject, Some(&name), self.now).expect("a hold"));
        } else {
            let write = steering::rollback(&subject, Some(&name), false, self.now).expect("a rollback");
            self.snapshot.application = stored(write, &mut self.uids);
        }
        self
    }

    pub fn skip(&mut self, cluster: &str, undo: bool) -> &mut Self {
        self.write_release(steering::skip(&self.subject(), cluster, undo).expect("a skip"));
        self
    }

    pub fn retry(&mut self) -> &mut Self {
        self.write_release(steering::retry(&self.subject(), self.now).expect("something to retry"));
        self
    }

    pub fn application(&mut self) -> &mut Application {
        Arc::make_mut(self.snapshot.application.as_mut().expect("an Application"))
    }

    /// The newest with this image.
    pub fn release(&mut self, with_image: &str) -> &mut Release {
        Arc::make_mut(
            self.snapshot
                .releases
                .iter_mut()
                .rfind(|release| image(&release.spec.environment.values) == with_image)
                .expect("a Release"),
        )
    }

    pub fn site(&mut self, cluster: &str) -> &mut Site {
        self.sites.get_mut(cluster).expect("a cluster")
    }

    pub fn targets(&mut self, cluster: &str, image: &str) -> &mut Targets {
        let name = self.release(image).name().to_owned();
        self.site(cluster).targets.get_mut(&name).expect("targets")
    }

    /// On all three targets.
    pub fn rewrite_record(&mut self, cluster: &str, image: &str, change: impl FnOnce(Record) -> Record) {
        let targets = self.targets(cluster, image);
        let (key, record) = (annotation::TARGET_RECORD, change(targets.record().unwrap()).encode());
        Arc::make_mut(targets.capacity.as_mut().unwrap()).annotate(key, &record);
        Arc::make_mut(targets.traffic.as_mut().unwrap()).annotate(key, &record);
        Arc::make_mut(targets.installation.as_mut().unwrap()).annotate(key, &record);
    }

    /// Loses these Releases as a rebuild does: their targets stay.
    pub fn forget(&mut self, images: &[&str]) -> &mut Self {
        self.snapshot.releases.retain(|release| !images.contains(&image(&release.spec.environment.values)));
        self
    }

    /// The next Release is then the Application's first. No other may have targets yet.
    pub fn never_ran_v1(&mut self) {
        self.forget(&["v1"]).sites.values_mut().for_each(|site| site.targets.clear());
    }

    pub fn images(&self) -> Vec<&str> {
        self.snapshot.releases.iter().map(|release| image(&release.spec.environment.values)).collect()
    }

    pub fn edit(&mut self, image: &str, regions: &[&str]) -> &mut Self {
        self.application().spec.template = template(image, regions);
        self
    }

    pub fn step(&mut self, image: &str, step: i32) -> &mut Self {
        let release = self.release(image);
        release.spec.target_step = step;
        *release.metadata.generation.get_or_insert(0) += 1;
        self
    }

    pub fn abort(&mut self, image: &str, is_aborted: bool) -> &mut Self {
        let release = self.release(image);
        release.spec.aborted = is_aborted;
        *release.metadata.generation.get_or_insert(0) += 1;
        self
    }

    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        self.now += std::time::Duration::from_secs(seconds);
        self
    }

    pub fn delete(&mut self, image: &str) -> &mut Self {
        self.release(image).metadata.deletion_timestamp = Some(Time(NOW));
        self
    }

    /// While a cluster is connecting, no Release is made again.
    pub fn connect_to_another(&mut self, is_connecting: bool) -> &mut Self {
        self.sites.remove("another");
        self.sites.extend(is_connecting.then(|| ("another".into(), Site::default())));
        self
    }

    pub fn cut_off(&mut self, cluster: &str) -> &mut Self {
        *self.site(cluster) = Site { link: Link::Down("no route".into()), ..Site::default() };
        self
    }

    /// Plans and writes until nothing is due. Returns each change of a target's level, in order.
    pub fn run(&mut self) -> String {
        let chart =
            self.snapshot.application.iter().map(|application| application.spec.template.chart.clone());
        let answers = Answers {
            versions: chart.map(|chart| (chart, Ok("1.0.0".into()))).collect(),
            creation_failure: None,
        };
        let digests: ChartAnswers = answers.versions.clone();
        let mut moves = Vec::new();
        for _ in 0..200 {
            let history = application::plan(&self.seen(), &answers, self.now);
            let is_quiet = history.application.is_none() && history.releases.is_empty();
            history
                .application
                .into_iter()
                .for_each(|write| self.snapshot.application = stored(write, &mut self.uids));
            history.releases.into_iter().for_each(|write| self.write_release(write));
            let rollout = rollout::plan(&self.seen(), &digests, self.now);
            let is_quiet = is_quiet
                && rollout.releases.is_empty()
                && rollout.targets.is_empty()
                && rollout.queries.is_empty();
            for Query { ticket, .. } in rollout.queries {
                let values = self.metrics.iter().filter(|it| it.0 == ticket.cluster).map(|it| it.1).collect();
                let named = SERIES
                    .map(String::from)
                    .into_iter()
                    .zip(self.counters.get(&*ticket.cluster).into_iter().flatten().copied());
                let answer = Ok(Answer {
                    values,
                    named: named.collect(),
                    warning: self.warning.clone(),
                    ..Answer::default()
                });
                self.snapshot.measurements.push(Measurement { ticket, time: self.now, answer });
            }
            rollout.releases.into_iter().for_each(|write| self.write_release(write));
            for (cluster, writes) in rollout.targets {
                moves.extend(writes.into_iter().filter_map(|write| self.write_target(&cluster, write)));
            }
            if !self.answer() && is_quiet {
                self.write_journal();
                return moves.join(", ");
            }
        }
        panic!("the plans never come to rest: {moves:?}");
    }

    /// Stores what one plan decides of the Releases, and no more.
    pub fn plan_releases_once(&mut self) {
        let writes = rollout::plan(&self.seen(), &Default::default(), self.now).releases;
        writes.into_iter().for_each(|write| self.write_release(write));
    }

    fn write_journal(&mut self) {
        let Snapshot { application: Some(application), releases, policy, .. } = &self.snapshot else {
            return;
        };
        let (key, receivers) = (policy.key.as_ref(), vec!["retail".into()]);
        let setting = Setting { key, since: NOW, receivers, now: self.now };
        journal::update(
            &mut self.journal,
            (application, releases),
            &std::mem::take(&mut self.sightings),
            &setting,
        );
    }

    pub fn write_release(&mut self, write: Write<Release>) {
        self.sightings
            .extend(Sighting::of(write.object(), self.now).filter(|_| matches!(write, Write::Status { .. })));
        let releases = &mut self.snapshot.releases;
        let position = releases.iter().position(|release| release.name() == write.object().name());
        let place = position.map_or(releases.len()..releases.len(), |position| position..position + 1);
        releases.splice(place, stored(write, &mut self.uids));
    }

    fn write_target(&mut self, cluster: &str, write: TargetWrite) -> Option<String> {
        let name = target_name(&write);
        let site = self.sites.get_mut(cluster)?;
        let targets = site.targets.entry(name).or_default();
        let level = |targets: &Targets| {
            (
                targets.percent(),
                targets.weight(),
                targets.installation.as_ref().is_some_and(|it| it.spec.uninstall),
            )
        };
        let before = level(targets);
        match write {
            TargetWrite::Installation(write) => targets.installation = stored(write, &mut self.uids),
            TargetWrite::Capacity(write) => targets.capacity = stored(write, &mut self.uids),
            TargetWrite::Traffic(write) => targets.traffic = stored(write, &mut self.uids),
        }
        let image = targets.installation.as_ref().map_or("", |target| image(&target.spec.values));
        let change = match level(targets) {
            (percent, ..) if percent != before.0 => Some(format!("{cluster} {image} {percent}%")),
            (_, weight, _) if weight != before.1 => Some(format!("{cluster} {image} weight {weight}")),
            (.., true) if !before.2 => Some(format!("{cluster} {image} uninstall")),
            _ => None,
        };
        site.targets.retain(|_, targets| targets.metadata().count() > 0);
        change
    }

    /// Returns whether any agent had something new to say. Every chart renders ten replicas.
    fn answer(&mut self) -> bool {
        let mut has_news = false;
        for (cluster, site) in
            self.sites.iter_mut().filter(|(cluster, _)| !self.silent.contains(&cluster.as_str()))
        {
            for targets in site.targets.values_mut() {
                let before = targets.clone();
                let is_among = |list: &[(&str, &str)]| {
                    before
                        .installation
                        .as_ref()
                        .is_some_and(|it| list.contains(&(cluster, image(&it.spec.values))))
                };
                let is_over_quota = is_among(&self.over_quota);
                let is_unwell = is_among(&self.unwell) || is_over_quota;
                let pods = before.percent() / 10;
                let ready = |needs_pods: bool| match is_unwell && needs_pods {
                    true => vec![Condition::new("Ready", false).because(reason::PODS_NOT_READY, "crashing")],
                    false => vec![Condition::new("Ready", true)],
                };
                if let Some(target) = &mut targets.installation {
                    let outcome =
                        if target.spec.uninstall { Outcome::Uninstalled } else { Outcome::Installed };
                    install::status(target, &outcome, NOW)
                        .into_iter()
                        .for_each(|write| *target = Arc::new(write.object().clone()));
                }
                if let Some(target) = targets.capacity.as_mut().map(Arc::make_mut) {
                    let proven = target
                        .status
                        .as_ref()
                        .and_then(|status| status.proven_replicas)
                        .filter(|_| is_unwell);
                    target.status = Some(CapacityTargetStatus {
                        observed_generation: target.metadata.generation,
                        desired_replicas: Some(pods),
                        total_replicas: Some(10),
                        replicas: Some(pods),
                        proven_replicas: Some(proven.unwrap_or(pods).min(pods)),
                        conditions: if is_over_quota {
                            let stuck = Condition::new("Ready", false)
                                .because(reason::DEPLOYMENT_STUCK, "exceeded quota: small");
                            vec![stuck, Condition::new(kind::QUOTA_EXCEEDED, true)]
                        } else {
                            ready(pods > 0)
                        },
                        ..CapacityTargetStatus::default()
                    });
                }
                if let Some(target) = targets.traffic.as_mut().map(Arc::make_mut) {
                    target.status = Some(TrafficTargetStatus {
                        observed_generation: target.metadata.generation,
                        pods: Some(pods),
                        selected_pods: Some(pods.min(before.weight())),
                        conditions: ready(before.weight() > 0),
                        ..TrafficTargetStatus::default()
                    });
                }
                has_news |= (&before.installation, &before.capacity, &before.traffic)
                    != (&targets.installation, &targets.capacity, &targets.traffic);
            }
        }
        has_news
    }
}

fn target_name(write: &TargetWrite) -> String {
    match write {
        TargetWrite::Installation(write) => write.object().name(),
        TargetWrite::Capacity(write) => write.object().name(),
        TargetWrite::Traffic(write) => write.object().name(),
    }
    .into()
}

/// The object as an API server has it after the write.
fn stored<K: Resource + Clone + serde::Serialize>(write: Write<K>, uids: &mut u32) -> Option<Arc<K>> {
    let mut object = write.object().clone();
    let changes_spec =
        matches!(&write, Write::Update { from, to } if json!(from)["spec"] != json!(to)["spec"]);
    let meta = object.meta_mut();
    match write {
        Write::Create(_) => {
            *uids += 1;
            (meta.uid, meta.generation) = (Some(uids.to_string()), Some(1));
        }
        Write::Delete(_) => meta.deletion_timestamp = Some(Time(NOW)),
        _ => *meta.generation.get_or_insert(1) += i64::from(changes_spec),
    }
    (!object.is_terminating() || object.has_finalizer(FINALIZER)).then(|| Arc::new(object))
}

pub fn texts(conditions: &[Condition]) -> String {
    Vec::from_iter(conditions.iter().map(ToString::to_string)).join("\n")
}
