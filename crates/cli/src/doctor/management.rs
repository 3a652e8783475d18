//! The checks of the management cluster.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::PostParams;
use serde_json::{from_value, json};
use slipway_api::meta::join;
use slipway_api::{Application, GROUP, Meta, annotation, crds};
use slipway_plan::common::shards::Shard;
use slipway_runtime::client::describe;
use slipway_runtime::now;

use super::finding::{Finding, Grade, Outcome, all_about, kubernetes};
use super::rights::Account;
use super::schemas;
use crate::clusters::rights::{MGMT_CHART, of_chart};
use crate::hub::{Hub, explain, posting};

const UPGRADE: &str = "install or upgrade the chart slipway-mgmt";
/// Far longer than the Lease lasts, since the clock here may differ from the leader's.
const STALE_SECONDS: i64 = 60;

pub async fn examine(hub: &Hub, version: &str, namespace: &str, account: &str) -> Vec<Finding> {
    let account = Account { client: &hub.client, namespace, name: Some(account) };
    let rights = async {
        account
            .check(
                &of_chart(MGMT_CHART)?,
                &format!("{UPGRADE}, or pass --management-cluster-service-account"),
            )
            .await
    };
    all_about(
        "management",
        [
            ("Kubernetes", Ok(kubernetes(version))),
            ("CRDs", schemas::check(&hub.client, crds::management(), UPGRADE).await),
            ("leader", leader(&hub.within(namespace)).await),
            ("webhook", webhook(&hub.within(namespace)).await),
            ("rights", rights.await),
            ("Secrets", secrets(hub, &account).await),
        ],
    )
}

async fn leader(system: &Hub) -> Result<Outcome> {
    let read = async |shard: Shard| system.api::<Lease>().get_opt(&shard.lease("slipway-mgmt")).await;
    let Some(first) = read(Shard::ONLY).await.map_err(explain)? else {
        return Ok(
            Grade::Warning.saying("there is no Lease; mgmt has never run, or runs without --leader-elect")
        );
    };
    let count = first.annotation(annotation::SHARDS).and_then(|it| it.parse().ok());
    let mut hosts = Vec::new();
    for shard in Shard::all(count.unwrap_or(Shard::ONLY.count)) {
        let spec = read(shard).await.map_err(explain)?.and_then(|it| it.spec).unwrap_or_default();
        let is_renewed =
            spec.renew_time.is_some_and(|it| now().duration_since(it.0).as_secs() < STALE_SECONDS);
        let Some(holder) = spec.holder_identity.filter(|_| is_renewed) else {
            let lack = match shard.index {
                0 => "no replica leads, so each cluster's state below is old".into(),
                index => format!("no replica leads shard {index}, so its rollouts stand still"),
            };
            return Ok(Grade::Broken.saying(format!("{lack}; look at the pods of slipway-mgmt")));
        };
        hosts.push(holder.split('_').next().unwrap_or_default().to_owned());
    }
    Ok(Grade::Good.saying(hosts.join(", ")))
}

/// Has the API server try out an Application that only the webhook can object to.
async fn webhook(system: &Hub) -> Result<Outcome> {
    let validating = Api::<ValidatingWebhookConfiguration>::all(system.client.clone()).get_opt(GROUP).await;
    let mutating = Api::<MutatingWebhookConfiguration>::all(system.client.clone()).get_opt(GROUP).await;
    if validating.map_err(explain)?.is_none() || mutating.map_err(explain)?.is_none() {
        return Ok(Grade::Broken.saying(format!("it is not registered; {UPGRADE}")));
    }
    const NO_BLOCK: &str = "slipway-doctor/no-such-block";
    let template = json!({
        "chart": {"name": "probe", "version": "1.0.0", "repoUrl": "https://charts.invalid"},
        "clusterRequirements": {"regions": [{"name": "none"}]},
        "strategy": {"steps": [{"name": "all", "weight": 100}]},
    });
    let metadata = json!({"name": "slipway-doctor", "annotations": {annotation::BLOCK_OVERRIDE: NO_BLOCK}});
    let probe: Application = from_value(json!({"metadata": metadata, "spec": {"template": template}}))?;
    let remedy =
        "see that the pods of slipway-mgmt are ready, and that the API server may reach their port 9443";
    Ok(match system.api().create(&PostParams { dry_run: true, ..posting() }, &probe).await {
        Ok(_) => Grade::Broken.saying(format!("it lets through what it should deny; {remedy}")),
        Err(error) => match describe(&error) {
            said if said.contains(NO_BLOCK) => Grade::Good.saying("it answers"),
            said if said.contains("failed calling webhook") => {
                Grade::Broken.saying(format!("{said}; {remedy}"))
            }
            _ => return Err(explain(error)),
        },
    })
}

async fn secrets(hub: &Hub, account: &Account<'_>) -> Result<Outcome> {
    let reading = |namespace: &str, name: &str| ResourceAttributes {
        verb: Some("get".into()),
        resource: Some("secrets".into()),
        namespace: Some(namespace.into()),
        name: Some(name.into()),
        ..ResourceAttributes::default()
    };
    let mut needed = BTreeSet::new();
    for application in hub.list::<Application>("").await? {
        let keys = application.spec.template.chart.verify.as_ref().map(|it| &it.secret_ref);
        let names = application.spec.chart_secret_ref.iter().chain(keys);
        needed.extend(names.map(|secret| (application.ns().to_owned(), secret.name.clone())));
    }
    if account.may(&reading("", "")).await? {
        let namespaces = join(BTreeSet::from_iter(needed.iter().map(|(namespace, _)| namespace)));
        return Ok(Grade::Warning.saying(format!(
            "mgmt may read every Secret; in its chart set chartSecrets to {{enabled: false, namespaces: [{namespaces}]}}"
        )));
    }
    let mut closed = BTreeSet::new();
    for (namespace, name) in &needed {
        if !account.may(&reading(namespace, name)).await? {
            closed.insert(namespace);
        }
    }
    Ok(match closed.is_empty() {
        true => Grade::Good.saying("mgmt may read those that charts need, and not every one"),
        false => Grade::Broken.saying(format!(
            "mgmt may not read a chart's Secret; add {} to chartSecrets.namespaces in its chart",
            join(closed)
        )),
    })
}
