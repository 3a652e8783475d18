//! `docs/reference.md`, from the schemas that the types give.

use serde_json::{Value, json};
use slipway_api::crds;
use slipway_api::rendered::items;

const PREFACE: &str = "# Fields

<!-- Written by `cargo xtask crds`, from crates/api. -->

Every kind is in `shipper.booking.com/v1alpha1`. A field in bold is required. [Status](status.md) has the
conditions. Only Slipway writes the targets of the application clusters, and `kubectl explain` shows their fields.
";

pub fn text() -> String {
    let mut page = Page { text: PREFACE.into(), shapes: Vec::new() };
    for crd in crds::management() {
        page.text += &format!("\n## {}\n\n| Field | Type | Meaning |\n|---|---|---|\n", crd.spec.names.kind);
        let parts = &crds::schema(&crd)["properties"];
        ["spec", "status"].into_iter().for_each(|part| page.describe(part, &parts[part]));
    }
    page.text
}

struct Page {
    text: String,
    /// The fields of each object that has been described, and where.
    shapes: Vec<(Value, String)>,
}

fn kind_of(schema: &Value) -> String {
    match (schema["type"].as_str(), items(&schema["enum"])) {
        (Some("array"), _) => format!("list of {}", kind_of(&schema["items"])),
        (kind, []) => kind.unwrap_or("any").into(),
        (_, choices) => {
            Vec::from_iter(choices.iter().map(|it| format!("`{}`", it.as_str().unwrap_or_default())))
                .join(", ")
        }
    }
}

impl Page {
    fn describe(&mut self, path: &str, object: &Value) {
        for (name, field) in object["properties"].as_object().into_iter().flatten() {
            let (inner, brackets) =
                if field["type"] == "array" { (&field["items"], "[]") } else { (field, "") };
            let (path, fields) = (format!("{path}.{name}"), &inner["properties"]);
            let known = self
                .shapes
                .iter()
                .find(|(shape, _)| shape == fields)
                .map(|(_, place)| format!(" Like `{place}`."));
            let bold = if items(&object["required"]).contains(&json!(name)) { "**" } else { "" };
            let meaning =
                field["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|");
            let meaning = meaning + known.as_deref().unwrap_or_default();
            self.text += &format!("| {bold}`{path}`{bold} | {} | {} |\n", kind_of(field), meaning.trim());
            if known.is_none() && fields.is_object() && name != "conditions" {
                self.shapes.push((fields.clone(), path.clone()));
                self.describe(&(path + brackets), inner);
            }
        }
    }
}
