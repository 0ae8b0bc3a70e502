//! The `describedObject` of an Object metric, which the controller finds by API group and kind.

use crate::model::{Kind, Reference, group_of, nearest};

/// The built-in API groups that have no dot in their name. A CRD's group must have one.
const GROUPS: [&str; 5] = ["", "apps", "autoscaling", "batch", "policy"];

/// Built-in kinds that a metric may describe, besides those of [`Kind`].
const OTHER_KINDS: [(&str, &str); 7] = [
    ("networking.k8s.io/v1", "Ingress"),
    ("v1", "ConfigMap"),
    ("v1", "Endpoints"),
    ("v1", "Node"),
    ("v1", "PersistentVolume"),
    ("v1", "Secret"),
    ("v1", "Service"),
];

pub enum BadReference {
    /// It means this built-in kind.
    Misspelt {
        api_version: &'static str,
        kind: &'static str,
    },
    /// It is certain when the group does not exist.
    Unknown { certain: bool },
}

pub fn fault(object: &Reference) -> Option<BadReference> {
    let group = group_of(&object.api_version);
    let built_in = || {
        let modelled = Kind::all().filter(|kind| !kind.descriptor().is_crd);
        modelled
            .map(|kind| (kind.api_version(), kind.name()))
            .chain(OTHER_KINDS)
    };
    let is_found = |(api_version, kind): (&str, &str)| {
        group_of(api_version) == group
            && (object.kind == kind || object.kind == kind.to_lowercase())
    };
    if group.contains('.') || object.kind.is_empty() || built_in().any(is_found) {
        return None;
    }
    let meant = nearest(&object.kind, built_in().map(|(_, kind)| kind));
    Some(match built_in().find(|(_, kind)| Some(*kind) == meant) {
        Some((api_version, kind)) => BadReference::Misspelt { api_version, kind },
        None => BadReference::Unknown {
            certain: !GROUPS.contains(&group),
        },
    })
}
