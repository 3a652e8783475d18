//! A person's order to return to an earlier Release, as annotations keep it.

use serde::{Deserialize, Serialize};
use slipway_api::{InstallationTarget, Meta, Release, annotation};

use crate::Timestamp;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollback {
    pub(crate) version: u32,
    /// The name of the Release to return to.
    pub to: String,
    /// Tells two rollbacks to one Release apart, so that the hooks run once for each.
    pub id: i64,
    /// The new Release starts at step 0, and not at the last.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stepwise: bool,
    /// Of a hold: `retry` has asked for a new Release of the template.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retried: bool,
    /// The blocks that the Application overrides for this rollback alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
}

impl Rollback {
    pub fn new(to: &Release, now: Timestamp) -> Self {
        Self { version: VERSION, to: to.name().into(), id: now.as_millisecond(), ..Self::default() }
    }

    fn read(object: &impl Meta, key: &str) -> Option<Self> {
        serde_json::from_str::<Self>(object.annotation(key)?).ok().filter(|it| it.version == VERSION)
    }

    pub fn requested_on(application: &impl Meta) -> Option<Self> {
        Self::read(application, annotation::ROLLBACK_REQUEST)
    }

    pub fn that_made(release: &Release) -> Option<Self> {
        Self::read(release, annotation::ROLLBACK)
    }

    /// One that cannot be read holds all the same. It names no Release, and so returns to the incumbent.
    pub fn holding(release: &Release) -> Option<Self> {
        release.annotation(annotation::HOLD)?;
        Self::read(release, annotation::HOLD).or(Some(Self { version: VERSION, ..Self::default() }))
    }

    pub fn due_in(target: &InstallationTarget) -> Option<Self> {
        Self::read(target, annotation::TARGET_ROLLBACK)
    }

    pub fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// Whether the Release is the one for this template. After `retry`, a held one no longer is.
pub(crate) fn stands_for(release: &Release, template: &slipway_api::Environment) -> bool {
    release.spec.environment.same_as(template) && !Rollback::holding(release).is_some_and(|it| it.retried)
}
