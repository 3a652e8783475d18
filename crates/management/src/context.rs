//! The caches and queues that the controllers share, and the snapshot that they plan on.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, CustomResourceExt};
use parking_lot::Mutex;
use slipway_api::{
    Application, Chart, Cluster, DeletionPolicy, GLOBAL_BLOCKS_NAMESPACE, Meta, Release, RolloutBlock,
    SharedStrategy, annotation,
};
use slipway_chart::{FetchError, Repositories};
use slipway_outbound::Outbound;
use slipway_plan::Timestamp;
use slipway_plan::management::observe::snapshot::Snapshot;
use slipway_plan::management::permit::calendar;
use slipway_plan::management::rollout::pacing;
use slipway_plan::present::journal_tail::Tail;
use slipway_runtime::cache::{Cache, Head, Source, application_key, namespace_of};
use slipway_runtime::events::Recorder;
use slipway_runtime::flags::RunFlags;
use slipway_runtime::pacer::Pacer;
use slipway_runtime::process::Tasks;
use slipway_runtime::queue::Queue;
use tokio::sync::{Notify, OnceCell};

use crate::checks::Answers;
use crate::fleet::Fleet;
use crate::questions::Questions;
use crate::tunnels::Tunnels;
use crate::{block, journal, leaders, notifier, policy, turns};

/// Starts the index keys under which an object is found by the blocks that it overrides.
const OVERRIDES: &str = "overrides ";

pub struct Context {
    pub client: Client,
    pub recorder: Recorder,
    pub flags: RunFlags,
    repositories: Repositories,
    pub applications: Arc<Cache<Application>>,
    pub releases: Arc<Cache<Release>>,
    /// By namespace, and by `namespace/name`.
    pub blocks: Arc<Cache<RolloutBlock>>,
    pub clusters: Arc<Cache<Cluster>>,
    /// Those of the system namespace.
    pub secrets: Arc<Cache<Secret>>,
    /// By `namespace/name`.
    pub strategies: Arc<Cache<SharedStrategy>>,
    /// By Application, and with only the entries that have yet to be sent.
    pub journals: Arc<Cache<Tail>>,
    /// The Secrets that name a namespace's own receiver, by namespace.
    pub receivers: Arc<Cache<Secret>>,
    pub requires_strategy: bool,
    pub started: Timestamp,
    pub fleet: Fleet,
    pub tunnels: Tunnels,
    pub outbound: Outbound,
    pub answers: Answers,
    pub versions: Questions,
    pub digests: Questions,
    pub sightings: journal::Sightings,
    pub pauses: notifier::Pauses,
    pub readers: leaders::Readers,
    pub queues: Queues,
    pub pacer: Pacer,
    pub turns: Mutex<turns::TurnIndex>,
    controllers: BTreeSet<&'static str>,
    is_current: OnceCell<()>,
    /// By Application: the UIDs of terminating objects that did not go because their CRD did.
    vetted_deletions: Mutex<HashMap<String, BTreeSet<String>>>,
}

pub struct Queues {
    pub applications: Arc<Queue>,
    /// Keyed by Application too: all its Releases are planned together.
    pub releases: Arc<Queue>,
    pub blocks: Arc<Queue>,
    pub clusters: Arc<Queue>,
    pub certificate: Arc<Queue>,
    /// By Application.
    pub journals: Arc<Queue>,
    /// By the namespace of a receiver.
    pub notices: Arc<Queue>,
    pub sweep: Notify,
}

impl Context {
    pub fn new(
        client: Client,
        recorder: Recorder,
        flags: &RunFlags,
        requires_strategy: bool,
        controllers: BTreeSet<&'static str>,
        tunnels: Tunnels,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            client,
            recorder,
            flags: flags.clone(),
            repositories: Repositories::new(flags.cache_folder())?.allowing(&flags.chart_repositories)?,
            applications: Cache::whole(
                Source::of::<Application>()
                    .renewed_often()
                    .indexed_by(|head| with_overrides(Some(head.qualified_name()), head)),
            ),
            releases: Cache::whole(
                Source::of::<Release>()
                    .renewed_often()
                    .indexed_by(|head| with_overrides(application_key(head), head)),
            ),
            blocks: Cache::whole(
                Source::of::<RolloutBlock>()
                    .renewed_often()
                    .indexed_by(|head| vec![head.ns().into(), head.qualified_name()]),
            ),
            clusters: Cache::whole(Source::of::<Cluster>().by_name()),
            secrets: Cache::whole(Source::of::<Secret>().within(&flags.namespace).by_name()),
            strategies: Cache::whole(
                Source::of::<SharedStrategy>().indexed_by(|head| vec![head.qualified_name()]),
            ),
            journals: journal::cache(),
            receivers: notifier::cache(),
            requires_strategy,
            started: slipway_runtime::now(),
            fleet: Fleet::default(),
            tunnels,
            outbound: Outbound::default(),
            answers: Answers::default(),
            versions: Questions::default(),
            digests: Questions::default(),
            sightings: Mutex::default(),
            pauses: Mutex::default(),
            readers: Mutex::default(),
            queues: Queues {
                applications: Queue::new(&["application_controller_applications"]),
                releases: Queue::new(&["release_controller_releases"]),
                blocks: Queue::new(&["rolloutblock_controller_rolloutblocks"]),
                clusters: Queue::new(&["cluster_controller_clusters"]),
                certificate: Queue::new(&[]),
                journals: Queue::new(&[]),
                notices: Queue::new(&[]),
                sweep: Notify::new(),
            },
            controllers,
            pacer: Pacer::default(),
            turns: Mutex::default(),
            is_current: OnceCell::new(),
            vetted_deletions: Mutex::default(),
        }))
    }

    pub fn runs(&self, controller: &str) -> bool {
        self.controllers.contains(controller)
    }

    pub fn watch(self: &Arc<Self>, tasks: &mut Tasks) {
        self.follow(tasks, &self.applications, Self::note_change);
        self.follow(tasks, &self.releases, |context, key| {
            if !key.starts_with(OVERRIDES) {
                turns::note_change(context, key);
            }
            context.note_change(key);
        });
        self.follow(tasks, &self.blocks, |context, key| match key {
            _ if key.contains('/') => context.queues.blocks.add(key),
            GLOBAL_BLOCKS_NAMESPACE => context.enqueue_all(),
            namespace => context
                .application_keys()
                .iter()
                .filter(|key| namespace_of(key) == namespace)
                .for_each(|key| context.enqueue(key)),
        });
        self.follow(tasks, &self.clusters, |context, name| {
            context.fleet.note_change();
            context.queues.clusters.add(name);
            notifier::note_cluster(context, name);
        });
        self.follow(tasks, &self.secrets, |context, name| {
            context.queues.clusters.add(name);
            match name {
                crate::webhook::SERVICE => context.queues.certificate.add(name),
                notifier::SETTINGS => notifier::start_afresh(context, &context.flags.namespace),
                policy::KEY_SECRET => {
                    context.queues.certificate.add(crate::webhook::SERVICE);
                    context.enqueue_all();
                }
                _ => {}
            }
        });
        self.follow(tasks, &self.strategies, policy::note_change);
        self.follow(tasks, &self.journals, journal::note_change);
        self.follow(tasks, &self.receivers, notifier::start_afresh);
    }

    fn note_change(&self, key: &str) {
        match key.strip_prefix(OVERRIDES) {
            Some(block) => self.queues.blocks.add(block),
            None => {
                let is_urgent = self.is_urgent(key);
                self.queues.applications.set_urgent(key, is_urgent);
                self.queues.releases.set_urgent(key, is_urgent);
                self.enqueue(key);
                leaders::note_change(self, key);
                journal::enqueue(self, key);
            }
        }
    }

    pub fn is_urgent(&self, key: &str) -> bool {
        pacing::is_urgent(self.applications.peek(key).pop().as_deref(), &self.releases.peek(key))
    }

    pub fn follow<V: Send + Sync + 'static>(
        self: &Arc<Self>,
        tasks: &mut Tasks,
        cache: &Arc<Cache<V>>,
        changed: fn(&Self, &str),
    ) {
        let context = self.clone();
        tasks.spawn(cache.clone().run(self.client.clone(), move |key| changed(&context, key)));
    }

    pub async fn synced(&self) {
        tokio::join!(
            self.applications.synced(),
            self.releases.synced(),
            self.blocks.synced(),
            self.clusters.synced(),
            self.secrets.synced()
        );
        // These may lack their CRD or their rights after an upgrade, and rollouts go on without them.
        let _ = tokio::join!(
            self.strategies.first_list(),
            self.journals.first_list(),
            self.receivers.first_list()
        );
    }

    /// A standby's caches may be behind the last leader's writes, so it lists again before it acts.
    pub async fn caught_up(&self) {
        let catch_up = || async {
            if self.flags.leader_elect {
                tokio::join!(
                    self.applications.refresh(),
                    self.releases.refresh(),
                    self.blocks.refresh(),
                    self.clusters.refresh(),
                    self.secrets.refresh()
                );
            }
            self.synced().await;
        };
        self.is_current.get_or_init(catch_up).await;
    }

    pub fn enqueue(&self, key: &str) {
        self.queues.applications.add(key);
        self.queues.releases.add(key);
    }

    pub fn enqueue_all(&self) {
        self.queues.sweep.notify_one();
    }

    pub fn application_keys(&self) -> Vec<String> {
        self.applications.keys().into_iter().filter(|key| !key.starts_with(OVERRIDES)).collect()
    }

    /// The objects that override the block `namespace/name`.
    pub fn overriding(&self, block: &str) -> (Vec<Arc<Application>>, Vec<Arc<Release>>) {
        let key = format!("{OVERRIDES}{block}");
        (self.applications.peek(&key), self.releases.peek(&key))
    }

    pub fn blocks_covering(&self, namespace: &str) -> Vec<Arc<RolloutBlock>> {
        let (mut blocks, unreadable) = self.blocks.sorted();
        // A block holds by being there, whatever it says.
        blocks.extend(unreadable.into_iter().map(|(metadata, _)| {
            Arc::new(RolloutBlock { metadata, ..RolloutBlock::new("", Default::default()) })
        }));
        blocks.retain(|block| [namespace, GLOBAL_BLOCKS_NAMESPACE].contains(&block.ns()));
        blocks
    }

    pub async fn digest(
        &self,
        application: Option<&Application>,
        chart: &Chart,
    ) -> Result<String, FetchError> {
        let mut repositories = self.repositories(application, chart).await?;
        if let Some((application, verify)) = application.zip(chart.verify.as_ref()) {
            let keys = self.chart_secret(application.ns(), &verify.secret_ref.name);
            repositories = repositories.with_keys(keys.await)?;
        }
        repositories.digest(chart).await
    }

    /// As the Application may see them.
    pub async fn repositories(
        &self,
        application: Option<&Application>,
        chart: &Chart,
    ) -> Result<Repositories, FetchError> {
        let Some((namespace, login)) = application.and_then(|it| Some((it.ns(), it.login_for(chart)?)))
        else {
            return Ok(self.repositories.clone());
        };
        // Those hold the clusters' credentials, and an Application chooses where a login is sent.
        if namespace == self.flags.namespace || namespace.starts_with("kube-") {
            return Err(FetchError::BadSecret(format!(
                "{namespace} is a system namespace; move the Application"
            )));
        }
        let secret = self.chart_secret(namespace, &login.name).await;
        let secret =
            secret.map_err(|cause| FetchError::BadSecret(format!("in the management cluster, {cause}")))?;
        self.repositories.with_credentials(&secret)
    }

    async fn chart_secret(&self, namespace: &str, name: &str) -> Result<Secret, String> {
        let secret = slipway_runtime::client::secret(&self.client, namespace, name).await;
        secret.map_err(|cause| match cause.contains("is forbidden") {
            true => format!("mgmt may not read the Secret {namespace}/{name}; add {namespace} to chartSecrets.namespaces in its chart"),
            false => cause,
        })
    }

    pub async fn snapshot(&self, key: &str) -> Result<Snapshot> {
        // Releases are read first, so that the Application is at least as new as what made them.
        let releases = self.releases.get(key)?;
        let application = self.applications.get(key)?.pop();
        let now = slipway_runtime::now();
        let mut snapshot = Snapshot {
            policy: policy::of(self, application.as_deref()),
            leaders: leaders::of(self, application.as_deref()),
            followers: leaders::followers(self, application.as_deref(), &releases),
            application,
            releases,
            blocks: calendar::active(self.blocks_covering(namespace_of(key)), now),
            measurements: self.answers.of(key),
            queues: self.turns.lock().by_cluster.clone(),
            ..Snapshot::default()
        };
        // Another shard writes a block's status, by a clock that may be ahead of this one's.
        if let Some(end) = calendar::first_end(&snapshot.blocks, now) {
            let left = now.duration_until(end).unsigned_abs().min(block::LONGEST_SLEEP);
            [&self.queues.applications, &self.queues.releases].iter().for_each(|it| it.add_after(key, left));
        }
        self.fleet.describe(key, &self.clusters, &mut snapshot);
        snapshot.api_removed = self.are_deletions_void(key, &snapshot).await?;
        Ok(snapshot)
    }

    /// Asks the API server itself: a cache of CRDs could be behind the deletions that theirs caused.
    async fn are_deletions_void(&self, key: &str, snapshot: &Snapshot) -> Result<bool> {
        let objects = snapshot
            .releases
            .iter()
            .map(|release| &release.metadata)
            .chain(snapshot.application.iter().map(|a| &a.metadata));
        let terminating: BTreeSet<_> = objects
            .filter(|meta| meta.deletion_timestamp.is_some())
            .filter_map(|meta| meta.uid.clone())
            .collect();
        if terminating.is_empty() {
            self.vetted_deletions.lock().remove(key);
            return Ok(false);
        }
        if self.vetted_deletions.lock().get(key).is_some_and(|vetted| terminating.is_subset(vetted)) {
            return Ok(false);
        }
        // A namespace takes its objects along in any order, and a Release that goes first is no abort.
        if snapshot
            .application
            .as_ref()
            .is_some_and(|application| application.spec.deletion_policy == Some(DeletionPolicy::Orphan))
            && Api::<Namespace>::all(self.client.clone())
                .get_metadata(namespace_of(key))
                .await?
                .is_terminating()
        {
            return Ok(true);
        }
        let crds = Api::<CustomResourceDefinition>::all(self.client.clone());
        for name in [Application::crd_name(), Release::crd_name()] {
            let crd = crds
                .get_metadata_opt(name)
                .await
                .with_context(|| format!("cannot tell whether the CRD {name} is being deleted"))?;
            if crd.is_none_or(|crd| crd.is_terminating()) {
                return Ok(true);
            }
        }
        self.vetted_deletions.lock().insert(key.into(), terminating);
        Ok(false)
    }
}

fn with_overrides(own: Option<String>, head: &Head) -> Vec<String> {
    own.into_iter()
        .chain(
            head.annotation_list(annotation::BLOCK_OVERRIDE)
                .into_iter()
                .map(|block| format!("{OVERRIDES}{block}")),
        )
        .collect()
}
