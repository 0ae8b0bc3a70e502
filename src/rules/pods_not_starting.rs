use std::collections::BTreeMap;

use super::{Action, Autoscaler, Check, Detail, Finding, Origin, Rule, kubectl};
use crate::model::{Object, Pod, StartFailure};

pub static RULE: Rule = Rule {
    id: "pods-not-starting",
    default: Action::Warn,
    extra_actions: &[],
    summary: "The target's or the metrics server's pods are Pending, cannot pull their image or cannot be created.",
    explanation: "\
The HPA has raised the replica count, and no pod is added. Its own conditions look healthy, because
it only sets a number. The finding gives the cause: the scheduling rule and taint that rule out each
node, the registry's answer, or the quota that refuses the pods.",
    checks: &[Check::Hpa(&[Origin::Cluster], check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let target = &autoscaler.hpa.target;
    let own: Vec<_> = autoscaler
        .own()
        .filter_map(|pods| pods.object.pod())
        .collect();
    let detail = if own.iter().any(|pod| pod.is_ready()) {
        Detail::None
    } else {
        Detail::NoReadyPod
    };
    if let Some(failure) = create_failure(autoscaler) {
        findings.push(cannot_create(autoscaler, failure).detail(detail.clone()));
    }
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for pod in own {
        if let Some(failure) = pod.start_failure.as_deref()
            && pod.is_live()
        {
            by_reason
                .entry(&failure.reason)
                .or_default()
                .push((pod, failure));
        }
    }
    for pods in by_reason.values() {
        let (pod, failure) = pods[0];
        let description = match pods.len() - 1 {
            0 => format!("{} of {target}", pod.key()),
            1 => format!("{} of {target}, like 1 other pod,", pod.key()),
            others => format!("{} of {target}, like {others} other pods,", pod.key()),
        };
        let mut finding = pod_finding(pod, &description, failure).detail(detail.clone());
        finding = finding.of(autoscaler.hpa);
        findings.push(finding);
    }
}

fn cannot_create(autoscaler: &Autoscaler, failure: &str) -> Finding {
    let target = &autoscaler.hpa.target;
    let (fix, object) = if failure.contains("quota") {
        (
            "raise the quota, or lower the pods' requests",
            "resourcequota".into(),
        )
    } else {
        (
            "change the template so that the API server admits its pods",
            target.for_kubectl(),
        )
    };
    autoscaler
        .finding(
            &RULE,
            format!("{target} cannot create pods (FailedCreate: {failure})"),
            fix.into(),
        )
        .on(target.clone())
        .inspect(autoscaler.kubectl(format_args!("describe {object}")))
        .manual("someone set this limit on purpose")
}

/// Why the target cannot create pods. A custom target may make them through ReplicaSets.
fn create_failure<'a>(autoscaler: &Autoscaler<'a>) -> Option<&'a str> {
    if let Some(workload) = autoscaler.workload() {
        return workload.create_failure.as_deref();
    }
    let selected = autoscaler
        .view
        .selected_by(autoscaler.selector()?)
        .filter_map(Object::workload);
    selected
        .filter(|set| {
            set.meta
                .owner
                .as_ref()
                .is_some_and(|owner| owner.key() == autoscaler.hpa.target)
        })
        .find_map(|set| set.create_failure.as_deref())
}

/// The finding on one pod. `description` names the pod and starts the sentence.
pub fn pod_finding(pod: &Pod, description: &str, failure: &StartFailure) -> Finding {
    let state = match failure.reason.as_str() {
        "Unschedulable" | "SchedulingGated" => "is Pending",
        "ImagePullBackOff" | "ErrImagePull" | "InvalidImageName" => "cannot pull its image",
        "NotReady" => "runs but does not become Ready",
        _ => "does not start",
    };
    let problem = format!(
        "{description} {state} ({}): {}",
        failure.reason,
        failure.message.trim_end_matches('.')
    );
    let fix = failure
        .fix
        .clone()
        .unwrap_or_else(|| general_fix(failure).into());
    let name = pod.key().for_kubectl();
    let inspect = match failure.reason.as_str() {
        "NotReady" => format!("logs {name} --all-containers"),
        "CrashLoopBackOff" => format!("logs {name} --all-containers --previous"),
        _ => format!("describe {name}"),
    };
    let mut finding = Finding::without_hpa(&RULE, pod.key(), problem, fix);
    finding.fix.yaml = failure.yaml.clone();
    finding
        .inspect(kubectl(&pod.meta.namespace, inspect))
        .manual("the cause is in the application, its image or the nodes")
}

fn general_fix(failure: &StartFailure) -> &'static str {
    let message = failure.message.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    match failure.reason.as_str() {
        "ImagePullBackOff" | "ErrImagePull"
            if says(&["toomanyrequests", "too many requests", "rate limit"]) =>
        {
            "avoid the registry's rate limit: add imagePullSecrets for an account, or pull from a mirror"
        }
        "ImagePullBackOff" | "ErrImagePull" | "InvalidImageName" => {
            "check the image's name, its tag and imagePullSecrets"
        }
        "Unschedulable" if says(&["insufficient"]) => "add nodes, or lower the pod's requests",
        "Unschedulable" if says(&["volume"]) => {
            "check that the pod's volume claims are bound, in a zone that has a free node"
        }
        "Unschedulable" => "add a node that the pod may run on, or relax its scheduling rules",
        "SchedulingGated" => "check the controller that should remove the pod's schedulingGates",
        "NotReady" => "find in the pod's log why its readiness probe fails",
        "CrashLoopBackOff" => "find in the container's previous log why it exits",
        "CreateContainerConfigError" => {
            "create the Secret or ConfigMap that the message names, or correct the pod template"
        }
        _ => "check the pod's volumes, init containers and node; its Events show which step waits",
    }
}
