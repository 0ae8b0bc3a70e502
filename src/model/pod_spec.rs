//! Pod specs, and the arithmetic that Kubernetes does on their resources.

use serde::{Deserialize, de::IgnoredAny};

use super::{Labels, LimitRange, List, Map, Quantity, Text};

pub type Amounts = Map<Quantity>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: Amounts,
    pub limits: Amounts,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub name: Text,
    pub role: Role,
    pub resources: Resources,
    /// Added by an admission webhook: it is in the pod but not in the template.
    pub injected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Regular,
    /// An init container that keeps running.
    Sidecar,
    Init,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "RawSpec")]
pub struct PodSpec {
    /// Init containers first, each group in its written order.
    pub containers: Box<[Container]>,
    pub pod_level: Resources,
    pub overhead: Amounts,
    /// The volumes that mount a PersistentVolumeClaim: volume name to claim name.
    pub claims: Map<Text>,
    pub priority_class: Option<Text>,
    pub has_deadline: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "RawTemplate")]
pub struct Template {
    pub labels: Labels,
    pub spec: PodSpec,
}

impl Resources {
    /// The amounts for the resources that `written` does not name.
    fn added_to(&self, written: Option<&Self>) -> Self {
        let was_written =
            |name: &str| written.is_some_and(|own| own.requests.has(name) || own.limits.has(name));
        let added = |amounts: &Amounts| {
            amounts
                .iter()
                .filter(|(name, _)| !was_written(name))
                .cloned()
                .collect()
        };
        Self {
            requests: added(&self.requests),
            limits: added(&self.limits),
        }
    }
}

impl PodSpec {
    /// The containers whose usage the HPA controller counts.
    pub fn app_and_sidecars(&self) -> impl Iterator<Item = &Container> {
        self.containers
            .iter()
            .filter(|container| container.role != Role::Init)
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers
            .iter()
            .find(|container| container.name == name)
    }

    pub fn has_pod_level_resources(&self) -> bool {
        !self.pod_level.requests.is_empty() || !self.pod_level.limits.is_empty()
    }

    /// Whether no utilization metric could find a request missing or zero here.
    pub fn has_all_requests(&self) -> bool {
        let sized = |container: &Container| {
            ["cpu", "memory"]
                .iter()
                .all(|name| container.resources.requests.get(name) > Some(&Quantity::ZERO))
        };
        !self.has_pod_level_resources() && self.app_and_sidecars().all(sized)
    }

    /// The spec after the API server's defaulting: limits fill requests, then LimitRanges fill both.
    pub fn with_defaults(mut self, ranges: &[&LimitRange]) -> Self {
        for Container { resources, .. } in &mut self.containers {
            resources.requests.fill(&resources.limits);
            for range in ranges {
                resources.requests.fill(&range.defaults.requests);
                resources.limits.fill(&range.defaults.limits);
            }
        }
        self
    }

    /// The request of the pod as a whole, if anything in it names the resource.
    pub fn total_request(&self, resource: &str) -> Option<Quantity> {
        let from_containers = || self.peak(|resources| resources.requests.get(resource));
        let pod_level = |amounts: &Amounts| amounts.get(resource).copied();
        pod_level(&self.pod_level.requests)
            .or_else(from_containers)
            .or(pod_level(&self.pod_level.limits))
    }

    pub fn total_limit(&self, resource: &str) -> Option<Quantity> {
        self.pod_level
            .limits
            .get(resource)
            .copied()
            .or_else(|| self.peak(|resources| resources.limits.get(resource)))
    }

    /// The most that the containers hold at once: while running, or during one init container.
    fn peak<'a>(
        &'a self,
        amount: impl Fn(&'a Resources) -> Option<&'a Quantity>,
    ) -> Option<Quantity> {
        let (mut running, mut peak) = (Quantity::ZERO, None);
        for container in &self.containers {
            let Some(&own) = amount(&container.resources) else {
                continue;
            };
            peak = peak.max(Some(running + own));
            if container.role != Role::Init {
                running = running + own;
            }
        }
        peak
    }

    /// This template plus what admission added to `pod`, which was made from `made_from`. A new
    /// container is assumed to get the same requests as the old containers got.
    pub fn with_gains(&self, pod: &Self, made_from: &Self) -> Self {
        let mut containers = self.containers.to_vec();
        let mut added_requests = Amounts::default();
        for admitted in &pod.containers {
            let written = made_from.container(&admitted.name);
            let added = admitted
                .resources
                .added_to(written.map(|container| &container.resources));
            if written.is_some() {
                added_requests.fill(&added.requests);
            }
            match containers
                .iter_mut()
                .find(|container| container.name == admitted.name)
            {
                Some(Container { resources, .. }) => {
                    resources.requests.fill(&resources.limits);
                    resources.requests.fill(&added.requests);
                    resources.limits.fill(&added.limits);
                }
                None if written.is_none() => containers.push(Container {
                    injected: true,
                    ..admitted.clone()
                }),
                None => {}
            }
        }
        for Container {
            name, resources, ..
        } in &mut containers
        {
            if pod.container(name).is_none() {
                resources.requests.fill(&resources.limits);
                resources.requests.fill(&added_requests);
            }
        }
        Self {
            containers: containers.into(),
            ..self.clone()
        }
    }

    /// This pod, with the containers that `template` does not have marked as injected.
    pub fn marking_injected(mut self, template: &Self) -> Self {
        for container in &mut self.containers {
            container.injected = template.container(&container.name).is_none();
        }
        self
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawTemplate {
    metadata: TemplateMetadata,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMetadata {
    labels: Labels,
}

impl From<RawTemplate> for Template {
    fn from(template: RawTemplate) -> Self {
        Self {
            labels: template.metadata.labels,
            spec: template.spec,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawSpec {
    containers: List<RawContainer>,
    init_containers: List<RawContainer>,
    resources: Resources,
    overhead: Amounts,
    volumes: List<Volume>,
    priority_class_name: Option<Text>,
    active_deadline_seconds: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawContainer {
    name: Text,
    resources: Resources,
    restart_policy: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: Text,
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Text,
}

impl From<RawSpec> for PodSpec {
    fn from(spec: RawSpec) -> Self {
        let init_role = |raw: &RawContainer| {
            if raw.restart_policy == "Always" {
                Role::Sidecar
            } else {
                Role::Init
            }
        };
        let init = spec
            .init_containers
            .into_iter()
            .map(|raw| (init_role(&raw), raw));
        let containers = init.chain(spec.containers.into_iter().map(|raw| (Role::Regular, raw)));
        let claim =
            |volume: Volume| Some((volume.name, volume.persistent_volume_claim?.claim_name));
        Self {
            containers: containers
                .map(|(role, raw)| Container {
                    name: raw.name,
                    role,
                    resources: raw.resources,
                    injected: false,
                })
                .collect(),
            pod_level: spec.resources,
            overhead: spec.overhead,
            claims: spec.volumes.into_iter().filter_map(claim).collect(),
            priority_class: spec.priority_class_name.filter(|name| !name.is_empty()),
            has_deadline: spec.active_deadline_seconds.is_some(),
        }
    }
}
