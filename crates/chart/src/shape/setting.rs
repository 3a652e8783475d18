//! What bears on an object's role besides the chart: the user's word, and what runs already.

use std::sync::Arc;

use serde_json::Value;
use slipway_api::meta::{MAX_NAME, shorten};
use slipway_api::rendered::Rendered;
use slipway_api::{Layout, Workload, WorkloadRollout, label};

use super::{Object, ShapeError, configuration};
use crate::Manifest;

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub layout: &'a Layout,
    /// The Application's other Releases that have pods in the cluster.
    pub running: &'a [Arc<Manifest>],
}

/// The name that the chart gave it, before a node set's or a Release's was added.
pub fn chart_name(object: &impl Rendered) -> String {
    shorten(object.label(label::COMPONENT).unwrap_or(object.name()), MAX_NAME)
}

fn is_of_kind(choice: &Workload, object: &Object) -> bool {
    ["", "apps"].contains(&object.group()) && format!("{:?}", choice.kind) == object.kind()
}

fn is_about(choice: &Workload, object: &Object) -> bool {
    is_of_kind(choice, object) && shorten(&choice.name, MAX_NAME) == chart_name(object)
}

impl<'a> Setting<'a> {
    pub(super) fn choice(self, object: &Object) -> Option<WorkloadRollout> {
        self.layout.workloads.iter().rfind(|choice| is_about(choice, object)).map(|choice| choice.rollout)
    }

    pub(super) fn check_choices(self, objects: &[Object]) -> Result<(), ShapeError> {
        let is_idle = |choice: &&Workload| !objects.iter().any(|object| is_about(choice, object));
        let Some(idle) = self.layout.workloads.iter().find(is_idle) else { return Ok(()) };
        let known = slipway_api::meta::join(objects.iter().filter(|it| is_of_kind(idle, it)).map(chart_name));
        Err(ShapeError::NoSuchWorkload { kind: format!("{:?}", idle.kind), name: idle.name.clone(), known })
    }

    pub(super) fn running_objects(self) -> impl Iterator<Item = &'a Value> {
        self.running.iter().flat_map(|manifest| &manifest.objects)
    }

    /// The same object of the chart, in each Release that runs.
    pub(super) fn earlier_forms(self, object: &Object) -> impl Iterator<Item = &'a Value> {
        let name = chart_name(object);
        self.running_objects()
            .filter(move |it| it.is(object.group(), object.kind()) && chart_name(*it) == name)
    }

    /// Whether its members run this very template and configuration, with nothing of ours in them.
    pub(super) fn runs_unchanged(self, set: &Object, objects: &[Object]) -> bool {
        let used = configuration::used_by(set);
        let files = objects.iter().filter(|it| configuration::id(it).is_some_and(|id| used.contains(&id)));
        let is_unchanged = |file: &Object| {
            self.earlier_forms(file).all(|it| configuration::content(it) == configuration::content(file))
        };
        self.earlier_forms(set).any(|it| it.name() == set.name() && it.pod() == set.pod())
            && files.into_iter().all(is_unchanged)
    }
}
