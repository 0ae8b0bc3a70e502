//! Object metadata: who owns an object, which release it belongs to, and how it was applied.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    AdmissionScope, Exception, Key, Kind, Labels, List, Text, annotations::Annotations, group_of,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub name: Text,
    /// Empty where a file leaves it out.
    pub namespace: Text,
    /// The controlling owner.
    pub owner: Option<Box<Owner>>,
    pub release: Option<Box<ReleaseId>>,
    pub exception: Option<Box<Exception>>,
    /// The Velero restore that wrote the object.
    pub restore: Option<Box<str>>,
    pub hook: Option<ReleaseHook>,
    pub deleting: bool,
    pub version: Version,
}

/// Identifies one stored state of one object.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Version {
    /// Tells apart objects that had the same name. A hash is smaller than the uid.
    pub uid_hash: u64,
    /// 0 for an object that is not stored yet.
    pub resource_version: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub controller: bool,
}

impl Owner {
    pub fn key(&self) -> Key {
        let group = group_of(&self.api_version);
        match Kind::find(group, &self.kind) {
            Some(kind) => Key::new(kind, &self.name),
            None => Key::custom(group, &self.kind, &self.name),
        }
    }
}

/// Names a release: a set of objects that one tool writes together.
#[derive(Clone, Debug, PartialEq)]
pub struct ReleaseId {
    pub tool: Tool,
    pub name: Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Helm,
    Flux,
    ArgoCd,
}

/// An object that a release tool creates again on each run, and whose refusal would stop that run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReleaseHook {
    /// A rollback runs it too.
    Rollback,
    /// Only `helm test` runs it.
    Test,
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Text,
    pub status: Text,
    pub reason: Text,
    pub message: Text,
    #[serde(rename = "lastTransitionTime")]
    pub since: Option<Text>,
}

impl Condition {
    pub fn is(&self, kind: &str, holds: bool) -> bool {
        self.kind == kind && self.status == if holds { "True" } else { "False" }
    }
}

/// An RFC 3339 time in seconds since 1970.
pub fn unix_seconds(time: Option<&Text>) -> Option<i64> {
    Some(time?.parse::<Timestamp>().ok()?.as_second())
}

/// An object as it arrives, before it is converted to its small type.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RawObject<Spec: Default, Status: Default = IgnoredAny> {
    #[serde(rename = "apiVersion")]
    pub api_version: Text,
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
    /// A webhook configuration has this in place of a spec.
    pub webhooks: List<AdmissionScope>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: Text,
    generate_name: Text,
    namespace: Text,
    pub uid: Text,
    resource_version: Text,
    pub generation: i64,
    pub creation_timestamp: Option<Text>,
    deletion_timestamp: Option<IgnoredAny>,
    pub labels: Labels,
    pub annotations: Annotations,
    owner_references: List<Owner>,
    managed_fields: List<ManagedFields>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: Text,
    operation: Text,
    subresource: Text,
    fields_v1: OwnedFields,
}

#[derive(Default, Deserialize)]
struct OwnedFields {
    #[serde(default, rename = "f:spec")]
    spec: OwnedSpec,
}

#[derive(Default, Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:replicas")]
    replicas: Option<IgnoredAny>,
}

impl Metadata {
    /// The replica count that the object's manifest sets. The server defaults the field to 1 and
    /// gives it to whoever created the object, so only an applier's ownership is proof.
    pub fn declared_replicas(&self, replicas: Option<i32>) -> Option<i32> {
        if let Some(applied) = &self.annotations.last_applied {
            return applied.replicas;
        }
        if self.uid.is_empty() && self.managed_fields.is_empty() {
            // It has never been through a server: this is the manifest.
            return replicas;
        }
        let declares = |fields: &ManagedFields| {
            let applies =
                fields.operation == "Apply" || (fields.manager == "helm" && replicas != Some(1));
            applies && fields.subresource.is_empty() && fields.fields_v1.spec.replicas.is_some()
        };
        if self.managed_fields.iter().any(declares) {
            replicas
        } else {
            None
        }
    }

    fn release(&self) -> Option<ReleaseId> {
        let (tool, name) = if let Some(name) = self.annotations.helm_release.as_deref() {
            (Tool::Helm, name)
        } else if let Some(name) = self.label("kustomize.toolkit.fluxcd.io/name") {
            (Tool::Flux, name)
        } else {
            (Tool::ArgoCd, self.argo_application()?)
        };
        Some(ReleaseId {
            tool,
            name: name.into(),
        })
    }

    fn argo_application(&self) -> Option<&str> {
        if let Some(tracking_id) = &self.annotations.argo_tracking {
            return tracking_id.split(':').next();
        }
        if let Some(name) = self.label("argocd.argoproj.io/instance") {
            return Some(name);
        }
        // Argo CD's older tracking label is also on many objects that it does not manage.
        if self
            .managed_fields
            .iter()
            .any(|fields| fields.manager.starts_with("argocd"))
        {
            return self.label("app.kubernetes.io/instance");
        }
        None
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(Text::as_str)
    }

    fn hook(&self) -> Option<ReleaseHook> {
        let Annotations {
            helm_hook,
            argo_hook,
            ..
        } = &self.annotations;
        let is_test = |events: &Text| {
            events
                .split(',')
                .all(|event| event.trim().starts_with("test"))
        };
        Some(match helm_hook.as_ref().or(argo_hook.as_ref())? {
            events if events.contains("rollback") => ReleaseHook::Rollback,
            _ if helm_hook.as_ref().is_some_and(is_test) => ReleaseHook::Test,
            _ => ReleaseHook::Other,
        })
    }

    pub fn to_meta(&self) -> Meta {
        let name = if self.name.is_empty() {
            &self.generate_name
        } else {
            &self.name
        };
        Meta {
            name: name.clone(),
            namespace: self.namespace.clone(),
            owner: self
                .owner_references
                .iter()
                .find(|owner| owner.controller)
                .cloned()
                .map(Box::new),
            release: self.release().map(Box::new),
            exception: Exception::read(&self.annotations).map(Box::new),
            restore: self.label("velero.io/restore-name").map(Box::from),
            hook: self.hook(),
            deleting: self.deletion_timestamp.is_some(),
            version: Version {
                uid_hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.uid),
                resource_version: self.resource_version.parse().unwrap_or_default(),
            },
        }
    }
}
