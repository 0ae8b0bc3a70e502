use super::{
    Action, Autoscaler, Check, EVERYWHERE, Finding, Origin, Place, Rule, keda, target_missing,
};
use crate::model::{Key, Pause};

pub static RULE: Rule = Rule {
    id: "scaled-to-zero",
    default: Action::Warn,
    extra_actions: &[],
    summary: "The target is at 0 replicas, which switches the HPA off.",
    explanation: "\
The controller reads 0 replicas as \"leave this alone\": it reports ScalingDisabled and does not raise
the count to `minReplicas`. Scale the target to 1 or more, and the HPA takes over.

With `minReplicas: 0`, the controller scales up from zero only a target that it took to zero itself.
A target that starts with `replicas: 0` stays there. An HPA that scaled itself to zero is healthy, and
so is one that KEDA owns, unless a pause holds its target at 0. Flagger keeps a Canary's target at 0
between releases, which is not reported. An HPA on a Deployment that only gives its template to an
Argo Rollout has to name the Rollout.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, status) = (autoscaler.hpa, &autoscaler.hpa.status);
    if autoscaler.view.is_canary(&hpa.target) {
        return;
    }
    if let Some(scaled) = &hpa.scaled_object
        && (scaled.pause == Some(Pause::At(0))
            || (scaled.pause == Some(Pause::AtCurrentCount) && autoscaler.replicas() == Some(0)))
    {
        return findings.push(paused_at_zero(autoscaler));
    }
    if let Some(rollout) = autoscaler.rollout_using_target()
        && (autoscaler.replicas() == Some(0)
            || rollout
                .template_source
                .as_ref()
                .is_some_and(|it| it.is_scaled_down))
    {
        return findings.push(left_on_template_source(autoscaler, rollout.key()));
    }
    // Before 1.36 there is no ScaledToZero condition, and such an HPA stays active at zero.
    let chose_zero = status.scaled_to_zero
        || (hpa.min_replicas == 0 && status.active && status.desired_replicas == 0);
    if autoscaler.replicas() != Some(0)
        || (chose_zero && !status.is_disabled())
        || hpa.is_made_by_keda()
    {
        return;
    }
    let (target, min) = (&hpa.target, hpa.min_replicas);
    let problem = match min {
        0 => format!("{hpa} will not scale {target} up from 0, because something else set it to 0"),
        _ => format!("at 0 replicas {hpa} is switched off, although minReplicas is {min}"),
    };
    let replicas = min.max(1);
    let mut finding = autoscaler
        .finding(&RULE, problem, format!("scale {target} above 0"))
        .on(target.clone())
        .at(Place::Field(&["spec", "replicas"]))
        .command(autoscaler.kubectl(format_args!(
            "scale {} --replicas {replicas}",
            target.for_kubectl()
        )));
    if autoscaler.view.origin == Origin::Cluster {
        let max = hpa.max_replicas;
        finding = finding.note(format!("the count goes from 0 to {replicas}, and the metrics can then raise it to {max} replicas"));
    }
    findings.push(finding);
}

fn paused_at_zero(autoscaler: &Autoscaler) -> Finding {
    let hpa = autoscaler.hpa;
    let problem = if autoscaler.view.origin == Origin::Cluster && autoscaler.replicas() > Some(0) {
        format!(
            "{hpa} is paused, and takes {} to 0 replicas when KEDA next reconciles it",
            hpa.target
        )
    } else {
        format!("{hpa} is paused, and holds {} at 0 replicas", hpa.target)
    };
    let fix = keda::how_to_resume();
    autoscaler
        .finding(&RULE, problem, fix)
        .at(Place::Field(&["metadata", "annotations"]))
        .manual("somebody paused it on purpose")
}

/// To scale the Deployment up would start a second set of pods.
fn left_on_template_source(autoscaler: &Autoscaler, rollout: Key) -> Finding {
    let hpa = autoscaler.hpa;
    let problem = format!(
        "{hpa} targets {}, which only gives its template to {rollout} and is meant to stay at 0 replicas",
        hpa.target
    );
    let finding = if let Some(other) = autoscaler.view.hpas_targeting(rollout.clone()).next() {
        let fix = format!("delete {hpa}, since {other} scales the Rollout");
        autoscaler
            .finding(&RULE, problem, fix)
            .manual("the two may have different ranges and metrics")
    } else {
        let fix = format!("point scaleTargetRef at {rollout}");
        target_missing::point_at(
            autoscaler,
            autoscaler.finding(&RULE, problem, fix),
            rollout.clone(),
        )
    };
    finding.at(Place::REFERENCE).related_to(rollout)
}
