//! Kubernetes objects, reduced to the fields that a rule reads.
//!
//! Reviews, watch events and files all deserialize straight into these types through [`Kind`].

mod annotations;
mod collections;
mod descriptor;
#[cfg(test)]
pub mod examples;
mod json_at;
mod key;
mod kinds;
mod measurements;
mod meta;
mod object;
mod pod_spec;
mod quantity;
mod reference;
mod revision;
mod selector;
mod settings;
mod spelling;
mod template_json;
pub mod validation;

pub use collections::{List, MAX_ENTRIES, Map, Text};
pub use descriptor::{Descriptor, KindSet, Need, PodCreation, Revisions, group_of};
pub use json_at::json_at;
pub use key::Key;
pub use kinds::*;
pub use measurements::{Measurements, PodMetrics, Resets, ServedMetrics};
use meta::RawObject;
pub use meta::{Condition, Meta, Owner, ReleaseHook, ReleaseId, Tool, Version, unix_seconds};
pub use pod_spec::{Amounts, Container, PodSpec, Resources, Role, Template};
pub use quantity::Quantity;
pub use reference::Reference;
pub use revision::{Digest, Revision};
pub use selector::{Labels, Requirement, Selector};
pub use settings::{Exception, Mode};
pub use spelling::{did_you_mean, nearest};
pub use template_json::{TemplateJson, revision_digest};
