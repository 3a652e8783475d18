//! The recipes of `docs/strategies.md`, with times that suit a sandbox.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use slipway_api::Environment;

const PAGE: &str = include_str!("../../../docs/strategies.md");

/// The template with the recipe under this heading. Each timer runs for a second.
pub fn apply(heading: &str, template: &Environment) -> Result<Environment> {
    let mut template = json!(template);
    for (field, value) in example(&PAGE.replace("[1m]", "[5s]"), heading, 0)? {
        template[field] = value;
    }
    let mut template: Environment = serde_json::from_value(template)?;
    for step in &mut template.strategy.steps {
        let times = step.checks.iter_mut().map(|check| &mut check.interval).chain([&mut step.advance_after]);
        times.flatten().for_each(|time| *time = "1s".into());
    }
    Ok(template)
}

/// The YAML block with this number under a heading of a page.
pub fn example(page: &str, heading: &str, number: usize) -> Result<serde_json::Map<String, Value>> {
    let (_, section) =
        page.split_once(&format!("# {heading}\n")).with_context(|| format!("there is no {heading:?}"))?;
    let text = section.split("```").filter_map(|block| block.strip_prefix("yaml")).nth(number);
    Ok(serde_saphyr::from_str(text.context("it has no such YAML")?)?)
}
