//! The connections to the application clusters, and the controller that keeps one for each Cluster.

pub mod admission;
mod delivery;
mod link;
mod renewal;
mod views;
mod window;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Mutex, RwLock};
use slipway_api::condition::kind;
use slipway_api::{Cluster, Conditions, Meta, Truth};
use slipway_plan::Timestamp;
use slipway_plan::common::validity::next_change;
use slipway_plan::management::observe::health::Link;
use slipway_plan::management::observe::health::{Health, status};
use slipway_runtime::access::Access;
use slipway_runtime::cache::Unusable;
use slipway_runtime::leadership::shard;
use slipway_runtime::now;
use slipway_runtime::queue::Slot;
use slipway_runtime::write::apply;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use self::delivery::Lane;
pub use self::delivery::deliver;
use self::link::Session;
use self::renewal::{Renewal, renew_if_due};
use self::views::Roster;
use self::window::Window;
use crate::context::Context;

/// A timer may stand still while the machine sleeps, and an expiry does not.
const LONGEST_TIMER: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Fleet {
    members: RwLock<BTreeMap<String, Joined>>,
    probing_since: OnceLock<Timestamp>,
    /// `None` after a change.
    roster: Mutex<Option<Arc<Roster>>>,
    /// By Application: the clusters that may have something to show of it. No other has.
    uses: Mutex<HashMap<String, BTreeSet<String>>>,
}

struct Joined {
    member: Arc<Member>,
    /// What the link was started with, but for the token. A change starts another.
    access: Result<Access, String>,
    /// The Cluster's version when the Applications were last told of it.
    announced: Option<String>,
    _link: AbortOnDropHandle<()>,
}

struct Member {
    name: String,
    state: RwLock<State>,
    token: Mutex<Option<String>>,
    renewal: Mutex<Option<Renewal>>,
    /// By Application.
    lanes: Mutex<HashMap<String, Lane>>,
    /// Bounds the Applications that write at once. Each takes a connection.
    turns: Semaphore,
    window: Mutex<Window>,
    /// Whether a task works its backlog off.
    is_ticking: AtomicBool,
    last_well: Mutex<Option<Timestamp>>,
}

#[derive(Clone, Default)]
struct State {
    health: Health,
    creates_namespaces: bool,
    /// Set while the link is up.
    session: Option<Arc<Session>>,
}

impl Fleet {
    /// The cluster that the Application is about to write to.
    fn member_for(&self, key: &str, cluster: &str) -> Option<Arc<Member>> {
        self.note_use(key, cluster);
        self.members.read().get(cluster).map(|joined| joined.member.clone())
    }

    /// A refusal stands only as long as the plan still asks for the write.
    pub fn forget_refusals(&self, key: &str, is_settled: impl Fn(&str) -> bool) {
        for member in self.used_by(key).iter().filter(|member| is_settled(&member.name)) {
            let mut lanes = member.lanes.lock();
            if lanes.get(key).is_some_and(|lane| !lane.is_busy) {
                lanes.remove(key);
            }
        }
    }
}

pub async fn pass(context: Arc<Context>, name: String, _slot: Slot) -> Result<()> {
    let found = context.clusters.get(&name);
    if matches!(found, Err(Unusable::Undecodable(_))) {
        if context.fleet.members.write().get_mut(&name).and_then(|joined| joined.announced.take()).is_some() {
            wake(&context, &name);
        }
        return Ok(());
    }
    let Some(cluster) = found?.pop() else {
        context.fleet.members.write().remove(&name);
        context.tunnels.forget(&name);
        wake(&context, &name);
        return Ok(());
    };
    let (member, is_news) = connect(&context, &cluster);
    if is_news {
        wake(&context, &name);
    }
    if !shard().is_first() {
        return Ok(());
    }
    let (token, renewal_failure) = renew_if_due(&context, &member).await;
    let health = Health { token, renewal_failure, ..member.state.read().health.clone() };
    let validities = health.token.iter().chain(cluster.status.iter().flat_map(|it| &it.tunnel_credential));
    if let Some(next) = validities.filter_map(|it| next_change(it, now())).min() {
        context
            .queues
            .clusters
            .add_after(&name, next.duration_since(now()).unsigned_abs().min(LONGEST_TIMER));
    }
    if let Some(write) = status(&cluster, &health, now()) {
        apply(&context.client, &context.clusters, &write).await?;
    }
    Ok(())
}

/// The cluster has changed. Those that use it are planned first, and then all, since any may want it.
fn wake(context: &Context, cluster: &str) {
    context.fleet.note_change();
    context.fleet.users_of(cluster).iter().for_each(|key| context.enqueue(key));
    context.enqueue_all();
}

/// Starts a link to the cluster, unless one runs with the present address and credential. Says whether the
/// Applications have yet to hear of this version of it.
fn connect(context: &Arc<Context>, cluster: &Cluster) -> (Arc<Member>, bool) {
    let mut access =
        Access::of(cluster, context.secrets.peek(cluster.name()).pop().as_deref(), &context.flags.namespace);
    let token = access.as_mut().ok().and_then(Access::take_token);
    let announced = cluster.metadata.resource_version.clone();
    let mut members = context.fleet.members.write();
    if let Some(joined) = members.get_mut(cluster.name()).filter(|joined| joined.access == access) {
        *joined.member.token.lock() = token;
        return (
            joined.member.clone(),
            std::mem::replace(&mut joined.announced, announced.clone()) != announced,
        );
    }
    // First placements wait for every cluster that is connecting. One that was down at the last start
    // is not waited for again.
    let was_down =
        cluster.conditions().find(kind::REACHABLE).filter(|reachable| reachable.status == Truth::False);
    let link = was_down
        .filter(|_| !members.contains_key(cluster.name()))
        .map_or(Link::Connecting, |reachable| Link::Down(reachable.message.clone()));
    let state = State { health: Health { link, ..Health::default() }, ..State::default() };
    let member = Arc::new(Member {
        name: cluster.name().into(),
        state: RwLock::new(state),
        token: Mutex::new(token),
        renewal: Mutex::default(),
        lanes: Mutex::default(),
        window: Mutex::default(),
        is_ticking: false.into(),
        last_well: Mutex::new(Some(now())),
        turns: Semaphore::new(context.flags.workers.get().into()),
    });
    let link =
        AbortOnDropHandle::new(tokio::spawn(link::keep(context.clone(), member.clone(), access.clone())));
    members.insert(cluster.name().into(), Joined { member: member.clone(), access, announced, _link: link });
    (member, true)
}
