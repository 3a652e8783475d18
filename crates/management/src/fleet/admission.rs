//! Puts an Application through a cluster's [`Window`](super::window::Window), and wakes those whose turn has come.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use slipway_plan::management::rollout::Plan;

use super::Member;
use crate::context::Context;

/// Places also come free by time alone.
const TICK: Duration = Duration::from_millis(200);

/// Takes the writes that have to wait out of the plan. The Application is planned again when they may go.
pub fn hold_back(context: &Arc<Context>, key: &str, patience: Option<Duration>, plan: &mut Plan) {
    for member in context.fleet.used_by(key) {
        let advances = plan.advancing.as_ref().map(|it| it.contains(&member.name));
        if patience.is_none() || advances == Some(false) {
            member.leave(context, key);
        } else if advances.is_some() && !plan.targets.contains_key(&member.name) {
            member.window.lock().forgo(key, Instant::now());
            member.call_next(context);
        }
    }
    if let Some((patience, advancing)) = patience.zip(plan.advancing.as_ref()) {
        plan.targets
            .retain(|cluster, _| !advancing.contains(cluster) || admit(context, cluster, key, patience));
    }
}

fn admit(context: &Arc<Context>, cluster: &str, key: &str, patience: Duration) -> bool {
    let Some(member) = context.fleet.member_for(key, cluster) else { return true };
    if member.window.lock().admit(key, patience, Instant::now()) {
        return true;
    }
    let waited = member.window.lock().waited(key, Instant::now());
    context.queues.releases.add_after(key, patience.saturating_sub(waited));
    if !member.is_ticking.swap(true, Ordering::Relaxed) {
        tokio::spawn(tick(context.clone(), member));
    }
    false
}

async fn tick(context: Arc<Context>, member: Arc<Member>) {
    loop {
        tokio::time::sleep(TICK).await;
        member.call_next(&context);
        let window = member.window.lock();
        if !window.has_a_backlog() {
            return member.is_ticking.store(false, Ordering::Relaxed);
        }
    }
}

impl Member {
    pub(super) fn leave(&self, context: &Context, key: &str) {
        self.window.lock().leave(key);
        self.call_next(context);
    }

    fn call_next(&self, context: &Context) {
        let mut window = self.window.lock();
        if window.has_a_backlog() {
            window.call_next(Instant::now()).iter().for_each(|key| context.queues.releases.add(key));
        }
    }
}
