//! One service on many targets. This needs four clusters, so it has a sandbox of its own.

mod dashboard;
mod in_place;
mod inputs;
mod once;
mod pace;
mod relocation;
mod waves;

use futures::future::try_join_all;
use slipway_sandbox::example::{Handle, stack};
use slipway_sandbox::observer::{Observer, census};
use slipway_sandbox::{ControlPlane, Fleet, Programs, workspace};

use crate::harness::*;

const NAMESPACE: &str = "default";
const ZONES: [(&str, &str); 4] = [("eu-1", "a"), ("eu-2", "a"), ("eu-3", "b"), ("us-1", "c")];

struct Stack {
    fleet: Fleet,
    observers: Vec<Observer>,
    clusters: Api<Cluster>,
    shop: Handle,
}

/// One test, since each part builds on what the last one left running.
#[test]
fn a_stack_is_placed_given_its_inputs_and_moved() -> Result<()> {
    RUNTIME.block_on(async {
        let (names, logs) = (ZONES.map(|(name, _)| name), workspace().join("target/sandbox/placement"));
        let fleet = Fleet::start(Programs::build()?, &names, &["--drain=300ms"], &logs).await?;
        let observers =
            try_join_all(fleet.sandbox.clusters.iter().map(|plane| Observer::start(&plane.client))).await?;
        let management = fleet.sandbox.management.client.clone();
        let shop = Handle::new(&management, NAMESPACE, "shop");
        let s = &Stack { fleet, observers, clusters: Api::all(management), shop };

        waves::go_by_themselves_and_turn_back(s).await?;
        pace::ships_past_a_stopped_cluster_which_then_catches_up(s).await?;
        pace::moves_one_cluster_at_a_time(s).await?;
        pace::lets_two_of_ten_applications_move(s).await?;
        once::runs_one_time_though_mgmt_and_its_agent_are_killed(s).await?;
        in_place::breaks_only_the_first_wave(s).await?;
        let v1 = waits_for_a_fitting_cluster(s).await?;
        inputs::are_each_clusters_own(s, &v1).await?;
        let v2 = inputs::rotate_by_an_ordinary_rollout(s).await?;
        relocation::drains_in_mid_rollout_under_a_block(s, &v1, &v2).await?;
        inputs::stay_secret(s).await?;
        relocation::keeps_an_autoscaled_size_through_a_drain_and_a_failover(s).await?;
        relocation::keeps_a_leader_serving_until_its_follower_has_moved(s).await?;
        is_set_up_without_the_charts(s).await
    })
}

/// Last, since it makes a management cluster of `us-1`.
async fn is_set_up_without_the_charts(s: &Stack) -> Result<()> {
    let said = s.fleet.command(&["clusters", "setup", "application"], "").await?;
    ensure!(said.contains("the cluster us-1 is set up"), "{said}");
    s.fleet.command(&["--context=us-1", "clusters", "setup", "management"], "").await?;
    s.kubectl("us-1", "get validatingwebhookconfiguration shipper.booking.com").await?;
    let may = "auth can-i create releases.shipper.booking.com --as=system:serviceaccount:shipper-system:shipper-mgmt-cluster";
    until("its account has its rights", || s.kubectl("us-1", may)).await.map(drop)
}

async fn waits_for_a_fitting_cluster(s: &Stack) -> Result<String> {
    for (name, zone) in ZONES {
        let patch = json!({"metadata": {"labels": {"zone": zone}}, "spec": {"values": {"greeting": name}}});
        merge(&s.clusters, name, patch).await?;
    }
    delete(&s.clusters, "eu-3").await?;
    s.fleet.sandbox.kubectl(&["apply", "--filename=-"], &stack(&s.fleet.charts.url)).await?;
    let (v1, edge) = (s.shop.current_release().await?, s.handle("edge"));
    let everywhere = edge.achieved(&edge.current_release().await?).await?;
    assert_eq!(everywhere.annotation(annotation::CLUSTERS), Some("eu-1,eu-2,us-1"));
    s.says("shop", &["Stalled True NotEnoughSpreadInRegion", "1 eligible clusters that differ in \"zone\""])
        .await?;
    s.says("shop", &["OverridesMatch False", "overrides[0]"]).await?;
    let candidates = s.shop.applications.get("shop").await?.status.and_then(|status| status.placement);
    let reasons: Vec<_> = candidates
        .iter()
        .flat_map(|it| &it.candidates)
        .map(|it| (&*it.cluster, it.eligible, &*it.reason))
        .collect();
    let fits = "it meets every requirement";
    assert_eq!(
        reasons,
        [("eu-1", true, fits), ("eu-2", true, fits), ("us-1", false, "its region \"us\" is not asked for")]
    );
    for (name, _) in ZONES {
        assert_eq!(s.kubectl(name, "get it,deployments -l shipper-app=shop -o name").await?, "");
    }

    let entry =
        json!({"name": "eu-3", "region": "eu", "labels": {"zone": "b"}, "values": {"greeting": "eu-3"}});
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, json!({"applicationClusters": [entry]}).to_string())?;
    let join = ["clusters", "join", "--rotate", "-f", &file.path().display().to_string()];
    s.fleet.sandbox.output(&s.fleet.programs.mgmt, &join, "").await?;
    s.says("shop", &["OverridesMatch True"]).await?;
    s.serves("edge", "eu-3", &[(everywhere.name(), 1)]).await?;
    Ok(v1)
}

impl Stack {
    fn handle(&self, name: &str) -> Handle {
        Handle::new(&self.fleet.sandbox.management.client, NAMESPACE, name)
    }

    fn plane(&self, name: &str) -> Result<&ControlPlane> {
        self.fleet.sandbox.planes().find(|plane| plane.name == name).context("there is no such cluster")
    }

    async fn kubectl(&self, context: &str, arguments: &str) -> Result<String> {
        let arguments: Vec<_> = ["--context", context].into_iter().chain(arguments.split(' ')).collect();
        self.fleet.sandbox.kubectl(&arguments, "").await
    }

    async fn says(&self, application: &str, parts: &[&str]) -> Result<()> {
        let check = || async { says(self.shop.applications.get(application).await?.conditions(), parts) };
        until("the Application says why", check).await
    }

    async fn serves(&self, application: &str, cluster: &str, pods: &[(&str, usize)]) -> Result<()> {
        let check = || async {
            let serving = census(&self.plane(cluster)?.client, NAMESPACE, application).await?.serving;
            ensure!(
                serving == pods.iter().map(|(release, count)| ((*release).into(), *count)).collect(),
                "{serving:?}"
            );
            Ok(())
        };
        until(&format!("{pods:?} serve in {cluster}"), check).await
    }

    /// The one of zone `a` that the Release runs in, and the other.
    async fn twins(&self, release: &str) -> Result<(&'static str, &'static str)> {
        let is_first = self.shop.releases.get(release).await?.chosen_clusters().contains("eu-1");
        Ok(if is_first { ("eu-1", "eu-2") } else { ("eu-2", "eu-1") })
    }
}
