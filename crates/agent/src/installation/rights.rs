//! Turns the first refusal of the deployer into all the rights that the chart lacks.

use serde_json::Value;
use slipway_api::rendered::Rendered;
use slipway_api::{InstallationTarget, Meta};
use slipway_chart::Manifest;
use slipway_plan::agent::install::Outcome;
use slipway_plan::agent::install::rights::{Needs, is_refusal, without_name};

use super::kept::Kept;
use super::window::Refusal;
use super::{Halt, Pass};

/// A render that was refused a read is not kept: it took for absent what may be there.
pub struct Denial {
    first: Refusal,
    grant: Option<Value>,
    /// The values from Secrets that it was rendered with.
    pub secrets: Vec<String>,
}

impl Denial {
    fn halt(&self) -> Halt {
        let cause = match self.secrets.is_empty() {
            true => self.first.message.clone(),
            false => without_name(&self.first.message),
        };
        Halt::refused(format!("the chart cannot be rendered: {cause}"))
    }
}

impl Pass<'_> {
    /// Fails if the render was refused what it needs. `manifest` is `None` if it failed, perhaps because of that.
    pub(super) async fn check_reads(
        &mut self,
        target: &InstallationTarget,
        manifest: Option<&Manifest>,
        mut refusals: Vec<Refusal>,
        secrets: &[String],
    ) -> Result<(), Halt> {
        let objects = manifest.map_or(&[][..], |it| &it.objects);
        // Helm looks for each object before an install. These need no rights if they are there.
        let given = objects
            .iter()
            .filter(|it| it.is_definition())
            .map(|it| format!("/customresourcedefinitions/{}", it.name()));
        let given = Vec::from_iter(given.chain([format!("/api/v1/namespaces/{}", target.ns())]));
        refusals.retain(|refusal| !given.iter().any(|end| refusal.path.ends_with(end)));
        let Some(first) = refusals.first().cloned() else { return Ok(()) };
        let grant =
            self.grant(target, objects, refusals.iter().map(|it| it.message.as_str()).collect()).await;
        let denial = Denial { first, grant, secrets: secrets.into() };
        Err(self.memory.denials.entry(target.uid().into()).insert_entry(denial).get().halt())
    }

    /// Asking again costs far less than rendering again.
    pub(super) async fn await_reads(&mut self, target: &InstallationTarget) -> Result<(), Halt> {
        let Some(denial) = self.memory.denials.get(target.uid()) else { return Ok(()) };
        let read = axum::http::Request::get(format!("{}?limit=1", denial.first.path))
            .body(kube::client::Body::empty());
        let answer = self.tenant.client.send(read.map_err(|error| Halt::Again(error.into()))?).await;
        if answer.is_ok_and(|it| it.status() == 403) {
            return Err(denial.halt());
        }
        self.memory.denials.remove(target.uid());
        Ok(())
    }

    async fn grant(
        &self,
        target: &InstallationTarget,
        objects: &[Value],
        refusals: Vec<&str>,
    ) -> Option<Value> {
        let served = self.shared.catalogue.current().await.ok()?;
        let needs = Needs::of(objects, target.ns(), |object| served.resource(object));
        refusals.into_iter().fold(needs, Needs::with_refusal).grant(target.application_name()?)
    }

    /// If the outcome is for want of rights, adds the remedy, and returns the roles and bindings too.
    pub(super) async fn with_grant(
        &self,
        target: &InstallationTarget,
        outcome: Outcome,
    ) -> (Outcome, Option<Value>) {
        let message = match &outcome {
            Outcome::Refused(message) if is_refusal(message) => message,
            _ => return (outcome, None),
        };
        let manifest = self.memory.kept.get(target.uid()).and_then(Kept::manifest);
        let grant = match self.memory.denials.get(target.uid()) {
            Some(denial) => denial.grant.clone(),
            None => self.grant(target, manifest.as_ref().map_or(&[], |it| &it.objects), vec![message]).await,
        };
        let remedy = match grant {
            Some(_) => format!(
                "`kubectl get installationtarget {} -n {} -o jsonpath={{.status.rightsNeeded}}` prints all the rights that the chart lacks, for an admin to read and grant with `kubectl apply -f -`",
                target.name(),
                target.ns()
            ),
            None => "an admin can grant that account more by RBAC".into(),
        };
        // For a role, the API server goes on to list each rule on a line of its own.
        let cause = message.lines().next().unwrap_or_default().trim_end_matches(':');
        (Outcome::Refused(format!("{cause}; {remedy}")), grant)
    }
}
