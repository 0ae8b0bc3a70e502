use super::{Action, Autoscaler, Check, Detail, Finding, Origin, Place, Rule};
use crate::model::{Pause, ScaledObject};

pub static RULE: Rule = Rule {
    id: "capacity-drop",
    default: Action::Warn,
    extra_actions: &[],
    summary: "The write makes the controller remove running replicas at once.",
    explanation: "\
When the target has more replicas than `maxReplicas`, the controller sets the count to the maximum at
its next sync. It does not look at the metrics or wait for the stabilization window. That happens when
the maximum is lowered, and when an HPA is created, corrected or pointed at a larger workload.
KEDA does the same when a ScaledObject is paused at a lower count.

To keep the pods, set `maxReplicas` to the running count, and lower it when the load has fallen.",
    checks: &[Check::Hpa(&[Origin::Write], check), Check::Hpa(&[Origin::Write], check_pause)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    let Some(running) = running_above_maximum(autoscaler) else {
        return;
    };
    if !hpa.reference.resolves() || hpa.meta.deleting || !autoscaler.view.has_hpa(hpa) {
        return;
    }
    let (target, max) = (&hpa.target, hpa.max_replicas);
    let problem =
        format!("{hpa} will cut {target} from {running} running replicas to {max} at once");
    let fix = format!("set maxReplicas to at least {running}, unless you want fewer pods");
    let finding = autoscaler
        .finding(&RULE, problem, fix)
        .at(Place::Field(&["spec", "maxReplicas"]));
    findings.push(finding.detail(Detail::Replicas(max)));
}

/// A pause at 0 is left to `scaled-to-zero`.
fn check_pause(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    let Some(Pause::At(count @ 1..)) = hpa.scaled_object.as_ref().and_then(|it| it.pause) else {
        return;
    };
    let Some(running) = autoscaler
        .running_replicas()
        .filter(|running| *running > count)
    else {
        return;
    };
    let problem = format!(
        "the pause of {hpa} cuts {} from {running} running replicas to {count} at once",
        hpa.target
    );
    let fix = format!(
        "set {} to {running}, unless you want fewer pods",
        ScaledObject::PAUSED_REPLICAS
    );
    findings.push(
        autoscaler
            .finding(&RULE, problem, fix)
            .detail(Detail::Replicas(count)),
    );
}

/// The number of running replicas, if `maxReplicas` is below it.
pub fn running_above_maximum(autoscaler: &Autoscaler) -> Option<i32> {
    autoscaler
        .running_replicas()
        .filter(|running| *running > autoscaler.hpa.max_replicas)
}
