//! The `crds` command of both programs.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub fn yaml(crds: &[CustomResourceDefinition]) -> Result<String> {
    crds.iter().map(|crd| Ok(format!("---\n{}", serde_saphyr::to_string(crd)?))).collect()
}

pub fn print(crds: &[CustomResourceDefinition]) -> Result<()> {
    match std::io::stdout().write_all(yaml(crds)?.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
