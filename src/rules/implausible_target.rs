use serde_json::json;

use super::{
    Action, Autoscaler, Check, EVERYWHERE, Finding, Origin, Place, Rule,
    forecast::{self, Change},
    missing_requests,
    rollout::PodReplacement,
    sizing,
};
use crate::model::{Hpa, Metric, MetricValue, PodSpec, Quantity, ResourceMetric, Resources};

pub static RULE: Rule = Rule {
    id: "implausible-target",
    default: Action::Warn,
    extra_actions: &[],
    summary: "A target has a wrong unit, cannot be reached, or keeps idle pods running.",
    explanation: "\
A memory target of `500m` is half a byte, which holds the HPA at `maxReplicas`. A CPU target of `500` is
five hundred cores a pod, which holds it at `minReplicas`. Write `500Mi` and `500m`.

Usage cannot exceed the limit, and the HPA scales up only when usage exceeds the target by its tolerance,
10% by default. With the limit equal to the request, a utilization target above 90% is never exceeded.

An idle pod keeps its memory, so a memory target near that amount stops the HPA from scaling down.
`audit` reports it when memory alone holds the count above `minReplicas`.",
    checks: &[Check::Hpa(EVERYWHERE, check), Check::Hpa(&[Origin::Cluster], check_idle_memory)],
};

const SMALLEST_MEMORY: Quantity = Quantity::units(1 << 20);
/// A target of this size is suspect if it is 50 times the request. One of four times this size is
/// suspect unless it is within four times the request.
const LARGE_CPU: Quantity = Quantity::units(8);
const LARGE_MEMORY: Quantity = Quantity::units(64 << 30);
/// Used in place of an unknown request, to guess which unit was meant.
const USUAL_CPU: Quantity = Quantity::from_millis(250);
const USUAL_MEMORY: Quantity = Quantity::units(512 << 20);
/// A metric below this share of its target shows that the pods are idle.
const IDLE_RATIO: f64 = 0.5;

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    for (at, metric) in autoscaler.hpa.resource_metrics() {
        if metric.is_served()
            && let Some(finding) =
                wrong_unit(autoscaler, at, metric).or_else(|| out_of_reach(autoscaler, metric))
        {
            findings.push(
                finding
                    .at(Place::Metric(at))
                    .related_to(autoscaler.hpa.target.clone())
                    .detail(metric.into()),
            );
        }
    }
}

fn finding(
    autoscaler: &Autoscaler,
    metric: &ResourceMetric,
    target: String,
    fix: String,
) -> Finding {
    let problem = format!(
        "the {} target of {} is {target}",
        metric.resource, autoscaler.hpa
    );
    autoscaler.finding(&RULE, problem, fix)
}

fn request(autoscaler: &Autoscaler, metric: &ResourceMetric) -> Option<Quantity> {
    missing_requests::request(&autoscaler.target_pods()?.spec, metric)
}

/// The sum over what the metric measures, if every part of it has a limit.
fn limit(spec: &PodSpec, metric: &ResourceMetric) -> Option<Quantity> {
    let amount = |resources: &Resources| resources.limits.get(&metric.resource).copied();
    match &metric.container {
        Some(name) => amount(&spec.container(name)?.resources),
        None => amount(&spec.pod_level).or_else(|| {
            spec.app_and_sidecars()
                .map(|container| amount(&container.resources))
                .sum()
        }),
    }
}

fn wrong_unit(autoscaler: &Autoscaler, at: usize, metric: &ResourceMetric) -> Option<Finding> {
    let MetricValue::AverageValue(value) = metric.target else {
        return None;
    };
    let request = request(autoscaler, metric);
    let is_too_large = |large: Quantity| match request {
        Some(request) => {
            (value >= large && value > request.times(50))
                || (value >= large.times(4) && value > request.times(4))
        }
        None => value >= large.times(4),
    };
    let never = "so this metric never scales it up";
    let (target, units, usual): (_, &[_], _) = match metric.resource.as_str() {
        "cpu" if is_too_large(LARGE_CPU) => (
            format!("{value} whole cores a pod, {never}"),
            &["m"],
            USUAL_CPU,
        ),
        "memory" if is_too_large(LARGE_MEMORY) => {
            (format!("{value} a pod, {never}"), &["Mi"], USUAL_MEMORY)
        }
        "memory" if value < SMALLEST_MEMORY => {
            let bytes = value.millis() as f64 / 1000.0;
            (
                format!("{bytes} bytes, so it stays at maxReplicas"),
                &["Mi", "Gi"],
                USUAL_MEMORY,
            )
        }
        _ => return None,
    };
    let (text, meant) = with_nearest_unit(value, units, request.unwrap_or(usual))?;
    let corrected = ResourceMetric {
        target: MetricValue::AverageValue(meant),
        ..metric.clone()
    };
    let change = Change {
        metric: Some((at, Metric::Resource(corrected))),
        ..Change::default()
    };
    let command = autoscaler.patch_metric(
        at,
        "target",
        json!({"type": "AverageValue", "averageValue": text}),
    );
    let finding = finding(
        autoscaler,
        metric,
        target,
        format!("write {text}, if you meant that"),
    );
    Some(
        finding
            .command(command)
            .note(forecast::effect(autoscaler, &change)),
    )
}

/// The number that was written, with the unit that brings it nearest to `expected`.
fn with_nearest_unit(
    value: Quantity,
    units: &[&str],
    expected: Quantity,
) -> Option<(String, Quantity)> {
    // The API server stores `2000m` as `2`, so either number may be the one that was written.
    let numbers = [
        value
            .to_string()
            .trim_end_matches(char::is_alphabetic)
            .to_owned(),
        value.millis().to_string(),
    ];
    let texts = numbers
        .iter()
        .flat_map(|number| units.iter().map(move |unit| format!("{number}{unit}")));
    let magnitude = |amount: Quantity| ((amount.millis().max(1) as f64).log2() * 100.0) as u32;
    texts
        .filter_map(|text| Some((text.clone(), text.parse().ok()?)))
        .min_by_key(|(_, amount)| magnitude(*amount).abs_diff(magnitude(expected)))
}

fn out_of_reach(autoscaler: &Autoscaler, metric: &ResourceMetric) -> Option<Finding> {
    let limit = limit(&autoscaler.target_pods()?.spec, metric)?;
    let (target, ceiling, unit) = match metric.target {
        MetricValue::AverageValue(value) | MetricValue::Value(value) => (value, limit, ""),
        MetricValue::Utilization(percent) => {
            let ceiling = limit
                .times(100)
                .millis()
                .checked_div(request(autoscaler, metric)?.millis())?;
            (
                Quantity::units(percent.into()),
                Quantity::units(ceiling),
                "%",
            )
        }
    };
    let threshold =
        i128::from(target.millis()) * (1000 + i128::from(autoscaler.hpa.tolerance.millis())) / 1000;
    if limit <= Quantity::ZERO || threshold < ceiling.millis().into() {
        return None;
    }
    let margin = if target < ceiling {
        ", within its tolerance"
    } else {
        ""
    };
    let target = format!(
        "{target}{unit}, but the limits stop usage at {ceiling}{unit}{margin}, so this metric never scales it up"
    );
    let fix = format!("lower the target, or raise the {} limit", metric.resource);
    Some(
        finding(autoscaler, metric, target, fix)
            .manual("a lower target adds pods; a higher limit lets each pod use more"),
    )
}

/// Whether a memory metric may be what keeps the count above the minimum.
pub fn may_be_held_by_memory(hpa: &Hpa) -> bool {
    hpa.status.is_working()
        && hpa.status.desired_replicas > hpa.min_replicas.max(1)
        && hpa.metrics.iter().any(Metric::is_memory)
}

fn check_idle_memory(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    if !may_be_held_by_memory(hpa) || !is_idle(autoscaler) {
        return;
    }
    let replicas = hpa.status.desired_replicas;
    for (at, metric) in hpa
        .resource_metrics()
        .filter(|(at, _)| hpa.metrics[*at].is_memory())
    {
        // Above the target the count rises to the maximum, and `at-max-replicas` reports that.
        if let Some(ratio) = forecast::current_ratio(hpa, at)
            && !forecast::is_above_target(autoscaler, ratio)
            && forecast::proposal(autoscaler, ratio, replicas)
                .is_none_or(|proposal| proposal >= replicas)
        {
            findings.push(idle_memory_finding(autoscaler, metric, ratio).at(Place::Metric(at)));
            return;
        }
    }
}

/// Whether the other metrics are far below their targets or, with no other metric, the CPU is idle.
fn is_idle(autoscaler: &Autoscaler) -> bool {
    let hpa = autoscaler.hpa;
    let others: Vec<_> = (0..hpa.metrics.len())
        .filter(|at| !hpa.metrics[*at].is_memory())
        .collect();
    if others.is_empty() {
        return sizing::has_idle_cpu(autoscaler) == Some(true);
    }
    others
        .into_iter()
        .all(|at| forecast::current_ratio(hpa, at).is_some_and(|ratio| ratio < IDLE_RATIO))
}

fn idle_memory_finding(autoscaler: &Autoscaler, metric: &ResourceMetric, ratio: f64) -> Finding {
    let hpa = autoscaler.hpa;
    let (replicas, min) = (hpa.status.desired_replicas, hpa.min_replicas.max(1));
    let problem = format!(
        "memory alone holds idle {} at {replicas} replicas, above minReplicas {min}: the pods use {:.0}% of the target of {}, and the controller rounds the count up",
        hpa,
        ratio * 100.0,
        metric.target
    );
    // The last step, from one above the minimum, needs the lowest ratio.
    let factor = ratio / (f64::from(min) / f64::from(min + 1)).min(0.85);
    let mut obstacle = None;
    let raise = match (metric.target, autoscaler.target_pods()) {
        (MetricValue::AverageValue(target), _) => {
            format!(
                "its target to {}",
                Quantity::rounded_up("memory", target.millis() as f64 * factor)
            )
        }
        (_, Some(pods)) if !sizing::has_outdated_pods(autoscaler, metric) => {
            let requests = sizing::scaled_requests(pods, metric, factor);
            let next = sizing::with_requests(&pods.spec, &requests, "memory");
            obstacle =
                PodReplacement::of(autoscaler, pods).and_then(|rollout| rollout.obstacle(&next));
            format!("the memory request to {}", sizing::describe(&requests))
        }
        _ => "the memory request".into(),
    };
    autoscaler
        .finding(
            &RULE,
            problem,
            format!("remove the memory metric, or raise {raise}"),
        )
        .note(
            obstacle.map(|it| format!("before you raise it, {}, because {}", it.remedy, it.reason)),
        )
        .manual(format!(
            "either change lets the HPA scale down from {replicas} to {min} replicas"
        ))
}
