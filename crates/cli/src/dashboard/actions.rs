//! What the buttons do. Each names the Release that its page showed, so a stale page changes nothing.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use axum::Extension;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Redirect;
use kube::api::DeleteParams;
use slipway_api::meta::is_dns_subdomain;
use slipway_api::{Application, GLOBAL_BLOCKS_NAMESPACE, Release, RolloutBlock, Write};
use slipway_plan::present::steering::{self, To};
use slipway_plan::present::summary::Subject;
use slipway_runtime::now;

use super::layout::{self, Fields, Page, fields};
use super::view::View;
use crate::hub::{Hub, explain};
use crate::steer::{approve_step, as_seen};

fn field<'a>(form: &'a Fields, name: &str) -> &'a str {
    form.get(name).map_or("", |it| it.trim())
}

fn answer(action: &str, outcome: Result<()>, back: &str) -> Result<Redirect, Page> {
    let refusal = |error| layout::refusal(StatusCode::CONFLICT, &format!("Cannot {action}: {error:#}"), back);
    outcome.map(|()| Redirect::to(back)).map_err(refusal)
}

pub async fn on_application(
    Extension(view): Extension<Arc<View>>,
    Path((namespace, name, action)): Path<(String, String, String)>,
    body: String,
) -> Result<Redirect, Page> {
    let outcome = match view.subject(&format!("{namespace}/{name}")) {
        Some(_) => steer(&view.hub.within(&namespace), &name, &action, &fields(&body)).await,
        None => Err(anyhow::anyhow!("there is no such Application")),
    };
    answer(&action, outcome, &layout::address(&namespace, &name))
}

async fn steer(hub: &Hub, name: &str, action: &str, form: &Fields) -> Result<()> {
    let (seen, to, reason) =
        (field(form, "release"), field(form, "to"), Some(field(form, "reason")).filter(|it| !it.is_empty()));
    let of_release = |it: &Subject| -> Result<Write<Release>, String> {
        let it = as_seen(it, seen)?;
        let write = match action {
            "promote" => steering::promote(it, To::Next)?,
            "jump" => steering::promote(it, To::Number(to.parse().map_err(|_| "there is no such step")?))?,
            "abort" => steering::abort(it)?,
            "retry" => steering::retry(it, now())?,
            "hold" => steering::hold(it, Some(to), now())?,
            _ => steering::skip(it, to, action == "unskip")?,
        };
        if action == "promote" && write.object().spec.target_step.to_string() != to {
            return Err("it has moved meanwhile, so nothing was changed; look again".into());
        }
        Ok(steering::because(reason, write))
    };
    let of_application = |it: &Subject| -> Result<Write<Application>, String> {
        let it = as_seen(it, seen)?;
        let write = if action == "restart" {
            steering::restart(it, now())
        } else {
            steering::rollback(it, Some(to), false, now())?
        };
        Ok(steering::because(reason, write))
    };
    match action {
        "approve" => approve_step(hub, name, seen, to.parse()?, reason).await,
        "promote" | "jump" | "abort" | "retry" | "hold" | "skip" | "unskip" => {
            hub.steer(name, of_release).await.map(drop)
        }
        "rollback" | "restart" => hub.steer(name, of_application).await.map(drop),
        _ => bail!("there is no such action"),
    }
}

pub async fn on_block(
    Extension(view): Extension<Arc<View>>,
    Path(action): Path<String>,
    body: String,
) -> Result<Redirect, Page> {
    let form = &fields(&body);
    let [namespace, name, message, until] =
        ["namespace", "name", "message", "until"].map(|it| field(form, it));
    let hub = view.hub.within(if namespace.is_empty() { GLOBAL_BLOCKS_NAMESPACE } else { namespace });
    let act = async {
        let is_name = is_dns_subdomain(name) && (namespace.is_empty() || is_dns_subdomain(namespace));
        ensure!(is_name, "write names with lower-case letters, digits and dashes");
        match action.as_str() {
            "block" => {
                crate::blocks::create(&hub, name, message, (!until.is_empty()).then_some((until, "UTC")))
                    .await
                    .map(drop)
            }
            "unblock" => hub
                .api::<RolloutBlock>()
                .delete(name, &DeleteParams::default())
                .await
                .map(drop)
                .map_err(explain),
            _ => bail!("there is no such action"),
        }
    };
    let back = field(form, "application")
        .split_once('/')
        .map_or("/".into(), |(namespace, name)| layout::address(namespace, name));
    answer(&action, act.await, &back)
}
