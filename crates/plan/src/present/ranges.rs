//! Where a range of chart versions means something else to Helm.

/// `chosen` is the version that the range has been resolved to.
pub fn warning(range: &str, chosen: &str) -> Option<String> {
    let spaced = range.replace([',', '|'], " ");
    let mut words = spaced.split_whitespace().peekable();
    while let Some(word) = words.next().filter(|_| range != chosen) {
        let (operator, version) =
            word.split_at(word.find(|it: char| !"<>=!~^-".contains(it)).unwrap_or(word.len()));
        let version = if version.is_empty() { words.next()? } else { version }.trim_start_matches('v');
        let numbers = Vec::from_iter(version.split('.').map_while(|it| it.parse::<u64>().ok()));
        let is_lower_bound = words.peek() == Some(&"-");
        match (operator, &numbers[..]) {
            ("^", [0, minor, ..]) if !chosen.trim_start_matches('v').starts_with(&format!("0.{minor}.")) => {
                return Some(format!(
                    "the range {range:?} gives {chosen}, where Helm would stay within 0.{minor}; for that, write ~{version}"
                ));
            }
            ("" | "=" | "!=" | ">" | "<=" | "=<" | "-", [_, _])
                if version.split('.').count() == 2 && !is_lower_bound =>
            {
                return Some(format!(
                    "in the range {range:?}, {version} means {version}.0, and to Helm {version}.x; write the one that you mean"
                ));
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_helm_reads_otherwise_is_warned_of() {
        for (range, chosen, expected) in [
            ("^0.1.0", "0.9.0", "within 0.1; for that, write ~0.1.0"),
            ("^0.1.0", "0.1.5", ""),
            ("^1.2", "1.9.0", ""),
            ("1.2", "1.2.0", "1.2 means 1.2.0"),
            ("1.2", "1.2", ""),
            (">=1.2, <2", "1.4.0", ""),
            (">= 1.0, <= 1.4", "1.4.0", "1.4 means"),
            ("1.2 - 1.4", "1.4.0", "1.4 means"),
            ("1.2.x || ~1.3", "1.3.1", ""),
        ] {
            let found = super::warning(range, chosen).unwrap_or_default();
            assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{range}: {found}");
        }
    }
}
