//! The kinds that this cluster serves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::version::Info;
use kube::api::ApiResource;
use kube::discovery::{Scope, verbs};
use kube::{Client, Discovery};
use slipway_plan::agent::install::ObjectId;
use slipway_plan::agent::install::rights::Resource;

use super::Halt;

/// How old the list may be for most uses.
const FRESH_ENOUGH: Duration = Duration::from_secs(60);
/// How old it may be when it lacks a kind, or a Helm-style chart is rendered with it.
const JUST_FETCHED: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Kind {
    pub resource: ApiResource,
    pub is_namespaced: bool,
    pub is_listable: bool,
}

pub struct Served {
    /// Within a group, the preferred version comes first.
    pub kinds: Vec<Kind>,
    pub version: Info,
    fetched: Instant,
}

impl Served {
    pub fn resource(&self, object: &ObjectId) -> Option<Resource> {
        let kind = self.kinds.iter().find(|it| object.is(&it.resource.group, &it.resource.kind))?;
        Some(Resource { plural: kind.resource.plural.clone(), is_namespaced: kind.is_namespaced })
    }
}

pub struct Catalogue {
    client: Client,
    known: tokio::sync::Mutex<Option<Arc<Served>>>,
}

impl Catalogue {
    pub fn new(client: Client) -> Self {
        Self { client, known: tokio::sync::Mutex::default() }
    }

    pub async fn current(&self) -> Result<Arc<Served>, Halt> {
        self.no_older_than(FRESH_ENOUGH).await
    }

    pub async fn latest(&self) -> Result<Arc<Served>, Halt> {
        self.no_older_than(JUST_FETCHED).await
    }

    /// The object's kind, in `api_version` if that is served, and else in the preferred version.
    pub async fn find(&self, object: &ObjectId, api_version: Option<&str>) -> Result<Option<Kind>, Halt> {
        let mut other_version = None;
        for age in [Duration::MAX, JUST_FETCHED] {
            let served = self.no_older_than(age).await?;
            let mut versions =
                served.kinds.iter().filter(|kind| object.is(&kind.resource.group, &kind.resource.kind));
            other_version = versions.clone().next().cloned();
            if let Some(kind) =
                versions.find(|kind| api_version.is_none_or(|wanted| kind.resource.api_version == wanted))
            {
                return Ok(Some(kind.clone()));
            }
        }
        Ok(other_version)
    }

    async fn no_older_than(&self, age: Duration) -> Result<Arc<Served>, Halt> {
        let mut known = self.known.lock().await;
        if let Some(served) = known.as_ref().filter(|served| served.fetched.elapsed() < age) {
            return Ok(served.clone());
        }
        let served = self
            .fetch()
            .await
            .map_err(|error| Halt::by(error, "cannot find out which kinds the cluster serves"))?;
        Ok(known.insert(Arc::new(served)).clone())
    }

    async fn fetch(&self) -> kube::Result<Served> {
        let discovery = match Discovery::new(self.client.clone()).run_aggregated().await {
            Ok(discovery) if discovery.has_group("apps") => discovery,
            // Servers before 1.27 have only the slow form.
            _ => Discovery::new(self.client.clone()).run().await?,
        };
        let mut kinds = Vec::new();
        for group in discovery.groups() {
            let mut versions: Vec<_> = group.versions().collect();
            versions.sort_by_key(|version| *version != group.preferred_version_or_latest());
            kinds.extend(versions.into_iter().flat_map(|version| group.versioned_resources(version)).map(
                |(resource, can)| Kind {
                    resource,
                    is_namespaced: can.scope == Scope::Namespaced,
                    is_listable: can.supports_operation(verbs::LIST),
                },
            ));
        }
        Ok(Served { kinds, version: self.client.apiserver_version().await?, fetched: Instant::now() })
    }
}
