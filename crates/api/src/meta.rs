//! Label and annotation keys, and short ways to read them.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::Resource;
use sha2::{Digest, Sha256};

pub mod label {
    pub const APP: &str = "shipper-app";
    pub const RELEASE: &str = "shipper-release";
    pub const RELEASE_HASH: &str = "shipper-release-hash";
    /// On an installed object: the InstallationTarget that last wrote it.
    pub const OWNED_BY: &str = "shipper-owned-by";
    /// On a Helm-style Deployment and its pods: the name that the chart gave it.
    pub const COMPONENT: &str = "shipper-component";
    pub const NODE_SET: &str = "shipper-node-set";
    pub const LB: &str = "shipper-lb";
    pub const LB_PRODUCTION: &str = "production";
    pub const LB_PREVIEW: &str = "preview";
    pub const LB_TEST: &str = "test";
    pub const TRAFFIC: &str = "shipper-traffic-status";
    pub const ENABLED: &str = "enabled";
    pub const DISABLED: &str = "disabled";
    pub const HELM_WORKAROUND: &str = "enable-helm-release-workaround";
    pub const RBAC_DOMAIN: &str = "shipper-rbac-domain";
    /// On a ClusterRole: its rules are added to the deployer's.
    pub const AGGREGATE_TO_DEPLOYER: &str = "shipper.booking.com/aggregate-to-deployer";
    /// On an InstallationTarget in the system namespace: it installs nothing, and asks the agent for
    /// the namespace that it is named after. `mgmt` has no other way to reach the agent.
    pub const NAMESPACE_REQUEST: &str = "shipper.booking.com/namespace-request";
}

pub mod annotation {
    pub const HIGHEST_GENERATION: &str = "shipper.booking.com/app.highestObservedGeneration";
    pub const CHART_NAME: &str = "shipper.booking.com/app.chart.name";
    pub const CHART_VERSION_RAW: &str = "shipper.booking.com/app.chart.version.raw";
    pub const CHART_VERSION_RESOLVED: &str = "shipper.booking.com/app.chart.version.resolved";
    /// UIDs of the Releases whose deletion the living Application has accepted.
    pub const ACCEPTED_DELETIONS: &str = "shipper.booking.com/app.acceptedDeletions";
    /// The Application's labels that came with a contender that was then deleted, each as `key=value`.
    pub const ABORTED_LABELS: &str = "shipper.booking.com/app.abortedLabels";

    /// Written together with the template, whose Release is then a rollback.
    pub const ROLLBACK_REQUEST: &str = "shipper.booking.com/app.rollback";

    pub const GENERATION: &str = "shipper.booking.com/release.generation";
    pub const ITERATION: &str = "shipper.booking.com/release.template.iteration";
    pub const CLUSTERS: &str = "shipper.booking.com/release.clusters";
    /// All that `mgmt` remembers of a Release, as versioned JSON.
    pub const STATE: &str = "shipper.booking.com/release.state";
    /// Every cluster that may hold the Release's targets: the chosen ones and those being left.
    pub const PLACED: &str = "shipper.booking.com/release.placed";
    /// Clusters that are being filled or emptied for a drain, a failover or a join.
    pub const RELOCATIONS: &str = "shipper.booking.com/release.relocations";
    /// What each Cluster contributed to the values when the Release was placed there.
    pub const INPUTS: &str = "shipper.booking.com/release.inputs";
    /// The waves that each of its clusters is in.
    pub const WAVES: &str = "shipper.booking.com/release.waves";
    /// The clusters that a person has told it to go on without.
    pub const SKIP: &str = "shipper.booking.com/release.skip";
    /// Its places in the clusters' queues, which other Applications' rollouts read too.
    pub const TURNS: &str = "shipper.booking.com/release.turns";
    /// The timers of the present step, and how it has failed.
    pub const CLOCK: &str = "shipper.booking.com/release.clock";
    pub const COMPLETE: &str = "shipper.booking.com/release.complete";
    pub const CHART_DIGEST: &str = "shipper.booking.com/release.chart.digest";
    /// The revision of the targets that this Release took over after a rebuild or a restore.
    pub const RESUMED: &str = "shipper.booking.com/release.resumed";

    /// The rollback that made this Release.
    pub const ROLLBACK: &str = "shipper.booking.com/release.rollback";
    /// The held rollback that has withdrawn this Release.
    pub const HOLD: &str = "shipper.booking.com/release.hold";
    /// On an InstallationTarget: the rollback whose hooks are due.
    pub const TARGET_ROLLBACK: &str = "shipper.booking.com/target.rollback";
    /// On an InstallationTarget: the tests to run.
    pub const TARGET_TESTS: &str = "shipper.booking.com/target.tests";

    /// Set by a person on a Release, to the number of the step that they approve. The webhook takes it off.
    pub const APPROVE: &str = "shipper.booking.com/approve";
    /// Set by a person with a change, to say why. The webhook takes it off.
    pub const REASON: &str = "shipper.booking.com/reason";
    /// Sealed: who last changed the template.
    pub const AUTHOR: &str = "shipper.booking.com/app.author";
    /// Sealed: `mgmt` answers for this Release's environment.
    pub const ORIGIN: &str = "shipper.booking.com/release.origin";
    /// Sealed: who has approved which step.
    pub const APPROVALS: &str = "shipper.booking.com/release.approvals";
    /// Sealed: people's latest changes, for the journal.
    pub const ACTS: &str = "shipper.booking.com/acts";

    pub const BLOCK_OVERRIDE: &str = "shipper.booking.com/rollout-block.override";
    pub const TARGET_RECORD: &str = "shipper.booking.com/target.record";
    pub const INSECURE_TLS: &str = "shipper.booking.com/cluster-secret.insecure-tls-skip-verify";

    /// On a Deployment: the replica count that its chart renders.
    pub const CHART_REPLICAS: &str = "shipper.booking.com/chart.replicas";
    /// On a Deployment: the version of the CapacityTarget that it was last scaled for.
    pub const SCALED_FOR: &str = "shipper.booking.com/capacity.scaledFor";
    /// On a Deployment: when its ReplicaSet was last prompted to try again for room under a quota.
    pub const RETRIED_AT: &str = "shipper.booking.com/capacity.retriedAt";
    /// On an Application: `"true"` allows changes that leave the data of stateful members behind.
    pub const LEAVE_DATA: &str = "shipper.booking.com/leave-data";
    /// On a Release: it has StatefulSets with claims.
    pub const STATEFUL: &str = "shipper.booking.com/release.stateful";
    /// On each node set's Deployment: all the sets, as comma-joined `name=replicas`.
    pub const NODE_SETS: &str = "shipper.booking.com/capacity.nodeSets";
    /// On a member of a StatefulSet: a hash of the template that it was made from.
    pub const TEMPLATE: &str = "shipper.booking.com/member.template";
    /// On a StatefulSet: `name/uid` of the pod that is being replaced.
    pub const MOVING: &str = "shipper.booking.com/member.moving";
    /// On a DaemonSet while some nodes run the contender, and it is `OnDelete` for that.
    pub const NODES_MOVING: &str = "shipper.booking.com/nodes.moving";
    /// On a Deployment with an autoscaler: its bounds, as `min,max`.
    pub const AUTOSCALER_RANGE: &str = "shipper.booking.com/autoscaler.range";
    /// On such a Deployment: present while `replicas` is the autoscaler's.
    pub const AUTOSCALED: &str = "shipper.booking.com/autoscaler.active";
    /// On such a Deployment: what 100% last meant.
    pub const TOTAL: &str = "shipper.booking.com/capacity.total";
    /// On an installed object: one of [`super::role`]. A shared object has none.
    pub const ROLE: &str = "shipper.booking.com/object.role";
    /// On a Helm-style object that was last written without server-side apply: the keys that its chart set.
    pub const FIELDS: &str = "shipper.booking.com/object.fields";
    /// On a budget or a webhook's configuration: why it is not as its chart has it, while Releases overlap.
    pub const ADAPTED_FOR: &str = "shipper.booking.com/object.adaptedFor";
    /// On a CustomResourceDefinition: the namespace of the Application that upgrades it.
    pub const OWNER_NAMESPACE: &str = "shipper.booking.com/object.ownerNamespace";
    /// On a Helm-style Service that is shifted: the chart's selector, as JSON.
    pub const SELECTOR: &str = "shipper.booking.com/traffic.selector";
    /// On such a Service: present if other pods of the chart call it.
    pub const CALLED: &str = "shipper.booking.com/traffic.calledByChart";
    /// On a Service: the other Releases whose ports it keeps.
    pub const KEEPS_PORTS_OF: &str = "shipper.booking.com/traffic.keepsPortsOf";
    /// On an HTTPRoute while it is split: the Services that stand in for the chart's.
    pub const ROUTED: &str = "shipper.booking.com/traffic.routed";
    /// On a Release's own Service: the Service that it is a branch of, and the route that it was made for.
    pub const BRANCH_OF: &str = "shipper.booking.com/traffic.branchOf";
    /// On a preview Service: the Service that it stands in for, and the routes that may lead to it.
    pub const PREVIEW_OF: &str = "shipper.booking.com/traffic.previewOf";
    /// On an HTTPRoute: which of its rules lead to a preview, and are ours.
    pub const PREVIEWED: &str = "shipper.booking.com/traffic.previewed";
    /// On a hook: the event that it was made for.
    pub const HOOK_EVENT: &str = "shipper.booking.com/hook.event";
    /// Set by a person on a hook that has failed or hangs: it counts as done. On a Release: such `once` hooks.
    pub const HOOK_SKIP: &str = "shipper.booking.com/hook.skip";
    /// On a render Secret: what must not be done twice, comma-joined.
    pub const DONE: &str = "shipper.booking.com/render.done";
    /// On a Deployment: we have paused it, to take it over from Helm.
    pub const PAUSED: &str = "shipper.booking.com/takeover.paused";
    pub const HELM_HOOK: &str = "helm.sh/hook";
    pub const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";
    /// On a pod or a Service: the weights that it was last written for.
    pub const WRITTEN_FOR: &str = "shipper.booking.com/traffic.writtenFor";
    /// On the agent's Lease: `"true"` if it creates namespaces.
    pub const CREATES_NAMESPACES: &str = "shipper.booking.com/agent.createsNamespaces";
    pub const TAKEN_FROM: &str = "shipper.booking.com/takeover.from";
    pub const AGENT_VERSION: &str = "shipper.booking.com/agent.version";
    pub const AGENT_FEATURES: &str = "shipper.booking.com/agent.features";
    /// On the first shard's Lease: how many shards `mgmt` has, if more than one.
    pub const SHARDS: &str = "shipper.booking.com/leader.shards";
    /// On the agent's Lease: the [`Validity`](crate::Validity) of its credential for the tunnel, as JSON.
    pub const TUNNEL_CREDENTIAL: &str = "shipper.booking.com/agent.tunnelCredential";
    /// On a Cluster's Secret: the seconds that a renewed token is asked to last. Without it, none is renewed.
    pub const TOKEN_LIFETIME: &str = "shipper.booking.com/cluster-secret.lifetime";
    pub const POD_DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
}

/// The values of [`annotation::ROLE`].
pub mod role {
    /// One Release's own.
    pub const COPY: &str = "copy";
    /// Keeps its name, and changes when the contender takes the cluster over.
    pub const IN_PLACE: &str = "in-place";
    /// One Release's own, and there only while that is at 100%.
    pub const AUTOSCALER: &str = "autoscaler";
    pub const HOOK: &str = "hook";
    /// A CustomResourceDefinition from `templates/`. A new Release upgrades it, and nothing takes that back.
    pub const DEFINITION: &str = "definition";
    /// A StatefulSet whose members move in steps. All but its template changes when the contender takes over.
    pub const STATEFUL: &str = "stateful";
}

/// Borrowing accessors for any object's metadata. An absent name, namespace or UID reads as empty.
pub trait Meta {
    fn object_meta(&self) -> &ObjectMeta;

    fn name(&self) -> &str {
        self.object_meta().name.as_deref().unwrap_or_default()
    }

    fn ns(&self) -> &str {
        self.object_meta().namespace.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.object_meta().uid.as_deref().unwrap_or_default()
    }

    /// `namespace/name`.
    fn qualified_name(&self) -> String {
        format!("{}/{}", self.ns(), self.name())
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.object_meta().labels.as_ref()?.get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.object_meta().annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The entries of a comma-joined annotation.
    fn annotation_list(&self, key: &str) -> BTreeSet<&str> {
        let text = self.annotation(key).unwrap_or_default();
        text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).collect()
    }

    /// An annotation that holds a count. Anything but a number that fits reads as absent.
    fn annotation_count(&self, key: &str) -> Option<i64> {
        self.annotation(key)?.trim().parse::<u32>().ok().map(i64::from)
    }

    fn is_terminating(&self) -> bool {
        self.object_meta().deletion_timestamp.is_some()
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.object_meta().finalizers.iter().flatten().any(|finalizer| finalizer == name)
    }

    /// The owner reference of the given kind in our API group.
    fn owner(&self, kind: &str) -> Option<&OwnerReference> {
        let mut owners = self.object_meta().owner_references.iter().flatten();
        owners.find(|owner| owner.kind == kind && owner.api_version.starts_with(crate::GROUP))
    }

    /// The Application that this object belongs to.
    fn application_name(&self) -> Option<&str> {
        self.label(label::APP).or_else(|| self.owner("Application").map(|owner| owner.name.as_str()))
    }
}

impl<K: Resource> Meta for K {
    fn object_meta(&self) -> &ObjectMeta {
        self.meta()
    }
}

/// Edits to any object's metadata.
pub trait MetaMut: Resource {
    fn set_label(&mut self, key: &str, value: impl ToString) {
        self.meta_mut().labels.get_or_insert_default().insert(key.into(), value.to_string());
    }

    fn annotate(&mut self, key: &str, value: impl ToString) {
        self.meta_mut().annotations.get_or_insert_default().insert(key.into(), value.to_string());
    }

    fn remove_annotation(&mut self, key: &str) {
        self.meta_mut().annotations.iter_mut().for_each(|all| _ = all.remove(key));
    }

    fn add_finalizer(&mut self) {
        let finalizers = self.meta_mut().finalizers.get_or_insert_default();
        if !finalizers.iter().any(|name| name == crate::FINALIZER) {
            finalizers.push(crate::FINALIZER.into());
        }
    }

    fn remove_finalizer(&mut self) {
        if let Some(finalizers) = &mut self.meta_mut().finalizers {
            finalizers.retain(|name| name != crate::FINALIZER);
        }
    }
}

impl<K: Resource> MetaMut for K {}

/// The form in which lists are kept in annotations: sorted, unique and comma-joined.
pub fn join(entries: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let entries: Vec<_> = entries.into_iter().collect();
    let sorted: BTreeSet<&str> = entries.iter().map(AsRef::as_ref).collect();
    Vec::from_iter(sorted).join(",")
}

/// Whether the text can be the name of most kinds of object.
pub fn is_dns_subdomain(text: &str) -> bool {
    let is_label = |part: &str| {
        let is_plain =
            part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        is_plain && !part.is_empty() && !part.starts_with('-') && !part.ends_with('-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

/// The longest label value, and the longest name that every kind accepts.
pub const MAX_NAME: usize = 63;

/// A name that is longer than `limit` is cut, and ends in a hash of the whole.
pub fn shorten(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.into();
    }
    let hash = hex::encode(&Sha256::digest(name)[..4]);
    let start = &name[..name.floor_char_boundary(limit.saturating_sub(hash.len() + 1))];
    format!("{}-{hash}", start.trim_end_matches(['-', '.']))
}

/// The name under which what `helm install` made is an Application's incumbent.
pub fn predecessor_name(application: &str) -> String {
    shorten(&format!("{application}-helm"), MAX_NAME)
}
