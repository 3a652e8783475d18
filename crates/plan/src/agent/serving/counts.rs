//! From percentages and weights to whole pods.

use std::collections::BTreeMap;

/// `ceil(total × percent / 100)`.
pub fn replicas(total: i32, percent: i32) -> i32 {
    ceil_share(total, percent.clamp(0, 100), 100)
}

/// `ceil(amount × part / whole)`, exactly, and 0 if `whole` is.
pub(super) fn ceil_share(amount: i32, part: i32, whole: i64) -> i32 {
    let positive = |number: i64| u64::try_from(number).unwrap_or(0);
    if whole <= 0 {
        return 0;
    }
    (positive(amount.into()) * positive(part.into())).div_ceil(positive(whole)).try_into().unwrap_or(i32::MAX)
}

pub(super) fn count(number: usize) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

/// The percentage is rounded once over all the sets. Each pod then goes to the set that is furthest short of
/// its part, so that a larger percentage takes none from any set.
pub(super) fn share_out(sets: &BTreeMap<String, i32>, percent: i32, wanted: &str) -> i32 {
    let mut given = vec![0_i32; sets.len()];
    let sizes = Vec::from_iter(sets.values().map(|size| i64::from(*size)));
    for _ in 0..replicas(sets.values().sum(), percent) {
        let claim = |set: usize, other: usize| sizes[set] * (2 * i64::from(given[other]) + 1);
        let next = (0..sizes.len()).rev().max_by(|a, b| claim(*a, *b).cmp(&claim(*b, *a)));
        next.into_iter().for_each(|set| given[set] += 1);
    }
    sets.keys().position(|name| name == wanted).map_or(0, |set| given[set])
}
