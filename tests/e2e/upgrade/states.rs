//! An Application in each state that an upgrade may find, each in a namespace that is named for it.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use slipway_sandbox::example::template;
use slipway_sandbox::{charts, workspace};

use super::CLUSTERS;
use crate::harness::*;

const FIRST: usize = 0;
const SECOND: usize = 1;
const NAMESPACES: [&str; 9] =
    ["at-rest", "mid-step", "mid-wave", "draining", "moving", "aborted", "blocked", "stateful", "saved"];

pub struct States {
    folder: tempfile::TempDir,
}

fn at<'a>(world: &'a World, namespace: &str) -> Scenario<'a> {
    Scenario::new(world, namespace, "hello")
}

/// Two replicas in the first cluster. `shop` also has a Secret, a ConfigMap and a `pre-upgrade` hook.
fn version(s: &Scenario, chart: &str, image: &str) -> Environment {
    let mut template = template(&s.fleet.charts.url, &["eu"], image);
    template.chart.name = chart.into();
    let sizes = match chart {
        "hello" => json!({"replicaCount": 2}),
        "shop" => json!({"web": {"replicas": 2}, "worker": {"replicas": 0}}),
        _ => json!({}),
    };
    template.values.get_or_insert_default().extend(sizes.as_object().cloned().unwrap_or_default());
    template.cluster_requirements.selector =
        Some(Selector { match_labels: [("first".into(), "true".into())].into(), ..Default::default() });
    template.traffic = Some(Traffic { drain: Some("300ms".into()), ..Default::default() });
    template
}

async fn at_half(s: &Scenario<'_>, chart: &str) -> Result<String> {
    s.roll_out(&version(s, chart, "v1"), 2).await?;
    s.roll_out(&version(s, chart, "v2"), 1).await
}

/// The two newest Releases.
async fn pair(s: &Scenario<'_>) -> Result<[String; 2]> {
    let names = Vec::from_iter(s.all_releases().await?.iter().map(|it| it.name().to_owned()));
    names.last_chunk().cloned().context("there is no incumbent")
}

pub async fn roll_the_witness_out(world: &World) -> Result<()> {
    let s = at(world, "witness");
    // No cache has this version of the chart.
    let number = format!("1.0.{}", s.all_releases().await?.len());
    // Whichever program wrote the last key, it has to go.
    let (mut files, data) = (charts::shop()?, json!({&number: ""}));
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "keys"}, "data": data});
    files.insert("templates/keys.yaml".into(), map.to_string());
    s.fleet.charts.publish("shop", &number, &files)?;
    let mut template = version(&s, "shop", &number);
    template.chart.version = number;
    let release = s.roll_out(&template, 2).await?;
    assert_eq!(s.read("configmap/keys {.data}").await?, data.to_string());
    s.stands_in(FIRST, &[(&release, 2, 2)]).await.map(drop)
}

impl States {
    pub async fn leave(world: &World) -> Result<Self> {
        let (fleet, states) = (&world.fleet, Self { folder: tempfile::tempdir()? });
        try_join_all(NAMESPACES.iter().chain(&["witness"]).map(|it| fleet.create_namespace(it))).await?;
        let clusters = Api::<Cluster>::all(fleet.sandbox.management.client.clone());
        let keep_off_the_first = async |is_closed: bool| {
            let spec = json!({"scheduler": {"unschedulable": is_closed}});
            merge(
                &clusters,
                CLUSTERS[FIRST],
                json!({"metadata": {"labels": {"first": "true"}}, "spec": spec}),
            )
            .await
        };
        keep_off_the_first(true).await?;
        let moving = at(world, "moving");
        let mut anywhere = version(&moving, "hello", "moving");
        anywhere.cluster_requirements.selector = None;
        moving.roll_out(&anywhere, 2).await?;
        keep_off_the_first(false).await?;

        try_join_all(NAMESPACES.map(async |namespace| leave(&at(world, namespace)).await)).await?;
        roll_the_witness_out(world).await?;
        moving.plane(FIRST).kubelet.set_crashing("moving", true);
        fleet.command(&["clusters", "drain", CLUSTERS[SECOND], "--yes"], "").await?;
        moving.application_says(&["Relocating True"]).await?;
        moving.recovers_in(FIRST, &[(&moving.current_release().await?, 2, 0)]).await?;
        fleet.command(&["backup", "prepare", "-f", &states.backup()], "").await?;
        Ok(states)
    }

    fn backup(&self) -> String {
        self.folder.path().join("backup.yaml").display().to_string()
    }

    /// What an upgrade must leave as it is: Releases and their steps, pods, claims, and the runs of hooks.
    pub async fn facts(&self, world: &World) -> Result<BTreeSet<String>> {
        let mut facts = BTreeSet::new();
        for s in NAMESPACES.map(|namespace| at(world, namespace)) {
            facts.extend(s.all_releases().await?.iter().map(|it| {
                let state = (it.spec.target_step, it.achieved_step(), it.is_complete(), it.spec.aborted);
                format!("{}: Release {} {} {state:?}", s.ns, it.name(), it.uid())
            }));
            facts.extend(s.pod_uids().await?.iter().map(|uid| format!("{}: pod {uid}", s.ns)));
            for cluster in [FIRST, SECOND] {
                let census =
                    slipway_sandbox::observer::census(&s.plane(cluster).client, &s.ns, "hello").await?;
                facts.insert(format!("{}: in {}, {:?} serve", s.ns, CLUSTERS[cluster], census.serving));
            }
            facts.insert(format!("{}: hooks have run {} times", s.ns, s.jobs_made(FIRST)?));
        }
        let claims = at(world, "stateful").read("pvc {.items[*].metadata.uid}").await?;
        facts.insert(format!("stateful: the claims {claims}"));
        Ok(facts)
    }

    /// Takes each rollout to its end, or aborts it.
    pub async fn go_on(&self, world: &World) -> Result<()> {
        let moving = at(world, "moving");
        let release = moving.current_release().await?;
        moving.plane(FIRST).kubelet.set_crashing("moving", false);
        moving.settles_in(SECOND, &[]).await?;
        moving.stands_in(FIRST, &[(&release, 2, 2)]).await?;
        world.fleet.command(&["clusters", "drain", CLUSTERS[SECOND], "--undo"], "").await?;

        let saved = at(world, "saved");
        let (releases, pods) = (pair(&saved).await?, saved.pod_uids().await?);
        delete(&saved.applications, "hello").await?;
        saved.gone(&saved.applications, "hello").await?;
        world.fleet.command(&["backup", "restore", "--yes", "-f", &self.backup()], "").await?;
        saved.mgmt("wait hello --for step", "").await?;
        assert_eq!((pair(&saved).await?, saved.pod_uids().await?), (releases, pods));

        let others = NAMESPACES.iter().filter(|it| **it != "moving");
        try_join_all(others.map(async |namespace| go_on(&at(world, namespace)).await)).await.map(drop)
    }
}

async fn leave(s: &Scenario<'_>) -> Result<()> {
    match s.ns.as_str() {
        "at-rest" => drop(s.go_to(&at_half(s, "shop").await?, 2).await?),
        "mid-step" => {
            s.plane(FIRST).kubelet.set_crashing("late", true);
            let v1 = s.roll_out(&version(s, "shop", "v1"), 2).await?;
            let v2 = s.release(&version(s, "shop", "late")).await?;
            s.set_step(&v2, 2).await?;
            s.recovers_in(FIRST, &[(&v1, 2, 2), (&v2, 2, 0)]).await?;
            s.status_says(&["CrashLoopBackOff"]).await?;
        }
        "mid-wave" => {
            let mut template = version(s, "hello", "v1");
            (template.cluster_requirements.selector, template.cluster_requirements.regions[0].replicas) =
                (None, Some(2));
            s.roll_out(&template, 2).await?;
            template.values.get_or_insert_default().insert("image".into(), "v2".into());
            template.strategy.steps[1].clusters =
                serde_json::from_value(json!({"names": [CLUSTERS[FIRST]]}))?;
            template.strategy.steps[0].clusters = template.strategy.steps[1].clusters.clone();
            s.roll_out(&template, 1).await?;
        }
        "draining" => {
            let slowly = |image| Environment { traffic: None, ..version(s, "hello", image) };
            let (v1, v2) = (s.roll_out(&slowly("v1"), 2).await?, s.release(&slowly("v2")).await?);
            s.set_step(&v2, 2).await?;
            s.recovers_in(FIRST, &[(&v1, 2, 0), (&v2, 2, 2)]).await?;
        }
        "aborted" => {
            at_half(s, "shop").await?;
            s.mgmt("abort hello --yes", "").await?;
            let [v1, v2] = pair(s).await?;
            s.gone(&s.api::<InstallationTarget>(FIRST), &v2).await?;
            s.recovers_in(FIRST, &[(&v1, 2, 2)]).await?;
        }
        "blocked" => {
            at_half(s, "hello").await?;
            s.mgmt("block freeze -m sale", "").await?;
            s.application_says(&["Blocked True"]).await?;
        }
        "stateful" => {
            s.make_volumes(&["0", "1", "2"]).await?;
            let files = charts::read(&workspace().join("charts/examples/postgres"))?;
            s.fleet.charts.publish("postgres", "0.1.0", &files)?;
            at_half(s, "postgres").await?;
        }
        "saved" => {
            at_half(s, "hello").await?;
            merge(&s.applications, "hello", json!({"spec": {"deletionPolicy": "Orphan"}})).await?;
        }
        _ => {}
    }
    Ok(())
}

async fn go_on(s: &Scenario<'_>) -> Result<()> {
    let ([v1, v2], hooks) = (pair(s).await?, s.jobs_made(FIRST)?);
    match s.ns.as_str() {
        "at-rest" => {
            // What the last release rendered is enough for the way back.
            s.mgmt("rollback hello --hold --yes", "").await?;
            s.settles_in(FIRST, &[(&v1, 2, 2)]).await?;
        }
        "aborted" => {
            s.release_says(&v2, &["Aborted True"]).await?;
            s.stands_in(FIRST, &[(&v1, 2, 2)]).await?;
        }
        "blocked" => {
            s.application_says(&["Blocked True"]).await?;
            s.mgmt("abort hello --yes", "").await?;
            s.settles_in(FIRST, &[(&v1, 2, 2)]).await?;
        }
        "stateful" => {
            s.go_to(&v2, 2).await?;
            assert_eq!(s.read("pods {.items[*].spec.containers[0].image}").await?, "v2 v2 v2");
        }
        _ => {
            s.plane(FIRST).kubelet.set_crashing("late", false);
            s.go_to(&v2, 2).await?;
            s.stands_in(FIRST, &[(&v2, 2, 2)]).await?;
            if s.ns == "mid-wave" {
                s.stands_in(SECOND, &[(&v2, 2, 2)]).await?;
            }
        }
    }
    assert_eq!((s.all_releases().await?.len(), s.jobs_made(FIRST)?), (2, hooks), "{}", s.ns);
    Ok(())
}
