//! Rendering by the real `helm` program.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use slipway_api::Values;
use tokio::process::Command;
use tokio::sync::Semaphore;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Each run takes about 50 MB.
const RUNS_AT_ONCE: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("cannot run {}: {cause}; put helm on the PATH or name it with --helm", .program.display())]
    CannotRun { program: PathBuf, cause: std::io::Error },
    #[error("the chart does not render: {0}")]
    Template(String),
    #[error("the chart took more than {} s to render; look for a loop that does not end", TIME_LIMIT.as_secs())]
    TooSlow,
    #[error("the chart renders something that is not YAML: {0}")]
    Output(String),
}

/// What templates see as `.Capabilities`.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    pub kubernetes_version: String,
    /// `group/version` and `group/version/Kind`.
    pub api_versions: Vec<String>,
}

pub struct RenderRequest<'a> {
    pub archive: &'a [u8],
    pub name: &'a str,
    pub namespace: &'a str,
    pub values: Option<&'a Values>,
    pub capabilities: &'a Capabilities,
}

pub struct Helm {
    program: PathBuf,
    runs: Semaphore,
}

impl Helm {
    /// Finds the program now, because it later runs with no `PATH` and in another folder.
    pub fn locate(program: &Path) -> Result<Self, RenderError> {
        let on_path = || {
            std::env::split_paths(&std::env::var_os("PATH")?)
                .map(|folder| folder.join(program))
                .find(|path| path.is_file())
        };
        let found = if program.components().count() > 1 { Some(program.to_owned()) } else { on_path() };
        let found = found
            .ok_or(std::io::ErrorKind::NotFound.into())
            .and_then(|path| path.metadata().and_then(|_| std::path::absolute(path)));
        let program = found.map_err(|cause| RenderError::CannotRun { program: program.into(), cause })?;
        Ok(Self { program, runs: Semaphore::new(RUNS_AT_ONCE) })
    }

    pub async fn render(&self, request: &RenderRequest<'_>) -> Result<Vec<Value>, RenderError> {
        let _run = self.runs.acquire().await;
        let cannot_run = |cause| RenderError::CannotRun { program: self.program.clone(), cause };
        let folder = tempfile::tempdir().map_err(cannot_run)?;
        std::fs::write(folder.path().join("chart.tgz"), request.archive).map_err(cannot_run)?;
        std::fs::write(folder.path().join("values.yaml"), values_file(request.values)).map_err(cannot_run)?;
        let capabilities = request.capabilities;
        let mut command = Command::new(&self.program);
        command
            .args(["template", "--skip-tests", "--values=values.yaml"])
            .arg(format!("--namespace={}", request.namespace))
            .arg(format!("--kube-version={}", capabilities.kubernetes_version))
            .args(capabilities.api_versions.iter().map(|version| format!("--api-versions={version}")))
            .args(["--", request.name, "./chart.tgz"])
            .current_dir(&folder)
            .env_clear()
            .env("HOME", folder.path())
            // Most of a run is start-up, and collecting less often saves a fifth of it.
            .env("GOGC", "400")
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = tokio::time::timeout(TIME_LIMIT, command.output())
            .await
            .map_err(|_| RenderError::TooSlow)?
            .map_err(cannot_run)?;
        if !output.status.success() {
            return Err(RenderError::Template(complaint(&String::from_utf8_lossy(&output.stderr))));
        }
        parse(&output.stdout)
    }
}

/// JSON, with the characters escaped that YAML 1.1 would take for line breaks or refuse.
fn values_file(values: Option<&Values>) -> String {
    let json = Value::Object(values.cloned().unwrap_or_default()).to_string();
    let is_special = |character| {
        matches!(
            character,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    json.chars()
        .map(|c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}

/// Helm's error on one line, without its warnings and its advice about its own flags.
fn complaint(stderr: &str) -> String {
    let error = stderr.split_once("Error: ").map_or(stderr, |(_, error)| error);
    let lines =
        error.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("Use --debug"));
    lines.collect::<Vec<_>>().join(" ")
}

pub(crate) fn parse(yaml: &[u8]) -> Result<Vec<Value>, RenderError> {
    let documents: Result<Vec<Value>, _> =
        serde_saphyr::from_slice_multiple_with_options(yaml, crate::yaml::options());
    Ok(documents
        .map_err(|error| RenderError::Output(error.to_string()))?
        .into_iter()
        .filter(|document| !document.is_null())
        .collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn output_is_read_as_yaml_1_1() {
        let documents = parse(
            b"---\n# only a comment\n---\nmode: 0644\nflag: yes\nquoted: \"0644\"\ntwice: 1\ntwice: 2\n",
        )
        .unwrap();
        assert_eq!(documents, [json!({"mode": 420, "flag": true, "quoted": "0644", "twice": 2})]);
    }

    #[test]
    fn values_keep_their_line_separators() {
        let values = json!({"text": "a\u{2028}b\u{85}é"});
        assert_eq!(values_file(values.as_object()), r#"{"text":"a\u2028b\u0085é"}"#);
    }

    #[test]
    fn a_missing_helm_names_the_remedy() {
        let error = Helm::locate(Path::new("no-such-helm")).err().unwrap();
        assert!(error.to_string().ends_with("put helm on the PATH or name it with --helm"), "{error}");
    }
}
