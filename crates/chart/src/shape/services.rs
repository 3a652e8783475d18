//! Which Services of a Helm-style chart are shifted.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use slipway_api::rendered::{Labels, Rendered, items, matches, target_port};
use slipway_api::{WorkloadRollout, annotation, label, role};

use super::setting::Setting;
use super::{Object, ShapeError, configuration};

/// Groups of custom kinds that make no pods, and the kinds among them that do.
const PODLESS: [&str; 5] = [".k8s.io", ".coreos.com", "cert-manager.io", "keda.sh", ".istio.io"];
const WITH_PODS: [&str; 5] = ["Alertmanager", "Gateway", "Prometheus", "PrometheusAgent", "ThanosRuler"];

pub fn check(objects: &[Object]) -> Result<(), ShapeError> {
    // An operator's pods are not in the chart.
    let may_make_pods = |group: &str| group.contains('.') && !PODLESS.iter().any(|end| group.ends_with(end));
    if objects.iter().any(|object| may_make_pods(object.group()) || WITH_PODS.contains(&object.kind())) {
        return Ok(());
    }
    let is_idle = |service: &&Object| {
        let selector = service.chart_selector();
        let is_for_ours = !selector.is_empty() && service.0["spec"]["type"] != "ExternalName";
        let is_abroad = |other: &Object| matches!([service, other].map(|it| it.identity()[3]), [a, b] if !a.is_empty() && !b.is_empty() && a != b);
        is_for_ours && !objects.iter().any(|object| could_match(&selector, object) || is_abroad(object))
    };
    let idle = objects.iter().filter(|object| object.is("", "Service")).find(is_idle);
    idle.map_or(Ok(()), |service| Err(ShapeError::SelectsNothing(service.name().into())))
}

fn could_match(selector: &Labels, object: &Object) -> bool {
    let labels = object.pod_labels();
    // A StatefulSet's members get more labels as they run, such as their name and their role.
    let agrees = selector.iter().all(|(key, value)| labels.get(key).is_none_or(|found| found == value));
    object.pod_pointer().is_some()
        && (matches(selector, &labels) || (object.is("apps", "StatefulSet") && agrees))
}

/// A Service that leads only to in-place pods changes when they do.
pub fn tie_to_their_pods(objects: &mut [Object]) -> Result<(), ShapeError> {
    for index in 0..objects.len() {
        let (service, selector) = (&objects[index], objects[index].chart_selector());
        let selected: Vec<_> =
            objects.iter().filter(|it| it.is_workload() && could_match(&selector, it)).collect();
        let is_plain = service.is("", "Service") && service.role().is_none() && !selector.is_empty();
        if is_plain && !selected.is_empty() && !selected.iter().any(|workload| workload.is_stepped()) {
            objects[index].annotate(annotation::ROLE, role::IN_PLACE)?;
        }
    }
    Ok(())
}

/// Returns warnings.
pub fn shift(objects: &mut [Object], setting: Setting, application: &str) -> Result<Vec<String>, ShapeError> {
    let mut warnings = Vec::new();
    for index in (0..objects.len()).filter(|index| objects[*index].is("", "Service")).collect::<Vec<_>>() {
        let service = &objects[index];
        let is_for_all = setting
            .choice(service)
            .map_or_else(|| is_for_peers(service, objects, application), |it| it == WorkloadRollout::InPlace);
        let is_due = is_ours(service, objects) && !is_for_all;
        let obstacle = in_place_pods(service, objects, setting).filter(|_| is_due);
        warnings.extend(obstacle.map(|workload| {
            format!("{} leads to every ready pod at every step of this rollout, since {} runs in place until its end", service.title(), workload.title())
        }));
        warnings.extend(warning_of_local_traffic(service).filter(|_| is_due));
        let is_called =
            is_called_by_pods(service, objects, application) || is_called_by_the_api_server(service, objects);
        // Those Releases count on it for as long as they have traffic.
        let was_shifted = setting.earlier_forms(service).any(Rendered::is_shifted);
        let service = &mut objects[index];
        service.map("/metadata/labels")?.remove(label::LB);
        if !is_due || obstacle.is_some() {
            if was_shifted && service.role().is_none() {
                service.annotate(annotation::ROLE, role::IN_PLACE)?;
            }
            continue;
        }
        service.annotate(annotation::SELECTOR, json!(service.chart_selector()))?;
        if is_called {
            service.annotate(annotation::CALLED, true)?;
        }
        service.add("/metadata/labels", &[(label::LB.into(), label::LB_PRODUCTION.into())].into())?;
        let ours = [(label::APP.into(), application.into()), (label::TRAFFIC.into(), label::ENABLED.into())];
        service.add("/spec/selector", &ours.into())?;
    }
    Ok(warnings)
}

pub fn warning_of_local_traffic(service: &Object) -> Option<String> {
    (service.0["spec"]["externalTrafficPolicy"] == "Local").then(|| {
        format!(
            "{} has externalTrafficPolicy: Local, so a node that loses its last pod drops connections for a moment",
            service.title()
        )
    })
}

/// A running workload behind it that this Release replaces by a stepped one. Its pods have no traffic label.
fn in_place_pods<'a>(service: &Object, objects: &[Object], setting: Setting<'a>) -> Option<&'a Value> {
    let selected =
        objects.iter().filter(|it| it.is_stepped() && matches(&service.chart_selector(), &it.pod_labels()));
    selected.flat_map(|it| setting.earlier_forms(it)).find(|it| !it.is_stepped())
}

/// Whether its pods find each other by it, which they must whatever their traffic.
fn is_for_peers(service: &Object, objects: &[Object], application: &str) -> bool {
    let (spec, selector) = (&service.0["spec"], service.chart_selector());
    let mut own = objects.iter().filter(|it| it.is_workload() && matches(&selector, &it.pod_labels()));
    let has_another = objects
        .iter()
        .any(|it| it.is("", "Service") && it.name() != service.name() && it.chart_selector() == selector);
    spec["clusterIP"] == "None"
        && (spec["publishNotReadyAddresses"] == true
            || (has_another && own.any(|it| names(it, service, objects, application))))
}

/// Whether requests from outside the cluster reach it.
pub fn is_exposed(service: &Object, objects: &[Object]) -> bool {
    let mut routes =
        objects.iter().filter(|it| it.is("networking.k8s.io", "Ingress") || it.kind().ends_with("Route"));
    ["LoadBalancer", "NodePort"].iter().any(|kind| service.0["spec"]["type"] == *kind)
        || routes.any(|route| has_name(&route.0["spec"], service.name()))
}

fn has_name(value: &Value, name: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|it| has_name(it, name)),
        Value::Object(map) => value["name"] == name || map.values().any(|it| has_name(it, name)),
        _ => false,
    }
}

fn is_called_by_the_api_server(service: &Object, objects: &[Object]) -> bool {
    objects.iter().any(|Object(object)| {
        let webhooks = items(&object["webhooks"]).iter().chain([&object["spec"]["conversion"]["webhook"]]);
        let aggregated = (object.kind() == "APIService").then_some(&object["spec"]);
        webhooks
            .map(|it| &it["clientConfig"])
            .chain(aggregated)
            .any(|it| it["service"]["name"] == service.name())
    })
}

/// Whether it leads to stepped pods only. Others have no traffic label, and would be cut off.
fn is_ours(service: &Object, objects: &[Object]) -> bool {
    let selector = service.chart_selector();
    if !service.is("", "Service")
        || service.role().is_some()
        || selector.is_empty()
        || service.0["spec"]["type"] == "ExternalName"
    {
        return false;
    }
    let selected =
        objects.iter().filter(|object| object.is_workload() && matches(&selector, &object.pod_labels()));
    let (stepped, others): (Vec<_>, Vec<_>) = selected.partition(|object| object.is_stepped());
    let ports = items(&service.0["spec"]["ports"]);
    let gets_requests = |object: &&Object| {
        ports.is_empty()
            || ports.iter().map(target_port).any(|port| port.is_number() || object.declares_port(port))
    };
    !stepped.is_empty() && !others.iter().any(gets_requests)
}

/// Whether pods that it does not select know its name.
pub fn is_called_by_pods(service: &Object, objects: &[Object], application: &str) -> bool {
    let selector = service.chart_selector();
    let mut others = objects.iter().filter(|it| it.is_workload() && !matches(&selector, &it.pod_labels()));
    others.any(|caller| names(caller, service, objects, application))
}

/// Whether the workload has the Service's name in its containers or its configuration.
fn names(workload: &Object, service: &Object, objects: &[Object], application: &str) -> bool {
    let name = service.name();
    let names_it = |text: &str| {
        // The Application's name is used for much else, so that counts only as part of an address.
        let is_address =
            |(before, after): (&str, &str)| before.ends_with("//") || after.starts_with([':', '.']);
        configuration::mentions(text, name).any(|place| name != application || is_address(place))
    };
    let used = configuration::used_by(workload);
    let files =
        objects.iter().filter(|object| configuration::id(object).is_some_and(|id| used.contains(&id)));
    let entries = files.flat_map(configuration::content).filter_map(Value::as_object).flatten();
    configuration::arguments(workload).chain(entries.filter_map(|(_, value)| value.as_str())).any(|text| {
        names_it(text) || STANDARD.decode(text).is_ok_and(|bytes| names_it(&String::from_utf8_lossy(&bytes)))
    })
}
