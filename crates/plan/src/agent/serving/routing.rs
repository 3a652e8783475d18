//! Traffic by request. The route leads: no new Release's pod joins a Service, and no pod leaves one, until
//! the gateway has had the weights that allow it for the overlap. `Accepted` does not say that they are in use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use slipway_api::meta::{MAX_NAME, join, shorten};
use slipway_api::rendered::Rendered;
use slipway_api::{Record, Route, Traffic, TrafficTarget, annotation, label};

use super::findings::Gate;
use super::lanes::release_of;
use super::preview_rules::{self, Rule};
use super::route;
use super::snapshot::Snapshot;
use super::traffic::{Side, Split};
use super::view::{Pod, PodStage, Service};
use super::writes::RouteWrite;

/// Routes are not watched, since their kind may not exist.
const WHILE_WAITING: Duration = Duration::from_millis(500);
const WHILE_SPLIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Outcome {
    pub writes: Vec<RouteWrite>,
    /// For each lane.
    pub gates: Vec<Gate>,
    pub look_again: Option<Duration>,
}

impl Snapshot {
    fn has_pods(&self, release: &str) -> bool {
        self.pods.iter().any(|pod| pod.release() == Some(release) && pod.stage != PodStage::Gone)
    }

    fn running(&self) -> impl Iterator<Item = &TrafficTarget> {
        let all = self.traffic_targets.iter().map(|it| &**it);
        all.filter(|it| it.spec.weight > 0 || self.has_pods(release_of(*it)))
    }

    fn wanted_routes(&self) -> impl Iterator<Item = Route> {
        self.running().flat_map(|it| &it.spec.traffic).flat_map(Traffic::all_routes)
    }

    /// One that only older Releases name may be missing, or no later template could do without it.
    fn requires(&self, route: &Route) -> bool {
        let newest = self.running().max_by_key(|it| Record::of(*it).map_or(0, |record| record.generation));
        newest
            .into_iter()
            .flat_map(|it| &it.spec.traffic)
            .flat_map(Traffic::all_routes)
            .any(|it| it == *route)
    }

    /// The routes that a plan has to be given: those that are asked for, and those that may have to be put back.
    pub fn routes_to_read(&self) -> BTreeSet<Route> {
        let ours = self.branches.iter().chain(&self.previews);
        let lists =
            ours.filter_map(|it| Some(it.branch_of.as_ref().or(it.preview_of.as_ref())?.split_once('/')?.1));
        self.wanted_routes()
            .chain(lists.flat_map(|list| list.split_terminator(',')).map(Route::decode))
            .collect()
    }
}

fn names(services: &[Arc<Service>]) -> Vec<&str> {
    services.iter().map(|service| service.name.as_str()).collect()
}

fn branch_name(service: &str, release: &str) -> String {
    shorten(&format!("{service}-to-{release}").replace('.', "-"), MAX_NAME)
}

struct Router<'a> {
    snapshot: &'a Snapshot,
    lanes: &'a [Split<'a>],
    previews: &'a [Rule<'a>],
    /// The branches that have to exist.
    needed: BTreeMap<String, (&'a Service, &'a str)>,
    outcome: Outcome,
}

pub(super) fn plan<'a>(snapshot: &'a Snapshot, lanes: &'a [Split<'a>], previews: &'a [Rule]) -> Outcome {
    let outcome = Outcome { gates: vec![Gate::default(); lanes.len()], ..Outcome::default() };
    let mut router = Router { snapshot, lanes, previews, needed: BTreeMap::new(), outcome };
    for (name, read) in &snapshot.routes {
        let is_wanted = snapshot.wanted_routes().any(|it| it == *name);
        let trouble = match read {
            Ok(Some(live)) => router.steer(name, live, is_wanted).err(),
            Ok(None) => snapshot
                .requires(name)
                .then(|| "it does not exist; make it, or correct its name in the template's traffic".into()),
            Err(cause) => Some(format!("it cannot be read: {cause}")),
        };
        for gate in router.outcome.gates.iter_mut().filter(|_| trouble.is_some()) {
            gate.wait = trouble.as_ref().map(|trouble| format!("{name}: {trouble}"));
            (gate.holds_newcomers, gate.keeps_pods) = (true, gate.keeps_pods || read.is_err());
        }
    }
    router.tend_branches();
    let Router { mut outcome, .. } = router;
    let is_waiting = !outcome.writes.is_empty()
        || outcome.gates.iter().any(|gate| gate.wait.is_some())
        || snapshot.routes.keys().any(|name| is_in_overlap(lanes, name));
    outcome.look_again = is_waiting.then_some(WHILE_WAITING).or(outcome
        .gates
        .iter()
        .any(|it| it.is_split)
        .then_some(WHILE_SPLIT));
    outcome
}

/// Whether a gateway may still use what the route said before.
fn is_in_overlap(lanes: &[Split], route: &Route) -> bool {
    lanes.iter().any(|Split { timing, .. }| timing.overlap_end(timing.clock.accepted_since(route)).is_some())
}

impl<'a> Router<'a> {
    /// Fails if the route has nothing to do with the Application.
    fn steer(&mut self, name: &Route, live: &Value, is_wanted: bool) -> Result<(), String> {
        let (own, branches) = (names(&self.snapshot.services), names(&self.snapshot.branches));
        let joined = route::joined(&preview_rules::without(live, &own), &own);
        let preview = self.previews.iter().find(|it| it.route == *name);
        let services = self
            .lanes
            .iter()
            .enumerate()
            .flat_map(|(index, lane)| lane.services().iter().map(move |it| (index, &***it)));
        let services: Vec<_> =
            services.filter(|(_, service)| route::leads_to(&joined, &service.name)).collect();
        if services.is_empty() && self.snapshot.requires(name) {
            let names = join(names(&self.snapshot.services));
            return Err(format!("none of its backends is one of the chart's Services [{names}]; add one"));
        }
        let is_wanted = is_wanted && !services.is_empty();
        let (mut splits, mut stamp, mut wait, mut is_unknown) =
            (route::Splits::new(), String::new(), None, false);
        let mut gates = Vec::new();
        for (index, service) in services {
            let (lane, is_split) = (&self.lanes[index], route::is_split(live, &service.name));
            let (weighted, idle): (Vec<_>, Vec<_>) = lane.sides(service).partition(|side| side.weight > 0);
            // Substitutes are reached through the chart's own Service.
            let has_stragglers = is_split
                && !weighted.is_empty()
                && lane.substitutes.pods.is_empty()
                && idle.iter().any(|side| !side.is_newcomer);
            let needs_split = is_wanted && (weighted.len() > 1 || has_stragglers);
            gates.push((index, is_split, needs_split));
            is_unknown |= lane.lacks_a_weight;
            if needs_split {
                stamp.push_str(&lane.workloads.stamp);
                match self.backends(live, lane, service, &weighted) {
                    Ok(backends) if backends.is_empty() => {}
                    Ok(backends) => _ = splits.insert(&service.name, backends),
                    Err(cause) => wait = Some(cause),
                }
            }
        }
        let settle = |writes: &mut Vec<RouteWrite>| {
            let due = wait.map_or_else(|| route::split(&joined, &splits, &stamp), Err)?;
            let due = preview_rules::with(due, &joined, preview);
            let notes = [annotation::ROUTED, annotation::PREVIEWED];
            if due["spec"] == live["spec"] && notes.iter().all(|it| due.annotation(it) == live.annotation(it))
            {
                return if is_wanted { route::acceptance(live, &branches) } else { Ok(()) };
            }
            writes.push(RouteWrite::Route(due));
            Err("its weights are being set".to_owned())
        };
        let wait = if is_unknown { None } else { settle(&mut self.outcome.writes).err() };
        for (index, is_split, needs_split) in gates {
            let gate = &mut self.outcome.gates[index];
            gate.is_split |= is_split;
            if wait.is_some() || is_in_overlap(self.lanes, name) {
                let wait = wait.as_ref().map(|wait| format!("{name}: {wait}"));
                gate.wait = wait.or(gate.wait.take());
                gate.holds_newcomers |= needs_split;
                gate.keeps_pods |= needs_split || is_split;
            }
        }
        Ok(())
    }

    /// A Release with no ready pod is left out, since the gateway would answer its share with errors.
    fn backends(
        &mut self,
        live: &Value,
        lane: &Split,
        service: &'a Service,
        weighted: &[Side<'a>],
    ) -> Result<Vec<(String, i32)>, String> {
        let name = |side: &Side| branch_name(&service.name, side.release);
        self.needed.extend(weighted.iter().map(|side| (name(side), (service, side.release))));
        let serving = weighted.iter().filter(|side| !side.is_newcomer && !side.ready.is_empty());
        // Nothing could be worse for a request than where the route sends it now.
        let answers = |side: Side| {
            let is_up =
                |pod: &Arc<Pod>| pod.release() == Some(side.release) && pod.is_ready() && pod.is_enabled();
            route::leads_to(live, &name(&side))
                && self.snapshot.pods.iter().any(|pod| is_up(pod) && service.is_for(&pod.labels))
        };
        let leads_nowhere = route::is_split(live, &service.name) && !lane.sides(service).any(answers);
        let backend = |side: &Side| {
            let (name, timing) = (name(side), lane.timing);
            let branch = self.snapshot.branches.iter().find(|it| it.name == name);
            let branch = branch
                .filter(|branch| side.ready.iter().all(|pod| lane.workloads.lists(branch, pod)))
                .ok_or_else(|| format!("the Service {name:?} has yet to list its pods"))?;
            let since = side.ready.iter().filter_map(|pod| timing.clock.listed_since(branch, pod)).min();
            if timing.overlap_end(since).is_some() && !route::leads_to(live, &name) && !leads_nowhere {
                return Err(format!(
                    "the Service {name:?} gets its weight after the overlap of {:?}",
                    timing.overlap
                ));
            }
            Ok((name, side.weight))
        };
        serving.map(backend).collect()
    }

    fn tend_branches(&mut self) {
        let snapshot = self.snapshot;
        let routes = join(snapshot.routes.keys().map(Route::encode));
        for (name, (service, release)) in &self.needed {
            let mut selector = service.selector.clone();
            selector.extend([
                (label::RELEASE.into(), (*release).into()),
                (label::TRAFFIC.into(), label::ENABLED.into()),
            ]);
            let (live, origin) =
                (snapshot.branches.iter().find(|it| it.name == *name), format!("{}/{routes}", service.name));
            if live.is_some_and(|it| {
                (&it.selector, &it.ports, it.branch_of.as_ref()) == (&selector, &service.ports, Some(&origin))
            }) {
                continue;
            }
            let marks = [(label::LB, label::LB_PRODUCTION), (annotation::BRANCH_OF, &*origin)];
            let branch = service.stand_in(name, live.map(|it| &**it), &selector, marks);
            self.outcome.writes.push(RouteWrite::Service(branch));
        }
        let may_use = |(name, read): (&Route, &Result<Option<Value>, String>), branch: &Service| match read {
            Ok(live) => live.as_ref().is_some_and(|live| {
                route::leads_to(live, &branch.name)
                    || route::acceptance(live, &[]).is_err()
                    || is_in_overlap(self.lanes, name)
            }),
            Err(_) => true,
        };
        let is_spent = |branch: &&Arc<Service>| {
            let is_idle =
                branch.selector.get(label::RELEASE).is_none_or(|release| !snapshot.has_pods(release));
            !self.needed.contains_key(&branch.name)
                && (is_idle || snapshot.wanted_routes().next().is_none())
                && !snapshot.routes.iter().any(|read| may_use(read, branch))
        };
        self.outcome
            .writes
            .extend(snapshot.branches.iter().filter(is_spent).cloned().map(RouteWrite::RemoveService));
    }
}
