//! Saying what is missing, and how to add it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    MetricCheck, RULE,
    amounts::{Suggestion, placeholder},
    gap::Gap,
    removal,
};
use crate::{
    model::{Container, Quantity, Role},
    rules::{
        CountedPods, Finding, Origin, Place,
        forecast::{self, Change},
        sizing,
    },
};

/// An injected container, with the pod annotations that set its requests.
struct Injector {
    container: &'static str,
    cpu: &'static str,
    memory: &'static str,
}

const ISTIO: &str = "istio-proxy";
const INJECTORS: [Injector; 4] = [
    Injector {
        container: ISTIO,
        cpu: "sidecar.istio.io/proxyCPU",
        memory: "sidecar.istio.io/proxyMemory",
    },
    Injector {
        container: "linkerd-proxy",
        cpu: "config.linkerd.io/proxy-cpu-request",
        memory: "config.linkerd.io/proxy-memory-request",
    },
    Injector {
        container: "daprd",
        cpu: "dapr.io/sidecar-cpu-request",
        memory: "dapr.io/sidecar-memory-request",
    },
    Injector {
        container: "vault-agent",
        cpu: "vault.hashicorp.com/agent-requests-cpu",
        memory: "vault.hashicorp.com/agent-requests-mem",
    },
];
const ISTIO_NOTE: &str = "any one of these annotations drops all of Istio's default requests and limits, \
    so also set sidecar.istio.io/proxyCPULimit and proxyMemoryLimit to keep the limits";
const MAX_NAMED_CONTAINERS: usize = 8;

impl Injector {
    fn annotation(&self, resource: &str) -> &'static str {
        if resource == "cpu" {
            self.cpu
        } else {
            self.memory
        }
    }
}

pub fn finding(check: &MetricCheck, pods: &CountedPods, gap: &Gap) -> Finding {
    let MetricCheck {
        autoscaler, metric, ..
    } = *check;
    let problem = problem(check, pods, gap);
    let mut finding = autoscaler
        .finding(&RULE, problem, String::new())
        .on(pods.object.key())
        .detail(metric.into());
    if let Gap::Missing(containers) = gap {
        let names = containers
            .iter()
            .map(|container| container.name.clone())
            .collect();
        finding.place = Place::Containers {
            names,
            resource: metric.resource.clone(),
        };
    }
    match removal::advise(autoscaler, pods, &finding) {
        Some(removal) => removal.note(check.effect()),
        None => advise_requests(check, pods, gap, finding),
    }
}

fn problem(check: &MetricCheck, pods: &CountedPods, gap: &Gap) -> String {
    let (autoscaler, resource, subject) =
        (check.autoscaler, &check.metric.resource, pods.object.key());
    let fault = match gap {
        Gap::Zero => format!("the {resource} requests of {subject} sum to zero"),
        Gap::Missing(containers) => {
            let has = if containers.len() == 1 { "has" } else { "have" };
            let state = match pods.object.pod() {
                Some(pod) if pod.meta.deleting => "terminating ",
                Some(pod) if pod.is_finished() => "finished ",
                _ => "",
            };
            format!(
                "{} of {state}{subject} {has} no {resource} request",
                name_containers(containers)
            )
        }
    };
    let why_counted = match autoscaler.selector() {
        Some(selector) if !pods.of_target => {
            format!(", which counts it by the selector {selector},")
        }
        _ => String::new(),
    };
    format!(
        "{fault}, so {}{why_counted} cannot compute {resource} utilization",
        autoscaler.hpa
    )
}

fn name_containers(containers: &[&Container]) -> String {
    let noun = match containers {
        [one] if one.injected => "injected container",
        [one] if one.role == Role::Sidecar => "sidecar container",
        [_] => "container",
        _ => "containers",
    };
    let names: Vec<_> = containers
        .iter()
        .take(MAX_NAMED_CONTAINERS)
        .map(|it| it.name.as_str())
        .collect();
    let more = if containers.len() > names.len() {
        " and more"
    } else {
        ""
    };
    format!("{noun} {}{more}", names.join(", "))
}

/// The changes that add the requests, by where they are made.
#[derive(Default)]
struct Additions<'a> {
    in_template: Vec<(&'a Container, Quantity)>,
    annotations: BTreeMap<&'static str, Quantity>,
    /// Containers of an injector whose annotations are not known.
    in_injector: Vec<(&'a Container, Quantity)>,
    has_istio: bool,
}

impl<'a> Additions<'a> {
    fn new(check: &MetricCheck, pods: &CountedPods, suggestion: &Suggestion<'a>) -> Self {
        let resource = &check.metric.resource;
        let mut additions = Self::default();
        for &(container, amount) in &suggestion.requests {
            // A pod does not show which of its containers were injected, so its names decide.
            let may_be_injected = container.injected || pods.is_pod();
            match INJECTORS
                .iter()
                .find(|injector| container.name == injector.container)
            {
                Some(injector) if may_be_injected => {
                    additions
                        .annotations
                        .insert(injector.annotation(resource), amount);
                    if injector.container == ISTIO {
                        let other = if resource == "cpu" { "memory" } else { "cpu" };
                        let kept = container.resources.requests.get(other).copied();
                        additions.annotations.insert(
                            injector.annotation(other),
                            kept.unwrap_or(placeholder(other)),
                        );
                        additions.has_istio = true;
                    }
                }
                _ if container.injected => additions.in_injector.push((container, amount)),
                _ => additions.in_template.push((container, amount)),
            }
        }
        additions
    }

    fn advice(&self, pods: &CountedPods, gap: &Gap, resource: &str) -> String {
        let workload = pods.workload_or_pod();
        let mut steps = Vec::new();
        if !self.in_template.is_empty() {
            let containers: Vec<_> = self
                .in_template
                .iter()
                .map(|(container, _)| *container)
                .collect();
            let or_relabel = if pods.of_target {
                ""
            } else {
                ", or change its labels"
            };
            steps.push(match gap {
                Gap::Zero => format!("raise resources.requests.{resource} above 0"),
                Gap::Missing(_) => format!(
                    "add resources.requests.{resource} to {} of {workload}{or_relabel}",
                    name_containers(&containers)
                ),
            });
        }
        if !self.annotations.is_empty() {
            let keys: Vec<_> = self.annotations.keys().copied().collect();
            steps.push(format!(
                "annotate the pods of {workload} with {}",
                keys.join(" and ")
            ));
        }
        for (container, _) in &self.in_injector {
            steps.push(format!(
                "have the injector of {} set a {resource} request, or add a LimitRange",
                container.name
            ));
        }
        steps.join(", and ")
    }

    fn yaml(&self, resource: &str, is_placeholder: bool) -> String {
        let comment = if is_placeholder {
            "  # a placeholder: set it from real usage"
        } else {
            ""
        };
        let mut parts = Vec::new();
        for (container, amount) in &self.in_template {
            let whose = if is_placeholder || self.in_template.len() == 1 {
                String::new()
            } else {
                format!("  # container {}", container.name)
            };
            parts.push(format!(
                "resources:{whose}\n  requests:\n    {resource}: {amount}{comment}"
            ));
        }
        if !self.annotations.is_empty() {
            parts.push("annotations:".into());
            parts.extend(
                self.annotations
                    .iter()
                    .map(|(key, amount)| format!("  {key}: \"{amount}\"{comment}")),
            );
        }
        if let Some(amount) = self.in_injector.iter().map(|(_, amount)| amount).max() {
            parts.push(format!(
                "limits:\n- type: Container\n  defaultRequest:\n    {resource}: {amount}{comment}"
            ));
        }
        parts.dedup();
        parts.join("\n")
    }

    fn template_patch(&self, resource: &str) -> Value {
        let mut template = json!({});
        if !self.in_template.is_empty() {
            template["spec"] = sizing::requests_patch(&self.in_template, resource);
        }
        for (key, amount) in &self.annotations {
            template["metadata"]["annotations"][key] = amount.to_string().into();
        }
        template
    }
}

fn advise_requests(
    check: &MetricCheck,
    pods: &CountedPods,
    gap: &Gap,
    mut finding: Finding,
) -> Finding {
    let MetricCheck {
        autoscaler, metric, ..
    } = *check;
    let suggestion = Suggestion::new(autoscaler, pods, metric, gap);
    let additions = Additions::new(check, pods, &suggestion);
    finding.fix.action = additions.advice(pods, gap, &metric.resource);
    finding = finding.yaml(additions.yaml(&metric.resource, suggestion.basis.is_none()));
    if additions.has_istio {
        finding = finding.note(ISTIO_NOTE.to_owned());
    }
    let Some(basis) = &suggestion.basis else {
        if autoscaler.view.origin == Origin::Cluster {
            let amount = placeholder(&metric.resource);
            finding = finding.note(format!(
                "no pod has a usage sample, so {amount} is only a placeholder"
            ));
        }
        return finding.manual("a guessed request would decide when the HPA scales");
    };
    let effect = if pods.of_target {
        let request = Some((metric, suggestion.pod_request(pods, metric)));
        forecast::effect(
            autoscaler,
            &Change {
                request,
                ..Change::default()
            },
        )
    } else {
        check.effect()
    };
    let outcome = effect.unwrap_or("that keeps today's replica count".into());
    finding = finding
        .note(format!(
            "request {}, based on {basis}",
            sizing::describe(&suggestion.requests)
        ))
        .note(outcome);
    if !additions.in_injector.is_empty() {
        return finding.manual("the request is set in the injector's configuration");
    }
    if pods.spec.has_pod_level_resources() {
        return finding.manual("the containers' requests must also fit the pod's own resources");
    }
    let template = additions.template_patch(&metric.resource);
    let next = sizing::with_requests(&pods.spec, &suggestion.requests, &metric.resource);
    sizing::with_template_edit(autoscaler, finding, pods, template, &next)
}
