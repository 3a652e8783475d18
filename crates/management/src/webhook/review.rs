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
use slipway_plan::management::permit::admission::{self, Guarded};
use slipway_plan::management::permit::soundness;
use slipway_runtime::cache::application_key;
use slipway_runtime::write::FIELD_MANAGER;

use crate::context::Context;

/// Their deletions carry out one that was allowed before.
const COLLECTORS: [&str; 3] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
];

#[derive(Deserialize)]
pub struct Review {
    request: Request,
}

/// The objects stay text here, so that one that cannot be decoded still gets an answer.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    kind: Kind,
    user_info: UserInfo,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
    #[serde(default)]
    options: Value,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

pub struct Reviewer {
    context: Arc<Context>,
    /// `None` if the API server cannot say (before Kubernetes 1.28).
    own_username: Option<String>,
}

pub async fn handle(
    State(reviewer): State<Arc<Reviewer>>,
    Json(Review { request }): Json<Review>,
) -> Json<Value> {
    let verdict = match request.kind.kind.as_str() {
        _ if reviewer.is_exempt(&request) => Ok(()),
        "Application" => reviewer.review::<Application>(&request).await,
        "Release" => reviewer.review::<Release>(&request).await,
        _ => Ok(()),
    };
    let status = verdict.as_ref().err().map(|message| json!({"code": 403, "message": message}));
    let warnings = reviewer.warnings(&request).unwrap_or_default();
    let response =
        json!({"uid": request.uid, "allowed": verdict.is_ok(), "status": status, "warnings": warnings});
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

impl Reviewer {
    /// A standby has to ask who it is too, and that is a POST.
    pub async fn new(context: Arc<Context>, unfenced: Client) -> Self {
        let answer = Api::all(unfenced).create(&PostParams::default(), &SelfSubjectReview::default()).await;
        Self { context, own_username: answer.ok().and_then(|answer| answer.status?.user_info?.username) }
    }

    /// Outside a cluster `mgmt` often shares its user with a person, so the name alone does not settle it.
    fn is_exempt(&self, request: &Request) -> bool {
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
        admission::review(&request, &blocks)
    }

    /// An unsound strategy is let in, since what is stored must stay open to edits. Its rollout holds.
    fn warnings(&self, request: &Request) -> Option<Vec<String>> {
        let object = request
            .object
            .as_ref()
            .filter(|_| request.kind.kind == "Application" && !self.is_exempt(request))?;
        let application: Application = serde_json::from_str(object.get()).ok()?;
        let review = soundness::review(&application.spec.template.strategy, &self.context.clusters.all());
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
