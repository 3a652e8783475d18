//! The mutating webhook, which writes down who has made a change.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use slipway_api::{Application, Release};
use slipway_plan::management::permit::stamps::Actor;

use super::review::{Request, Review, Reviewer};
use crate::policy;

pub async fn handle(
    State(reviewer): State<Arc<Reviewer>>,
    Json(Review { request }): Json<Review>,
) -> Json<Value> {
    match annotations(&reviewer, &request) {
        Some(Ok(all)) if all.is_object() => {
            let patch = json!([{"op": "add", "path": "/metadata/annotations", "value": all}]).to_string();
            request.answer(Ok(()), json!({"patchType": "JSONPatch", "patch": ByteString(patch.into())}))
        }
        outcome => request.answer(outcome.transpose().map(drop), json!({})),
    }
}

/// `None` leaves the object as it is.
fn annotations(reviewer: &Reviewer, request: &Request) -> Option<Result<Value, String>> {
    let key = policy::key(&reviewer.context).filter(|_| !reviewer.is_exempt(request))?;
    let actor = Actor {
        user: request.user_info.username.as_deref()?,
        groups: request.user_info.groups.as_deref().unwrap_or_default(),
        key: &key,
        now: slipway_runtime::now(),
    };
    if request.kind.kind == "Application" {
        let (old, mut new) = request.change::<Application>()?;
        actor.stamp_application(old.as_ref(), &mut new);
        return Some(Ok(json!(new.metadata.annotations)));
    }
    let (old, mut new) = request.change::<Release>()?;
    Some(
        actor
            .stamp_release(&reviewer.snapshot_with(old?), &mut new)
            .map(|()| json!(new.metadata.annotations)),
    )
}
