//! What chart repositories, Prometheus and other sources have answered to the questions of earlier plans.

use std::collections::{BTreeMap, HashMap};

use slipway_api::Chart;

use crate::Timestamp;

pub type ChartAnswers = HashMap<Chart, Result<String, ChartFailure>>;

#[derive(Clone, Debug, PartialEq)]
pub struct ChartFailure {
    pub reason: &'static str,
    pub message: String,
}

/// Names one measurement, so that its answer counts once, and only for the step that asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// Its UID.
    pub release: String,
    pub visit: i64,
    pub cluster: String,
    pub check: String,
    pub number: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub ticket: Ticket,
    pub time: Timestamp,
    pub answer: Result<Answer, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// One for each series.
    pub values: Vec<f64>,
    /// The series of a comparison's query, by the names that it gave them.
    pub named: BTreeMap<String, f64>,
    /// The server says that some of its data was out of reach.
    pub is_partial: bool,
    /// As it was sent to Prometheus, with its variables filled in.
    pub query: Option<String>,
    pub warning: Option<String>,
}
