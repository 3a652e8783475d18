//! Typing mistakes in a file, found by a CRD's schema: the line, the field, and what would be right.

use std::collections::HashMap;

use regex::Regex;
use serde_json::{Value, json};
use serde_saphyr::granit_parser::{Event, Parser};
use slipway_api::rendered::items;

/// More would be the echo of one wrong indentation.
const MOST: usize = 10;

/// The schema of a kind of the management cluster.
pub fn schema_of(kind: &str) -> Value {
    let crd = slipway_api::crds::management().into_iter().find(|it| it.spec.names.kind == kind);
    let mut schema = crd.as_ref().map(slipway_api::crds::schema).unwrap_or_default();
    for field in ["apiVersion", "kind", "metadata", "status"] {
        schema["properties"][field] = json!({});
    }
    schema
}

/// `value` is what `text` has been read as.
pub fn find(text: &str, value: &Value, schema: &Value) -> Vec<String> {
    let mut found = Vec::new();
    check("", value, schema, &mut found);
    let lines = if found.is_empty() { HashMap::new() } else { lines(text) };
    // What an alias has brought in has no line of its own.
    let line = |path: &str| {
        path.rmatch_indices(['.', '['])
            .map(|it| it.0)
            .fold(lines.get(path), |line, end| line.or(lines.get(&path[..end])))
    };
    found.sort_by_key(|(path, _)| line(path));
    let place = |path: &str| format!("line {}: {}", line(path).unwrap_or(&1), path.trim_start_matches('.'));
    found
        .iter()
        .take(MOST)
        .map(|(path, complaint)| format!("{} {complaint}", place(path).trim_end()))
        .collect()
}

fn check(path: &str, value: &Value, schema: &Value, found: &mut Vec<(String, String)>) {
    if !value.is_null() && !fits(value, schema) {
        let shown = match value {
            Value::Array(_) => "a list".into(),
            Value::Object(_) => "a map".into(),
            scalar => format!("{:.60}", scalar.to_string()),
        };
        return found.push((path.into(), format!("cannot be {shown}; write {}", example(value, schema))));
    }
    for (index, item) in items(value).iter().enumerate() {
        check(&format!("{path}[{index}]"), item, &schema["items"], found);
    }
    let Some(fields) = value.as_object() else { return };
    let Some(known) = schema["properties"].as_object() else {
        return fields.iter().for_each(|(name, it)| {
            check(&format!("{path}.{name}"), it, &schema["additionalProperties"], found)
        });
    };
    let mut meant = Vec::new();
    for (name, inner) in fields {
        let path = format!("{path}.{name}");
        match (known.get(name), nearest(name, known.keys())) {
            (Some(schema), _) => check(&path, inner, schema, found),
            _ if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
            (None, Some(near)) => {
                meant.push(near);
                found.push((path, format!("is no field; did you mean {near}?")));
            }
            (None, None) => found.push((
                path,
                format!("is no field; here there are {}", Vec::from_iter(known.keys().cloned()).join(", ")),
            )),
        }
    }
    for name in items(&schema["required"])
        .iter()
        .filter_map(Value::as_str)
        .filter(|it| value[it].is_null() && !meant.contains(it))
    {
        found.push((
            path.into(),
            format!("lacks {name}; give it {}", example(&Value::Null, &schema["properties"][name])),
        ));
    }
}

fn fits(value: &Value, schema: &Value) -> bool {
    let is_whole = value.as_f64().is_some_and(|it| it.fract() == 0.0);
    let has_type = match schema["type"].as_str() {
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => is_whole,
        Some("number") => value.is_number(),
        _ => schema["x-kubernetes-int-or-string"] != true || is_whole || value.is_string(),
    };
    let pattern = value.as_str().zip(schema["pattern"].as_str());
    let is_within = |number| {
        schema["minimum"].as_f64().is_none_or(|it| number >= it)
            && schema["maximum"].as_f64().is_none_or(|it| number <= it)
    };
    has_type
        && schema["enum"].as_array().is_none_or(|choices| choices.contains(value))
        && value.as_f64().is_none_or(is_within)
        && pattern.is_none_or(|(text, pattern)| Regex::new(pattern).map_or(true, |it| it.is_match(text)))
}

fn example(value: &Value, schema: &Value) -> String {
    let pattern = schema["pattern"].as_str().unwrap_or_default();
    let bound = |key| schema[key].as_f64().filter(|it| it.abs() < 1e6);
    match schema["type"].as_str().unwrap_or_default() {
        _ if schema["enum"].is_array() => format!(
            "one of {}",
            Vec::from_iter(items(&schema["enum"]).iter().filter_map(Value::as_str)).join(", ")
        ),
        _ if schema["x-kubernetes-int-or-string"] == true => {
            "a whole number such as 2, or a share such as 25%".into()
        }
        "string" if pattern.contains("(ms|s|m|h)") => {
            "a length of time with its unit, such as 90s, 5m or 24h".into()
        }
        "string" if pattern.starts_with("^http") => {
            "a URL with no login in it, such as https://example.com/path".into()
        }
        "string" if value.is_number() || value.is_boolean() => "it in quotes".into(),
        "string" if pattern.starts_with("^[a-z") => "a name of lower-case letters, digits and dashes".into(),
        "string" if !pattern.is_empty() => format!("a text that matches {pattern}"),
        "string" => "a text".into(),
        "boolean" => "true or false".into(),
        "integer" => match (bound("minimum"), bound("maximum")) {
            (Some(least), Some(most)) => {
                format!("a whole number from {least} to {most}, such as {}", 10_f64.clamp(least, most))
            }
            (Some(least), None) => format!("a whole number from {least} up, such as {}", least.max(10.0)),
            _ => "a whole number, such as 10".into(),
        },
        "number" => "a number with no unit, such as 0.01".into(),
        "array" if value.is_string() && schema["items"]["type"] == "string" => {
            format!("a list, such as [{value}]")
        }
        "array" => "a list, with a dash before each entry".into(),
        _ if value.is_string() && schema["properties"]["name"].is_object() => {
            format!("a map, such as {{name: {value}}}")
        }
        _ => match schema["properties"].as_object() {
            Some(fields) => format!(
                "a map, with fields such as {}",
                Vec::from_iter(fields.keys().take(4).cloned()).join(", ")
            ),
            None => "a map of names and values".into(),
        },
    }
}

fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a String>) -> Option<&'a str> {
    let distances =
        known.map(|it| (strsim::damerau_levenshtein(&typed.to_lowercase(), &it.to_lowercase()), it.as_str()));
    distances.min().filter(|(distance, _)| *distance <= 1 + typed.len() / 6).map(|(_, name)| name)
}

/// By path, such as `.spec.steps[0].name`.
fn lines(text: &str) -> HashMap<String, usize> {
    /// With what comes next in it: an index, or the key that has just been read.
    enum Open {
        List(usize),
        Map(Option<String>),
    }
    let (mut lines, mut open) = (HashMap::new(), Vec::<(String, Open)>::new());
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (word, opens) = match &event {
            Event::Scalar(word, ..) => (word.to_string(), None),
            Event::Alias(_) => (String::new(), None),
            Event::SequenceStart(..) => (String::new(), Some(Open::List(0))),
            Event::MappingStart(..) => (String::new(), Some(Open::Map(None))),
            Event::SequenceEnd | Event::MappingEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let path = match open.last_mut() {
            None => String::new(),
            Some((owner, Open::List(index))) => format!("{owner}[{}]", std::mem::replace(index, *index + 1)),
            Some((owner, Open::Map(key))) => match key.take() {
                Some(key) => format!("{owner}.{key}"),
                None => format!("{owner}.{}", key.insert(word)),
            },
        };
        lines.entry(path.clone()).or_insert(span.start.line());
        open.extend(opens.map(|it| (path, it)));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "kind: Application
spec:
  template:
    chart: {name: shop, version: 1.4.2, repoUrl: x}
    values: {anything: [goes]}
    clusterRequirements:
      regions: [{name: eu}]
      capabilities: [gpu]
    strategy:
      onFailure: Abort
      steps:
        - name: canary
          weight: 10
          advanceAfter: 5m
          checks: [{name: errors, query: up, max: 0.01}]
";

    fn said(text: &str) -> Vec<String> {
        find(text, &crate::files::documents(text.as_bytes()).unwrap()[0].value, &schema_of("Application"))
    }

    #[test]
    fn a_mistake_gets_its_line_its_field_and_what_would_be_right() {
        assert_eq!(said(CLEAN), [""; 0]);
        for (right, wrong, line, expected) in [
            (
                "weight: 10",
                "weight: 10%",
                13,
                "spec.template.strategy.steps[0].weight cannot be \"10%\"; write a whole number from 0 to 100, such as 10",
            ),
            ("weight: 10", "weight: 0.1", 13, "a whole number"),
            ("weight: 10", "weight: 101", 13, "from 0 to 100"),
            (
                "max: 0.01",
                "max: 1%",
                15,
                "checks[0].max cannot be \"1%\"; write a number with no unit, such as 0.01",
            ),
            ("5m", "5 min", 14, "such as 90s, 5m or 24h"),
            ("5m", "1d", 14, "such as 90s, 5m or 24h"),
            ("5m", "300", 14, "with its unit"),
            ("repoUrl", "repoURL", 4, "chart.repoURL is no field; did you mean repoUrl?"),
            ("strategy", "stratgy", 9, "did you mean strategy?"),
            ("advanceAfter", "advanceafter", 14, "did you mean advanceAfter?"),
            ("advanceAfter", "pause", 14, "here there are advanceAfter, approval"),
            ("[{name: eu}]", "[eu]", 7, "regions[0] cannot be \"eu\"; write a map, such as {name: \"eu\"}"),
            ("[gpu]", "gpu", 8, "write a list, such as [\"gpu\"]"),
            ("Abort", "abort", 10, "write one of"),
            ("1.4.2", "2", 4, "write it in quotes"),
            (", repoUrl: x", "", 4, "chart lacks repoUrl"),
        ] {
            let said = said(&CLEAN.replace(right, wrong));
            assert!(
                matches!(&said[..], [only] if only.starts_with(&format!("line {line}: ")) && only.contains(expected)),
                "{wrong}: {said:?}"
            );
        }
    }
}
