//! The release controller: writes the targets of all an Application's Releases, and their statuses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use slipway_api::condition::kind;
use slipway_api::{Conditions, Release, Write};
use slipway_plan::management::application::{self as history, Answers};
use slipway_plan::management::observe::answers::ChartAnswers;
use slipway_plan::management::observe::snapshot::Snapshot;
use slipway_plan::management::rollout;
use slipway_plan::management::rollout::pacing;
use slipway_plan::present::events;
use slipway_runtime::cache::application_key;
use slipway_runtime::now;
use slipway_runtime::queue::Slot;
use slipway_runtime::write::{WriteError, apply};

use crate::context::Context;
use crate::fleet::admission;
use crate::{application, checks, fleet, journal, metrics};

/// A pass waits this long for its target writes. Those to a slower cluster go on without it.
const PATIENCE: Duration = Duration::from_millis(500);
const LAG_RETRY: Duration = Duration::from_secs(5);

pub async fn pass(context: Arc<Context>, key: String, mut slot: Slot) -> Result<()> {
    let mut digests = ChartAnswers::new();
    let (snapshot, mut plan) = loop {
        let snapshot = context.snapshot(&key).await?;
        let plan = rollout::plan(&snapshot, &digests, now());
        let Some(chart) = plan.pin.clone() else {
            if digests.is_empty() && !plan.is_partial {
                context.digests.withdraw(&key);
            }
            break (snapshot, plan);
        };
        let (shared, application, asked) = (context.clone(), snapshot.application.clone(), chart.clone());
        let fetch = async move { shared.digest(application.as_deref(), &asked).await };
        match context.digests.ask((&context.queues.releases, &key, &mut slot), &chart, fetch).await {
            Some(digest) => _ = digests.insert(chart, digest),
            None => break (snapshot, plan),
        }
    };
    if let Some(due) = plan.wake_at {
        context.queues.releases.add_after(&key, due.duration_since(now()).try_into().unwrap_or_default());
    }
    let can_wait = pacing::has_reports_that_can_wait(&plan.releases) && !context.is_urgent(&key);
    if let Some(left) = context.pacer.hold(&key, can_wait) {
        plan.releases.retain(|write| !pacing::can_wait(write));
        context.queues.releases.add_after(&key, left);
    }

    plan.queries.drain(..).for_each(|query| checks::ask(&context, &key, query));
    if snapshot.is_lagging() {
        // The change that the watch owes brings another pass. This one is for a watch that stays silent.
        context.queues.releases.add_after(&key, LAG_RETRY);
    }
    if plan.releases.is_empty() && !plan.is_partial {
        context.answers.forget(&key, &snapshot.measurements);
        context.fleet.forget_refusals(&key, |cluster| !plan.targets.contains_key(cluster));
    }
    admission::hold_back(&context, &key, pacing::patience(&snapshot.releases), &mut plan);
    let deliveries: Vec<_> = plan
        .targets
        .into_iter()
        .filter_map(|(cluster, writes)| fleet::deliver(&context, &cluster, &key, writes))
        .collect();
    let mut outcome = Ok(());
    for write in &plan.releases {
        outcome = outcome.and(carry_out(&context, &snapshot, write).await);
    }
    if !deliveries.is_empty() {
        let _still_under_way = slot.idle(tokio::time::timeout(PATIENCE, join_all(deliveries))).await;
    }
    Ok(outcome?)
}

async fn carry_out(context: &Context, snapshot: &Snapshot, write: &Write<Release>) -> Result<(), WriteError> {
    let is_complete = |release: &Release| release.conditions().holds(kind::COMPLETE);
    if matches!(write, Write::Status { from, to } if is_complete(to) && !is_complete(from))
        && context.runs("application")
    {
        // Clients edit the Application as soon as they see `Complete`, so its last write goes first.
        if let history::Plan { application: Some(status @ Write::Status { .. }), resolve: None, .. } =
            history::plan(snapshot, &Answers::default(), now())
        {
            let _unless_its_own_controller_was_faster = application::carry_out(context, &status).await;
        }
    }
    apply(&context.client, &context.releases, write).await?;
    context.recorder.record(write.object(), events::of_release(write));
    application_key(write.object()).inspect(|key| journal::note_write(context, key, write));
    metrics::note_installation(write);
    Ok(())
}
