//! A contender's deletion puts the template back and leaves the labels. Without a note of them, a follower's
//! `sameLabel` would take them for a build that is out.

use slipway_api::meta::join;
use slipway_api::{Application, Meta, Release, annotation};

use crate::common::draft::Draft;

pub fn note(application: &mut Draft<Application>, aborted: &Release, remaining: &Release) {
    let earlier = application.annotation_list(annotation::ABORTED_LABELS);
    let is_aborted = |it: &String| (has(aborted, it) || earlier.contains(&**it)) && !has(remaining, it);
    let own = application.metadata.labels.iter().flatten().map(|(key, value)| format!("{key}={value}"));
    let labels = join(own.filter(is_aborted));
    store(application, labels);
}

pub fn forget_those_of(contender: &Release, application: &mut Draft<Application>) {
    let noted = application.annotation_list(annotation::ABORTED_LABELS);
    let labels = join(noted.into_iter().filter(|it| !has(contender, it)));
    store(application, labels);
}

fn has(release: &Release, label: &str) -> bool {
    label.split_once('=').is_some_and(|(key, value)| release.label(key) == Some(value))
}

fn store(application: &mut Draft<Application>, labels: String) {
    if labels.is_empty() {
        application.remove_annotation(annotation::ABORTED_LABELS);
    } else {
        application.annotate(annotation::ABORTED_LABELS, labels);
    }
}
