//! What each object of a Helm-style chart is to a rollout.

use serde_json::Value;
use slipway_api::rendered::{Rendered, items, matches};
use slipway_api::{WorkloadRollout, annotation, role};

use super::setting::{Setting, chart_name};
use super::{Object, ShapeError, configuration, scaling, services};

/// Returns warnings.
pub fn assign(
    objects: &mut [Object],
    setting: Setting,
    application: &str,
) -> Result<Vec<String>, ShapeError> {
    let chart = Chart::of(objects, setting, application);
    let (read_by_name, mut warnings) = (configuration::read_by_name(objects), Vec::new());
    let mut role_of = |object: &Object| {
        let is_in_place =
            |by_default| setting.choice(object).map_or(by_default, |it| it == WorkloadRollout::InPlace);
        if object.annotation(annotation::HELM_HOOK).is_some() {
            Some(role::HOOK)
        } else if object.is("apps", "Deployment") {
            let (by_default, warning) = chart.default_for(object);
            warnings.extend(warning.filter(|_| setting.choice(object).is_none()));
            Some(if is_in_place(by_default) { role::IN_PLACE } else { role::COPY })
        } else if object.is("apps", "StatefulSet") {
            let is_by_hand = object.0["spec"]["updateStrategy"]["type"] == "OnDelete";
            Some(if is_in_place(is_by_hand) { role::IN_PLACE } else { role::STATEFUL })
        } else if object.is_workload() || object.is("batch", "CronJob") {
            Some(role::IN_PLACE)
        } else if let Some(id) = configuration::id(object) {
            let has_changed = |it: &Value| configuration::content(it) != configuration::content(object);
            if read_by_name.contains(&id)
                && setting.choice(object).is_none()
                && setting.earlier_forms(object).any(has_changed)
            {
                warnings.push(format!(
                    "{} has no canary: pods read it by name, so it changes for all of them when the contender takes a cluster over",
                    object.title()
                ));
            }
            is_in_place(read_by_name.contains(&id)).then_some(role::IN_PLACE)
        } else {
            object.is_definition().then_some(role::DEFINITION)
        }
    };
    let roles = Vec::from_iter(objects.iter().map(&mut role_of));
    for (object, role) in objects.iter_mut().zip(roles) {
        // Only we say what an object is to us.
        object
            .map("/metadata/annotations")?
            .retain(|key, _| !key.starts_with(slipway_api::GROUP) || key == annotation::NODE_SETS);
        match role {
            Some(role::COPY) => scaling::start_at_zero(object).and_then(|()| object.give_role(role::COPY))?,
            Some(role) => object.annotate(annotation::ROLE, role)?,
            None => {}
        }
    }
    warnings.dedup();
    Ok(warnings)
}

/// What decides about a chart's Deployments.
struct Chart<'a> {
    setting: Setting<'a>,
    shareable_claims: Vec<String>,
    /// The names of those that only support the others, and should not be doubled.
    supporting: Vec<&'a str>,
}

impl<'a> Chart<'a> {
    fn of(objects: &'a [Object], setting: Setting<'a>, application: &str) -> Self {
        let is_deployment =
            |it: &&Object| it.is("apps", "Deployment") && it.annotation(annotation::HELM_HOOK).is_none();
        let deployments =
            Vec::from_iter(objects.iter().filter(is_deployment).filter(|it| it.0["spec"]["replicas"] != 0));
        let layout = setting.layout;
        let is_main = |it: &Object| {
            it.count("/spec/replicas").is_ok_and(|count| count > Some(1))
                || it.label(slipway_api::label::NODE_SET).is_some()
                || layout.primary_workload.as_deref() == Some(it.name())
                || objects
                    .iter()
                    .any(|scaler| scaling::refers_to(scaler, "scaleTargetRef", "Deployment", it.name()))
        };
        let has_main = deployments.iter().any(|it| is_main(it));
        let only_supports = |it: &&&Object| {
            let selects_it = |service: &&Object| {
                service.is("", "Service")
                    && !service.chart_selector().is_empty()
                    && matches(&service.chart_selector(), &it.pod_labels())
            };
            let own = || objects.iter().filter(selects_it);
            !is_main(it)
                && !own().any(|service| services::is_exposed(service, objects))
                && (has_main
                    || own().any(|service| services::is_called_by_pods(service, objects, application)))
        };
        let mut supporting = Vec::from_iter(deployments.iter().filter(only_supports).map(|it| it.name()));
        if supporting.len() == deployments.len() {
            supporting.clear();
        }
        Self { setting, shareable_claims: shareable_claims(objects), supporting }
    }

    /// Whether it rolls in place, and what is doubtful about that.
    fn default_for(&self, deployment: &Object) -> (bool, Option<String>) {
        let strategy = &deployment.0["spec"]["strategy"];
        if strategy["type"] == "Recreate" || sole_claim(deployment, &self.shareable_claims).is_some() {
            return (true, None);
        }
        let surge = &strategy["rollingUpdate"]["maxSurge"];
        let cannot_surge = *surge == 0 || surge == "0%" || holds_a_node_port(deployment);
        let is_best_in_place = cannot_surge || self.supporting.contains(&deployment.name());
        // A change of kind leaves one Release without a proper canary, so only the user makes one.
        let earlier = self.setting.earlier_forms(deployment).map(|it| !it.is_stepped());
        let is_in_place = earlier.reduce(|one, other| one && other).unwrap_or(is_best_in_place);
        let name = chart_name(deployment);
        let warning = match is_in_place {
            true if !is_best_in_place => Some(format!(
                "Deployment {name:?} stays in place, as it runs now; for a canary, list it in workloads as Stepped"
            )),
            false if cannot_surge || shuns_its_own_pods(deployment) => Some(format!(
                "the old and new pods of Deployment {name:?} may not fit side by side; if they do not, list it in workloads as InPlace"
            )),
            false if is_best_in_place => Some(format!(
                "Deployment {name:?} stays stepped, as it runs now, so its one pod is doubled; to keep that pod, list it in workloads as InPlace"
            )),
            _ => None,
        };
        (is_in_place, warning)
    }
}

fn holds_a_node_port(workload: &Object) -> bool {
    let mut ports = workload.containers().into_iter().flat_map(|container| items(&container["ports"]));
    ports.any(|port| port["hostPort"].as_u64() > Some(0) || workload.pod()["spec"]["hostNetwork"] == true)
}

fn shuns_its_own_pods(workload: &Object) -> bool {
    let terms = &workload.pod()["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    items(terms).iter().filter(|term| items(&term["matchLabelKeys"]).is_empty()).any(|term| {
        let selector = serde_json::from_value::<slipway_api::Selector>(term["labelSelector"].clone());
        selector.is_ok_and(|selector| selector.matches(&workload.pod_labels()))
    })
}

pub(super) fn shareable_claims(objects: &[Object]) -> Vec<String> {
    let is_shareable = |claim: &&Object| {
        let modes = items(&claim.0["spec"]["accessModes"]);
        claim.is("", "PersistentVolumeClaim")
            && modes.iter().any(|it| it == "ReadWriteMany" || it == "ReadOnlyMany")
    };
    objects.iter().filter(is_shareable).map(|claim| claim.name().to_owned()).collect()
}

/// One of its claims that only a single node can mount. One that the chart does not render counts as such.
pub(super) fn sole_claim<'a>(workload: &'a Object, shareable: &[String]) -> Option<&'a str> {
    let volumes = items(&workload.pod()["spec"]["volumes"]).iter();
    volumes
        .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
        .find(|claim| !shareable.iter().any(|it| it == claim))
}
