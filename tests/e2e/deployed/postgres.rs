//! `charts/examples/postgres` under continuous writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use slipway_sandbox::example::Handle;
use slipway_sandbox::real::{RealFleet, postgres};
use slipway_sandbox::{ControlPlane, charts, example, workspace};
use tokio::process::Command;

use super::{container, pods};
use crate::harness::*;

const NAMESPACE: &str = "data";
/// Rows for each connection. Each is its own transaction.
const BATCH: u32 = 25;

struct Database<'a> {
    fleet: &'a RealFleet,
    plane: &'a ControlPlane,
    handle: Handle,
    /// The primary Service's address.
    host: String,
    password: String,
    acknowledged: Mutex<BTreeSet<u32>>,
}

pub async fn survives(fleet: &RealFleet) -> Result<()> {
    let (plane, disks) = (&fleet.sandbox.clusters[0], tempfile::tempdir()?);
    for plane in fleet.sandbox.planes() {
        plane.create_namespace(NAMESPACE).await?;
    }
    provide_volumes(fleet, plane, disks.path()).await?;
    fleet.charts.publish(
        "postgres",
        "0.1.0",
        &charts::read(&workspace().join("charts/examples/postgres"))?,
    )?;
    let mut template = example::postgres(&fleet.charts.url)?;
    // The cluster has one node.
    template.sizing.node_sets.iter_mut().for_each(|set| set.placement.node_selector = None);
    template.cluster_requirements.regions[0].name = "us".into();
    let handle = Handle::new(&fleet.sandbox.management.client, NAMESPACE, "db");
    handle.go_to(&handle.release(&template).await?, 2).await?;

    let service = Api::<Service>::namespaced(plane.client.clone(), NAMESPACE).get("db-primary").await?;
    let secret = Api::<Secret>::namespaced(plane.client.clone(), NAMESPACE).get("db").await?;
    let host = service.spec.and_then(|spec| spec.cluster_ip).context("no address")?;
    let password =
        String::from_utf8(secret.data.unwrap_or_default().remove("superuser").context("no password")?.0)?;
    let db = Database { fleet, plane, handle, host, password, acknowledged: Mutex::default() };
    until("it takes writes", || {
        db.query("postgres", "create table if not exists written (id int primary key)")
    })
    .await?;

    tokio::select! {
        outcome = db.write_for_ever() => outcome?,
        outcome = async {
            db.writes(1000).await?;
            db.fails_over().await?;
            db.rolls_the_primary_last(template).await?;
            db.writes(5000_usize.saturating_sub(db.count()).max(100)).await
        } => outcome?,
    }
    let rows = db.rows("postgres").await?;
    let lost = Vec::from_iter(db.acknowledged.lock().difference(&rows).copied());
    ensure!(lost.is_empty(), "acknowledged rows are lost: {lost:?}");
    println!("none of {} acknowledged rows is lost", db.count());
    db.restores_its_backup(disks.path()).await?;
    delete(&db.handle.applications, "db").await?;
    until("its members have gone", || async {
        db.members("").await?.is_empty().then_some(()).context("not yet")
    })
    .await
}

/// Three for the members, and one for the backups.
async fn provide_volumes(fleet: &RealFleet, plane: &ControlPlane, folder: &Path) -> Result<()> {
    for claim in ["data-db-a-0", "data-db-b-0", "data-db-c-0", "db-backups"] {
        let path = folder.join(claim);
        std::fs::create_dir(&path)?;
        std::os::unix::fs::chown(&path, Some(999), None)?;
        let spec = json!({"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": path}, "claimRef": {"namespace": NAMESPACE, "name": claim}});
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": claim}, "spec": spec});
        fleet.sandbox.kubectl(&["--context", &plane.name, "create", "-f-"], &volume.to_string()).await?;
    }
    Ok(())
}

impl Database<'_> {
    fn client(&self, program: &str, database: &str) -> Result<Command> {
        let mut client = Command::new(postgres::programs()?.join(program));
        client.args(["--host", &self.host, "--username=postgres", "--dbname", database]).kill_on_drop(true);
        client.env("PGPASSWORD", &self.password).env("PGCONNECT_TIMEOUT", "20");
        Ok(client)
    }

    async fn query(&self, database: &str, sql: &str) -> Result<String> {
        let output = self.client("psql", database)?.args(["-qAtc", sql]).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    async fn rows(&self, database: &str) -> Result<BTreeSet<u32>> {
        self.query(database, "select id from written").await?.lines().map(|id| Ok(id.parse()?)).collect()
    }

    fn count(&self) -> usize {
        self.acknowledged.lock().len()
    }

    async fn write_for_ever(&self) -> Result<()> {
        for first in (0..).step_by(BATCH as usize) {
            let mut psql = self.client("psql", "postgres")?;
            // Only this client meets a dead primary, and has to give up on it soon.
            psql.env("PGCONNECT_TIMEOUT", "2").arg("-qAt").args(
                (first..first + BATCH)
                    .map(|id| format!("--command=insert into written values ({id}) returning id")),
            );
            // A server that is killed leaves its connections hanging.
            if let Ok(output) = tokio::time::timeout(Duration::from_secs(5), psql.output()).await {
                let output = output?;
                // A commit that was cut off while it waited for a replica is returned too, with a warning.
                if !String::from_utf8_lossy(&output.stderr).contains("synchronous replication") {
                    self.acknowledged
                        .lock()
                        .extend(String::from_utf8(output.stdout)?.lines().flat_map(str::parse::<u32>));
                }
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    async fn writes(&self, rows: usize) -> Result<()> {
        let due = self.count() + rows;
        until("more rows are written", || async { (self.count() >= due).then_some(()).context("not yet") })
            .await
    }

    async fn members(&self, selector: &str) -> Result<Vec<Pod>> {
        pods(self.plane, NAMESPACE, &format!("app=postgres{selector}")).await
    }

    /// Waits until two replicas stream from it.
    async fn primary(&self) -> Result<Pod> {
        let check = || async {
            let replicas = BTreeSet::from_iter(
                self.members(",role=replica").await?.iter().map(|it| it.name().to_owned()),
            );
            let streams = self
                .query(
                    "postgres",
                    "select application_name from pg_stat_replication where state = 'streaming'",
                )
                .await?;
            ensure!(
                replicas.len() == 2 && replicas == streams.lines().map(Into::into).collect(),
                "{replicas:?}, {streams:?}"
            );
            self.members(",role=primary").await?.pop().context("there is no primary")
        };
        until("two replicas stream", check).await
    }

    async fn fails_over(&self) -> Result<()> {
        let old = self.primary().await?;
        // Restarted in time, it would keep its lock. So its node loses it for longer, as in a real failure.
        self.fleet
            .sandbox
            .kubectl(&["--context", &self.plane.name, "cordon", "--selector=kubernetes.io/os"], "")
            .await?;
        let killed = Instant::now();
        self.fleet.kill_container(self.plane, &container(&old).context("it has no container")?).await?;
        Api::<Pod>::namespaced(self.plane.client.clone(), NAMESPACE)
            .delete(old.name(), &DeleteParams::default().grace_period(0))
            .await?;
        self.writes(2 * BATCH as usize).await?;
        println!("another member took writes after {:.1} s", killed.elapsed().as_secs_f64());
        ensure!(killed.elapsed().as_secs() < 60);
        self.fleet
            .sandbox
            .kubectl(&["--context", &self.plane.name, "uncordon", "--selector=kubernetes.io/os"], "")
            .await?;
        ensure!(self.primary().await?.name() != old.name());
        ensure!(self.members(",role=replica").await?.iter().any(|it| it.name() == old.name()));
        Ok(())
    }

    async fn rolls_the_primary_last(&self, mut template: Environment) -> Result<()> {
        let uids = async || {
            anyhow::Ok(BTreeMap::from_iter(
                self.members("").await?.iter().map(|it| (it.name().to_owned(), it.uid().to_owned())),
            ))
        };
        let (primary, before) = (self.primary().await?, uids().await?);
        template.values = json!({"parameters": {"work_mem": "5MB"}}).as_object().cloned();
        let release = self.handle.release(&template).await?;
        for (step, setting) in [(0, "4MB"), (1, "4MB"), (2, "5MB")] {
            self.handle.go_to(&release, step).await?;
            let moved = Vec::from_iter(
                uids().await?.into_iter().filter(|(name, uid)| before[name] != *uid).map(|it| it.0),
            );
            ensure!(
                moved.len() == step as usize + 1 && moved.contains(&primary.name().into()) == (step == 2),
                "{moved:?}"
            );
            self.primary().await?;
            ensure!(self.query("postgres", "show work_mem").await?.trim() == setting);
        }
        Ok(())
    }

    async fn restores_its_backup(&self, disks: &Path) -> Result<()> {
        let job = [
            "--context",
            &self.plane.name,
            "-n",
            NAMESPACE,
            "create",
            "job",
            "now",
            "--from=cronjob/db-backup",
        ];
        self.fleet.sandbox.kubectl(&job, "").await?;
        let is_dumped = || async {
            let mut files = disks.join("db-backups").read_dir()?.flatten().map(|entry| entry.path());
            files.find(|path| path.extension().is_some_and(|it| it == "dump")).context("not yet")
        };
        let dump = until("there is a dump", is_dumped).await?;
        self.query("postgres", "create database restored").await?;
        slipway_sandbox::run(self.client("pg_restore", "restored")?.arg(dump)).await?;
        ensure!(self.rows("restored").await? == self.rows("postgres").await?, "the backup differs");
        Ok(())
    }
}
