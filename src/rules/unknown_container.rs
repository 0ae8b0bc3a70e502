use super::{
    Action, Autoscaler, Check, CountedPods, EVERYWHERE, Finding, Place, Rule,
    forecast::{self, Change},
    missing_requests,
};
use crate::model::{Metric, ResourceMetric, Role, nearest};

pub static RULE: Rule = Rule {
    id: "unknown-container",
    default: Action::Warn,
    extra_actions: &[],
    summary: "A ContainerResource metric, or a ScaledObject's `envSourceContainerName`, names no container of the target.",
    explanation: "\
The metric gets no samples, so it fails. On most versions it also fails when the selector matches
another workload's pods that lack the container. An init container counts only as a native sidecar.

It is a warning because an injector may still add the container.

KEDA looks for `envSourceContainerName` among the template's `containers`, and makes no HPA without it.
That is a warning because one release may rename the container in both objects.",
    checks: &[Check::Hpa(EVERYWHERE, check), Check::Hpa(EVERYWHERE, check_env_source)],
};

const MAX_NAMED_CONTAINERS: usize = 8;

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    for (at, metric) in autoscaler.hpa.resource_metrics() {
        let Some(wanted) = &metric.container else {
            continue;
        };
        let mut workloads = autoscaler
            .target_pods()
            .into_iter()
            .chain(autoscaler.other_workloads());
        if let Some(pods) = workloads.find(|pods| {
            pods.spec
                .app_and_sidecars()
                .all(|container| container.name != wanted)
        }) {
            let finding = finding(autoscaler, at, metric, wanted, pods).at(Place::Metric(at));
            findings.push(
                finding
                    .related_to(pods.workload_or_pod())
                    .detail(metric.into()),
            );
        }
    }
}

fn check_env_source(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    let (Some(scaled), Some(target)) = (&hpa.scaled_object, autoscaler.workload()) else {
        return;
    };
    let (wanted, spec) = (&scaled.env_source_container, &target.template.spec);
    let is_found = spec
        .container(wanted)
        .is_some_and(|it| it.role == Role::Regular);
    if wanted.is_empty() || is_found || target.template_source.is_some() {
        return;
    }
    let problem = format!(
        "KEDA makes no HPA of {hpa}, because its envSourceContainerName {wanted} is not among the containers of {}",
        hpa.target
    );
    let fix = "set envSourceContainerName to one of those, or remove it to use the first".into();
    let finding = autoscaler
        .finding(&RULE, problem, fix)
        .at(Place::Field(&[
            "spec",
            "scaleTargetRef",
            "envSourceContainerName",
        ]))
        .related_to(hpa.target.clone());
    findings.push(finding.manual("the triggers may need the environment of one container"));
}

fn finding(
    autoscaler: &Autoscaler,
    at: usize,
    metric: &ResourceMetric,
    wanted: &str,
    pods: &CountedPods,
) -> Finding {
    let (hpa, workload) = (autoscaler.hpa, pods.workload_or_pod());
    let problem = format!("{hpa} measures container {wanted}, which {workload} does not have");
    if !pods.of_target {
        let fix = format!("change the labels of {workload}, so that the HPA does not count it");
        return autoscaler
            .finding(&RULE, problem, fix)
            .manual("a Service may select the same labels");
    }
    let names: Vec<_> = pods
        .spec
        .app_and_sidecars()
        .map(|container| container.name.as_str())
        .collect();
    let meant = match names[..] {
        [only] => Some(only),
        _ => nearest(wanted, names.iter().copied()),
    };
    let Some(meant) = meant else {
        let shown = &names[..names.len().min(MAX_NAMED_CONTAINERS)];
        let fix = format!(
            "set the metric's container to one that the pods have, such as {}",
            shown.join(", ")
        );
        return autoscaler
            .finding(&RULE, problem, fix)
            .manual("no container has a similar name");
    };
    let corrected = Metric::Resource(ResourceMetric {
        container: Some(meant.into()),
        ..metric.clone()
    });
    let change = Change {
        metric: Some((at, corrected.clone())),
        ..Change::default()
    };
    let finding = autoscaler
        .finding(
            &RULE,
            problem,
            format!("set the metric's container to {meant}, if you meant that"),
        )
        .command(autoscaler.patch_metric(at, "container", meant.into()))
        .note(forecast::effect(autoscaler, &change));
    missing_requests::with_request_for(autoscaler, at, corrected, finding)
}
