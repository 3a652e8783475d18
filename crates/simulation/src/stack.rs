//! The Applications of one history: one, or a leader and its follower. Each has a world and a judge of its own,
//! since they share no object. What befalls the fleet befalls both.

use std::sync::Arc;

use slipway_api::Release;
use slipway_plan::management::observe::leaders::Leader;

use crate::event::{Event, Fault, History, Move};
use crate::judge::Verdict;
use crate::template::Template;
use crate::world::World;

const LEADER: &str = "database";

pub fn live_through(history: &History, world: &mut World) -> Verdict {
    let mut leader = history.follows.then(World::new);
    leader.iter_mut().for_each(|leader| leader.log.story.clone_from(&world.log.story));
    // It completes with nobody's help.
    let plain =
        Template { replicas: 1, strategy: 1, clusters: history.first.clusters, ..Template::default() };
    if let Some(leader) = &mut leader {
        leader.join(history.is_pool, history.first.image > 0);
        world.follow(leader, |it| it.play(Event::User(Move::Edit(plain))))?;
    }
    world.join(history.is_pool, history.first.image > 0);
    world.management.guards_data = history.guards_data && history.is_stateful;
    world
        .clusters
        .iter_mut()
        .for_each(|cluster| cluster.members = history.is_stateful.then(Default::default));
    world.play(Event::User(Move::Edit(history.first)))?;
    for event in &history.events {
        world.log.count(crate::EVENTS);
        if let Some((leader, event)) = leader.as_mut().zip(for_leader(*event)) {
            leader.lead(world.management.owned());
            world.follow(leader, |it| it.play(event))?;
        }
        world.play(*event)?;
    }
    let mut counts = world.log.counts.clone();
    if let Some(leader) = &mut leader {
        counts.extend(leader.log.counts.remove_entry(crate::LEADER_STAYS));
        // The two come to their ends one after the other, so the first must not wait for the second.
        leader.lead(Vec::new());
        world.follow(leader, World::stop_faults)?;
    }
    world.stop_faults()?;
    if let Some(leader) = &mut leader {
        world.follow(leader, |it| {
            if it.management.application().is_none() {
                it.play(Event::User(Move::Edit(plain)))?;
            }
            it.finish()
        })?;
    }
    world.finish()?;
    world.log.counts = counts;
    Ok(())
}

/// Its users edit and step when the follower's do, though less often.
fn for_leader(event: Event) -> Option<Event> {
    use {Fault::*, Move::*};
    let concerns_it = match event {
        Event::User(Edit(template)) => template.replicas == 1,
        Event::User(action) => matches!(
            action,
            Promote | Approve(_) | SetAborted(_) | Drain(_) | Join | Suspend(_) | RebuildFromGit | Guard(_)
        ),
        Event::Fault(fault) => {
            matches!(
                fault,
                Crash(_) | Depose(_) | Partition(_) | WatchesFail(_) | StopAgent(_) | UnreadableCluster(_)
            )
        }
        _ => true,
    };
    concerns_it.then_some(event)
}

impl World {
    /// If the leader breaks a guarantee, its story is the one to tell.
    fn follow(&mut self, leader: &mut World, act: impl FnOnce(&mut World) -> Verdict) -> Verdict {
        act(leader).inspect_err(|_| self.log.story = leader.log.story.take())?;
        self.hear_of(leader);
        Ok(())
    }

    /// `followers` are the follower's Releases.
    fn lead(&mut self, followers: Vec<Arc<Release>>) {
        if std::mem::replace(&mut self.management.rules.borrow_mut().followers, followers.clone())
            != followers
        {
            self.wake(0);
        }
    }

    fn hear_of(&mut self, leader: &World) {
        let heard = leader.management.application().map(|mut application| {
            Arc::make_mut(&mut application).metadata.name = Some(LEADER.into());
            Leader { application, releases: leader.management.owned() }
        });
        let before = self.management.rules.borrow_mut().leaders.insert(LEADER.into(), heard.clone());
        let parts = |it: Leader| (it.application, it.releases);
        if before.flatten().map(parts) != heard.map(parts) {
            self.wake(0);
        }
    }
}
