//! Sends notices in the background, in order. No rollout waits for one.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use slipway_plan::present::notices::{Notice, pause_before_retry};
use tokio::sync::mpsc;

use crate::context::Context;
use crate::outbound::Reply;

/// In the system namespace. Without it, nothing is sent.
const SETTINGS: &str = "slipway-notifications";
pub const BACKLOG: usize = 1024;

pub fn tell(context: &Context, notice: Notice) {
    if !context.secrets.peek(SETTINGS).is_empty() && context.notices.try_send(notice).is_err() {
        tracing::warn!("a notice was dropped, because too many wait");
    }
}

pub async fn run(context: Arc<Context>, mut notices: mpsc::Receiver<Notice>) {
    while let Some(notice) = notices.recv().await {
        for tries in 1.. {
            let Some(settings) = context.secrets.peek(SETTINGS).pop() else { break };
            let (cause, reply) = match send(&context, &settings, &notice).await {
                Ok(Reply { status: 200..300, .. }) => break,
                Ok(reply) => (format!("the receiver answered {}", reply.status), Some(reply)),
                Err(cause) => (cause, None),
            };
            tracing::warn!(event = notice.event, "a notice was not delivered: {cause}");
            let asked = reply.as_ref().and_then(|it| it.retry_after.as_deref());
            let Some(pause) = pause_before_retry(tries, asked, slipway_runtime::now()) else { break };
            tokio::time::sleep(pause).await;
        }
    }
}

async fn send(context: &Context, settings: &Secret, notice: &Notice) -> Result<Reply, String> {
    let text =
        |key: &str| Some(String::from_utf8_lossy(&settings.data.as_ref()?.get(key)?.0).trim().to_owned());
    let url = text("url").ok_or(format!("the Secret {SETTINGS} has no key url"))?;
    let body = match text("format").as_deref() {
        None | Some("json") => notice.as_json(),
        Some("slack") => notice.for_slack(),
        Some(_) => return Err(format!("the format in the Secret {SETTINGS} must be json or slack")),
    };
    let login =
        ["token", "username", "ca.crt", "tls.crt"].iter().any(|key| text(key).is_some()).then_some(settings);
    context.outbound.post(&url, login, &[("content-type", "application/json")], body.to_string()).await
}
