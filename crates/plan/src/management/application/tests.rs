use std::sync::Arc;

use slipway_api::{Meta, MetaMut, annotation, label};

use super::{Answers, plan};
use crate::management::observe::answers::ChartFailure;
use crate::testing::fixtures::{Act, Bench, NOW, block, template, texts};

const EU: &[&str] = &["eu"];

#[test]
fn the_releases_follow_the_template() {
    // A name, the step of `v2`, what happens, the Releases afterwards, and the template's image.
    let cases: [(&str, i32, Act, &[&str], &str); 9] = [
        ("an edit", 2, |b| _ = b.edit("v3", EU), &["v1", "v2", "v3"], "v3"),
        ("a roll back", 2, |b| _ = b.edit("v1", EU), &["v1", "v2", "v1"], "v1"),
        ("an edit over an incomplete Release", 1, |b| _ = b.edit("v3", EU), &["v1", "v3"], "v3"),
        ("an abort", 1, |b| _ = b.delete("v2"), &["v1"], "v1"),
        ("an abort after an edit", 1, |b| _ = b.edit("v3", EU).delete("v2"), &["v1", "v3"], "v3"),
        ("an older Release deleted", 2, |b| _ = b.delete("v1"), &["v2"], "v2"),
        (
            "a limit below 1",
            2,
            |b| b.edit("v3", EU).application().spec.revision_history_limit = Some(-5),
            &["v2", "v3"],
            "v3",
        ),
        (
            "an edit under a block",
            2,
            |b| b.edit("v3", EU).snapshot.blocks.push(block("rollout-blocks-global", "all")),
            &["v1", "v2"],
            "v3",
        ),
        (
            "a default written out",
            2,
            |b| b.application().spec.template.cluster_requirements.regions[0].replicas = Some(1),
            &["v1", "v2"],
            "v2",
        ),
    ];
    for (name, step, act, releases, image) in cases {
        let mut bench = Bench::with_v2_at(step, EU);
        act(&mut bench);
        bench.run();
        assert_eq!(bench.images(), releases, "{name}");
        assert!(bench.application().spec.template.same_as(&template(image, EU)), "{name}");
        assert_eq!(bench.application().status.as_ref().unwrap().history.len(), releases.len(), "{name}");
    }
}

#[test]
fn a_release_that_a_late_creation_brings_back_does_not_restart_an_aborted_rollout() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.abort("v2", true).run();
    let late = plan(&bench.edit("v3", EU).seen(), &Answers::default(), NOW).releases.pop().unwrap();
    bench.edit("v2", EU).write_release(late);
    assert_eq!(bench.images(), ["v1", "v2", "v3"]);
    bench.run();
    assert_eq!((bench.release("v2").spec.aborted, bench.images()), (true, vec!["v1", "v2"]));
}

#[test]
fn a_release_inherits_labels_and_the_override_alone() {
    let mut bench = Bench::with_v2_at(2, EU);
    let application = bench.edit("v1", EU).application();
    application.set_label("team", "a");
    application.set_label(label::RELEASE, "mine");
    application.annotate("note", "private");
    application.annotate(annotation::BLOCK_OVERRIDE, "retail/b,retail/a");
    bench.run();
    let (release, name) = (bench.release("v1"), format!("shop-{}-1", template("v1", EU).hash()));
    assert_eq!([release.label("team"), release.label(label::RELEASE)], [Some("a"), Some(&name)]);
    let annotations = ["note", annotation::BLOCK_OVERRIDE, annotation::GENERATION, annotation::ITERATION]
        .map(|key| release.annotation(key));
    assert_eq!(annotations, [None, Some("retail/a,retail/b"), Some("2"), Some("1")]);
}

#[test]
fn obstacles_become_conditions() {
    let cases: [(Act, Option<&str>, &str); 5] = [
        (
            |b| b.application().spec.template.chart.version = "9".into(),
            None,
            "RollingOut False ChartVersionResolutionFailed no such version",
        ),
        (|b| _ = b.edit("v3", EU), Some("over quota"), "ReleaseSynced False CreateReleaseFailed over quota"),
        (
            |b| b.release("v1").annotate(annotation::GENERATION, "x"),
            None,
            "ValidHistory False BrokenReleaseGeneration",
        ),
        (
            |b| b.application().annotate(annotation::HIGHEST_GENERATION, "-1"),
            None,
            "ValidHistory False BrokenApplicationObservedGeneration",
        ),
        (|b| _ = b.cut_off("eu").delete("v2").run(), None, "Aborting True"),
    ];
    for (act, creation_failure, expected) in cases {
        let mut bench = Bench::with_v2_at(1, EU);
        act(&mut bench);
        let failure = ChartFailure { reason: "ChartFetchFailure", message: "no such version".into() };
        let versions = [(bench.application().spec.template.chart.clone(), Err(failure))].into();
        let plan = plan(
            &bench.snapshot,
            &Answers { versions, creation_failure: creation_failure.map(Into::into) },
            NOW,
        );
        let application = plan
            .application
            .map(|write| Arc::new(write.object().clone()))
            .or(bench.snapshot.application)
            .unwrap();
        assert!(
            texts(application.conditions()).contains(expected),
            "{expected}: {}",
            texts(application.conditions())
        );
    }
}
