//! Renders a Release's chart once, in the style that it was written for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use slipway_api::rendered::Rendered;
use slipway_api::{DEPLOYER, InstallationTarget, Meta, Style, Values, role};
use slipway_chart::{
    Archive, Capabilities, Manifest, Occasion, RenderError, RenderRequest, ShapeError, lay_out, render_name,
    shape, shape_for_helm, style_of,
};
use slipway_plan::agent::install::{Outcome, with_grant};
use slipway_plan::common::values::Inputs;

use super::kept::INSTALLED;
use super::lookup::Window;
use super::{Controllers, Halt, Pass, TRY_AGAIN, Tenant, secrets};

/// The same input seldom renders differently, but the cluster's capabilities can change.
const RENDER_AGAIN: Duration = Duration::from_secs(30);
/// For a chart that has met a limit.
const RENDER_AGAIN_LATER: Duration = Duration::from_secs(600);

/// Why there is no manifest, and for how long that stands.
struct Flaw(String, Duration);

impl From<ShapeError> for Flaw {
    fn from(error: ShapeError) -> Self {
        Self(error.to_string(), RENDER_AGAIN)
    }
}

impl From<RenderError> for Flaw {
    fn from(error: RenderError) -> Self {
        let message = error.to_string();
        match error {
            RenderError::TooSlow | RenderError::TooHungry | RenderError::TooLong => {
                Self(message, RENDER_AGAIN_LATER)
            }
            _ if message.contains(DEPLOYER) => Self(with_grant(&message), RENDER_AGAIN),
            _ => Self(message, RENDER_AGAIN),
        }
    }
}

impl Pass<'_> {
    pub(super) async fn manifest(
        &mut self,
        target: &InstallationTarget,
        all: &[Arc<InstallationTarget>],
    ) -> Result<Arc<Manifest>, Halt> {
        if let Some((message, _)) = self.memory.bad_charts.get(target.uid()) {
            return Err(Halt::Report(Outcome::BadChart(message.clone())));
        }
        if let Some(manifest) = self.recall(target).await? {
            return Ok(manifest);
        }
        for other in all.iter().filter(|other| other.inventory().is_some() && !other.spec.uninstall) {
            // One that cannot be read says so in its own status.
            let _ = self.recall(other).await;
        }
        let archive = self.archive(target).await?;
        let manifest = self.render(target, all, &archive).await?;
        let application = target.application_name().unwrap_or_default();
        let kept = self.store(application, target.name(), manifest, Some(archive.bytes)).await?;
        Ok(self.memory.kept.entry(target.uid().into()).or_insert(kept).manifest.clone())
    }

    /// Reports a bad chart, and leaves it alone for a while.
    pub(super) fn hold_off(&mut self, target: &InstallationTarget, message: String, wait: Duration) -> Halt {
        self.memory.bad_charts.insert(target.uid().into(), (message.clone(), Instant::now() + wait));
        Halt::Report(Outcome::BadChart(message))
    }

    async fn render(
        &mut self,
        target: &InstallationTarget,
        all: &[Arc<InstallationTarget>],
        archive: &Archive,
    ) -> Result<Manifest, Halt> {
        let shared = self.shared;
        let served = shared.catalogue.current().await?;
        let deployments = shared.context.deployments.peek(self.key);
        let running = deployments.iter().find(|deployment| deployment.release == target.name());
        let follows_helm =
            !target.spec.upgrade && running.is_none() && self.helms_objects(target).await?.is_some();
        let capacities = shared.context.capacities.peek(self.key);
        let runs = |other: &InstallationTarget| {
            capacities.iter().any(|it| it.name() == other.name() && it.spec.percent > 0)
        };
        // Under another name the chart would get other claims, and leave its data behind.
        let follows_its_kind = follows_helm
            || all.iter().any(|it| it.name() != target.name() && it.inventory().is_some() && runs(it));
        let style = match running {
            Some(deployment) if deployment.component.is_empty() => Some(Style::Shipper),
            Some(_) => Some(Style::Helm),
            None => target.spec.chart.style.or(follows_its_kind.then_some(Style::Helm)),
        };
        let is_upgrade = target.spec.upgrade
            || follows_helm
            || all.iter().any(|it| runs(it) && self.has_done(it, INSTALLED));
        let render =
            Render { shared, tenant: &self.tenant, target, capabilities: &served.capabilities, is_upgrade };
        let rendered = self.slot.idle(render.manifest(archive, style)).await;
        let mut manifest =
            rendered.map_err(|Flaw(message, stands_for)| self.hold_off(target, message, stands_for))?;
        // Shipper's Helm may have named the Deployment otherwise, and a Release has only one.
        if let Some(running) = running.filter(|it| !manifest.is_helm_style && it.node_set.is_empty()) {
            for object in &mut manifest.objects {
                if object.is_stepped() {
                    object["metadata"]["name"] = running.name.as_str().into();
                } else if object.role() == Some(role::AUTOSCALER) {
                    object["spec"]["scaleTargetRef"]["name"] = running.name.as_str().into();
                }
            }
        }
        Ok(manifest)
    }
}

struct Render<'a> {
    shared: &'a Controllers,
    tenant: &'a Tenant,
    target: &'a InstallationTarget,
    capabilities: &'a Capabilities,
    is_upgrade: bool,
}

impl Render<'_> {
    async fn manifest(&self, archive: &Archive, style: Option<Style>) -> Result<Manifest, Flaw> {
        let inputs = Inputs::of(&self.target.spec);
        let mut texts = Vec::new();
        for source in self.target.sources() {
            let text = secrets::read(self.tenant, source).await;
            texts.push(text.map_err(|cause| Flaw(format!("valuesFrom: {cause}"), TRY_AGAIN))?);
        }
        match self.shaped(archive, &inputs.resolve(&texts), style).await {
            Ok(manifest) => Ok(Manifest { secrets: texts, ..manifest }),
            Err(flaw) if texts.is_empty() || flaw.1 == RENDER_AGAIN_LATER => Err(flaw),
            // A template can put a value into its error in any form, so the error of a run without them is told.
            Err(_) => {
                let stand_ins = vec!["withheld".to_owned(); texts.len()];
                let sources =
                    Vec::from_iter(self.target.sources().map(|it| format!("{}/{}", it.secret, it.key)))
                        .join(", ");
                let message = match self.shaped(archive, &inputs.resolve(&stand_ins), style).await {
                    Ok(_) => format!(
                        "the chart fails only with the values from the Secrets {sources}, so its error is withheld; check them"
                    ),
                    Err(Flaw(message, _)) => {
                        format!("{message} (with \"withheld\" for each value from a Secret)")
                    }
                };
                Err(Flaw(message, RENDER_AGAIN))
            }
        }
    }

    async fn shaped(
        &self,
        archive: &Archive,
        values: &Values,
        style: Option<Style>,
    ) -> Result<Manifest, Flaw> {
        let (release, labels) = (self.target.name(), self.target.metadata.labels.clone().unwrap_or_default());
        let layout = &self.target.spec.layout;
        if style != Some(Style::Helm) {
            match self.run(archive, values, release, Occasion::default()).await {
                Ok(documents)
                    if style.is_some() || style_of(&documents, release, &labels)? == Style::Shipper =>
                {
                    return Ok(shape(
                        lay_out(documents, release, layout, Style::Shipper)?,
                        release,
                        &labels,
                    )?);
                }
                Ok(_) => {}
                // It may need `lookup`, or its usual name.
                Err(RenderError::Template(_)) if style.is_none() => {}
                Err(error) => return Err(error.into()),
            }
        }

        let window = match archive.mentions_lookup || serde_json::json!(values).to_string().contains("lookup")
        {
            true => Some(Window::open(self.tenant.client.clone()).await),
            false => None,
        };
        let window = window
            .transpose()
            .map_err(|error| Flaw(format!("cannot listen on loopback: {error}"), TRY_AGAIN))?;
        let (is_upgrade, server) = (self.is_upgrade, window.as_ref().map(|window| window.url.as_str()));
        let application = self.target.application_name().unwrap_or_default();
        let documents =
            self.run(archive, values, application, Occasion { is_upgrade, with_crds: true, server }).await;
        // The address differs in each run, and a status must not.
        let documents = documents.map_err(|error| match error {
            RenderError::Template(text) => {
                RenderError::Template(text.replace(server.unwrap_or_default(), ""))
            }
            other => other,
        })?;
        Ok(Manifest {
            is_upgrade,
            ..shape_for_helm(lay_out(documents, release, layout, Style::Helm)?, release, &labels)?
        })
    }

    async fn run(
        &self,
        archive: &Archive,
        values: &Values,
        name: &str,
        occasion: Occasion<'_>,
    ) -> Result<Vec<Value>, RenderError> {
        let request = RenderRequest {
            archive: &archive.bytes,
            name: &render_name(name),
            namespace: self.target.ns(),
            values: Some(values),
            capabilities: self.capabilities,
        };
        self.shared.helm.render_for(&request, occasion).await
    }
}
