use super::{
    Action, Autoscaler, Finding, Origin, Rule, missing_requests, overlapping_hpas, scaled_to_zero, target_missing,
    target_not_scalable, target_reference, unknown_container, unsupported_resource,
};
use crate::model::{Condition, Hpa, Metric};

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
    let is_explained = |failure: &Condition| findings.iter().any(|finding| explains(hpa, &failure.reason, finding));
    let is_idle = status.is_disabled() && hpa.is_made_by_keda();
    if let Some(failure) = status.failure.as_deref().filter(|failure| !is_idle && !is_explained(failure)) {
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

/// Whether the finding is a cause of the HPA's failure, or else the only account of it.
pub fn accounts_for_failure(hpa: &Hpa, finding: &Finding) -> bool {
    let reason = hpa.status.failure.as_ref().map(|failure| failure.reason.as_str());
    let reason = reason.or((!hpa.status.unread_metrics.is_empty()).then_some("FailedGetResourceMetric"));
    reason.is_some_and(|reason| finding.rule == &RULE || explains(hpa, reason, finding))
}

fn explains(hpa: &Hpa, reason: &str, finding: &Finding) -> bool {
    let causes: &[&Rule] = match reason {
        "ScalingDisabled" => &[&scaled_to_zero::RULE],
        "FailedGetScale" if !hpa.reference.resolves() => &[&target_reference::RULE, &target_not_scalable::RULE],
        "FailedGetScale" => &[&target_missing::RULE, &target_not_scalable::RULE],
        "InvalidSelector" => &[&target_not_scalable::RULE],
        "AmbiguousSelector" => &[&overlapping_hpas::RULE],
        "FailedGetResourceMetric" | "FailedGetContainerResourceMetric" => {
            &[&missing_requests::RULE, &unknown_container::RULE, &unsupported_resource::RULE]
        }
        _ => &[],
    };
    // Such a finding is the metrics API's outage, or one of its pods.
    let is_upstream = reason.ends_with("Metric") && finding.metrics_api().is_some();
    is_upstream || causes.contains(&finding.rule)
}

fn metric_name(metric: &Metric) -> &str {
    match metric {
        Metric::Resource(metric) => &metric.resource,
        Metric::Pods => "the Pods metric",
        Metric::Object => "the Object metric",
        Metric::External => "the External metric",
    }
}
