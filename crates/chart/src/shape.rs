//! Checks what a chart rendered, and makes it fit to roll out: labelled, ordered and at zero replicas.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use slipway_api::{annotation, label};

use crate::Manifest;

const MAX_HELM_NAME: usize = 53;

/// Other kinds follow alphabetically.
const INSTALL_ORDER: [&str; 25] = [
    "Namespace",
    "ResourceQuota",
    "LimitRange",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "ServiceAccount",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "StatefulSet",
    "Job",
    "CronJob",
    "Ingress",
    "APIService",
];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ShapeError {
    #[error("document {0} of the chart's output lacks apiVersion, kind or metadata.name")]
    NotAnObject(usize),
    #[error("{object}: {field} must be {expected}")]
    Field { object: String, field: String, expected: &'static str },
    #[error("the chart renders {0} twice; give each its own name")]
    Duplicate(String),
    #[error("the chart must render exactly one apps/v1 Deployment, and it renders {0}")]
    DeploymentCount(usize),
    #[error(
        "the name of the Deployment {0:?} must contain {{{{ .Release.Name }}}}, so that two Releases can run side by side"
    )]
    DeploymentName(String),
    #[error(
        "the chart renders {services} Services, {labelled} of them labelled shipper-lb: production; it needs one Service, or one with that label"
    )]
    TrafficService { services: usize, labelled: usize },
    #[error(
        "the Service {0:?} selects pods by the label `release`, so it could serve only one Release; remove that key, or label the Application enable-helm-release-workaround: \"true\""
    )]
    ReleaseSelector(String),
}

/// The name under which a Release is rendered. Helm refuses long names, so those end in a hash.
pub fn render_name(release: &str) -> String {
    if release.len() <= MAX_HELM_NAME {
        return release.into();
    }
    let hash = hex::encode(&Sha256::digest(release)[..4]);
    let start = &release[..release.floor_char_boundary(MAX_HELM_NAME - hash.len() - 1)];
    format!("{}-{hash}", start.trim_end_matches(['-', '.']))
}

/// `labels` are the InstallationTarget's, and `release` is its name.
pub fn shape(
    documents: Vec<Value>,
    release: &str,
    labels: &BTreeMap<String, String>,
) -> Result<Manifest, ShapeError> {
    let mut objects = documents
        .into_iter()
        .enumerate()
        .map(|(index, document)| Object::new(document).ok_or(ShapeError::NotAnObject(index + 1)))
        .collect::<Result<Vec<_>, _>>()?;
    let rank = |object: &Object| {
        INSTALL_ORDER.iter().position(|kind| *kind == object.kind).unwrap_or(INSTALL_ORDER.len())
    };
    objects.sort_by_cached_key(|object| (rank(object), object.kind.clone(), object.name.clone()));
    if let Some([twice, _]) = objects.array_windows().find(|[a, b]| a.identity() == b.identity()) {
        return Err(ShapeError::Duplicate(twice.to_string()));
    }

    let mut labels = labels.clone();
    labels.insert(label::OWNED_BY.into(), release.into());
    labels.remove(label::LB);
    labels.remove(label::TRAFFIC);
    let rendered_as = render_name(release);
    shape_deployment(&mut objects, &rendered_as, &labels)?;
    shape_service(&mut objects, &rendered_as, &labels)?;
    for object in &mut objects {
        add(object.map(&["metadata", "labels"])?, &labels);
        // A Job that removed itself would be repaired, and so run again for ever.
        if object.is("batch/v1", "Job") {
            object.map(&["spec"])?.remove("ttlSecondsAfterFinished");
        }
    }
    Ok(Manifest { objects: objects.into_iter().map(|object| Value::Object(object.body)).collect() })
}

fn shape_deployment(
    objects: &mut [Object],
    rendered_as: &str,
    labels: &BTreeMap<String, String>,
) -> Result<(), ShapeError> {
    let mut deployments: Vec<_> =
        objects.iter_mut().filter(|object| object.is("apps/v1", "Deployment")).collect();
    let [deployment] = &mut deployments[..] else {
        return Err(ShapeError::DeploymentCount(deployments.len()));
    };
    if !deployment.name.contains(rendered_as) {
        return Err(ShapeError::DeploymentName(deployment.name.clone()));
    }
    let replicas = match deployment.map(&["spec"])?.insert("replicas".into(), 0.into()) {
        None | Some(Value::Null) => Some(1.0),
        // Helm prints large whole numbers from values as floats.
        Some(count) => {
            count.as_f64().filter(|count| count.fract() == 0.0 && (0.0..=f64::from(i32::MAX)).contains(count))
        }
    };
    let replicas =
        replicas.ok_or_else(|| deployment.mistyped(&["spec", "replicas"], "a whole number, 0 or more"))?;
    deployment
        .map(&["metadata", "annotations"])?
        .insert(annotation::CHART_REPLICAS.into(), replicas.abs().to_string().into());
    for path in [&["spec", "selector", "matchLabels"][..], &["spec", "template", "metadata", "labels"]] {
        let map = deployment.map(path)?;
        add(map, labels);
        // A pod must not be born serving.
        map.remove(label::TRAFFIC);
    }
    Ok(())
}

fn shape_service(
    objects: &mut [Object],
    rendered_as: &str,
    labels: &BTreeMap<String, String>,
) -> Result<(), ShapeError> {
    let is_labelled = |object: &Object| {
        object.body["metadata"]
            .get("labels")
            .and_then(|labels| labels.get(label::LB))
            .is_some_and(|value| value == label::LB_PRODUCTION)
    };
    let (mut labelled, mut others): (Vec<_>, Vec<_>) = objects
        .iter_mut()
        .filter(|object| object.is("v1", "Service"))
        .partition(|object| is_labelled(object));
    let (([service], _) | ([], [service])) = (&mut labelled[..], &mut others[..]) else {
        return Err(ShapeError::TrafficService {
            services: labelled.len() + others.len(),
            labelled: labelled.len(),
        });
    };
    service.map(&["metadata", "labels"])?.insert(label::LB.into(), label::LB_PRODUCTION.into());
    let name = service.name.clone();
    let selector = service.map(&["spec", "selector"])?;
    if selector.contains_key("release")
        && labels.get(label::HELM_WORKAROUND).is_none_or(|value| value != "true")
    {
        return Err(ShapeError::ReleaseSelector(name));
    }
    selector.retain(|_, value| value.as_str().is_none_or(|value| !value.contains(rendered_as)));
    selector
        .extend(labels.get(label::APP).map(|application| (label::APP.into(), application.as_str().into())));
    selector.insert(label::TRAFFIC.into(), label::ENABLED.into());
    Ok(())
}

fn add(map: &mut Map<String, Value>, labels: &BTreeMap<String, String>) {
    map.extend(labels.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
}

struct Object {
    api_version: String,
    kind: String,
    name: String,
    body: Map<String, Value>,
}

impl Object {
    fn new(document: Value) -> Option<Self> {
        let text =
            |pointer| document.pointer(pointer)?.as_str().filter(|text| !text.is_empty()).map(String::from);
        let (api_version, kind, name) = (text("/apiVersion")?, text("/kind")?, text("/metadata/name")?);
        let Value::Object(body) = document else { return None };
        Some(Self { api_version, kind, name, body })
    }

    fn is(&self, api_version: &str, kind: &str) -> bool {
        self.api_version == api_version && self.kind == kind
    }

    fn identity(&self) -> (&str, &str, &str, Option<&Value>) {
        (&self.api_version, &self.kind, &self.name, self.body["metadata"].get("namespace"))
    }

    fn mistyped(&self, path: &[&str], expected: &'static str) -> ShapeError {
        ShapeError::Field { object: self.to_string(), field: path.join("."), expected }
    }

    /// The map at `path`, which is made if it is absent or null.
    fn map(&mut self, path: &[&str]) -> Result<&mut Map<String, Value>, ShapeError> {
        let mistyped = self.mistyped(path, "a map");
        let found = path.iter().try_fold(&mut self.body, |map, key| {
            let value = map.entry(*key).or_insert(Value::Null);
            if value.is_null() {
                *value = Map::new().into();
            }
            value.as_object_mut()
        });
        found.ok_or(mistyped)
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests;
