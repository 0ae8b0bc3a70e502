use serde_json::json;

use super::{
    Action, Autoscaler, Check, EVERYWHERE, Finding, Place, Rule,
    forecast::{self, Change},
};
use crate::model::ScaledObject;

pub static RULE: Rule = Rule {
    id: "scale-up-disabled",
    default: Action::Warn,
    extra_actions: &[],
    summary: "`behavior` forbids scaling up.",
    explanation: "\
With `behavior.scaleUp.selectPolicy: Disabled` no load ever adds a pod, and the HPA's conditions still
look healthy. Remove the field, or set it to `Max`.

An HPA that never scales down is a common choice, and is not reported.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    if !hpa.scale_up_disabled {
        return;
    }
    if hpa
        .scaled_object
        .as_ref()
        .is_some_and(|scaled| scaled.pauses_scale_out)
    {
        let annotation = ScaledObject::PAUSED_SCALE_OUT;
        let problem = format!("{hpa} has the annotation {annotation}, so no load ever adds a pod");
        let finding = autoscaler.finding(&RULE, problem, "remove the annotation".into());
        return findings.push(
            finding
                .at(Place::Field(&["metadata", "annotations"]))
                .manual("somebody paused it on purpose"),
        );
    }
    let problem = format!(
        "{} has behavior.scaleUp.selectPolicy Disabled, so no load ever adds a pod",
        hpa
    );
    let edit = autoscaler.edit_spec(
        &hpa.key(),
        json!({"behavior": {"scaleUp": {"selectPolicy": "Max"}}}),
    );
    let finding = autoscaler
        .finding(
            &RULE,
            problem,
            "set behavior.scaleUp.selectPolicy to Max".into(),
        )
        .at(Place::Field(&[
            "spec",
            "behavior",
            "scaleUp",
            "selectPolicy",
        ]))
        .note(forecast::effect(autoscaler, &Change::default()));
    findings.push(finding.edit(edit));
}
