//! `backup prepare` and `backup restore`, in Shipper's format.

use std::collections::HashMap;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use kube::Resource;
use kube::api::{ObjectMeta, Patch};
use serde::{Deserialize, Serialize};
use serde_json::json;
use slipway_api::{Application, Journal, Meta, Release};
use slipway_runtime::client::status_code;
use slipway_runtime::flags::Connection;

use crate::files;
use crate::hub::{Hub, Namespaced, Scope, explain, patching, posting};
use crate::terminal::{Consent, Format, say};

#[derive(Args)]
pub struct Common {
    /// The backup
    #[arg(short, long, default_value = "backup.yaml")]
    file: PathBuf,
    /// How it is written. Either is read
    #[arg(long, default_value = "yaml")]
    format: Format,
    /// Name each Application
    #[arg(short, long, alias = "v")]
    verbose: bool,
    /// Only this namespace [default: all]
    #[arg(short, long)]
    namespace: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write every Application, its Releases and its journal to a file that only you can read
    Prepare {
        #[command(flatten)]
        common: Common,
        /// Accepted for Shipper's sake: in a pod, its account is the default
        #[arg(long)]
        use_in_cluster_config: bool,
    },
    /// Create those of a file that do not exist
    Restore {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Serialize, Deserialize)]
struct Entry {
    application: Application,
    #[serde(default)]
    backup_releases: Option<Vec<Saved>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    journal: Option<Journal>,
}

/// Shipper also saved targets. Ours live in the application clusters.
#[derive(Serialize, Deserialize)]
struct Saved {
    release: Release,
}

impl Command {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let hub = Hub::open(connection, &Scope::default()).await?;
        match self {
            Self::Prepare { common, .. } => {
                prepare(&Hub { namespace: common.namespace.clone(), ..hub }, &common).await
            }
            Self::Restore { common, consent } => restore(&hub, &common, &consent).await,
        }
    }
}

fn saved<K: Resource + Clone>(object: &K) -> K {
    let mut object = object.clone();
    object.meta_mut().managed_fields = None;
    object
}

async fn prepare(hub: &Hub, Common { file, format, verbose, .. }: &Common) -> Result<()> {
    let (mut entries, (subjects, complaints)) = (Vec::new(), hub.readable_subjects().await?);
    // A job that has only the rights that earlier releases asked for goes on saving what it can.
    let journals =
        hub.list::<Journal>("").await.inspect_err(|error| eprintln!("no journal is saved: {error:#}"));
    let journals = HashMap::<_, _>::from_iter(journals.iter().flatten().map(|it| (it.qualified_name(), it)));
    for subject in subjects.iter().filter(|it| !it.application.is_terminating()) {
        let releases = subject
            .releases
            .iter()
            .filter(|it| !it.is_terminating())
            .map(|it| Saved { release: saved(&**it) });
        entries.push(Entry {
            application: saved(&*subject.application),
            backup_releases: Some(releases.collect()),
            journal: journals.get(&subject.application.qualified_name()).map(|it| saved(&***it)),
        });
        verbose.then(|| say(&subject.application.qualified_name())).transpose()?;
    }
    // An earlier backup stays whole until this one is.
    let write = || {
        let mut next =
            tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().unwrap_or(Path::new("/")))?;
        next.write_all(format.encode(&entries)?.as_bytes())?;
        next.as_file().sync_all()?;
        anyhow::Ok(next.persist(file)?)
    };
    write().with_context(|| format!("cannot write {}", file.display()))?;
    say(&format!("{} Applications are saved in {}", entries.len(), file.display()))?;
    ensure!(complaints.is_empty(), "others are missing from it: {}", complaints.join(". "));
    Ok(())
}

async fn restore(
    hub: &Hub,
    Common { file, verbose, namespace, .. }: &Common,
    consent: &Consent,
) -> Result<()> {
    let mut entries = Vec::new();
    for document in files::documents(&files::read(file)?)? {
        let read = serde_json::from_value::<Vec<Entry>>(document.value);
        entries
            .extend(read.with_context(|| format!("{} is not what `backup prepare` writes", file.display()))?);
    }
    entries.retain(|entry| namespace.as_deref().is_none_or(|it| it == entry.application.ns()));
    consent.ask(&format!("Restore {} Applications? Join every cluster first.", entries.len()))?;
    let (mut restored, mut failures) = (0, 0);
    for entry in &entries {
        let name = entry.application.qualified_name();
        match restore_one(&hub.within(entry.application.ns()), entry).await {
            Ok(false) => say(&format!("{name} exists, and is left as it is"))?,
            Ok(true) => (restored, _) = (restored + 1, verbose.then(|| say(&name)).transpose()?),
            Err(error) => (failures, ()) = (failures + 1, eprintln!("{name}: {error:#}")),
        }
    }
    ensure!(failures == 0, "{failures} Applications were not restored; mend that, and run this again");
    say(&format!("{restored} Applications are restored"))
}

/// The Releases and the journal come first, so that a running `mgmt` makes no new ones.
async fn restore_one(hub: &Hub, entry: &Entry) -> Result<bool> {
    if let Some(found) = hub.find(entry.application.name()).await? {
        ensure!(!found.application.is_terminating(), "it is being deleted; wait until it has gone");
        return Ok(false);
    }
    let releases = || entry.backup_releases.iter().flatten().map(|saved| &saved.release);
    // One that overrides a block needs that to exist, and the others are denied once it does. So each is tried.
    let mut created = Ok(());
    for release in releases() {
        created = created.and(create(hub, release).await);
    }
    created?;
    if let Some(journal) = &entry.journal {
        create(hub, journal).await?;
    }
    create(hub, &entry.application).await?;
    let owner = hub.api::<Application>().get(entry.application.name()).await?.owner_ref(&());
    for release in releases() {
        let patch = Patch::Merge(json!({"metadata": {"ownerReferences": [owner]}}));
        hub.api::<Release>().patch(release.name(), &patching(), &patch).await.map_err(explain)?;
    }
    Ok(true)
}

async fn create<K: Namespaced>(hub: &Hub, saved: &K) -> Result<()> {
    // A block would deny it before it met a conflict.
    if hub.api::<K>().get_metadata_opt(saved.name()).await.map_err(explain)?.is_some() {
        return Ok(());
    }
    let mut object = saved.clone();
    let ObjectMeta { name, namespace, labels, annotations, .. } = saved.meta().clone();
    *object.meta_mut() = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
    match hub.api().create(&posting(), &object).await {
        Err(error) if status_code(&error) == Some(409) => return Ok(()),
        outcome => outcome.map_err(explain)?,
    };
    // It is about an earlier object's generation, so it is no evidence.
    let mut status = json!(saved)["status"].take();
    if let Some(fields) = status.as_object_mut() {
        fields.remove("observedGeneration");
        hub.api::<K>()
            .patch_status(saved.name(), &patching(), &Patch::Merge(json!({"status": status})))
            .await
            .map_err(explain)?;
    }
    Ok(())
}
