//! The request that the HPA controller reads from one pod.

use crate::model::{Container, PodSpec, Quantity, ResourceMetric};

/// Why a pod gives a utilization metric nothing to divide by.
pub enum Gap<'a> {
    Missing(Vec<&'a Container>),
    Zero,
}

impl<'a> Gap<'a> {
    pub fn containers(&self) -> &[&'a Container] {
        match self {
            Self::Missing(containers) => containers,
            Self::Zero => &[],
        }
    }
}

/// One pod's request for a metric.
pub enum PodRequest<'a> {
    Sum(Quantity),
    MissingIn(Vec<&'a Container>),
    /// The metric names a container that the pod does not have.
    NoSuchContainer,
}

impl PodRequest<'_> {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::MissingIn(_))
    }
}

pub fn request<'a>(spec: &'a PodSpec, metric: &ResourceMetric) -> PodRequest<'a> {
    if metric.container.is_none()
        && spec.has_pod_level_resources()
        && let Some(total) = spec.total_request(&metric.resource)
    {
        return PodRequest::Sum(total);
    }
    let counted = || {
        spec.app_and_sidecars()
            .filter(|container| metric.measures(&container.name))
    };
    let own = |container: &Container| container.resources.requests.get(&metric.resource).copied();
    let lacking: Vec<_> = counted()
        .filter(|container| own(container).is_none())
        .collect();
    if !lacking.is_empty() {
        return PodRequest::MissingIn(lacking);
    }
    match counted()
        .filter_map(own)
        .reduce(|sum, request| sum + request)
    {
        Some(sum) => PodRequest::Sum(sum),
        None => PodRequest::NoSuchContainer,
    }
}
