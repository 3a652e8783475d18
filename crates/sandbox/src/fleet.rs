//! Slipway on a sandbox, set up with the same commands that a user would run.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::PostParams;
use slipway_api::{AGENT_LEASE, SYSTEM_NAMESPACE};

use crate::charts::{self, Repository};
use crate::control_plane::ControlPlane;
use crate::identity::{AGENT_USER, MGMT_USER};
use crate::process::{Port, Process};
use crate::{Call, Programs, Sandbox, until};

/// A running `mgmt` or `app`.
pub struct Program {
    pub process: Process,
    pub cache: PathBuf,
    probes: Port,
    _webhook: Option<Port>,
}

impl Program {
    /// Of `/metrics`, `/healthz` or `/readyz`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.probes)
    }

    pub async fn page(&self, path: &str) -> Result<String> {
        crate::get(&self.url(path)).await
    }

    pub async fn until_ready(&self) -> Result<()> {
        self.process
            .until(&format!("the program that logs to {} is ready", self.process.log.display()), || async {
                self.page("/readyz").await.map(drop)
            })
            .await
    }

    pub async fn until_leading(&self) -> Result<()> {
        let leads = || async {
            self.page("/metrics").await?.contains("shipper_leader 1").then_some(()).context("not yet")
        };
        self.process
            .until(&format!("the program that logs to {} leads", self.process.log.display()), leads)
            .await
    }

    /// Kills it and starts it again, with these flags after its usual ones.
    pub async fn restart(&self, flags: &[&str]) -> Result<()> {
        self.process.restart_with(flags)?;
        self.until_ready().await
    }
}

pub struct Fleet {
    pub mgmt: Program,
    /// In the order of the sandbox's clusters.
    pub agents: Vec<Program>,
    /// Holds the charts `hello` and `shop`, as 0.1.0.
    pub charts: Repository,
    pub programs: Programs,
    pub sandbox: Sandbox,
}

impl Fleet {
    /// Each cluster's region is its name up to the first dash.
    pub async fn start(
        programs: Programs,
        clusters: &[&str],
        agent_flags: &[&str],
        logs: &Path,
    ) -> Result<Self> {
        let sandbox = Sandbox::start(clusters, logs).await?;
        let charts = Repository::start().await?;
        charts.publish("hello", "0.1.0", &charts::hello())?;
        charts.publish("shop", "0.1.0", &charts::shop()?)?;
        tokio::try_join!(
            prepare_management(&sandbox, &programs),
            try_join_all(sandbox.clusters.iter().map(|plane| prepare_cluster(&sandbox, &programs, plane)))
        )?;
        join_all(&sandbox, &programs).await?;
        let agents = sandbox
            .clusters
            .iter()
            .map(|cluster| launch(&sandbox, cluster, ("app", AGENT_USER), &programs.app, agent_flags, None))
            .collect::<Result<_>>()?;
        let fleet = Self { mgmt: launch_mgmt(&sandbox, &programs)?, agents, charts, programs, sandbox };
        fleet.until_in_service().await?;
        Ok(fleet)
    }

    /// Replaces the management cluster with an empty one that has the CRDs. `mgmt` is left stopped.
    pub async fn rebuild_management(&mut self) -> Result<()> {
        self.mgmt.process.kill();
        self.sandbox.replace_management().await?;
        prepare_management(&self.sandbox, &self.programs).await?;
        self.mgmt = launch_mgmt(&self.sandbox, &self.programs)?;
        self.mgmt.process.kill();
        Ok(())
    }

    /// What `helm upgrade` of the management chart does: its CRDs and rights, and then its program.
    pub async fn upgrade_management(&mut self, next: &Programs) -> Result<()> {
        let (sandbox, plane) = (&self.sandbox, &self.sandbox.management);
        apply_chart(sandbox, plane, next, MGMT_CHART, &[CRDS, RIGHTS].concat()).await?;
        self.mgmt.process.replace_by(&next.mgmt)?;
        self.programs.mgmt.clone_from(&next.mgmt);
        self.until_in_service().await
    }

    /// The same for the agents' chart, in every cluster.
    pub async fn upgrade_agents(&mut self, next: &Programs) -> Result<()> {
        for (plane, agent) in self.sandbox.clusters.iter().zip(&mut self.agents) {
            apply_chart(&self.sandbox, plane, next, AGENT_CHART, &[CRDS, RIGHTS].concat()).await?;
            agent.process.replace_by(&next.app)?;
        }
        self.programs.app.clone_from(&next.app);
        self.until_in_service().await
    }

    /// What a command for people prints, or as the error what it complains of.
    pub async fn command(&self, words: &[&str], input: &str) -> Result<String> {
        self.sandbox.output(&self.programs.mgmt, words, input).await
    }

    /// Lines for a shell, after which `mgmt`, `kubectl` and `helm` act on this fleet.
    pub fn shell_setup(&self) -> Result<String> {
        let folder = tempfile::tempdir_in(&self.sandbox.ground.group.folder)?.keep();
        let tools = self.sandbox.tools();
        for (name, program) in [
            ("mgmt", &self.programs.mgmt),
            ("kubectl", &tools.path("kubectl")),
            ("helm", &tools.path("helm")),
            ("kustomize", &self.sandbox.ground.group.folder.join("bin/kustomize")),
        ] {
            std::os::unix::fs::symlink(program, folder.join(name))?;
        }
        Ok(format!(
            "export PATH={folder:?}:\"$PATH\" KUBECONFIG={:?} CHARTS={}\n",
            self.sandbox.kubeconfig, self.charts.url
        ))
    }

    /// Starts `mgmt dashboard`, and returns the address that it prints.
    pub async fn dashboard(&self) -> Result<(Process, String)> {
        self.dashboard_with("--port=0").await
    }

    pub async fn dashboard_with(&self, arguments: &str) -> Result<(Process, String)> {
        let process = self.in_background("dashboard", arguments)?;
        let address = || async {
            Ok(std::fs::read_to_string(&process.log)?
                .split_once(" at ")
                .context("not yet")?
                .1
                .trim()
                .to_owned())
        };
        let address = until("the dashboard says where it is", address).await?;
        Ok((process, address))
    }

    /// A command of `mgmt` that does not end by itself. It prints to its log.
    pub fn in_background(&self, command: &str, arguments: &str) -> Result<Process> {
        let kubeconfig = format!("--kubeconfig={}", self.sandbox.kubeconfig.display());
        let words = [command, &kubeconfig].into_iter().chain(arguments.split(' '));
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let log = format!("{command}-{}", STARTED.fetch_add(1, Ordering::Relaxed));
        self.sandbox.ground.group.start(&log, &self.programs.mgmt, words)
    }

    pub async fn join_all(&self) -> Result<()> {
        join_all(&self.sandbox, &self.programs).await
    }

    pub async fn until_in_service(&self) -> Result<()> {
        try_join_all([&self.mgmt].into_iter().chain(&self.agents).map(Program::until_ready)).await?;
        let names: Vec<_> = self.sandbox.clusters.iter().map(|plane| plane.name.as_str()).collect();
        self.sandbox.until_in_service(&names).await
    }

    /// Another `mgmt` over the same management cluster. Its webhook is not registered.
    pub fn another_mgmt(&self, name: &str, flags: &[&str]) -> Result<Program> {
        let (plane, flags) = (&self.sandbox.management, [&["--disable=webhook"], flags].concat());
        launch(&self.sandbox, plane, (name, MGMT_USER), &self.programs.mgmt, &flags, None)
    }

    /// Gives `mgmt` the rights that its chart has with these values.
    pub async fn grant_mgmt(&self, values: &str) -> Result<()> {
        let parts = [RIGHTS, &["--set", values]].concat();
        apply_chart(&self.sandbox, &self.sandbox.management, &self.programs, MGMT_CHART, &parts).await
    }

    /// Hands the controllers to three new processes. The fleet's own `mgmt` stays for its webhook.
    pub async fn two_shards_and_a_standby(&self) -> Result<[Program; 3]> {
        self.mgmt.restart(&["--enable=webhook"]).await?;
        self.grant_mgmt("shards=2,replicas=3").await?;
        let start = |name| self.another_mgmt(name, &["--leader-elect", "--shards=2", "-v=4"]);
        let first = start("first-shard")?;
        first.until_leading().await?;
        let second = start("second-shard")?;
        second.until_leading().await?;
        Ok([first, second, start("standby")?])
    }

    /// What Slipway writes, Lease renewals aside, over a stretch in which each program also restarts.
    pub async fn writes_at_rest(&self) -> Result<Vec<std::sync::Arc<Call>>> {
        let calls = || self.sandbox.planes().map(ControlPlane::calls).collect::<Result<Vec<_>>>();
        // Events are sent in the background, so the last ones get a renewal's time to go out.
        self.next_renewal().await?;
        let before = calls()?;
        self.next_renewal().await?;
        try_join_all([&self.mgmt].into_iter().chain(&self.agents).map(|program| program.restart(&[])))
            .await?;
        self.next_renewal().await?;
        let mut writes = Vec::new();
        for (before, mut after) in before.iter().zip(calls()?) {
            let since = after.split_off(before.len());
            ensure!(since.iter().any(|call| call.verb == "list"), "an audit log does not show the restart");
            writes.extend(since.into_iter().filter(|call| call.is_write() && call.resource != "leases"));
        }
        Ok(writes)
    }

    /// An agent's renewals, 10 s apart, are a clock that runs only while the agent does.
    async fn next_renewal(&self) -> Result<()> {
        let leases = Api::<Lease>::namespaced(
            self.sandbox.clusters.first().context("there is no agent")?.client.clone(),
            SYSTEM_NAMESPACE,
        );
        let due = slipway_runtime::now() + Duration::from_secs(5);
        let is_renewed = || async {
            leases
                .get(AGENT_LEASE)
                .await?
                .spec
                .and_then(|spec| spec.renew_time)
                .filter(|renewed| renewed.0 > due)
                .context("not yet")
        };
        until("the Lease is renewed", is_renewed).await.map(drop)
    }

    /// In every cluster.
    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        try_join_all(self.sandbox.planes().map(|plane| plane.create_namespace(name))).await.map(drop)
    }
}

impl ControlPlane {
    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        let mut namespace = Namespace::default();
        namespace.metadata.name = Some(name.into());
        Api::all(self.client.clone()).create(&PostParams::default(), &namespace).await?;
        Ok(())
    }
}

async fn prepare_management(sandbox: &Sandbox, programs: &Programs) -> Result<()> {
    let crds = sandbox.output(&programs.mgmt, &["crds"], "").await?;
    sandbox.kubectl(&["apply", "--filename=-"], &crds).await?;
    sandbox
        .kubectl(&["wait", "--for=condition=Established", "--timeout=120s", "--filename=-"], &crds)
        .await?;
    sandbox.management.create_namespace(SYSTEM_NAMESPACE).await?;
    apply_chart(sandbox, &sandbox.management, programs, MGMT_CHART, RIGHTS).await?;
    // Outside a cluster, `mgmt` also registers its webhook.
    let resource = "--resource=validatingwebhookconfigurations,mutatingwebhookconfigurations";
    sandbox.kubectl(&["create", "clusterrole", "registrar", "--verb=create", resource], "").await?;
    sandbox
        .kubectl(
            &["create", "clusterrolebinding", "registrar", "--clusterrole=registrar", "--user", MGMT_USER],
            "",
        )
        .await?;
    sandbox.management.start_controllers().await
}

async fn prepare_cluster(sandbox: &Sandbox, programs: &Programs, plane: &ControlPlane) -> Result<()> {
    plane.create_namespace(SYSTEM_NAMESPACE).await?;
    apply_chart(sandbox, plane, programs, AGENT_CHART, RIGHTS).await?;
    plane.start_controllers().await
}

/// A chart's name, and its values as flags.
type Chart = (&'static str, &'static [&'static str]);
const MGMT_CHART: Chart = ("slipway-mgmt", &["--dry-run=server", "--take-ownership"]);
const AGENT_CHART: Chart = ("slipway-app", &["--set=createNamespaces=true"]);
/// A program has only the rights that its chart gives it, so that every test shows them to be enough.
const RIGHTS: &[&str] = &["--show-only=templates/rights.yaml", "--show-only=templates/common/account.yaml"];
const CRDS: &[&str] = &["--show-only=templates/crds.yaml"];

async fn apply_chart(
    sandbox: &Sandbox,
    plane: &ControlPlane,
    programs: &Programs,
    (chart, values): Chart,
    parts: &[&str],
) -> Result<()> {
    let folder = programs.source.join("charts").join(chart).display().to_string();
    let arguments = [&["template", &folder, "--set=image.repository=unused"], parts, values].concat();
    let objects = sandbox.helm(&plane.name, &arguments).await?;
    let apply = ["--context", &plane.name, "apply", "--server-side", "--force-conflicts", "--filename=-"];
    sandbox.kubectl(&apply, &objects).await.map(drop)
}

async fn join_all(sandbox: &Sandbox, programs: &Programs) -> Result<()> {
    for ControlPlane { name, .. } in &sandbox.clusters {
        sandbox.join(programs, name, name, &[]).await?;
    }
    Ok(())
}

fn launch_mgmt(sandbox: &Sandbox, programs: &Programs) -> Result<Program> {
    let port = Port::reserve()?;
    let flags = [format!("--webhook-addr={port}"), format!("--webhook-url=https://{port}")];
    launch(
        sandbox,
        &sandbox.management,
        ("mgmt", MGMT_USER),
        &programs.mgmt,
        &flags.each_ref().map(String::as_str),
        Some(port),
    )
}

fn launch(
    sandbox: &Sandbox,
    plane: &ControlPlane,
    (name, user): (&str, &str),
    program: &Path,
    flags: &[&str],
    webhook: Option<Port>,
) -> Result<Program> {
    let (group, probes) = (&sandbox.ground.group, Port::reserve()?);
    let label = format!("{}-{name}", plane.name);
    let cache = group.folder.join(format!("{label}-charts"));
    let kubeconfig = plane.kubeconfig_file(user)?;
    let own = [
        format!("--kubeconfig={}", kubeconfig.display()),
        format!("--metrics-addr={probes}"),
        format!("--cachedir={}", cache.display()),
    ];
    let process = group.start(
        &label,
        program,
        ["run"].into_iter().chain(own.iter().map(String::as_str)).chain(flags.iter().copied()),
    )?;
    Ok(Program { process, cache, probes, _webhook: webhook })
}
