//! The eight annotations that earlier releases keep a Release's state in. Backups have them, and `slipway-api`
//! reads them, so they are read for good, and written beside the record.

use std::collections::BTreeSet;

use slipway_api::meta::join;
use slipway_api::{Meta, Release, annotation};

use super::clock::Clock;
use super::placement::{Placement, Presence};
use super::record::State;

pub const KEYS: [&str; 8] = [
    annotation::PLACED,
    annotation::RELOCATIONS,
    annotation::WAVES,
    annotation::CLOCK,
    annotation::COMPLETE,
    annotation::CHART_DIGEST,
    annotation::RESUMED,
    annotation::STATEFUL,
];

/// In the order of [`KEYS`].
pub fn texts(state: &State) -> [String; 8] {
    let flag = |is_set: bool| if is_set { "true".into() } else { String::new() };
    [
        join(state.placement.names()),
        relocations(&state.placement),
        waves(&state.placement),
        state.clock.as_ref().map(Clock::encode).unwrap_or_default(),
        flag(state.complete),
        state.digest.clone().unwrap_or_default(),
        state.resumed.map(|revision| revision.to_string()).unwrap_or_default(),
        flag(state.stateful),
    ]
}

/// `new=old` while one is filled to replace another, `new=` after a join, and `=old` once it is replaced.
pub fn relocations(placement: &Placement) -> String {
    join(placement.clusters.iter().flat_map(|(name, it)| match &it.presence {
        Presence::Filling(replaced) if replaced.is_empty() => vec![format!("{name}=")],
        Presence::Filling(replaced) => replaced.iter().map(|old| format!("{name}={old}")).collect(),
        Presence::Replaced => vec![format!("={name}")],
        Presence::Active | Presence::Leaving => Vec::new(),
    }))
}

/// `name=step+step`.
pub fn waves(placement: &Placement) -> String {
    join(placement.clusters.iter().filter_map(|(name, it)| {
        Some(format!("{name}={}", Vec::from_iter(it.waves.as_ref()?.iter().map(i32::to_string)).join("+")))
    }))
}

/// Targets record a placement in the same form.
pub fn placement(
    chosen: &BTreeSet<&str>,
    placed: &BTreeSet<&str>,
    relocations: &str,
    waves: &str,
) -> Placement {
    let presence = |name| if chosen.contains(name) { Presence::Active } else { Presence::Leaving };
    let mut placement = Placement::default();
    let clusters = &mut placement.clusters;
    clusters.extend(placed.union(chosen).map(|name| ((*name).into(), presence(name).into())));
    let mut entries = Vec::from_iter(relocations.split(',').filter_map(|it| it.trim().split_once('=')));
    entries.sort_unstable();
    for (new, old) in entries {
        if let Some(it) = clusters.get_mut(old).filter(|it| !it.presence.is_chosen()) {
            it.presence = if new.is_empty() { Presence::Replaced } else { Presence::Leaving };
        }
        if let Some(it) = clusters.get_mut(new).filter(|it| it.presence.is_chosen()) {
            let mut replaced =
                if let Presence::Filling(known) = &it.presence { known.clone() } else { [].into() };
            replaced.extend((!old.is_empty()).then(|| old.into()));
            it.presence = Presence::Filling(replaced);
        }
    }
    let waves = Vec::from_iter(waves.split(',').filter_map(|it| it.trim().split_once('=')));
    for name in chosen {
        // A replacement is in the waves of what it replaces, which was written down a moment later.
        let of = |name: &str| waves.iter().find(|it| it.0 == name);
        let found = of(name).or_else(|| placement.replaced_by(name).find_map(of));
        let steps = found.map(|(_, steps)| steps.split('+').flat_map(str::parse).collect());
        placement.clusters.entry((*name).into()).or_default().waves = steps;
    }
    placement
}

/// `known` supplies what the annotations do not say.
pub fn convert(release: &Release, known: State) -> State {
    let text = |key| release.annotation(key).unwrap_or_default();
    let (asked, placed) = (release.chosen_clusters(), release.placed_clusters());
    // A list that names a new cluster has yet to be obeyed.
    let chosen = if asked.is_empty() || !asked.is_subset(&placed) { &placed } else { &asked };
    let is_as_known = texts(&known)[..3].iter().eq(KEYS[..3].iter().map(|key| text(key)));
    let mut placement = match is_as_known {
        true => known.placement.clone(),
        false => Placement {
            epoch: if known.placement.epoch > 0 { known.placement.epoch.saturating_add(1) } else { 0 },
            ..placement(chosen, &placed, text(annotation::RELOCATIONS), text(annotation::WAVES))
        },
    };
    for (name, state) in &mut placement.clusters {
        state.won = known.placement.clusters.get(name).is_some_and(|it| it.won);
    }
    State {
        placement,
        complete: release.is_complete(),
        stateful: release.annotation(annotation::STATEFUL).is_some(),
        digest: release.annotation(annotation::CHART_DIGEST).map(Into::into),
        resumed: release.annotation_count(annotation::RESUMED).and_then(|it| it.try_into().ok()),
        clock: release.annotation(annotation::CLOCK).map(Clock::decode),
        ..known
    }
}
