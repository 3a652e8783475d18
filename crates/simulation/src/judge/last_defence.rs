//! What the agent must not do, and must not leave undone, whatever `mgmt` has told it.

use std::sync::Arc;

use slipway_api::{Meta, Record};
use slipway_plan::Timestamp;
use slipway_plan::agent::serving::Pod;

use super::{Judge, Verdict, broken};
use crate::agent::DRAIN;
use crate::call::{Batch, Call};
use crate::cluster::Cluster;

/// While the targets want requests served, healthy pods of a complete Release do not stand beside an empty Service.
pub fn check_at_rest(cluster: &Cluster) -> Verdict {
    let traffic = cluster.traffic.all();
    let is_proven = |pod: &&Arc<Pod>| {
        let target = traffic.iter().find(|it| Some(it.name()) == pod.release());
        pod.is_ready() && target.and_then(|it| Record::of(&**it)).is_some_and(|record| record.complete)
    };
    let is_wanted = traffic.iter().any(|it| it.spec.weight > 0) && !cluster.services.all().is_empty();
    match cluster.pods.all().iter().find(is_proven) {
        Some(idle) if is_wanted && cluster.serving().is_empty() => {
            broken("Serving", format!("nothing serves in {}, and {} is healthy", cluster.name, idle.name))
        }
        _ => Ok(()),
    }
}

impl Judge {
    fn wants_requests_served(&self, index: usize) -> bool {
        let intents = &self.windows[index].intents;
        !intents.is_empty() && intents.iter().all(|it| it.sides().any(|due| it.serving(due) > 0))
    }

    /// `removed` is a healthy pod that the agent let go, knowing of every failure.
    pub(super) fn check_removal(&self, removed: &Pod, index: usize, cluster: &Cluster) -> Verdict {
        let has_served = self.traces[index].left.contains_key(&removed.uid);
        if self.wants_requests_served(index)
            && has_served
            && !cluster.pods.all().iter().any(|pod| pod.is_ready())
        {
            return broken(
                "Serving",
                format!("{} was the last healthy pod in {}", removed.name, cluster.name),
            );
        }
        Ok(())
    }

    /// A pod has just been taken out. A load balancer must have had the time to learn of one that stays.
    pub(super) fn check_overlap(
        &self,
        call: &Call,
        batch: &Batch,
        index: usize,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Verdict {
        if !self.wants_requests_served(index) {
            return Ok(());
        }
        let trace = &self.traces[index];
        let longest = trace.serving.iter().filter_map(|pod| trace.joined.get(&pod.uid)).min();
        match longest.map(|since| now.duration_since(*since).unsigned_abs()) {
            Some(longest)
                if longest < DRAIN && !batch.is_late && batch.saw_pods_up_to >= cluster.last_pod_fault =>
            {
                broken("Serving", format!("no other pod had served for over {longest:?} at {call}"))
            }
            _ => Ok(()),
        }
    }
}
