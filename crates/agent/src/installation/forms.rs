//! The form that an object needs while other Releases run.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;
use slipway_api::rendered::Rendered;
use slipway_api::{InstallationTarget, Meta, Record};
use slipway_plan::agent::install::ports::{self, Neighbour};
use slipway_plan::agent::install::{overlap, reach};

use super::{Halt, Pass, Work};

/// The object as it is due, and why it must not be written, if so.
pub(super) struct Form<'a> {
    pub object: Cow<'a, Value>,
    pub refusal: Option<String>,
    /// What another Release needs of it could not be read, so it is not adapted anew.
    pub is_partial: bool,
}

impl Pass<'_> {
    pub(super) async fn form<'a>(&mut self, work: &Work<'_>, rendered: &'a Value) -> Result<Form<'a>, Halt> {
        let mut form = Form { object: Cow::Borrowed(rendered), refusal: None, is_partial: false };
        let (is_service, is_budget) =
            (rendered.is("", "Service"), rendered.is("policy", "PodDisruptionBudget"));
        let may_differ =
            is_service || (work.manifest.is_helm_style && (is_budget || overlap::has_bundles(rendered)));
        if !may_differ || (work.is_predecessor() && (is_service || work.is_new)) {
            return Ok(form);
        }
        let seen = self.shared.context.glance(self.key);
        if is_budget {
            let own = seen.capacity_targets.iter().find(|it| it.name() == work.target.name());
            let relaxed = own.and_then(|it| overlap::budget_at(rendered, it.spec.percent));
            return Ok(Form { object: relaxed.map_or(form.object, Cow::Owned), ..form });
        }
        let asked_for = seen.capacity_targets.iter().filter(|it| it.spec.percent > 0).map(|it| it.name());
        let scaled_up = seen.deployments.iter().filter(|it| it.replicas > 0).map(|it| it.release.as_str());
        let running = BTreeSet::from_iter(asked_for.chain(scaled_up));
        form.is_partial = running.iter().any(|name| work.all.iter().all(|it| it.name() != *name));
        let age = |target: &InstallationTarget| Record::of(target).map(|it| it.generation);
        let others =
            work.all.iter().filter(|it| it.name() != work.target.name() && running.contains(it.name()));
        for other in others.collect::<Vec<_>>() {
            let theirs = match self.recall(other).await {
                Ok(Some(theirs)) => theirs,
                Err(halt) if work.is_new => return Err(halt),
                // That one says so in its own status, and holds up no abort.
                _ => {
                    form.is_partial = true;
                    continue;
                }
            };
            if !is_service {
                form.object = overlap::trusting(&form.object, other.name(), &theirs.objects)
                    .map_or(form.object, Cow::Owned);
                continue;
            }
            let neighbour = Neighbour {
                name: other.name(),
                objects: &theirs.objects,
                is_older: age(other) <= age(work.target),
            };
            let cutoff = reach::cutoff(rendered, &theirs.objects).filter(|_| work.manifest.is_helm_style);
            match cutoff.map_or_else(|| ports::shared(&form.object, &work.manifest.objects, &neighbour), Err)
            {
                Ok(shared) => form.object = Cow::Owned(shared),
                Err(how) => {
                    form.refusal = Some(format!(
                        "{} would be cut off from Release {}: {how}; make the change in two Releases, or rename the Service",
                        rendered.title(),
                        other.name()
                    ));
                }
            }
        }
        Ok(form)
    }
}
