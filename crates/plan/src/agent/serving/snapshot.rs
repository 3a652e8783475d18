//! What the agent knows of one Application when it plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use slipway_api::{CapacityTarget, InstallationTarget, ReplicaDemand, Route, TrafficTarget};

use super::view::{Deployment, Endpoints, Pod, Service};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// They say what a Helm-style Release should have.
    pub installation_targets: Vec<Arc<InstallationTarget>>,
    pub capacity_targets: Vec<Arc<CapacityTarget>>,
    pub traffic_targets: Vec<Arc<TrafficTarget>>,
    pub deployments: Vec<Arc<Deployment>>,
    pub demands: Vec<Arc<ReplicaDemand>>,
    pub pods: Vec<Arc<Pod>>,
    /// Those that are shifted.
    pub services: Vec<Arc<Service>>,
    /// The Services of single Releases, for routes.
    pub branches: Vec<Arc<Service>>,
    pub previews: Vec<Arc<Service>>,
    /// Each of [`Self::routes_to_read`] if it exists, or why it cannot be read.
    pub routes: BTreeMap<Route, Result<Option<serde_json::Value>, String>>,
    pub endpoints: Vec<Arc<Endpoints>>,
    /// Those of previews and tests. A pod that only these list does not serve.
    pub side_endpoints: Vec<Arc<Endpoints>>,
    /// Why the last plan's writes failed, by Release.
    pub scaling_faults: BTreeMap<String, String>,
    pub traffic_fault: Option<String>,
    /// Of a route or a branch.
    pub route_fault: Option<String>,
    pub preview_fault: Option<String>,
    /// By Release: the values from Secrets that it was rendered with.
    pub secrets: BTreeMap<String, Vec<String>>,
}
