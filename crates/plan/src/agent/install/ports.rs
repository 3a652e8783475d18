//! A Service keeps the ports of every Release that runs behind it, each leading to the pods of all.

use serde_json::{Value, json};
use slipway_api::annotation;
use slipway_api::meta::join;
use slipway_api::rendered::{Rendered, items, target_port};

use super::reach::{counterpart, served, still_served};

/// Another Release that runs.
pub struct Neighbour<'a> {
    pub name: &'a str,
    pub objects: &'a [Value],
    /// Clients know a port by the older Release's name for it.
    pub is_older: bool,
}

fn ports(service: &Value) -> &[Value] {
    items(&service["spec"]["ports"])
}

fn protocol(port: &Value) -> &str {
    port["protocol"].as_str().filter(|it| !it.is_empty()).unwrap_or("TCP")
}

fn is_same(one: &Value, other: &Value) -> bool {
    one["port"] == other["port"] && protocol(one) == protocol(other)
}

fn name(port: &Value) -> &str {
    port["name"].as_str().unwrap_or_default()
}

/// The ways to say where a target leads in a workload's pods: as it is, and as their container declares it.
fn spellings<'a>(target: &'a Value, workload: &'a Value) -> Vec<&'a Value> {
    let mut declared = workload.containers().into_iter().flat_map(|container| items(&container["ports"]));
    let declared = declared.find(|port| port["name"] == *target || port["containerPort"] == *target);
    let others = declared.into_iter().flat_map(|port| [&port["name"], &port["containerPort"]]);
    [target].into_iter().chain(others.filter(|it| !it.is_null())).collect()
}

/// One Release's end of a port.
#[derive(Clone, Copy)]
struct End<'a> {
    target: &'a Value,
    workloads: &'a [&'a Value],
}

impl<'a> End<'a> {
    /// A name leads only to the pods that declare it.
    fn reached(self) -> impl Iterator<Item = &'a Value> {
        self.workloads
            .iter()
            .copied()
            .filter(move |it| self.target.is_number() || it.declares_port(self.target))
    }

    fn spellings(self) -> impl Iterator<Item = &'a Value> {
        [self.target].into_iter().chain(self.reached().flat_map(move |it| spellings(self.target, it)))
    }

    fn means(self, target: &Value) -> bool {
        self.reached().all(|it| spellings(self.target, it).contains(&target))
    }

    fn declares(self, target: &Value) -> bool {
        self.reached().all(|it| it.declares_port(target))
    }
}

/// What means the same to both as their own does. Failing that, one's own that the other declares too.
fn common_target<'a>(own: End<'a>, other: End<'a>) -> Option<&'a Value> {
    let exact = own.spellings().chain(other.spellings()).find(|it| own.means(it) && other.means(it));
    exact
        .or(own.declares(other.target).then_some(other.target))
        .or(other.declares(own.target).then_some(own.target))
}

/// `service`, one of `objects`, as it has to be while `other` runs. An error says why no form does for both.
pub fn shared(service: &Value, objects: &[Value], other: &Neighbour) -> Result<Value, String> {
    let Some(old) = counterpart(service, other.objects) else { return Ok(service.clone()) };
    let (ours, theirs) = (served(service, objects), still_served(service, old, other.objects));
    let (mut own, mut kept) = (ports(service).to_vec(), Vec::new());
    for was in ports(old).iter().filter(|_| !theirs.is_empty()) {
        let their_end = End { target: target_port(was), workloads: &theirs };
        let is_sole = ports(old).len().max(own.len()) == 1;
        let is_renumbered =
            |port: &Value| (is_sole || name(port) == name(was)) && protocol(port) == protocol(was);
        let same = own.iter().position(|port| is_same(port, was));
        let target = match same.or_else(|| own.iter().position(is_renumbered)) {
            Some(place) => {
                let own_end = End { target: target_port(&own[place]), workloads: &ours };
                let target = common_target(own_end, their_end).cloned().ok_or_else(|| {
                    format!(
                        "its pods take the port {} at {}, and the new ones at {}; give that containerPort one name in both",
                        was["port"], their_end.target, own_end.target
                    )
                })?;
                if *target_port(&own[place]) != target {
                    own[place]["targetPort"] = target.clone();
                }
                target
            }
            // By name it leads to no pod that has dropped the port.
            None => {
                let is_dropped = !ours.iter().all(|it| it.declares_port(their_end.target));
                let named = their_end.spellings().find(|it| it.is_string() && their_end.means(it));
                named.filter(|_| is_dropped).unwrap_or(their_end.target).clone()
            }
        };
        if same.is_none() && was.is_object() {
            kept.push(was.clone());
            kept.last_mut().into_iter().for_each(|port| port["targetPort"] = target.clone());
        }
    }
    let mut all = if other.is_older { [kept, own] } else { [own, kept] }.concat();
    if all == ports(service) {
        return Ok(service.clone());
    }
    tell_apart(&mut all);
    let mut next = service.clone();
    let earlier = service.annotation(annotation::KEEPS_PORTS_OF).into_iter().flat_map(|it| it.split(','));
    next["metadata"]["annotations"][annotation::KEEPS_PORTS_OF] = join(earlier.chain([other.name])).into();
    next["spec"]["ports"] = json!(all);
    Ok(next)
}

/// Several ports need a name each, and share no node port. The first to have one keeps it.
fn tell_apart(ports: &mut [Value]) {
    let are_several = ports.len() > 1;
    for index in 0..ports.len() {
        let (earlier, rest) = ports.split_at_mut(index);
        let port = &mut rest[0];
        let has_no_name = name(port).is_empty() || earlier.iter().any(|it| name(it) == name(port));
        let is_taken =
            earlier.iter().any(|it| it["nodePort"] == port["nodePort"] && protocol(it) == protocol(port));
        let new_name = format!("{}-{}", protocol(port).to_lowercase(), port["port"]);
        let Some(fields) = port.as_object_mut() else { continue };
        if are_several && has_no_name {
            fields.insert("name".into(), new_name.into());
        }
        if is_taken {
            fields.remove("nodePort");
        }
    }
}

/// The API server keeps a node port by the port's name, so one that changes its name is given its own.
pub fn with_node_ports(mut service: Value, live: &Value) -> Value {
    let wanted = ports(&service).to_vec();
    let has_node_ports = service["spec"]["type"] == "NodePort" || service["spec"]["type"] == "LoadBalancer";
    let is_claimed =
        |old: &Value| wanted.iter().any(|it| name(it) == name(old) || it["nodePort"] == old["nodePort"]);
    let list = service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).filter(|_| has_node_ports);
    for port in list.into_iter().flatten().filter(|it| it.is_object() && it["nodePort"].is_null()) {
        let has_its_own = ports(live).iter().any(|old| name(old) == name(port));
        if let Some(old) =
            ports(live).iter().find(|old| !has_its_own && is_same(old, port) && !is_claimed(old))
        {
            port["nodePort"] = old["nodePort"].clone();
        }
    }
    service
}
