//! HTTP chart repositories, with indexes cached in memory and archives on disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{HistogramVec, IntCounterVec, register_histogram_vec, register_int_counter_vec};
use sha2::{Digest, Sha256};
use slipway_api::Chart;
use url::Url;

use crate::index::{Entry, Index};

const INDEX_LIFETIME: Duration = Duration::from_secs(10);
const MAX_INDEX_BYTES: usize = 128 << 20;
const MAX_ARCHIVE_BYTES: usize = 32 << 20;

static DOWNLOADS: LazyLock<(IntCounterVec, HistogramVec)> = LazyLock::new(|| {
    let labels = ["code", "method"];
    let count = register_int_counter_vec!(
        "shipper_instrumented_client_requests_total",
        "Requests to chart repositories.",
        &labels
    );
    let latency = register_histogram_vec!(
        "shipper_instrumented_client_latency_seconds",
        "Time until a chart repository answers.",
        &labels
    );
    (count.expect("a constant, unique metric"), latency.expect("a constant, unique metric"))
});

#[derive(Clone, Debug, thiserror::Error)]
pub enum FetchError {
    #[error("{0}")]
    BadSpec(String),
    #[error("cannot read the repository's index: {0}")]
    NoIndex(String),
    #[error("{0}")]
    NotFound(String),
    #[error("cannot download the chart: {0}")]
    Download(String),
    #[error(
        "the chart's archive has the digest {found}, but this Release was made for {pinned}; publish the change under a new version"
    )]
    Changed { pinned: String, found: String },
    #[error("cannot keep the chart in {}: {cause}; give --cachedir a writable folder", .path.display())]
    Cache { path: PathBuf, cause: String },
}

impl FetchError {
    /// The reason for a Release's `Scheduled` condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::BadSpec(_) => "BrokenChartSpec",
            Self::NoIndex(_) => "NoCachedChartRepoIndex",
            Self::NotFound(_) | Self::Download(_) | Self::Changed { .. } => "ChartFetchFailure",
            Self::Cache { .. } => "ChartRepoInternal",
        }
    }
}

pub struct Archive {
    pub bytes: Vec<u8>,
    /// `sha256:` and the hex digits.
    pub digest: String,
}

impl Archive {
    fn new(bytes: Vec<u8>) -> Self {
        Self { digest: format!("sha256:{}", hex::encode(Sha256::digest(&bytes))), bytes }
    }
}

#[derive(Default)]
struct CachedIndex {
    last_good: Option<Index>,
    /// When the last fetch ended.
    fetched: Option<Instant>,
    failure: Option<String>,
}

pub struct Repositories {
    http: reqwest::Client,
    folder: PathBuf,
    /// Each is locked for the length of a fetch, so that all who wait for one share it.
    indexes: Mutex<HashMap<Url, Arc<tokio::sync::Mutex<CachedIndex>>>>,
}

impl Repositories {
    pub fn new(folder: PathBuf) -> Result<Self, reqwest::Error> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("slipway/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(120));
        Ok(Self { http: http.build()?, folder, indexes: Mutex::default() })
    }

    /// The highest version that matches the chart's.
    pub async fn resolve(&self, chart: &Chart) -> Result<String, FetchError> {
        Ok(self.entry(chart).await?.version().to_owned())
    }

    /// The digest of the archive that the repository serves now, or else of the last one that it did.
    pub async fn digest(&self, chart: &Chart) -> Result<String, FetchError> {
        match self.download(chart).await {
            Ok(archive) => Ok(archive.digest),
            Err(error) => self.cached(chart).await.map(|archive| archive.digest).ok_or(error),
        }
    }

    pub async fn archive(&self, chart: &Chart, pinned: Option<&str>) -> Result<Archive, FetchError> {
        if let Some(archive) =
            self.cached(chart).await.filter(|archive| pinned.is_none_or(|pinned| pinned == archive.digest))
        {
            return Ok(archive);
        }
        let archive = self.download(chart).await?;
        match pinned {
            Some(pinned) if pinned != archive.digest => {
                Err(FetchError::Changed { pinned: pinned.into(), found: archive.digest })
            }
            _ => Ok(archive),
        }
    }

    /// Named by a hash, so that no text of a user's becomes part of a path.
    fn path(&self, chart: &Chart) -> PathBuf {
        let key = Sha256::digest([&*chart.repo_url, &chart.name, &chart.version].join("\0"));
        self.folder.join(format!("{}.tgz", hex::encode(key)))
    }

    async fn cached(&self, chart: &Chart) -> Option<Archive> {
        tokio::fs::read(self.path(chart)).await.ok().map(Archive::new)
    }

    async fn download(&self, chart: &Chart) -> Result<Archive, FetchError> {
        let entry = self.entry(chart).await?;
        let url = entry.url().and_then(|url| base_url(chart).ok()?.join(url).ok());
        let url = url.ok_or_else(|| {
            FetchError::NotFound(format!(
                "the index gives no usable URL for {} {}",
                chart.name,
                entry.version()
            ))
        })?;
        let bytes = self.get(url, MAX_ARCHIVE_BYTES).await.map_err(FetchError::Download)?;
        let path = self.path(chart);
        store(&self.folder, &path, &bytes)
            .map_err(|error| FetchError::Cache { path, cause: error.to_string() })?;
        Ok(Archive::new(bytes))
    }

    async fn entry(&self, chart: &Chart) -> Result<Entry, FetchError> {
        let asked = Instant::now();
        let base = base_url(chart)?;
        let slot = self.indexes.lock().entry(base.clone()).or_default().clone();
        let mut cached = slot.lock().await;
        let is_fresh = cached.fetched.is_some_and(|at| at.elapsed() < INDEX_LIFETIME);
        if cached.fetched < Some(asked) && !(is_fresh && cached.find(chart, &base).is_ok()) {
            let outcome = self.fetch_index(&base).await;
            cached.fetched = Some(Instant::now());
            cached.failure = outcome.as_ref().err().cloned();
            // A repository that is suddenly empty is more likely broken than emptied.
            if let Some(index) = outcome.ok().filter(|index| !index.is_empty() || cached.last_good.is_none())
            {
                cached.last_good = Some(index);
            }
        }
        cached.find(chart, &base)
    }

    async fn fetch_index(&self, base: &Url) -> Result<Index, String> {
        let url = base.join("index.yaml").map_err(|error| error.to_string())?;
        let bytes = self.get(url.clone(), MAX_INDEX_BYTES).await?;
        let parsed = tokio::task::spawn_blocking(move || Index::parse(&bytes))
            .await
            .map_err(|error| error.to_string())?;
        parsed.map_err(|error| format!("{} is not a chart index: {error}", shown(&url)))
    }

    async fn get(&self, url: Url, limit: usize) -> Result<Vec<u8>, String> {
        let place = shown(&url);
        let failed = |error: reqwest::Error| format!("{place}: {}", root_cause(&error.without_url()));
        let started = Instant::now();
        let response = self.http.get(url).send().await;
        let status = response.as_ref().ok().map(reqwest::Response::status);
        let labels = [status.as_ref().map_or("error", |status| status.as_str()), "get"];
        DOWNLOADS.0.with_label_values(&labels).inc();
        DOWNLOADS.1.with_label_values(&labels).observe(started.elapsed().as_secs_f64());

        let mut response = response.map_err(failed)?;
        if !response.status().is_success() {
            return Err(format!("{place} answered {}", response.status()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > limit {
                return Err(format!("{place} is larger than the limit of {} MiB", limit >> 20));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

impl CachedIndex {
    fn find(&self, chart: &Chart, base: &Url) -> Result<Entry, FetchError> {
        let index = self
            .last_good
            .as_ref()
            .ok_or_else(|| FetchError::NoIndex(self.failure.clone().unwrap_or_default()))?;
        let Chart { name, version, .. } = chart;
        let found = index
            .find(name, version)
            .map_err(|error| FetchError::BadSpec(format!("chart.version {error}")))?;
        found.cloned().ok_or_else(|| {
            let some: Vec<_> = index.versions(name).take(5).map(Entry::version).collect();
            let mut message = match some[..] {
                [] => format!(
                    "the repository {} has no chart {name:?}; publish it or correct chart.name",
                    shown(base)
                ),
                _ => format!(
                    "no version of the chart {name:?} in {} matches {version:?}; it has {}",
                    shown(base),
                    some.join(", ")
                ),
            };
            message.extend(
                self.failure
                    .as_ref()
                    .map(|failure| format!(" (by an older index, as the last fetch failed: {failure})")),
            );
            FetchError::NotFound(message)
        })
    }
}

/// The repository's URL as a folder, which relative URLs are joined to.
fn base_url(chart: &Chart) -> Result<Url, FetchError> {
    let mut url =
        Url::parse(&chart.repo_url).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(
            || FetchError::BadSpec("chart.repoUrl must be a URL that starts with http:// or https://".into()),
        )?;
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

/// A URL without the parts that may hold a credential.
fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Writes beside the file and renames, so that no reader sees half an archive.
fn store(folder: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    std::fs::write(&file, bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
