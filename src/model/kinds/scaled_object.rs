//! KEDA's ScaledObjects, each read as the HPA that KEDA makes of it.

use compact_str::format_compact;
use serde::Deserialize;

use super::hpa::{Behavior, DEFAULT_TOLERANCE};
use crate::model::{
    AdapterMetric, AdapterSource, Condition, Hpa, HpaStatus, Kind, List, Map, Metric, MetricValue,
    Quantity, RawObject, Reference, ResourceMetric, Selector, Text,
    validation::{self, FieldError},
};

const DEFAULT_MAX_REPLICAS: i32 = 100;

/// What a ScaledObject has besides the fields of its HPA.
#[derive(Clone, Debug, PartialEq)]
pub struct ScaledObject {
    pub hpa_name: Text,
    /// Known once the stored HPA has been joined to it. See [`Hpa::with_stored_hpa`].
    pub hpa_uid: Option<Text>,
    /// The container whose environment the scalers read. Empty for the first.
    pub env_source_container: Text,
    pub min_replica_count: Option<i32>,
    pub idle_replica_count: Option<i32>,
    pub triggers: List<Trigger>,
    pub behavior: Behavior,
    pub scaling_modifiers: ScalingModifiers,
    /// KEDA makes no HPA of its spec if one of these is certain.
    pub errors: Vec<FieldError>,
    /// KEDA deletes the HPA of a paused ScaledObject.
    pub pause: Option<Pause>,
    /// The value of the annotation `paused-replicas`, if that is no replica count.
    pub bad_paused_replicas: Option<Text>,
    /// An annotation stops it from scaling up, and its HPA stays.
    pub pauses_scale_out: bool,
    /// KEDA's `Ready` condition if that reports a failure, or else its `Paused` condition if true.
    pub condition: Option<Condition>,
    /// The metrics of the scalers that KEDA reports as failing.
    pub failing_metrics: List<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    AtCurrentCount,
    At(i32),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trigger {
    #[serde(rename = "type")]
    pub scaler: Text,
    pub name: Text,
    pub metric_type: Text,
    pub use_cached_metrics: bool,
    pub metadata: TriggerMetadata,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TriggerMetadata {
    /// For cpu and memory, what `metricType` was called before KEDA 2.18.
    #[serde(rename = "type")]
    pub old_metric_type: Text,
    pub value: Option<TriggerValue>,
    pub container_name: Text,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum TriggerValue {
    Text(Text),
    /// KEDA's CRD rejects it.
    Unquoted(f64),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScalingModifiers {
    pub formula: Text,
    pub target: Option<TriggerValue>,
    pub metric_type: Text,
}

impl ScaledObject {
    pub const PAUSED: &str = "autoscaling.keda.sh/paused";
    pub const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
    pub const PAUSED_SCALE_OUT: &str = "autoscaling.keda.sh/paused-scale-out";

    /// The path in a ScaledObject's spec of a field of its HPA's spec.
    pub fn path_of(field: &str) -> Vec<&str> {
        match field {
            "minReplicas" => vec!["minReplicaCount"],
            "maxReplicas" => vec!["maxReplicaCount"],
            "metrics" => vec!["triggers"],
            "behavior" => vec!["advanced", "horizontalPodAutoscalerConfig", "behavior"],
            same => vec![same],
        }
    }

    /// Whether the two ask for the same, in the fields that their HPAs do not show.
    pub(super) fn same_spec(&self, other: &Self) -> bool {
        self.hpa_name == other.hpa_name
            && self.env_source_container == other.env_source_container
            && self.triggers == other.triggers
            && self.min_replica_count == other.min_replica_count
            && self.idle_replica_count == other.idle_replica_count
            && self.behavior == other.behavior
            && self.scaling_modifiers == other.scaling_modifiers
            && self.pause == other.pause
            && self.bad_paused_replicas == other.bad_paused_replicas
    }
}

impl ScalingModifiers {
    /// Whether KEDA replaces the HPA's metrics with one External metric. It then keeps only the
    /// Resource metrics, and so loses the ContainerResource ones.
    pub fn has_target(&self) -> bool {
        let Some(TriggerValue::Text(target)) = &self.target else {
            return false;
        };
        target.parse().is_ok_and(|number: f64| number > 0.0)
    }
}

impl Trigger {
    /// KEDA ignores the spaces around each value of the metadata.
    fn trimmed(mut self) -> Self {
        let metadata = &mut self.metadata;
        metadata.old_metric_type = metadata.old_metric_type.trim().into();
        metadata.container_name = metadata.container_name.trim().into();
        if let Some(TriggerValue::Text(value)) = &mut metadata.value {
            *value = value.trim().into();
        }
        self
    }

    /// See [`ScalingModifiers::has_target`].
    pub fn is_dropped_by(&self, modifiers: &ScalingModifiers) -> bool {
        self.is_resource() && !self.metadata.container_name.is_empty() && modifiers.has_target()
    }

    pub fn is_resource(&self) -> bool {
        matches!(self.scaler.as_str(), "cpu" | "memory")
    }

    pub fn target_type(&self) -> &str {
        if self.metric_type.is_empty() && self.is_resource() {
            &self.metadata.old_metric_type
        } else {
            &self.metric_type
        }
    }

    /// The metric of a cpu or memory trigger that KEDA accepts.
    pub fn resource_metric(&self) -> Option<ResourceMetric> {
        let Some(TriggerValue::Text(value)) = &self.metadata.value else {
            return None;
        };
        let target = match self.target_type() {
            _ if !self.is_resource() => return None,
            "Utilization" => MetricValue::Utilization(value.parse().ok().filter(|it| *it > 0)?),
            "AverageValue" => {
                MetricValue::AverageValue(value.parse().ok().filter(|it| *it > Quantity::ZERO)?)
            }
            _ => return None,
        };
        let container = &self.metadata.container_name;
        Some(ResourceMetric {
            resource: self.scaler.clone(),
            container: (!container.is_empty()).then(|| container.clone()),
            target,
        })
    }

    /// Each of the other scalers has its own fields for the target, so that is left unknown.
    fn metric(&self, position: usize, modifiers: &ScalingModifiers) -> Metric {
        match self.resource_metric() {
            Some(metric) if !self.is_dropped_by(modifiers) => Metric::Resource(metric),
            _ => Metric::Adapter(Box::new(AdapterMetric {
                source: AdapterSource::External,
                name: format_compact!("s{position}-{}", self.scaler),
                selector: Selector::default(),
                target_type: self.metric_type.clone(),
                value: None,
                average_value: None,
            })),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::model) struct Spec {
    scale_target_ref: TargetRef,
    min_replica_count: Option<i32>,
    max_replica_count: Option<i32>,
    idle_replica_count: Option<i32>,
    triggers: List<Trigger>,
    advanced: Option<Advanced>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TargetRef {
    api_version: Text,
    kind: Text,
    name: Text,
    env_source_container_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Advanced {
    horizontal_pod_autoscaler_config: Option<HpaConfig>,
    scaling_modifiers: Option<ScalingModifiers>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HpaConfig {
    name: Text,
    behavior: Option<Behavior>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::model) struct Status {
    conditions: List<Condition>,
    health: Map<Health>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Health {
    status: Text,
}

impl Status {
    /// KEDA also sets `Paused` when only one direction is paused, and the HPA still works.
    fn condition(&self, is_paused: bool) -> Option<Condition> {
        let is_failure = |it: &&Condition| match it.reason.as_str() {
            // Only some of its triggers fail, and `Ready` is Unknown.
            "PartialTriggerError" => true,
            // It only repeats the status of the HPA.
            "HPAMetricsUnavailable" => false,
            _ => it.is("Ready", false),
        };
        let paused = self
            .conditions
            .iter()
            .find(|it| is_paused && it.is("Paused", true));
        self.conditions.iter().find(is_failure).or(paused).cloned()
    }
}

fn with_defaults(mut reference: Reference) -> Reference {
    if reference.api_version.is_empty() {
        reference.api_version = Kind::Deployment.api_version().into();
    }
    if reference.kind.is_empty() {
        reference.kind = Kind::Deployment.name().into();
    }
    reference
}

/// KEDA takes an annotation's value as true unless Go's `ParseBool` reads it as false.
fn is_on(annotation: &Option<Text>) -> bool {
    const FALSE: [&str; 6] = ["false", "False", "FALSE", "f", "F", "0"];
    annotation
        .as_deref()
        .is_some_and(|value| !FALSE.contains(&value))
}

impl From<RawObject<Spec, Status>> for Hpa {
    fn from(raw: RawObject<Spec, Status>) -> Self {
        let RawObject {
            metadata,
            spec,
            status,
            ..
        } = raw;
        let (meta, annotations) = (metadata.to_meta(), metadata.annotations);
        let advanced = spec.advanced.unwrap_or_default();
        let config = advanced
            .horizontal_pod_autoscaler_config
            .unwrap_or_default();
        let count = |text: &Text| text.parse().ok().filter(|count| *count >= 0);
        let pause = match &annotations.keda_paused_replicas {
            Some(text) => Some(count(text).map_or(Pause::AtCurrentCount, Pause::At)),
            None => is_on(&annotations.keda_paused).then_some(Pause::AtCurrentCount),
        };
        let failing = status
            .health
            .iter()
            .filter(|(_, health)| health.status == "Failing");
        let scaled = ScaledObject {
            hpa_name: match config.name {
                name if name.is_empty() => format_compact!("keda-hpa-{}", meta.name),
                name => name,
            },
            hpa_uid: None,
            env_source_container: spec.scale_target_ref.env_source_container_name,
            min_replica_count: spec.min_replica_count,
            idle_replica_count: spec.idle_replica_count,
            triggers: spec.triggers.into_iter().map(Trigger::trimmed).collect(),
            behavior: config.behavior.unwrap_or_default(),
            scaling_modifiers: advanced.scaling_modifiers.unwrap_or_default(),
            errors: Vec::new(),
            pause,
            bad_paused_replicas: annotations
                .keda_paused_replicas
                .filter(|text| count(text).is_none()),
            pauses_scale_out: is_on(&annotations.keda_paused_scale_out),
            condition: status.condition(pause.is_some()),
            failing_metrics: failing.map(|(metric, _)| metric.clone()).collect(),
        };
        let reference = with_defaults(Reference {
            api_version: spec.scale_target_ref.api_version,
            kind: spec.scale_target_ref.kind,
            name: spec.scale_target_ref.name,
        });
        let applied = annotations
            .last_applied
            .and_then(|applied| applied.scale_target_ref);
        let applied = applied.map(|applied| with_defaults(*applied));
        let triggers = scaled.triggers.iter().enumerate();
        let mut hpa = Self {
            meta,
            uid: metadata.uid,
            target: reference.intended(),
            applied_reference: applied
                .filter(|applied| *applied != reference)
                .map(Box::new),
            reference,
            // KEDA itself scales between 0 and 1.
            min_replicas: spec.min_replica_count.unwrap_or(1).max(1),
            max_replicas: spec.max_replica_count.unwrap_or(DEFAULT_MAX_REPLICAS),
            metrics: triggers
                .map(|(at, trigger)| trigger.metric(at, &scaled.scaling_modifiers))
                .collect(),
            tolerance: scaled
                .behavior
                .scale_up_tolerance()
                .unwrap_or(DEFAULT_TOLERANCE),
            scale_up_disabled: scaled.behavior.disables_scale_up() || scaled.pauses_scale_out,
            status: HpaStatus::stopped_by(scaled.condition.clone()),
            scaled_object: Some(Box::new(scaled)),
        };
        let errors = validation::scaled_object(&hpa);
        if let Some(scaled) = &mut hpa.scaled_object {
            scaled.errors = errors;
        }
        hpa
    }
}

impl Hpa {
    /// This ScaledObject with the metrics and the status of the HPA that KEDA has made of it.
    pub fn with_stored_hpa(&self, stored: &Self) -> Self {
        let mut joined = self.clone();
        if let Some(scaled) = &mut joined.scaled_object
            && scaled.pause.is_none()
        {
            scaled.hpa_uid = Some(stored.uid.clone());
            joined.metrics = stored.metrics.clone();
            joined.status = stored.status.clone();
            if self.status.is_failing() && !stored.status.is_failing() {
                joined.status.failure = self.status.failure.clone();
            }
        }
        joined
    }
}
