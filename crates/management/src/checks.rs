//! Runs the queries that plans ask for, apart from their passes, and keeps the answers for the next ones.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use slipway_plan::management::advance::checks::{self, Query};
use slipway_plan::management::observe::answers::{Answer, Measurement, Ticket};
use slipway_runtime::now;
use url::form_urlencoded;

use crate::context::Context;

/// By Application. One with no measurement is under way.
#[derive(Default)]
pub struct Answers(Mutex<HashMap<String, Vec<Asked>>>);

struct Asked {
    ticket: Ticket,
    answer: Option<Measurement>,
}

impl Answers {
    pub fn of(&self, key: &str) -> Vec<Measurement> {
        self.0.lock().get(key).into_iter().flatten().filter_map(|asked| asked.answer.clone()).collect()
    }

    /// Drops those that a plan has seen and has no more use for.
    pub fn forget(&self, key: &str, seen: &[Measurement]) {
        let mut all = self.0.lock();
        let Some(own) = all.get_mut(key) else { return };
        own.retain(|asked| !seen.iter().any(|it| it.ticket == asked.ticket));
        if own.is_empty() {
            all.remove(key);
        }
    }
}

pub fn ask(context: &Arc<Context>, key: &str, Query { ticket, text }: Query) {
    let mut all = context.answers.0.lock();
    let own = all.entry(key.into()).or_default();
    if own.iter().any(|asked| asked.ticket == ticket) {
        return;
    }
    own.push(Asked { ticket: ticket.clone(), answer: None });
    let (context, key) = (context.clone(), key.to_owned());
    tokio::spawn(async move {
        let answer = run(&context, &ticket.cluster, &text).await;
        if let Some(asked) =
            context.answers.0.lock().get_mut(&key).into_iter().flatten().find(|it| it.ticket == ticket)
        {
            asked.answer = Some(Measurement { ticket, time: now(), answer });
        }
        context.queues.releases.add(&key);
    });
}

async fn run(context: &Context, cluster: &str, query: &str) -> Result<Answer, String> {
    let access = context.clusters.peek(cluster).pop().and_then(|cluster| cluster.spec.prometheus.clone());
    let access = access.ok_or("the Cluster has no spec.prometheus; give it the url of one")?;
    let login = access.secret_ref.map(|login| {
        let missing = format!(
            "the Secret {}/{} of the Cluster's spec.prometheus does not exist",
            context.flags.namespace, login.name
        );
        context.secrets.peek(&login.name).pop().ok_or(missing)
    });
    let url = format!("{}/api/v1/query", access.url.trim_end_matches('/'));
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("query", query)
        .extend_pairs(checks::WHOLE_ANSWERS)
        .finish();
    let more = access.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let headers = Vec::from_iter(more.chain([("content-type", "application/x-www-form-urlencoded")]));
    let reply = context.outbound.post(&url, login.transpose()?.as_deref(), &headers, form).await;
    let reply = reply.map_err(|cause| format!("cannot ask Prometheus: {cause}"))?;
    checks::read(reply.status, &reply.body)
}
