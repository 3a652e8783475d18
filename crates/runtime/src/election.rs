//! Takes, renews and gives up a leader's Lease. A standby takes that of any shard.

use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use slipway_api::{Meta, MetaMut, annotation};
use slipway_plan::common::election::{LEASE_DURATION, Move, TENURE, next};
use slipway_plan::common::shards::{CHANGING, Shard};

use crate::client::status_code;
use crate::leadership::{Role, SHARD, assume};
use crate::now;
use crate::write::{WriteError, post_params};

const RENEW_EVERY: Duration = Duration::from_secs(3);
/// A watch that has gone silent would look like a dead leader, so a standby fetches the Lease.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A renewal that takes longer is too late for the tenure before it.
const CALL_DEADLINE: Duration = Duration::from_secs(6);

pub(crate) struct Candidate {
    leases: Api<Lease>,
    program: String,
    shards: NonZeroU8,
    identity: String,
}

/// Of one shard's Lease.
#[derive(Default)]
struct Memory {
    /// The Lease's version, and when we first saw it.
    seen: Option<(Option<String>, Instant)>,
    holder: Option<String>,
    /// Our last renewal, if it succeeded. The next one then needs no read.
    written: Option<Lease>,
    has_held: bool,
    changing_since: Option<Instant>,
}

impl Candidate {
    pub fn new(client: Client, namespace: &str, program: &str, shards: NonZeroU8) -> Arc<Self> {
        // A restarted container keeps its host name and its process id.
        let identity = format!("{}_{:x}", crate::process::host_name(), now().as_nanosecond());
        Arc::new(Self {
            leases: Api::namespaced(client, namespace),
            program: program.into(),
            shards,
            identity,
        })
    }

    /// Fails once another replica has taken over.
    pub async fn campaign(self: Arc<Self>) -> Result<()> {
        let mut wanted = Vec::from_iter(Shard::all(self.shards).map(|shard| (shard, Memory::default())));
        loop {
            let mut pause = LOOK_EVERY;
            for (shard, memory) in &mut wanted {
                let name = shard.lease(&self.program);
                match self.try_once(*shard, memory).await {
                    Ok(Move::Quit) => bail!(
                        "another replica has taken the Lease {name} or changed the number of shards, so this one ends"
                    ),
                    Ok(Move::Wait(left)) => pause = pause.min(left),
                    Ok(Move::Take | Move::Renew) => {
                        pause = RENEW_EVERY;
                        break;
                    }
                    Err(WriteError::Stale) => {}
                    Err(error) => {
                        tracing::warn!("cannot read or write the Lease {name}: {error}");
                        break;
                    }
                }
            }
            if wanted.iter().any(|(_, memory)| memory.has_held) {
                wanted.retain(|(_, memory)| memory.has_held);
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn try_once(&self, shard: Shard, memory: &mut Memory) -> Result<Move, WriteError> {
        let name = shard.lease(&self.program);
        let found = match memory.written.take() {
            Some(ours) => Some(ours),
            None => in_time(self.leases.get_opt(&name)).await?,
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
        let chosen = next(spec, &self.identity, memory.has_held, since.elapsed());
        match chosen {
            Move::Wait(_) | Move::Quit => return Ok(chosen),
            Move::Renew => spec.renew_time = Some(MicroTime(now())),
            Move::Take => *spec = self.claim(spec),
        }
        // Before the count is read, so that no tenure outlasts a change of it by more than its own length.
        let began = Instant::now();
        let may_lead = if shard.is_first() {
            announce(shard, &mut lease, memory.changing_since)
        } else {
            match in_time(self.leases.get_opt(&Shard::ONLY.lease(&self.program))).await? {
                Some(first) if first.annotation(annotation::SHARDS) == shard.announcement().as_deref() => {
                    true
                }
                Some(_) if memory.has_held => return Ok(Move::Quit),
                _ => return Ok(Move::Wait(LOOK_EVERY)),
            }
        };
        lease.metadata.name = Some(name.clone());
        memory.written = Some(match found {
            Some(_) => in_time(self.leases.replace(&name, &post_params(), &lease)).await?,
            None => in_time(self.leases.create(&post_params(), &lease)).await?,
        });
        (memory.holder, memory.has_held) = (Some(self.identity.clone()), true);
        if may_lead {
            memory.changing_since = None;
            if SHARD.set(shard).is_ok() {
                tracing::info!(lease = name, "this replica leads");
            }
            assume(Role::Leader { until: Some(began + TENURE) });
        } else if memory.changing_since.is_none() {
            tracing::info!(lease = name, "the number of shards changes, so the earlier ones get time to end");
            memory.changing_since = Some(Instant::now());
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

    /// Frees the Lease that is ours, so that a standby need not wait for it to run out.
    pub async fn withdraw(&self) {
        futures::future::join_all(Shard::all(self.shards).map(|it| self.free(it.lease(&self.program)))).await;
    }

    async fn free(&self, name: String) {
        let free = async {
            while let Some(mut lease) = self.leases.get_opt(&name).await? {
                let holder = &mut lease.spec.get_or_insert_default().holder_identity;
                if holder.take_if(|holder| *holder == self.identity).is_none() {
                    break;
                }
                // A conflict is our own last renewal, landing late.
                match self.leases.replace(&name, &post_params(), &lease).await {
                    Err(error) if status_code(&error) == Some(409) => {}
                    outcome => return outcome.map(drop),
                }
            }
            Ok(())
        };
        if !matches!(tokio::time::timeout(CALL_DEADLINE, free).await, Ok(Ok(()))) {
            tracing::warn!("cannot free the Lease {name}; a standby takes it once it has run out");
        }
    }
}

/// Puts the count on the first shard's Lease, or else that it is changing. Returns whether its holder may lead.
fn announce(first: Shard, lease: &mut Lease, changing_since: Option<Instant>) -> bool {
    let may = first.may_announce(lease.annotation(annotation::SHARDS), changing_since.map(|it| it.elapsed()));
    match if may { first.announcement() } else { Some(CHANGING.into()) } {
        Some(text) => lease.annotate(annotation::SHARDS, text),
        None => lease.metadata.annotations.iter_mut().for_each(|all| _ = all.remove(annotation::SHARDS)),
    }
    may
}

async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, WriteError> {
    let outcome = tokio::time::timeout(CALL_DEADLINE, call).await;
    Ok(outcome.map_err(|_| WriteError::Unanswered(format!("no answer within {CALL_DEADLINE:?}")))??)
}
