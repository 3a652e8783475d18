//! The indexes of HTTP repositories. Each text is parsed once, however often and by whom it is fetched.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::{ETAG, IF_NONE_MATCH};
use slipway_api::Chart;
use url::Url;

use super::FetchError;
use super::http::{Session, join, shown};
use super::room::GAVE_WAY;
use crate::archive::digest;
use crate::index::{Entry, Index, MAX_VERSIONS, OVER_THE_LIMIT};

const LIFETIME: Duration = Duration::from_secs(10);
/// Finding that out takes room from other downloads, so it is not tried again sooner.
const STAYS_TOO_LARGE: Duration = Duration::from_secs(60);
const MAX_BYTES: usize = 128 << 20;

/// By the fingerprint of the credentials that fetched it.
type Copies = HashMap<String, CachedIndex>;

#[derive(Default)]
pub struct Indexes {
    by_url: Mutex<HashMap<Url, Slot>>,
}

#[derive(Default)]
struct Slot {
    /// Locked for the length of a fetch, so that all who wait for one share it.
    copies: Arc<tokio::sync::Mutex<Copies>>,
    /// In versions.
    weight: usize,
}

#[derive(Clone)]
pub(super) struct Parsed {
    pub index: Arc<Index>,
    digest: String,
    etag: Option<String>,
}

#[derive(Default)]
struct CachedIndex {
    last_good: Option<Parsed>,
    /// When the last fetch ended.
    fetched: Option<Instant>,
    failure: Option<String>,
}

impl Indexes {
    pub async fn entry(&self, session: &Session, base: &Url, chart: &Chart) -> Result<Entry, FetchError> {
        let asked = Instant::now();
        let slot = self.by_url.lock().entry(base.clone()).or_default().copies.clone();
        let mut copies = slot.lock().await;
        let known: Vec<_> = copies.values().filter_map(|cached| cached.last_good.clone()).collect();
        let cached = copies.entry(session.fingerprint().into()).or_default();
        let is_younger = |age| cached.fetched.is_some_and(|at| at.elapsed() < age);
        let is_too_large =
            cached.failure.as_ref().is_some_and(|it| it.contains(OVER_THE_LIMIT) || it.contains(GAVE_WAY));
        let stands = (is_younger(LIFETIME) && cached.find(chart, base).is_ok())
            || (is_too_large && is_younger(STAYS_TOO_LARGE));
        if cached.fetched < Some(asked) && !stands {
            let outcome = fetch(session, base, cached.last_good.as_ref(), &known).await;
            cached.fetched = Some(Instant::now());
            cached.failure = outcome.as_ref().err().cloned();
            // A repository that is suddenly empty is more likely broken than emptied.
            let is_better = |parsed: &Parsed| !parsed.index.is_empty() || cached.last_good.is_none();
            if let Some(parsed) = outcome.ok().filter(is_better) {
                cached.last_good = Some(parsed);
            }
        }
        let found = cached.find(chart, base);
        self.make_room(base, &copies);
        found
    }

    /// All together hold no more than one may. The largest go first, and are fetched again when they are needed.
    fn make_room(&self, base: &Url, copies: &Copies) {
        let parsed = copies.values().filter_map(|it| it.last_good.as_ref());
        let distinct = HashMap::<_, _>::from_iter(parsed.map(|it| (&it.digest, it.index.weight())));
        let mut slots = self.by_url.lock();
        slots
            .entry(base.clone())
            .and_modify(|it| it.weight = distinct.values().sum::<usize>() + copies.len());
        while slots.values().map(|it| it.weight).sum::<usize>() > MAX_VERSIONS {
            let largest = slots.iter().max_by_key(|it| it.1.weight).map(|it| it.0.clone());
            slots.retain(|url, _| Some(url) != largest.as_ref());
        }
    }

    #[cfg(test)]
    pub(super) async fn held(&self, base: &Url) -> Vec<Parsed> {
        let slot = self.by_url.lock()[base].copies.clone();
        slot.lock().await.values().filter_map(|cached| cached.last_good.clone()).collect()
    }
}

async fn fetch(
    session: &Session,
    base: &Url,
    last: Option<&Parsed>,
    known: &[Parsed],
) -> Result<Parsed, String> {
    let url = join(base, "index.yaml").ok_or("its URL cannot have a path")?;
    let condition = last.and_then(|last| Some((IF_NONE_MATCH, last.etag.clone()?)));
    let answer = session.get(url.clone(), condition.as_slice(), MAX_BYTES).await?;
    if let Some(last) = last.filter(|_| answer.status == StatusCode::NOT_MODIFIED) {
        return Ok(last.clone());
    }
    let (etag, known) = (answer.header(ETAG).map(String::from), known.to_vec());
    let body = answer.into_body()?;
    let parse = move || {
        // The whole of it, so that it keeps its room until it is parsed.
        let body = body;
        let digest = digest(&body.bytes);
        let index = match known.into_iter().find(|parsed| parsed.digest == digest) {
            Some(same) => same.index,
            None => Arc::new(Index::parse(&body.bytes)?),
        };
        Ok(Parsed { index, digest, etag })
    };
    let parsed: Result<_, String> =
        tokio::task::spawn_blocking(parse).await.map_err(|error| error.to_string())?;
    parsed.map_err(|error| format!("{} is not a chart index: {error}", shown(&url)))
}

impl CachedIndex {
    fn find(&self, chart: &Chart, base: &Url) -> Result<Entry, FetchError> {
        let index = self
            .last_good
            .as_ref()
            .map(|parsed| &parsed.index)
            .ok_or_else(|| FetchError::NoIndex(self.failure.clone().unwrap_or_default()))?;
        let Chart { name, version, .. } = chart;
        let found = index
            .find(name, version)
            .map_err(|error| FetchError::BadSpec(format!("chart.version {error}")))?;
        found.cloned().ok_or_else(|| {
            let mut message = index.explain_miss(&shown(base), name, version);
            message.extend(
                self.failure
                    .as_ref()
                    .map(|failure| format!(" (by an older index, as the last fetch failed: {failure})")),
            );
            FetchError::NotFound(message)
        })
    }
}
