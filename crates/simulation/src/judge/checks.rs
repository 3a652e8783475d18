//! What each kind of write must not do.

use slipway_api::condition::kind;
use slipway_api::{Conditions, Meta, Release};
use slipway_plan::Timestamp;
use slipway_plan::agent::members::{Act, template_of};

use super::{Judge, Verdict, broken, count_of};
use crate::call::{Batch, Call};
use crate::cluster::Cluster;
use crate::intent::{Intent, lead};
use crate::members::{Change, MEMBERS, StatefulSet, is_ready};
use crate::mgmt::Management;

impl Judge {
    pub fn after_new_member(&self, index: usize, set: &StatefulSet) -> Verdict {
        let (window, Some(release)) = (&self.windows[index], set.pods.last().map(template_of)) else {
            return Ok(());
        };
        // With no incumbent there is no other template to have.
        let has_choice = window.intents.iter().all(|intent| intent.incumbent.is_some())
            && set.running(release) < set.pods.len();
        let dues = window
            .intents
            .iter()
            .filter_map(|intent| intent.contender.as_ref())
            .filter(|due| due.release == release);
        let most = dues.map(|due| due.members).max().unwrap_or(0);
        // A member that is lost comes back with whichever template its set has at that moment.
        if has_choice
            && set.running(release) > most + window.lost_members
            && !self.is_unbounded(release, index)
        {
            return broken(
                "Bounded",
                format!(
                    "{} members run {release}, and no step in question allows over {most}",
                    set.running(release)
                ),
            );
        }
        Ok(())
    }

    pub(super) fn check_members(
        &self,
        call: &Call,
        batch: &Batch,
        index: usize,
        cluster: &Cluster,
    ) -> Verdict {
        let Call::Members(Change::Move(Act::Delete(pod))) = call else { return Ok(()) };
        let ready = cluster.members.iter().flat_map(|set| &set.pods).filter(|pod| is_ready(pod)).count();
        let is_calm =
            !batch.is_late && cluster.members.iter().all(|set| set.last_fault <= batch.saw_members_up_to);
        if is_calm && is_ready(pod) && ready < MEMBERS - 1 {
            return broken("Serving", format!("{ready} members are ready after {call}"));
        }
        if is_calm
            && self.is_untouched
            && !self.replaced.contains(&true)
            && !self.tentative[index]
            && !self.revenants.iter().any(|it| cluster.members.iter().any(|set| set.is_given(it)))
            && self.windows[index].lost_members == 0
        {
            return broken("Harmless", format!("nobody asked for a change, and the agent went on to {call}"));
        }
        Ok(())
    }

    pub(super) fn check_serving(
        &mut self,
        call: &Call,
        batch: &Batch,
        index: usize,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Verdict {
        let before = self.traces[index].update(cluster, now);
        let (after, window) = (&self.traces[index].serving, &self.windows[index]);
        if matches!(call, Call::DeleteDeployment(deployment) if count_of(&before, &deployment.release) > 0) {
            return broken(
                "Serving",
                format!("pods served in {} when the agent went on to {call}", cluster.name),
            );
        }
        if after.len() < before.len() && matches!(call, Call::Pod(_)) {
            self.check_overlap(call, batch, index, cluster, now)?;
        }
        let total = |intent: &Intent| intent.sides().map(|due| intent.serving(due)).sum::<usize>();
        let mut floor =
            window.intents.iter().flat_map(|it| it.floor.into_iter().chain([total(it)])).min().unwrap_or(0);
        // No more serve than there is room for, and a trade frees the room for one, a quarter of a Deployment.
        if let Some(quota) = window.quota {
            floor = floor.min(quota.saturating_sub(1).max(1));
        }
        if batch.saw_pods_up_to < cluster.last_pod_fault {
            floor = 0;
        }
        if after.len() < before.len() && after.len() < floor {
            return broken(
                "Serving",
                format!(
                    "{} serve in {} after {call}, and every step in question asks for {floor}",
                    after.len(),
                    cluster.name
                ),
            );
        }
        // Whether a label is still due depends on the other pods, which no precondition can name.
        if batch.is_late && matches!(call, Call::Pod(_)) && batch.saw_pods_up_to < cluster.last_pod_fault {
            return Ok(());
        }
        let is_bounded =
            |release: &&str| !self.is_unbounded(release, index) && !window.stand_ins.contains(*release);
        for release in after.iter().filter_map(|pod| pod.release()).filter(is_bounded) {
            let share = |intent: &Intent| {
                let due = intent.contender.as_ref().filter(|due| due.release == release)?;
                Some((window.most_pods * due.weight).div_ceil(intent.total_weight().max(1)))
            };
            let (serving, most) = (count_of(after, release), window.intents.iter().filter_map(share).max());
            if serving > count_of(&before, release) && most.is_some_and(|most| serving > most) {
                return broken(
                    "Bounded",
                    format!(
                        "{serving} pods of {release} serve in {}, and no step in question allows over {most:?}",
                        cluster.name
                    ),
                );
            }
        }
        Ok(())
    }

    pub(super) fn check_scale(&mut self, call: &Call, batch: &Batch, index: usize) -> Verdict {
        let Call::Scale(scale) = call else { return Ok(()) };
        let (release, from) = (&scale.deployment.release, scale.deployment.replicas);
        // A Deployment that was deleted comes back as it was.
        let is_repair =
            self.traces[index].replicas.insert(release.clone(), scale.replicas) >= Some(scale.replicas);
        if scale.replicas < from {
            self.traces[index].scaled_seeing.insert(release.clone(), batch.saw_pods_up_to);
            // An unfinished Release that loses both its pods and its targets leaves no sign that it served.
            let window = &self.windows[index];
            let may_look_idle =
                window.struck.contains(release) && window.has_lost_a_target && !self.proven.contains(release);
            return if self.is_untouched
                && !may_look_idle
                && !self.replaced[index]
                && !self.tentative[index]
                && !self.revenants.contains(release)
            {
                broken("Harmless", format!("nobody asked for a change, and the agent went on to {call}"))
            } else {
                Ok(())
            };
        }
        let dues = self.windows[index]
            .intents
            .iter()
            .filter_map(|intent| intent.contender.as_ref())
            .filter(|due| due.release == *release);
        let most = dues.map(|due| due.pods).max().unwrap_or(0);
        let is_exempt = is_repair || self.is_unbounded(release, index);
        if scale.replicas > from
            && usize::try_from(scale.replicas).is_ok_and(|replicas| replicas > most)
            && !is_exempt
        {
            return broken(
                "Bounded",
                format!("no step in question allows over {most} pods, and the agent went on to {call}"),
            );
        }
        Ok(())
    }

    pub(super) fn check_claim(
        &self,
        from: &Release,
        to: &Release,
        management: &Management,
        clusters: &[Cluster; 3],
    ) -> Verdict {
        let is_lead = lead(management, clusters).is_some_and(|lead| lead.uid() == to.uid());
        let is_new = to.achieved_step() != from.achieved_step()
            && to.achieved_step() == Some(to.spec.target_step)
            && to.conditions().holds(kind::READY);
        let steps_back = from.achieved_step() > to.achieved_step();
        let is_met = |index: &usize| {
            self.met[*index]
                || management.records.of(to).lags[*index].is_some()
                || (steps_back
                    && self.has_its_count[*index]
                    && self.windows[*index].struck.contains(to.name()))
        };
        match (0..3).find(|index| !is_met(index)) {
            Some(index) if is_lead && is_new => broken(
                "Truthful",
                format!(
                    "{} claims step {}, which {} has not stood at",
                    to.name(),
                    to.spec.target_step,
                    crate::event::CLUSTERS[index]
                ),
            ),
            _ => Ok(()),
        }
    }
}
