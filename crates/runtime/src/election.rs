//! Takes, renews and gives up the leader's Lease.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use slipway_plan::common::election::{LEASE_DURATION, Move, TENURE, next};

use crate::client::status_code;
use crate::leadership::{Role, assume};
use crate::now;
use crate::write::{WriteError, post_params};

const RENEW_EVERY: Duration = Duration::from_secs(3);
/// A watch that has gone silent would look like a dead leader, so a standby fetches the Lease.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A renewal that takes longer is too late for the tenure before it.
const CALL_DEADLINE: Duration = Duration::from_secs(6);

pub(crate) struct Candidate {
    leases: Api<Lease>,
    name: String,
    identity: String,
}

#[derive(Default)]
struct Memory {
    /// The Lease's version, and when we first saw it.
    seen: Option<(Option<String>, Instant)>,
    holder: Option<String>,
    /// Our last renewal, if it succeeded. The next one then needs no read.
    written: Option<Lease>,
    has_led: bool,
}

impl Candidate {
    pub fn new(client: Client, namespace: &str, program: &str) -> Arc<Self> {
        // A restarted container keeps its host name and its process id.
        let identity = format!("{}_{:x}", crate::process::host_name(), now().as_nanosecond());
        Arc::new(Self {
            leases: Api::namespaced(client, namespace),
            name: format!("{program}-leader"),
            identity,
        })
    }

    /// Fails once another replica has taken over.
    pub async fn campaign(self: Arc<Self>) -> Result<()> {
        let mut memory = Memory::default();
        loop {
            let pause = match self.try_once(&mut memory).await {
                Ok(Move::Quit) => {
                    bail!("another replica has taken the Lease {}, so this one ends", self.name)
                }
                Ok(Move::Wait(left)) => left.min(LOOK_EVERY),
                Ok(Move::Take | Move::Renew) => RENEW_EVERY,
                Err(WriteError::Stale) => LOOK_EVERY,
                Err(error) => {
                    tracing::warn!("cannot read or write the Lease {}: {error}", self.name);
                    LOOK_EVERY
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn try_once(&self, memory: &mut Memory) -> Result<Move, WriteError> {
        let found = match memory.written.take() {
            Some(ours) => Some(ours),
            None => in_time(self.leases.get_opt(&self.name)).await?,
        };
        let mut lease = found.clone().unwrap_or_default();
        memory.seen.take_if(|(version, _)| *version != lease.metadata.resource_version);
        let (_, since) = memory.seen.get_or_insert((lease.metadata.resource_version.clone(), Instant::now()));
        let spec = lease.spec.get_or_insert_default();
        // The holder of a Lease that someone has deleted still leads, and gets the time to make it again.
        if found.is_none() {
            spec.holder_identity = memory.holder.clone();
        }
        memory.holder.clone_from(&spec.holder_identity);
        let chosen = next(spec, &self.identity, memory.has_led, since.elapsed());
        match chosen {
            Move::Wait(_) | Move::Quit => return Ok(chosen),
            Move::Renew => spec.renew_time = Some(MicroTime(now())),
            Move::Take => *spec = self.claim(spec),
        }
        let began = Instant::now();
        lease.metadata.name = Some(self.name.clone());
        memory.written = Some(match found {
            Some(_) => in_time(self.leases.replace(&self.name, &post_params(), &lease)).await?,
            None => in_time(self.leases.create(&post_params(), &lease)).await?,
        });
        memory.holder = Some(self.identity.clone());
        assume(Role::Leader { until: Some(began + TENURE) });
        if !std::mem::replace(&mut memory.has_led, true) {
            tracing::info!(lease = self.name, "this replica leads");
        }
        Ok(chosen)
    }

    fn claim(&self, before: &LeaseSpec) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: LEASE_DURATION.as_secs().try_into().ok(),
            acquire_time: Some(MicroTime(now())),
            renew_time: Some(MicroTime(now())),
            lease_transitions: Some(before.lease_transitions.map_or(0, |count| count.saturating_add(1))),
            ..LeaseSpec::default()
        }
    }

    /// Frees the Lease if it is ours, so that a standby need not wait for it to run out.
    pub async fn withdraw(&self) {
        let free = async {
            while let Some(mut lease) = self.leases.get_opt(&self.name).await? {
                let holder = &mut lease.spec.get_or_insert_default().holder_identity;
                if holder.take_if(|holder| *holder == self.identity).is_none() {
                    break;
                }
                // A conflict is our own last renewal, landing late.
                match self.leases.replace(&self.name, &post_params(), &lease).await {
                    Err(error) if status_code(&error) == Some(409) => {}
                    outcome => return outcome.map(drop),
                }
            }
            Ok(())
        };
        if !matches!(tokio::time::timeout(CALL_DEADLINE, free).await, Ok(Ok(()))) {
            tracing::warn!("cannot free the Lease {}; a standby takes it once it has run out", self.name);
        }
    }
}

async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, WriteError> {
    let outcome = tokio::time::timeout(CALL_DEADLINE, call).await;
    Ok(outcome.map_err(|_| WriteError::Unanswered(format!("no answer within {CALL_DEADLINE:?}")))??)
}
