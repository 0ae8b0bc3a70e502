use std::collections::BTreeSet;

use super::{Action, Autoscaler, Check, EVERYWHERE, Finding, Place, Rule};
use crate::model::{Key, Kind, Object, ResourceMetric, Vpa};

pub static RULE: Rule = Rule {
    id: "vpa-conflict",
    default: Action::Warn,
    extra_actions: &[],
    summary: "An active VerticalPodAutoscaler controls a resource that the HPA scales on.",
    explanation: "\
The VPA moves the request towards the usage while the HPA moves the usage towards the request, so each
undoes the other. Give them different resources with the VPA's `controlledResources`, or set its
`updateMode` to `\"Off\"` and use only its recommendations.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    for vpa in autoscaler
        .view
        .targeting(hpa.target.clone())
        .filter_map(Object::vpa)
    {
        let shared = hpa
            .resource_metrics()
            .filter(|(_, metric)| controls(autoscaler, vpa, metric));
        let (positions, resources): (Vec<_>, BTreeSet<_>) = shared
            .map(|(at, metric)| (at, metric.resource.as_str()))
            .unzip();
        let Some(&first) = positions.first() else {
            continue;
        };
        let (name, resources) = (&vpa.meta.name, Vec::from_iter(resources).join(" and "));
        let problem = format!(
            "VPA {name} and {} both act on the {resources} of {}",
            hpa, hpa.target
        );
        let fix = format!(
            "take {resources} out of the controlledResources of VPA {name}, or set its updateMode to Off"
        );
        findings.push(
            autoscaler
                .finding(&RULE, problem, fix)
                .at(Place::Metric(first))
                .related_to(Key::new(Kind::Vpa, name))
                .manual(
                    "new pods would go back to the template's requests, which changes the count",
                ),
        );
    }
}

/// Whether the VPA sets a request that the metric measures.
fn controls(autoscaler: &Autoscaler, vpa: &Vpa, metric: &ResourceMetric) -> bool {
    let controls = |container: &str| vpa.controls(container, &metric.resource);
    match (&metric.container, autoscaler.target_pods()) {
        _ if !metric.is_served() => false,
        (Some(container), _) => controls(container),
        (None, Some(pods)) => pods
            .spec
            .app_and_sidecars()
            .any(|container| controls(&container.name)),
        (None, None) => controls("*"),
    }
}
