//! Sends notices in the background, in order. No rollout waits for one.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use slipway_plan::present::notices::Notice;
use tokio::sync::mpsc;

use crate::context::Context;

/// In the system namespace. Without it, nothing is sent.
const SETTINGS: &str = "slipway-notifications";
pub const BACKLOG: usize = 1024;
/// Before each try.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5)];

pub fn tell(context: &Context, notice: Notice) {
    if !context.secrets.peek(SETTINGS).is_empty() && context.notices.try_send(notice).is_err() {
        tracing::warn!("a notice was dropped, because too many wait");
    }
}

pub async fn run(context: Arc<Context>, mut notices: mpsc::Receiver<Notice>) {
    while let Some(notice) = notices.recv().await {
        for pause in PAUSES {
            tokio::time::sleep(pause).await;
            let Some(settings) = context.secrets.peek(SETTINGS).pop() else { break };
            let Err(cause) = send(&context, &settings, &notice).await else { break };
            tracing::warn!(event = notice.event, "a notice was not delivered: {cause}");
        }
    }
}

async fn send(context: &Context, settings: &Secret, notice: &Notice) -> Result<(), String> {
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
    match context.outbound.post(&url, login, "application/json", body.to_string()).await?.0 {
        200..300 => Ok(()),
        status => Err(format!("the receiver answered {status}")),
    }
}
