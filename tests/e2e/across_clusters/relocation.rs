//! Drains and a failover, under a watch on every cluster's endpoints.

use std::collections::BTreeMap;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;

use super::*;

const SCALER: &str = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: '{{ .Release.Name }}'}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: '{{ .Release.Name }}'}, maxReplicas: 9}}";

impl Stack {
    async fn drain(&self, cluster: &str, drain: bool) -> Result<()> {
        self.fleet
            .command(&["clusters", "drain", cluster, if drain { "--yes" } else { "--undo" }], "")
            .await
            .map(drop)
    }

    /// How many pods served in these clusters together, after each change so far. They share one etcd.
    async fn serving(&self, application: &str, clusters: &[&str]) -> Result<Vec<usize>> {
        let mut changes = BTreeMap::new();
        for ((name, _), observer) in
            ZONES.iter().zip(&self.observers).filter(|((name, _), _)| clusters.contains(name))
        {
            let history = observer.history(NAMESPACE, application).await?;
            changes
                .extend(history.iter().map(|it| (it.revision, (name, it.serving.values().sum::<usize>()))));
        }
        let mut latest = BTreeMap::new();
        let totals = changes.into_values().map(|(name, count)| {
            latest.insert(name, count);
            latest.values().sum()
        });
        Ok(totals.collect())
    }

    async fn is_clean(&self, application: &str, cluster: &str) -> Result<()> {
        let check = || async {
            let left = self
                .kubectl(
                    cluster,
                    &format!("get it,ct,tt,all,configmaps,secrets -l shipper-app={application} -o name"),
                )
                .await?;
            left.is_empty().then_some(()).context(left)
        };
        until(&format!("nothing is left in {cluster}"), check).await
    }
}

pub async fn drains_in_mid_rollout_under_a_block(s: &Stack, v1: &str, v2: &str) -> Result<()> {
    let ((old, new), all) = (s.twins(v2).await?, ["eu-1", "eu-2", "eu-3"]);
    let blocks = Api::<RolloutBlock>::namespaced(s.fleet.sandbox.management.client.clone(), NAMESPACE);
    blocks.create(&PostParams::default(), &RolloutBlock::new("freeze", RolloutBlockSpec::default())).await?;
    s.says("shop", &["Blocked True"]).await?;
    let before = s.serving("shop", &all).await?;

    s.drain("eu-3", true).await?;
    s.says("shop", &["Relocating False NoReplacement", "eu-3 is drained"]).await?;
    s.drain(old, true).await?;
    s.serves("shop", new, &[(v1, 1), (v2, 1)]).await?;
    s.is_clean("shop", old).await?;
    assert_eq!(s.serving("shop", &all).await?[before.len()..].iter().min(), before.last());
    assert_eq!(s.inputs_in(new, v1).await?, format!("{new} {new}"));
    s.serves("shop", "eu-3", &[(v1, 2), (v2, 2)]).await?;

    for cluster in [old, "eu-3"] {
        s.drain(cluster, false).await?;
    }
    delete(&blocks, "freeze").await?;
    s.shop.go_to(v2, 1).await?;
    s.serves("shop", new, &[(v2, 2)]).await
}

pub async fn keeps_an_autoscaled_size_through_a_drain_and_a_failover(s: &Stack) -> Result<()> {
    let mut files = slipway_sandbox::charts::hello();
    files.insert("templates/scaler.yaml".into(), SCALER.into());
    s.fleet.charts.publish("scaled", "0.1.0", &files)?;
    let (scaled, mut template) =
        (s.handle("scaled"), slipway_sandbox::example::template(&s.fleet.charts.url, &["eu"], "v1"));
    template.chart.name = "scaled".into();
    template.cluster_requirements.selector =
        Some(Selector { match_labels: [("zone".into(), "a".into())].into(), ..Default::default() });
    let v1 = scaled.release(&template).await?;
    scaled.go_to(&v1, 2).await?;
    let (first, second) = s.twins(&v1).await?;
    let scale_in = async |cluster: &str, replicas: usize| {
        let scalers = Api::<HorizontalPodAutoscaler>::namespaced(s.plane(cluster)?.client.clone(), NAMESPACE);
        until("the autoscaler is at work", || async { Ok(scalers.get(&v1).await?) }).await?;
        s.kubectl(cluster, &format!("scale deployment {v1} --replicas={replicas}")).await?;
        s.serves("scaled", cluster, &[(&v1, replicas)]).await?;
        let is_known = || async {
            let placements = scaled.releases.get(&v1).await?.status.unwrap_or_default().placements;
            ensure!(
                placements.iter().flat_map(|it| &it.autoscaled).map(|it| it.replicas as usize).eq([replicas])
            );
            Ok(())
        };
        until("mgmt knows the size", is_known).await
    };
    scale_in(first, 4).await?;
    let before = s.serving("scaled", &[first, second]).await?.len();
    s.drain(first, true).await?;
    s.is_clean("scaled", first).await?;
    assert_eq!(s.serving("scaled", &[first, second]).await?[before..].iter().min(), Some(&4));
    s.drain(first, false).await?;

    scale_in(second, 6).await?;
    merge(&scaled.applications, "scaled", json!({"spec": {"failover": {"after": "2s"}}})).await?;
    s.plane(second)?.api_server.kill();
    s.serves("scaled", first, &[(&v1, 6)]).await?;
    s.says("scaled", &["Ready True"]).await?;
    let before = s.serving("scaled", &[first]).await?.len();
    s.plane(second)?.api_server.start()?;
    s.is_clean("scaled", second).await?;
    assert!(s.serving("scaled", &[first]).await?[before - 1..].iter().all(|count| *count == 6));
    Ok(())
}

pub async fn keeps_a_leader_serving_until_its_follower_has_moved(s: &Stack) -> Result<()> {
    let (old, new) = ("eu-1", "eu-2");
    let close = |is_closed: bool| {
        merge(&s.clusters, new, json!({"spec": {"scheduler": {"unschedulable": is_closed}}}))
    };
    close(true).await?;
    let mut releases = Vec::new();
    for name in ["base", "caller"] {
        let mut template = slipway_sandbox::example::template(&s.fleet.charts.url, &["eu"], name);
        s.fleet.charts.publish(name, "0.1.0", &slipway_sandbox::charts::hello())?;
        template.chart.name = name.into();
        template.cluster_requirements.selector =
            Some(Selector { match_labels: [("zone".into(), "a".into())].into(), ..Default::default() });
        let release = s.handle(name).release(&template).await?;
        s.handle(name).go_to(&release, 2).await?;
        releases.push(release);
    }
    merge(&s.shop.applications, "caller", json!({"spec": {"after": [{"application": "base"}]}})).await?;
    close(false).await?;

    s.plane(new)?.kubelet.set_crashing("caller", true);
    s.drain(old, true).await?;
    s.says("base", &["Relocating True Emptying", "as soon as caller has moved too"]).await?;
    let crashes =
        || async { says(s.shop.releases.get(&releases[1]).await?.conditions(), &["CrashLoopBackOff"]) };
    until("the follower cannot start there", crashes).await?;
    s.serves("base", old, &[(&releases[0], 4)]).await?;
    s.plane(new)?.kubelet.set_crashing("caller", false);
    s.is_clean("base", old).await?;
    s.drain(old, false).await
}
