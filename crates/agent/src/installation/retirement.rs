//! A superseded Helm-style Release keeps its own copies, and gives up what no other renders.

use std::collections::HashSet;

use serde_json::json;
use slipway_api::rendered::Rendered;
use slipway_api::{Meta, role};
use slipway_plan::agent::install::{ObjectId, Outcome, is_kept, last_to_leave, last_writer, removable};

use super::kept::{INSTALLED, LEAVING};
use super::{Halt, Pass, Work};

impl Pass<'_> {
    pub(super) async fn retire(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        for copy in work.with_role(role::COPY).collect::<Vec<_>>() {
            self.ensure(work, copy).await?;
        }
        self.tend_autoscalers(work).await?;
        let (target, snapshot) = (work.target, self.shared.context.glance(self.key));
        let active: Vec<_> = work
            .all
            .iter()
            .filter(|it| it.name() != target.name() && !it.is_retired() && !it.spec.uninstall)
            .collect();
        let mut needed = Vec::new();
        for other in &active {
            let theirs = self.recall(other).await?;
            needed.extend(
                theirs.iter().flat_map(|it| &it.objects).map(|object| ObjectId::of(object, target.ns())),
            );
        }
        let shared = || {
            work.manifest.objects.iter().filter(|it| {
                (it.role().is_none() || it.changes_last()) && !is_kept(it) && !it.is_definition()
            })
        };
        let own: Vec<_> = shared().map(|object| ObjectId::of(object, target.ns())).collect();
        let going: HashSet<_> = removable(target.name(), &own, Some(&needed)).into_iter().collect();
        // An object that another Release has written may be needed by it, even if its targets are lost.
        let is_left_to_us = |writer: Option<&str>| {
            let is_gone = !work.all.iter().any(|it| Some(it.name()) == writer)
                && !snapshot.capacity_targets.iter().any(|it| Some(it.name()) == writer);
            writer == Some(target.name()) || (is_gone && !active.is_empty())
        };
        let mut places = Vec::new();
        for (object, _) in shared().zip(&own).filter(|(_, id)| going.contains(id)).collect::<Vec<_>>() {
            let place = self.locate(object).await?;
            if place.is_unknown
                || place.cached.as_deref().is_some_and(|live| is_left_to_us(last_writer(live)))
            {
                places.push(place);
            }
        }
        self.await_members(target, work.all, &Vec::from_iter(places.iter().map(|place| &place.id))).await?;
        let is_last = last_to_leave(work.all, &snapshot).is_some_and(|last| last.name() == target.name());
        let owns_something = places.iter().any(|place| place.cached.is_some());
        if is_last && owns_something && self.has_done(target, INSTALLED) {
            self.run_delete_hooks(work, "pre-delete").await?;
            self.note(target, LEAVING).await?;
        }
        for place in places.iter().rev() {
            let is_ours = |live: &_| {
                Meta::application_name(live) == target.application_name() && !is_kept(&json!(live))
            };
            if let Some(live) = place
                .fetch()
                .await?
                .filter(|live| is_ours(live) && is_left_to_us(last_writer(&live.metadata)))
            {
                place.delete(&live).await?;
            }
        }
        if is_last && self.has_done(target, LEAVING) {
            self.run_delete_hooks(work, "post-delete").await
        } else {
            Ok(())
        }
    }

    /// Nothing can be started in a namespace that is being deleted.
    pub(super) async fn run_delete_hooks(&mut self, work: &Work<'_>, event: &str) -> Result<(), Halt> {
        match self.run_hooks(work, event).await {
            Err(Halt::Report(Outcome::Refused(message)))
                if message.contains("because it is being terminated") =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }
}
