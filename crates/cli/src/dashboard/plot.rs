//! A check's last values in one cluster, against its bounds.

use maud::{Markup, html};
use slipway_api::{CheckStatus, Verdict};
use slipway_plan::present::summary::Summary;

use super::layout;

const SIZE: (f64, f64) = (240.0, 64.0);
const MARGIN: f64 = 5.0;

fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    rounded.to_string()
}

pub fn figure(summary: &Summary, status: &CheckStatus) -> Markup {
    let step = usize::try_from(status.step).ok().and_then(|index| summary.steps.get(index));
    let check = step.and_then(|step| step.checks.iter().find(|it| it.name == status.name));
    let (min, max) = check.map_or((None, None), |it| (it.min, it.max));
    let values = status
        .recent
        .iter()
        .enumerate()
        .filter_map(|(index, text)| Some((index, text.parse::<f64>().ok().filter(|it| it.is_finite())?)));
    let range = values.clone().map(|(_, value)| value).chain(min).chain(max);
    let (low, high) = range
        .fold((0.0, f64::MIN_POSITIVE), |(low, high): (f64, f64), value| (low.min(value), high.max(value)));
    let x = |index: usize| {
        MARGIN + (SIZE.0 - 2.0 * MARGIN) * index as f64 / (status.recent.len().max(2) - 1) as f64
    };
    let y = |value: f64| SIZE.1 - MARGIN - (SIZE.1 - 2.0 * MARGIN) * (value - low) / (high - low);
    let points =
        Vec::from_iter(values.clone().map(|(index, value)| format!("{:.1},{:.1}", x(index), y(value))));
    let (tone, word) = match status.result {
        Verdict::Pass => ("good", "Pass"),
        Verdict::Fail => ("bad", "Fail"),
        Verdict::Wait => ("held", "No data"),
    };
    let latest = status.value.as_ref().and_then(|it| it.parse().ok()).map(short).unwrap_or_default();
    html! {
        figure {
            figcaption { b { (status.name) } span.quiet { (status.cluster) } (layout::badge(tone, word)) b.value { (latest) } }
            svg.plot viewBox=(format!("0 0 {} {}", SIZE.0, SIZE.1)) role="img" aria-label={ "The last values: " (status.recent.join(", ")) } {
                @for bound in min.into_iter().chain(max) { line x2=(SIZE.0) y1=(y(bound)) y2=(y(bound)) {} }
                polyline points=(points.join(" ")) {}
                @for (index, value) in values {
                    circle.out[max.is_some_and(|max| value > max) || min.is_some_and(|min| value < min)] cx=(x(index)) cy=(y(value)) r="2" {}
                }
            }
            small { @if let Some(min) = min { "at least " (min) " " } @if let Some(max) = max { "at most " (max) } @if status.value.is_none() { " · " (status.message) } }
        }
    }
}
