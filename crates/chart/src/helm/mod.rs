//! Rendering by the real `helm` program.

pub(crate) mod output;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use slipway_api::Values;
use tokio::process::Command;
use tokio::sync::{OnceCell, Semaphore};

use self::output::{Documents, MAX_BYTES, MAX_MAPS, MAX_VALUES, read_apart};
use crate::program::{Limits, PATIENCE, Program};
use crate::yaml;

/// Most charts need less. One that needs more is rendered again under the full limits, one at a time.
const SMALL: Limits = Limits { cpu: Duration::from_secs(3), memory_mib: 256 };
const SMALL_RUNS_AT_ONCE: usize = 3;

#[derive(Clone, Copy)]
pub struct Occasion {
    pub is_upgrade: bool,
    /// Whether the folder `crds` counts.
    pub with_crds: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("cannot run {}: {cause}; put {name} on the PATH or name it with --{name}", .program.display())]
    CannotRun { name: &'static str, program: PathBuf, cause: std::io::Error },
    #[error("the chart does not render: {0}")]
    Template(String),
    #[error(
        "the chart takes too long to render; look for a loop that does not end, or raise the agent's --render-cpu"
    )]
    TooSlow,
    #[error(
        "the chart takes too much memory to render; look for a value that keeps growing, or raise the agent's --render-memory"
    )]
    TooHungry,
    #[error("the chart renders more than the limit of {} MiB; make it smaller", MAX_BYTES >> 20)]
    TooLong,
    #[error(
        "the chart renders more than the limit of {MAX_MAPS} maps or {MAX_VALUES} values; make it smaller"
    )]
    TooMany,
    #[error(
        "{0} has not finished in {PATIENCE:?}, though within its CPU time; if this lasts, give the agent more CPU"
    )]
    Starved(&'static str),
    #[error("the chart renders something that is not YAML: {0}")]
    Output(String),
    #[error("cannot apply `patches`: {0}")]
    Patch(String),
}

/// Where `.Capabilities` and `lookup` come from.
#[derive(Clone, Copy)]
pub enum Cluster<'a> {
    /// The URL of an API server.
    At(&'a str),
    /// A version of Kubernetes. Helm assumes every API that it knows, and finds no object.
    Like(&'a str),
}

pub struct RenderRequest<'a> {
    pub archive: &'a [u8],
    pub name: &'a str,
    pub namespace: &'a str,
    pub values: &'a Values,
    pub cluster: Cluster<'a>,
}

pub struct Helm {
    program: Program,
    is_helm_3: OnceCell<bool>,
    limits: Limits,
    small_runs: Semaphore,
    large_runs: Semaphore,
}

impl Helm {
    pub fn locate(program: &Path) -> Result<Self, RenderError> {
        let [small_runs, large_runs] = [SMALL_RUNS_AT_ONCE, 1].map(Semaphore::new);
        Ok(Self {
            program: Program::locate("helm", program)?,
            is_helm_3: OnceCell::new(),
            limits: Limits::default(),
            small_runs,
            large_runs,
        })
    }

    pub fn within(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    pub async fn render(
        &self,
        request: &RenderRequest<'_>,
        occasion: Occasion,
    ) -> Result<Documents, RenderError> {
        let Limits { cpu, memory_mib } = self.limits;
        let small = Limits { cpu: cpu.min(SMALL.cpu), memory_mib: memory_mib.min(SMALL.memory_mib) };
        match self.run(request, occasion, small, &self.small_runs).await {
            Err(RenderError::TooSlow) if small.cpu < cpu => {}
            Err(RenderError::TooHungry) if small.memory_mib < memory_mib => {}
            outcome => return outcome,
        }
        self.run(request, occasion, self.limits, &self.large_runs).await
    }

    async fn run(
        &self,
        request: &RenderRequest<'_>,
        occasion: Occasion,
        limits: Limits,
        places: &Semaphore,
    ) -> Result<Documents, RenderError> {
        let _place = places.acquire().await;
        let folder = tempfile::tempdir().map_err(|cause| self.program.cannot_run(cause))?;
        let validates = matches!(request.cluster, Cluster::At(_)) && self.is_helm_3(folder.path()).await?;
        let command = self.template(request, occasion, validates, folder.path());
        let mut command = command.map_err(|cause| self.program.cannot_run(cause))?;
        let values = yaml::on_one_line(&Value::Object(request.values.clone()));
        read_apart(self.program.run(&mut command, values, limits).await?, Documents::read).await
    }

    async fn is_helm_3(&self, folder: &Path) -> Result<bool, RenderError> {
        let ask = async || {
            let mut command = self.program.command(folder);
            let version =
                self.program.run(command.args(["version", "--short"]), String::new(), self.limits).await?;
            Ok(version.starts_with(b"v3."))
        };
        self.is_helm_3.get_or_try_init(ask).await.copied()
    }

    /// The archive of the chart in a folder that has no links, without what its `.helmignore` names.
    pub(crate) async fn package(&self, chart: &Path) -> Result<Vec<u8>, RenderError> {
        let _place = self.small_runs.acquire().await;
        let folder = tempfile::tempdir().map_err(|cause| self.program.cannot_run(cause))?;
        let mut command = self.program.command(folder.path());
        command.args(["package", "--destination=packed", "--"]).arg(chart);
        self.program.run(&mut command, String::new(), self.limits).await?;
        let packed = folder.path().join("packed").read_dir();
        let packed = packed.and_then(|mut it| it.next().ok_or(std::io::ErrorKind::NotFound)?);
        packed.and_then(|it| std::fs::read(it.path())).map_err(|cause| self.program.cannot_run(cause))
    }

    fn template(
        &self,
        request: &RenderRequest,
        occasion: Occasion,
        validates: bool,
        folder: &Path,
    ) -> std::io::Result<Command> {
        std::fs::write(folder.join("chart.tgz"), request.archive)?;
        let mut command = self.program.command(folder);
        command
            // It waits for its input, so the limits are set before the chart is read. Nor do values reach a disk.
            .args(["template", "--values=-"])
            .arg(format!("--namespace={}", request.namespace))
            .args(occasion.is_upgrade.then_some("--is-upgrade"))
            .args(occasion.with_crds.then_some("--include-crds"));
        match request.cluster {
            Cluster::Like(version) => _ = command.arg(format!("--kube-version={version}")),
            Cluster::At(server) => {
                let kubeconfig = serde_json::json!({
                    "current-context": "only",
                    "contexts": [{"name": "only", "context": {"cluster": "only"}}],
                    "clusters": [{"name": "only", "cluster": {"server": server}}],
                });
                std::fs::write(folder.join("kubeconfig"), kubeconfig.to_string())?;
                command.args(["--kubeconfig=kubeconfig", "--dry-run=server", "--take-ownership"]);
                command.arg("--disable-openapi-validation");
                // Its cache would be a folder for each API group, which no later run reads.
                command.env("KUBECACHEDIR", "/dev/null");
                // Without it, Helm 3 makes `.Capabilities` up. Helm 4 refuses it.
                command.args(validates.then_some("--validate"));
            }
        }
        // It would pace its questions about the objects.
        command.args(["--", request.name, "./chart.tgz"]).env("HELM_BURST_LIMIT", "1000");
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A script plays `helm`, since no chart can be made to get no CPU.
    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn only_cpu_time_counts_against_a_chart() {
        use std::os::unix::fs::PermissionsExt;
        let (folder, values) = (tempfile::tempdir().unwrap(), Values::new());
        let cluster = Cluster::Like("1.34");
        let request = RenderRequest { archive: b"", name: "a", namespace: "a", values: &values, cluster };
        for (script, patience, expected) in [
            ("[ $(ulimit -t) = 10 ] || kill -KILL $$; echo done", PATIENCE, "done"),
            ("kill -KILL $$", PATIENCE, "a loop that does not end"),
            ("kill -STOP $$", Duration::from_millis(10), "give the agent more CPU"),
        ] {
            let program = folder.path().join(expected);
            std::fs::write(&program, format!("#!/bin/sh\nread values\n{script}")).unwrap();
            std::fs::set_permissions(&program, PermissionsExt::from_mode(0o700)).unwrap();
            let mut helm = Helm::locate(&program).unwrap();
            helm.program.patience = patience;
            let outcome = helm.render(&request, Occasion { is_upgrade: false, with_crds: false }).await;
            let said = outcome.map_or_else(|error| error.to_string(), |it| format!("{it:?}"));
            assert!(said.contains(expected), "{said}");
        }
    }

    #[test]
    fn a_missing_helm_names_the_remedy() {
        let error = Helm::locate(Path::new("no-such-helm")).err().unwrap();
        assert!(error.to_string().ends_with("put helm on the PATH or name it with --helm"), "{error}");
    }
}
