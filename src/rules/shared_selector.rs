use super::{Action, Autoscaler, Finding, Place, Rule};
use crate::model::{Metric, Pod};

pub static RULE: Rule = Rule {
    id: "shared-selector",
    default: Action::Warn,
    extra_actions: &[],
    summary: "Another workload's pods skew the average.",
    explanation: "\
An HPA averages over every pod that its target's selector matches, whoever owns it. A canary, a worker
or a Job with the same labels moves that average, so the target scales on load that is not its own.

Give the target a label that only its pods have. A selector cannot be edited, so it is often easier
to change the other workload's labels.",
    check,
};

fn check(scaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = scaler.hpa;
    let averages_over_pods = hpa.metrics.iter().any(|metric| matches!(metric, Metric::Resource(_) | Metric::Pods));
    let Some(selector) = scaler.selector().filter(|_| averages_over_pods) else { return };
    for source in scaler.strangers().filter(|source| source.object.pod().is_none_or(Pod::is_live)).take(5) {
        let other = source.maker_or_self();
        let has_own_hpa = scaler.view.hpas_targeting(other.clone()).any(|rival| rival.reference.resolves());
        let is_draining = scaler.view.workload(&other).is_some_and(|workload| workload.replicas == 0);
        if has_own_hpa || is_draining || findings.iter().any(|finding| finding.subject == source.object.key()) {
            continue;
        }
        let problem =
            format!("HPA {} also averages over {other}, which the selector {selector} matches", hpa.meta.name);
        let fix = format!("give {} and {other} labels that tell their pods apart", hpa.target);
        let finding = scaler.finding(&RULE, problem, fix).on(hpa.target.clone()).related_to(other);
        findings.push(finding.at(Place::Field(&["spec", "selector"])));
    }
}
