use std::collections::HashSet;

use super::{
    Action, Autoscaler, Check, CountedPods, EVERYWHERE, Finding, Place, Rule,
    forecast::{self, Change},
    quoted,
};
use crate::model::{Hpa, Key, Object, Phase, Pod, Selector};

pub static RULE: Rule = Rule {
    id: "shared-selector",
    default: Action::Warn,
    extra_actions: &[],
    summary: "Another workload's pods skew the average.",
    explanation: "\
An HPA averages over every pod that its target's selector matches, whoever owns it. A canary, a worker
or a Job with the same labels moves that average, so the target scales on load that is not its own.
A pod that has succeeded counts until it is deleted. It has no samples, which slows scaling both ways.

Give the target a label that only its pods have. A selector cannot be edited, so it is often easier
to change the other workload's labels.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let Some(selector) = autoscaler.selector() else {
        return;
    };
    // An earlier rule may already ask for a change to the same workload or pod.
    let reported: HashSet<Key> = findings
        .iter()
        .map(|finding| finding.subject.clone())
        .collect();
    let skews_average = |pods: &&CountedPods| {
        is_averaged(autoscaler.hpa, pods)
            && !reported.contains(&pods.object.key())
            && !reported.contains(&pods.workload_or_pod())
    };
    for pods in autoscaler.other_workloads().filter(skews_average) {
        if keeps_running(autoscaler, pods) {
            findings.push(running_pods_finding(
                autoscaler,
                selector,
                pods.workload_or_pod(),
            ));
        }
    }
    let related: HashSet<Key> = findings
        .iter()
        .filter_map(|finding| finding.related.clone())
        .collect();
    let succeeded = autoscaler
        .counted
        .iter()
        .filter(skews_average)
        .find(|pods| {
            pods.object
                .pod()
                .is_some_and(|pod| pod.phase == Phase::Succeeded)
                && !pods.of_target
                && !autoscaler.is_leaving(pods)
                && !related.contains(&pods.workload_or_pod())
        });
    if let Some(pods) = succeeded {
        findings.push(succeeded_pods_finding(
            autoscaler,
            selector,
            pods.workload_or_pod(),
        ));
    }
}

/// A workload with an HPA of its own is left to `overlapping-hpas`.
fn keeps_running(autoscaler: &Autoscaler, pods: &CountedPods) -> bool {
    let (view, other) = (autoscaler.view, pods.workload_or_pod());
    pods.object.pod().is_none_or(Pod::is_live)
        && !autoscaler.will_scale_down(&other)
        && view
            .workload(&other)
            .is_none_or(|workload| workload.replicas > 0)
        && !view
            .hpas_targeting(other)
            .any(|hpa| hpa.reference.resolves())
}

fn running_pods_finding(autoscaler: &Autoscaler, selector: &Selector, other: Key) -> Finding {
    let (hpa, target) = (autoscaler.hpa, &autoscaler.hpa.target);
    let problem =
        format!("{hpa} also averages over {other}, which the selector {selector} matches");
    if autoscaler.target.found().and_then(Object::target) == Some(&other) {
        let fix = format!("scale {other} to 0 once {target} serves, or set workloadRef.scaleDown");
        let finding = autoscaler
            .finding(&RULE, problem, fix)
            .on(target.clone())
            .related_to(other);
        return finding
            .at(Place::Field(&["spec", "workloadRef"]))
            .manual("its pods may still carry the traffic");
    }
    if autoscaler
        .rollout_using_target()
        .is_some_and(|rollout| rollout.key() == other)
    {
        let fix = format!("point scaleTargetRef at {other}, which has the template of {target}");
        let finding = autoscaler.finding(&RULE, problem, fix).related_to(other);
        return finding
            .at(Place::REFERENCE)
            .manual("the Deployment's pods may still carry the traffic");
    }
    let fix = format!("give {target} and {other} labels that tell their pods apart");
    autoscaler
        .finding(&RULE, problem, fix)
        .on(target.clone())
        .at(Place::Field(&["spec", "selector"]))
        .related_to(other)
        .manual("a Service may select the same labels")
}

fn succeeded_pods_finding(autoscaler: &Autoscaler, selector: &Selector, other: Key) -> Finding {
    let (hpa, target) = (autoscaler.hpa, &autoscaler.hpa.target);
    let problem = format!(
        "{hpa} also counts finished {other}, which has no samples and so slows its scaling"
    );
    let fix = format!("delete the finished pods, and give {other} other labels");
    let delete = format!(
        "delete pod --selector {} --field-selector status.phase=Succeeded",
        quoted(selector)
    );
    autoscaler
        .finding(&RULE, problem, fix)
        .on(target.clone())
        .related_to(other)
        .command(autoscaler.kubectl(delete))
        .note(forecast::effect(autoscaler, &Change::default()))
}

fn is_averaged(hpa: &Hpa, pods: &CountedPods) -> bool {
    hpa.metrics.iter().any(|metric| {
        match metric
            .resource()
            .and_then(|metric| metric.container.as_ref())
        {
            Some(container) => pods.spec.container(container).is_some(),
            None => metric.is_per_pod(),
        }
    })
}
