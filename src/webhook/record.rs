//! What operators see of a review: metrics, a log line, and Events.

use super::{
    Webhook,
    answer::{FindingOutcome, warning},
    decision::{JudgedFinding, Judgement},
    review::Review,
};
use crate::{
    cluster::Event,
    model::Object,
    policy::{ALLOWANCES, Verdict},
    rules::Finding,
    telemetry::METRICS,
};

pub fn repairs(review: &Review, findings: &[&Finding]) {
    for finding in findings {
        count(finding, FindingOutcome::Repaired);
    }
    log(review, "repaired", findings, None);
}

pub fn verdicts(webhook: &Webhook, review: &Review, judgement: &Judgement) {
    let request = &review.request;
    for judged in &judgement.findings {
        count(&judged.finding, FindingOutcome::from(judged.verdict));
        if judged.verdict == Verdict::WouldRefuse && !request.dry_run {
            METRICS.count_would_refuse(&request.namespace, judged.finding.rule.id);
        }
    }
    let refused = judgement.with_verdict(Verdict::Refuse);
    if refused.is_empty() {
        admitted(webhook, review, judgement);
    } else {
        log(review, "refused", &refused, None);
        record_event_on_target(webhook, review, refused[0]);
    }
}

fn admitted(webhook: &Webhook, review: &Review, judgement: &Judgement) {
    if let Some(failure) = &judgement.failure {
        METRICS.unconfirmed.inc();
        tracing::warn!(
            kind = judgement.object.kind().name(),
            namespace = review.request.namespace.as_str(),
            name = judgement.object.meta().name.as_str(),
            error = failure.to_string(),
            "a read failed, so the write was not fully judged"
        );
    }
    for finding in &judgement.ignored {
        count(finding, FindingOutcome::Ignored);
    }
    log(review, "ignored", &Vec::from_iter(&judgement.ignored), None);
    let log_all = |verdict, message, allowance| {
        log(review, message, &judgement.with_verdict(verdict), allowance)
    };
    log_all(Verdict::Unconfirmed, "admitted unconfirmed", None);
    log_all(Verdict::WouldRefuse, "would refuse", None);
    for allowance in ALLOWANCES {
        log_all(Verdict::Allow(allowance), "allowed", Some(allowance.id));
    }
    // Controllers discard warnings, so their faults are reported as Events.
    if !review.request.dry_run && judgement.object.meta().owner.is_some() {
        for JudgedFinding { finding, hpa, .. } in &judgement.findings {
            if finding.rule.default.denies() {
                let event = Event::on_hpa(&review.request.namespace, hpa, "AdmittedWithFault");
                webhook.events.record(event, &warning(finding));
            }
        }
    }
}

/// A release tool stores a workload before its HPA. When the HPA is then refused, the workload runs
/// with no autoscaler, and only the client has seen why.
fn record_event_on_target(webhook: &Webhook, review: &Review, finding: &Finding) {
    let request = &review.request;
    let Some(hpa) = review.object().and_then(Object::hpa) else {
        return;
    };
    // A create is reviewed before the API server finds that its name is taken.
    let is_stored = request.old.is_some()
        || webhook
            .cache
            .read()
            .get(&request.namespace, &hpa.key())
            .is_some();
    if request.dry_run || is_stored || !hpa.target.kind.is_workload() {
        return;
    }
    let message = format!(
        "{hpa} was refused, so it does not scale this workload. {}",
        finding.describe()
    );
    let event = Event::on_stored(&request.namespace, hpa.target.clone(), "AutoscalerRefused");
    webhook.events.record(event, &message);
}

fn count(finding: &Finding, outcome: FindingOutcome) {
    METRICS
        .findings
        .get_or_create(&[("rule", finding.rule.id), ("outcome", outcome.name())])
        .inc();
}

/// One line for the findings, if there are any.
fn log(review: &Review, message: &str, findings: &[&Finding], allowance: Option<&str>) {
    let (Some(object), Some(first)) = (review.object(), findings.first()) else {
        return;
    };
    tracing::info!(
        kind = object.kind().name(),
        namespace = review.request.namespace.as_str(),
        name = object.meta().name.as_str(),
        user = review.request.user.as_str(),
        dry_run = review.request.dry_run,
        rules = Finding::rule_ids(findings),
        allowance,
        hpa = first.hpa.as_str(),
        problem = first.problem,
        "{message}"
    );
}
