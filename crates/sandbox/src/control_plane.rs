//! One cluster's real control plane.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::audit::{self, Call};
use crate::identity::{ADMIN, CONTROLLER_MANAGER, HELM_USER, Identity, SCHEDULER};
use crate::kubelet::SimulatedKubelet;
use crate::process::{Group, Port, Process};
use crate::tools::Tools;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nodes {
    Simulated,
    /// They are started apart, inside a lab.
    Real,
}

/// What all clusters of a sandbox stand on.
pub(crate) struct Ground {
    pub group: Arc<Group>,
    pub tools: Tools,
    pub etcd: Port,
    pub nodes: Nodes,
}

pub struct ControlPlane {
    pub name: String,
    /// Acts as an administrator.
    pub client: Client,
    pub api_server: Process,
    /// Does nothing where the nodes are real.
    pub kubelet: Arc<SimulatedKubelet>,
    identity: Identity,
    port: Port,
    ground: Arc<Ground>,
    controllers: Mutex<Vec<Arc<Process>>>,
    audit: Mutex<audit::Log>,
    _kubelet: Option<AbortOnDropHandle<()>>,
}

impl Identity {
    /// Starts an API server on the cluster's part of etcd, and waits for it.
    async fn serve(
        &self,
        ground: &Ground,
        name: &str,
        log: &str,
        port: &Port,
        flags: &[String],
    ) -> Result<(Process, Client)> {
        let file = |name| self.folder.join(name).display().to_string();
        let prefix = self.folder.file_name().unwrap_or_default().display();
        let mut arguments = vec![
            format!("--etcd-servers=http://{}", ground.etcd),
            format!("--etcd-prefix=/{prefix}"),
            // The clusters share one etcd, and would compact each other's history.
            "--etcd-compaction-interval=0".into(),
            format!("--secure-port={}", port.number()),
            format!("--bind-address={}", self.address),
            format!("--advertise-address={}", self.address),
            // Pods reach it by the endpoints of the Service `kubernetes`, which refuse loopback.
            format!(
                "--endpoint-reconciler-type={}",
                if self.address.is_loopback() { "none" } else { "lease" }
            ),
            format!("--service-cluster-ip-range=10.{}.0.0/16", self.services),
            format!("--kubelet-client-certificate={}", file("client.crt")),
            format!("--kubelet-client-key={}", file("client.key")),
            "--kubelet-preferred-address-types=InternalIP".into(),
            "--authorization-mode=RBAC".into(),
            "--enable-priority-and-fairness=false".into(),
            "--disable-admission-plugins=TaintNodesByCondition".into(),
            "--service-account-issuer=https://kubernetes.default.svc".into(),
            format!("--service-account-signing-key-file={}", file("accounts.key")),
            format!("--service-account-key-file={}", file("accounts.pub")),
            format!("--client-ca-file={}", file("ca.crt")),
            format!("--tls-cert-file={}", file("tls.crt")),
            format!("--tls-private-key-file={}", file("tls.key")),
            format!("--token-auth-file={}", file("tokens.csv")),
            format!("--audit-policy-file={}", file("audit-policy.json")),
            format!("--audit-log-path={}", file("audit.log")),
            "--audit-log-maxsize=10000".into(),
        ];
        arguments.extend_from_slice(flags);
        // No pod answers here, and the addresses of a chart's webhooks and APIs may be someone's on this network.
        if ground.nodes == Nodes::Simulated && name != crate::MANAGEMENT {
            arguments.push(
                "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook".into(),
            );
            arguments.push(format!("--egress-selector-config-file={}", file("no-egress.json")));
        }
        let server =
            ground.group.start(&format!("{name}-{log}"), &ground.tools.path("kube-apiserver"), arguments)?;
        let kubeconfig = serde_json::from_value(self.kubeconfig(name, port, ADMIN))?;
        let client = slipway_runtime::client::connect(
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?,
            Duration::from_secs(30),
        )?;
        server.until(&format!("the API server of {name} is ready"), || is_ready(&client)).await?;
        Ok((server, client))
    }
}

async fn is_ready(client: &Client) -> Result<()> {
    client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
    Ok(())
}

impl ControlPlane {
    /// Starts the API server alone.
    pub(crate) async fn start(ground: &Arc<Ground>, name: &str, number: u8) -> Result<Self> {
        let port = Port::reserve()?;
        let folder =
            tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(&ground.group.folder)?.keep();
        let address =
            if ground.nodes == Nodes::Real { crate::real::lab::ADDRESS } else { Ipv4Addr::LOCALHOST };
        let identity = Identity::create(folder, address, 96 + number)?;
        let (api_server, client) = identity.serve(ground, name, "kube-apiserver", &port, &[]).await?;
        let kubelet = SimulatedKubelet::new(client.clone());
        let mut task = None;
        if ground.nodes == Nodes::Simulated {
            kubelet.register_nodes().await?;
            task = Some(AbortOnDropHandle::new(tokio::spawn(kubelet.clone().run())));
        }
        Ok(Self {
            name: name.into(),
            client,
            api_server,
            kubelet,
            identity,
            port,
            ground: ground.clone(),
            controllers: Mutex::default(),
            audit: Mutex::default(),
            _kubelet: task,
        })
    }

    /// Starts the controller manager and the scheduler, or starts them afresh. The garbage collector
    /// learns of CRDs at once if they are there before it, and within 30 s if not.
    pub async fn start_controllers(&self) -> Result<()> {
        let file = |name| self.identity.folder.join(name).display().to_string();
        let manager = vec![
            "--controllers=*,-nodelifecycle".to_owned(),
            "--use-service-account-credentials".into(),
            "--horizontal-pod-autoscaler-sync-period=2s".into(),
            format!("--service-account-private-key-file={}", file("accounts.key")),
            format!("--root-ca-file={}", file("ca.crt")),
            format!("--flex-volume-plugin-dir={}", file("plugins")),
        ];
        self.controllers.lock().clear();
        for (program, user, mut arguments) in [
            ("kube-controller-manager", CONTROLLER_MANAGER, manager),
            ("kube-scheduler", SCHEDULER, Vec::new()),
        ] {
            arguments.push(format!("--kubeconfig={}", self.kubeconfig_file(user)?.display()));
            arguments.extend(
                ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000"]
                    .map(Into::into),
            );
            let process = self.ground.group.start(
                &format!("{}-{program}", self.name),
                &self.ground.tools.path(program),
                arguments,
            )?;
            self.controllers.lock().push(process.into());
        }
        let works = || async {
            self.controllers.lock().iter().try_for_each(|it| it.check())?;
            Api::<ServiceAccount>::namespaced(self.client.clone(), "default").get("default").await?;
            let aggregated = Api::<ClusterRole>::all(self.client.clone()).get("view").await?.rules;
            ensure!(aggregated.is_some_and(|rules| !rules.is_empty()), "ClusterRoles are not aggregated yet");
            Ok(())
        };
        crate::until(&format!("the controllers of {} work", self.name), works).await
    }

    pub fn controller_manager(&self) -> Result<Arc<Process>> {
        self.controllers.lock().first().cloned().context("the controllers have not been started")
    }

    /// Another API server over the same objects, for an observer that faults must not blind.
    pub async fn second_api_server(&self) -> Result<(Client, impl Send + Sync + use<>)> {
        let port = Port::reserve()?;
        let (server, client) = self.another_api_server("second-kube-apiserver", &port, &[]).await?;
        Ok((client, (server, port)))
    }

    pub(crate) async fn another_api_server(
        &self,
        log: &str,
        port: &Port,
        flags: &[String],
    ) -> Result<(Process, Client)> {
        self.identity.serve(&self.ground, &self.name, log, port, flags).await
    }

    pub async fn until_ready(&self) -> Result<()> {
        self.api_server
            .until(&format!("the API server of {} is ready", self.name), || is_ready(&self.client))
            .await
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.identity.folder
    }

    pub(crate) fn kubeconfig(&self, user: &str) -> Value {
        self.identity.kubeconfig(&self.name, &self.port, user)
    }

    pub(crate) fn kubeconfig_file(&self, user: &str) -> Result<PathBuf> {
        let path = self.identity.folder.join(format!("{}.kubeconfig", user.replace(':', "-")));
        std::fs::write(&path, self.kubeconfig(user).to_string())?;
        Ok(path)
    }

    /// An administrator's client certificate, its key and the cluster's CA, as PEM.
    pub fn client_certificate(&self) -> Result<[String; 3]> {
        self.identity.client_certificate()
    }

    /// Every call that Slipway has made here, oldest first.
    pub fn calls(&self) -> Result<Vec<Arc<Call>>> {
        Ok(self.logged_calls()?.into_iter().filter(|call| call.acting_as != HELM_USER).collect())
    }

    pub(crate) fn logged_calls(&self) -> Result<Vec<Arc<Call>>> {
        self.audit.lock().read(&self.identity.folder.join("audit.log"))
    }
}
