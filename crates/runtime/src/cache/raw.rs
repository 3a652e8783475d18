//! Objects as the watch delivers them, before they are decoded.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::Resource;
use kube::api::ApiResource;
use kube::core::DynamicResourceScope;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use slipway_api::Meta;

/// The metadata that an object is indexed by. Read it through [`Meta`].
#[derive(Clone, Debug)]
pub struct Head(pub(super) ObjectMeta);

impl Meta for Head {
    fn object_meta(&self) -> &ObjectMeta {
        &self.0
    }
}

/// An object as text. Each is decoded on its own, so that a bad one fails no list and no watch.
#[derive(Clone, Debug)]
pub(super) struct Raw {
    pub head: Head,
    pub json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Flat,
        }
        /// Without `managedFields`, which is nested as deeply as the object is.
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Flat {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
            labels: Option<BTreeMap<String, String>>,
            annotations: Option<BTreeMap<String, String>>,
            owner_references: Option<Vec<OwnerReference>>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let envelope: Envelope = serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        let Flat { name, namespace, resource_version, labels, annotations, owner_references } =
            envelope.metadata;
        let meta = ObjectMeta {
            name,
            namespace,
            resource_version,
            labels,
            annotations,
            owner_references,
            ..ObjectMeta::default()
        };
        Ok(Self { head: Head(meta), json })
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.head.0
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.head.0
    }
}
