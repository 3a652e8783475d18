//! Reads what `helm` prints, and what it has stored.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;
use serde_saphyr::granit_parser::{Event, Parser};
use slipway_api::rendered::Rendered;
use slipway_api::{Meta, Values, annotation};
use tokio::sync::Semaphore;

use super::RenderError;
use crate::yaml;

pub const MAX_BYTES: u64 = 16 << 20;
/// However small, a map takes 700 bytes once it is read.
pub const MAX_MAPS: usize = 100_000;
pub const MAX_VALUES: usize = 1_000_000;
/// What is stored has to be read again, and JSON is read to a depth of 128.
const MAX_DEPTH: usize = 120;
const SHORT_BYTES: usize = 128 << 10;
const SOURCE: &str = "---\n# Source: ";

/// What a chart renders.
#[derive(Clone, Debug, Default)]
pub struct Documents {
    pub templates: Vec<Value>,
    /// From the folders `crds`, which Helm installs first and never changes.
    pub crds: Vec<Value>,
    /// What only `helm test` makes.
    pub tests: Vec<Value>,
}

impl Documents {
    pub(super) fn read(output: &[u8]) -> Result<Self, RenderError> {
        let text = counted(output)?;
        let mut sources = text.match_indices(SOURCE).map(|(start, _)| start);
        let first_template = sources.find(|start| !is_in_crds(&text[start + SOURCE.len()..]));
        let (crds, templates) = text.split_at(first_template.unwrap_or(text.len()));
        Ok(Self::sorted(parse(crds)?, parse(templates)?))
    }

    pub(crate) fn sorted(crds: Vec<Value>, others: Vec<Value>) -> Self {
        let is_test =
            |it: &Value| ["test", "test-success"].iter().any(|event| it.lists(annotation::HELM_HOOK, event));
        let (tests, templates) = others.into_iter().partition(is_test);
        Self { templates, crds, tests }
    }

    /// A test that lists other events is a hook for those. If that is there from the start, a run of the tests must not replace it.
    pub(crate) fn find_hooks_among_tests(&mut self) {
        let is_hook = |it: &Value| {
            let mut events = it.annotation(annotation::HELM_HOOK).unwrap_or_default().split(',');
            events.any(|event| ["pre-", "post-"].iter().any(|it| event.trim().to_lowercase().starts_with(it)))
        };
        let lasts = |it: &Value| {
            ["pre-install", "pre-upgrade"].iter().all(|event| it.lists(annotation::HELM_HOOK, event))
                && !it.is_task()
                && !it.lists("helm.sh/hook-delete-policy", "hook-succeeded")
        };
        self.templates.extend(self.tests.iter().filter(|it| is_hook(it)).cloned());
        self.tests.retain(|it| !lasts(it));
    }
}

/// A long text is read off the runtime's threads, and one at a time.
pub(super) async fn read_apart<T: Send + 'static>(
    text: Vec<u8>,
    read: fn(&[u8]) -> Result<T, RenderError>,
) -> Result<T, RenderError> {
    static LONG: Semaphore = Semaphore::const_new(1);
    if text.len() <= SHORT_BYTES {
        return read(&text);
    }
    let _place = LONG.acquire().await;
    let read = tokio::task::spawn_blocking(move || read(&text)).await;
    read.unwrap_or_else(|error| Err(RenderError::Output(error.to_string())))
}

/// The documents of any YAML, within the limits of a render.
pub(crate) async fn objects_apart(text: Vec<u8>) -> Result<Vec<Value>, RenderError> {
    read_apart(text, |bytes| parse(counted(bytes)?)).await
}

fn counted(output: &[u8]) -> Result<&str, RenderError> {
    let text = std::str::from_utf8(output).map_err(|error| RenderError::Output(error.to_string()))?;
    refuse_too_many(text).map(|()| text)
}

/// The path is like `shop/charts/db/crds/a.yaml`.
fn is_in_crds(path: &str) -> bool {
    let mut folders = path.split('/').skip(1).step_by(2);
    folders.find(|folder| *folder != "charts") == Some("crds")
}

/// Counts first, since that takes no memory.
fn refuse_too_many(text: &str) -> Result<(), RenderError> {
    let (mut maps, mut values) = (0, 0);
    for (event, _) in Parser::new_from_str(text).map_while(Result::ok) {
        maps += usize::from(matches!(event, Event::MappingStart(..)));
        values += usize::from(event.is_node());
        if maps > MAX_MAPS || values > MAX_VALUES {
            return Err(RenderError::TooMany);
        }
    }
    Ok(())
}

pub(crate) fn parse(text: &str) -> Result<Vec<Value>, RenderError> {
    parse_with(yaml::options(), text)
}

/// As Kustomize reads an object: `yes` is a word.
pub(crate) fn parse_as_kustomize(text: &str) -> Result<Vec<Value>, RenderError> {
    let mut options = yaml::options();
    options.strict_booleans = true;
    parse_with(options, counted(text.as_bytes())?)
}

fn parse_with(mut options: serde_saphyr::Options, text: &str) -> Result<Vec<Value>, RenderError> {
    // In a map the last wins all the same, and the parser need not hold the document.
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    options.alias_limits.max_total_replayed_events = MAX_MAPS;
    options.budget.iter_mut().for_each(|budget| budget.max_depth = MAX_DEPTH);
    let documents: Vec<Value> =
        serde_saphyr::from_str_multiple_with_options(&yaml::with_texts_quoted(text), options)
            .map_err(|error| RenderError::Output(error.to_string()))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// A release that Helm itself made.
pub struct HelmRelease {
    /// As in its `Chart.yaml`.
    pub chart: String,
    pub version: String,
    /// Those that the user gave.
    pub values: Values,
    pub objects: Vec<Value>,
}

fn is_deployed(record: &Secret) -> bool {
    Meta::label(record, "status") == Some("deployed")
}

fn revision(record: &Secret) -> Option<u64> {
    Meta::label(record, "version")?.parse().ok()
}

impl HelmRelease {
    /// The label selector for the Secrets in which Helm may have recorded what runs.
    pub fn selector(name: &str) -> String {
        format!("owner=helm,name={name},status in (deployed,failed,pending-upgrade,pending-rollback)")
    }

    /// Of the newest among those Secrets that is deployed, or else of the newest.
    pub fn latest(records: &[Secret]) -> Result<Option<Self>, String> {
        let rank = |it: &&Secret| (is_deployed(it), revision(it));
        let read = |record: &Secret| {
            let bytes =
                record.data.as_ref().and_then(|data| data.get("release")).map_or(&[][..], |bytes| &bytes.0);
            let name = Meta::name(record);
            Self::read(bytes).map_err(|cause| {
                format!("Helm's Secret {name} cannot be read: {cause}; mend it with `helm rollback`")
            })
        };
        records.iter().max_by_key(rank).map(read).transpose()
    }

    /// Some objects may then have the form of that revision, and others that of an earlier one.
    pub fn has_an_unfinished_upgrade(records: &[Secret]) -> bool {
        records.len() > 1 && records.iter().max_by_key(|it| revision(it)).is_some_and(|it| !is_deployed(it))
    }

    fn read(record: &[u8]) -> Result<Self, Box<dyn std::error::Error>> {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Stored {
            manifest: String,
            config: Option<Values>,
            chart: StoredChart,
        }
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct StoredChart {
            metadata: Value,
        }
        let mut json = Vec::new();
        GzDecoder::new(&STANDARD.decode(record)?[..]).take(4 * MAX_BYTES).read_to_end(&mut json)?;
        let Stored { manifest, config, chart } = serde_json::from_slice(&json)?;
        let [chart, version] =
            ["name", "version"].map(|key| chart.metadata[key].as_str().unwrap_or_default().into());
        Ok(Self {
            chart,
            version,
            values: config.unwrap_or_default(),
            objects: parse(counted(manifest.as_bytes())?)?,
        })
    }
}

/// Helm's error on one line, without its warnings and its advice about its own flags.
pub(crate) fn complaint(stderr: &str) -> String {
    let error = stderr.split_once("Error: ").map_or(stderr, |(_, error)| error);
    let lines =
        error.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("Use --debug"));
    lines.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_are_read_as_helm_reads_them() {
        for (written, read) in [
            ("0644", json!(420)),
            ("\"0644\"", json!("0644")),
            ("[yes, Off, TRUE, Null]", json!([true, false, true, null])),
            ("[yEs, oN, tRUE, nULL]", json!(["yEs", "oN", "tRUE", "nULL"])),
            (
                "[é, 1234e567, &a 12e3456, *a, inf, NaN]",
                json!(["é", "1234e567", "12e3456", "12e3456", "inf", "NaN"]),
            ),
            ("{twice: 1, twice: 2}", json!({"twice": 2})),
            ("{a: 1, <<: {a: 2, b: 2}}", json!({"a": 1, "b": 2})),
        ] {
            let documents = parse(&format!("---\n# only a comment\n---\nkey: {written}\n"));
            assert_eq!(documents.unwrap(), [json!({"key": read})], "{written}");
        }
    }

    #[test]
    fn the_folders_for_definitions_are_told_from_templates() {
        let paths = [
            "a/crds/b.yaml",
            "a/charts/crds/crds/b.yaml",
            "a/charts/crds/templates/b.yaml",
            "a/templates/crds/b.yaml",
        ];
        let output = String::from_iter(paths.map(|path| format!("{SOURCE}{path}\n{path}\n---\nsecond\n")));
        let Documents { templates, crds, .. } = Documents::read(output.as_bytes()).unwrap();
        assert_eq!(crds, [paths[0], "second", paths[1], "second"]);
        assert_eq!(templates, [paths[2], "second", paths[3], "second"]);
    }

    #[test]
    fn a_test_that_lists_another_event_is_a_hook_too() {
        for (kind, events, policy, expected) in [
            ("Pod", "test", "", (0, 1)),
            ("Pod", "post-install, test", "", (1, 1)),
            ("Secret", "test,post-upgrade", "", (1, 1)),
            ("Secret", "test,pre-install,pre-upgrade", "", (1, 0)),
            ("Secret", "test,pre-install,pre-upgrade", "hook-succeeded", (1, 1)),
        ] {
            let annotations = json!({annotation::HELM_HOOK: events, "helm.sh/hook-delete-policy": policy});
            let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"annotations": annotations}});
            let mut documents = Documents::sorted(Vec::new(), vec![object]);
            documents.find_hooks_among_tests();
            assert_eq!((documents.templates.len(), documents.tests.len()), expected, "{kind} for {events}");
        }
    }

    #[test]
    fn too_many_maps_or_values_are_refused() {
        for (item, count) in [("{},", MAX_MAPS + 1), ("1,", MAX_VALUES)] {
            let refusal = Documents::read(format!("- [{}]", item.repeat(count)).as_bytes()).unwrap_err();
            assert!(refusal.to_string().contains("limit of 100000 maps or 1000000 values"), "{refusal}");
        }
    }
}
