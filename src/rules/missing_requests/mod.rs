mod advice;
mod amounts;
mod gap;
mod prerequisite;
mod removal;

use std::{cell::OnceCell, collections::BTreeSet};

use serde_json::json;

use self::gap::{Gap, PodRequest};
pub(super) use self::prerequisite::{with_needed_request, with_request_for};
use super::{
    Action, Autoscaler, Check, CountedPods, EVERYWHERE, Edit, ExtraAction, Finding, Origin, Place,
    Rule, View, WriteUnderHpa,
    edit::nested,
    forecast::{self, Change},
    rollout::PodReplacement,
    sizing,
};
use crate::model::{
    Amounts, Doubt, Hpa, Key, Kind, Object, PodSpec, Quantity, ResourceMetric, Workload,
};

pub static RULE: Rule = Rule {
    id: "missing-requests",
    default: Action::Deny,
    extra_actions: &[ExtraAction::Repair(configured_requests_edit), ExtraAction::Strict],
    summary: "A pod that an HPA counts lacks a request that a utilization metric needs.",
    explanation: "\
Utilization is usage divided by the request. One container without the request, in one pod that the
target's selector matches, fails the metric for the whole HPA. So do requests that sum to zero. That
includes injected and native sidecars, and stray, finished and terminating pods. An HPA with no
metrics uses CPU utilization.

Limits, LimitRanges, pod-level resources and other webhooks can all supply a request, and scaleguard
counts them. A ContainerResource metric needs the request only on its container, and an
`averageValue` target needs none.

    resources:
      requests:
        cpu: 100m

Where pods run, `audit`, Events and refusals size the request from their usage, so that the HPA's
target keeps today's replica count. Elsewhere the amount is a placeholder.

`strict` also refuses every counted pod that lacks a request, even for a workload that already runs.
`repair` fills the configured `requests` into Deployments, StatefulSets, other projects' workloads and
injected sidecars. It is
not the default because a guessed request sets the scaling threshold.",
    checks: &[Check::Hpa(EVERYWHERE, check), Check::Write(check_pod)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    for metric in utilization_metrics(autoscaler.hpa) {
        let check = MetricCheck::new(autoscaler, metric);
        let mut reported = BTreeSet::new();
        // Templates come first, so a pod is reported only where its template is not.
        for pods in &autoscaler.counted {
            if let Some(gap) = check.gap_in(pods)
                && reported.insert(pods.workload_or_pod())
            {
                let certain = check.is_certain(pods, &gap);
                findings.push(advice::finding(&check, pods, &gap).certain_if(certain));
            }
        }
    }
}

/// A pod is judged by its own requests, whatever its template or the other pods have.
fn check_pod(write: &WriteUnderHpa, findings: &mut Vec<Finding>) {
    let (hpa, Some(pod)) = (write.hpa, write.new.pod()) else {
        return;
    };
    findings.retain(|finding| finding.rule != &RULE);
    if !lacks_request(hpa, &pod.spec) {
        return;
    }
    let autoscaler = Autoscaler::new(write.before, hpa);
    let Some(pods) = autoscaler.counted_pods(write.new) else {
        return;
    };
    for metric in utilization_metrics(hpa) {
        let check = MetricCheck::new(&autoscaler, metric);
        if let Some(gap) = check.gap_in(&pods) {
            let certain = !hpa.meta.deleting && !check.vpa_may_fill(&pods, &gap);
            let mut finding = advice::finding(&check, &pods, &gap).certain_if(certain);
            finding.related = pods.workload.clone();
            findings.push(finding);
        }
    }
}

/// The edit that gives the finding's subject the missing request, at the amount in `amounts`.
fn configured_requests_edit(view: &View, finding: &Finding, amounts: &Amounts) -> Option<Edit> {
    let Place::Containers { names, resource } = &finding.place else {
        return None;
    };
    let amount = amounts.get(resource)?;
    let subject = view.get(&finding.subject).found()?;
    let spec = subject.pod_spec()?;
    // A container's request may not exceed that of the pod as a whole.
    if spec.pod_level.requests.has(resource) || spec.pod_level.limits.has(resource) {
        return None;
    }
    // A controller's pod gets its own containers from the template, so they are changed there.
    let only_injected = subject.pod().is_some() && subject.meta().owner.is_some();
    let requests: Vec<_> = names
        .iter()
        .filter_map(|name| spec.container(name))
        .filter(|container| container.injected || !only_injected)
        .map(|container| (container, *amount))
        .collect();
    if requests.is_empty() {
        return None;
    }
    let lists = sizing::requests_patch(&requests, resource);
    Some(Edit {
        namespace: view.namespace.into(),
        object: finding.subject.clone(),
        patch: nested(finding.subject.kind.template_path(), json!({"spec": lists})),
    })
}

/// What the controller divides a pod's usage by.
pub(super) fn request(spec: &PodSpec, metric: &ResourceMetric) -> Option<Quantity> {
    match gap::request(spec, metric) {
        PodRequest::Sum(sum) => Some(sum),
        PodRequest::MissingIn(_) | PodRequest::NoSuchContainer => None,
    }
}

/// Whether a request that the HPA needs is missing or zero in this spec.
pub fn lacks_request(hpa: &Hpa, spec: &PodSpec) -> bool {
    utilization_metrics(hpa).any(|metric| match gap::request(spec, metric) {
        PodRequest::MissingIn(_) | PodRequest::Sum(Quantity::ZERO) => true,
        PodRequest::Sum(_) | PodRequest::NoSuchContainer => false,
    })
}

fn utilization_metrics(hpa: &Hpa) -> impl Iterator<Item = &ResourceMetric> {
    let mut seen = BTreeSet::new();
    let metrics = hpa.resource_metrics().map(|(_, metric)| metric);
    metrics.filter(move |metric| {
        metric.needs_requests() && seen.insert((&metric.resource, &metric.container))
    })
}

fn has_request(spec: &PodSpec, metric: &ResourceMetric) -> bool {
    request(spec, metric) > Some(Quantity::ZERO)
}

/// The check of one metric against the counted pods. What depends on all of them is worked out once.
struct MetricCheck<'a> {
    autoscaler: &'a Autoscaler<'a>,
    metric: &'a ResourceMetric,
    others_have_request: OnceCell<bool>,
    workloads_with_faulty_pods: OnceCell<BTreeSet<Key>>,
    effect: OnceCell<Option<String>>,
}

impl<'a> MetricCheck<'a> {
    fn new(autoscaler: &'a Autoscaler<'a>, metric: &'a ResourceMetric) -> Self {
        Self {
            autoscaler,
            metric,
            others_have_request: OnceCell::new(),
            workloads_with_faulty_pods: OnceCell::new(),
            effect: OnceCell::new(),
        }
    }

    /// How the count will change once no pod lacks the request, if the target's requests stay.
    fn effect(&self) -> Option<String> {
        self.effect
            .get_or_init(|| forecast::effect(self.autoscaler, &Change::default()))
            .clone()
    }

    /// The controller divides by the sum over all pods, so a zero matters only if no other
    /// workload's pods add to it.
    fn gap_in<'p>(&self, pods: &'p CountedPods) -> Option<Gap<'p>> {
        match gap::request(&pods.spec, self.metric) {
            PodRequest::MissingIn(containers) => Some(Gap::Missing(containers)),
            PodRequest::Sum(Quantity::ZERO) if pods.of_target && !self.others_have_request() => {
                let next_pods = self.autoscaler.target_pods();
                let is_replaced = pods.is_pod()
                    && next_pods.is_some_and(|next| has_request(&next.spec, self.metric));
                if is_replaced { None } else { Some(Gap::Zero) }
            }
            PodRequest::Sum(_) | PodRequest::NoSuchContainer => None,
        }
    }

    fn others_have_request(&self) -> bool {
        *self.others_have_request.get_or_init(|| {
            // Between its runs a CronJob may have no pods.
            self.autoscaler.counted.iter().any(|other| {
                !other.of_target
                    && other.object.kind() != Kind::CronJob
                    && has_request(&other.spec, self.metric)
            })
        })
    }

    /// Whether the gap is sure to fail the metric. Only then is it refused, or an error.
    fn is_certain(&self, pods: &CountedPods, gap: &Gap) -> bool {
        let autoscaler = self.autoscaler;
        let leaving = autoscaler.is_leaving(pods) || autoscaler.hpa.meta.deleting;
        match (pods.object.workload(), autoscaler.view.origin) {
            // A template in a running cluster: its pods and the HPA's status show the truth.
            (Some(workload), Origin::Cluster) if self.has_faulty_pod(workload) => true,
            (Some(_), Origin::Cluster) if autoscaler.hpa.status.is_working() => false,
            // Any other template: unless it is being deleted, or the request may come from elsewhere.
            (Some(workload), _) => !leaving && !self.may_be_supplied(workload, pods, gap),
            // A pod that is about to be deleted or replaced is no reason to refuse a write.
            (None, Origin::Write) => !leaving && !self.is_outdated(pods),
            // A pod in a file or in a cluster fails the metric as it is.
            (None, _) => true,
        }
    }

    /// Whether a LimitRange, a webhook or a VPA may give the request to the template's pods.
    fn may_be_supplied(&self, workload: &Workload, template: &CountedPods, gap: &Gap) -> bool {
        let is_in_injected_container = match gap {
            Gap::Missing(containers) => containers.iter().all(|container| container.injected),
            Gap::Zero => template
                .spec
                .app_and_sidecars()
                .any(|container| container.injected),
        };
        let webhook_may_fill = match workload
            .observed
            .as_ref()
            .and_then(|observed| observed.doubt)
        {
            Some(Doubt::FromOlderRevision) => is_in_injected_container,
            Some(Doubt::ProbeDiffersFromPods) => true,
            // No doubt is known: either the pods were observed, or there is only the template. A
            // review still probes before it refuses, if `probe` is on.
            None => false,
        };
        webhook_may_fill
            || !self.autoscaler.view.knows(Kind::LimitRange)
            || self.vpa_may_fill(template, gap)
    }

    /// A VPA sets requests once it has watched some pods run without them.
    fn vpa_may_fill(&self, pods: &CountedPods, gap: &Gap) -> bool {
        let is_controlled = |name| {
            let mut vpas = self
                .autoscaler
                .view
                .targeting(pods.workload_or_pod())
                .filter_map(Object::vpa);
            vpas.any(|vpa| vpa.controls(name, &self.metric.resource))
        };
        let containers = gap.containers();
        !containers.is_empty()
            && containers
                .iter()
                .all(|container| is_controlled(&container.name))
    }

    fn has_faulty_pod(&self, workload: &Workload) -> bool {
        let workloads = self.workloads_with_faulty_pods.get_or_init(|| {
            let pods = self.autoscaler.counted.iter().filter(|pods| pods.is_pod());
            pods.filter(|pod| self.gap_in(pod).is_some())
                .filter_map(|pod| pod.workload.clone())
                .collect()
        });
        workloads.contains(&workload.key())
    }

    /// Whether a pod's replacement by one that has the request has begun, even if the user holds it.
    fn is_outdated(&self, pod: &CountedPods) -> bool {
        let autoscaler = self.autoscaler;
        // The workload's next pods have the request, or its template would be reported in place of
        // this pod. But a LimitRange or a webhook that came later starts no rollout.
        if let Some(rollout) = PodReplacement::of(autoscaler, pod) {
            return rollout.may_be_pending();
        }
        // A custom target shows its progress only through its newest pod.
        // Creation times are whole seconds, so several pods can be the newest.
        let created = |pods: &CountedPods| pods.object.pod().map(|pod| pod.created.clone());
        let newest = autoscaler.target_pods().and_then(created);
        pod.of_target
            && autoscaler.own().any(|own| {
                created(own) == newest && !gap::request(&own.spec, self.metric).is_missing()
            })
    }
}
