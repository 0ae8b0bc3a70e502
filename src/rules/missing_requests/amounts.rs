//! How much to request.

use super::gap::Gap;
use crate::{
    model::{Container, MetricValue, Quantity, ResourceMetric},
    rules::{Autoscaler, CountedPods, sizing},
};

/// The smallest cpu request to suggest for a workload at or below `minReplicas`. With less, the
/// start of a pod alone would scale it up.
const SMALLEST_CPU: Quantity = Quantity::from_millis(10);

pub fn placeholder(resource: &str) -> Quantity {
    if resource == "cpu" {
        Quantity::from_millis(100)
    } else {
        Quantity::units(128 << 20)
    }
}

/// A request for each container that needs one.
pub struct Suggestion<'a> {
    pub requests: Vec<(&'a Container, Quantity)>,
    /// The usage that the amounts are based on. Without it they are placeholders.
    pub basis: Option<String>,
}

impl<'a> Suggestion<'a> {
    pub fn new(
        autoscaler: &Autoscaler,
        pods: &'a CountedPods,
        metric: &ResourceMetric,
        gap: &Gap<'a>,
    ) -> Self {
        let containers: Vec<_> = match gap {
            Gap::Missing(containers) => containers.clone(),
            Gap::Zero => pods
                .spec
                .app_and_sidecars()
                .filter(|container| metric.measures(&container.name))
                .collect(),
        };
        Self::from_usage(autoscaler, pods, metric, &containers).unwrap_or_else(|| Self {
            requests: containers
                .iter()
                .map(|container| (*container, placeholder(&metric.resource)))
                .collect(),
            basis: None,
        })
    }

    /// The amounts that put the pod as a whole at the HPA's target, shared out by usage.
    fn from_usage(
        autoscaler: &Autoscaler,
        pods: &CountedPods,
        metric: &ResourceMetric,
        containers: &[&'a Container],
    ) -> Option<Self> {
        let MetricValue::Utilization(percent @ 1..) = metric.target else {
            return None;
        };
        let (resource, samples) = (&metric.resource, autoscaler.samples_of(pods));
        let usage =
            |container: &Container| sizing::average_usage(&samples, &container.name, resource);
        let usages = containers
            .iter()
            .map(|container| usage(container))
            .collect::<Option<Vec<_>>>()?;
        let pod_usage: f64 = pods
            .spec
            .app_and_sidecars()
            .filter(|it| metric.measures(&it.name))
            .filter_map(usage)
            .sum();
        let target = f64::from(percent) / 100.0;
        let missing = pod_usage / target - existing_requests(pods, metric).millis() as f64;
        // The other containers may already request more than the pod needs. A request is then
        // still as large as its container's usage (less under a target above 100%), and the forecast
        // says that the count will fall.
        let factor = (missing / usages.iter().sum::<f64>().max(1.0)).max(target.recip().min(1.0));
        let at_minimum = autoscaler
            .replicas()
            .is_some_and(|replicas| replicas <= autoscaler.hpa.min_replicas);
        let smallest = if at_minimum && resource == "cpu" {
            SMALLEST_CPU
        } else {
            Quantity::ZERO
        };
        let amounts = usages
            .iter()
            .map(|usage| Quantity::rounded_up(resource, usage * factor).max(smallest));
        let pods = if samples.len() == 1 {
            "1 pod".into()
        } else {
            format!("{} pods", samples.len())
        };
        Some(Self {
            requests: containers.iter().copied().zip(amounts).collect(),
            basis: Some(format!(
                "the {percent}% target and today's usage of {} a pod (measured on {pods})",
                Quantity::rounded_up(resource, pod_usage)
            )),
        })
    }

    /// The request of the whole pod once these are added.
    pub fn pod_request(&self, pods: &CountedPods, metric: &ResourceMetric) -> Quantity {
        existing_requests(pods, metric) + self.requests.iter().map(|(_, amount)| *amount).sum()
    }
}

fn existing_requests(pods: &CountedPods, metric: &ResourceMetric) -> Quantity {
    let measured = pods
        .spec
        .app_and_sidecars()
        .filter(|container| metric.measures(&container.name));
    measured
        .filter_map(|container| container.resources.requests.get(&metric.resource).copied())
        .sum()
}
