use std::collections::BTreeMap;

use super::{Action, Autoscaler, Finding, Origin, Rule};
use crate::model::{Pod, Stuck};

pub static RULE: Rule = Rule {
    id: "pods-not-starting",
    default: Action::Warn,
    extra_actions: &[],
    summary: "The target's or the metrics server's pods are Pending, cannot pull their image or cannot be created.",
    explanation: "\
The HPA has raised the replica count, and no capacity follows. Its own conditions look healthy, because
it only sets a number. The finding gives the cause: the scheduling rule and taint that rule out each
node, the registry's answer, or the quota that refuses the pods.

Only `audit` reports it.",
    check,
};

fn check(scaler: &Autoscaler, findings: &mut Vec<Finding>) {
    if scaler.view.origin != Origin::Audit {
        return;
    }
    let target = &scaler.hpa.target;
    if let Some(failure) = scaler.workload().and_then(|workload| workload.create_failure.as_deref()) {
        let problem = format!("{target} cannot create pods (FailedCreate: {failure})");
        let (fix, command) = match failure.contains("quota") {
            true => ("raise the quota, or lower the pods' requests", "describe resourcequota".into()),
            false => (
                "change the template so that the API server admits its pods",
                format!("describe {}", target.for_kubectl()),
            ),
        };
        findings.push(scaler.finding(&RULE, problem, fix.into()).on(target.clone()).paste(scaler.kubectl(command)));
    }
    let own = scaler.counted.iter().filter(|source| source.of_target).filter_map(|source| source.object.pod());
    let mut by_reason = BTreeMap::<_, (&Pod, &Stuck, usize)>::new();
    for (pod, stuck) in own.filter(|pod| pod.is_live()).filter_map(|pod| Some((pod, pod.stuck.as_deref()?))) {
        by_reason.entry(&stuck.reason).or_insert((pod, stuck, 0)).2 += 1;
    }
    for (pod, stuck, count) in by_reason.into_values() {
        let others = if count > 1 { format!(", like {} more,", count - 1) } else { String::new() };
        let problem = format!("{} of {target}{others} {}", pod.key(), symptom(stuck));
        let paste = scaler.kubectl(format_args!("describe {}", pod.key().for_kubectl()));
        findings.push(scaler.finding(&RULE, problem, remedy(stuck)).on(pod.key()).paste(paste));
    }
}

/// What is wrong with a pod, to follow its name.
pub fn symptom(Stuck { reason, message, .. }: &Stuck) -> String {
    let state = match reason.as_str() {
        "Unschedulable" | "SchedulingGated" => "is Pending",
        "ImagePullBackOff" | "ErrImagePull" | "InvalidImageName" => "cannot pull its image",
        _ => "does not start",
    };
    format!("{state} ({reason}: {})", message.trim_end_matches('.'))
}

pub fn remedy(stuck: &Stuck) -> String {
    let says = |words: &[&str]| words.iter().any(|word| stuck.message.to_lowercase().contains(word));
    let general = match stuck.reason.as_str() {
        "ImagePullBackOff" | "ErrImagePull" if says(&["toomanyrequests", "too many requests", "rate limit"]) => {
            "get past the registry's rate limit: add imagePullSecrets for an account, or pull from a mirror"
        }
        "ImagePullBackOff" | "ErrImagePull" | "InvalidImageName" => {
            "check the image's name, its tag and imagePullSecrets"
        }
        "Unschedulable" if says(&["insufficient"]) => "add nodes, or lower the pod's requests",
        "Unschedulable" => "add a node that the pod may run on, or relax its scheduling rules",
        "CrashLoopBackOff" => "read the container's last log with kubectl logs --previous",
        _ => "read the pod's events",
    };
    stuck.remedy.clone().unwrap_or_else(|| general.into())
}
