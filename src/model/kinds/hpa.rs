//! HorizontalPodAutoscalers of every API version, with the server's defaults applied.

use std::fmt;

use serde::{Deserialize, Deserializer};

use super::{ScaledObject, hpa_metric::RawMetric, scaled_object};
use crate::model::{
    HpaStatus, Key, Kind, List, Meta, Metric, MetricValue, Quantity, RawObject, Reference,
    ResourceMetric, Text,
};

const DEFAULT_CPU_UTILIZATION: i32 = 80;
pub(super) const DEFAULT_TOLERANCE: Quantity = Quantity::from_millis(100);

/// An HPA, or a ScaledObject as the HPA that KEDA makes of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Hpa {
    pub meta: Meta,
    pub uid: Text,
    pub reference: Reference,
    /// The object that `reference` means, even if the controller cannot follow it. The requests are
    /// judged as they will be needed once the reference is repaired, so both orders of writes agree.
    pub target: Key,
    /// The reference in the last-applied manifest, where it differs from the stored one.
    pub applied_reference: Option<Box<Reference>>,
    pub min_replicas: i32,
    pub max_replicas: i32,
    pub metrics: List<Metric>,
    /// How far usage must pass the target before a scale-up, as a share of the target.
    pub tolerance: Quantity,
    /// `behavior.scaleUp.selectPolicy` is `Disabled`.
    pub scale_up_disabled: bool,
    pub status: HpaStatus,
    /// With this, `meta` and `uid` are those of the ScaledObject.
    pub scaled_object: Option<Box<ScaledObject>>,
}

impl Hpa {
    pub(super) fn read<'de, D: Deserializer<'de>>(kind: Kind, input: D) -> Result<Self, D::Error> {
        if kind == Kind::ScaledObject {
            Ok(RawObject::<scaled_object::Spec, scaled_object::Status>::deserialize(input)?.into())
        } else {
            Ok(RawObject::<Spec, HpaStatus>::deserialize(input)?.into())
        }
    }

    pub fn kind(&self) -> Kind {
        match self.scaled_object {
            Some(_) => Kind::ScaledObject,
            None => Kind::Hpa,
        }
    }

    pub fn key(&self) -> Key {
        Key::new(self.kind(), &self.meta.name)
    }

    /// The name of the HPA itself.
    pub fn name(&self) -> &Text {
        self.scaled_object
            .as_ref()
            .map_or(&self.meta.name, |scaled| &scaled.hpa_name)
    }

    /// Whether this is the name of the HPA, or of the ScaledObject that it is made of.
    pub fn is_named(&self, name: &str) -> bool {
        self.meta.name == name || self.name() == name
    }

    /// The uid of the HPA itself, if that is stored.
    pub fn hpa_uid(&self) -> Option<&Text> {
        match &self.scaled_object {
            Some(scaled) => scaled.hpa_uid.as_ref(),
            None => Some(&self.uid),
        }
    }

    /// Whether the two are one object, or a ScaledObject and the HPA that KEDA makes or takes over.
    pub fn is_same_hpa(&self, other: &Self) -> bool {
        if self.kind() == other.kind() {
            self.meta.name == other.meta.name
        } else {
            self.name() == other.name()
        }
    }

    pub fn is_paused(&self) -> bool {
        self.scaled_object
            .as_ref()
            .is_some_and(|scaled| scaled.pause.is_some())
    }

    /// False for a ScaledObject of which KEDA can make no HPA. The API server validates an HPA.
    pub fn is_valid(&self) -> bool {
        let mut errors = self.scaled_object.iter().flat_map(|scaled| &scaled.errors);
        !errors.any(|error| error.certain)
    }

    /// The Resource and ContainerResource metrics, each with its position in `spec.metrics`.
    pub fn resource_metrics(&self) -> impl Iterator<Item = (usize, &ResourceMetric)> {
        let metrics = self.metrics.iter().enumerate();
        metrics.filter_map(|(at, metric)| Some((at, metric.resource()?)))
    }

    /// The ScaledObject that this HPA was made of.
    pub fn keda_owner(&self) -> Option<Key> {
        let owner = self.meta.owner.as_ref()?.key();
        (owner.kind == Kind::ScaledObject).then_some(owner)
    }

    pub fn is_made_by_keda(&self) -> bool {
        self.scaled_object.is_some() || self.keda_owner().is_some()
    }

    /// Whether the two ask for the same scaling. HPAs have no generation to compare.
    pub fn same_spec(&self, other: &Self) -> bool {
        self.reference == other.reference
            && self.min_replicas == other.min_replicas
            && self.max_replicas == other.max_replicas
            && self.metrics == other.metrics
            && self.tolerance == other.tolerance
            && self.scale_up_disabled == other.scale_up_disabled
            && match (&self.scaled_object, &other.scaled_object) {
                (Some(own), Some(other)) => own.same_spec(other),
                _ => true,
            }
    }
}

impl fmt::Display for Hpa {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.key().fmt(f)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    scale_target_ref: Reference,
    min_replicas: Option<i32>,
    max_replicas: i32,
    metrics: List<RawMetric>,
    #[serde(rename = "targetCPUUtilizationPercentage")]
    v1_cpu_utilization: Option<i32>,
    behavior: Behavior,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Behavior {
    // The v1 annotation has the Go field names.
    #[serde(alias = "ScaleUp")]
    pub scale_up: Option<Box<ScalingRules>>,
    pub scale_down: Option<Box<ScalingRules>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScalingRules {
    tolerance: Option<Quantity>,
    #[serde(alias = "SelectPolicy")]
    pub select_policy: Option<Text>,
    pub stabilization_window_seconds: Option<i32>,
    pub policies: List<ScalingPolicy>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScalingPolicy {
    #[serde(rename = "type")]
    pub kind: Option<Text>,
    pub value: Option<i32>,
    pub period_seconds: Option<i32>,
}

impl Behavior {
    pub(super) fn scale_up_tolerance(&self) -> Option<Quantity> {
        self.scale_up.as_ref()?.tolerance
    }

    pub(super) fn disables_scale_up(&self) -> bool {
        let policy = self
            .scale_up
            .as_ref()
            .and_then(|rules| rules.select_policy.as_deref());
        policy == Some("Disabled")
    }
}

impl From<RawObject<Spec, HpaStatus>> for Hpa {
    fn from(raw: RawObject<Spec, HpaStatus>) -> Self {
        let RawObject {
            metadata,
            mut spec,
            mut status,
            ..
        } = raw;
        let meta = metadata.to_meta();
        let annotations = metadata.annotations;
        if !raw.api_version.contains("/v2") && spec.metrics.is_empty() {
            spec.metrics = from_annotation(annotations.v1_metrics);
        }
        if raw.api_version == "autoscaling/v1" {
            spec.behavior = from_annotation(annotations.v1_behavior);
        }
        let metrics = metrics(spec.metrics, spec.v1_cpu_utilization);
        status.accept_empty_values_at_zero(&metrics);
        // KEDA copies a ScaledObject's annotations to its HPA, so an owned HPA was never applied.
        let applied = match annotations.last_applied {
            Some(applied) if meta.owner.is_none() => applied.scale_target_ref,
            _ => None,
        };
        Self {
            meta,
            uid: metadata.uid,
            target: spec.scale_target_ref.intended(),
            applied_reference: applied.filter(|applied| **applied != spec.scale_target_ref),
            reference: spec.scale_target_ref,
            min_replicas: spec.min_replicas.unwrap_or(1),
            max_replicas: spec.max_replicas,
            metrics,
            tolerance: spec
                .behavior
                .scale_up_tolerance()
                .unwrap_or(DEFAULT_TOLERANCE),
            scale_up_disabled: spec.behavior.disables_scale_up(),
            status,
            scaled_object: None,
        }
    }
}

/// autoscaling/v1 keeps newer fields in annotations. The server ignores one that does not parse.
fn from_annotation<T: Default + for<'de> Deserialize<'de>>(json: Option<String>) -> T {
    json.and_then(|json| serde_json::from_str(&json).ok())
        .unwrap_or_default()
}

fn metrics(written: List<RawMetric>, mut cpu_utilization: Option<i32>) -> List<Metric> {
    if written.is_empty() {
        cpu_utilization.get_or_insert(DEFAULT_CPU_UTILIZATION);
    }
    let cpu = cpu_utilization.map(|percent| {
        Metric::Resource(ResourceMetric {
            resource: "cpu".into(),
            container: None,
            target: MetricValue::Utilization(percent),
        })
    });
    written
        .into_iter()
        .filter_map(RawMetric::into_metric)
        .chain(cpu)
        .collect()
}
