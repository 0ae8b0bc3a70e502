use super::{
    Action, Autoscaler, Finding, Origin, Rule, metrics_unavailable, missing_requests, overlapping_hpas, scaled_to_zero,
    target_missing, target_not_scalable, target_reference, unknown_container, unsupported_resource,
};
use crate::model::{Condition, Metric};

pub static RULE: Rule = Rule {
    id: "controller-condition",
    default: Action::Warn,
    extra_actions: &[],
    summary: "The controller reports a failure that no other rule explains, or reads only some of the metrics.",
    explanation: "\
A failing condition that no rule explains is shown in the controller's own words, so that a broken HPA
is never reported as healthy.

An HPA with one failing metric among several can look healthy: it scales up on the others, and never
scales down.

Only `audit` reports it.",
    check,
};

/// This runs after every rule that could explain a condition.
fn check(scaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, status) = (scaler.hpa, &scaler.hpa.status);
    if scaler.view.origin != Origin::Audit {
        return;
    }
    let name = &hpa.meta.name;
    let describe = scaler.kubectl(format_args!("describe {}", hpa.key().for_kubectl()));
    if let Some(failure) = status.failure.as_deref().filter(|failure| !is_explained(scaler, failure, findings)) {
        let problem = format!("the controller says of HPA {name}: {}: {}", failure.reason, failure.message);
        let finding = scaler.finding(&RULE, problem, "read the HPA's events".into());
        findings.push(finding.detail(failure.reason.clone()).paste(describe.clone()));
    }
    let (unread, all) = (status.unread_metrics.len(), hpa.metrics.len());
    if (1..all).contains(&unread) {
        let names: Vec<_> =
            status.unread_metrics.iter().filter_map(|at| hpa.metrics.get(*at)).map(metric_name).collect();
        let problem = format!(
            "{unread} of the {all} metrics of HPA {name} fails ({}), so it only ever scales up",
            names.join(", ")
        );
        findings.push(scaler.finding(&RULE, problem, "repair the failing metric, or remove it".into()).paste(describe));
    }
}

fn is_explained(scaler: &Autoscaler, failure: &Condition, findings: &[Finding]) -> bool {
    let causes: &[&Rule] = match failure.reason.as_str() {
        "ScalingDisabled" if scaler.hpa.is_made_by_keda() => return true,
        "ScalingDisabled" => &[&scaled_to_zero::RULE],
        "FailedGetScale" if !scaler.hpa.reference.resolves() => &[&target_reference::RULE, &target_not_scalable::RULE],
        "FailedGetScale" => &[&target_missing::RULE, &target_not_scalable::RULE],
        "InvalidSelector" => &[&target_not_scalable::RULE],
        "AmbiguousSelector" => &[&overlapping_hpas::RULE],
        "FailedGetResourceMetric" | "FailedGetContainerResourceMetric" => &[
            &metrics_unavailable::RULE,
            &missing_requests::RULE,
            &unknown_container::RULE,
            &unsupported_resource::RULE,
        ],
        "FailedGetPodsMetric" | "FailedGetObjectMetric" | "FailedGetExternalMetric" => &[&metrics_unavailable::RULE],
        _ => &[],
    };
    findings.iter().any(|finding| causes.contains(&finding.rule))
}

fn metric_name(metric: &Metric) -> &str {
    match metric {
        Metric::Resource(metric) => &metric.resource,
        Metric::Pods => "the Pods metric",
        Metric::Object => "the Object metric",
        Metric::External => "the External metric",
    }
}
