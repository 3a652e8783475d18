//! The application controller: makes, aborts and trims Releases.

use std::sync::Arc;

use anyhow::Result;
use slipway_api::{Application, Write};
use slipway_plan::management::application::{self, Answers};
use slipway_plan::present::events;
use slipway_runtime::now;
use slipway_runtime::queue::Slot;
use slipway_runtime::write::{WriteError, apply};

use crate::context::Context;
use crate::questions::ASK_AGAIN;

pub async fn pass(context: Arc<Context>, key: String, mut slot: Slot) -> Result<()> {
    let (mut answers, queue) = (Answers::default(), &context.queues.applications);
    'planning: loop {
        let snapshot = context.snapshot(&key).await?;
        let plan = application::plan(&snapshot, &answers, now());
        if let Some(chart) = plan.resolve {
            let (shared, application, asked) = (context.clone(), snapshot.application, chart.clone());
            let resolve = async move {
                shared.repositories(application.as_deref(), &asked).await?.resolve(&asked).await
            };
            if let Some(version) = context.versions.ask((queue, &key, &mut slot), &chart, resolve).await {
                answers.versions.insert(chart, version);
                continue;
            }
        } else if answers.versions.is_empty() && !snapshot.is_lagging() {
            context.versions.withdraw(&key);
        }
        for write in &plan.releases {
            match (write, apply(&context.client, &context.releases, write).await) {
                (Write::Create(_), Err(error)) if !matches!(error, WriteError::Stale) => {
                    answers.creation_failure = Some(error.to_string());
                    continue 'planning;
                }
                (_, outcome) => outcome?,
            }
        }
        if let Some(write) = &plan.application {
            carry_out(&context, write).await?;
        }
        if answers.creation_failure.is_some() {
            queue.add_after(&key, ASK_AGAIN);
        }
        return Ok(());
    }
}

pub async fn carry_out(context: &Context, write: &Write<Application>) -> Result<(), WriteError> {
    apply(&context.client, &context.applications, write).await?;
    context.recorder.record(write.object(), events::of_application(write));
    Ok(())
}
