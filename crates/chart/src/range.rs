//! Version ranges, in the grammar that Shipper accepts. The crates for this follow npm or Cargo, and
//! both disagree with it.

use semver::{Prerelease, Version};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is neither a version nor a range; write one such as 1.2.3, ~1.2, 1.x or \">=1.2, <2\"")]
pub struct InvalidRange(String);

/// Alternatives, each of which is a list of comparisons that must all hold.
#[derive(Debug)]
pub struct Range(Vec<Vec<Comparison>>);

#[derive(Debug)]
struct Comparison {
    operator: &'static str,
    pattern: Pattern,
}

/// A version in which only the first `fixed` of the three numbers count.
#[derive(Debug)]
struct Pattern {
    version: Version,
    fixed: usize,
}

/// Longer ones first, since the first that fits is taken.
const OPERATORS: [&str; 11] = [">=", "=>", "<=", "=<", "!=", "~>", ">", "<", "=", "~", "^"];

impl Range {
    pub fn parse(text: &str) -> Result<Self, InvalidRange> {
        let alternatives = if text.trim().is_empty() { "*" } else { text }.split("||").map(parse_alternative);
        alternatives.collect::<Option<_>>().map(Self).ok_or_else(|| InvalidRange(text.into()))
    }

    pub fn matches(&self, version: &Version) -> bool {
        self.0.iter().any(|comparisons| {
            let names_prerelease =
                comparisons.iter().any(|comparison| !comparison.pattern.version.pre.is_empty());
            (version.pre.is_empty() || names_prerelease)
                && comparisons.iter().all(|comparison| comparison.matches(version))
        })
    }
}

/// Reads a version as an index may spell it: `v1.2.3`, `1.2` or `1`.
pub fn parse_version(text: &str) -> Option<Version> {
    Pattern::parse(text)
        .filter(|_| !text.split(['-', '+']).next().unwrap_or_default().contains(['x', 'X', '*']))
        .map(|pattern| pattern.version)
}

fn parse_alternative(text: &str) -> Option<Vec<Comparison>> {
    let mut words =
        text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()).peekable();
    let mut comparisons = Vec::new();
    while let Some(word) = words.next() {
        let operator = OPERATORS.into_iter().find(|operator| word.starts_with(operator)).unwrap_or_default();
        let pattern = Pattern::parse(if word == operator { words.next()? } else { &word[operator.len()..] })?;
        if operator.is_empty() && words.next_if_eq(&"-").is_some() {
            comparisons.push(Comparison { operator: ">=", pattern });
            comparisons.push(Comparison { operator: "<=", pattern: Pattern::parse(words.next()?)? });
        } else {
            comparisons.push(Comparison { operator, pattern });
        }
    }
    (!comparisons.is_empty()).then_some(comparisons)
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let text = text.split_once('+').map_or(text, |(version, _build)| version);
        let (numbers, pre) = text.split_once('-').unwrap_or((text, ""));
        let parts: Vec<_> = numbers.split('.').collect();
        let is_wildcard = |part: &&str| ["x", "X", "*"].contains(part);
        if parts.len() > 3 || !parts.iter().all(|part| is_wildcard(part) || part.parse::<u64>().is_ok()) {
            return None;
        }
        // `1` is `1.x`, while `1.2` is `1.2.0`.
        let fixed = parts.iter().position(is_wildcard).unwrap_or(if parts.len() == 1 { 1 } else { 3 });
        let number = |index: usize| {
            parts.get(index).filter(|_| index < fixed).and_then(|part| part.parse().ok()).unwrap_or(0)
        };
        let version =
            Version { pre: Prerelease::new(pre).ok()?, ..Version::new(number(0), number(1), number(2)) };
        Some(Self { version, fixed })
    }

    fn shares_prefix(&self, version: &Version, length: usize) -> bool {
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let length = length.min(self.fixed);
        numbers(version)[..length] == numbers(&self.version)[..length]
    }
}

impl Comparison {
    fn matches(&self, version: &Version) -> bool {
        let pattern = &self.pattern;
        let order = version.cmp_precedence(&pattern.version);
        let is_within = if pattern.fixed == 3 {
            order.is_eq()
        } else {
            order.is_ge() && pattern.shares_prefix(version, 3)
        };
        match self.operator {
            "!=" => !is_within,
            ">" => order.is_gt() && !is_within,
            "<" => order.is_lt(),
            ">=" | "=>" => order.is_ge(),
            "<=" | "=<" => order.is_lt() || is_within,
            "~" | "~>" => order.is_ge() && pattern.shares_prefix(version, 2),
            "^" => order.is_ge() && pattern.shares_prefix(version, 1),
            _ => is_within,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const VERSIONS: [&str; 11] = [
        "0.1.0",
        "0.9.0",
        "1.0.0",
        "1.2.0",
        "1.2.3",
        "1.2.9",
        "1.4.0",
        "1.4.2",
        "1.5.0-rc.1",
        "2.0.0",
        "2.1.0-beta",
    ];

    #[test]
    fn the_highest_match_is_as_the_grammar_says() {
        for (range, highest) in [
            ("1.2.3", Some("1.2.3")),
            ("v1.2.3", Some("1.2.3")),
            ("= 1.2.3", Some("1.2.3")),
            ("1.2", Some("1.2.0")),
            ("1", Some("1.4.2")),
            ("1.2.x", Some("1.2.9")),
            ("1.X", Some("1.4.2")),
            ("*", Some("2.0.0")),
            ("", Some("2.0.0")),
            (">=1.2, <2", Some("1.4.2")),
            (">= 1.2 < 1.4", Some("1.2.9")),
            ("<=1.x", Some("1.4.2")),
            (">1.2.0, !=2.0.0", Some("1.4.2")),
            ("1.2 - 1.4", Some("1.4.0")),
            ("0.1.0 || ~1.2.3", Some("1.2.9")),
            ("~1", Some("1.4.2")),
            ("^1.2.3", Some("1.4.2")),
            ("^0.1.0", Some("0.9.0")),
            ("^1.5.0-rc.0", Some("1.5.0-rc.1")),
            (">=2.0.0-0", Some("2.1.0-beta")),
            (">2", None),
            ("3.0.0", None),
        ] {
            let parsed = Range::parse(range).unwrap();
            let found =
                VERSIONS.into_iter().rfind(|version| parsed.matches(&Version::parse(version).unwrap()));
            assert_eq!(found, highest, "{range:?}");
        }
    }

    #[test]
    fn what_is_no_range_is_refused() {
        for text in ["latest", "1.2.3.4", ">=", "1 ||", "1.2 -", "1..2", "99999999999999999999"] {
            assert_eq!(Range::parse(text).unwrap_err(), InvalidRange(text.into()));
        }
    }

    proptest! {
        #[test]
        fn opposite_operators_split_the_versions(pattern in "[0-3](\\.[0-3x]){0,2}", numbers in [0..4_u64, 0..4, 0..4]) {
            let version = Version::new(numbers[0], numbers[1], numbers[2]);
            let holds = |operator| Range::parse(&format!("{operator}{pattern}")).unwrap().matches(&version);
            for (one, other) in [("=", "!="), (">", "<="), ("<", ">=")] {
                prop_assert_ne!(holds(one), holds(other));
            }
        }

        #[test]
        fn a_range_or_everything_is_everything(text in "[0-9xv.*^~<>=!|, +a-]{1,20}|\\PC{1,8}") {
            if Range::parse(&text).is_ok() && !text.trim().is_empty() {
                let widened = format!("{text} || *");
                prop_assert!(Range::parse(&widened).unwrap().matches(&Version::new(7, 7, 7)));
            }
        }
    }
}
