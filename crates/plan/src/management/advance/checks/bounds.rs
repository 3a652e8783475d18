//! A check whose every value has to be within `min` and `max`.

use slipway_api::{Check, CheckStatus, Verdict};

use super::outcome::{Outcome, keep_recent};
use crate::Timestamp;
use crate::management::observe::answers::Answer;

/// Enters one more measurement.
pub fn count(check: &Check, status: &mut CheckStatus, answer: &Result<Answer, String>, time: Timestamp) {
    let (min, max) = (check.min.unwrap_or(f64::NEG_INFINITY), check.max.unwrap_or(f64::INFINITY));
    let values = answer.as_ref().map_or(&[][..], |it| &it.values);
    let excess = |value: &f64| (min - value).max(value - max);
    let worst =
        values.iter().copied().filter(|it| !it.is_nan()).max_by(|a, b| excess(a).total_cmp(&excess(b)));
    let fail = |message| Outcome { result: Verdict::Fail, value: worst, message };
    let outcome = match worst {
        Some(value) if value > max => fail(format!("{} is above the maximum of {max}", beside(value, max))),
        Some(value) if value < min => fail(format!("{} is below the minimum of {min}", beside(value, min))),
        _ if let Some(trouble) = Outcome::of_trouble(check, answer) => trouble,
        _ if values.iter().any(|it| it.is_nan()) => Outcome::no_data(check, "the query gives NaN"),
        None => {
            let sent = answer
                .iter()
                .flat_map(|it| &it.query)
                .map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
            let sent = String::from_iter(sent.map(|it| format!("; it was sent as {it:.400}")));
            Outcome::no_data(check, &format!("the query finds no series{sent}"))
        }
        Some(_) => Outcome { result: Verdict::Pass, value: worst, message: String::new() },
    };
    outcome.with_warning_of(answer).enter(status, time);
    keep_recent(&mut status.recent, status.value.clone().unwrap_or_default());
}

/// To four digits, unless that would hide on which side of its bound it is.
fn beside(value: f64, bound: f64) -> f64 {
    let rounded = format!("{value:.3e}").parse().unwrap_or(value);
    if rounded.partial_cmp(&bound) == value.partial_cmp(&bound) { rounded } else { value }
}
