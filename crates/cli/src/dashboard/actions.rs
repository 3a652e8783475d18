//! What the buttons do. Each names the Release that its page showed, so a stale page changes nothing.

use std::sync::Arc;

use anyhow::bail;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Redirect;
use slipway_plan::present::steering::{self, To};
use slipway_plan::present::summary::Subject;
use slipway_runtime::now;

use super::{Dashboard, Page, fields, layout};
use crate::steer::{approve_step, as_seen};

pub async fn carry_out(
    State(dashboard): State<Arc<Dashboard>>,
    Path((namespace, name, action)): Path<(String, String, String)>,
    body: String,
) -> Result<Redirect, Page> {
    let (hub, form) = (dashboard.hub.within(&namespace), fields(&body));
    let [seen, to] = ["release", "to"].map(|field| form.get(field).map_or("", String::as_str));
    let act = async {
        if dashboard.applications.peek(&format!("{namespace}/{name}")).is_empty() {
            bail!("there is no such Application");
        }
        match action.as_str() {
            "promote" => {
                let next = |it: &Subject| match steering::promote(as_seen(it, seen)?, To::Next)? {
                    write if write.object().spec.target_step.to_string() == to => Ok(write),
                    _ => Err("it has moved meanwhile, so nothing was changed; look again".into()),
                };
                hub.steer(&name, next).await.map(drop)
            }
            "approve" => approve_step(&hub, &name, seen, to.parse()?, None).await,
            "abort" => hub.steer(&name, |it| steering::abort(as_seen(it, seen)?)).await.map(drop),
            "retry" => hub.steer(&name, |it| steering::retry(as_seen(it, seen)?, now())).await.map(drop),
            "rollback" => {
                let back = |it: &Subject| steering::rollback(as_seen(it, seen)?, Some(to), false, now());
                hub.steer(&name, back).await.map(drop)
            }
            "hold" => {
                hub.steer(&name, |it| steering::hold(as_seen(it, seen)?, Some(to), now())).await.map(drop)
            }
            _ => bail!("there is no such action"),
        }
    };
    let back = layout::address(&namespace, &name);
    match act.await {
        Ok(()) => Ok(Redirect::to(&back)),
        Err(error) => Err(dashboard.page(
            StatusCode::CONFLICT,
            &name,
            layout::notice(&format!("Cannot {action}: {error:#}"), &back),
        )),
    }
}
