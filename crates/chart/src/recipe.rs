//! From a chart and its values to a Release's objects, in the style that the chart was written for.

use slipway_api::rendered::Labels;
use slipway_api::{Style, Values};

use crate::shape::{self, Fit, Setting, lay_out, render_name, warnings, with_tests};
use crate::{Archive, Documents, Kustomize, Manifest, RenderError, ShapeError, patches};

#[derive(Debug, thiserror::Error)]
pub enum ChartError {
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error(transparent)]
    Shape(#[from] ShapeError),
}

/// Runs `helm`, with or without a cluster.
pub trait Renderer {
    fn render(
        &self,
        name: &str,
        values: &Values,
        style: Style,
    ) -> impl Future<Output = Result<Documents, RenderError>> + Send;
}

pub struct Recipe<'a> {
    pub archive: &'a Archive,
    pub kustomize: &'a Kustomize,
    pub namespace: &'a str,
    pub application: &'a str,
    pub release: &'a str,
    /// The InstallationTarget's.
    pub labels: &'a Labels,
    /// `None` leaves it to a guess.
    pub style: Option<Style>,
    /// A Shipper-style Release runs, so no sign of Helm's changes the guess.
    pub follows_shipper: bool,
    pub setting: Setting<'a>,
}

impl Recipe<'_> {
    pub async fn manifest(&self, helm: &impl Renderer, values: &Values) -> Result<Manifest, ChartError> {
        if let Some(manifest) = self.in_shipper_style(helm, values).await? {
            return Ok(manifest);
        }
        let mut manifest = self.in_helm_style(helm, values).await?;
        manifest.warnings.extend(warnings::of_unchanged_deployments(&manifest, self.setting.running));
        // Only a second render tells what was generated from what was changed.
        if warnings::has_other_secrets(&manifest, self.setting.running) {
            let again = self.in_helm_style(helm, values).await?;
            manifest.warnings.extend(warnings::of_generated_secrets(&manifest, &again));
        }
        Ok(manifest)
    }

    async fn in_shipper_style(
        &self,
        helm: &impl Renderer,
        values: &Values,
    ) -> Result<Option<Manifest>, ChartError> {
        let Self { release, labels, style, setting: Setting { layout, .. }, .. } = *self;
        if style == Some(Style::Helm) || (style.is_none() && (self.archive.is_from_git || layout.take_over)) {
            return Ok(None);
        }
        let documents = match helm.render(&render_name(release), values, Style::Shipper).await {
            // It may need `lookup`, or its usual name.
            Err(RenderError::Template(_)) if style.is_none() => return Ok(None),
            outcome => outcome?,
        };
        let is_shippers = style.is_some()
            || match shape::fit(&documents.templates, release, labels)? {
                Fit::No => false,
                Fit::DespiteHooks => self.follows_shipper,
                Fit::Yes => self.follows_shipper || (!self.archive.needs_helm && layout.workloads.is_empty()),
                Fit::ByLabel => true,
            };
        match is_shippers {
            false => Ok(None),
            true if !layout.workloads.is_empty() => Err(ShapeError::WorkloadsInShipperStyle.into()),
            true => {
                let Documents { templates: documents, tests, .. } = self.patched(documents).await?;
                let manifest =
                    shape::shape(lay_out(documents, release, layout, Style::Shipper)?, release, labels)?;
                Ok(Some(with_tests(manifest, tests, release)))
            }
        }
    }

    async fn in_helm_style(&self, helm: &impl Renderer, values: &Values) -> Result<Manifest, ChartError> {
        let documents = helm.render(&render_name(self.application), values, Style::Helm).await?;
        let mut documents = self.patched(documents).await?;
        documents.find_hooks_among_tests();
        let originals = self.setting.layout.take_over.then(|| shape::originals(&documents, self.release));
        documents.templates = lay_out(documents.templates, self.release, self.setting.layout, Style::Helm)?;
        let tests = std::mem::take(&mut documents.tests);
        let manifest = shape::shape_for_helm(documents, self.release, self.labels, self.setting)?;
        Ok(Manifest {
            originals: originals.transpose()?.unwrap_or_default(),
            ..with_tests(manifest, tests, self.release)
        })
    }

    async fn patched(&self, documents: Documents) -> Result<Documents, RenderError> {
        patches::apply(self.kustomize, documents, &self.setting.layout.patches, self.namespace).await
    }
}
