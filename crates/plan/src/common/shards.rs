//! How several leaders divide the namespaces, and how they agree on their number.
//!
//! The first shard's Lease says how many there are, and another leads only while that is its own count.

use std::num::NonZeroU8;
use std::time::Duration;

use xxhash_rust::xxh64::xxh64;

use super::election::LEASE_DURATION;

/// Stands in for the count while the shards of the last one run out.
pub const CHANGING: &str = "changing";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    pub index: u8,
    pub count: NonZeroU8,
}

impl Shard {
    pub const ONLY: Self = Self { index: 0, count: NonZeroU8::MIN };

    pub fn all(count: NonZeroU8) -> impl Iterator<Item = Self> {
        (0..count.get()).map(move |index| Self { index, count })
    }

    /// It also does what concerns the whole fleet.
    pub fn is_first(self) -> bool {
        self.index == 0
    }

    /// Replicas of different releases run side by side, so the hash must never change.
    pub fn owns(self, namespace: &str) -> bool {
        xxh64(namespace.as_bytes(), 0) % u64::from(self.count.get()) == u64::from(self.index)
    }

    pub fn lease(self, program: &str) -> String {
        if self.is_first() { format!("{program}-leader") } else { format!("{program}-leader-{}", self.index) }
    }

    /// What the first Lease says while this count holds. Earlier releases say nothing, and have one shard.
    pub fn announcement(self) -> Option<String> {
        (self.count.get() > 1).then(|| self.count.to_string())
    }

    /// Whether the first Lease's holder may announce its count and lead. `said` is what the Lease says, and
    /// `changing_for` how long ago this holder first stored [`CHANGING`] there.
    pub fn may_announce(self, said: Option<&str>, changing_for: Option<Duration>) -> bool {
        match changing_for {
            Some(time) => time >= LEASE_DURATION,
            None => said.is_none() || said == self.announcement().as_deref(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shards(count: u8) -> Vec<Shard> {
        Shard::all(count.try_into().unwrap()).collect()
    }

    #[test]
    fn each_namespace_has_one_shard_and_each_shard_its_part() {
        for count in [1, 2, 3, 16] {
            let mut sizes = vec![0; count.into()];
            for namespace in (0..1600).map(|number| format!("team-{number}")) {
                let owners = Vec::from_iter(shards(count).into_iter().filter(|it| it.owns(&namespace)));
                assert_eq!(owners.len(), 1, "{namespace} of {count}");
                sizes[usize::from(owners[0].index)] += usize::from(count);
            }
            assert!(sizes.iter().all(|it| (1100..2100).contains(it)), "{sizes:?}");
        }
    }

    /// XXH64 of no bytes is 0xef46db3751d8e999, and that of "a" is 0xd24ec4f1a98c6e5b.
    #[test]
    fn the_hash_is_the_published_one() {
        assert!(shards(16)[0x9].owns("") && shards(16)[0xb].owns("a"));
    }

    #[test]
    fn a_new_count_waits_until_the_shards_of_the_old_one_have_run_out() {
        for (name, count, said, changing_for, expected) in [
            ("no shards", 1, None, None, true),
            ("the first shards", 2, None, None, true),
            ("a new leader of the same count", 2, Some("2"), None, true),
            ("more", 3, Some("2"), None, false),
            ("back to one", 1, Some("2"), None, false),
            ("another has begun a change, who knows when", 2, Some(CHANGING), None, false),
            ("too early", 3, Some(CHANGING), Some(14), false),
            ("the Lease was deleted meanwhile", 1, None, Some(3), false),
            ("they have run out", 3, Some(CHANGING), Some(15), true),
        ] {
            let verdict = shards(count)[0].may_announce(said, changing_for.map(Duration::from_secs));
            assert_eq!(verdict, expected, "{name}");
        }
    }
}
