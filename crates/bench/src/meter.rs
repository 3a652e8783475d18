//! What processes have used, by Linux's own accounts, and what Slipway has asked, by the audit logs.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use slipway_sandbox::{Call, ControlPlane, Fleet, Process, Program};

/// Linux counts CPU time in hundredths of a second.
const TICKS: f64 = 100.0;

fn read(process: impl std::fmt::Display, file: &str) -> Result<String> {
    Ok(std::fs::read_to_string(format!("/proc/{process}/{file}"))?)
}

/// In seconds: its own, and that of its ended children.
pub fn cpu(process: &Process) -> Result<(f64, f64)> {
    let stat = read(process.id()?, "stat")?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(4);
    let ticks = fields.map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok((ticks.iter().take(2).sum::<f64>() / TICKS, ticks.iter().skip(2).sum::<f64>() / TICKS))
}

/// In MiB. `field` is `VmRSS` for the present, or `VmHWM` for the peak.
pub fn memory(process: impl std::fmt::Display, field: &str) -> Result<f64> {
    let status = read(process, "status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)).context("it has no memory")?;
    Ok(line.trim_matches(|it: char| !it.is_ascii_digit()).parse::<f64>()? / 1024.0)
}

pub fn peak<'a>(programs: impl IntoIterator<Item = &'a Program>) -> Result<f64> {
    programs.into_iter().try_fold(0.0, |most, it| Ok(memory(it.process.id()?, "VmHWM")?.max(most)))
}

/// Runs `work`, and samples the peak memory of any one `helm` of this agent's meanwhile.
pub async fn helm_peak(agent: &Program, work: impl Future<Output = Result<()>>) -> Result<f64> {
    let id = agent.process.id()?;
    most_of(|| children(id).iter().flat_map(|it| memory(it, "VmHWM")).fold(0.0, f64::max), work).await
}

/// The same, of the agent and all its runs of `helm` together, as a pod's limit counts them.
pub async fn peak_with_helm(agent: &Program, work: impl Future<Output = Result<()>>) -> Result<f64> {
    let id = agent.process.id()?;
    most_of(|| children(id).iter().chain([&id.to_string()]).flat_map(|it| memory(it, "VmRSS")).sum(), work)
        .await
}

fn children(process: u32) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = String::from_iter(threads.flat_map(|it| std::fs::read_to_string(it.path().join("children"))));
    lists.split_whitespace().map(String::from).collect()
}

async fn most_of(sample: impl Fn() -> f64, work: impl Future<Output = Result<()>>) -> Result<f64> {
    let mut most = 0.0_f64;
    let sampling = async {
        loop {
            most = most.max(sample());
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        outcome = work => outcome?,
        () = sampling => {}
    }
    Ok(most)
}

/// Since a [`Meter`] was started. CPU is in seconds.
pub struct Use {
    pub mgmt: f64,
    pub agents: f64,
    pub helm: f64,
    pub api_servers: f64,
    pub calls: Vec<Call>,
}

pub struct Meter<'a> {
    fleet: &'a Fleet,
    cpu: [f64; 4],
    calls: Vec<usize>,
}

impl<'a> Meter<'a> {
    pub fn start(fleet: &'a Fleet) -> Result<Self> {
        let calls = fleet.sandbox.planes().map(|plane| Ok(plane.calls()?.len())).collect::<Result<_>>()?;
        Ok(Self { fleet, calls, cpu: Self::cpu(fleet)? })
    }

    fn cpu(fleet: &Fleet) -> Result<[f64; 4]> {
        let agents = fleet.agents.iter().map(|it| cpu(&it.process)).collect::<Result<Vec<_>>>()?;
        let servers = fleet.sandbox.planes().map(|it| Ok(cpu(&it.api_server)?.0)).sum::<Result<_>>()?;
        let (own, helm) = (agents.iter().map(|it| it.0).sum(), agents.iter().map(|it| it.1).sum());
        Ok([cpu(&fleet.mgmt.process)?.0, own, helm, servers])
    }

    pub fn read(&self) -> Result<Use> {
        let now = Self::cpu(self.fleet)?;
        let [mgmt, agents, helm, api_servers] = std::array::from_fn(|index| now[index] - self.cpu[index]);
        let mut calls = Vec::new();
        for (all, earlier) in self.fleet.sandbox.planes().map(ControlPlane::calls).zip(&self.calls) {
            calls.extend(all?.into_iter().skip(*earlier).map(std::sync::Arc::unwrap_or_clone));
        }
        Ok(Use { mgmt, agents, helm, api_servers, calls })
    }
}

impl Use {
    pub fn writes(&self) -> usize {
        self.calls.iter().filter(|call| call.is_write() && call.resource != "leases").count()
    }

    /// The commonest first.
    pub fn kinds_of_call(&self) -> Vec<(String, usize)> {
        let mut counts = BTreeMap::<_, usize>::new();
        for Call { verb, resource, subresource, is_conflict, .. } in &self.calls {
            let conflict = if *is_conflict { "(conflict)" } else { "" };
            let words = [verb, resource, subresource, conflict].into_iter().filter(|it| !it.is_empty());
            *counts.entry(Vec::from_iter(words).join(" ")).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts
    }
}
