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

/// One end of a span. The second rule fails on a date that does not exist.
pub fn moment(_: &mut SchemaGenerator) -> Schema {
    let day = "(mon(day)?|tue(s(day)?)?|wed(nesday)?|thu(r(s(day)?)?)?|fri(day)?|sat(urday)?|sun(day)?)[.,]?";
    let (date, time) = ("[0-9]{4}-[0-9]{2}-[0-9]{2}", "(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00)");
    json_schema!({"type": "string", "maxLength": 40, "x-kubernetes-validations": [{
        "rule": format!("self.matches('^ *((?i:{day})( +{time})?|{date}(( +|T){time})?|{time}) *$')"),
        "message": "write a day or a date, a time of the 24-hour clock, or both, such as Fri 16:00 or 2027-12-23 08:00",
    }, {
        "rule": format!("!self.matches('^ *{date}') || timestamp(self.trim().substring(0, 10) + 'T00:00:00Z').getDate() > 0"),
        "message": "write a date that exists, as year-month-day, such as 2027-12-23",
    }]})
}
