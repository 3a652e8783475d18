//! What has to pass before a step is left, and how it stands.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Compare, Comparison, Values};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.query), has(self.compare), has(self.http), has(self.job), has(self.helmTest) && self.helmTest].exists_one(it, it)",
    "message": "give a check exactly one of query, compare, http, job and helmTest: true",
}, {
    "rule": "(has(self.min) || has(self.max)) == (has(self.query) || has(self.http))",
    "message": "a check with query or http needs min or max, and the other kinds take neither",
    "fieldPath": ".max",
}, {
    "rule": "!has(self.compare) || !has(self.failureLimit)",
    "message": "a comparison allows for chance by itself; lower compare.falseAlarms in place of this",
    "fieldPath": ".failureLimit",
}]))]
pub struct Check {
    /// Names it in statuses.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// PromQL, with $release, $incumbent, $pods, $app, $namespace and $cluster filled in.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1))]
    pub query: String,
    /// Fails if the contender's share of bad requests is worse than the incumbent's, over all clusters of the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compare: Option<Compare>,
    /// Asks one of the Cluster's sources for a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpCheck>,
    /// The spec of a Job, which has to succeed in each cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::free_form")]
    pub job: Option<Values>,
    /// The chart's tests have to succeed in each cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub helm_test: bool,
    /// A value below this fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// A value above this fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// Between measurements, or before a failed test is run again. Default 30s, and at least 1s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = crate::schema::DURATION))]
    pub interval: Option<String>,
    /// How many failed measurements a cluster may have in the step. Default 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub failure_limit: Option<i32>,
    /// What no answer, an empty one or NaN counts as: Wait, the default, Fail or Pass. A server's own error never passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_no_data: Option<Verdict>,
}

impl Check {
    /// Whether the agent runs pods for it.
    pub fn is_test(&self) -> bool {
        self.helm_test || self.job.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpCheck {
    /// The name of an entry in the Cluster's sources.
    #[schemars(length(min = 1, max = 63))]
    pub source: String,
    /// What follows the source's url in a GET, with the same variables as a query.
    #[schemars(length(max = 4096), regex(pattern = "^/"))]
    pub path: String,
    /// Where the answer has its numbers, as kubectl writes it: {.data.value}
    #[schemars(length(max = 1024), regex(pattern = r"^\{[^{}]+\}$"))]
    pub json_path: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    #[default]
    Wait,
    Fail,
    Pass,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckStatus {
    pub name: String,
    pub cluster: String,
    pub step: i32,
    /// Tells the visits to a step apart.
    pub visit: i64,
    pub result: Verdict,
    /// Of several series, the worst. Of a comparison, the contender's share of bad requests here. Absent if there was no data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The last values, oldest first. One with no data is empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<String>,
    pub measurements: i32,
    pub failures: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// Since when the result has been Wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Time>,
    /// The run of a job or a helmTest that the agent is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// What a comparison has counted in this cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
}

impl CheckStatus {
    /// Such as: the check "errors" in eu-1
    pub fn title(&self) -> String {
        match self.speaks_for_all() {
            true => format!("the check {:?}", self.name),
            false => format!("the check {:?} in {}", self.name, self.cluster),
        }
    }

    /// Each cluster has a comparison's sentence as of its own last measurement. This is the one to show.
    pub fn latest_word<'a>(&'a self, all: &'a [Self]) -> &'a Self {
        let is_alike = |it: &&Self| (&it.name, it.visit) == (&self.name, self.visit) && it.speaks_for_all();
        let rank = |it: &&'a Self| (it.result == Verdict::Fail, it.result == Verdict::Wait, &it.time);
        all.iter().filter(is_alike).max_by_key(rank).filter(|_| self.speaks_for_all()).unwrap_or(self)
    }

    /// Whether its result and its message are a comparison's, of all clusters together.
    pub fn speaks_for_all(&self) -> bool {
        self.comparison.is_some() && self.value.is_some()
    }
}
