//! What `mgmt` concludes about a cluster from its agent's Lease.

use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::SignedDuration;
use slipway_api::condition::{kind, merge};
use slipway_api::{Cluster, ClusterStatus, Condition, Conditions, Truth, Write};

use crate::Timestamp;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Connecting,
    Up(Agent),
    /// Holds the cause.
    Down(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Running,
    /// It has let its Lease run out.
    Stopped,
    /// It has never taken a Lease.
    Unseen,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    pub link: Link,
    pub kubernetes_version: Option<String>,
    pub agent_version: Option<String>,
    pub agent_features: Option<Vec<String>>,
}

/// Times the agent's renewals by our own clock, so that the agent's may be wrong.
#[derive(Debug, Default)]
pub struct Pulse {
    /// The last renewal as the Lease dates it, and as we do.
    last: Option<(Timestamp, Timestamp)>,
}

impl Pulse {
    pub fn observe(&mut self, lease: Option<&Lease>, now: Timestamp) -> Agent {
        let spec = lease.and_then(|lease| lease.spec.as_ref());
        let Some((renewed, seconds)) =
            spec.and_then(|spec| Some((spec.renew_time.as_ref()?.0, spec.lease_duration_seconds?)))
        else {
            return Agent::Unseen;
        };
        let seen = match self.last {
            None => renewed.min(now),
            Some((known, seen)) if known == renewed => seen,
            Some(_) => now,
        };
        self.last = Some((renewed, seen));
        if now.duration_since(seen) < SignedDuration::from_secs(seconds.into()) {
            Agent::Running
        } else {
            Agent::Stopped
        }
    }
}

fn reachable_since(cluster: &Cluster, status: Truth) -> Option<Timestamp> {
    let condition = cluster.conditions().find(kind::REACHABLE).filter(|it| it.status == status)?;
    Some(condition.last_transition_time.as_ref()?.0)
}

pub fn unreachable_since(cluster: &Cluster) -> Option<Timestamp> {
    reachable_since(cluster, Truth::False)
}

/// Since when it has been unreachable, or without an agent.
pub fn out_of_service_since(cluster: &Cluster) -> Option<Timestamp> {
    let failed = cluster.conditions().iter().filter(|it| it.status == Truth::False);
    failed.filter_map(|it| Some(it.last_transition_time.as_ref()?.0)).min()
}

/// Then the fault is probably ours.
pub fn is_mostly_unreachable(clusters: &[Arc<Cluster>]) -> bool {
    2 * clusters.iter().filter(|cluster| unreachable_since(cluster).is_some()).count() > clusters.len()
}

/// Since when half of the fleet has been reachable. After a fault of ours, the rest needs time to follow.
pub fn trusted_since(clusters: &[Arc<Cluster>]) -> Option<Timestamp> {
    let mut times: Vec<_> =
        clusters.iter().filter_map(|cluster| reachable_since(cluster, Truth::True)).collect();
    times.sort();
    times.get(clusters.len().div_ceil(2).checked_sub(1)?).copied()
}

pub fn status(cluster: &Arc<Cluster>, health: &Health, now: Timestamp) -> Option<Write<Cluster>> {
    let no_agent = |reason, message| Condition::new(kind::AGENT_READY, false).because(reason, message);
    let mut reachable = Condition::new(kind::REACHABLE, true);
    let agent = match &health.link {
        Link::Connecting => return None,
        Link::Up(Agent::Running) => Condition::new(kind::AGENT_READY, true),
        Link::Up(Agent::Stopped) => {
            no_agent("LeaseExpired", "the agent no longer renews its Lease; see why `app` stopped there")
        }
        Link::Up(Agent::Unseen) => no_agent("NoLease", "no agent has run there; start `app` in that cluster"),
        Link::Down(cause) => {
            reachable = Condition::new(kind::REACHABLE, false).because("Unreachable", cause);
            Condition::new(kind::AGENT_READY, Truth::Unknown)
        }
    };
    let old = cluster.status.clone().unwrap_or_default();
    let status = ClusterStatus {
        observed_generation: cluster.metadata.generation,
        in_service: agent.is_true(),
        kubernetes_version: health.kubernetes_version.clone().or(old.kubernetes_version),
        agent_version: health.agent_version.clone().or(old.agent_version),
        agent_features: health.agent_features.clone().unwrap_or(old.agent_features),
        conditions: merge(&old.conditions, vec![reachable, agent], now),
    };
    Write::status(cluster, |cluster| cluster.status = Some(status))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_agent_runs_while_its_lease_changes_whatever_its_clock_says() {
        use Agent::{Running, Stopped};
        // Each look is (our time, the Lease's time, verdict). The Lease lasts 40 s.
        let cases = [
            (
                "clocks agree",
                vec![(1000, 995, Running), (1034, 995, Running), (1035, 995, Stopped), (1040, 1039, Running)],
            ),
            ("its clock is behind", vec![(1000, 500, Stopped), (1010, 510, Running), (1050, 510, Stopped)]),
            ("its clock is ahead", vec![(1000, 9000, Running), (1040, 9000, Stopped)]),
        ];
        for (case, looks) in cases {
            let mut pulse = Pulse::default();
            for (now, renewed, verdict) in looks {
                let [now, renewed] = [now, renewed].map(|second| Timestamp::from_second(second).unwrap());
                let lease = serde_json::from_value(
                    json!({"spec": {"renewTime": renewed.to_string(), "leaseDurationSeconds": 40}}),
                )
                .unwrap();
                assert_eq!(pulse.observe(Some(&lease), now), verdict, "{case} at {now}");
            }
        }
    }
}
