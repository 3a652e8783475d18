//! What the pages have in common. `html!` escapes every string.

use std::collections::HashMap;

use axum::http::StatusCode;
use axum::response::Html;
use maud::{DOCTYPE, Markup, html};
use slipway_plan::Timestamp;
use slipway_plan::present::summary::State;
use url::form_urlencoded::{byte_serialize, parse};

pub type Page = (StatusCode, Html<String>);
pub type Fields = HashMap<String, String>;

pub fn fields(encoded: &str) -> Fields {
    parse(encoded.as_bytes()).into_owned().collect()
}

fn in_path(part: &str) -> String {
    byte_serialize(part.as_bytes()).collect()
}

pub fn address(namespace: &str, name: &str) -> String {
    format!("/applications/{}/{}", in_path(namespace), in_path(name))
}

pub fn cluster_address(name: &str) -> String {
    format!("/clusters/{}", in_path(name))
}

/// The script replaces each element with `data-live` when it changes.
pub fn frame(title: &str, person: Option<&str>, outage: Option<String>, body: &Markup) -> Page {
    let page = html! {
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
                    @if let Some(name) = person {
                        form #person method="post" action="/sign-out" { span.quiet { (name) } " " button.small { "Sign out" } }
                    }
                    p #offline role="status" {}
                    p #outage role="status" data-live { @if let Some(cause) = &outage { "This may be out of date: " (cause) } }
                }
                main { fieldset #controls disabled[outage.is_some()] { (body) } }
            }
        }
    };
    (StatusCode::OK, Html(page.into_string()))
}

pub fn refusal(status: StatusCode, text: &str, back: &str) -> Page {
    let body = html! { section.card { h1 { "That did not work" } p #refusal role="alert" { (text) } a href=(back) { "Go back" } } };
    (status, frame("That did not work", None, None, &body).1)
}

/// For those who may not list every namespace, and so have to name theirs.
pub fn namespace_form(current: Option<&str>) -> Markup {
    html! { form.fields action="/" {
        label { "Namespace" input #namespace name="namespace" value=[current] required; }
        button { "Open" }
    } }
}

/// As people say it, with the exact time at hand.
pub fn ago(time: Option<Timestamp>) -> Markup {
    let Some(time) = time else { return html! { span.quiet { "–" } } };
    let said = in_words(slipway_runtime::now().duration_since(time).as_secs());
    html! { time datetime=(format!("{time:.0}")) title=(time.strftime("%-d %b %Y, %H:%M:%S UTC")) { (said) } }
}

fn in_words(seconds: i64) -> String {
    let (count, unit) = match seconds {
        ..60 => return "just now".into(),
        60..3600 => (seconds / 60, "minute"),
        3600..172_800 => (seconds / 3600, "hour"),
        _ => (seconds / 86_400, "day"),
    };
    format!("{count} {unit}{} ago", if count == 1 { "" } else { "s" })
}

/// A table that may be wider than a phone. It scrolls by itself, also by the keyboard.
pub fn wide(label: &str, table: Markup) -> Markup {
    html! { div.scroll id={ "scroll-" (label.replace(' ', "-")) } tabindex="0" role="region" aria-label=(label) { (table) } }
}

pub fn legend() -> Markup {
    html! { small.keys { "Share of traffic: " span.key.new { "newest Release" } span.key.old { "earlier Releases" } } }
}

pub fn last_seen() -> Markup {
    badge("bad", "last seen")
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
