//! Runs `helm` against this cluster's APIs.

use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind};
use parking_lot::Mutex;
use serde_json::Value;
use slipway_api::rendered::{Rendered, items};
use slipway_api::{Style, Values};
use slipway_chart::{Archive, Documents, Occasion, RenderError, RenderRequest, Renderer};

use super::catalogue::{Kind, Served};
use super::window::{Refusal, View, Window};
use super::{Controllers, Tenant};

/// One to learn which kinds the templates lack, one for those of `crds/`, and one with them all.
const MAX_RUNS: usize = 3;

pub(super) struct InCluster<'a> {
    pub shared: &'a Controllers,
    pub tenant: &'a Tenant,
    pub archive: &'a Archive,
    pub served: Arc<Served>,
    pub is_upgrade: bool,
    /// Of the last run.
    pub refusals: Mutex<Vec<Refusal>>,
}

impl Renderer for InCluster<'_> {
    async fn render(&self, name: &str, values: &Values, style: Style) -> Result<Documents, RenderError> {
        let latest = if style == Style::Helm { self.shared.catalogue.latest().await.ok() } else { None };
        let (served, mut awaited) = (latest.unwrap_or(self.served.clone()), Vec::<Kind>::new());
        let mut runs_left = MAX_RUNS;
        loop {
            let deployer = (style == Style::Helm).then(|| self.tenant.client.clone());
            let view = View { served: served.clone(), awaited: awaited.clone(), deployer };
            let outcome = self.run(name, values, style, view).await;
            // Helm installs `crds/` first, so its templates see those kinds.
            let mut missing = match &outcome {
                Ok(documents) => documents.crds.iter().flat_map(kinds_defined_by).collect(),
                Err(RenderError::Template(complaint)) => unknown_kinds(complaint),
                Err(_) => Vec::new(),
            };
            let is_same = |a: &Kind, b: &Kind| {
                a.resource.kind == b.resource.kind && a.resource.api_version == b.resource.api_version
            };
            missing.retain(|kind| !served.kinds.iter().chain(&awaited).any(|known| is_same(known, kind)));
            runs_left -= 1;
            if missing.is_empty() || runs_left == 0 {
                return outcome;
            }
            for kind in missing {
                awaited.extend((!awaited.iter().any(|known| is_same(known, &kind))).then_some(kind));
            }
        }
    }
}

impl InCluster<'_> {
    async fn run(
        &self,
        name: &str,
        values: &Values,
        style: Style,
        view: View,
    ) -> Result<Documents, RenderError> {
        let window = Window::open(view)
            .await
            .map_err(|error| RenderError::Template(format!("cannot listen on loopback: {error}")))?;
        let request = RenderRequest {
            archive: &self.archive.bytes,
            name,
            namespace: &self.tenant.namespace,
            values,
            cluster: slipway_chart::Cluster::At(&window.url),
        };
        let occasion =
            Occasion { is_upgrade: self.is_upgrade && style == Style::Helm, with_crds: style == Style::Helm };
        let outcome = self.shared.helm.render(&request, occasion).await;
        *self.refusals.lock() = window.refusals();
        // The address differs in each run, and a status must not.
        outcome.map_err(|error| match error {
            RenderError::Template(text) => RenderError::Template(text.replace(&window.url, "")),
            other => other,
        })
    }
}

fn kind(group: &str, version: &str, name: &str) -> Kind {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, name));
    Kind { resource, is_namespaced: true, is_listable: false }
}

fn kinds_defined_by(object: &Value) -> impl Iterator<Item = Kind> {
    let spec = &object["spec"];
    let served = items(&spec["versions"]).iter().filter(|it| object.is_definition() && it["served"] == true);
    served.filter_map(|it| {
        Some(kind(spec["group"].as_str()?, it["name"].as_str()?, spec["names"]["kind"].as_str()?))
    })
}

/// From each `no matches for kind "Gizmo" in version "example.com/v1"`.
fn unknown_kinds(complaint: &str) -> Vec<Kind> {
    let named = complaint.split("no matches for kind ").skip(1).filter_map(|rest| {
        let mut quoted = rest.split('"').skip(1).step_by(2);
        let (name, version) = (quoted.next()?, quoted.next()?);
        let (group, version) = version.split_once('/').unwrap_or(("", version));
        Some(kind(group, version, name))
    });
    named.collect()
}
