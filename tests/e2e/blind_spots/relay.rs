//! Stands between `mgmt` and an API server, and can hold back what its watches deliver.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use slipway_sandbox::{Port, Sandbox};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::harness::*;

pub struct Relay {
    pub address: String,
    is_holding: Arc<AtomicBool>,
    /// `kubectl proxy` ends the TLS, so that a watch can be told from other requests.
    _parts: (Child, Port, JoinSet<()>),
}

impl Relay {
    pub async fn start(sandbox: &Sandbox, context: &str) -> Result<Self> {
        let (port, listener) = (Port::reserve()?, TcpListener::bind("127.0.0.1:0").await?);
        let upstream = format!("127.0.0.1:{}", port.number());
        let proxy = Command::new(sandbox.tools().path("kubectl"))
            .args(["proxy", "--context", context, &format!("--port={}", port.number()), "--kubeconfig"])
            .arg(&sandbox.kubeconfig)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        until("the proxy listens", || async { Ok(TcpStream::connect(&upstream).await?) }).await?;
        let (address, is_holding) =
            (format!("http://{}", listener.local_addr()?), Arc::<AtomicBool>::default());
        let (mut task, flag) = (JoinSet::new(), is_holding.clone());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(pass_on(client, upstream.clone(), flag.clone()));
            }
        });
        Ok(Self { address, is_holding, _parts: (proxy, port, task) })
    }

    pub fn hold_watches(&self) {
        self.is_holding.store(true, Ordering::Relaxed);
    }
}

async fn pass_on(mut client: TcpStream, upstream: String, is_holding: Arc<AtomicBool>) -> Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    let (mut asked, mut answered, mut is_a_watch) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    loop {
        tokio::select! {
            length = client.read(&mut asked) => {
                let asked = &asked[..length?];
                ensure!(!asked.is_empty());
                is_a_watch |= String::from_utf8_lossy(asked).contains("watch=true");
                server.write_all(asked).await?;
            }
            length = server.read(&mut answered) => {
                let answered = &answered[..length?];
                ensure!(!answered.is_empty());
                if !(is_a_watch && is_holding.load(Ordering::Relaxed)) {
                    client.write_all(answered).await?;
                }
            }
        }
    }
}
