use slipway_api::{MetaMut, ReleaseSpec};

use super::*;
use crate::testing::fixtures::{NOW, block, template};

#[test]
fn a_block_stops_moves_and_nothing_else() {
    fn overriding(release: &mut Release, blocks: &str) {
        release.spec.target_step = 1;
        release.annotate(annotation::BLOCK_OVERRIDE, blocks);
    }
    type Edit = fn(&mut Release);
    let blocks = [block("retail", "own"), block("rollout-blocks-global", "all"), block("elsewhere", "other")];
    let mut old = Release::new(
        "shop-1",
        ReleaseSpec { target_step: 0, environment: template("v1", &["eu"]), aborted: false },
    );
    old.metadata.namespace = Some("retail".into());
    old.annotate(annotation::BLOCK_OVERRIDE, "retail/deleted");
    let cases: [(&str, Edit, Option<&str>); 7] = [
        ("a label", |new| new.set_label("team", "a"), None),
        ("a blanked override", |new| new.annotate(annotation::BLOCK_OVERRIDE, ""), None),
        ("a step", |new| new.spec.target_step = 1, Some("blocked by retail/own,rollout-blocks-global/all;")),
        (
            "half an override",
            |new| overriding(new, "retail/own"),
            Some("blocked by rollout-blocks-global/all;"),
        ),
        ("a whole override", |new| overriding(new, "retail/own, rollout-blocks-global/all"), None),
        (
            "a block that covers others",
            |new| overriding(new, "elsewhere/other"),
            Some("names elsewhere/other"),
        ),
        (
            "the environment",
            |new| new.spec.environment.values = None,
            Some("spec.environment of a Release cannot change"),
        ),
    ];
    for (name, edit, denial) in cases {
        let mut new = old.clone();
        edit(&mut new);
        let verdict = review(&Request::Update { old: &old, new: &new }, &blocks, NOW).err();
        assert!(
            verdict.as_ref().map_or(denial.is_none(), |said| denial.is_some_and(|part| said.contains(part))),
            "{name}: {verdict:?}"
        );
    }
    assert!(review(&Request::Delete(&old), &blocks, NOW).is_err());
    assert!(
        review(&Request::Create(&old), &[], NOW).is_err_and(|said| said.contains("names retail/deleted"))
    );
    old.metadata.deletion_timestamp = Some(k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(NOW));
    assert_eq!(review(&Request::Delete(&old), &blocks, NOW), Ok(()));
}

#[test]
fn an_abort_passes_a_block_unless_the_release_is_complete() {
    let running = Release::new("shop-1", ReleaseSpec { target_step: 1, ..ReleaseSpec::default() });
    let mut aborted = running.clone();
    aborted.spec.aborted = true;
    let blocks = [block("rollout-blocks-global", "all")];
    assert_eq!(review(&Request::Update { old: &running, new: &aborted }, &blocks, NOW), Ok(()));
    assert!(review(&Request::Update { old: &aborted, new: &running }, &blocks, NOW).is_err());
    let mut complete = running.clone();
    complete.annotate(annotation::COMPLETE, true);
    assert!(
        review(&Request::Update { old: &complete, new: &aborted }, &[], NOW)
            .is_err_and(|it| it.contains("to roll back"))
    );
}
