//! Puts a check's question to a Cluster's Prometheus, or to one of its sources.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use k8s_openapi::api::core::v1::Secret;
use slipway_api::meta::join;
use slipway_api::{CheckSource, ClusterSpec, HttpCheck};
use slipway_plan::management::advance::checks::answers;
use slipway_plan::management::advance::checks::questions::{Question, WHOLE_ANSWERS, address};
use slipway_plan::management::observe::answers::Answer;
use url::form_urlencoded;

use crate::{Outbound, Reply};

/// The name of the Secret that the question needs, and the Cluster's field that names it.
pub fn secret_for<'a>(question: &Question, cluster: &'a ClusterSpec) -> Option<(&'a str, &'static str)> {
    Some(match question {
        Question::Prometheus(_) => {
            (&cluster.prometheus.as_ref()?.secret_ref.as_ref()?.name, "spec.prometheus")
        }
        Question::Http(check) => (&source(check, cluster).ok()?.secret_ref.as_ref()?.name, "spec.sources"),
    })
}

fn source<'a>(check: &HttpCheck, cluster: &'a ClusterSpec) -> Result<&'a CheckSource, String> {
    cluster.sources.iter().find(|it| it.name == check.source).ok_or_else(|| {
        let known = join(cluster.sources.iter().map(|it| &it.name));
        format!("the Cluster has no source {:?} in spec.sources, only [{known}]; add it there", check.source)
    })
}

impl Outbound {
    /// `login` is the Secret that [`secret_for`] names.
    pub async fn ask(
        &self,
        question: &Question,
        cluster: &ClusterSpec,
        login: Option<&Secret>,
    ) -> Result<Answer, String> {
        match question {
            Question::Prometheus(query) => {
                let reply = self.ask_prometheus(cluster, login, "query", &[("query", query)]).await?;
                let answer = answers::of_prometheus(reply.status, &reply.body)?;
                Ok(Answer { query: Some(query.clone()), ..answer })
            }
            Question::Http(check) => {
                let reply = self.get(address(source(check, cluster)?, &check.path)?.as_str(), login).await;
                let reply =
                    reply.map_err(|cause| format!("cannot ask the source {:?}: {cause}", check.source))?;
                answers::of_source(check, reply.status, &reply.body)
            }
        }
    }

    /// What the query would have been answered every `step` seconds. Times are seconds since 1970.
    pub async fn ask_of_the_past(
        &self,
        query: &str,
        (span, step): (RangeInclusive<i64>, i64),
        cluster: &ClusterSpec,
        login: Option<&Secret>,
    ) -> Result<BTreeMap<i64, Answer>, String> {
        let [start, end, step] = [*span.start(), *span.end(), step].map(|it| it.to_string());
        let fields = [("query", query), ("start", &start), ("end", &end), ("step", &step)];
        let reply = self.ask_prometheus(cluster, login, "query_range", &fields).await?;
        answers::over_time(reply.status, &reply.body)
    }

    async fn ask_prometheus(
        &self,
        cluster: &ClusterSpec,
        login: Option<&Secret>,
        route: &str,
        fields: &[(&str, &str)],
    ) -> Result<Reply, String> {
        let access = cluster
            .prometheus
            .as_ref()
            .ok_or("the Cluster has no spec.prometheus; give it the url of one")?;
        let url = format!("{}/api/v1/{route}", access.url.trim_end_matches('/'));
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .extend_pairs(WHOLE_ANSWERS)
            .finish();
        let more = access.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let headers = Vec::from_iter(more.chain([("content-type", "application/x-www-form-urlencoded")]));
        let reply = self.post(&url, login, &headers, form).await;
        reply.map_err(|cause| format!("cannot ask Prometheus: {cause}"))
    }
}
