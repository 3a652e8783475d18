//! Keeps the watches on one cluster's targets, and finds out whether the cluster and its agent are alive.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use slipway_api::{AGENT_LEASE, CapacityTarget, InstallationTarget, Meta, TrafficTarget, annotation};
use slipway_plan::management::observe::health::Agent;
use slipway_plan::management::observe::health::Link;
use slipway_plan::management::observe::health::{Health, Pulse};
use slipway_plan::management::observe::targets::Targets;
use slipway_runtime::access::Access;
use slipway_runtime::cache::{Cache, Head, Source, Unusable};
use slipway_runtime::client::{bearing, connect, describe, status_code, supervise};
use slipway_runtime::leadership::{fence, shard};
use slipway_runtime::now;

use super::{Member, State, wake};
use crate::context::Context;

/// A silent watch looks the same as a dead cluster, so the Lease is fetched, with a deadline.
const PROBE_WHILE_WELL: Duration = Duration::from_secs(5);
const PROBE_WHILE_UNWELL: Duration = Duration::from_secs(1);

/// The watches of one unbroken connection. After a break they start afresh, so none shows the past.
pub struct Session {
    pub client: Client,
    pub installations: Arc<Cache<InstallationTarget>>,
    pub capacities: Arc<Cache<CapacityTarget>>,
    pub traffic: Arc<Cache<TrafficTarget>>,
}

impl Session {
    pub fn targets(&self, key: &str) -> Result<BTreeMap<String, Targets>, Unusable> {
        Ok(Targets::by_release(
            self.installations.get(key)?,
            self.capacities.get(key)?,
            self.traffic.get(key)?,
        ))
    }

    pub fn has_nothing_of(&self, key: &str) -> bool {
        self.installations.get(key).is_ok_and(|it| it.is_empty())
            && self.capacities.get(key).is_ok_and(|it| it.is_empty())
            && self.traffic.get(key).is_ok_and(|it| it.is_empty())
    }

    /// Waits for the first lists. Fails if a cache is no longer kept current.
    async fn is_watching(&self) -> Result<(), String> {
        tokio::try_join!(
            self.installations.first_list(),
            self.capacities.first_list(),
            self.traffic.first_list()
        )?;
        self.installations
            .failure()
            .or(self.capacities.failure())
            .or(self.traffic.failure())
            .map_or(Ok(()), Err)
    }
}

pub(super) async fn keep(context: Arc<Context>, member: Arc<Member>, access: Result<Access, String>) {
    let mut link =
        Prober { context: &context, member: &member, pulse: Pulse::default(), had_failing_watches: false };
    let access = match access {
        Ok(access) => access,
        Err(cause) => return link.went_down(cause),
    };
    loop {
        let Err(cause) = link.hold(access.clone()).await;
        link.went_down(cause);
        tokio::time::sleep(PROBE_WHILE_UNWELL).await;
    }
}

struct Prober<'a> {
    context: &'a Context,
    member: &'a Arc<Member>,
    pulse: Pulse,
    had_failing_watches: bool,
}

fn explain(error: kube::Error) -> String {
    match status_code(&error) {
        Some(401) => {
            "Unauthorized: the credential has expired or been revoked; run `mgmt clusters join --rotate`"
                .into()
        }
        _ => describe(&error),
    }
}

/// The text for an expired certificate holds the time, and each new cause has every Application planned.
fn is_same_cause(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|text| text.chars().filter(|it| !it.is_ascii_digit()));
    one.eq(other)
}

impl Prober<'_> {
    async fn client(&self, access: Access) -> anyhow::Result<Client> {
        let (is_tunnelled, member) = (access.is_tunnelled, self.member.clone());
        let (config, deadline) = (access.config().await?, self.context.flags.rest_timeout);
        let client = match is_tunnelled {
            true => supervise(
                self.context.tunnels.of(&member.name).api_client(&config)?,
                member.name.clone(),
                deadline,
            ),
            false => connect(config, deadline)?,
        };
        Ok(fence(&bearing(&client, move || member.token.lock().clone())))
    }

    async fn hold(&mut self, access: Access) -> Result<Infallible, String> {
        let client = self.client(access).await;
        let client =
            client.map_err(|error| format!("{error:#}; check spec.apiMaster and the Cluster's Secret"))?;
        let version = client.apiserver_version().await.map_err(explain)?.git_version;
        let is_own = |head: &Head| shard().owns(head.ns());
        let session = Arc::new(Session {
            client: client.clone(),
            installations: Cache::whole(Source::of::<InstallationTarget>().keeping(is_own)),
            capacities: Cache::whole(Source::of::<CapacityTarget>().keeping(is_own)),
            traffic: Cache::whole(Source::of::<TrafficTarget>().keeping(is_own)),
        });
        let (context, member) = (self.context, self.member);
        let changed = |key: &str| {
            context.fleet.note_use(key, &member.name);
            context.enqueue(key);
        };
        let watches = futures::future::join3(
            session.installations.clone().run(client.clone(), changed),
            session.capacities.clone().run(client.clone(), changed),
            session.traffic.clone().run(client, changed),
        );
        tokio::select! {
            _ = watches => Err("the watches ended".into()),
            outcome = self.probe(&session, version) => outcome,
        }
    }

    async fn probe(
        &mut self,
        session: &Arc<Session>,
        kubernetes_version: String,
    ) -> Result<Infallible, String> {
        let leases = Api::<Lease>::namespaced(session.client.clone(), &self.context.flags.namespace);
        loop {
            let started = tokio::time::Instant::now();
            let lease = match leases.get_opt(AGENT_LEASE).await {
                // A load balancer may drop an idle connection. That alone is no outage.
                Err(_) if started.elapsed() < PROBE_WHILE_UNWELL => leases.get_opt(AGENT_LEASE).await,
                outcome => outcome,
            };
            let lease = lease.map_err(explain)?;
            if self.had_failing_watches {
                // Lists may work where watches do not. Those get time to fail, so that the link does not flap.
                tokio::time::sleep(PROBE_WHILE_WELL).await;
            }
            let watching = session.is_watching().await;
            self.had_failing_watches =
                watching.as_ref().is_err_and(|cause| cause.starts_with("cannot watch"));
            watching?;
            let agent = self.pulse.observe(lease.as_ref(), now());
            let says = |key| lease.as_ref()?.annotation(key);
            self.publish(State {
                health: Health {
                    link: Link::Up(agent),
                    kubernetes_version: Some(kubernetes_version.clone()),
                    agent_version: says(annotation::AGENT_VERSION).map(Into::into),
                    agent_features: lease.as_ref().map(|it| {
                        it.annotation_list(annotation::AGENT_FEATURES).into_iter().map(Into::into).collect()
                    }),
                    tunnel_credential: says(annotation::TUNNEL_CREDENTIAL)
                        .and_then(|it| serde_json::from_str(it).ok()),
                    ..Health::default()
                },
                creates_namespaces: says(annotation::CREATES_NAMESPACES) == Some("true"),
                session: Some(session.clone()),
            });
            tokio::time::sleep(if agent == Agent::Running { PROBE_WHILE_WELL } else { PROBE_WHILE_UNWELL })
                .await;
        }
    }

    fn went_down(&self, cause: String) {
        if matches!(&self.member.state.read().health.link, Link::Down(known) if is_same_cause(known, &cause))
        {
            return;
        }
        self.publish(State {
            health: Health { link: Link::Down(cause), ..Health::default() },
            ..State::default()
        });
    }

    fn publish(&self, state: State) {
        let health = state.health.clone();
        if self.member.state.read().health.link == Link::Up(Agent::Running) {
            *self.member.last_well.lock() = Some(now());
        }
        if std::mem::replace(&mut *self.member.state.write(), state).health != health {
            tracing::info!(cluster = self.member.name, link = ?health.link, "the link has changed");
            self.context.queues.clusters.add(&self.member.name);
            wake(self.context, &self.member.name);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cause_is_not_new_for_its_numbers() {
        let expired = |seconds| format!("certificate expired ({seconds} seconds ago)");
        assert!(super::is_same_cause(&expired(9), &expired(10)));
        assert!(!super::is_same_cause(&expired(9), "connection refused"));
    }
}
