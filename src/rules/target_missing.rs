use serde_json::json;

use super::{
    Action, Autoscaler, Check, EVERYWHERE, Finding, Lookup, Origin, Place, Rule, View,
    missing_requests, target_reference,
};
use crate::model::{Hpa, Key, Kind, Object, Scale, nearest};

pub static RULE: Rule = Rule {
    id: "target-missing",
    default: Action::Warn,
    extra_actions: &[],
    summary: "The target does not exist.",
    explanation: "\
The HPA stays at FailedGetScale until its target exists. The finding names the near match: a workload
of another kind with the same name, or one with a similar name.

It is a warning because the target may be written next. The webhook says nothing where that order
is usual: Helm and Argo CD write an HPA before a StatefulSet or a custom resource.",
    checks: &[Check::Hpa(EVERYWHERE, check), Check::Hpa(EVERYWHERE, check_workload_ref)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let target = &autoscaler.hpa.target;
    let may_be_scalable = target.kind.is_scalable() || target.kind == Kind::Custom;
    let finding = match (autoscaler.scale(), autoscaler.target) {
        (Some(Scale::NoSuchKind { near }), _) => unknown_kind(autoscaler, near.as_deref()),
        (_, Lookup::Absent) if may_be_scalable => absent_target(autoscaler),
        _ => return,
    };
    findings.push(finding.at(Place::REFERENCE).related_to(target.clone()));
}

fn check_workload_ref(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, rollout) = (autoscaler.hpa, &autoscaler.hpa.target);
    let Some(source) = autoscaler.target.found().and_then(Object::target) else {
        return;
    };
    if autoscaler.workload().is_none() || !matches!(autoscaler.view.get(source), Lookup::Absent) {
        return;
    }
    let problem = format!(
        "{hpa} targets {rollout}, whose workloadRef names {source}, which {}",
        absent(autoscaler)
    );
    let finding = autoscaler.finding(
        &RULE,
        problem,
        format!("create {source}, or correct workloadRef"),
    );
    findings.push(
        finding
            .on(rollout.clone())
            .at(Place::Field(&["spec", "workloadRef"]))
            .related_to(source.clone()),
    );
}

fn absent(autoscaler: &Autoscaler) -> &'static str {
    if autoscaler.view.origin == Origin::Files {
        "is not in these files"
    } else {
        "does not exist"
    }
}

fn unknown_kind(autoscaler: &Autoscaler, near: Option<&str>) -> Finding {
    let hpa = autoscaler.hpa;
    let problem = format!(
        "{} targets {}, a kind that this cluster does not serve",
        hpa, hpa.reference
    );
    let fix = match near {
        Some(kind) => format!("set scaleTargetRef.kind to {kind}"),
        None => "correct scaleTargetRef's apiVersion and kind, or install the CRD".into(),
    };
    autoscaler
        .finding(&RULE, problem, fix)
        .manual("the target was not read, so the HPA's effect on it is not known")
}

fn absent_target(autoscaler: &Autoscaler) -> Finding {
    let hpa = autoscaler.hpa;
    let problem = format!("{hpa} targets {}, which {}", hpa.target, absent(autoscaler));
    let fix = match near_match(autoscaler.view, hpa) {
        Some(near) if near.kind.is_scalable() => {
            let fix = format!("point scaleTargetRef at {near}, if you meant that");
            return point_at(autoscaler, autoscaler.finding(&RULE, problem, fix), near);
        }
        Some(near) => format!("create it or delete the HPA ({near} cannot be scaled)"),
        None => "create the target, or correct scaleTargetRef".into(),
    };
    autoscaler
        .finding(&RULE, problem, fix)
        .manual("no scalable workload has a similar name")
}

/// Gives a finding the edit that makes the HPA target `near`.
pub(super) fn point_at(autoscaler: &Autoscaler, finding: Finding, near: Key) -> Finding {
    let reference = json!({"apiVersion": near.kind.api_version(), "kind": near.kind_name(), "name": near.name()});
    let spec = json!({"scaleTargetRef": reference});
    let finding = finding.edit(autoscaler.edit_spec(&autoscaler.hpa.key(), spec.clone()));
    let corrected = Hpa {
        target: near,
        ..autoscaler.hpa.clone()
    };
    let finding = target_reference::with_safe_start(
        &Autoscaler::new(autoscaler.view, &corrected),
        finding,
        spec,
    );
    missing_requests::with_needed_request(autoscaler, &corrected, finding)
}

/// The HPA as the fix would leave it, if its target is absent and another has a similar name.
pub fn with_meant_target(view: &View, hpa: &Hpa) -> Option<Hpa> {
    // The cache lacks the ReplicaSets of Deployments, so one that seems absent may exist.
    if !matches!(view.get(&hpa.target), Lookup::Absent) || hpa.target.kind == Kind::ReplicaSet {
        return None;
    }
    Some(Hpa {
        target: near_match(view, hpa).filter(|near| near.kind.is_scalable())?,
        ..hpa.clone()
    })
}

/// A workload of another kind with the target's name, or a scalable one with a similar name.
fn near_match(view: &View, hpa: &Hpa) -> Option<Key> {
    let name = hpa.target.name();
    let same_name = || Kind::workloads().map(|kind| Key::new(kind, name));
    if let Some(key) = same_name().find(|key| view.workload(key).is_some()) {
        return Some(key);
    }
    let scalable = same_name().filter(|key| key.kind.is_scalable());
    let candidates: Vec<_> = scalable
        .flat_map(|key| view.around(key))
        .map(|object| object.key())
        .collect();
    let near = nearest(name, candidates.iter().map(Key::name))?;
    candidates.iter().find(|key| key.name() == near).cloned()
}
