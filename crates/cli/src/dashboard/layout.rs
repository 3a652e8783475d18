//! What the pages have in common. `html!` escapes every string.

use maud::{DOCTYPE, Markup, html};
use slipway_plan::present::summary::State;
use url::form_urlencoded::byte_serialize;

pub fn address(namespace: &str, name: &str) -> String {
    let [namespace, name] = [namespace, name].map(|part| String::from_iter(byte_serialize(part.as_bytes())));
    format!("/applications/{namespace}/{name}")
}

/// The script replaces each element with `data-live` when it changes.
pub fn page(title: &str, outage: Option<&str>, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Slipway" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/style.css";
                script type="module" src="/live.js" {}
            }
            body {
                header.top {
                    a #home href="/" { "Slipway" }
                    p #offline role="status" hidden { "The dashboard does not answer, so this is out of date." }
                    p #outage role="status" data-live { @if let Some(cause) = outage { "This may be out of date: " (cause) } }
                }
                main { (body) }
            }
        }
    }
}

pub fn notice(text: &str, back: &str) -> Markup {
    html! { section.card { p role="alert" { (text) } a href=(back) { "Go back" } } }
}

pub fn tone(state: State) -> &'static str {
    match state {
        State::Stalled | State::Aborted => "bad",
        State::Blocked | State::Waiting => "held",
        State::Progressing => "busy",
        State::Complete => "good",
    }
}

pub fn badge(tone: &str, text: &str) -> Markup {
    html! { span.badge.(tone) { (text) } }
}

pub fn state(state: State) -> Markup {
    badge(tone(state), &format!("{state:?}"))
}

/// Shares of 100, side by side: the newest Release's first.
pub fn bar(shares: impl IntoIterator<Item = i32>) -> Markup {
    let parts = shares.into_iter().scan(0, |end, share| Some((std::mem::replace(end, *end + share), share)));
    html! {
        svg.bar viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" {
            @for (age, (start, share)) in parts.enumerate() {
                rect.(if age == 0 { "new" } else { "old" }) x=(start) width=(share) height="1" {}
            }
        }
    }
}
