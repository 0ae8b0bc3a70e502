use serde_json::json;

use super::{
    Action, Autoscaler, Check, CountedPods, Finding, Origin, Place, Rule, forecast,
    missing_requests, pods_not_starting, quota_below_max, rollout::PodReplacement, sizing,
};
use crate::model::{Metric, MetricValue, Pod, Quantity, ResourceMetric};

pub static RULE: Rule = Rule {
    id: "at-max-replicas",
    default: Action::Warn,
    extra_actions: &[],
    summary: "The HPA is pinned at `maxReplicas` and wants more.",
    explanation: "\
A metric asks for more replicas than `maxReplicas` allows, so further load adds no pods. The finding
names that metric, and the fix depends on it:

| what the HPA shows | the fix |
|---|---|
| The target's own pods are not above the target. | Take other workloads' pods out of its selector. |
| The template has a new request, and some pods do not. | Let the rollout finish. |
| A `Value` target, which multiplies the count at every sync. | Use `averageValue`. |
| Memory is above the target. More pods rarely lower it. | Raise the memory request. |
| CPU is more than ten times the target. | Raise the CPU request. |
| A quota would refuse more pods. | Raise the quota first. |
| None of these, so the load is real. | Raise `maxReplicas`. |

A command that changes a request or a target keeps today's replica count.",
    checks: &[Check::Hpa(&[Origin::Cluster], check)],
};

/// Above this utilization, the fix also mentions a larger request.
const HIGH_UTILIZATION: i32 = 200;
/// A metric that asks for more than this many times the maximum has a wrong target or request.
const MAX_PLAUSIBLE_GROWTH: f64 = 10.0;
/// Words in the name of a metric that more pods do lower, so that a `Value` target can be right.
const NOT_A_BACKLOG: [&str; 5] = ["latency", "duration", "utilization", "percent", "ratio"];

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    // The condition stays after a failure, and a fixed range has a rule of its own.
    if !hpa.status.wants_more
        || hpa.status.failure.is_some()
        || hpa.min_replicas >= hpa.max_replicas
    {
        return;
    }
    let Some(driver) = Driver::find(autoscaler) else {
        let problem = format!(
            "{} is pinned at maxReplicas {} and wants more",
            hpa, hpa.max_replicas
        );
        let fix = "check that the metrics' targets are right, and if they are, allow more replicas"
            .into();
        findings.push(
            autoscaler
                .finding(&RULE, problem, fix)
                .manual("the HPA's status has no current values"),
        );
        return;
    };
    // Another rule has found what is wrong with this metric.
    if findings
        .iter()
        .any(|finding| finding.place == Place::Metric(driver.at))
    {
        return;
    }
    let pods_are_waiting = findings
        .iter()
        .any(|finding| finding.rule == &pods_not_starting::RULE);
    findings.extend(
        driver
            .explain(pods_are_waiting)
            .map(|finding| finding.at(Place::Metric(driver.at))),
    );
}

/// The metric that is highest compared with its target. One that would rise to any maximum comes
/// first, because a higher maximum cannot help until it is fixed.
struct Driver<'a> {
    autoscaler: &'a Autoscaler<'a>,
    at: usize,
    metric: &'a Metric,
    current: MetricValue,
    target: MetricValue,
    ratio: f64,
}

impl<'a> Driver<'a> {
    fn find(autoscaler: &'a Autoscaler<'a>) -> Option<Self> {
        let read = |(at, metric): (usize, &'a Metric)| {
            let (current, target) = (autoscaler.hpa.status.current_value(at)?, metric.target()?);
            Some(Self {
                autoscaler,
                at,
                metric,
                current,
                target,
                ratio: current.ratio_to(target)?,
            })
        };
        let metrics = autoscaler.hpa.metrics.iter().enumerate().filter_map(read);
        let keeps_rising =
            |driver: &Self| forecast::keeps_rising(autoscaler, driver.metric, driver.ratio);
        metrics.max_by(|a, b| {
            keeps_rising(a)
                .cmp(&keeps_rising(b))
                .then(a.ratio.total_cmp(&b.ratio))
        })
    }

    fn explain(&self, pods_are_waiting: bool) -> Option<Finding> {
        if let Some(other) = self.other_pods_to_blame() {
            return Some(self.separate_from(other));
        }
        // The stabilization window still holds an earlier peak, and the count will fall by itself.
        if !forecast::is_above_target(self.autoscaler, self.ratio) {
            return None;
        }
        if self.awaits_new_request() {
            return Some(self.finish_rollout());
        }
        Some(match (self.metric.resource(), self.current) {
            (_, MetricValue::Value(total)) => self.use_average_value(total),
            (_, MetricValue::AverageValue(usage)) if self.metric.is_memory() => {
                self.raise_memory_target(usage)
            }
            (Some(metric), _) if self.metric.is_memory() => {
                self.raise_requests(metric, self.memory_cause())?
            }
            (Some(metric), MetricValue::Utilization(_)) if self.ratio > MAX_PLAUSIBLE_GROWTH => {
                self.raise_requests(metric, "the request is far below what a pod uses")?
            }
            _ => self.raise_maximum(pods_are_waiting),
        })
    }

    fn finding(&self, cause: &str, fix: String) -> Finding {
        let hpa = self.autoscaler.hpa;
        let mut problem = format!(
            "{} is pinned at maxReplicas {} with {} at {} against a target of {}",
            hpa,
            hpa.max_replicas,
            self.metric,
            self.printable(self.current),
            self.target
        );
        if !cause.is_empty() {
            problem += &format!(": {cause}");
        }
        self.autoscaler.finding(&RULE, problem, fix)
    }

    /// The controller reports memory in thousandths of a byte.
    fn printable(&self, value: MetricValue) -> MetricValue {
        match value {
            MetricValue::AverageValue(amount) if self.metric.is_memory() => {
                MetricValue::AverageValue(Quantity::rounded_up("memory", amount.millis() as f64))
            }
            _ => value,
        }
    }

    fn needed_replicas(&self) -> i32 {
        let replicas = self.autoscaler.hpa.status.replicas;
        let needed = (self.ratio * f64::from(replicas)).ceil() as i32;
        needed.max(self.autoscaler.hpa.max_replicas.saturating_add(1))
    }

    /// Another workload under the selector, if the target's own pods are not above the target.
    fn other_pods_to_blame(&self) -> Option<&'a CountedPods<'a>> {
        let is_running = |pods: &&CountedPods| pods.object.pod().is_some_and(Pod::is_live);
        let other = self
            .autoscaler
            .counted
            .iter()
            .filter(is_running)
            .find(|pods| !pods.of_target)?;
        let ratio = self.ratio_of_own_pods().unwrap_or(self.ratio);
        if self.metric.is_per_pod() && !forecast::is_above_target(self.autoscaler, ratio) {
            Some(other)
        } else {
            None
        }
    }

    /// The usage of the target's pods against the metric's target, given the template's request.
    fn ratio_of_own_pods(&self) -> Option<f64> {
        let (metric, pods) = (self.metric.resource()?, self.autoscaler.target_pods()?);
        let samples = self.autoscaler.samples_of(pods);
        let total: Quantity = samples
            .iter()
            .filter_map(|sample| sample.usage(metric))
            .sum();
        let usage = total.millis().checked_div(samples.len() as i64)?;
        let current = match self.target {
            MetricValue::Utilization(_) => {
                let request = missing_requests::request(&pods.spec, metric)?;
                MetricValue::Utilization(
                    usage.saturating_mul(100).checked_div(request.millis())? as i32
                )
            }
            _ => MetricValue::AverageValue(Quantity::from_millis(usage)),
        };
        current.ratio_to(self.target)
    }

    fn separate_from(&self, other: &CountedPods) -> Finding {
        let (target, other) = (&self.autoscaler.hpa.target, other.workload_or_pod());
        let cause = format!(
            "its own pods are not above the target, but it also counts the pods of {other}"
        );
        let fix = format!(
            "change the labels of {other}, so that the selector of {target} does not match its pods"
        );
        self.finding(&cause, fix)
            .manual("a Service may select the same labels")
    }

    fn use_average_value(&self, total: Quantity) -> Finding {
        let replicas = self.autoscaler.hpa.max_replicas;
        let cause = "the target type is Value, so the count is multiplied at every sync until the metric falls";
        let name = self.metric.to_string().to_lowercase();
        if NOT_A_BACKLOG.iter().any(|word| {
            name.split(|c: char| !c.is_alphanumeric())
                .any(|part| part == *word)
        }) {
            let fix = "if more pods lower this metric, allow more replicas, and otherwise use an averageValue target";
            return self
                .finding(cause, fix.into())
                .manual("the status does not show whether more pods lower this metric");
        }
        let average = Quantity::rounded_up("", total.millis() as f64 / f64::from(replicas));
        let fix = format!(
            "use target type AverageValue; averageValue {average} keeps today's {replicas} replicas, and you can then raise it to what one pod can handle"
        );
        let target = json!({"type": "AverageValue", "averageValue": average.to_string()});
        self.finding(cause, fix)
            .command(self.autoscaler.patch_metric(self.at, "target", target))
    }

    fn memory_cause(&self) -> &'static str {
        match sizing::has_idle_cpu(self.autoscaler) {
            Some(true) => {
                "the pods are idle, and more pods do not lower the memory that an idle pod holds"
            }
            _ => "more pods rarely lower the memory that each pod holds",
        }
    }

    fn raise_memory_target(&self, usage: Quantity) -> Finding {
        let average = Quantity::rounded_up("memory", usage.millis() as f64);
        let fix = format!(
            "raise the memory target to at least {average}, which keeps today's count, or remove the metric"
        );
        let target = json!({"type": "AverageValue", "averageValue": average.to_string()});
        self.finding(self.memory_cause(), fix)
            .command(self.autoscaler.patch_metric(self.at, "target", target))
    }

    /// Whether the template already has a request that meets the target, and the pods do not yet.
    fn awaits_new_request(&self) -> bool {
        let is_outdated = |metric: &ResourceMetric| {
            metric.needs_requests() && sizing::has_outdated_pods(self.autoscaler, metric)
        };
        let is_too_high = |ratio| forecast::is_above_target(self.autoscaler, ratio);
        self.metric.resource().is_some_and(is_outdated)
            && !self.ratio_of_own_pods().is_some_and(is_too_high)
    }

    fn finish_rollout(&self) -> Finding {
        let (autoscaler, target) = (self.autoscaler, &self.autoscaler.hpa.target);
        let rollout = autoscaler
            .target_pods()
            .and_then(|pods| PodReplacement::of(autoscaler, pods));
        let fix = rollout.and_then(|rollout| rollout.last_step());
        let fix = fix.unwrap_or(format!("let the rollout of {target} finish"));
        self.finding("some pods do not have their template's request yet", fix)
            .on(target.clone())
            .manual("the template needs no change until its request has been measured")
    }

    /// `None` if the pods meet the target by now, and the HPA's status has yet to show it.
    fn raise_requests(&self, metric: &ResourceMetric, cause: &str) -> Option<Finding> {
        let (autoscaler, resource) = (self.autoscaler, &metric.resource);
        let (target, replicas) = (&autoscaler.hpa.target, autoscaler.hpa.max_replicas);
        // The status may have been measured on pods of an older template.
        let ratio = self.ratio_of_own_pods().unwrap_or(self.ratio);
        if !forecast::is_above_target(autoscaler, ratio) {
            return None;
        }
        let fix = format!("raise the {resource} request of {target}");
        let finding = self.finding(cause, fix).on(target.clone());
        let pods = autoscaler
            .target_pods()
            .filter(|pods| !pods.spec.has_pod_level_resources());
        let Some(pods) = pods else {
            let finding = finding.note(format!(
                "{ratio:.1} times as much keeps today's {replicas} replicas"
            ));
            return Some(
                finding.manual("the containers' requests are not known, or the pod has its own"),
            );
        };
        let requests = sizing::scaled_requests(pods, metric, ratio);
        let finding = finding.note(format!(
            "{} keeps today's {replicas} replicas",
            sizing::describe(&requests)
        ));
        if requests.iter().any(|(container, _)| container.injected) {
            return Some(finding.manual("an injector sets one of these requests"));
        }
        let template = json!({"spec": sizing::requests_patch(&requests, resource)});
        let next = sizing::with_requests(&pods.spec, &requests, resource);
        Some(sizing::with_template_edit(
            autoscaler, finding, pods, template, &next,
        ))
    }

    fn raise_maximum(&self, pods_are_waiting: bool) -> Finding {
        let (autoscaler, needed) = (self.autoscaler, self.needed_replicas());
        let max = autoscaler.hpa.max_replicas;
        let raise = format!("raise maxReplicas to {needed}");
        if let Some(shortage) = quota_below_max::shortage(autoscaler, (needed - max).into()) {
            return self
                .finding(
                    "a quota would refuse more pods",
                    format!("first raise {shortage}, then {raise}"),
                )
                .manual("the quota is the decision of whoever runs the namespace");
        }
        if pods_are_waiting {
            return self
                .finding(
                    "some of its pods do not start",
                    "first get the waiting pods to start".into(),
                )
                .manual("more replicas would not start either");
        }
        let finding = self
            .finding("", raise)
            .note(format!(
                "at today's load the HPA then scales up from {max} to about {needed} replicas"
            ))
            .edit(autoscaler.edit_spec(&autoscaler.hpa.key(), json!({"maxReplicas": needed})));
        if let MetricValue::Utilization(percent) = self.current
            && percent > HIGH_UTILIZATION
        {
            return finding.note("each pod uses more than twice its request, so a larger request would need fewer pods".to_owned());
        }
        if self.ratio > MAX_PLAUSIBLE_GROWTH {
            return finding.manual(
                "that is more than ten times as many pods, so the metric's target may be wrong",
            );
        }
        finding
    }
}
