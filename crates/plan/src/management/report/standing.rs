//! Where one Release stands, in the terms that all parts of its status need.

use std::sync::Arc;

use slipway_api::Release;

use crate::management::gates::progress::{Phase, Progress};
use crate::management::gates::waits::Wait;
use crate::management::goals::roles::{ClusterGoals, Rollout};
use crate::management::history::version::Version;
use crate::management::place::request::Obstacle;

pub struct Standing<'a> {
    pub rollout: &'a Rollout<'a>,
    pub index: usize,
    pub version: &'a Version<'a>,
    pub release: &'a Arc<Release>,
    pub obstacle: Option<&'a Obstacle>,
    pub progress: Vec<Progress<'a>>,
}

impl Standing<'_> {
    pub fn is_lead(&self) -> bool {
        self.rollout.lead == Some(self.index)
    }

    pub fn clusters(&self) -> impl Iterator<Item = &ClusterGoals<'_>> {
        self.rollout
            .clusters
            .iter()
            .filter(|cluster| cluster.instances.iter().any(|it| it.index == self.index))
    }

    /// The first phase that is unmet anywhere.
    pub fn current_phase(&self) -> Option<Phase> {
        let lead_gives_way = |cluster: &ClusterGoals| {
            cluster.is_seen()
                && cluster.goes_back()
                && cluster.instances.iter().all(|it| it.index <= self.index)
        };
        let order = if self.is_lead() && self.clusters().any(lead_gives_way) {
            Phase::BACKWARD
        } else {
            Phase::FORWARD
        };
        order.into_iter().find(|phase| self.waits(*phase).next().is_some())
    }

    pub fn waits(&self, phase: Phase) -> impl Iterator<Item = (&str, &Wait)> {
        let in_phase = self.progress.iter().filter(move |it| it.phase == phase);
        in_phase.filter_map(|it| Some((it.cluster, it.outcome.as_ref().err()?)))
    }

    pub fn describe_waits(&self, phase: Phase) -> String {
        by_cluster(self.waits(phase).map(|(cluster, wait)| (cluster, &wait.message)))
    }
}

/// `a,b: one message; c: another`.
pub fn by_cluster<'a>(
    messages: impl Iterator<Item = (&'a str, impl std::fmt::Display + PartialEq)>,
) -> String {
    let mut groups: Vec<(Vec<&str>, _)> = Vec::new();
    for (cluster, message) in messages {
        match groups.iter_mut().find(|(_, known)| *known == message) {
            Some((clusters, _)) => clusters.push(cluster),
            None => groups.push((vec![cluster], message)),
        }
    }
    Vec::from_iter(groups.iter().map(|(clusters, message)| format!("{}: {message}", clusters.join(","))))
        .join("; ")
}
