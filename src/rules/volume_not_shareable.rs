use super::{Action, Autoscaler, Check, EVERYWHERE, Finding, Rule};
use crate::model::{Key, Kind, Object};

pub static RULE: Rule = Rule {
    id: "volume-not-shareable",
    default: Action::Warn,
    extra_actions: &[],
    summary: "Every replica mounts one ReadWriteOnce or ReadWriteOncePod claim.",
    explanation: "\
A ReadWriteOnce volume attaches to one node and a ReadWriteOncePod volume to one pod, so the replicas
that the HPA adds wait for it forever. Use a ReadWriteMany claim, or a StatefulSet whose
`volumeClaimTemplates` give each replica its own.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    let (Some(workload), 2..) = (autoscaler.workload(), hpa.max_replicas) else {
        return;
    };
    for (_, name) in workload.template.spec.claims.iter() {
        let key = Key::new(Kind::PersistentVolumeClaim, name);
        let Some(claim) = autoscaler
            .view
            .get(&key)
            .found()
            .and_then(Object::persistent_volume_claim)
        else {
            continue;
        };
        let Some(mode) = claim.access_modes.first() else {
            continue;
        };
        if claim.access_modes.iter().any(|mode| mode.ends_with("Many")) {
            continue;
        }
        let holder = if mode == "ReadWriteOncePod" {
            "one pod"
        } else {
            "one node"
        };
        let problem = format!(
            "{} scales {} up to {} replicas, but they all mount {mode} claim {name}, which only {holder} can use",
            hpa, hpa.target, hpa.max_replicas
        );
        let fix = "use a ReadWriteMany claim, or volumeClaimTemplates".into();
        findings.push(
            autoscaler
                .finding(&RULE, problem, fix)
                .on(hpa.target.clone())
                .related_to(key)
                .manual("the data has to be moved to another volume"),
        );
    }
}
