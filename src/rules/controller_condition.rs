use super::{
    Action, Autoscaler, Check, Detail, Finding, Origin, Place, Rule, invalid_hpa, invalid_metric,
    keda, metrics_unavailable, missing_requests, overlapping_hpas, quoted, scaled_to_zero,
    target_missing, target_not_scalable, target_reference, unknown_container, unsupported_resource,
};
use crate::model::{Condition, Hpa, Metric, MetricsApi};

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

A ScaledObject that is paused or not Ready is shown with KEDA's reason, and with the scalers that its
status lists as failing.",
    checks: &[Check::Hpa(&[Origin::Cluster], check)],
};

/// This runs after every rule that could explain a condition.
fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    // KEDA and Flagger take the target to zero on purpose.
    let is_canary = autoscaler.view.is_canary(&hpa.target);
    let is_idle = hpa.status.is_disabled() && (hpa.is_made_by_keda() || is_canary);
    if !(is_canary && hpa.is_paused()) {
        findings.extend(keda_condition(autoscaler, findings));
    }
    if let Some(failure) = hpa.status.failure.as_deref()
        && !is_idle
        && !findings
            .iter()
            .any(|finding| explains(hpa, &failure.reason, finding))
    {
        findings.push(unexplained_failure(autoscaler, failure));
    }
    let failed: Vec<_> = failed_metrics(hpa).collect();
    if !failed.is_empty() && failed.len() < hpa.metrics.len() {
        findings.push(partial_failure(autoscaler, &failed));
    }
}

/// What KEDA reports in the status of a ScaledObject.
fn keda_condition(autoscaler: &Autoscaler, others: &[Finding]) -> Option<Finding> {
    let hpa = autoscaler.hpa;
    let scaled = hpa.scaled_object.as_deref()?;
    let mut reports = Vec::from_iter(
        scaled
            .condition
            .iter()
            .map(|it| format!("{}: {}", it.reason, it.message)),
    );
    if !scaled.failing_metrics.is_empty() {
        reports.push(format!(
            "the scaler of {} is failing",
            scaled.failing_metrics.join(" and ")
        ));
    }
    if reports.is_empty() {
        return None;
    }
    let problem = format!("KEDA says of {hpa}: {}", reports.join(", and "));
    let reason = match &scaled.condition {
        // When the HPA fails too, KEDA's own reason moves into the message.
        Some(it) if it.reason != "ScalingDegraded" || !it.message.contains("TriggerError") => {
            &it.reason
        }
        _ => "TriggerError",
    };
    let unknown = "KEDA's message is all that is known of the cause";
    let cause = others.iter().find(|other| explains(hpa, reason, other));
    let (fix, manual) = if hpa.is_paused() {
        (keda::how_to_resume(), "somebody paused it on purpose")
    } else if let Some(cause) = cause {
        (
            format!("follow the fix of {}", cause.rule.id),
            "another finding has the cause",
        )
    } else if reason.ends_with("TriggerError") {
        ("check the trigger's address, query and credentials; the ScaledObject's Events have the scaler's error".into(), unknown)
    } else {
        (
            "correct what the message names in the ScaledObject".into(),
            unknown,
        )
    };
    let finding = autoscaler
        .finding(&RULE, problem, fix)
        .detail(Detail::Condition(reason.into()));
    let describe = autoscaler.kubectl(format_args!("describe {}", hpa.key().for_kubectl()));
    Some(finding.inspect(describe).manual(manual))
}

fn failed_metrics(hpa: &Hpa) -> impl Iterator<Item = &Metric> {
    hpa.status
        .failed_metrics()
        .filter_map(|at| hpa.metrics.get(at))
}

fn unexplained_failure(autoscaler: &Autoscaler, failure: &Condition) -> Finding {
    let hpa = autoscaler.hpa;
    let problem = format!(
        "the controller says of {}: {}: {}",
        hpa, failure.reason, failure.message
    );
    let describe = autoscaler.kubectl(format_args!("describe {}", hpa.key().for_kubectl()));
    let metric = hpa
        .metrics
        .iter()
        .find(|metric| reason_for(metric) == failure.reason);
    let says = |text| failure.message.contains(text);
    let fix = if says("no matches for kind") {
        "correct the apiVersion and kind that the message names, or install their CRD"
    } else if says("denied the request") {
        "let the admission webhook that the message names accept changes to the target's scale subresource"
    } else if says("forbidden") {
        "allow the service account kube-system/horizontal-pod-autoscaler to do what the message names"
    } else if says("missing request") {
        "add the request that the message names to every pod under the target's selector"
    } else if let Some(metric) = metric {
        let (fix, inspect) = how_to_repair(autoscaler, metric);
        return condition_finding(autoscaler, failure, problem, fix)
            .inspect(inspect.unwrap_or(describe));
    } else if hpa.status.is_disabled() {
        "scale the target above 0"
    } else if hpa.status.is_ambiguous() {
        "delete one of the HPAs that the message names, or give their targets selectors that match only their own pods"
    } else {
        "check that the target exists and that its scale subresource can be read and written"
    };
    condition_finding(autoscaler, failure, problem, fix).inspect(describe)
}

fn condition_finding(
    autoscaler: &Autoscaler,
    failure: &Condition,
    problem: String,
    fix: &str,
) -> Finding {
    autoscaler
        .finding(&RULE, problem, fix.into())
        .detail(Detail::Condition(failure.reason.clone()))
        .manual("the controller's message is all that is known of the cause")
}

fn partial_failure(autoscaler: &Autoscaler, failed: &[&Metric]) -> Finding {
    let hpa = autoscaler.hpa;
    let names: Vec<_> = failed.iter().map(ToString::to_string).collect();
    let problem = format!(
        "{} of the {} metrics of {} cannot be read ({}), so it only ever scales up",
        failed.len(),
        hpa.metrics.len(),
        hpa,
        names.join(", ")
    );
    let (fix, inspect) = how_to_repair(autoscaler, failed[0]);
    let mut finding = autoscaler.finding(
        &RULE,
        problem,
        format!(
            "repair the failing metric, or remove it; if no other finding gives the cause, {fix}"
        ),
    );
    finding.fix.inspect = inspect;
    finding.manual("without the metric the HPA may scale down")
}

/// What to check when a metric fails, and a command that shows more.
fn how_to_repair(autoscaler: &Autoscaler, metric: &Metric) -> (&'static str, Option<String>) {
    if metric.api() == MetricsApi::Resource {
        let selector = autoscaler.selector().map(quoted);
        let pods = selector
            .map(|selector| autoscaler.kubectl(format_args!("get pods --selector {selector}")));
        return (
            "get at least one of the target's pods Running and Ready, so that metrics-server has a sample",
            pods,
        );
    }
    let fix = "check that the adapter's query has data for this metric, its selector and this namespace, and look for errors in the adapter's log";
    (
        fix,
        metrics_unavailable::logs_command(autoscaler.view, metric.api()),
    )
}

/// Whether the finding is a cause of the HPA's failure, or else the only description of it.
pub fn is_cause_of_failure(hpa: &Hpa, finding: &Finding) -> bool {
    let stated = hpa.status.failure_reason();
    let mut reasons = Vec::from_iter(stated.map(String::from));
    // The condition names only the first metric that fails, and none while another works.
    if stated.is_none_or(|reason| reason.ends_with("Metric")) {
        reasons.extend(failed_metrics(hpa).map(reason_for));
    }
    reasons
        .iter()
        .any(|reason| finding.rule == &RULE || explains(hpa, reason, finding))
}

/// The reason that the controller gives when this metric fails.
pub(super) fn reason_for(metric: &Metric) -> String {
    format!("FailedGet{}Metric", metric.type_and_field().0)
}

fn explains(hpa: &Hpa, reason: &str, finding: &Finding) -> bool {
    if let Detail::Condition(reported) = &finding.detail {
        let follows_from_trigger = matches!(reason, "FailedGetExternalMetric" | "ScalingDegraded");
        return reported == reason || (reported.ends_with("TriggerError") && follows_from_trigger);
    }
    let causes: &[&Rule] = match reason {
        "ScaledObjectPaused" => &[&scaled_to_zero::RULE],
        "ScaledObjectCheckFailed" => &[
            &invalid_hpa::RULE,
            &target_reference::RULE,
            &target_missing::RULE,
            &target_not_scalable::RULE,
            &unknown_container::RULE,
        ],
        "ScalingDisabled" => &[&scaled_to_zero::RULE],
        "FailedGetScale" if !hpa.reference.resolves() => {
            &[&target_reference::RULE, &target_not_scalable::RULE]
        }
        "FailedGetScale" => &[&target_missing::RULE, &target_not_scalable::RULE],
        "InvalidSelector" => &[&target_not_scalable::RULE],
        "AmbiguousSelector" => &[&overlapping_hpas::RULE],
        "FailedGetResourceMetric" | "FailedGetContainerResourceMetric" => &[
            &missing_requests::RULE,
            &unknown_container::RULE,
            &unsupported_resource::RULE,
        ],
        _ => &[],
    };
    let mut metrics = hpa
        .metrics
        .iter()
        .enumerate()
        .filter(|(_, metric)| reason_for(metric) == reason);
    causes.contains(&finding.rule)
        || metrics.any(|(at, metric)| explains_metric(at, metric, finding))
}

fn explains_metric(at: usize, metric: &Metric, finding: &Finding) -> bool {
    let is_about_metric = finding.place == Place::Metric(at);
    match &finding.detail {
        Detail::MetricsApi(api) => finding.certain && *api == metric.api(),
        Detail::NoReadyPod => metric.api() != MetricsApi::External,
        _ if finding.rule == &invalid_metric::RULE => {
            is_about_metric && invalid_metric::stops_metric(finding)
        }
        _ => is_about_metric && finding.rule == &metrics_unavailable::RULE,
    }
}
