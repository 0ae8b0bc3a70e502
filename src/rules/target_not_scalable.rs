use super::{Action, Autoscaler, Check, EVERYWHERE, Finding, Place, Rule};
use crate::model::{Kind, Scale};

pub static RULE: Rule = Rule {
    id: "target-not-scalable",
    default: Action::Deny,
    extra_actions: &[],
    summary: "The target's kind has no scale subresource.",
    explanation: "\
An HPA reads and sets replicas through the target's `/scale` subresource. DaemonSets, Jobs, CronJobs
and Pods have none, and a custom resource has one only if its CRD declares it. Target a Deployment
or a StatefulSet instead.

A custom target whose scale subresource publishes no selector is a warning: the HPA stays at
InvalidSelector until the CRD has a `labelSelectorPath` and its controller fills that field.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, target) = (autoscaler.hpa, &autoscaler.hpa.target);
    let unscalable = |fix: &str| {
        let problem = format!(
            "{hpa} targets {target}, and a {} has no scale subresource",
            target.kind_name()
        );
        autoscaler.finding(&RULE, problem, fix.into())
    };
    let finding = match (target.kind, autoscaler.scale()) {
        (_, Some(Scale::NotServed)) => {
            unscalable("target a scalable kind, or declare subresources.scale in the CRD")
        }
        (_, Some(Scale::Served { selector: None, .. })) => {
            let problem = format!(
                "the scale subresource of {target} has no selector, so {hpa} finds no pods"
            );
            let fix = "set subresources.scale.labelSelectorPath in the CRD, and have its controller fill that field";
            autoscaler
                .finding(&RULE, problem, fix.into())
                .certain_if(false)
        }
        (kind, _) if kind == Kind::Custom || kind.is_scalable() => return,
        _ => unscalable("target a Deployment or a StatefulSet, or delete the HPA"),
    };
    let finding = finding.manual("it needs another kind of workload, or a change to the CRD");
    findings.push(finding.at(Place::REFERENCE).related_to(target.clone()));
}
