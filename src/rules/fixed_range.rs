use super::{Action, Autoscaler, Check, EVERYWHERE, Finding, Place, Rule};

pub static RULE: Rule = Rule {
    id: "fixed-range",
    default: Action::Warn,
    extra_actions: &[],
    summary: "`minReplicas` equals `maxReplicas`.",
    explanation: "\
The HPA can never change the count. `minReplicas` defaults to 1, so `maxReplicas: 1` alone
has the same effect. KEDA scales between 0 and 1 itself, so its HPAs may have that range.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    if hpa.min_replicas == hpa.max_replicas && !(hpa.is_made_by_keda() && hpa.max_replicas == 1) {
        let problem = format!(
            "{} has minReplicas and maxReplicas {}, so it never scales",
            hpa, hpa.max_replicas
        );
        let finding = autoscaler.finding(
            &RULE,
            problem,
            "raise maxReplicas, or delete the HPA".into(),
        );
        let finding = finding.manual("the maximum depends on how many pods you can afford");
        findings.push(finding.at(Place::Field(&["spec", "maxReplicas"])));
    }
}
