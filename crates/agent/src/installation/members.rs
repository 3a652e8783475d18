//! Carries out the moves of stateful members, and guards their data. It reads from the API server itself,
//! since a pod must not be deleted on a cache's word that its fellows are ready.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use slipway_api::rendered::Rendered;
use slipway_api::{Drift, InstallationTarget, Meta, SetStatus, label, role};
use slipway_plan::agent::install::{ObjectId, compare, spelling};
use slipway_plan::agent::members::{self, Act, Set, data, template_of};

use super::{Halt, Pass, Work};

/// No watch tells of a pod that is replaced by one just as unready.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

impl Pass<'_> {
    /// Returns what they wait for, and their counts.
    pub(super) async fn move_members(
        &mut self,
        work: &Work<'_>,
        percent: i32,
    ) -> Result<(Option<String>, Vec<SetStatus>), Halt> {
        if let Some(wait) = data::disputed(work.target, work.all) {
            self.shared.context.installation_queue.add_after(self.key, LOOK_AGAIN);
            return Ok((Some(wait), Vec::new()));
        }
        let mut workloads: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for rendered in work.with_role(role::STATEFUL) {
            workloads
                .entry(rendered.label(label::COMPONENT).unwrap_or(rendered.name()))
                .or_default()
                .push(rendered);
        }
        let (mut wait, mut statuses) = (None, Vec::new());
        for sets in workloads.into_values() {
            let plan = self.move_one(work, &sets, percent).await?;
            wait = wait.or(plan.wait);
            statuses.extend(plan.sets);
        }
        if wait.is_some() {
            self.shared.context.installation_queue.add_after(self.key, LOOK_AGAIN);
        }
        Ok((wait, statuses))
    }

    async fn move_one(
        &mut self,
        work: &Work<'_>,
        rendered: &[&Value],
        percent: i32,
    ) -> Result<members::Plan, Halt> {
        let (snapshot, mut found, mut pods) = (self.shared.context.glance(self.key), Vec::new(), Vec::new());
        let mut is_old_unproven = false;
        for new in rendered {
            let place = self.locate(new).await?;
            let Some(live) = place.fetch_json().await? else {
                return Ok(members::Plan {
                    wait: Some(format!("{} is being made again", place.id)),
                    ..Default::default()
                });
            };
            let (own, mut templates) = (self.pods_of(&live).await?, Vec::new());
            for forerunner in data::forerunners(new.name(), work.all, &snapshot) {
                is_old_unproven |= !data::is_proven(forerunner, &snapshot);
                let theirs = self.recall(forerunner).await?;
                let objects = theirs.iter().flat_map(|it| &it.objects);
                let same = objects.filter(|it| it.kind() == new.kind() && it.name() == new.name());
                templates.extend(same.map(|it| it.pod().clone()));
            }
            found.push((place, live, new.pod(), members::most_run(templates, &own)));
            pods.extend(own);
        }
        let sets: Vec<_> = found
            .iter()
            .map(|(_, live, new, old)| Set { live, new, old: old.as_ref(), is_old_unproven })
            .collect();
        let plan = members::plan(&sets, &pods, percent, work.target.spec.layout.update_last.as_ref());
        match &plan.act {
            Some(Act::Write(next)) => {
                for (place, ..) in found.iter().filter(|(place, ..)| place.id.name == next.name()) {
                    place.replace(next.clone()).await?;
                }
            }
            Some(Act::Delete(pod)) => self.replace_pod(pod).await?,
            None if work.target.spec.drift == Some(Drift::Repair) => {
                for (place, live, new, _) in &found {
                    if template_of(live.pod()) == template_of(new)
                        && !compare::covers(live.pod(), &spelling::as_stored(new))
                    {
                        let mut next = live.clone();
                        next["spec"]["template"] = json!(new);
                        place.replace(next).await?;
                    }
                }
            }
            None => {}
        }
        Ok(plan)
    }

    /// A lower count must not take away the member that is to move last.
    pub(super) async fn await_handover(
        &self,
        work: &Work<'_>,
        rendered: &Value,
        live: &Value,
    ) -> Result<(), Halt> {
        let (kept, size) = (data::size(rendered), data::size(live));
        if rendered["spec"]["replicas"].is_null() || kept >= size {
            return Ok(());
        }
        let first =
            live["spec"]["ordinals"]["start"].as_u64().and_then(|it| usize::try_from(it).ok()).unwrap_or(0);
        let goes = |pod: &Value| {
            (first + kept..first + size).any(|ordinal| pod.name() == format!("{}-{ordinal}", live.name()))
        };
        let (going, staying): (Vec<_>, Vec<_>) = self.pods_of(live).await?.into_iter().partition(goes);
        let obstacle =
            data::still_needed(&going, size - kept, &staying, work.target.spec.layout.update_last.as_ref());
        obstacle.map_or(Ok(()), |obstacle| Err(Halt::waiting(format!("{}: {obstacle}", live.title()))))
    }

    pub(super) async fn keep_data(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        let snapshot = self.shared.context.glance(self.key);
        let runs = |it: &InstallationTarget| {
            snapshot.capacity_targets.iter().any(|ct| ct.name() == it.name() && ct.spec.percent > 0)
        };
        let others = work.all.iter().filter(|it| {
            it.name() != work.target.name() && runs(it) && it.inventory().is_some_and(|it| it.stateful)
        });
        for other in others
            .filter(|_| work.target.spec.can_override && !work.target.spec.leave_data)
            .collect::<Vec<_>>()
        {
            if let Some(message) = self
                .recall(other)
                .await?
                .and_then(|theirs| data::left_behind(&work.manifest.objects, &theirs.objects))
            {
                return Err(Halt::refused(message));
            }
        }
        Ok(())
    }

    /// A StatefulSet that is here already has its data, whatever other clusters may hold.
    pub(super) async fn await_recovery(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        let sets = Vec::from_iter(work.manifest.objects.iter().filter(|it| it.has_claims()));
        let mut wait = data::may_be_elsewhere(work.target).filter(|_| work.is_new && !sets.is_empty());
        for set in sets {
            if wait.is_some() && self.locate(set).await?.fetch().await?.is_some() {
                wait = None;
            }
        }
        self.awaits_recovery = wait.is_some();
        wait.map_or(Ok(()), |message| Err(Halt::refused(message)))
    }

    /// A Release's objects stay while members run its template and no other Release has that.
    pub(super) async fn await_members(
        &mut self,
        target: &InstallationTarget,
        all: &[Arc<InstallationTarget>],
        going: &[&ObjectId],
    ) -> Result<(), Halt> {
        // For a moment between two Releases, none gives the form.
        let stay =
            all.iter().filter(|it| !it.spec.uninstall && !it.is_retired() && it.name() != target.name());
        let holder = stay.max_by_key(|it| it.spec.can_override);
        let (Some(holder), Some(ours)) = (holder, self.recall(target).await?) else { return Ok(()) };
        let theirs = self.recall(holder).await?;
        for set in ours
            .objects
            .iter()
            .filter(|it| it.is("apps", "StatefulSet") && it.changes_last())
            .collect::<Vec<_>>()
        {
            let is_going = going.contains(&&ObjectId::of(set, target.ns()));
            let is_alike =
                |it: &Value| it.name() == set.name() && template_of(it.pod()) == template_of(set.pod());
            let is_used = !going.is_empty()
                && set.role() == Some(role::STATEFUL)
                && !theirs.iter().flat_map(|it| &it.objects).any(is_alike);
            if !is_going && !is_used {
                continue;
            }
            let pods = self.pods_of(set).await?;
            let obstacle = match is_going {
                // It was never made, or has gone.
                true if pods.is_empty() && self.look_up(&ObjectId::of(set, target.ns())).await?.is_none() => {
                    None
                }
                true => {
                    let mut staying = Vec::new();
                    for other in theirs
                        .iter()
                        .flat_map(|it| &it.objects)
                        .filter(|it| it.is("apps", "StatefulSet"))
                        .collect::<Vec<_>>()
                    {
                        staying.extend(self.pods_of(other).await?);
                    }
                    let last =
                        holder.spec.layout.update_last.as_ref().or(target.spec.layout.update_last.as_ref());
                    data::still_needed(&pods, data::size(set), &staying, last)
                }
                false => pods
                    .iter()
                    .find(|pod| template_of(pod) == template_of(set.pod()))
                    .map(|pod| format!("its member {} still runs this Release", pod.name())),
            };
            if let Some(obstacle) = obstacle {
                return Err(Halt::waiting(format!("{}: {obstacle}", set.title())));
            }
        }
        Ok(())
    }
}
