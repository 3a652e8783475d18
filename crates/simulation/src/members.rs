//! In a stateful history the chart also has a StatefulSet of three. This is it, with Kubernetes' part and
//! the agent's. A template goes by its Release's name.

use std::sync::Arc;

use serde_json::{Value, json};
use slipway_api::rendered::Rendered;
use slipway_api::{InstallationTarget, Inventory, Meta, Selector, annotation};
use slipway_plan::agent::install::Findings;
use slipway_plan::agent::members::{self, Act, Set, data, template_of};
use slipway_plan::agent::serving::Snapshot;

use crate::call::Call;
use crate::cluster::Cluster;
use crate::event::Dice;
use crate::store::Written;

const NAME: &str = "db";
pub const MEMBERS: usize = 3;

#[derive(Default)]
pub struct StatefulSet {
    pub live: Option<Value>,
    pub pods: Vec<Value>,
    pub version: u64,
    /// The version just after a member, or the whole set, was last taken away from outside.
    pub last_fault: u64,
    /// They outlast the set.
    pub has_claims: bool,
}

#[derive(Clone)]
pub enum Change {
    Create(Value),
    Move(Act),
    Remove,
}

pub fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["status"] == "True"
}

impl StatefulSet {
    pub fn apply(&mut self, change: Change) -> Written {
        match change {
            Change::Create(template) if self.live.is_none() => {
                let spec = json!({"replicas": MEMBERS, "template": template});
                self.has_claims = true;
                self.store(json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": NAME}, "spec": spec}));
            }
            Change::Move(Act::Write(next))
                if self
                    .live
                    .as_ref()
                    .is_some_and(|it| it["metadata"]["generation"] == next["metadata"]["generation"]) =>
            {
                self.store(next)
            }
            Change::Move(Act::Delete(pod)) if self.pods.contains(&pod) => self.pods.retain(|it| *it != pod),
            Change::Remove => (self.live, self.pods) = (None, Vec::new()),
            _ => return Written::Conflict,
        }
        self.version += 1;
        Written::Removed
    }

    fn store(&mut self, mut set: Value) {
        set["metadata"]["generation"] = self.version.into();
        self.live = Some(set);
    }

    /// Its controller or the kubelet does one thing, if there is one to do.
    pub fn step(&mut self, dice: &mut Dice) -> Option<()> {
        let set = self.live.as_mut()?;
        let status = json!({"observedGeneration": set["metadata"]["generation"], "availableReplicas": self.pods.iter().filter(|it| is_ready(it)).count()});
        let missing = (0..MEMBERS)
            .map(|it| format!("{NAME}-{it}"))
            .find(|name| !self.pods.iter().any(|pod| pod.name() == name));
        let starting = self.pods.iter_mut().find(|pod| pod["canStart"] == true && !is_ready(pod));
        match (starting, missing) {
            (starting, Some(name)) if starting.is_none() || dice.below(2) == 0 => {
                let mut pod = set.pod().clone();
                pod["metadata"]["labels"] = json!({"primary": name.ends_with('2').to_string()});
                (pod["metadata"]["name"], pod["metadata"]["uid"]) =
                    (name.into(), self.version.to_string().into());
                self.pods.push(pod);
            }
            (Some(pod), _) => pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]),
            _ if set["status"] != status => set["status"] = status,
            _ => return None,
        }
        self.version += 1;
        Some(())
    }

    pub fn is_given(&self, release: &str) -> bool {
        self.live.as_ref().is_some_and(|set| template_of(set.pod()) == release)
    }

    pub fn running(&self, release: &str) -> usize {
        self.pods.iter().filter(|pod| template_of(pod) == release).count()
    }
}

fn template(cluster: &Cluster, release: &str) -> Option<Value> {
    Some(
        json!({"metadata": {"annotations": {annotation::TEMPLATE: release}}, "canStart": cluster.rendered.get(release)?.1}),
    )
}

/// The agent's next call for a Release that has been rendered, and what it reports. It reads from the server.
pub fn tend(
    cluster: &Cluster,
    target: &InstallationTarget,
    all: &[Arc<InstallationTarget>],
    snapshot: &Snapshot,
) -> Option<(Option<Call>, Findings)> {
    let (set, new) = (cluster.members.as_ref()?, template(cluster, target.name())?);
    let inventory = Inventory { stateful_sets: vec![NAME.into()], stateful: true, ..Inventory::default() };
    let mut findings = Findings { inventory: Some(inventory), ..Findings::default() };
    if let Some(wait) = data::may_be_elsewhere(target).filter(|_| set.live.is_none()) {
        return Some((None, Findings { members: Some((Some(wait), Vec::new())), ..Findings::of(target) }));
    }
    let change = match (&set.live, target.spec.member_percent) {
        _ if target.is_retired() => None,
        (None, _) => data::may_create(target, NAME, all, snapshot).then_some(Change::Create(new)),
        (Some(_), None) => None,
        (Some(_), Some(_)) if let Some(wait) = data::disputed(target, all) => {
            findings.members = Some((Some(wait), Vec::new()));
            None
        }
        (Some(live), Some(percent)) => {
            let forerunners = data::forerunners(NAME, all, snapshot);
            let templates = forerunners.iter().filter_map(|it| template(cluster, it.name()));
            let old = members::most_run(templates.collect(), &set.pods);
            let is_old_unproven = forerunners.iter().any(|it| !data::is_proven(it, snapshot));
            let last =
                Selector { match_labels: [("primary".into(), "true".into())].into(), ..Selector::default() };
            let plan = members::plan(
                &[Set { live, new: &new, old: old.as_ref(), is_old_unproven }],
                &set.pods,
                percent,
                Some(&last),
            );
            findings.members = Some((plan.wait, plan.sets));
            plan.act.map(Change::Move)
        }
    };
    Some((change.map(Call::Members), findings))
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Create(template) => write!(f, "create the StatefulSet with {}", template_of(template)),
            Self::Move(Act::Write(set)) => write!(f, "give the StatefulSet {}", template_of(set.pod())),
            Self::Move(Act::Delete(pod)) => write!(f, "replace {} of {}", pod.name(), template_of(pod)),
            Self::Remove => f.write_str("delete the StatefulSet"),
        }
    }
}
