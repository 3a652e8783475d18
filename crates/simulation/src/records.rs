//! What a Release's record says of its clusters. The judge checks each change of that before it relies on it.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::Value;
use slipway_api::{Meta, Release, annotation};

use crate::event::CLUSTERS;

/// By cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Placement {
    pub is_chosen: [bool; 3],
    pub is_won: [bool; 3],
    pub lags: [Option<Lag>; 3],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lag {
    Skipped,
    /// Holds its own step.
    CatchingUp(i32),
    WentBack,
}

/// By the annotation's text, since each is read many times.
#[derive(Default)]
pub struct Records(RefCell<HashMap<String, Option<Placement>>>);

impl Records {
    pub fn of(&self, release: &Release) -> Placement {
        let text = release.annotation(annotation::STATE).unwrap_or_default();
        let known = self.0.borrow().get(text).copied();
        let recorded =
            known.unwrap_or_else(|| *self.0.borrow_mut().entry(text.into()).or_insert(parse(text)));
        recorded.unwrap_or_else(|| {
            let (listed, placed) = (release.chosen_clusters(), release.placed_clusters());
            let chosen = if listed.is_empty() || !listed.is_subset(&placed) { placed } else { listed };
            // Damage to the record takes no win away.
            let whole = text.rfind('}').and_then(|end| parse(&text[..=end])).unwrap_or_default();
            Placement { is_chosen: CLUSTERS.map(|name| chosen.contains(name)), ..whole }
        })
    }
}

fn parse(text: &str) -> Option<Placement> {
    let record: Value = serde_json::from_str(text).ok()?;
    let states = CLUSTERS.map(|name| &record["placement"]["clusters"][name]);
    Some(Placement {
        is_chosen: states.map(|it| it.is_object() && !it["presence"].is_string()),
        is_won: states.map(|it| it["won"] == true),
        lags: CLUSTERS.map(|name| match &record["behind"][name] {
            Value::Null => None,
            Value::String(_) => Some(Lag::Skipped),
            lag => Some(
                lag["catchingUp"]["step"]
                    .as_i64()
                    .and_then(|it| it.try_into().ok())
                    .map_or(Lag::WentBack, Lag::CatchingUp),
            ),
        }),
    })
}
