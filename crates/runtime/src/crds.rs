//! The `crds` command of both programs.

use std::io::Write;

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub fn print(crds: &[CustomResourceDefinition]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for crd in crds {
        match write!(out, "---\n{}", serde_saphyr::to_string(crd)?) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => break,
            outcome => outcome?,
        }
    }
    Ok(())
}
