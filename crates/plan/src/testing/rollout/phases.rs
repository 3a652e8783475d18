//! What a Helm-style Release's InstallationTarget is told.

use std::sync::Arc;

use slipway_api::{InstallationTarget, Inventory, SecretRef};

use crate::testing::fixtures::{Act, Bench, block};

impl Bench {
    fn installation(&mut self, image: &str) -> &mut InstallationTarget {
        Arc::make_mut(self.targets("eu", image).installation.as_mut().expect("a target"))
    }
}

#[test]
fn phases_follow_the_rollout() {
    let cases: [(&str, Act, &str); 5] = [
        ("half way", |_| {}, "Some(LastStep) None"),
        (
            "on the way to the last step",
            |b| b.step("v2", 2).unwell.push(("us", "v2")),
            "Some(LastStep) Some(LastStep)",
        ),
        ("complete", |b| _ = b.step("v2", 2), "Some(Retired) Some(Arrived)"),
        ("back from there", |b| _ = (b.step("v2", 2).run(), b.step("v2", 1)), "Some(LastStep) None"),
        (
            "blocked",
            |b| b.step("v2", 2).snapshot.blocks.push(block("retail", "freeze")),
            "Some(LastStep) None",
        ),
    ];
    for (name, act, expected) in cases {
        let mut bench = Bench::with_v2_at(1, &["eu", "us"]);
        for image in ["v1", "v2"] {
            bench.installation(image).status.get_or_insert_default().inventory = Some(Inventory::default());
        }
        bench.run();
        act(&mut bench);
        bench.run();
        let [old, new] = ["v1", "v2"].map(|image| bench.installation(image).spec.phase);
        assert_eq!(format!("{old:?} {new:?}"), expected, "{name}");
        assert_eq!(["v1", "v2"].map(|image| bench.installation(image).spec.upgrade), [false, true]);
    }
}

#[test]
fn a_login_is_not_given_to_a_release_from_another_host() {
    let mut bench = Bench::with_v1(&["eu"]);
    let spec = &mut bench.edit("v2", &["eu"]).application().spec;
    (spec.template.chart.repo_url, spec.chart_secret_ref) =
        ("http://private.example".into(), Some(SecretRef { name: "login".into() }));
    bench.run();
    assert_eq!(
        ["v1", "v2"].map(|image| bench.installation(image).spec.chart_secret_ref.is_some()),
        [false, true]
    );
}
