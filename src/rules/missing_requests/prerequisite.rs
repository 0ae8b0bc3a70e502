//! The request that an HPA will need once another finding's fix has corrected it.

use crate::{
    model::{Hpa, Metric},
    rules::{Autoscaler, Finding, Fix, Origin},
};

/// If the corrected HPA would lack a request, the webhook would refuse the correction. The fix then
/// adds the request first. A review and `check` report the request when the correction is written.
pub fn with_needed_request(
    autoscaler: &Autoscaler,
    corrected: &Hpa,
    mut finding: Finding,
) -> Finding {
    if autoscaler.view.origin != Origin::Cluster || finding.fix.command().is_err() {
        return finding;
    }
    let (mut reported, mut needed) = (Vec::new(), Vec::new());
    super::check(autoscaler, &mut reported);
    super::check(&Autoscaler::new(autoscaler.view, corrected), &mut needed);
    let is_new = |needed: &Finding| !reported.iter().any(|it| it.same_fault(needed));
    let Some(needed) = needed.into_iter().find(is_new) else {
        return finding;
    };
    let first = format!(
        "the corrected HPA needs a request that is missing, so first {}",
        needed.fix
    );
    finding.fix = Fix {
        action: finding.fix.action,
        notes: Vec::new(),
        ..needed.fix
    };
    finding
        .note(first)
        .note("after that, audit again for the command that corrects the HPA".to_owned())
}

/// The same for a fix that replaces the metric at this position.
pub fn with_request_for(
    autoscaler: &Autoscaler,
    at: usize,
    metric: Metric,
    finding: Finding,
) -> Finding {
    let mut metrics = autoscaler.hpa.metrics.to_vec();
    metrics[at] = metric;
    let corrected = Hpa {
        metrics: metrics.into_iter().collect(),
        ..autoscaler.hpa.clone()
    };
    with_needed_request(autoscaler, &corrected, finding)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{
        model::Kind,
        rules::{examples::Running, target_missing, unknown_container, unsupported_resource},
    };

    #[test]
    fn the_request_comes_before_the_correction_that_needs_it() {
        let target = json!({"type": "Utilization", "averageUtilization": 50});
        let source = json!({"name": "cpu", "container": "ap", "target": target});
        let of_container = json!({"type": "ContainerResource", "containerResource": source});
        let upper_case = json!({"type": "Resource", "resource": {"name": "CPU", "target": target}});
        for (rule, spec) in [
            (
                &unsupported_resource::RULE,
                json!({"metrics": [upper_case]}),
            ),
            (&unknown_container::RULE, json!({"metrics": [of_container]})),
            (
                &target_missing::RULE,
                json!({"scaleTargetRef": {"name": "wbe"}}),
            ),
        ] {
            let running = |requests| {
                Running::new(Kind::Deployment, 2, requests).with_hpa(json!({"spec": spec}))
            };
            let first = [
                "so first add resources.requests.cpu",
                "600m for app",
                "patch deployment/web",
            ];
            running(json!({})).assert_advises(rule, &first);
            running(json!({"cpu": "600m"})).assert_advises(rule, &["patch hpa"]);
        }
    }
}
