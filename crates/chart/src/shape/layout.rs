//! Sizes and places the primary workload, and splits it into node sets. It comes before the shaping.

use serde_json::{Value, json};
use slipway_api::meta::{MAX_NAME, shorten};
use slipway_api::rendered::{Labels, Rendered};
use slipway_api::{AFFINITIES, Layout, NodeSet, PodPlacement, Style, annotation, label};

use super::roles::{shareable_claims, sole_claim};
use super::{Object, ShapeError, objects, scaling};

/// Kubernetes puts a StatefulSet's name and a hash into a label.
const MAX_STATEFUL_NAME: usize = 52;

pub fn lay_out(
    documents: Vec<Value>,
    release: &str,
    layout: &Layout,
    style: Style,
) -> Result<Vec<Value>, ShapeError> {
    if layout.replicas.is_none() && layout.node_sets.is_empty() && layout.schedulers.is_empty() {
        return Ok(documents);
    }
    let mut objects = objects(documents, release)?;
    let mut primary = objects.remove(find_primary(&objects, layout, style)?);
    layout.schedulers.iter().try_for_each(|scheduler| place(&mut primary, scheduler))?;
    if let Some(replicas) = layout.replicas {
        primary.map("/spec")?.insert("replicas".into(), replicas.into());
    }
    if layout.node_sets.is_empty() {
        objects.push(primary);
    } else if let Some(scaler) =
        objects.iter().find(|it| scaling::refers_to(it, "scaleTargetRef", primary.kind(), primary.name()))
    {
        return Err(ShapeError::AutoscaledSets(scaler.title()));
    } else if let Some(claim) =
        sole_claim(&primary, &shareable_claims(&objects)).filter(|_| primary.kind() == "Deployment")
    {
        return Err(ShapeError::SharedClaim(claim.into()));
    } else {
        for set in &layout.node_sets {
            objects.push(for_set(primary.clone(), set, layout, style)?);
        }
    }
    Ok(objects.into_iter().map(|object| object.0).collect())
}

fn find_primary(objects: &[Object], layout: &Layout, style: Style) -> Result<usize, ShapeError> {
    let is_scaled = |it: &Object| {
        it.is("apps", "Deployment")
            || (style == Style::Helm
                && it.is("apps", "StatefulSet")
                && it.annotation(annotation::HELM_HOOK).is_none())
    };
    let all: Vec<_> = (0..objects.len()).filter(|index| is_scaled(&objects[*index])).collect();
    // In Shipper style there is one, and its name differs in each Release.
    let wanted = layout.primary_workload.as_deref().filter(|_| style == Style::Helm);
    match Vec::from_iter(all.iter().filter(|index| wanted.is_none_or(|name| objects[**index].name() == name)))
        [..]
    {
        [only] => Ok(*only),
        _ => Err(ShapeError::Primary(
            Vec::from_iter(all.iter().map(|index| objects[*index].name())).join(", "),
        )),
    }
}

fn for_set(mut workload: Object, set: &NodeSet, layout: &Layout, style: Style) -> Result<Object, ShapeError> {
    let (original, labels) =
        (workload.name().to_owned(), Labels::from([(label::NODE_SET.into(), set.name.clone())]));
    for pointer in ["/metadata/labels", "/spec/selector/matchLabels", "/spec/template/metadata/labels"] {
        workload.add(pointer, &labels)?;
    }
    place(&mut workload, &set.placement)?;
    workload.map("/spec")?.insert("replicas".into(), set.replicas.unwrap_or(1).into());
    if style == Style::Helm {
        workload
            .add("/metadata/labels", &[(label::COMPONENT.into(), shorten(&original, MAX_NAME))].into())?;
    }
    if workload.kind() == "StatefulSet" {
        workload.rename(shorten(&format!("{original}-{}", set.name), MAX_STATEFUL_NAME));
    } else {
        workload.rename(format!("{original}-{}", set.name));
        let sizes = layout.node_sets.iter().map(|set| format!("{}={}", set.name, set.replicas.unwrap_or(1)));
        workload.annotate(annotation::NODE_SETS, Vec::from_iter(sizes).join(","))?;
    }
    Ok(workload)
}

fn place(workload: &mut Object, placement: &PodPlacement) -> Result<(), ShapeError> {
    const POD: &str = "/spec/template/spec";
    for (field, value) in json!(placement).as_object().into_iter().flatten() {
        match (field.as_str(), value.as_object()) {
            ("affinity", Some(parts)) if parts.is_empty() => {
                workload
                    .map(&format!("{POD}/affinity"))?
                    .extend(AFFINITIES.map(|part| (part.into(), json!({}))));
            }
            (_, Some(entries)) if !entries.is_empty() => {
                workload.map(&format!("{POD}/{field}"))?.extend(entries.clone())
            }
            _ => _ = workload.map(POD)?.insert(field.clone(), value.clone()),
        }
    }
    Ok(())
}
