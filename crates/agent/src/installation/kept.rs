//! The Secret that keeps a Release's rendered chart, and a note of what has been done once and for all.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::Patch;
use serde_json::json;
use slipway_api::meta::join;
use slipway_api::{InstallationTarget, Meta, MetaMut, annotation, label};
use slipway_chart::Manifest;
use slipway_plan::agent::install::Outcome;
use slipway_runtime::write::{patch_params, post_params};
use tokio::sync::OwnedSemaphorePermit;

use super::{Halt, Pass};

const SECRET_TYPE: &str = "shipper.booking.com/render";
const SECRET_KEY: &str = "manifest";
const ARCHIVE_KEY: &str = "chart";
/// What a Secret holds.
const MAX_BYTES: usize = 1 << 20;
/// If the two are larger together, the archive is left out.
const ROOM_FOR_ARCHIVE: usize = 512 << 10;

/// Notes. The others are hook events, and single hooks as `event/kind/name`.
pub const INSTALLED: &str = "installed";
pub const FINISHED: &str = "finished";
pub const LEAVING: &str = "leaving";
/// Starts the note that a `once` hook's run has succeeded here.
pub const ONCE: &str = "once/";

pub fn secret_name(release: &str) -> String {
    format!("slipway.render.{release}")
}

/// For the renders of all Applications. One of under a MiB needs none, so that it never waits for another's.
pub const ROOM_MIB: usize = 256;

pub struct Kept {
    /// With its room. `None` once another has needed that; it is then read again.
    manifest: Option<(Arc<Manifest>, OwnedSemaphorePermit)>,
    /// The values from Secrets that it was rendered with.
    pub secrets: Vec<String>,
    done: BTreeSet<String>,
    version: Option<String>,
}

impl Kept {
    pub fn manifest(&self) -> Option<Arc<Manifest>> {
        self.manifest.as_ref().map(|(manifest, _)| manifest.clone())
    }

    fn give_room_up(&mut self) {
        self.manifest.take_if(|(_, room)| room.num_permits() > 0);
    }
}

impl Pass<'_> {
    /// `None` if the chart has not been rendered here.
    pub(super) async fn recall(
        &mut self,
        target: &InstallationTarget,
    ) -> Result<Option<Arc<Manifest>>, Halt> {
        if let Some(manifest) = self.memory.kept.get(target.uid()).and_then(Kept::manifest) {
            return Ok(Some(manifest));
        }
        let stored = self.stored(target.name()).await?;
        stored.map(|(manifest, secret)| self.keep(target, manifest, &secret)).transpose()
    }

    /// Holds it in memory, with the notes on its Secret.
    pub(super) fn keep(
        &mut self,
        target: &InstallationTarget,
        manifest: Manifest,
        secret: &Secret,
    ) -> Result<Arc<Manifest>, Halt> {
        let size = u32::try_from(manifest.weight_in_bytes() >> 20).unwrap_or(u32::MAX);
        let take_room = || self.shared.room.clone().try_acquire_many_owned(size).ok();
        let room = take_room().or_else(|| {
            let mut idle = self.shared.memories.lock();
            let all = idle.values_mut().chain([&mut *self.memory]);
            all.flat_map(|memory| memory.kept.values_mut()).for_each(Kept::give_room_up);
            take_room()
        });
        let manifest = Arc::new(manifest);
        let kept = Kept {
            manifest: room.map(|room| (manifest.clone(), room)),
            secrets: manifest.secrets.clone(),
            done: secret.annotation_list(annotation::DONE).into_iter().map(Into::into).collect(),
            version: secret.metadata.resource_version.clone(),
        };
        let held = kept.manifest();
        self.memory.kept.insert(target.uid().into(), kept);
        held.ok_or_else(|| {
            Halt::waiting(format!(
                "its objects wait for room, since large charts take all of their {ROOM_MIB} MiB"
            ))
        })
    }

    /// With its Secret, whose data is taken.
    pub(super) async fn stored(&self, release: &str) -> Result<Option<(Manifest, Secret)>, Halt> {
        let name = secret_name(release);
        let secret = self.tenant.secrets().get_opt(&name).await;
        let secret =
            secret.map_err(|error| Halt::by(error, format_args!("cannot read the Secret {name}")))?;
        let decode = |mut secret: Secret| {
            let bytes = secret.data.take().unwrap_or_default().remove(SECRET_KEY).unwrap_or_default().0;
            Manifest::decode(&bytes).map(|manifest| (manifest, secret))
        };
        secret.map(decode).transpose().map_err(|error| {
            Halt::Report(Outcome::Failed(format!(
                "the Secret {name} cannot be used: {error}; if you delete it, the chart is rendered again"
            )))
        })
    }

    pub(super) async fn stored_archive(&self, release: &str) -> Option<Vec<u8>> {
        let secret = self.tenant.secrets().get(&secret_name(release)).await.ok()?;
        Some(secret.data?.remove(ARCHIVE_KEY)?.0)
    }

    /// With the archive, a rollback to this Release needs no repository.
    pub(super) async fn store(
        &self,
        application: &str,
        release: &str,
        manifest: &Manifest,
        archive: Option<Vec<u8>>,
    ) -> Result<Secret, Halt> {
        let name = secret_name(release);
        let bytes = manifest.encode().map_err(|error| Halt::Again(error.into()))?;
        if bytes.len() > MAX_BYTES {
            let message = "the chart renders more than the limit of 1 MiB when gzipped; make it smaller";
            return Err(Halt::Report(Outcome::BadChart(message.into())));
        }
        let archive = archive.filter(|archive| archive.len() + bytes.len() <= ROOM_FOR_ARCHIVE);
        let entries = [(SECRET_KEY, bytes)].into_iter().chain(archive.map(|archive| (ARCHIVE_KEY, archive)));
        let mut secret = Secret {
            type_: Some(SECRET_TYPE.into()),
            immutable: Some(true),
            data: Some(entries.map(|(key, bytes)| (key.into(), ByteString(bytes))).collect()),
            ..Secret::default()
        };
        secret.metadata.name = Some(name.clone());
        secret.set_label(label::APP, application);
        secret.set_label(label::RELEASE, release);
        let stored = self.tenant.secrets().create(&post_params(), &secret).await;
        stored.map_err(|error| {
            Halt::by(error, format_args!("cannot keep the rendered chart in the Secret {name}"))
        })
    }

    pub(super) fn has_done(&self, target: &InstallationTarget, what: &str) -> bool {
        self.memory.kept.get(target.uid()).is_some_and(|kept| kept.done.contains(what))
    }

    pub(super) fn runs_done(&self, target: &InstallationTarget) -> Vec<String> {
        let notes = self.memory.kept.get(target.uid()).into_iter().flat_map(|kept| &kept.done);
        notes.filter_map(|note| note.strip_prefix(ONCE)).map(Into::into).collect()
    }

    pub(super) async fn note(&mut self, target: &InstallationTarget, what: &str) -> Result<(), Halt> {
        // If the write fails, it is not known what the Secret holds.
        let Some(mut kept) = self.memory.kept.remove(target.uid()) else { return Ok(()) };
        if kept.done.insert(what.into()) {
            let name = secret_name(target.name());
            let metadata =
                json!({"resourceVersion": kept.version, "annotations": {annotation::DONE: join(&kept.done)}});
            let patch = Patch::Merge(json!({"metadata": metadata}));
            let written = self.tenant.secrets().patch_metadata(&name, &patch_params(), &patch).await;
            let written =
                written.map_err(|error| Halt::by(error, format_args!("cannot write the Secret {name}")))?;
            kept.version = written.metadata.resource_version;
        }
        self.memory.kept.insert(target.uid().into(), kept);
        Ok(())
    }
}
