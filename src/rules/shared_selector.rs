use super::{Action, Autoscaler, Finding, Place, Rule, Source};
use crate::model::{Metric, Phase, Pod};

pub static RULE: Rule = Rule {
    id: "shared-selector",
    default: Action::Warn,
    extra_actions: &[],
    summary: "Another workload's pods skew the average.",
    explanation: "\
An HPA averages over every pod that its target's selector matches, whoever owns it. A canary, a worker
or a Job with the same labels moves that average, so the target scales on load that is not its own.
A pod that has succeeded counts until it is deleted. It has no samples, which damps scaling both ways.

Give the target a label that only its pods have. A selector cannot be edited, so it is often easier
to change the other workload's labels.",
    check,
};

fn check(scaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, Some(selector)) = (scaler.hpa, scaler.selector()) else { return };
    let is_averaged = |source: &&Source| {
        hpa.metrics.iter().any(|metric| match metric {
            Metric::Resource(metric) => {
                metric.container.as_ref().is_none_or(|name| source.spec.container(name).is_some())
            }
            other => *other == Metric::Pods,
        })
    };
    let is_reported = |findings: &[Finding], source: &Source| {
        findings.iter().any(|finding| [source.object.key(), source.maker_or_self()].contains(&finding.subject))
    };
    let live = scaler.strangers().filter(|source| source.object.pod().is_none_or(Pod::is_live));
    for source in live.filter(is_averaged).take(5) {
        let other = source.maker_or_self();
        let has_own_hpa = scaler.view.hpas_targeting(other.clone()).any(|rival| rival.reference.resolves());
        let is_draining = scaler.view.workload(&other).is_some_and(|workload| workload.replicas == 0);
        if has_own_hpa || is_draining || is_reported(findings, source) {
            continue;
        }
        let problem =
            format!("HPA {} also averages over {other}, which the selector {selector} matches", hpa.meta.name);
        let fix = format!("give {} and {other} labels that tell their pods apart", hpa.target);
        let finding = scaler.finding(&RULE, problem, fix).on(hpa.target.clone()).related_to(other);
        findings.push(finding.at(Place::Field(&["spec", "selector"])));
    }

    let is_left_over = |source: &&Source| {
        let is_told = || findings.iter().any(|finding| finding.related == Some(source.maker_or_self()));
        source.object.pod().is_some_and(|pod| pod.phase == Phase::Succeeded)
            && !(source.of_target || scaler.is_leaving(source) || is_told() || is_reported(findings, source))
    };
    if let Some(source) = scaler.counted.iter().filter(is_averaged).find(is_left_over) {
        let (name, other) = (&hpa.meta.name, source.maker_or_self());
        let problem = format!("HPA {name} also counts finished {other}, whose lack of samples holds back its scaling");
        let delete = format!("delete pod --selector '{selector}' --field-selector status.phase=Succeeded");
        let finding =
            scaler.finding(&RULE, problem, format!("delete the finished pods, and give {other} other labels"));
        findings.push(finding.on(hpa.target.clone()).related_to(other).paste(scaler.kubectl(delete)));
    }
}
