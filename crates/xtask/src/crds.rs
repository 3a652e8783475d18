//! Keeps the committed CRDs the same as the types.

use anyhow::{Result, ensure};
use slipway_api::crds;
use slipway_runtime::crds::yaml;

pub fn run(only_check: bool) -> Result<()> {
    let folder = slipway_sandbox::workspace().join("crds");
    for (file, crds) in [("management.yaml", crds::management()), ("application.yaml", crds::application())] {
        let (path, text) = (folder.join(file), yaml(&crds)?);
        if only_check {
            ensure!(
                std::fs::read_to_string(&path).is_ok_and(|found| found == text),
                "crds/{file} is out of date; run `cargo xtask crds`"
            );
        } else {
            std::fs::create_dir_all(&folder)?;
            std::fs::write(path, text)?;
        }
    }
    Ok(())
}
