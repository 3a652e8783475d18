//! One rendered object, and edits to it that say which field is mistyped.

use serde_json::{Map, Value};
use slipway_api::annotation;
use slipway_api::rendered::{Labels, Rendered};

use super::{MAX_KEYS, ShapeError};

#[derive(Clone)]
pub struct Object(pub Value);

impl Rendered for Object {
    fn json(&self) -> &Value {
        &self.0
    }
}

impl Object {
    pub fn new(document: Value) -> Option<Self> {
        let has =
            |pointer| document.pointer(pointer).and_then(Value::as_str).is_some_and(|text| !text.is_empty());
        ["/apiVersion", "/kind", "/metadata/name"].into_iter().all(has).then_some(Self(document))
    }

    /// Hooks for different events may share a name, with each other and with a lasting object.
    pub fn identity(&self) -> [&str; 5] {
        let namespace = self.0["metadata"]["namespace"].as_str().unwrap_or_default();
        let events = self.annotation(annotation::HELM_HOOK).filter(|_| self.role().is_some());
        [self.group(), self.kind(), self.name(), namespace, events.unwrap_or_default()]
    }

    pub fn rename(&mut self, name: String) {
        self.0["metadata"]["name"] = name.into();
    }

    pub fn annotate(&mut self, key: &str, value: impl ToString) -> Result<(), ShapeError> {
        self.map("/metadata/annotations")?.insert(key.into(), value.to_string().into());
        Ok(())
    }

    /// Makes it one Release's own, which goes with that Release whatever the chart says.
    pub fn give_role(&mut self, role: &str) -> Result<(), ShapeError> {
        self.map("/metadata/annotations")?.remove(annotation::HELM_RESOURCE_POLICY);
        self.annotate(annotation::ROLE, role)
    }

    pub fn add(&mut self, pointer: &str, labels: &Labels) -> Result<(), ShapeError> {
        self.map(pointer)?.extend(labels.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
        Ok(())
    }

    /// The API server would refuse another value, and we turn these into `data` ourselves.
    pub fn check_texts(&self) -> Result<(), ShapeError> {
        let mut entries =
            self.0["stringData"].as_object().filter(|_| self.is("", "Secret")).into_iter().flatten();
        let other = entries.find(|(_, value)| !value.is_string() && !value.is_null());
        other.map_or(Ok(()), |(key, _)| {
            Err(self.mistyped(&format!("/stringData/{key}"), "text; put it in quotes"))
        })
    }

    pub fn check_width(&self) -> Result<(), ShapeError> {
        fn is_too_wide(value: &Value) -> bool {
            match value {
                Value::Object(map) => map.len() > MAX_KEYS || map.values().any(is_too_wide),
                Value::Array(items) => items.iter().any(is_too_wide),
                _ => false,
            }
        }
        if is_too_wide(&self.0) { Err(ShapeError::TooWide(self.title())) } else { Ok(()) }
    }

    /// A Job that removed itself would be repaired, and so run again for ever.
    pub fn outlast_completion(&mut self) -> Result<(), ShapeError> {
        if self.is("batch", "Job") {
            self.map("/spec")?.remove("ttlSecondsAfterFinished");
        }
        Ok(())
    }

    /// The count at `pointer`, unless it is absent or null.
    pub fn count(&self, pointer: &str) -> Result<Option<i32>, ShapeError> {
        let Some(value) = self.0.pointer(pointer).filter(|value| !value.is_null()) else { return Ok(None) };
        // Helm prints large whole numbers from values as floats.
        let count = value
            .as_f64()
            .filter(|count| count.fract() == 0.0 && (0.0..=f64::from(i32::MAX)).contains(count));
        count
            .map(|count| Some(count as i32))
            .ok_or_else(|| self.mistyped(pointer, "a whole number, 0 or more"))
    }

    fn mistyped(&self, pointer: &str, expected: &'static str) -> ShapeError {
        ShapeError::Field { object: self.title(), field: pointer[1..].replace('/', "."), expected }
    }

    /// The map at `pointer`, which is made if it is absent or null.
    pub fn map(&mut self, pointer: &str) -> Result<&mut Map<String, Value>, ShapeError> {
        let mistyped = self.mistyped(pointer, "a map");
        let found = pointer.split('/').skip(1).try_fold(&mut self.0, |value, key| {
            let inner = value.as_object_mut()?.entry(key).or_insert(Value::Null);
            if inner.is_null() {
                *inner = Map::new().into();
            }
            Some(inner)
        });
        found.and_then(Value::as_object_mut).ok_or(mistyped)
    }
}
