//! Pairs each of Slipway's objects with Helm's, and says how they differ.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;
use slipway_api::meta::{MAX_NAME, shorten};
use slipway_api::rendered::{Rendered, items};
use slipway_api::{annotation, label, role};

use super::Stage;
use super::differences::{self, Pair, remove_keys};
use super::objects::{Id, Inventory, Objects, differing};

/// What a cluster assigns by itself, wherever it stands.
const ASSIGNED: [&str; 14] = [
    "batch.kubernetes.io/controller-uid",
    "controller-uid",
    "creationTimestamp",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "generation",
    "healthCheckNodePort",
    "kubernetes.io/service-account.uid",
    "managedFields",
    "nodeName",
    "resourceVersion",
    "status",
    "uid",
    "volumeName",
];

/// By side, object and pointer: the generated values that have been there, oldest first.
pub type Seen = BTreeMap<(usize, Id, String), Vec<Value>>;

pub struct Comparison<'a> {
    pub application: &'a str,
    pub stage: Stage,
    pub inventory: &'a Inventory,
    /// Oldest first.
    pub releases: &'a [String],
    pub seen: &'a Mutex<Seen>,
}

impl Comparison<'_> {
    /// Returns how many objects were compared.
    pub fn of(&self, ours: &Objects, helms: &Objects) -> Result<usize> {
        let is_ours = |it: &Value| {
            it.label(label::APP) == Some(self.application) && it["metadata"]["ownerReferences"].is_null()
        };
        let is_render = |it: &Value| it["type"] == "shipper.booking.com/render";
        let (mut originals, mut faults) = (BTreeMap::new(), Vec::new());
        for (id, _) in
            ours.iter().filter(|(id, it)| is_ours(it) && !is_render(it) && !self.inventory.0.contains_key(id))
        {
            match self.original_of(id) {
                Some(original) if self.stage != Stage::Removal => _ = originals.insert(id, original),
                _ => faults.push(format!("{} {:?}: only Slipway has it", id.kind, id.name)),
            }
        }
        // A hook may still name the copies of a Release that has gone.
        let by_release =
            self.inventory.0.keys().flat_map(|id| self.copy_names(id).map(|name| (name, &*id.name)));
        let names =
            by_release.chain(originals.iter().map(|(copy, it)| (copy.name.clone(), &*it.name))).collect();
        let mut compared = 0;
        for (id, entry) in &self.inventory.0 {
            let copies =
                originals.iter().filter(|(_, original)| **original == id).map(|(copy, _)| &ours[*copy]);
            let (copies, idle): (Vec<_>, Vec<_>) = copies.partition(|it| self.is_in_use(it));
            faults.extend(
                idle.iter()
                    .filter(|it| it["spec"]["replicas"].as_i64() > Some(0))
                    .map(|it| format!("{} still runs", it.title())),
            );
            let is_only_copied = !copies.is_empty() && !["ConfigMap", "Secret"].contains(&&*id.kind);
            let original = (!is_only_copied || ours.contains_key(id)).then_some((ours.get(id), false));
            for (object, is_copy) in original.into_iter().chain(copies.into_iter().map(|it| (Some(it), true)))
            {
                let [slipway, helm] =
                    [(0, object), (1, helms.get(id))].map(|(side, it)| self.as_charted(side, id, it));
                let mut pair = Pair { slipway, helm, stage: self.stage, entry, is_copy, names: &names };
                differences::remove_all(&mut pair);
                compared += usize::from(!pair.helm.is_null());
                faults.extend(describe(&pair).map(|fault| format!("{} {:?}{fault}", id.kind, id.name)));
            }
        }
        ensure!(faults.is_empty(), "\n{}", faults.join("\n"));
        Ok(compared)
    }

    fn is_in_use(&self, copy: &Value) -> bool {
        let lead = if self.stage == Stage::Upgrade { self.releases.last() } else { self.releases.first() };
        !matches!(copy.role(), Some(role::COPY | role::AUTOSCALER))
            || copy.label(label::OWNED_BY) == lead.map(|it| &**it)
    }

    fn copy_names(&self, original: &Id) -> impl Iterator<Item = String> {
        let suffixes = self.releases.iter().map(|release| &release[self.application.len()..]);
        suffixes.map(|suffix| shorten(&format!("{}{suffix}", original.name), MAX_NAME))
    }

    /// A copy is named after its Release, or after ten digits that stand for its content.
    fn original_of(&self, copy: &Id) -> Option<&Id> {
        let is_original = |id: &&Id| {
            let example = shorten(&format!("{}-0123456789", id.name), MAX_NAME);
            let is_by_content = example.len() == copy.name.len()
                && example.rsplit_once('-').is_some_and(|it| copy.name.starts_with(&format!("{}-", it.0)));
            self.copy_names(id).any(|name| name == copy.name) || (is_by_content && copy.group.is_empty())
        };
        self.inventory
            .0
            .keys()
            .filter(|id| (&id.kind, &id.namespace) == (&copy.kind, &copy.namespace))
            .find(is_original)
    }

    /// Without what the cluster has assigned. A generated value becomes its number among those that the side has
    /// had, so it is alike if it changes when the other side's does.
    fn as_charted(&self, side: usize, id: &Id, object: Option<&Value>) -> Value {
        let Some(mut object) = object.cloned() else { return Value::Null };
        let entry = &self.inventory.0[id];
        // While two Releases run, a webhook has the CAs of both, which is no value of its own.
        let is_adapted = object.annotation(annotation::ADAPTED_FOR).is_some();
        for pointer in &entry.generated {
            let Some(value) = object.pointer_mut(pointer) else { continue };
            let mut seen = self.seen.lock();
            let earlier = seen.entry((side, id.clone(), pointer.clone())).or_default();
            earlier.extend((!earlier.contains(value) && !is_adapted).then(|| value.clone()));
            *value = format!("generated value {:?}", earlier.iter().position(|it| it == value)).into();
        }
        let pins_node_ports =
            items(&entry.rendered["spec"]["ports"]).iter().all(|it| it["nodePort"].as_u64() > Some(0));
        let is_assigned = |key: &str| match key {
            "clusterIP" | "clusterIPs" => entry.rendered["spec"]["clusterIP"] != "None",
            "nodePort" => !pins_node_ports,
            "data" => entry.rendered["type"] == "kubernetes.io/service-account-token",
            _ => ASSIGNED.contains(&key),
        };
        if object.is_definition() {
            remove_keys(&mut object["metadata"], &is_assigned);
            object["status"] = Value::Null;
        } else {
            remove_keys(&mut object, &is_assigned);
        }
        object
    }
}

fn describe(Pair { slipway, helm, .. }: &Pair) -> impl Iterator<Item = String> {
    differing(slipway, helm, "").into_iter().map(move |at| {
        let [ours, helms] = [slipway, helm].map(|it| it.pointer(&at).unwrap_or(&Value::Null).to_string());
        match at.is_empty() {
            true => format!(": only {} has it", if helm.is_null() { "Slipway" } else { "Helm" }),
            false => format!(" {at}: {ours:.300} under Slipway, {helms:.300} under Helm"),
        }
    })
}

#[cfg(test)]
mod tests {
    use kube::api::{ApiResource, GroupVersionKind};
    use serde_json::json;

    use super::super::objects::Entry;
    use super::*;

    #[test]
    fn what_is_no_intended_difference_is_named() {
        let id = |name: &str| Id {
            group: String::new(),
            kind: "Secret".into(),
            namespace: "a".into(),
            name: name.into(),
        };
        let secret = |(name, key, fresh): (&str, &str, &str)| {
            let metadata = json!({"name": name, "labels": {label::APP: "shop"}});
            (
                id(name),
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": key, "fresh": fresh}}),
            )
        };
        let helms = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"key": "1", "fresh": "x"}});
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Secret"));
        let entry = Entry {
            resource,
            rendered: helms.clone(),
            generated: ["/data/fresh".into()].into(),
            as_first_revision: helms.clone(),
        };
        let (inventory, seen) = (Inventory([(id("a"), entry)].into()), Mutex::default());
        let comparison = Comparison {
            application: "shop",
            stage: Stage::Install,
            inventory: &inventory,
            releases: &["shop-1-0".into()],
            seen: &seen,
        };
        for (ours, expected) in [
            (&[("a", "1", "y"), ("a-1-0", "1", "y")][..], "2"),
            (&[("a", "2", "y")], "/data/key: \"2\" under Slipway, \"1\" under Helm"),
            (&[("a", "1", "y"), ("a-1-0", "2", "y")], "/data/key"),
            (&[("a", "1", "z")], "/data/fresh"),
            (&[("a", "1", "y"), ("b", "1", "y")], "\"b\": only Slipway has it"),
            (&[], "only Helm has it"),
        ] {
            let found = comparison
                .of(&ours.iter().copied().map(secret).collect(), &[(id("a"), helms.clone())].into());
            let found = found.map_or_else(|error| error.to_string(), |count| count.to_string());
            assert!(found.contains(expected), "{found}");
        }
    }
}
