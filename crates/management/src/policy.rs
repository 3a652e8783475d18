//! Looks up a template's Strategy, and keeps the key with which `mgmt` seals annotations.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use slipway_api::{Application, Meta, Write};
use slipway_plan::management::observe::policy::{Lookup, Policy};
use slipway_plan::management::observe::seal::Key;
use slipway_runtime::write::apply;

use crate::context::Context;

/// In the system namespace.
pub const KEY_SECRET: &str = "slipway-seal";

pub fn of(context: &Context, application: Option<&Application>) -> Policy {
    let system = &context.flags.namespace;
    let look_in = |namespace: &str| -> Lookup {
        let name = &application?.spec.template.strategy_ref.as_ref()?.name;
        let found = context.strategies.get(&format!("{namespace}/{name}")).map_err(|cause| cause.to_string());
        context.strategies.list_failure().map(Err).or(found.map(|mut it| it.pop()).transpose())
    };
    Policy {
        key: key(context),
        requires_strategy: context.requires_strategy,
        system_namespace: system.clone(),
        own: application.map(Meta::ns).filter(|it| it != system).and_then(look_in),
        shared: look_in(system),
    }
}

pub fn key_secret(context: &Context) -> Option<Arc<Secret>> {
    context.secrets.peek(KEY_SECRET).pop()
}

pub fn key(context: &Context) -> Option<Key> {
    Key::new(&key_secret(context)?.data.as_ref()?.get("key")?.0)
}

/// For the leader.
pub async fn make_key(context: &Context) -> Result<()> {
    if context.secrets.get(KEY_SECRET)?.is_empty() {
        let mut bytes = vec![0; 32];
        getrandom::fill(&mut bytes)?;
        let mut secret =
            Secret { data: Some([("key".into(), ByteString(bytes))].into()), ..Secret::default() };
        (secret.metadata.name, secret.metadata.namespace) =
            (Some(KEY_SECRET.into()), Some(context.flags.namespace.clone()));
        apply(&context.client, &context.secrets, &Write::Create(secret)).await?;
    }
    Ok(())
}

/// `key` is a Strategy's `namespace/name`.
pub fn note_change(context: &Context, key: &str) {
    let name = key.split_once('/').map(|(_, name)| name);
    let names_it =
        |it: &&Arc<Application>| it.spec.template.strategy_ref.as_ref().map(|it| it.name.as_str()) == name;
    context.applications.all().iter().filter(names_it).for_each(|it| context.enqueue(&it.qualified_name()));
}
