//! Answers one AdmissionReview.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use kube::api::{ListParams, PostParams};
use kube::{Api, Client};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use slipway_api::{Application, GLOBAL_BLOCKS_NAMESPACE, Meta, Release, RolloutBlock};
use slipway_plan::management::observe::snapshot::Snapshot;
use slipway_plan::management::permit::admission::{self, Guarded};
use slipway_plan::management::permit::soundness;
use slipway_runtime::cache::application_key;
use slipway_runtime::write::FIELD_MANAGER;

use crate::context::Context;
use crate::policy;

/// Their deletions carry out one that was allowed before.
const COLLECTORS: [&str; 3] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
];

#[derive(Deserialize)]
pub struct Review {
    pub(super) request: Request,
}

/// The objects stay text here, so that one that cannot be decoded still gets an answer.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request {
    uid: String,
    pub kind: Kind,
    pub user_info: UserInfo,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
    #[serde(default)]
    options: Value,
}

#[derive(Deserialize)]
pub(super) struct Kind {
    pub kind: String,
}

impl Request {
    /// The object as it was, and as it is to be. `None` for a deletion, and if either cannot be read.
    pub fn change<K: DeserializeOwned>(&self) -> Option<(Option<K>, K)> {
        let old = self.old_object.as_ref().map(|raw| serde_json::from_str(raw.get())).transpose().ok()?;
        Some((old, serde_json::from_str(self.object.as_ref()?.get()).ok()?))
    }

    /// `more` holds further fields of the response.
    pub fn answer(&self, verdict: Result<(), String>, mut more: Value) -> Json<Value> {
        (more["uid"], more["allowed"]) = (self.uid.clone().into(), verdict.is_ok().into());
        more["status"] = json!(verdict.err().map(|message| json!({"code": 403, "message": message})));
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": more}))
    }
}

pub struct Reviewer {
    pub(super) context: Arc<Context>,
    /// `None` if the API server cannot say (before Kubernetes 1.28).
    own_username: Option<String>,
}

pub async fn handle(
    State(reviewer): State<Arc<Reviewer>>,
    Json(Review { request }): Json<Review>,
) -> Json<Value> {
    let verdict = match request.kind.kind.as_str() {
        _ if reviewer.is_exempt(&request) => Ok(()),
        "Application" => {
            reviewer.review::<Application>(&request).await.and(reviewer.review_application(&request).await)
        }
        "Release" => reviewer.review::<Release>(&request).await.and(reviewer.review_release(&request)),
        _ => Ok(()),
    };
    request.answer(verdict, json!({"warnings": reviewer.warnings(&request).unwrap_or_default()}))
}

impl Reviewer {
    /// A standby has to ask who it is too, and that is a POST.
    pub async fn new(context: Arc<Context>, unfenced: Client) -> Self {
        let answer = Api::all(unfenced).create(&PostParams::default(), &SelfSubjectReview::default()).await;
        Self { context, own_username: answer.ok().and_then(|answer| answer.status?.user_info?.username) }
    }

    /// Outside a cluster `mgmt` often shares its user with a person, so the name alone does not settle it.
    pub(super) fn is_exempt(&self, request: &Request) -> bool {
        let user = request.user_info.username.as_deref().unwrap_or_default();
        let looks_like_ours = request.options["fieldManager"] == FIELD_MANAGER
            || request.options["preconditions"]["resourceVersion"].is_string();
        COLLECTORS.contains(&user)
            || (looks_like_ours && self.own_username.as_ref().is_none_or(|own| own == user))
    }

    async fn review<K: Guarded + DeserializeOwned>(&self, request: &Request) -> Result<(), String> {
        let [new, old] = [&request.object, &request.old_object]
            .map(|raw| raw.as_ref().map(|raw| serde_json::from_str::<K>(raw.get())));
        let (request, object) = match (&old, &new) {
            (Some(Ok(old)), Some(Ok(new))) => (admission::Request::Update { old, new }, new),
            (_, Some(Ok(new))) => (admission::Request::Create(new), new),
            (Some(Ok(old)), None) if self.has_lost_its_owner(old) => return Ok(()),
            (Some(Ok(old)), None) => (admission::Request::Delete(old), old),
            // What is stored and cannot be read must stay open to mending and deleting.
            (Some(Err(_)), _) | (None, None) => return Ok(()),
            (_, Some(Err(error))) if error.to_string().starts_with("recursion limit") => {
                return Err(admission::too_deep());
            }
            (_, Some(Err(error))) => return Err(format!("this {} cannot be read: {error}", K::kind(&()))),
        };
        // A block may have been made or deleted a moment ago, so the cache is only the fallback.
        let blocks =
            self.live_blocks(object.ns()).await.unwrap_or_else(|_| self.context.blocks_covering(object.ns()));
        admission::review(&request, &blocks, slipway_runtime::now())
    }

    async fn review_application(&self, request: &Request) -> Result<(), String> {
        let Some((old, new)) = request.change::<Application>() else { return Ok(()) };
        let context = &self.context;
        let mut neighbours = Vec::new();
        // The other half of a cycle may have been applied a moment ago.
        if !new.leaders().is_empty() && old.as_ref().is_none_or(|old| old.leaders() != new.leaders()) {
            let live = Api::namespaced(context.client.clone(), new.ns()).list(&ListParams::default()).await;
            neighbours =
                live.map_or_else(|_| context.applications.all(), |it| it.into_iter().map(Arc::new).collect());
            neighbours.retain(|it| it.ns() == new.ns());
        }
        let (releases, policy) =
            (context.releases.peek(&new.qualified_name()), policy::of(context, Some(&new)));
        admission::review_application((old.as_ref(), &new), &neighbours, &releases, &policy)
    }

    fn review_release(&self, request: &Request) -> Result<(), String> {
        let Some((old, new)) = request.change::<Release>() else { return Ok(()) };
        admission::review_release(&self.snapshot_with(new), old.as_ref())
    }

    /// What the caches of a standby have too.
    pub(super) fn snapshot_with(&self, release: Release) -> Snapshot {
        let context = &self.context;
        let application = application_key(&release).and_then(|key| context.applications.peek(&key).pop());
        Snapshot {
            policy: policy::of(context, application.as_deref()),
            application,
            releases: vec![Arc::new(release)],
            clusters: context.clusters.all().into(),
            ..Snapshot::default()
        }
    }

    /// An unsound strategy is let in, since what is stored must stay open to edits. Its rollout holds.
    fn warnings(&self, request: &Request) -> Option<Vec<String>> {
        let object = request
            .object
            .as_ref()
            .filter(|_| request.kind.kind == "Application" && !self.is_exempt(request))?;
        let application: Application = serde_json::from_str(object.get()).ok()?;
        let policy = policy::of(&self.context, Some(&application));
        let review = match policy.strategy(&application.spec.template) {
            Ok(strategy) => soundness::review(strategy, &self.context.clusters.all()),
            Err(lack) => return Some(vec![format!("no new Release can be made: {lack}")]),
        };
        let flaws = review.flaws.iter().map(|flaw| format!("the rollout will hold: {flaw}"));
        Some(flaws.chain(review.warnings).collect())
    }

    fn has_lost_its_owner(&self, object: &impl Meta) -> bool {
        let Some((owner, key)) = object.owner("Application").zip(application_key(object)) else {
            return false;
        };
        !self
            .context
            .applications
            .peek(&key)
            .iter()
            .any(|application| application.uid() == owner.uid && !application.is_terminating())
    }

    async fn live_blocks(&self, namespace: &str) -> kube::Result<Vec<Arc<RolloutBlock>>> {
        let mut blocks = Vec::new();
        for namespace in BTreeSet::from([namespace, GLOBAL_BLOCKS_NAMESPACE]) {
            blocks.extend(
                Api::namespaced(self.context.client.clone(), namespace)
                    .list(&ListParams::default())
                    .await?
                    .into_iter()
                    .map(Arc::new),
            );
        }
        Ok(blocks)
    }
}
