use super::{Action, AsWritten, Check, Detail, Finding, Origin, Place, Rule, removed_api};
use crate::model::{
    Hpa, Key, Kind,
    validation::{self, FieldError},
};

pub static RULE: Rule = Rule {
    id: "invalid-hpa",
    default: Action::Deny,
    extra_actions: &[],
    summary: "The API server would reject the HPA, or KEDA makes no HPA of the ScaledObject.",
    explanation: "\
The apply fails, so the workload ships without its HPA or keeps the old one. Common causes are
`maxReplicas` of 0 or below `minReplicas`, a number in quotes, and an `apiVersion` raised to
`autoscaling/v2` while the metrics keep their v2beta1 fields, such as `targetAverageUtilization`.
`scaleguard check --fix` converts those.

A field that the version does not have is a warning. kubectl refuses it, and other clients have it
dropped: an `autoscaling/v1` HPA with `metrics` then scales on CPU at 80%.

`minReplicas: 0` needs an Object or External metric. With one it is still a warning, because the API
server rejects it before Kubernetes 1.37 unless the `HPAScaleToZero` feature gate is on.

For an HPA only `check` reports it, because the server validates before it asks a validating webhook.

The API server accepts a ScaledObject that KEDA then leaves at `Ready=False`: replica counts in the
wrong order, two triggers with one name, a cpu or memory trigger with no `metricType` or no valid
`value`, `Utilization` on another scaler, or a `behavior` that no HPA may have. These are
warnings: a trigger's `metadata.type`, which works before KEDA 2.18; a scaler that KEDA 2.20 does not
have; an unknown name in a formula; a `containerName` under `scalingModifiers`, which KEDA then ignores;
and a `paused-replicas` that is no count. `check` also reports unknown and missing fields, negative
counts, and a number with no quotes in a trigger's `metadata`, which KEDA's CRD rejects.",
    checks: &[
        Check::Text(check_schema),
        Check::Object(&[Origin::Files], |object, findings| {
            findings.extend(object.hpa().into_iter().flat_map(check_scaled_object))
        }),
        Check::Hpa(&[Origin::Write, Origin::Cluster], |autoscaler, findings| {
            findings.extend(check_scaled_object(autoscaler.hpa))
        }),
    ],
};

fn check_schema(written: &AsWritten, findings: &mut Vec<Finding>) {
    let (key, api_version) = (&written.key, written.api_version);
    let Some(spec) = written.spec else { return };
    let is_served = matches!(api_version, "autoscaling/v1" | "autoscaling/v2");
    let errors = if key.kind == Kind::ScaledObject {
        validation::scaled_object_spec(key, spec)
    } else if !is_served && removed_api::removed_in(Kind::Hpa, api_version).is_none() {
        validation::unknown_hpa_version(key, api_version)
    } else if api_version.starts_with("autoscaling/") {
        validation::hpa_spec(key, api_version, spec)
    } else {
        Vec::new()
    };
    for error in errors {
        let mut finding = finding(key.clone(), error);
        (finding.hpa, finding.autoscaler) = (key.name().into(), key.clone());
        findings.push(finding);
    }
}

/// Empty for a plain HPA.
fn check_scaled_object(hpa: &Hpa) -> Vec<Finding> {
    let mut findings = Vec::new();
    let errors = hpa.scaled_object.iter().flat_map(|scaled| &scaled.errors);
    for mut error in errors.cloned() {
        // No two errors have the same words.
        let detail = Detail::Spec(error.problem.as_str().into());
        if error.certain && hpa.hpa_uid().is_some() {
            error.problem += " (the HPA that it made earlier keeps its old spec)";
        }
        findings.push(finding(hpa.key(), error).of(hpa).detail(detail));
    }
    findings
}

fn finding(subject: Key, error: FieldError) -> Finding {
    Finding::without_hpa(&RULE, subject, error.problem, error.fix)
        .certain_if(error.certain)
        .at(Place::Path(error.path))
}
