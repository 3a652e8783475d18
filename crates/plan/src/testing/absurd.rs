//! Whatever users write in annotations and numbers, the plans neither panic nor run for ever.

use std::sync::Arc;

use proptest::prelude::*;
use slipway_api::{Meta, MetaMut, Write, annotation};

use crate::management::application;
use crate::management::rollout;
use crate::management::targets::write::TargetWrite;
use crate::testing::fixtures::{Bench, NOW};

const KEYS: [&str; 11] = [
    annotation::RELOCATIONS,
    annotation::INPUTS,
    annotation::HIGHEST_GENERATION,
    annotation::ACCEPTED_DELETIONS,
    annotation::GENERATION,
    annotation::CLUSTERS,
    annotation::PLACED,
    annotation::COMPLETE,
    annotation::RESUMED,
    annotation::BLOCK_OVERRIDE,
    annotation::TARGET_RECORD,
];

fn number() -> impl Strategy<Value = i32> {
    prop_oneof![Just(0), Just(i32::MAX), 0..4]
}

fn text() -> impl Strategy<Value = String> {
    let record = r#"\{"version":1,"(step|generation|revision|percent|weight)":(-1|255|65535|2147483647|4294967295|1e99),"uid":"[12]?"\}"#;
    prop_oneof![
        "-?[0-9]{1,22}",
        "4294967295|true",
        "[eus,/ ]{0,8}",
        "((eu|us|)=(eu|us|),){1,3}",
        "\\PC{0,8}",
        record
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]
    #[test]
    fn targets_stay_within_their_schema(
        edits in prop::collection::vec((0..4, prop::sample::select(&KEYS[..]), text()), 1..5),
        (step, weight) in (number(), number()),
    ) {
        let mut bench = Bench::with_v2_at(1, &["eu"]);
        let v2 = bench.step("v2", step).release("v2");
        v2.spec.environment.strategy.steps.iter_mut().for_each(|step| (step.traffic.incumbent, step.traffic.contender) = (weight, weight));
        bench.application().spec.template = bench.release("v2").spec.environment.clone();
        for (object, key, text) in edits {
            match object {
                0 => bench.application().annotate(key, text),
                1 => bench.release("v1").annotate(key, text),
                2 => bench.release("v2").annotate(key, text),
                _ => bench.site("eu").targets.values_mut().filter_map(|targets| targets.capacity.as_mut()).for_each(|target| Arc::make_mut(target).annotate(key, &text)),
            }
        }
        for write in application::plan(&bench.seen(), &application::Answers::default(), NOW).releases {
            prop_assert!(!matches!(&write, Write::Create(release) if release.generation().is_none()), "{}", write.object().name());
        }
        for write in rollout::plan(&bench.seen(), &Default::default(), NOW).targets.into_values().flatten() {
            match write {
                TargetWrite::Capacity(write) => prop_assert!((0..=100).contains(&write.object().spec.percent)),
                TargetWrite::Traffic(write) => prop_assert!(write.object().spec.weight >= 0),
                TargetWrite::Installation(_) => {}
            }
        }
        // This fails if the plans never come to rest.
        bench.run();
    }
}
