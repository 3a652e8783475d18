//! Reads a Release's outputs from its objects. The watches on those bring a pass when one changes.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use slipway_api::InstallationTarget;
use slipway_chart::Manifest;
use slipway_plan::agent::install::{Outcome, outputs};

use super::{Halt, Pass};

impl Pass<'_> {
    /// Returns why some have no value. It fails if one cannot be read now, so that no status vouches for an old one.
    pub(super) async fn read_outputs(
        &mut self,
        target: &InstallationTarget,
        manifest: &Manifest,
        values: &mut BTreeMap<String, String>,
    ) -> Result<Vec<String>> {
        let mut troubles = Vec::new();
        values.clear();
        for output in &target.spec.outputs {
            let rendered = match outputs::source(output, &manifest.objects) {
                Ok(rendered) => rendered,
                Err(trouble) => {
                    troubles.push(trouble);
                    continue;
                }
            };
            let fetch = async { self.locate(rendered).await?.fetch_json().await };
            match fetch.await.map(|live| Some(outputs::read(output, &live?, &manifest.secrets))) {
                Ok(Some(Ok(value))) => _ = values.insert(output.name.clone(), value),
                Ok(Some(Err(trouble))) => troubles.push(trouble),
                // The installation says why the object is not there.
                Ok(None) | Err(Halt::Report(Outcome::Refused(_))) => {}
                Err(Halt::Report(outcome)) => bail!("cannot read the output {:?}: {outcome:?}", output.name),
                Err(Halt::Again(cause)) => return Err(cause),
            }
        }
        Ok(troubles)
    }
}
