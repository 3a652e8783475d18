//! `examples/ordered`.

use slipway_sandbox::{charts, workspace};

use super::*;

const STACK: [&str; 3] = ["database", "api", "front-end"];

#[test]
fn a_stack_comes_up_and_is_upgraded_in_its_order_however_it_is_applied() -> Result<()> {
    shared("ordered", async |s| {
        s.fleet.charts.publish(
            "postgres",
            "0.1.0",
            &charts::read(&workspace().join("charts/examples/postgres"))?,
        )?;
        let folder = tempfile::tempdir()?;
        let apply = async |name: &str, build: &str| {
            let text = std::fs::read_to_string(folder.path().join(format!("{name}.yaml")))?;
            let text = text.replace("\"1\"", &format!("{build:?}")).replace("1.27", &format!("1.27.{build}"));
            s.fleet.sandbox.kubectl(&["apply", "-n", &s.ns, "-f-"], &text).await
        };
        for file in workspace().join("examples/ordered").read_dir()?.flatten() {
            let text = std::fs::read_to_string(file.path())?
                .replace("https://charts.example.com", &s.fleet.charts.url);
            std::fs::write(folder.path().join(file.file_name()), text)?;
        }
        let helm = s.fleet.sandbox.tools().path("helm");
        is_in_order(
            &s.mgmt(&format!("plan -f {} --helm={}", folder.path().display(), helm.display()), "").await?,
            "ordered/",
        )?;

        let [database, api, front_end] = STACK.map(|name| s.neighbour(&s.ns, name));
        for name in ["strategy", "front-end", "api", "database"] {
            apply(name, "1").await?;
        }
        for (follower, leader) in [(&api, "database"), (&front_end, "api")] {
            let release = follower.current_release().await?;
            follower
                .release_says(
                    &release,
                    &["WaitingForLeader", &format!("after {leader}, which has yet to complete")],
                )
                .await?;
            assert_eq!(follower.names::<InstallationTarget>(EU).await?, [""; 0]);
        }
        is_in_order(&s.mgmt("status", "").await?, "ordered   ")?;
        let cycle =
            merge(&s.applications, "database", json!({"spec": {"after": [{"application": "front-end"}]}}))
                .await;
        is_refused(cycle.map_err(Into::into), "database after front-end after api after database")?;

        for cluster in CLUSTERS {
            database.make_volumes_in(cluster, &["0"]).await?;
        }
        front_end.application_says(&["Ready True"]).await?;
        for cluster in [EU, US] {
            let address =
                s.api::<Service>(cluster).get("database-primary").await?.spec.and_then(|it| it.cluster_ip);
            let settings =
                s.api::<ConfigMap>(cluster).list(&ListParams::default().labels("shipper-app=api")).await?;
            let given = settings.iter().find_map(|it| it.data.as_ref()?.get("DATABASE").cloned());
            assert_eq!(given, Some(address.context("it has no address")? + ":5432"));
        }

        apply("front-end", "2").await?;
        let second = front_end.current_release().await?;
        front_end.release_says(&second, &["api, which has yet to get the label build=2"]).await?;
        apply("api", "2").await?;
        let started = front_end.release_says(&second, &["ClustersChosen True"]).await?;
        ensure!(s.releases.get(&api.current_release().await?).await?.is_complete(), "{started:?}");
        front_end.release_says(&second, &["Complete True"]).await.map(drop)
    })
}

fn is_in_order(text: &str, before_each_name: &str) -> Result<()> {
    let spaced = |text: &str| text.split(' ').filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ");
    let places = STACK.map(|name| spaced(text).find(&spaced(&format!("{before_each_name}{name}"))));
    ensure!(places[0].is_some() && places.is_sorted(), "{text}");
    Ok(())
}
