//! Whether this replica may write.

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

use http::{Method, Request};
use kube::Client;
use kube::client::Body;
use prometheus::PullingGauge;
use slipway_plan::common::shards::Shard;
use tokio::sync::watch;
use tower::BoxError;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Standby,
    /// `None` is for ever: there is no election.
    Leader {
        until: Option<Instant>,
    },
    Resigned,
}

/// One for the process, as its metrics are.
static ROLE: LazyLock<watch::Sender<Role>> = LazyLock::new(|| {
    let is_leader = Box::new(|| f64::from(is_leading()));
    crate::metrics::register(PullingGauge::new("shipper_leader", "1 while this replica leads.", is_leader));
    watch::Sender::new(Role::Standby)
});

/// Set before the first lead. A replica ends before it would lead another.
pub(crate) static SHARD: OnceLock<Shard> = OnceLock::new();

/// What this replica works on, once it is elected.
pub fn shard() -> Shard {
    SHARD.get().copied().unwrap_or(Shard::ONLY)
}

/// Whether it is for this replica to do what concerns no one namespace.
pub fn is_leading_the_fleet() -> bool {
    is_leading() && shard().is_first()
}

/// A replica that has resigned never leads again.
pub(crate) fn assume(role: Role) {
    ROLE.send_if_modified(|held| *held != Role::Resigned && std::mem::replace(held, role) != role);
}

/// It asks the clock, so it is false at once when a process wakes from a long freeze.
pub fn is_leading() -> bool {
    matches!(*ROLE.borrow(), Role::Leader { until } if until.is_none_or(|until| Instant::now() < until))
}

/// The program is about to end.
pub fn has_resigned() -> bool {
    *ROLE.borrow() == Role::Resigned
}

pub async fn elected() {
    let _ = ROLE.subscribe().wait_for(|role| matches!(role, Role::Leader { .. })).await;
}

/// Runs `work` from the election until the resignation, and then waits for the program's end.
pub async fn in_office(work: impl Future<Output = ()>) {
    elected().await;
    let mut role = ROLE.subscribe();
    tokio::select! {
        () = work => return,
        _ = role.wait_for(|role| *role == Role::Resigned) => {}
    }
    std::future::pending().await
}

/// A client that reads at any time, and writes only while this replica leads.
pub fn fence(client: &Client) -> Client {
    let inner = Arc::new(client.clone());
    let service = tower::service_fn(move |request: Request<Body>| {
        let inner = inner.clone();
        async move {
            if request.method() != Method::GET && !is_leading() {
                return Err(BoxError::from("this replica does not hold the leader's Lease"));
            }
            Ok(inner.send(request).await?)
        }
    });
    Client::new(service, client.default_namespace())
}
