use super::{
    Action, Autoscaler, Check, EVERYWHERE, Finding, Place, Rule,
    forecast::{self, Change},
    missing_requests,
};
use crate::model::{Metric, ResourceMetric, nearest};

pub static RULE: Rule = Rule {
    id: "unsupported-resource",
    default: Action::Warn,
    extra_actions: &[],
    summary: "A resource metric names something other than `cpu` or `memory`.",
    explanation: "\
The API server accepts any name, such as `CPU`, `mem` or `ephemeral-storage`, but metrics-server
reports only `cpu` and `memory`, so the metric never gets a sample. Scale on anything else with a
Pods or External metric from a metrics adapter.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    for (at, metric) in autoscaler.hpa.resource_metrics() {
        if !metric.is_served() {
            findings.push(
                finding(autoscaler, at, metric)
                    .at(Place::Metric(at))
                    .detail(metric.into()),
            );
        }
    }
}

fn finding(autoscaler: &Autoscaler, at: usize, metric: &ResourceMetric) -> Finding {
    let (hpa, resource) = (autoscaler.hpa, &metric.resource);
    let problem = format!("{hpa} measures {resource}, which metrics-server does not report");
    let meant = match resource.to_lowercase().as_str() {
        "mem" => Some("memory"),
        // It is one letter away from `cpu`, and is not a typo.
        "gpu" => None,
        _ => nearest(resource, ["cpu", "memory"]),
    };
    let Some(meant) = meant else {
        let fix = "use cpu or memory, or a Pods metric from an adapter".into();
        return autoscaler
            .finding(&RULE, problem, fix)
            .manual("another metric needs another target");
    };
    let corrected = Metric::Resource(ResourceMetric {
        resource: meant.into(),
        ..metric.clone()
    });
    let change = Change {
        metric: Some((at, corrected.clone())),
        ..Change::default()
    };
    let finding = autoscaler
        .finding(&RULE, problem, format!("name the resource {meant}"))
        .command(autoscaler.patch_metric(at, "name", meant.into()))
        .note(forecast::effect(autoscaler, &change));
    missing_requests::with_request_for(autoscaler, at, corrected, finding)
}
