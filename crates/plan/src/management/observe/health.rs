//! What `mgmt` concludes about a cluster from its agent's Lease.

use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::SignedDuration;
use slipway_api::condition::{kind, merge};
use slipway_api::{Cluster, ClusterStatus, Condition, Conditions, Truth, Validity, Write};

use crate::Timestamp;
use crate::common::validity::{Age, age};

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
    pub token: Option<Validity>,
    /// Why the token could not be renewed just now.
    pub renewal_failure: Option<String>,
    pub tunnel_credential: Option<Validity>,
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
    let tunnel_credential =
        health.tunnel_credential.clone().or(old.tunnel_credential).filter(|_| cluster.is_tunnelled());
    let mut conditions = vec![reachable, agent.clone()];
    conditions.extend(old.conditions.find(kind::OUTAGE_NOTIFIED).cloned());
    conditions.extend(expiry(health, tunnel_credential.as_ref(), now));
    let status = ClusterStatus {
        observed_generation: cluster.metadata.generation,
        in_service: agent.is_true(),
        kubernetes_version: health.kubernetes_version.clone().or(old.kubernetes_version),
        agent_version: health.agent_version.clone().or(old.agent_version),
        agent_features: health.agent_features.clone().unwrap_or(old.agent_features),
        token: health.token.clone(),
        tunnel_credential,
        conditions: merge(&old.conditions, conditions, now),
    };
    Write::status(cluster, |cluster| cluster.status = Some(status))
}

/// It is never False, which on a Cluster means out of service.
fn expiry(health: &Health, tunnel_credential: Option<&Validity>, now: Timestamp) -> Option<Condition> {
    let credentials = [
        ("mgmt's token", health.token.as_ref(), health.renewal_failure.as_deref()),
        ("the agent's credential for the tunnel", tunnel_credential, Some("see the agent's log")),
    ];
    let (what, validity, failure) = credentials
        .into_iter()
        .filter_map(|(what, validity, failure)| Some((what, validity?, failure)))
        .filter(|(_, validity, _)| age(validity, now) >= Age::Expiring)
        .min_by_key(|(_, validity, _)| validity.expires_at.0)?;
    let (condition, end) = (Condition::new(kind::CREDENTIAL_EXPIRING, true), validity.expires_at.0);
    if age(validity, now) == Age::Expired {
        return Some(
            condition.because("Expired", format!("{what} expired at {end}; run `mgmt clusters join` again")),
        );
    }
    let remedy = match health.link {
        Link::Up(_) => failure.unwrap_or("replace it, or run `mgmt clusters join --rotate`"),
        _ => "make the cluster reachable before then",
    };
    Some(
        condition
            .because("NotRenewed", format!("{what} expires at {end}, and has not been renewed; {remedy}")),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_expiry_is_announced_and_takes_no_cluster_out_of_service() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let lasting = |from, to| json!({"issuedAt": at(from).to_string(), "expiresAt": at(to).to_string()});
        let (up, down) = (Link::Up(Agent::Running), Link::Down("cut".into()));
        // The token lasts from 0 to 1000. The agent last said that its own lasts from 300 to 700.
        for (connection, link, now, expected) in [
            ("Direct", &up, 499, None),
            (
                "Direct",
                &up,
                500,
                Some(
                    "NotRenewed mgmt's token expires at 1970-01-01T00:16:40Z, and has not been renewed; denied",
                ),
            ),
            ("Direct", &down, 800, Some("make the cluster reachable")),
            ("Direct", &down, 1000, Some("Expired mgmt's token")),
            ("Tunnel", &up, 500, Some("NotRenewed the agent's credential")),
            ("Tunnel", &down, 700, Some("Expired the agent's credential")),
        ] {
            let spec = json!({"region": "eu", "apiMaster": "", "connection": connection});
            let cluster =
                json!({"metadata": {}, "spec": spec, "status": {"tunnelCredential": lasting(300, 700)}});
            let health = Health {
                link: link.clone(),
                token: serde_json::from_value(lasting(0, 1000)).unwrap(),
                renewal_failure: Some("denied".into()),
                ..Health::default()
            };
            let write = status(&Arc::new(serde_json::from_value(cluster).unwrap()), &health, at(now));
            let Some(Write::Status { to: cluster, .. }) = write else { panic!("no status is written") };
            let said = cluster.conditions().find(kind::CREDENTIAL_EXPIRING).map(ToString::to_string);
            assert_eq!(said.is_some(), expected.is_some(), "{connection} at {now}");
            assert!(said.clone().unwrap_or_default().contains(expected.unwrap_or_default()), "{said:?}");
            assert_eq!(out_of_service_since(&cluster).is_none(), *link == up);
        }
    }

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
