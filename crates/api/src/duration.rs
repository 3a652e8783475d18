//! Durations as Go writes them: `90s`, `1h30m`, `1.5s`, `0`.

use std::time::Duration;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a duration: write numbers with the units h, m, s, ms, us or ns, such as 90s or 1h30m")]
pub struct InvalidDuration(String);

const NANOS_PER_UNIT: [(&str, f64); 8] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 6e10), ("h", 3.6e12)];

pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    let invalid = || InvalidDuration(text.into());
    let in_number = |character: char| character.is_ascii_digit() || character == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut nanos = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|character| !in_number(character)).ok_or_else(invalid)?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (_, scale) = NANOS_PER_UNIT.iter().find(|(name, _)| *name == unit).ok_or_else(invalid)?;
        nanos += number.parse::<f64>().map_err(|_| invalid())? * scale;
        rest = tail;
        if rest.is_empty() {
            // Go's limit, about 292 years, which also keeps every deadline within the clock's range.
            return if nanos < i64::MAX as f64 {
                Ok(Duration::from_nanos(nanos.round() as u64))
            } else {
                Err(invalid())
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn go_forms_are_read() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1.5s", 1500),
            (".5m", 30_000),
            ("+20ms", 20),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn other_forms_are_refused() {
        for text in ["", "5", "s", "1d", "-1s", "1 s", "1s5", "1..2s", "1e3s", "9999999999h"] {
            assert_eq!(parse(text), Err(InvalidDuration(text.into())));
        }
    }

    proptest! {
        #[test]
        fn parts_add_up(hours in 0..1000_u64, minutes in 0..1000_u64, millis in 0..100_000_u64) {
            let expected = Duration::from_millis(hours * 3_600_000 + minutes * 60_000 + millis);
            prop_assert_eq!(parse(&format!("{hours}h{minutes}m{millis}ms")), Ok(expected));
        }

        #[test]
        fn what_is_accepted_can_be_added_to_the_clock(text in "[0-9.hmsnuµ+ -]{0,24}|\\PC{0,8}") {
            if let Ok(duration) = parse(&text) {
                prop_assert!(std::time::Instant::now().checked_add(duration).is_some());
            }
        }
    }
}
