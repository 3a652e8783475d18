//! The examples of `docs/process.md` and `docs/order.md`.

mod approvals;
mod calendars;
mod journal;
mod order;
mod shared_strategies;

use std::fmt::Debug;

use slipway_sandbox::recipes;

use crate::harness::*;

fn example(heading: &str, number: usize) -> Result<Value> {
    recipes::example(include_str!("../../../docs/process.md"), heading, number).map(Value::Object)
}

fn is_refused(outcome: Result<impl Debug>, part: &str) -> Result<()> {
    ensure!(outcome.as_ref().is_err_and(|it| format!("{it:#}").contains(part)), "not {part:?}: {outcome:?}");
    Ok(())
}

/// Someone whose rights end at the namespace's Applications and Releases.
struct Person<'a> {
    scenario: &'a Scenario<'a>,
    kubeconfig: tempfile::NamedTempFile,
}

impl Scenario<'_> {
    async fn person(&self, name: &str, group: &str) -> Result<Person<'_>> {
        let role = format!("create role {name} --verb=* --resource=applications,releases,journals");
        for grant in [role, format!("create rolebinding {name} --role={name} --user={name}")] {
            self.kubectl("management", &grant, &Value::Null).await?;
        }
        let mut config: Value = serde_json::from_slice(&std::fs::read(&self.fleet.sandbox.kubeconfig)?)?;
        config["users"][0]["user"]["as"] = name.into();
        config["users"][0]["user"]["as-groups"] = json!([group]);
        let person = Person { scenario: self, kubeconfig: tempfile::NamedTempFile::new()? };
        std::fs::write(&person.kubeconfig, config.to_string())?;
        until("the rights are in force", || person.kubectl("auth can-i patch releases", &Value::Null))
            .await?;
        Ok(person)
    }
}

impl Person<'_> {
    fn with_login(&self, words: &str) -> String {
        format!("{words} --kubeconfig={}", self.kubeconfig.path().display())
    }

    async fn mgmt(&self, words: &str) -> Result<String> {
        self.scenario.mgmt(&self.with_login(words), "").await
    }

    async fn kubectl(&self, words: &str, input: &Value) -> Result<String> {
        self.scenario.kubectl("management", &self.with_login(words), input).await
    }

    async fn patch(&self, object: &str, patch: Value) -> Result<String> {
        self.kubectl(&format!("patch {object} --type=merge --patch-file=/dev/stdin"), &patch).await
    }

    /// Returns its Release.
    async fn ship(&self, template: &Environment) -> Result<String> {
        let mut application = self.scenario.applications.get("hello").await?;
        application.spec.template = template.clone();
        application.metadata.resource_version = None;
        self.kubectl("replace -f-", &json!(application)).await?;
        self.scenario.current_release().await
    }
}
