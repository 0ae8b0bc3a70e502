use std::collections::BTreeSet;

use super::{
    Action, Autoscaler, Check, Detail, Finding, Origin, Place, Rule, View, controller_condition,
    kubectl, quoted,
};
use crate::model::{
    AdapterMetric, AdapterSource, ApiService, Kind, MetricsApi, Object, Pod, Text, nearest,
};

pub static RULE: Rule = Rule {
    id: "metrics-unavailable",
    default: Action::Warn,
    extra_actions: &[],
    summary: "The metrics API that a metric needs is absent or down, or does not have the metric.",
    explanation: "\
Resource metrics come from `metrics.k8s.io` (metrics-server), Pods and Object metrics from
`custom.metrics.k8s.io`, and External metrics from `external.metrics.k8s.io`. None is part of
Kubernetes itself. While a metric is missing, the HPA cannot scale down, and cannot scale at all unless
it has another metric.

When an adapter does not list the metric, the finding gives the nearest name that it does list. That
is always a warning, because an adapter may list a metric only once the pods export it. Adapters that
list nothing, such as KEDA's, are not compared. A cluster has only one server for External metrics,
so a ScaledObject's triggers fail when that is not KEDA's.

`scaleguard audit` follows an API that is down through its Service to its pods. It also reports a
metrics-server that answers but has no samples for the target's pods.",
    checks: &[
        Check::Hpa(&[Origin::Write, Origin::Cluster], check_apis),
        Check::Hpa(&[Origin::Write, Origin::Cluster], check_keda_serves),
        Check::Hpa(&[Origin::Write, Origin::Cluster], check_names),
        Check::Hpa(&[Origin::Cluster], check_samples),
    ],
};

/// What an External metrics adapter lists when it does not list its metrics.
const UNLISTED: &str = "externalmetrics";

fn api_services<'a>(view: &View<'a>, api: MetricsApi) -> impl Iterator<Item = &'a ApiService> {
    view.all(Kind::ApiService)
        .filter_map(Object::api_service)
        .filter(move |service| service.api == Some(api))
}

/// The command that shows the log of the server behind a metrics API.
pub(super) fn logs_command(view: &View, api: MetricsApi) -> Option<String> {
    let (namespace, name) = api_services(view, api).find_map(|service| service.service.as_ref())?;
    Some(kubectl(
        namespace,
        format_args!("logs {}", quoted(format_args!("service/{name}"))),
    ))
}

fn check_apis(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    if !autoscaler.view.knows(Kind::ApiService) {
        return;
    }
    let mut seen = BTreeSet::new();
    for (at, metric) in autoscaler.hpa.metrics.iter().enumerate() {
        let api = metric.api();
        if seen.insert(api)
            && !api_services(autoscaler.view, api).any(|service| service.outage.is_none())
        {
            findings.push(
                unavailable_api(autoscaler, api)
                    .at(Place::Metric(at))
                    .detail(Detail::MetricsApi(api)),
            );
        }
    }
}

fn unavailable_api(autoscaler: &Autoscaler, api: MetricsApi) -> Finding {
    let group = api.group();
    if let Some(service) = api_services(autoscaler.view, api).next()
        && let Some(outage) = &service.outage
    {
        let name = &service.meta.name;
        let problem = format!("{group} is down ({}: {})", outage.reason, outage.message);
        return autoscaler
            .finding(
                &RULE,
                problem,
                format!("restore the server behind APIService {name}"),
            )
            .inspect(format!("kubectl describe apiservice {name}"))
            .manual("the cause is in the server behind the API");
    }
    let server = match api {
        MetricsApi::Resource => "metrics-server",
        MetricsApi::External if autoscaler.hpa.is_made_by_keda() => {
            "KEDA's metrics server, keda-metrics-apiserver"
        }
        _ => "a metrics adapter",
    };
    let problem = format!("this cluster does not serve {group}, where the HPA's metric comes from");
    autoscaler
        .finding(&RULE, problem, format!("install {server}"))
        .manual("it installs software for the whole cluster")
}

/// Every way to install KEDA has `keda` in the name or the namespace of its Service.
fn check_keda_serves(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, api) = (autoscaler.hpa, MetricsApi::External);
    let Some(at) = hpa.metrics.iter().position(|metric| metric.api() == api) else {
        return;
    };
    if !hpa.is_made_by_keda() || hpa.status.current_value(at).is_some() {
        return;
    }
    let Some(registration) = api_services(autoscaler.view, api).next() else {
        return;
    };
    let Some((namespace, service)) = &registration.service else {
        return;
    };
    if namespace.contains("keda") || service.contains("keda") {
        return;
    }
    let name = &registration.meta.name;
    let problem = format!(
        "Service {namespace}/{service} serves {}, so KEDA is not asked for the metrics of {hpa}",
        api.group()
    );
    let fix = format!(
        "point APIService {name} at KEDA's metrics server, and move that adapter's External metrics to KEDA triggers"
    );
    findings.push(
        autoscaler
            .finding(&RULE, problem, fix)
            .at(Place::Metric(at))
            .inspect(format!("kubectl describe apiservice {name}"))
            .manual("other HPAs may depend on that adapter"),
    );
}

fn check_names(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    for (at, metric) in hpa.metrics.iter().enumerate() {
        let (Some(wanted), Some(listed)) = (
            metric.adapter(),
            autoscaler.view.served_metrics.get(&metric.api()),
        ) else {
            continue;
        };
        let has_other_fault = findings
            .iter()
            .any(|finding| finding.place == Place::Metric(at));
        if autoscaler.reads_metric(at)
            || has_other_fault
            || hpa.is_made_by_keda()
            || !lacks(listed, wanted)
        {
            continue;
        }
        let problem = format!(
            "{} does not list the {metric} of {}",
            metric.api().group(),
            hpa
        );
        let fix = match nearest_name(listed, wanted) {
            Some(near) => format!(
                "add a rule for {} to the adapter, or use the nearest name that it serves, {near}",
                wanted.name
            ),
            None => format!(
                "add a rule for {} to the adapter, which serves no metric of this type",
                wanted.name
            ),
        };
        let finding = autoscaler
            .finding(&RULE, problem, fix)
            .at(Place::Metric(at))
            .detail(Detail::MetricField {
                metric: wanted.name.clone(),
                field: "name",
            })
            .manual("a metric of another name may need another target");
        let mut finding = finding.certain_if(false);
        finding.fix.inspect = logs_command(autoscaler.view, metric.api());
        findings.push(finding);
    }
}

/// The listed names that could serve a metric of this type.
fn names_for<'a>(
    listed: &'a BTreeSet<Text>,
    wanted: &AdapterMetric,
) -> impl Iterator<Item = &'a str> {
    listed
        .iter()
        .filter_map(|entry| match (&wanted.source, entry.split_once('/')) {
            (AdapterSource::External, _) => Some(entry.as_str()),
            (AdapterSource::Pods, Some(("pods" | "*", name)))
            | (AdapterSource::Object(_), Some((_, name))) => Some(name),
            _ => None,
        })
}

fn lacks(listed: &BTreeSet<Text>, wanted: &AdapterMetric) -> bool {
    let mut name = wanted.name.clone();
    if wanted.source == AdapterSource::External {
        if listed.is_empty() || listed.contains(UNLISTED) {
            return false;
        }
        name = name.to_lowercase();
    }
    // Google Cloud's adapter lists `custom.googleapis.com|NAME`, and also serves it as `NAME`.
    !names_for(listed, wanted).any(|served| {
        served == name || served.strip_prefix("custom.googleapis.com|") == Some(&name)
    })
}

/// A typo of the name if there is one, and otherwise the most similar name.
fn nearest_name<'a>(listed: &'a BTreeSet<Text>, wanted: &AdapterMetric) -> Option<&'a str> {
    let similarity = |name: &&str| (strsim::jaro_winkler(&wanted.name, name) * 1000.0) as u32;
    nearest(&wanted.name, names_for(listed, wanted))
        .or_else(|| names_for(listed, wanted).max_by_key(similarity))
}

fn check_samples(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, status) = (autoscaler.hpa, &autoscaler.hpa.status);
    let has_failed = |at: usize| {
        status.failed_metrics().any(|failed| failed == at)
            || status.failure_reason() == Some(&controller_condition::reason_for(&hpa.metrics[at]))
    };
    let Some((at, _)) = hpa
        .resource_metrics()
        .find(|(at, metric)| metric.is_served() && has_failed(*at))
    else {
        return;
    };
    let has_no_samples = match (
        &autoscaler.view.measurements.samples,
        autoscaler.target_pods(),
    ) {
        (Some(_), Some(pods)) => autoscaler.samples_of(pods).is_empty(),
        _ => status
            .failure
            .as_ref()
            .is_some_and(|failure| failure.message.contains("no metrics returned")),
    };
    let has_ready_pod = autoscaler
        .own()
        .filter_map(|pods| pods.object.pod())
        .any(Pod::is_ready);
    let is_down = findings
        .iter()
        .any(|finding| finding.metrics_api() == Some(MetricsApi::Resource));
    if !has_no_samples || !has_ready_pod || is_down {
        return;
    }
    let problem = format!(
        "metrics.k8s.io answers, but has no samples for the ready pods of {}",
        hpa.target
    );
    let fix = "look for scrape errors in metrics-server's log, and check that it can reach the kubelets on port 10250 \
        and trusts their certificates; a new pod needs about a minute for its first sample";
    let mut finding = autoscaler
        .finding(&RULE, problem, fix.into())
        .at(Place::Metric(at));
    finding.fix.inspect = logs_command(autoscaler.view, MetricsApi::Resource);
    findings.push(finding.manual("the cause is between metrics-server and the kubelets"));
}
