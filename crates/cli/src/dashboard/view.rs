//! What the dashboard knows of the management cluster, and whether that is current.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use kube::api::ListParams;
use parking_lot::Mutex;
use slipway_api::{Application, Cluster, GLOBAL_BLOCKS_NAMESPACE, Journal, Meta, Release, RolloutBlock};
use slipway_plan::management::observe::health::out_of_service_since;
use slipway_plan::management::permit::calendar;
use slipway_plan::present::summary::Subject;
use slipway_runtime::cache::{Cache, Source};
use slipway_runtime::client::{describe, status_code};
use slipway_runtime::now;
use tokio::task::JoinSet;

use crate::hub::{DEADLINE, Hub};

/// A watch whose connection is lost may only fall silent, so the API server is asked besides.
const PROBE_EVERY: Duration = Duration::from_secs(2);
const PROBE_PATIENCE: Duration = Duration::from_secs(5);

pub struct View {
    pub hub: Hub,
    /// Who has signed in.
    pub person: Option<String>,
    applications: Arc<Cache<Application>>,
    releases: Arc<Cache<Release>>,
    blocks: Vec<Arc<Cache<RolloutBlock>>>,
    clusters: Arc<Cache<Cluster>>,
    journals: Arc<Cache<Journal>>,
    /// With the status that the API server gave, if any.
    probe_failure: Mutex<Option<(String, Option<u16>)>>,
    _watches: JoinSet<()>,
}

/// The names of the clusters whose numbers are the last that they gave.
pub type Silent = BTreeSet<String>;

fn watch<K: kube::Resource + serde::de::DeserializeOwned + Send + Sync + 'static>(
    hub: &Hub,
    watches: &mut JoinSet<()>,
    source: Source,
) -> Arc<Cache<K>> {
    let cache = Cache::whole(source);
    watches.spawn(cache.clone().run(hub.client.clone(), |_| {}));
    cache
}

impl View {
    pub async fn start(hub: Hub, person: Option<String>) -> Result<Arc<Self>> {
        let (namespace, mut watches) = (hub.namespace.clone(), JoinSet::new());
        let scoped =
            |source: Source| namespace.iter().fold(source, |source, namespace| source.within(namespace));
        let blocks = || Source::of::<RolloutBlock>().indexed_by(|it| vec![it.ns().into()]);
        let global = namespace
            .as_ref()
            .filter(|it| *it != GLOBAL_BLOCKS_NAMESPACE)
            .map(|_| blocks().within(GLOBAL_BLOCKS_NAMESPACE));
        let view = Arc::new(Self {
            applications: watch(
                &hub,
                &mut watches,
                scoped(Source::of::<Application>().indexed_by(|it| vec![it.qualified_name()])),
            ),
            releases: watch(&hub, &mut watches, scoped(Source::of::<Release>())),
            blocks: [scoped(blocks())]
                .into_iter()
                .chain(global)
                .map(|source| watch(&hub, &mut watches, source))
                .collect(),
            clusters: watch(&hub, &mut watches, Source::of::<Cluster>().by_name()),
            journals: watch(
                &hub,
                &mut watches,
                scoped(Source::of::<Journal>().indexed_by(|it| vec![it.qualified_name()])),
            ),
            probe_failure: Mutex::default(),
            _watches: watches,
            person,
            hub,
        });
        let listed = view.applications.first_list().await.and(view.releases.first_list().await);
        listed.map_err(anyhow::Error::msg)?;
        // Not everyone may list these.
        let _ = tokio::join!(view.clusters.first_list(), view.journals.first_list());
        tokio::spawn(Self::keep_probing(Arc::downgrade(&view)));
        Ok(view)
    }

    async fn keep_probing(view: Weak<Self>) {
        loop {
            tokio::time::sleep(PROBE_EVERY).await;
            let Some(view) = view.upgrade() else { return };
            view.probe().await;
        }
    }

    async fn probe(&self) {
        let (api, one) = (self.hub.api::<Application>(), ListParams::default().limit(1));
        let failure = match tokio::time::timeout(PROBE_PATIENCE, api.list_metadata(&one)).await {
            Ok(answer) => answer.err().map(|error| {
                (format!("the management cluster cannot be read: {}", describe(&error)), status_code(&error))
            }),
            Err(_) => Some(("the management cluster does not answer".into(), None)),
        };
        if failure.is_none() && self.probe_failure.lock().is_some() {
            // A kind that this person may not list would never be listed again.
            let others = futures::future::join_all(self.blocks.iter().map(|it| it.refresh()));
            let others = async { tokio::join!(others, self.clusters.refresh(), self.journals.refresh()) };
            let needed = futures::future::join(self.applications.refresh(), self.releases.refresh());
            let (listed, _) = tokio::join!(
                tokio::time::timeout(DEADLINE, needed),
                tokio::time::timeout(PROBE_PATIENCE, others)
            );
            if listed.is_err() {
                return;
            }
        }
        *self.probe_failure.lock() = failure;
    }

    /// Whether the person has lost the right to what it holds.
    pub fn is_refused(&self) -> bool {
        matches!(*self.probe_failure.lock(), Some((_, Some(401 | 403))))
    }

    /// Why what it shows may be old.
    pub fn outage(&self) -> Option<String> {
        let probed = self.probe_failure.lock().clone().map(|(cause, _)| cause);
        probed.or(self.applications.failure()).or(self.releases.failure())
    }

    fn subject_of(&self, application: Arc<Application>) -> Subject {
        let covering = BTreeSet::from([application.ns(), GLOBAL_BLOCKS_NAMESPACE]);
        let blocks =
            covering.iter().flat_map(|namespace| self.blocks.iter().flat_map(|cache| cache.peek(namespace)));
        let blocks = calendar::active(blocks.collect(), now());
        Subject::new(application.clone(), self.releases.peek(&application.qualified_name()), blocks)
    }

    pub fn subject(&self, key: &str) -> Option<Subject> {
        self.applications.peek(key).pop().map(|it| self.subject_of(it))
    }

    pub fn subjects(&self) -> Vec<Subject> {
        self.applications.all().into_iter().map(|it| self.subject_of(it)).collect()
    }

    pub fn active_blocks(&self) -> Vec<Arc<RolloutBlock>> {
        let mut blocks = calendar::active(self.blocks.iter().flat_map(|cache| cache.all()).collect(), now());
        blocks.sort_by_key(|it| it.qualified_name());
        blocks
    }

    /// By name. The error says why they cannot be seen.
    pub fn clusters(&self) -> Result<Vec<Arc<Cluster>>, String> {
        let mut clusters = self.clusters.all();
        clusters.sort_by(|a, b| a.name().cmp(b.name()));
        self.clusters.list_failure().filter(|_| clusters.is_empty()).map_or(Ok(clusters), Err)
    }

    pub fn silent(&self) -> Silent {
        self.clusters
            .all()
            .iter()
            .filter(|it| out_of_service_since(it).is_some())
            .map(|it| it.name().into())
            .collect()
    }

    pub fn journal(&self, key: &str) -> Result<Option<Arc<Journal>>, String> {
        self.journals.list_failure().map_or(Ok(self.journals.peek(key).pop()), Err)
    }
}
