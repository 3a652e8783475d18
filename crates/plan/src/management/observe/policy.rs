//! What an Application's own namespace does not decide: shared Strategies, and the key for seals.

use std::sync::Arc;

use slipway_api::{Environment, SharedStrategy, Strategy};

use super::seal::Key;

/// `None` if there is none of that name. The error says why that is not known, or why it cannot be read.
pub type Lookup = Option<Result<Arc<SharedStrategy>, String>>;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Without one, nothing is approved.
    pub key: Option<Key>,
    /// `--require-strategy`.
    pub requires_strategy: bool,
    pub system_namespace: String,
    /// What the template's `strategyRef` finds in the Application's namespace, unless that is the system's.
    pub own: Lookup,
    /// And in the system namespace.
    pub shared: Lookup,
}

impl Policy {
    /// Why `--require-strategy` does not let the template roll out.
    pub fn objection(&self, template: &Environment) -> Option<String> {
        let (what, system) = match &template.strategy_ref {
            None => ("has a strategy of its own".into(), &self.system_namespace),
            Some(named) if matches!(self.own, Some(Ok(_))) => {
                (format!("names its namespace's own Strategy {:?}", named.name), &self.system_namespace)
            }
            Some(_) => return None,
        };
        self.requires_strategy.then(|| {
            format!(
                "the template {what}, and mgmt runs with --require-strategy; name one of `kubectl -n {system} get strategies` in strategyRef"
            )
        })
    }

    /// What a new Release of the template would get.
    pub fn strategy<'a>(&'a self, template: &'a Environment) -> Result<&'a Strategy, String> {
        self.objection(template).map_or(Ok(()), Err)?;
        let Some(named) = &template.strategy_ref else { return Ok(&template.strategy) };
        match self.own.as_ref().or(self.shared.as_ref()) {
            Some(found) => found.as_ref().map(|it| &it.spec).map_err(Clone::clone),
            None => Err(format!(
                "there is no Strategy {:?} in this namespace or in {}; `kubectl get strategies -A` lists them",
                named.name, self.system_namespace
            )),
        }
    }
}
