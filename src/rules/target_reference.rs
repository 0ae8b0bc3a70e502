use serde_json::{Value, json};

use super::{
    Action, Autoscaler, Check, EVERYWHERE, ExtraAction, Finding, Origin, Place, Rule,
    capacity_drop,
    forecast::{self, Change},
    overlapping_hpas,
};

pub static RULE: Rule = Rule {
    id: "target-reference",
    default: Action::Repair,
    extra_actions: &[ExtraAction::REPAIR_WITH_FIX],
    summary: "`scaleTargetRef` has a removed, wrong or absent API group, or a misspelt kind.",
    explanation: "\
The HPA controller finds its target by API group and kind. With `extensions/v1beta1`, `v1` or no
`apiVersion`, or with a kind such as `Statefulset` or `deployments`, it finds nothing and stays at
FailedGetScale. An old version of the right group, such as `apps/v1beta2`, still works and is only a
warning in `check` and `audit`.

The webhook repairs the reference when an HPA is created or its spec changes, and warns so that the
source gets fixed too. A group with a dot may belong to a custom resource and is never rewritten. A
Rollout, CloneSet or DeploymentConfig in a built-in group is repaired only where no other served group
has a kind of that name. OpenShift finds a DeploymentConfig that has no group, so that is a warning.

    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: web",
    checks: &[
        Check::Hpa(EVERYWHERE, check),
        Check::Hpa(&[Origin::Cluster], check_last_applied),
    ],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    let Some(right) = hpa.reference.repaired() else {
        return;
    };
    let resolves = hpa.reference.resolves();
    let outcome = if !resolves {
        "which the controller cannot find"
    } else if hpa.reference.is_rejected_from_1_34() {
        "which Kubernetes rejects from 1.34"
    } else {
        "which is not the served version"
    };
    let problem = format!("{} targets {}, {outcome}", hpa, hpa.reference);
    let fix = format!(
        "set scaleTargetRef to apiVersion {}, kind {}",
        right.api_version, right.kind
    );
    let spec = json!({"scaleTargetRef": {"apiVersion": right.api_version, "kind": right.kind}});
    let finding = autoscaler
        .finding(&RULE, problem, fix)
        .at(Place::REFERENCE)
        .certain_if(!resolves);
    let finding = finding.edit(autoscaler.edit_spec(&hpa.key(), spec.clone()));
    if resolves || autoscaler.view.origin == Origin::Files {
        findings.push(finding);
    } else {
        findings.push(with_safe_start(autoscaler, finding, spec));
    }
}

/// Completes a fix that makes an HPA find its target. `autoscaler` has that target, and `spec` is the
/// patch. The command keeps every running replica, and the advice says what the HPA will do next.
pub(super) fn with_safe_start(
    autoscaler: &Autoscaler,
    mut finding: Finding,
    mut spec: Value,
) -> Finding {
    let hpa = autoscaler.hpa;
    let mut change = Change::default();
    if let Some(running) = capacity_drop::running_above_maximum(autoscaler) {
        spec["maxReplicas"] = running.into();
        change.max_replicas = Some(running);
        finding = finding.command(autoscaler.edit_spec(&hpa.key(), spec).kubectl_patch()).note(format!(
            "also raise maxReplicas to {running}, or the HPA cuts {running} running replicas to {} at once",
            hpa.max_replicas
        ));
    }
    if autoscaler.view.origin != Origin::Cluster {
        return finding;
    }
    if let Some(other) = overlapping_hpas::first_overlap(autoscaler) {
        return finding.manual(format!(
            "{} counts the same pods, so both would then stop",
            other
        ));
    }
    finding.note(forecast::effect(autoscaler, &change))
}

/// Finds an HPA that the webhook has repaired, and whose manifest is still wrong.
fn check_last_applied(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    let Some(applied) = hpa.applied_reference.as_deref() else {
        return;
    };
    let Some(right) = applied.repaired() else {
        return;
    };
    if applied.resolves() || hpa.reference.repaired().is_some() {
        return;
    }
    let problem = format!(
        "{} works only because of a repair: its last-applied source still targets {applied}",
        hpa
    );
    let fix = "correct scaleTargetRef in the source manifest".into();
    let yaml = format!(
        "scaleTargetRef:\n  apiVersion: {}\n  kind: {}\n  name: {}",
        right.api_version, right.kind, right.name
    );
    let finding = autoscaler.finding(&RULE, problem, fix).at(Place::REFERENCE);
    findings.push(
        finding
            .certain_if(false)
            .yaml(yaml)
            .manual("the HPA in the cluster is already right"),
    );
}
