//! A Release as it is first written.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use slipway_api::meta::join;
use slipway_api::{API_VERSION, Application, Meta, MetaMut, Release, ReleaseSpec, annotation, label};

use crate::common::rollback::Rollback;

pub(super) fn iteration(release_name: &str) -> Option<u64> {
    release_name.rsplit('-').next()?.parse::<u32>().ok().map(u64::from)
}

pub(super) fn owner_reference(application: &Application) -> OwnerReference {
    OwnerReference {
        api_version: API_VERSION.into(),
        kind: "Application".into(),
        name: application.name().into(),
        uid: application.uid().into(),
        ..OwnerReference::default()
    }
}

pub(super) fn new_release(application: &Application, name: &str, hash: &str, generation: i64) -> Release {
    let mut release = Release::new(
        name,
        ReleaseSpec { target_step: 0, environment: application.spec.template.clone(), aborted: false },
    );
    release.metadata.namespace = application.metadata.namespace.clone();
    release.metadata.labels = application.metadata.labels.clone();
    release.metadata.owner_references = Some(vec![owner_reference(application)]);
    release.add_finalizer();
    release.set_label(label::APP, application.name());
    release.set_label(label::RELEASE, name);
    release.set_label(label::RELEASE_HASH, hash);
    release.annotate(annotation::GENERATION, generation);
    release.annotate(annotation::ITERATION, iteration(name).unwrap_or(0));
    let overrides = application.annotation_list(annotation::BLOCK_OVERRIDE);
    if !overrides.is_empty() {
        release.annotate(annotation::BLOCK_OVERRIDE, join(overrides));
    }
    release
}

/// `model` is the Release that the rollback names.
pub(super) fn make_a_rollback(release: &mut Release, rollback: &Rollback, model: &Release) {
    if !rollback.stepwise {
        release.spec.target_step = release.spec.environment.strategy.last_index().max(0);
    }
    if let Some(digest) = model.annotation(annotation::CHART_DIGEST) {
        release.annotate(annotation::CHART_DIGEST, digest);
    }
    // One that never completed may have yet to run its upgrade hooks.
    if model.is_complete() {
        release.annotate(annotation::ROLLBACK, rollback.encode());
    }
}
