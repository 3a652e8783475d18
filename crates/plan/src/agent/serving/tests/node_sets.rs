use proptest::prelude::*;

use super::*;
use crate::agent::serving::counts::share_out;
use std::collections::BTreeMap;

fn shares(sizes: &[i32], percent: i32) -> Vec<i32> {
    let sets =
        BTreeMap::from_iter(sizes.iter().enumerate().map(|(number, size)| (number.to_string(), *size)));
    sets.keys().map(|name| share_out(&sets, percent, name)).collect()
}

#[test]
fn a_percentage_is_rounded_once_and_shared_out() {
    assert_eq!(
        [shares(&[1, 1, 1], 1), shares(&[4, 2, 0], 50), shares(&[1, 9], 10)],
        [&[1, 0, 0][..], &[2, 1, 0], &[0, 1]]
    );
}

proptest! {
    #[test]
    fn no_set_loses_by_a_larger_percentage(sizes in prop::collection::vec(0..20, 1..6), percent in 0..100) {
        let (less, more) = (shares(&sizes, percent), shares(&sizes, percent + 1));
        prop_assert_eq!(less.iter().sum::<i32>(), replicas(sizes.iter().sum(), percent));
        prop_assert!(less.iter().zip(&more).all(|(less, more)| less <= more));
        prop_assert_eq!(shares(&sizes, 100), sizes);
    }
}

#[test]
fn the_split_is_counted_over_all_sets_and_they_take_turns() {
    for (weight, expected) in [(1, "+b0"), (30, "+b0, +b2")] {
        let mut snapshot = snapshot([(100, 100, "ssss"), (100, weight, "iiii")]);
        let whole = snapshot.deployments.pop().unwrap();
        for (set, pods) in [("x", 4..6), ("y", 6..8)] {
            let node_sets = [("x".into(), 2), ("y".into(), 2)].into();
            snapshot.deployments.push(Arc::new(Deployment {
                node_set: set.into(),
                node_sets,
                replicas: 2,
                available: 2,
                ..(*whole).clone()
            }));
            snapshot.pods[pods]
                .iter_mut()
                .for_each(|pod| _ = Arc::make_mut(pod).labels.insert(label::NODE_SET.into(), set.into()));
        }
        assert_eq!(run(snapshot, true), expected);
    }
}
