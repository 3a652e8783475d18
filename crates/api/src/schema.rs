//! Schemas that the derive macros cannot express.

use schemars::{Schema, SchemaGenerator, json_schema};

pub const DURATION: &str = r"^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$";
pub const OBJECT_NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

pub fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn free_form_list(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": free_form(generator)})
}

pub fn affinity(generator: &mut SchemaGenerator) -> Schema {
    let [node, pod, anti] = crate::AFFINITIES;
    let part = free_form(generator);
    json_schema!({"type": "object", "properties": {(node): part, (pod): part, (anti): part}})
}

/// Not an enumeration, because typed clients write `""` for `Unknown`.
pub fn text(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string"})
}

pub fn amount(_: &mut SchemaGenerator) -> Schema {
    amount_from(0, r"^(100|[1-9]?[0-9])%$")
}

pub fn positive_amount(_: &mut SchemaGenerator) -> Schema {
    amount_from(1, r"^(100|[1-9][0-9]?)%$")
}

fn amount_from(least: i32, pattern: &str) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": least, "maximum": 1_000_000, "pattern": pattern})
}
