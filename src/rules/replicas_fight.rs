use serde_json::json;

use super::{
    Action, Autoscaler, Check, EVERYWHERE, Edit, ExtraAction, Finding, Origin, Place, Rule,
    WriteUnderHpa,
};
use crate::model::{Hpa, Key, Object, Workload};

pub static RULE: Rule = Rule {
    id: "replicas-fight",
    default: Action::Warn,
    extra_actions: &[ExtraAction::REPAIR_WITH_FIX],
    summary: "A manifest or an operator resets the replica count that an HPA chose.",
    explanation: "\
Each apply resets the count that the HPA chose, which drops pods in the middle of a peak. Remove
`spec.replicas` from the manifest.

Removing the field resets the count to 1 once. With client-side apply, first remove it from the
last-applied annotation (`kubectl apply edit-last-applied`). With server-side apply, wait until the
HPA has changed the count, which makes it the field's owner.

An OpenShift DeploymentConfig without the field has 0 replicas, which switches the HPA off. Keep the
field there, and use `repair` or have the deploy tool ignore it, as Argo CD's `ignoreDifferences` does.
In the second case, silence this rule with the annotation `scaleguard/ignore: replicas-fight`.

`repair` patches an update of a Deployment, a StatefulSet or a similar kind that would lower the count that an HPA
chose, so that the count stays, also while a metric fails. That includes the reset to 1. Under an HPA
that has never computed a count, such an update is only warned of. A count of 0 and `kubectl scale` are
honoured, and an object that a controller owns is never patched. Server-side apply reaches the webhook
only when it forces conflicts, as Flux and Argo CD do. `repair` never refuses a write.

`audit` also reports an operator or a script that keeps setting the count back, from the HPA's status
and its Events. Configure it to leave `spec.replicas` alone, or point the HPA at the operator's own
resource.",
    checks: &[
        Check::Hpa(&[Origin::Cluster], check_resets),
        Check::Hpa(EVERYWHERE, check_manifest),
        Check::Write(check_update),
    ],
};

const REPLICAS: Place = Place::Field(&["spec", "replicas"]);
const IN_THE_MANIFEST: &str = "the change is in the manifest, not in the cluster";

fn check_manifest(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, Some(workload)) = (autoscaler.hpa, autoscaler.workload()) else {
        return;
    };
    // An operator owns its workload's manifest, and zero has a rule of its own.
    if let Some(count @ 1..) = workload.declared_replicas
        && workload.meta.owner.is_none()
        && workload.replicas > 0
    {
        let problem = format!(
            "each apply resets the count to {count}, whatever {} chose",
            hpa
        );
        let fix = stop_declaring(&hpa.target);
        let finding = autoscaler
            .finding(&RULE, problem, fix)
            .on(hpa.target.clone())
            .at(REPLICAS);
        findings.push(finding.manual(IN_THE_MANIFEST));
    }
}

/// The fix for a manifest that sets the count.
fn stop_declaring(target: &Key) -> String {
    if target.kind.default_replicas() > 0 {
        return format!("remove spec.replicas from the manifest of {target}");
    }
    format!(
        "have the deploy tool ignore spec.replicas of {target}, or configure replicas-fight: repair, but keep the field, since its absence means 0 replicas"
    )
}

/// What this update does to the count says more than that the manifest sets it.
fn check_update(write: &WriteUnderHpa, findings: &mut Vec<Finding>) {
    if let (Some(Object::Workload(old)), Object::Workload(new)) = (write.old, write.new)
        && let Some(finding) = lowered_count(write.before.namespace, write.hpa, old, new)
    {
        findings.retain(|finding| finding.rule != &RULE);
        findings.push(finding);
    }
}

/// An update that lowers the count of the HPA's target. If the HPA chose the count, the finding's
/// edit keeps it.
fn lowered_count(namespace: &str, hpa: &Hpa, old: &Workload, new: &Workload) -> Option<Finding> {
    let (target, count) = (&hpa.target, old.replicas.min(hpa.max_replicas));
    let is_scaled =
        *target == new.key() && hpa.reference.resolves() && !hpa.is_paused() && !hpa.meta.deleting;
    if !is_scaled || new.meta.owner.is_some() || new.replicas >= count {
        return None;
    }
    // A metric that fails now does not undo the choice.
    let has_chosen = hpa.status.active || hpa.status.has_run || hpa.status.last_scaled > 0;
    if !has_chosen && old.current_replicas <= new.replicas {
        return None;
    }
    let chosen_by = if has_chosen {
        format!(", which {hpa} chose,")
    } else {
        String::new()
    };
    let mut problem = format!(
        "this write lowers {target} from {count} replicas{chosen_by} to {}",
        new.replicas
    );
    let fix = match (old.declared_replicas, new.declared_replicas) {
        (_, None) if new.replicas == 0 && new.kind.default_replicas() == 0 => {
            problem += " (an absent spec.replicas means 0 for this kind)";
            format!("set spec.replicas to {count}, unless you meant to stop every pod")
        }
        _ if new.replicas <= 0 => return None,
        _ if !has_chosen => {
            problem += &format!(", and {hpa} has never computed a count");
            format!("keep spec.replicas at {count} until {hpa} works, unless you want fewer pods")
        }
        (_, Some(_)) => stop_declaring(target),
        (Some(_), None) => {
            problem += " (removing spec.replicas resets the count this one time)";
            "leave the replica count to the HPA".into()
        }
        (None, None) => "leave the replica count to the HPA".into(),
    };
    let finding = Finding::new(&RULE, hpa, problem, fix)
        .on(new.key())
        .at(REPLICAS)
        .manual(IN_THE_MANIFEST);
    // A review shows an absent count and a deliberate 0 alike, so 0 is never repaired.
    if !has_chosen || new.replicas == 0 {
        return Some(finding.certain_if(false));
    }
    let edit = Edit {
        namespace: namespace.into(),
        object: new.key(),
        patch: json!({"spec": {"replicas": count}}),
    };
    // To remove the field is the fix, so that write is never refused.
    Some(
        finding
            .edit(edit)
            .certain_if(new.declared_replicas.is_some()),
    )
}

fn check_resets(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, Some(resets)) = (autoscaler.hpa, &autoscaler.view.measurements.resets) else {
        return;
    };
    let owner = autoscaler
        .workload()
        .and_then(|workload| workload.meta.owner.as_ref());
    let writer = match (owner, &resets.manager) {
        (Some(owner), _) => format!("the operator of {}", owner.key()),
        (None, Some(manager)) => format!("field manager {manager}"),
        (None, None) => "another writer".into(),
    };
    let times = if resets.times > 1 {
        format!(" {} times", resets.times)
    } else {
        String::new()
    };
    let problem = format!(
        "{} has scaled {} to {} replicas{times}, and {writer} sets the count back",
        hpa, hpa.target, resets.replicas
    );
    let mut fix = format!("stop {writer} from writing spec.replicas");
    if let Some(owner) = owner {
        fix += &format!(
            ", or point the HPA at {} if that has a scale subresource",
            owner.key()
        );
    }
    let finding = autoscaler
        .finding(&RULE, problem, fix)
        .on(hpa.target.clone())
        .at(REPLICAS);
    findings.push(finding.manual("the change is in the other writer's configuration"));
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{
        model::{Kind, examples::Example},
        rules::examples::Running,
    };

    /// The finding on a manifest with this count that is applied over 4 running replicas.
    fn apply(kind: Kind, hpa_status: Value, replicas: Option<i32>) -> Option<Finding> {
        let hpa = Example::hpa(kind).patch(json!({"status": hpa_status}));
        let manifest = |replicas| {
            Example::with_requests(kind)
                .metadata(json!({"uid": null}))
                .patch(json!({"spec": {"replicas": replicas}, "status": {"replicas": 4}}))
                .object()
        };
        let (hpa, old, new) = (hpa.object(), manifest(Some(4)), manifest(replicas));
        lowered_count("shop", hpa.hpa()?, old.workload()?, new.workload()?)
    }

    fn has_run(is_active: &str) -> Value {
        json!({"conditions": [
            {"type": "ScalingActive", "status": is_active},
            {"type": "ScalingLimited", "status": "False"},
        ]})
    }

    #[test]
    fn the_count_is_kept_while_a_metric_fails() {
        let mut one_of_two = has_run("True");
        one_of_two["currentMetrics"] = json!([{"type": ""}]);
        for status in [one_of_two, has_run("False")] {
            let finding = apply(Kind::Deployment, status, Some(2)).unwrap();
            assert!(
                finding
                    .problem
                    .contains("from 4 replicas, which HPA web chose, to 2")
            );
            assert_eq!(finding.fix.edit.unwrap().patch["spec"]["replicas"], 4);
        }
    }

    #[test]
    fn a_cut_under_an_hpa_that_never_ran_is_only_warned_of() {
        let finding = apply(Kind::Deployment, json!({}), Some(2)).unwrap();
        assert!(finding.problem.contains("from 4 replicas to 2"));
        assert!(!finding.certain && finding.fix.edit.is_none());
    }

    #[test]
    fn a_deployment_config_keeps_its_field() {
        let kind = Kind::DeploymentConfig;
        let mut running = Running::new(kind, 3, json!({"cpu": "600m"}));
        running.workload = running.workload.metadata(json!({"uid": null}));
        running.assert_advises(&RULE, &["keep the field"]);

        let omitted = apply(kind, has_run("True"), None).unwrap();
        assert!(
            omitted
                .problem
                .contains("from 4 replicas, which HPA web chose, to 0")
        );
        assert!(!omitted.certain && omitted.fix.edit.is_none());
        assert!(apply(kind, has_run("True"), Some(0)).is_none());
    }
}
