//! The management cluster, as the person who runs the command may see it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::{Api, Client, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;
use slipway_api::{Application, Cluster, GLOBAL_BLOCKS_NAMESPACE, Meta, Release, RolloutBlock, Write, label};
use slipway_plan::management::permit::calendar;
use slipway_plan::present::summary::Subject;
use slipway_runtime::client::{connect, describe, status_code};
use slipway_runtime::flags::Connection;
use slipway_runtime::write::{Writable, merge_patch};

pub const DEADLINE: Duration = Duration::from_secs(30);
/// Between two looks at what is changing.
pub const PACE: Duration = Duration::from_millis(500);
/// Not that of the controllers, whose writes pass a block.
const MANAGER: &str = "slipway-cli";
/// `mgmt` may write a busy Release's status several times while it is read once.
const TRIES: usize = 20;

#[derive(Args, Default)]
pub struct Scope {
    /// The Application's namespace [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,
}

#[derive(Args)]
pub struct Target {
    /// The Application's name
    pub application: String,
    #[command(flatten)]
    pub scope: Scope,
}

pub trait Namespaced: Writable + Resource<Scope = NamespaceResourceScope> {}
impl<K: Writable + Resource<Scope = NamespaceResourceScope>> Namespaced for K {}

#[derive(Clone)]
pub struct Hub {
    pub client: Client,
    /// `None` for all.
    pub namespace: Option<String>,
}

struct Unreadable {
    /// `namespace/name`.
    application: String,
    complaint: String,
}

impl Unreadable {
    fn of(kind: &str, object: &RawValue, error: &serde_json::Error) -> Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Names,
        }
        #[derive(Deserialize)]
        struct Names {
            namespace: String,
            name: String,
            #[serde(default)]
            labels: HashMap<String, String>,
        }
        let Names { namespace, name, labels } = serde_json::from_str::<Object>(object.get())?.metadata;
        let application = labels.get(label::APP).filter(|_| kind != "Application").unwrap_or(&name);
        Ok(Self {
            application: format!("{namespace}/{application}"),
            complaint: format!(
                "the {kind} {namespace}/{name} cannot be read: {error}; mend or delete it with kubectl"
            ),
        })
    }
}

pub fn posting() -> PostParams {
    PostParams { field_manager: Some(MANAGER.into()), dry_run: false }
}

pub fn patching() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

/// An error of a call to the management cluster, with what to do about it.
pub fn explain(error: kube::Error) -> anyhow::Error {
    let remedy = match &error {
        kube::Error::Api(status)
            if status.code == 404 && status.details.as_ref().is_none_or(|it| it.name.is_empty()) =>
        {
            "; this is no management cluster, so check --context"
        }
        kube::Error::Api(status) if status.code == 401 => "; log in again",
        kube::Error::Api(_) => "",
        _ => "; check --context and your network",
    };
    anyhow!("{}{remedy}", describe(&error))
}

/// An application cluster, with the person's own credential.
pub async fn through_context(connection: &Connection, context: &str) -> Result<Client> {
    let there = Connection { context: Some(context.into()), master: None, ..connection.clone() };
    connect(
        there
            .config()
            .await
            .map_err(|error| anyhow!("cannot use the context {context:?}: {}", error.root_cause()))?,
        DEADLINE,
    )
}

impl Hub {
    pub async fn open(connection: &Connection, scope: &Scope) -> Result<Self> {
        let client = connect(connection.config().await?, DEADLINE)?;
        Ok(Self {
            namespace: Some(scope.namespace.clone().unwrap_or(client.default_namespace().into())),
            client,
        })
    }

    pub async fn everywhere(connection: &Connection) -> Result<Self> {
        Ok(Self { namespace: None, ..Self::open(connection, &Scope::default()).await? })
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { client: self.client.clone(), namespace: Some(namespace.into()) }
    }

    pub fn api<K: Namespaced>(&self) -> Api<K> {
        self.namespace
            .as_ref()
            .map_or_else(|| Api::all(self.client.clone()), |it| Api::namespaced(self.client.clone(), it))
    }

    pub async fn list<K: Namespaced>(&self, selector: &str) -> Result<Vec<Arc<K>>> {
        let (readable, unreadable) = self.list_each(selector).await?;
        unreadable.into_iter().next().map_or(Ok(readable), |it| Err(anyhow!(it.complaint)))
    }

    /// Decodes each on its own, so that one tenant's object fails no other's.
    async fn list_each<K: Namespaced>(&self, selector: &str) -> Result<(Vec<Arc<K>>, Vec<Unreadable>)> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Box<RawValue>>,
        }
        let request =
            Request::new(self.api::<K>().resource_url()).list(&ListParams::default().labels(selector))?;
        let (mut readable, mut unreadable) = (Vec::new(), Vec::new());
        for item in self.client.request::<List>(request).await.map_err(explain)?.items {
            match serde_json::from_str(item.get()) {
                Ok(object) => readable.push(Arc::new(object)),
                Err(error) => unreadable.push(Unreadable::of(&K::kind(&()), &item, &error)?),
            }
        }
        Ok((readable, unreadable))
    }

    /// As the API server knows them.
    pub async fn user(&self) -> Result<String> {
        let review =
            Api::<SelfSubjectReview>::all(self.client.clone()).create(&posting(), &Default::default()).await;
        let status = review.map_err(|error| anyhow!(describe(&error)))?.status;
        status.and_then(|it| it.user_info?.username).context("the API server names no user")
    }

    pub async fn clusters(&self) -> Result<Vec<Arc<Cluster>>> {
        let all = Api::<Cluster>::all(self.client.clone()).list(&ListParams::default()).await;
        Ok(all.map_err(explain)?.into_iter().map(Arc::new).collect())
    }

    /// Those that are active, and that this person may see.
    async fn blocks(&self) -> Vec<Arc<RolloutBlock>> {
        let mut blocks = self.list("").await.unwrap_or_default();
        if self.namespace.as_ref().is_some_and(|it| it != GLOBAL_BLOCKS_NAMESPACE) {
            blocks.extend(self.within(GLOBAL_BLOCKS_NAMESPACE).list("").await.unwrap_or_default());
        }
        calendar::active(blocks, slipway_runtime::now())
    }

    pub async fn find(&self, name: &str) -> Result<Option<Subject>> {
        let application = match self.api::<Application>().get(name).await {
            Err(kube::Error::Api(status))
                if status.code == 404 && status.details.as_ref().is_some_and(|it| it.name == name) =>
            {
                return Ok(None);
            }
            read => read.map_err(explain)?,
        };
        let releases = self.list(&format!("{}={name}", label::APP)).await?;
        Ok(Some(Subject::new(Arc::new(application), releases, self.blocks().await)))
    }

    pub async fn subject(&self, name: &str) -> Result<Subject> {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        self.find(name).await?.with_context(|| {
            format!("the namespace {namespace} has no Application {name:?}; `status -A` lists them all")
        })
    }

    pub async fn subjects(&self) -> Result<Vec<Subject>> {
        let (subjects, complaints) = self.readable_subjects().await?;
        complaints.into_iter().next().map_or(Ok(subjects), |it| Err(anyhow!(it)))
    }

    /// With a complaint for each object that keeps an Application out of them.
    pub async fn readable_subjects(&self) -> Result<(Vec<Subject>, Vec<String>)> {
        let ((mut applications, mut unreadable), blocks) =
            (self.list_each::<Application>("").await?, self.blocks().await);
        let (all_releases, more) = self.list_each::<Release>(label::APP).await?;
        unreadable.extend(more);
        applications.retain(|it| unreadable.iter().all(|other| other.application != it.qualified_name()));
        let mut releases = HashMap::<_, Vec<_>>::new();
        for release in all_releases {
            releases
                .entry(format!("{}/{}", release.ns(), release.application_name().unwrap_or_default()))
                .or_default()
                .push(release);
        }
        let subject = |it: Arc<Application>| {
            Subject::new(
                it.clone(),
                releases.remove(&it.qualified_name()).unwrap_or_default(),
                blocks.clone(),
            )
        };
        Ok((
            applications.into_iter().map(subject).collect(),
            unreadable.into_iter().map(|it| it.complaint).collect(),
        ))
    }

    /// Decides on the Application as it is now and writes that, once more if someone else was faster.
    pub async fn steer<K: Namespaced>(
        &self,
        name: &str,
        decide: impl Fn(&Subject) -> Result<Write<K>, String>,
    ) -> Result<K> {
        for _ in 0..TRIES {
            match self.write(&decide(&self.subject(name).await?).map_err(anyhow::Error::msg)?).await {
                Err(error) if status_code(&error) == Some(409) => {}
                outcome => return outcome.map_err(explain),
            }
        }
        Err(anyhow!("{name} keeps changing; try again"))
    }

    pub async fn write<K: Namespaced>(&self, write: &Write<K>) -> kube::Result<K> {
        let to = write.object();
        let api = self.within(to.ns()).api::<K>();
        let patch = if let Write::Update { from, .. } = write { merge_patch(&**from, to) } else { None };
        match patch {
            Some(patch) => api.patch(to.name(), &patching(), &Patch::Merge(patch)).await,
            None => api.replace(to.name(), &posting(), to).await,
        }
    }
}
