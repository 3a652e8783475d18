//! Renders a Release's chart once, and keeps the result in a Secret.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use slipway_api::{InstallationTarget, Meta, MetaMut, label};
use slipway_chart::{Manifest, RenderRequest, render_name, shape};
use slipway_plan::install::{ObjectId, Outcome};
use slipway_runtime::write::post_params;

use super::{Halt, Pass, TRY_AGAIN};

const SECRET_TYPE: &str = "shipper.booking.com/render";
const SECRET_KEY: &str = "manifest";
/// The same input seldom renders differently, but the cluster's capabilities can change.
const RENDER_AGAIN: Duration = Duration::from_secs(30);

pub fn secret_name(release: &str) -> String {
    format!("slipway.render.{release}")
}

impl Pass<'_> {
    pub(super) async fn manifest(&mut self, target: &InstallationTarget) -> Result<Arc<Manifest>, Halt> {
        if let Some(manifest) = self.memory.manifests.get(target.uid()) {
            return Ok(manifest.clone());
        }
        if let Some((message, _)) = self.memory.bad_charts.get(target.uid()) {
            return Err(Halt::Report(Outcome::BadChart(message.clone())));
        }
        let manifest = match self.stored(target.name()).await? {
            Some(manifest) => manifest,
            None => {
                let manifest = self.render(target).await?;
                self.store(target, &manifest).await?;
                manifest
            }
        };
        Ok(self.memory.manifests.entry(target.uid().into()).or_insert(Arc::new(manifest)).clone())
    }

    pub(super) async fn stored(&self, release: &str) -> Result<Option<Manifest>, Halt> {
        let name = secret_name(release);
        let secret = self
            .tenant
            .secrets()
            .get_opt(&name)
            .await
            .map_err(|error| Halt::by(error, format_args!("cannot read the Secret {name}")))?;
        let decode = |secret: Secret| {
            Manifest::decode(&secret.data.unwrap_or_default().remove(SECRET_KEY).unwrap_or_default().0)
        };
        secret.map(decode).transpose().map_err(|error| {
            Halt::Report(Outcome::Failed(format!(
                "the Secret {name} cannot be used: {error}; if you delete it, the chart is rendered again"
            )))
        })
    }

    async fn render(&mut self, target: &InstallationTarget) -> Result<Manifest, Halt> {
        let shared = self.shared;
        let served = shared.catalogue.current().await?;
        let spec = &target.spec;
        let work = async {
            let archive = shared.repositories.archive(&spec.chart, spec.chart_digest.as_deref()).await;
            let request = RenderRequest {
                archive: &archive.map_err(|error| (error.to_string(), TRY_AGAIN))?.bytes,
                name: &render_name(target.name()),
                namespace: target.ns(),
                values: spec.values.as_ref(),
                capabilities: &served.capabilities,
            };
            let documents =
                shared.helm.render(&request).await.map_err(|error| (error.to_string(), RENDER_AGAIN))?;
            shape(documents, target.name(), &target.metadata.labels.clone().unwrap_or_default())
                .map_err(|error| (error.to_string(), RENDER_AGAIN))
        };
        let mut manifest = self.slot.idle(work).await.map_err(|(message, stands_for)| {
            self.memory
                .bad_charts
                .insert(target.uid().into(), (message.clone(), Instant::now() + stands_for));
            Halt::Report(Outcome::BadChart(message))
        })?;
        // Shipper's Helm may have named the Deployment otherwise, and a Release has only one.
        if let Some(running) = shared
            .context
            .deployments
            .peek(self.key)
            .iter()
            .find(|deployment| deployment.release == target.name())
        {
            let deployments = manifest
                .objects
                .iter_mut()
                .filter(|object| ObjectId::of(object, target.ns()).is("apps", "Deployment"));
            deployments.for_each(|deployment| deployment["metadata"]["name"] = running.name.as_str().into());
        }
        Ok(manifest)
    }

    async fn store(&self, target: &InstallationTarget, manifest: &Manifest) -> Result<(), Halt> {
        let name = secret_name(target.name());
        let bytes = manifest.encode().map_err(|error| Halt::Again(error.into()))?;
        let mut secret = Secret {
            type_: Some(SECRET_TYPE.into()),
            immutable: Some(true),
            data: Some([(SECRET_KEY.into(), ByteString(bytes))].into()),
            ..Secret::default()
        };
        secret.metadata.name = Some(name.clone());
        secret.set_label(label::APP, target.application_name().unwrap_or_default());
        secret.set_label(label::RELEASE, target.name());
        let stored = self.tenant.secrets().create(&post_params(), &secret).await;
        stored.map(drop).map_err(|error| {
            Halt::by(error, format_args!("cannot keep the rendered chart in the Secret {name}"))
        })
    }
}
