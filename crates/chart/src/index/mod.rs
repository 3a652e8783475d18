//! A repository's `index.yaml`, cut down to names, versions and addresses.

mod read;

pub use self::read::{Entry, Index, MAX_VERSIONS, OVER_THE_LIMIT};
use crate::range::{InvalidRange, Range, parse_version};

impl Entry {
    pub fn version(&self) -> &str {
        self.version.as_deref().unwrap_or_default()
    }

    pub fn url(&self) -> Option<&str> {
        self.urls.as_ref()?.0.as_deref()
    }
}

impl Index {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut options = crate::yaml::options();
        // To let the last win, the parser would hold the whole document, at ten times its size.
        options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::FirstWins;
        // A digest or a commit may look like a number that is too large. Neither is kept.
        options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
        serde_saphyr::from_slice_with_options(bytes, options).map_err(|error| error.to_string())
    }

    pub fn of_versions(chart: &str, versions: Vec<String>) -> Self {
        let entries = versions.into_iter().map(|version| Entry { version: Some(version), urls: None });
        Self { entries: [(chart.into(), entries.collect())].into() }
    }

    pub fn explain_miss(&self, repository: &str, chart: &str, wanted: &str) -> String {
        let some: Vec<_> = self.versions(chart).take(5).map(Entry::version).collect();
        match some[..] {
            [] => format!(
                "the repository {repository} has no chart {chart:?}; publish it or correct chart.name"
            ),
            _ => format!(
                "no version of the chart {chart:?} in {repository} matches {wanted:?}; it has {}",
                some.join(", ")
            ),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn versions(&self, chart: &str) -> impl Iterator<Item = &Entry> {
        self.entries.get(chart).into_iter().flatten()
    }

    /// The entry with exactly this version, or else the highest that matches it as a range.
    pub fn find(&self, chart: &str, wanted: &str) -> Result<Option<&Entry>, InvalidRange> {
        let is_full_version = wanted.contains('.');
        if let Some(exact) = self.versions(chart).find(|entry| is_full_version && entry.version() == wanted) {
            return Ok(Some(exact));
        }
        let range = Range::parse(wanted)?;
        let parsed = self.versions(chart).filter_map(|entry| Some((parse_version(entry.version())?, entry)));
        Ok(parsed
            .filter(|(version, _)| range.matches(version))
            .max_by(|a, b| a.0.cmp(&b.0))
            .map(|(_, entry)| entry))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const INDEX: &str = "entries:\n  empty:\n  shop:\n  - {version: 1.10, urls: [a.tgz]}\n  - {version: v1.9.0, appVersion: 1234e567}\n  - {version: nightly}\n  - {}\n  - null\n";

    #[test]
    fn odd_entries_hide_no_other() {
        let index = Index::parse(INDEX.as_bytes()).unwrap();
        let found = |chart, wanted| index.find(chart, wanted).unwrap().map(Entry::version);
        assert_eq!(found("shop", "1.x"), Some("1.10"));
        assert_eq!(found("shop", "1.9.0"), Some("v1.9.0"));
        assert_eq!(found("empty", "*"), None);
        assert_eq!(found("absent", "*"), None);
        assert!(Index::parse(b"entries:").unwrap().is_empty());
    }

    #[test]
    fn too_many_versions_are_refused() {
        let refusal = Index::parse(format!("entries: {{shop: [{}]}}", "~,".repeat(MAX_VERSIONS)).as_bytes());
        assert!(refusal.unwrap_err().contains("larger than the limit of 500000 versions"));
    }

    proptest! {
        #[test]
        fn a_damaged_index_gives_an_error_or_one_of_its_own_versions(at in 0..INDEX.len(), cut in 0..8_usize, junk in "[ -~\n]{0,6}") {
            let damaged = format!("{}{junk}{}", &INDEX[..at], &INDEX[(at + cut).min(INDEX.len())..]);
            if let Ok(index) = Index::parse(damaged.as_bytes()) && let Some(entry) = index.find("shop", "*").unwrap() {
                prop_assert!(parse_version(entry.version()).is_some());
            }
        }
    }
}
