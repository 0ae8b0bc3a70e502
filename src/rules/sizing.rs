//! Requests that are sized from what the pods use now.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Autoscaler, CountedPods, Finding, edit::nested, missing_requests, rollout::PodReplacement,
};
use crate::model::{
    Amounts, Container, Pod, PodMetrics, PodSpec, Quantity, ResourceMetric, Resources, Role,
    Workload,
};

/// The average usage of one container in these samples, in thousandths.
pub(super) fn average_usage(
    samples: &[&PodMetrics],
    container: &str,
    resource: &str,
) -> Option<f64> {
    let amounts = samples
        .iter()
        .filter_map(|sample| sample.of_container(container, resource));
    let amounts: Vec<_> = amounts.map(|amount| amount.millis() as f64).collect();
    if amounts.is_empty() {
        None
    } else {
        Some(amounts.iter().sum::<f64>() / amounts.len() as f64)
    }
}

/// Whether the target's pods use a small part of their CPU requests. `None` without samples.
pub(super) fn has_idle_cpu(autoscaler: &Autoscaler) -> Option<bool> {
    /// In millicores, for pods that have no request to compare with.
    const IDLE_USAGE: f64 = 20.0;
    const IDLE_SHARE: f64 = 0.25;
    let pods = autoscaler.target_pods()?;
    let samples = autoscaler.samples_of(pods);
    let usages = pods
        .spec
        .app_and_sidecars()
        .map(|container| average_usage(&samples, &container.name, "cpu"));
    let usage: f64 = usages.sum::<Option<f64>>()?;
    let request = pods.spec.total_request("cpu").unwrap_or_default();
    Some(usage < IDLE_USAGE.max(request.millis() as f64 * IDLE_SHARE))
}

/// Whether some live pod of the target has another request than its template, as during a rollout.
/// The utilization in the HPA's status is then not that of the template's request.
pub(super) fn has_outdated_pods(autoscaler: &Autoscaler, metric: &ResourceMetric) -> bool {
    let request = |pods: &CountedPods| missing_requests::request(&pods.spec, metric);
    let next = autoscaler.target_pods().and_then(request);
    let is_live = |pods: &&CountedPods| pods.object.pod().is_some_and(Pod::is_live);
    let mut live = autoscaler.own().filter(is_live);
    live.any(|pods| request(pods) != next)
}

/// The request of each measured container, multiplied by `factor`.
pub(super) fn scaled_requests<'a>(
    pods: &'a CountedPods,
    metric: &ResourceMetric,
    factor: f64,
) -> Vec<(&'a Container, Quantity)> {
    let measured = pods
        .spec
        .app_and_sidecars()
        .filter(|container| metric.measures(&container.name));
    let scaled = |container: &'a Container| {
        let request = container.resources.requests.get(&metric.resource)?;
        Some((
            container,
            Quantity::rounded_up(&metric.resource, request.millis() as f64 * factor),
        ))
    };
    measured.filter_map(scaled).collect()
}

/// Such as `600m for app and 50m for logs`.
pub(super) fn describe(requests: &[(&Container, Quantity)]) -> String {
    let parts = requests
        .iter()
        .map(|(container, amount)| format!("{amount} for {}", container.name));
    parts.collect::<Vec<_>>().join(" and ")
}

/// The part of a pod spec that sets these requests. A limit that is below its request is raised.
pub(super) fn requests_patch(requests: &[(&Container, Quantity)], resource: &str) -> Value {
    let mut lists = BTreeMap::<_, Vec<Value>>::new();
    for (container, amount) in requests {
        let mut resources = json!({"requests": {resource: amount.to_string()}});
        if container
            .resources
            .limits
            .get(resource)
            .is_some_and(|limit| limit < amount)
        {
            resources["limits"] = resources["requests"].clone();
        }
        lists
            .entry(list_of(container))
            .or_default()
            .push(json!({"name": container.name, "resources": resources}));
    }
    json!(lists)
}

/// The spec of the pods once `requests_patch` is made.
pub(super) fn with_requests(
    spec: &PodSpec,
    requests: &[(&Container, Quantity)],
    resource: &str,
) -> PodSpec {
    let mut spec = spec.clone();
    for Container {
        name, resources, ..
    } in &mut spec.containers
    {
        let Some((_, amount)) = requests.iter().find(|(sized, _)| sized.name == *name) else {
            continue;
        };
        let set = |amounts: &Amounts| {
            let others = amounts.iter().cloned();
            [(resource.into(), *amount)]
                .into_iter()
                .chain(others)
                .collect()
        };
        resources.requests = set(&resources.requests);
        if resources
            .limits
            .get(resource)
            .is_some_and(|limit| limit < amount)
        {
            resources.limits = set(&resources.limits);
        }
    }
    spec
}

/// Gives a finding the edit that merges `template` into the template of these pods, after which
/// they have the spec `next`. There is a command only where the rollout is safe.
pub(super) fn with_template_edit(
    autoscaler: &Autoscaler,
    finding: Finding,
    pods: &CountedPods,
    template: Value,
    next: &PodSpec,
) -> Finding {
    let key = pods.workload_or_pod();
    let edit = autoscaler.edit(&key, nested(key.kind.template_path(), template));
    let (Some(workload), Some(rollout)) = (
        autoscaler.view.workload(&key),
        PodReplacement::of(autoscaler, pods),
    ) else {
        return finding.edit(edit).manual(format!(
            "the pod template is part of {key}, which was not read"
        ));
    };
    let is_crd = workload.kind.is_crd();
    let command = is_crd.then(|| edit.kubectl_json_patch(&containers_of(workload)));
    let finding = rollout.guard(finding.edit(edit).command(command), next);
    finding.note(rollout.last_step().map(|step| format!("then {step}")))
}

/// As much of a workload as it takes to find the place of each container's resources.
fn containers_of(workload: &Workload) -> Value {
    let mut lists = BTreeMap::<_, Vec<Value>>::new();
    for container in &workload.template.spec.containers {
        let keys = |amounts: &Amounts| {
            Value::from_iter(amounts.iter().map(|(name, _)| (name.as_str(), "")))
        };
        let Resources { requests, limits } = &container.resources;
        let mut resources = json!({});
        if !requests.is_empty() || !limits.is_empty() {
            resources = json!({"requests": keys(requests), "limits": keys(limits)});
        }
        lists
            .entry(list_of(container))
            .or_default()
            .push(json!({"name": container.name, "resources": resources}));
    }
    nested(workload.kind.template_path(), json!({"spec": lists}))
}

fn list_of(container: &Container) -> &'static str {
    match container.role {
        Role::Regular => "containers",
        _ => "initContainers",
    }
}
