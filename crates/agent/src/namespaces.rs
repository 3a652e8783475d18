//! Where the agent may install, and the namespaces that `mgmt` asks it for.

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use slipway_api::{Meta, Write, label};
use slipway_runtime::cache::{Head, application_key};
use slipway_runtime::write::{WriteError, apply, post_params};

use crate::Flags;
use crate::context::Context;

/// The key of every request for a namespace. An Application's key has a slash.
pub const REQUESTS: &str = "namespace requests";

pub fn check(flags: &Flags, namespace: &str) -> Result<(), String> {
    if namespace.starts_with("kube-") || namespace == flags.common.namespace {
        Err(format!(
            "nothing is installed in the system namespace {namespace:?}; move the Application to another"
        ))
    } else if !flags.namespaces.iter().any(|glob| glob.is_match(namespace)) {
        Err(format!(
            "the agent may not install in the namespace {namespace:?}; add it to the agent's --namespaces"
        ))
    } else {
        Ok(())
    }
}

pub fn request_or_application(target: &Head) -> Vec<String> {
    Vec::from_iter(if target.label(label::NAMESPACE_REQUEST).is_some() {
        Some(REQUESTS.into())
    } else {
        application_key(target)
    })
}

pub async fn answer_requests(context: &Context) -> Result<()> {
    let flags = &context.flags;
    let mut outcome = Ok(());
    for request in context
        .installations
        .get(REQUESTS)?
        .into_iter()
        .filter(|request| request.ns() == flags.common.namespace)
    {
        if flags.create_namespaces && check(flags, request.name()).is_ok() {
            let mut namespace = Namespace::default();
            namespace.metadata.name = Some(request.name().into());
            match Api::all(context.client.clone())
                .create(&post_params(), &namespace)
                .await
                .map_err(WriteError::from)
            {
                Ok(_) | Err(WriteError::Stale) => {}
                Err(error) => tracing::warn!("cannot create the namespace {}: {error}", request.name()),
            }
        }
        outcome = outcome.and(apply(&context.client, &context.installations, &Write::Delete(request)).await);
    }
    Ok(outcome?)
}
