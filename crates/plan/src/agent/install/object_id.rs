//! The name of an installed object.

use serde_json::Value;
use slipway_api::rendered::Rendered;

/// Names an object whatever its API version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    /// An object that names no namespace is in `home`.
    pub fn of(object: &Value, home: &str) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        Self {
            group: text("/apiVersion")
                .and_then(|version| version.split_once('/'))
                .map_or("", |(group, _)| group)
                .into(),
            kind: text("/kind").unwrap_or_default().into(),
            namespace: text("/metadata/namespace").unwrap_or(home).into(),
            name: text("/metadata/name").unwrap_or_default().into(),
        }
    }

    /// The kind that a CustomResourceDefinition adds.
    pub fn defined_by(object: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (group, kind) = (text(&object["spec"]["group"]), text(&object["spec"]["names"]["kind"]));
        object.is_definition().then_some(Self { group, kind, namespace: String::new(), name: String::new() })
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }
}

impl std::fmt::Display for ObjectId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?}", self.kind, self.name)
    }
}
