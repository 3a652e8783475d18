//! Hands a Deployment's replica count to its autoscaler, and takes it back. The Deployment is marked
//! for as long as the autoscaler may exist, and the capacity controller keeps off a marked one.

use k8s_openapi::api::apps::v1 as apps;
use serde_json::{Value, json};
use slipway_api::{Meta, annotation, role};
use slipway_plan::agent::install::{autoscaler, takeover};
use slipway_plan::agent::serving::Deployment;
use slipway_runtime::write::patch;

use super::{Halt, Pass, Work};

impl Pass<'_> {
    pub(super) async fn tend_autoscalers(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        for scaler in work.with_role(role::AUTOSCALER).collect::<Vec<_>>() {
            let snapshot = self.shared.context.glance(self.key);
            let scales =
                |it: &&std::sync::Arc<Deployment>| scaler["spec"]["scaleTargetRef"]["name"] == it.name;
            let Some(deployment) = snapshot.deployments.iter().find(scales) else { continue };
            if autoscaler::is_due(deployment, &snapshot) {
                if !deployment.is_autoscaled() {
                    self.mark(deployment, json!({annotation::AUTOSCALED: "true"})).await?;
                }
                self.ensure(work, scaler).await?;
                continue;
            }
            let place = self.locate(scaler).await?;
            if place.cached.is_none() && !deployment.is_autoscaled() {
                continue;
            }
            if let Some(live) = place.fetch().await?
                && (live.application_name() == work.target.application_name()
                    || takeover::is_helms(&live.metadata, work.target))
            {
                place.delete(&live).await?;
            }
            if deployment.is_autoscaled() {
                let total = deployment.replicas.to_string();
                self.mark(deployment, json!({annotation::AUTOSCALED: null, annotation::TOTAL: total}))
                    .await?;
            }
        }
        Ok(())
    }

    async fn mark(&self, deployment: &Deployment, annotations: Value) -> Result<(), Halt> {
        let context = &self.shared.context;
        let body =
            json!({"metadata": {"resourceVersion": deployment.resource_version, "annotations": annotations}});
        patch::<apps::Deployment, _>(
            &context.client,
            &context.deployments,
            &self.tenant.namespace,
            &deployment.name,
            body,
        )
        .await
        .map_err(|error| Halt::Again(error.into()))
    }
}
