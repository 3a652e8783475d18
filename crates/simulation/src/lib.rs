//! A simulated fleet around the real decision code of both programs, with no I/O. Users act and the
//! world misbehaves at any time, and a judge looks for a broken guarantee after every change.

mod agent;
mod call;
pub mod canaries;
mod cluster;
mod delivery;
mod ending;
mod event;
mod faults;
mod intent;
mod judge;
mod members;
mod mgmt;
mod play;
mod process;
mod records;
mod stack;
mod store;
mod template;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, anyhow, ensure};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestCaseError, TestError, TestRng, TestRunner};

use self::event::{History, history};
use self::judge::Verdict;
pub use self::judge::Violation;
use self::stack::live_through;
use self::world::World;

const COMPLETED: &str = "rollouts completed before the faults stopped";
const EVENTS: &str = "events";
const LEADER_STAYS: &str = "a leader stays for its follower";
pub const BROKEN: &str = "histories that broke a guarantee";

/// A run of some size in which one of these never happens proves too little.
const EXPECTED: &[&str] = &[
    "move: edit the template",
    "move: step forward",
    "move: step back",
    "move: abort",
    "move: set aborted",
    "move: clear aborted",
    "move: roll back",
    "move: roll back and hold",
    "move: retry",
    "an unsound step holds",
    "fault: all of a contender's pods fail",
    "a pod stays as a substitute",
    "fault: a quota is set",
    "a pod is traded under a quota",
    "a timer moves a step",
    "a failed check aborts",
    "a deadline aborts",
    "a test passes",
    "a test fails",
    "a comparison passes",
    "a preview moves to another Release",
    "fault: a query fails",
    "move: delete an older Release",
    "move: delete the Application",
    "move: block",
    "move: block by the calendar",
    "move: block a cluster",
    "move: unblock",
    "move: approve",
    "move: pass a gate while the webhook is down",
    "move: give Clusters a gate",
    "a gate holds",
    "move: edit the shared Strategies",
    "a follower waits to start",
    "a follower waits in one cluster",
    LEADER_STAYS,
    "a cluster waits for another's hook",
    "an abort is remembered",
    "move: edit the cluster list",
    "move: skip a cluster",
    "move: undo a skip",
    "move: suspend",
    "a cluster is skipped in an outage",
    "a cluster passes a canary of its own",
    "a cluster catches up with a complete Release",
    "a cluster goes back alone",
    "a cluster queues behind another Application",
    "a cluster queues behind another cluster",
    "move: drain",
    "move: join",
    "a cluster is replaced",
    "a cluster is replaced under a block",
    "a dead cluster is replaced",
    "move: edit a Cluster's values",
    "move: publish the chart again",
    "a cluster is won",
    "a Release keeps what it has won",
    "a hold keeps data where it is",
    "members wait for a cluster to answer",
    "fault: an agent stops",
    "fault: watches fail",
    "fault: a Cluster cannot be read",
    "fault: an annotation cannot be read",
    "a plan goes back beside a lagging watch",
    "move: back up",
    "move: restore a backup",
    "move: rebuild from Applications",
    "fault: a watch stalls",
    "fault: the ReplicaSets stall",
    "fault: a plan on a lagging cache",
    "fault: a write conflicts",
    "fault: a reply is lost",
    "fault: a write times out",
    "fault: a crash",
    "fault: a crash between two writes",
    "fault: a leader is replaced",
    "fault: a late write lands",
    "fault: a late write is fenced off",
    "fault: a cluster is cut off",
    "fault: a pod fails",
    "fault: a pod is evicted",
    "fault: a target is deleted",
    "fault: a Deployment is deleted",
    "a member is replaced",
    "fault: a member is deleted",
    "fault: a StatefulSet is deleted",
    "heal",
];

/// How often each thing happened.
pub type Counts = BTreeMap<&'static str, u64>;

fn runner(seed: u64) -> TestRunner {
    let config = Config { max_shrink_iters: 1000, failure_persistence: None, ..Config::default() };
    // ChaCha would take a tenth of the time. XorShift needs its seed spread over all bits.
    let spread = (u128::from(seed) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::XorShift, &spread.to_le_bytes()))
}

fn history_of(seed: u64) -> Result<History> {
    Ok(history().new_tree(&mut runner(seed)).map_err(|reason| anyhow!("{reason}"))?.current())
}

/// Plays the history of one seed.
fn play(seed: u64) -> Result<Verdict<Counts>> {
    let mut world = World::new();
    Ok(live_through(&history_of(seed)?, &mut world).map(|()| world.log.counts))
}

/// Shrinks a history that breaks a guarantee, and tells what is left of it.
fn tell(seed: u64, first: Violation) -> Result<String> {
    // Names and counts change as a history shrinks. Other words would mean that it has drifted to another fault.
    let gist = |it: &Violation| {
        let words =
            it.message.split(' ').filter(|word| word.len() > 2 && word.chars().all(char::is_alphabetic));
        (it.guarantee, String::from_iter(words))
    };
    let fails_alike = |history: &History| {
        live_through(history, &mut World::new()).is_err_and(|it| gist(&it) == gist(&first))
    };
    let (mut runner, mut shrunk) = (runner(seed), history_of(seed)?);
    // Leaving one event out often frees an earlier one, so the rounds go on while they gain something.
    loop {
        let longer = shrunk.events.len();
        let tree =
            event::parts_of(shrunk.clone()).new_tree(&mut runner).map_err(|reason| anyhow!("{reason}"))?;
        let outcome = runner
            .run_one(tree, |part| if fails_alike(&part) { Err(TestCaseError::fail("")) } else { Ok(()) });
        match outcome {
            Err(TestError::Fail(_, shorter)) if shorter.events.len() < longer => shrunk = shorter,
            _ => break,
        }
    }
    let mut world = World::new();
    world.log.story = Some(Vec::new());
    let Violation { guarantee, message } = live_through(&shrunk, &mut world).err().unwrap_or(first);
    let story = world.log.story.unwrap_or_default().join("\n");
    Ok(format!(
        "{story}\n\nseed {seed} breaks {guarantee}: {message}\nplay it again with `cargo xtask simulate --seed {seed} --histories 1`"
    ))
}

/// Plays the seeds on every core, and stops at the first that breaks a guarantee.
pub fn hunt(seeds: Range<u64>) -> Result<Counts> {
    survey(seeds, |seed, violation| Err(anyhow!(tell(seed, violation)?)))
}

/// Plays the seeds on every core, and goes on past a broken guarantee unless `found` fails.
pub fn survey(seeds: Range<u64>, found: impl Fn(u64, Violation) -> Result<()> + Sync) -> Result<Counts> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut total = Counts::new();
        while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed))
        {
            match play(seed)? {
                Ok(counts) => add(&mut total, counts),
                Err(violation) => {
                    found(seed, violation).inspect_err(|_| next.store(seeds.end, Ordering::Relaxed))?;
                    add(&mut total, [(BROKEN, 1)].into());
                }
            }
        }
        anyhow::Ok(total)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..std::thread::available_parallelism().map_or(1, usize::from))
            .map(|_| scope.spawn(work))
            .collect();
        threads.into_iter().try_fold(Counts::new(), |mut total, thread| {
            add(&mut total, thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            Ok(total)
        })
    })
}

fn add(total: &mut Counts, more: Counts) {
    more.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count);
}

/// Fails if the histories were too tame to prove much.
pub fn check_coverage(counts: &Counts, histories: u64) -> Result<()> {
    let count = |what| counts.get(what).copied().unwrap_or(0);
    for what in EXPECTED {
        ensure!(count(*what) > 0, "{what:?} never happened");
    }
    ensure!(
        count(COMPLETED) >= histories / 2,
        "only {} rollouts completed in {histories} histories",
        count(COMPLETED)
    );
    Ok(())
}
