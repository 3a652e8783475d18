//! The state metrics. They are counted from the caches at each scrape, so none outlives its object.

use std::sync::{Arc, LazyLock};

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::Namespace;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntGaugeVec, Opts};
use slipway_api::condition::kind;
use slipway_api::{Conditions, GLOBAL_BLOCKS_NAMESPACE, Meta, Release, SYSTEM_NAMESPACE, Truth, Write};
use slipway_plan::present::stuck::waiting_since;
use slipway_runtime::cache::{Cache, Source};
use slipway_runtime::leadership::is_leading_the_fleet;
use slipway_runtime::metrics::register;
use slipway_runtime::now;
use slipway_runtime::process::Tasks;

use crate::context::Context;

const SKIPPED_NAMESPACES: [&str; 4] = ["kube-system", "kube-public", "kube-dns", SYSTEM_NAMESPACE];
const RELEASE_CONDITIONS: [&str; 8] = [
    kind::BEHIND,
    kind::BLOCKED,
    kind::CLUSTERS_CHOSEN,
    kind::COMPLETE,
    kind::READY,
    kind::SCHEDULED,
    kind::STALLED,
    kind::STRATEGY_EXECUTED,
];

static TIME_TO_INSTALLATION: LazyLock<Histogram> = LazyLock::new(|| {
    let options = HistogramOpts::new(
        "shipper_metrics_controller_time_to_installation",
        "Seconds from a change of an Application until its Release is installed.",
    );
    register(Histogram::with_opts(options.buckets(vec![1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0])))
});

pub fn start(context: &Arc<Context>, buckets: Vec<f64>, tasks: &mut Tasks) -> Result<()> {
    Histogram::with_opts(durations(&buckets))
        .context("--release-duration-buckets must be numbers in rising order")?;
    LazyLock::force(&TIME_TO_INSTALLATION);
    let namespaces = Cache::with_decoder(Source::of::<Namespace>().by_name(), |_| Ok(()));
    context.follow(tasks, &namespaces, |_, _| {});
    Ok(prometheus::register(Box::new(State { context: context.clone(), namespaces, buckets }))?)
}

pub fn note_installation(write: &Write<Release>) {
    let is_installed = |release: &Release| {
        release
            .strategy_status()
            .is_some_and(|strategy| strategy.conditions.holds(kind::CONTENDER_INSTALLATION))
    };
    if let Write::Status { from, to } = write
        && from.achieved_step().is_none()
        && !from.is_complete()
        && !is_installed(from)
        && is_installed(to)
        && let Some(created) = &to.metadata.creation_timestamp
    {
        TIME_TO_INSTALLATION.observe(now().duration_since(created.0).as_secs_f64().max(0.0));
    }
}

fn durations(buckets: &[f64]) -> HistogramOpts {
    HistogramOpts::new(
        "shipper_objects_release_durations",
        "For how many seconds incomplete Releases have waited, by condition.",
    )
    .buckets(buckets.into())
}

struct State {
    context: Arc<Context>,
    namespaces: Arc<Cache<()>>,
    buckets: Vec<f64>,
}

impl Collector for State {
    fn desc(&self) -> Vec<&Desc> {
        Vec::new()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        // Every replica has the caches, and a sum over them would count each object twice.
        if !is_leading_the_fleet() {
            return Vec::new();
        }
        [self.by_namespace(), self.releases(), self.waits(), self.paces(), self.clusters()]
            .into_iter()
            .flatten()
            .flatten()
            .collect()
    }
}

fn gauge(name: &str, help: &str, labels: &[&str]) -> prometheus::Result<IntGaugeVec> {
    IntGaugeVec::new(Opts::new(format!("shipper_objects_{name}"), help), labels)
}

impl State {
    fn by_namespace(&self) -> prometheus::Result<Vec<MetricFamily>> {
        let count = |name, help, also_skipped: Option<&str>, homes: Vec<String>| {
            let gauge = gauge(name, help, &["namespace"])?;
            let amounts = self
                .namespaces
                .keys()
                .into_iter()
                .map(|namespace| (namespace, 0))
                .chain(homes.into_iter().map(|namespace| (namespace, 1)));
            for (namespace, amount) in amounts.filter(|(namespace, _)| {
                !SKIPPED_NAMESPACES.contains(&&**namespace) && also_skipped != Some(namespace)
            }) {
                gauge.with_label_values(&[namespace]).add(amount);
            }
            Ok::<_, prometheus::Error>(gauge.collect())
        };
        let applications =
            self.context.applications.all().iter().map(|application| application.ns().into()).collect();
        let blocks = self.context.blocks.all().iter().map(|block| block.ns().into()).collect();
        Ok([
            count("applications", "Applications.", Some(GLOBAL_BLOCKS_NAMESPACE), applications)?,
            count("rolloutblocks", "RolloutBlocks.", None, blocks)?,
        ]
        .concat())
    }

    fn releases(&self) -> prometheus::Result<Vec<MetricFamily>> {
        let by_condition = gauge(
            "releases",
            "Releases, once for each condition.",
            &["namespace", "shipper_app", "cond_type", "cond_status", "cond_reason"],
        )?;
        let by_cluster =
            gauge("releases_per_cluster", "Releases that are placed in a cluster.", &["cluster"])?;
        let waits = HistogramVec::new(durations(&self.buckets), &["cond_type"])?;
        for release in self.context.releases.all() {
            for kind in RELEASE_CONDITIONS {
                let condition = release.conditions().find(kind);
                let status = condition.map_or(Truth::False, |condition| condition.status).to_string();
                let reason =
                    condition.map(|condition| condition.reason.as_str()).filter(|reason| !reason.is_empty());
                let application = release.application_name().unwrap_or_default();
                by_condition
                    .with_label_values(&[
                        release.ns(),
                        application,
                        kind,
                        &status,
                        reason.unwrap_or("NoReason"),
                    ])
                    .inc();
            }
            release
                .chosen_clusters()
                .into_iter()
                .for_each(|cluster| by_cluster.with_label_values(&[cluster]).inc());
            let conditions = release
                .strategy_status()
                .filter(|_| !release.is_complete())
                .into_iter()
                .flat_map(|strategy| &strategy.conditions);
            for condition in conditions.filter(|condition| condition.status == Truth::False) {
                let waited = condition
                    .last_transition_time
                    .as_ref()
                    .map_or(0.0, |since| now().duration_since(since.0).as_secs_f64());
                waits.with_label_values(&[&condition.kind]).observe(waited.max(0.0));
            }
        }
        Ok([by_condition.collect(), by_cluster.collect(), waits.collect()].concat())
    }

    fn waits(&self) -> prometheus::Result<Vec<MetricFamily>> {
        let help =
            "For how long a rollout has been short of its step. 0 if it is not, or is blocked or queued.";
        let gauge = gauge("rollout_wait_seconds", help, &["namespace", "shipper_app"])?;
        for application in self.context.applications.all() {
            let since =
                waiting_since(&application, &self.context.releases.peek(&application.qualified_name()));
            let waited = since.map_or(0, |since| now().duration_since(since).as_secs());
            gauge.with_label_values(&[application.ns(), application.name()]).set(waited.max(0));
        }
        Ok(gauge.collect())
    }

    fn paces(&self) -> prometheus::Result<Vec<MetricFamily>> {
        let help = "1 for each cluster that does not move with an Application's rollout.";
        let gauge = gauge("rollout_clusters", help, &["namespace", "shipper_app", "cluster", "pace"])?;
        for release in self.context.releases.all() {
            for (cluster, pace) in release.placements().iter().filter_map(|it| Some((&it.cluster, it.pace?)))
            {
                let application = release.application_name().unwrap_or_default();
                gauge.with_label_values(&[release.ns(), application, cluster, &format!("{pace:?}")]).set(1);
            }
        }
        Ok(gauge.collect())
    }

    fn clusters(&self) -> prometheus::Result<Vec<MetricFamily>> {
        let clusters = gauge("clusters", "Clusters.", &["name", "schedulable", "has_secret"])?;
        let conditions = gauge(
            "cluster_conditions",
            "Clusters, once for each condition.",
            &["name", "cond_type", "cond_status"],
        )?;
        let expiries = gauge(
            "cluster_credential_expiry_seconds",
            "When a Cluster's credential expires, in seconds since 1970.",
            &["name", "credential"],
        )?;
        for cluster in self.context.clusters.all() {
            let status = cluster.status.clone().unwrap_or_default();
            for (credential, validity) in [("token", status.token), ("tunnel", status.tunnel_credential)] {
                if let Some(validity) = validity {
                    expiries
                        .with_label_values(&[cluster.name(), credential])
                        .set(validity.expires_at.0.as_second());
                }
            }
            if cluster.conditions().holds(kind::CREDENTIAL_EXPIRING) {
                conditions.with_label_values(&[cluster.name(), kind::CREDENTIAL_EXPIRING, "True"]).set(1);
            }
            let has_secret = !self.context.secrets.peek(cluster.name()).is_empty();
            let labels = [cluster.name(), &cluster.is_schedulable().to_string(), &has_secret.to_string()];
            clusters.with_label_values(&labels).set(1);
            for kind in [kind::REACHABLE, kind::AGENT_READY] {
                let status = cluster.conditions().find(kind).map_or(Truth::Unknown, |found| found.status);
                conditions.with_label_values(&[cluster.name(), kind, &status.to_string()]).set(1);
            }
        }
        Ok([clusters.collect(), conditions.collect(), expiries.collect()].concat())
    }
}
