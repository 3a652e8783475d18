//! What can happen in a history. Each number is taken modulo the choices that there are at the time.

use proptest::prelude::*;

use crate::template::{Template, UNSOUND};

pub const APPLICATION: &str = "shop";
pub const CLUSTERS: [&str; 3] = ["a", "b", "c"];
pub const POOL: &str = "pool";
pub const FAILOVER: std::time::Duration = std::time::Duration::from_secs(60);
const EVENTS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// The programs, their watches and Kubernetes take this many small steps, in an order that the seed picks.
    Run {
        steps: u8,
        seed: u16,
    },
    /// The same, until nothing is left to do.
    Settle {
        seed: u16,
    },
    User(Move),
    Fault(Fault),
    /// As long as a failover or a timer waits.
    Wait,
    /// Ends every stall and partition, and lets failed pods recover.
    Heal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Edit(Template),
    /// One step on, if the present one is achieved.
    Promote,
    StepTo(u8),
    Abort,
    SetAborted(bool),
    /// To a complete Release, by a new one.
    Rollback(u8),
    Hold(u8),
    Retry,
    DeleteOlderRelease(u8),
    DeleteApplication,
    Block,
    /// From the next full minute on, for two.
    BlockSoon,
    BlockCluster(u8),
    Unblock,
    /// The next gate, by the author or by one of two others.
    Approve(u8),
    /// To the last step, while the webhook is down.
    BypassWebhook,
    /// The bits choose the Clusters that ask for an approval from now on.
    Guard(u8),
    /// Of every shared Strategy.
    RenameSteps,
    /// The bits choose the clusters. None means that they are chosen again.
    EditClusters(u8),
    /// The bits choose the clusters that are drained from now on.
    Drain(u8),
    /// The last cluster joins, if it has not yet.
    Join,
    Skip(u8),
    /// Of every cluster.
    UndoSkips,
    /// The bits choose the clusters that are suspended from now on.
    Suspend(u8),
    /// Gives a Cluster `maxRollouts: 1`. Until the next healing, another Application may have that place.
    Limit(u8),
    EditClusterValues(u8),
    /// Other content is published under the chart's version.
    Republish,
    AllowLeavingData,
    Backup,
    RebuildFromGit,
    /// With `backup restore`, or else with the owners' UIDs as they were, so that the Releases are collected.
    RebuildFromBackup {
        keeps_releases: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    StallWatch(u8),
    /// A cluster's ReplicaSets make and remove no pods.
    StallReplicaSets(u8),
    /// Someone else touches the object first.
    Conflict,
    ReplyLost,
    /// The next write times out, and lands later.
    DelayedWrite,
    /// 0 is `mgmt`, and the others are agents.
    Crash(u8),
    /// A new leader takes over, and the old one's writes land later.
    Depose(u8),
    LateWrite(u8),
    Partition(u8),
    /// `mgmt` can reach the cluster, and cannot watch it.
    WatchesFail(u8),
    /// An agent stops. Its Lease runs out at once, or when the time comes.
    StopAgent(u8),
    UnreadableCluster(u8),
    /// A Release's record or inputs get a stray character.
    UnreadableAnnotation(u8),
    /// The next query gets an error.
    PrometheusFails,
    PodFails(u8),
    /// Every pod of the newest Release that has some in the cluster, and each that it makes from now on.
    ContenderDies(u8),
    /// Leaves room for one more pod or none, or is lifted. Healing does not lift it.
    Quota(u8),
    PodEvicted(u8),
    TargetDeleted(u8),
    DeploymentDeleted(u8),
}

#[derive(Clone, Debug)]
pub struct History {
    /// The clusters are of one region, so that each can replace another, and the Application fails over.
    pub is_pool: bool,
    pub is_stateful: bool,
    /// The Application lacks the annotation `leave-data`.
    pub guards_data: bool,
    /// It comes after a second Application.
    pub follows: bool,
    pub first: Template,
    pub events: Vec<Event>,
}

fn template() -> impl Strategy<Value = Template> {
    let clusters = prop_oneof![3 => Just(1), 6 => Just(3), 2 => 1..8_u8];
    let options = [0.5, 0.2, 0.2, 0.15, 0.2, 0.15].map(prop::bool::weighted);
    (0..3_u8, 1..5_u8, prop_oneof![18 => 0..6_u8, 1 => Just(UNSOUND)], clusters, 0..10, options).prop_map(
        |(
            image,
            replicas,
            strategy,
            clusters,
            luck,
            [skips, is_paced, is_bounded, is_gated, is_shared, migrates],
        )| Template {
            is_gated,
            is_shared,
            migrates,
            skips,
            is_paced,
            is_bounded,
            image,
            replicas,
            strategy,
            clusters,
            is_broken: luck == 9,
        },
    )
}

/// Mostly one at a time, so that rollouts also get somewhere.
fn user_move() -> impl Strategy<Value = Move> {
    (0..157, any::<u8>(), template()).prop_map(|(kind, n, template)| match kind {
        0..38 => Move::Promote,
        38..42 => Move::SetAborted(false),
        42..56 => Move::Edit(template),
        56..72 => Move::StepTo(n),
        72..75 => Move::Abort,
        75..77 => Move::SetAborted(true),
        77..79 => Move::DeleteOlderRelease(n),
        79..82 => Move::Block,
        82..90 => Move::Unblock,
        90..93 => Move::EditClusters(n % 8),
        93..95 => Move::Backup,
        95..97 => Move::RebuildFromGit,
        97..99 => Move::RebuildFromBackup { keeps_releases: n % 4 > 0 },
        99..102 => Move::Rollback(n),
        102..106 => Move::Hold(n),
        106..109 => Move::Retry,
        109..112 => Move::EditClusterValues(n),
        112..115 => Move::Republish,
        115..118 => Move::Skip(n),
        118..120 => Move::UndoSkips,
        120..125 => Move::Suspend([0, 0, 0, 1, 2, 4][usize::from(n % 6)]),
        125..128 => Move::Limit(n),
        128..144 => Move::Approve(n),
        144..148 => Move::BypassWebhook,
        148..150 => Move::Guard([0, 1, 2, 7][usize::from(n % 4)]),
        150..152 => Move::RenameSteps,
        152 => Move::BlockSoon,
        153..156 => Move::BlockCluster(n),
        _ => Move::DeleteApplication,
    })
}

fn fault() -> impl Strategy<Value = Fault> {
    (0..46, any::<u8>()).prop_map(|(kind, n)| match kind {
        0..4 => Fault::Conflict,
        4..8 => Fault::ReplyLost,
        8..11 => Fault::DelayedWrite,
        11..15 => Fault::Crash(n),
        15..19 => Fault::Depose(n),
        19..27 => Fault::LateWrite(n),
        27 if n < 64 => Fault::StallReplicaSets(n),
        27..34 => Fault::StallWatch(n),
        34..36 => Fault::Partition(n),
        36 => Fault::PodFails(n),
        37 => Fault::PodEvicted(n),
        38 => Fault::TargetDeleted(n),
        39 => Fault::DeploymentDeleted(n),
        40 => Fault::ContenderDies(n),
        41 => Fault::Quota(n),
        42 => Fault::StopAgent(n),
        43 if n % 2 == 0 => Fault::WatchesFail(n / 2),
        43 => Fault::UnreadableCluster(n / 2),
        44 if n % 2 == 0 => Fault::UnreadableAnnotation(n / 2),
        _ => Fault::PrometheusFails,
    })
}

pub fn history() -> impl Strategy<Value = History> {
    let event = prop_oneof![
        120 => (1..12_u8, any::<u16>()).prop_map(|(steps, seed)| Event::Run { steps, seed }),
        4 => any::<u16>().prop_map(|seed| Event::Settle { seed }),
        12 => Just(Event::Heal),
        3 => Just(Event::Wait),
        22 => user_move().prop_map(Event::User),
        45 => fault().prop_map(Event::Fault),
    ]
    .boxed();
    let relocation = prop_oneof![
        4 => prop::sample::select(&[0, 0, 1, 2, 4, 3][..]).prop_map(|bits| Event::User(Move::Drain(bits))),
        1 => Just(Event::User(Move::Join)),
        2 => any::<u8>().prop_map(|n| Event::Fault(Fault::Partition(n))),
        5 => Just(Event::Wait),
    ];
    (any::<bool>(), prop::bool::weighted(0.25), any::<bool>(), prop::bool::weighted(0.125)).prop_flat_map(
        move |(is_pool, is_stateful, guards_data, follows)| {
            let event =
                prop_oneof![1000 => event.clone(), if is_pool { 70 } else { 0 } => relocation.clone()];
            (template(), prop::collection::vec(event, EVENTS)).prop_map(move |(first, events)| History {
                is_pool,
                is_stateful,
                follows,
                guards_data: guards_data && is_pool,
                first: Template { is_broken: false, ..first },
                events,
            })
        },
    )
}

/// Starts as the whole history, and shrinks by leaving events out.
pub fn parts_of(whole: History) -> impl Strategy<Value = History> {
    prop::collection::vec(prop::bool::weighted(1.0), whole.events.len()).prop_map(move |kept| History {
        events: whole
            .events
            .iter()
            .zip(kept)
            .filter_map(|(event, is_kept)| is_kept.then_some(*event))
            .collect(),
        ..whole
    })
}

/// The choices within one event.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u16) -> Self {
        Self(seed.into())
    }

    pub fn below(&mut self, limit: usize) -> usize {
        // Knuth's linear congruential generator. Its high bits are the good ones.
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        usize::try_from(self.0 >> 33).unwrap_or(0) % limit.max(1)
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> Option<&'a T> {
        choices.get(self.below(choices.len()))
    }
}

pub fn nth<T>(choices: &[T], number: u8) -> Option<&T> {
    choices.get(usize::from(number) % choices.len().max(1))
}
