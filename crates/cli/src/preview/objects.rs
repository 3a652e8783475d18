//! Renders a chart as an agent would, but without its cluster: `lookup` and `valuesFrom` find nothing.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use slipway_api::rendered::Rendered;
use slipway_api::{Application, Chart, Cluster, Meta, Release, Style, label};
use slipway_chart::{
    Archive, Capabilities, Helm, Occasion, RenderError, RenderRequest, Repositories, lay_out, render_name,
    shape, shape_for_helm, style_of,
};
use slipway_plan::common::values::Inputs;
use slipway_plan::management::state::inputs::Contributions;
use slipway_plan::present::summary::Subject;

use crate::hub::Hub;
use crate::terminal::Format;

const MASK: &str = "masked";

pub struct Renderer {
    pub clusters: Vec<Arc<Cluster>>,
    hub: Hub,
    helm: Helm,
    cache: tempfile::TempDir,
}

/// About what the template's Release would be called.
pub fn next_name(subject: &Subject) -> String {
    let application = &subject.application;
    subject.current().map_or_else(
        || format!("{}-{}-0", application.name(), application.spec.template.hash()),
        |it| it.name().into(),
    )
}

impl Renderer {
    pub async fn new(hub: &Hub, helm: &Path) -> Result<Self> {
        Ok(Self {
            clusters: hub.clusters().await?,
            hub: hub.clone(),
            helm: Helm::locate(helm)?,
            cache: tempfile::tempdir()?,
        })
    }

    async fn repositories(&self, application: &Application, chart: &Chart) -> Result<Repositories> {
        let mut repositories = Repositories::new(self.cache.path().into())?;
        if let Some(login) = application.login_for(chart) {
            let secret =
                slipway_runtime::client::secret(&self.hub.client, application.ns(), &login.name).await;
            repositories = repositories.with_credentials(&secret.map_err(anyhow::Error::msg)?)?;
        }
        Ok(repositories)
    }

    pub async fn resolve(&self, application: &Application) -> Result<String> {
        let chart = &application.spec.template.chart;
        Ok(self.repositories(application, chart).await?.resolve(chart).await?)
    }

    async fn fetch(&self, application: &Application, chart: &Chart) -> Result<Archive> {
        let repositories = self.repositories(application, chart).await?;
        let version = repositories.resolve(chart).await?;
        Ok(repositories.archive(&Chart { version, ..chart.clone() }, None).await?)
    }

    /// Of the Release, or else of the template, with `name` as the Release's.
    pub async fn objects(
        &self,
        subject: &Subject,
        release: Option<&Release>,
        name: &str,
        cluster: &str,
    ) -> Result<Vec<Value>> {
        let application = &subject.application;
        let cluster = self
            .clusters
            .iter()
            .find(|it| it.name() == cluster)
            .with_context(|| format!("{cluster} is not joined"))?;
        let environment = release.map_or(&application.spec.template, |it| &it.spec.environment);
        let inputs = release
            .map_or_else(
                || Ok(Inputs::at_present(environment, cluster)),
                |it| Contributions::preview(it, cluster),
            )
            .map_err(anyhow::Error::msg)?;
        let (archive, values) = (
            self.fetch(application, &environment.chart).await?,
            inputs.resolve(&vec![MASK.into(); inputs.layers.len()]),
        );
        let kubernetes_version =
            cluster.status.as_ref().and_then(|it| it.kubernetes_version.clone()).unwrap_or_default();
        let capabilities = Capabilities { kubernetes_version, api_versions: Vec::new() };
        let run = async |name: &str, occasion| {
            let request = RenderRequest {
                archive: &archive.bytes,
                name: &render_name(name),
                namespace: application.ns(),
                values: Some(&values),
                capabilities: &capabilities,
            };
            self.helm.render_for(&request, occasion).await
        };
        let mut labels = application.metadata.labels.clone().unwrap_or_default();
        labels.extend([(label::APP.into(), application.name().into()), (label::RELEASE.into(), name.into())]);
        let style = environment.chart.style;
        if style != Some(Style::Helm) {
            match run(name, Occasion::default()).await {
                Ok(documents)
                    if style.is_some() || style_of(&documents, name, &labels)? == Style::Shipper =>
                {
                    return Ok(shape(
                        lay_out(documents, name, &inputs.layout, Style::Shipper)?,
                        name,
                        &labels,
                    )?
                    .objects);
                }
                Ok(_) | Err(RenderError::Template(_)) if style.is_none() => {}
                outcome => drop(outcome?),
            }
        }
        let documents = run(
            application.name(),
            Occasion { is_upgrade: !subject.releases.is_empty(), with_crds: true, server: None },
        )
        .await?;
        Ok(shape_for_helm(lay_out(documents, name, &inputs.layout, Style::Helm)?, name, &labels)?.objects)
    }

    pub async fn render(
        &self,
        subject: &Subject,
        release: Option<&Release>,
        name: &str,
        cluster: &str,
    ) -> Result<String> {
        let objects = self
            .objects(subject, release, name, cluster)
            .await
            .with_context(|| format!("cannot render for {cluster}"))?;
        let as_yaml = |mut object: Value| {
            for field in
                ["data", "stringData"].into_iter().filter(|_| object.is("", "Secret")).collect::<Vec<_>>()
            {
                object
                    .get_mut(field)
                    .and_then(Value::as_object_mut)
                    .into_iter()
                    .flatten()
                    .for_each(|(_, value)| *value = MASK.into());
            }
            object.sort_all_objects();
            Ok(format!("---\n{}", Format::Yaml.encode(&object)?))
        };
        objects.into_iter().map(as_yaml).collect()
    }
}
