//! The replica count that an HPA will choose once a fix is made, by the controller's arithmetic.

use super::{Autoscaler, Origin, missing_requests};
use crate::model::{Hpa, Metric, MetricValue, Quantity, ResourceMetric};

/// The controller's default tolerance for scaling down.
const SCALE_DOWN_RATIO: f64 = 0.9;

/// What a fix changes, besides making the HPA work.
#[derive(Default)]
pub(super) struct Change<'a> {
    /// A new form of the metric at this position.
    pub metric: Option<(usize, Metric)>,
    pub max_replicas: Option<i32>,
    /// The new request of each of the target's pods for this metric.
    pub request: Option<(&'a ResourceMetric, Quantity)>,
}

/// A clause that says how the count will change. `None` if it will stay, or if the target's count or,
/// at a write, its usage is unknown.
pub(super) fn effect(autoscaler: &Autoscaler, change: &Change) -> Option<String> {
    // At a write, the HPA's status may be about another spec.
    if autoscaler.view.origin != Origin::Cluster && autoscaler.view.measurements.samples.is_none() {
        return None;
    }
    let (hpa, now) = (autoscaler.hpa, autoscaler.replicas()?);
    let (min, max) = (
        hpa.min_replicas,
        change.max_replicas.unwrap_or(hpa.max_replicas),
    );
    let then = match desired_replicas(autoscaler, change, now) {
        Some(desired) => desired.min(max).max(min),
        None if min == max => max,
        None => {
            return Some(format!(
                "the metrics then decide the count, which is {now} now and can go to anywhere from {min} to {max} replicas"
            ));
        }
    };
    if then == now {
        return None;
    }
    let direction = if then > now { "up" } else { "down" };
    Some(format!(
        "at today's load the HPA then scales {direction} from {now} to about {then} replicas"
    ))
}

/// The highest count that any metric asks for. `None` if one of them is not known.
fn desired_replicas(autoscaler: &Autoscaler, change: &Change, now: i32) -> Option<i32> {
    let mut desired = 0;
    for (at, stored) in autoscaler.hpa.metrics.iter().enumerate() {
        let metric = match &change.metric {
            Some((changed, metric)) if *changed == at => metric,
            _ => stored,
        };
        let (ratio, pods) = match metric
            .resource()
            .and_then(|metric| sampled_ratio(autoscaler, change, metric))
        {
            Some(sampled) => sampled,
            None => (reported_ratio(autoscaler, at, metric, now)?, now),
        };
        if keeps_rising(autoscaler, metric, ratio) {
            return Some(i32::MAX);
        }
        desired = desired.max(proposal(autoscaler, ratio, pods).unwrap_or(now));
    }
    Some(desired)
}

/// Whether the count rises at every sync, because more pods do not lower the metric at once.
pub(super) fn keeps_rising(autoscaler: &Autoscaler, metric: &Metric, ratio: f64) -> bool {
    let is_value = matches!(metric.target(), Some(MetricValue::Value(_)));
    (is_value || metric.is_memory()) && is_above_target(autoscaler, ratio)
}

/// The count that a metric asks for, or `None` if it is within the tolerance and changes nothing.
pub(super) fn proposal(autoscaler: &Autoscaler, ratio: f64, pods: i32) -> Option<i32> {
    if ratio < SCALE_DOWN_RATIO || is_above_target(autoscaler, ratio) {
        Some((ratio * f64::from(pods)).ceil() as i32)
    } else {
        None
    }
}

pub(super) fn is_above_target(autoscaler: &Autoscaler, ratio: f64) -> bool {
    ratio > 1.0 + autoscaler.hpa.tolerance.millis() as f64 / 1000.0
}

/// The current value in the HPA's status, divided by the metric's target.
pub(super) fn current_ratio(hpa: &Hpa, at: usize) -> Option<f64> {
    hpa.status
        .current_value(at)?
        .ratio_to(hpa.metrics[at].target()?)
}

/// The same for a metric whose target a fix may have changed.
fn reported_ratio(
    autoscaler: &Autoscaler,
    at: usize,
    metric: &Metric,
    replicas: i32,
) -> Option<f64> {
    match (autoscaler.hpa.status.current_value(at)?, metric.target()?) {
        (value @ MetricValue::Value(_), MetricValue::AverageValue(target)) => {
            value.ratio_to(MetricValue::Value(target.times(replicas.into())))
        }
        (value, target) => value.ratio_to(target),
    }
}

/// The pods' usage divided by the metric's target, and the number of pods that it is based on.
fn sampled_ratio(
    autoscaler: &Autoscaler,
    change: &Change,
    metric: &ResourceMetric,
) -> Option<(f64, i32)> {
    let (samples, target_pods) = (
        autoscaler.view.measurements.samples.as_ref()?,
        autoscaler.target_pods()?,
    );
    let request = match change.request {
        Some((changed, request)) if changed == metric => Some(request),
        _ => missing_requests::request(&target_pods.spec, metric),
    };
    // Each pod's usage, and the usage at which it would meet the target.
    let mut pods = Vec::new();
    for usage in autoscaler
        .samples_of(target_pods)
        .iter()
        .filter_map(|sample| sample.usage(metric))
    {
        // If the request is missing, another finding adds it at an amount that meets the target.
        pods.push((
            usage,
            usage_at_target(metric, request).unwrap_or(usage.millis() as f64),
        ));
    }
    for other in autoscaler.counted.iter().filter(|pods| !pods.of_target) {
        if let Some(pod) = other.object.pod()
            && let Some(usage) = samples
                .get(&pod.meta.name)
                .and_then(|sample| sample.usage(metric))
            && let Some(at_target) =
                usage_at_target(metric, missing_requests::request(&other.spec, metric))
        {
            pods.push((usage, at_target));
        }
    }
    let usage: Quantity = pods.iter().map(|(usage, _)| *usage).sum();
    let at_target: f64 = pods.iter().map(|(_, at_target)| at_target).sum();
    if at_target > 0.0 {
        Some((usage.millis() as f64 / at_target, pods.len() as i32))
    } else {
        None
    }
}

/// In thousandths.
fn usage_at_target(metric: &ResourceMetric, request: Option<Quantity>) -> Option<f64> {
    Some(match metric.target {
        MetricValue::Utilization(percent) => request?.millis() as f64 * f64::from(percent) / 100.0,
        MetricValue::AverageValue(target) | MetricValue::Value(target) => target.millis() as f64,
    })
}
