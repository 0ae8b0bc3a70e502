//! Pods: whose they are, and why they do not start.

use serde::Deserialize;

use crate::model::{Condition, Key, Kind, Labels, List, Meta, PodSpec, RawObject, Revisions, Text};

/// Marks the dry-run pods that scaleguard creates to see what admission makes of a template.
pub const PROBE_ANNOTATION: &str = "scaleguard/probe";

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub meta: Meta,
    pub labels: Labels,
    pub spec: PodSpec,
    /// An RFC 3339 time in UTC, so it sorts as text.
    pub created: Text,
    pub phase: Phase,
    pub start_failure: Option<Box<StartFailure>>,
    /// When it last stopped being Ready, if it is not.
    pub unready_since: Option<Text>,
    pub is_probe: bool,
    /// LimitRanger's note of what it set: `…: cpu, memory request for container app; cpu limit for…`.
    pub defaulted: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Succeeded,
    Failed,
    #[serde(other)]
    Running,
}

/// Why a pod does not start, in the words of the scheduler or the kubelet.
#[derive(Clone, Debug, PartialEq)]
pub struct StartFailure {
    pub reason: Text,
    pub message: String,
    /// What to do, where `audit` has found the cause.
    pub fix: Option<String>,
    pub yaml: Option<String>,
}

impl Pod {
    pub fn key(&self) -> Key {
        Key::new(Kind::Pod, &self.meta.name)
    }

    /// The workload that made the pod, looking through the revision that owns it.
    pub fn workload(&self) -> Option<Key> {
        let owner = self.meta.owner.as_ref()?.key();
        let name_as = |kind: Kind| match kind.revisions()? {
            Revisions::ReplicaSets { hash_label } => {
                let hash = self.labels.get(hash_label)?;
                owner.name().strip_suffix(hash.as_str())?.strip_suffix('-')
            }
            Revisions::ReplicationControllers { pod_label, .. } => {
                Some(self.labels.get(pod_label)?.as_str())
            }
            Revisions::ControllerRevisions => None,
        };
        let workload = Kind::workloads()
            .filter(|kind| kind.owned_workload() == Some(owner.kind))
            .find_map(|kind| Some(Key::new(kind, name_as(kind)?)));
        workload.or(Some(owner))
    }

    /// Whether this names the ReplicaSet or ControllerRevision that the pod was made from.
    pub fn is_of_revision(&self, revision: &str) -> bool {
        // A StatefulSet labels its pods with the revision's name, a DaemonSet with its last part.
        match self.labels.get("controller-revision-hash") {
            Some(hash) => revision.ends_with(hash.as_str()),
            None => self
                .meta
                .owner
                .as_ref()
                .is_some_and(|owner| owner.name == revision),
        }
    }

    /// The spec without what LimitRanges gave it. The next pod gets that only if they still exist.
    ///
    /// What the template has `written` always stays. LimitRanger's note may have been copied into
    /// the template from another pod, and then it is wrong.
    pub fn without_limit_range_defaults(&self, written: &PodSpec) -> PodSpec {
        let mut spec = self.spec.clone();
        let Some((_, notes)) = self
            .defaulted
            .as_deref()
            .and_then(|note| note.split_once(": "))
        else {
            return spec;
        };
        // Each note reads like `cpu, memory request for init container setup`.
        for (what, holder) in notes
            .split("; ")
            .filter_map(|note| note.split_once(" for "))
        {
            let (resources, side) = what.rsplit_once(' ').unwrap_or_default();
            let (_, name) = holder.rsplit_once(' ').unwrap_or_default();
            let Some(container) = spec
                .containers
                .iter_mut()
                .find(|container| container.name == name)
            else {
                continue;
            };
            let written = written
                .container(name)
                .map(|container| &container.resources);
            let (amounts, written) = match side {
                "request" => (
                    &mut container.resources.requests,
                    written.map(|it| &it.requests),
                ),
                _ => (
                    &mut container.resources.limits,
                    written.map(|it| &it.limits),
                ),
            };
            let is_default = |resource: &Text| {
                resources.split(", ").any(|noted| noted == resource)
                    && !written.is_some_and(|written| written.has(resource))
            };
            *amounts = amounts
                .iter()
                .filter(|(resource, _)| !is_default(resource))
                .cloned()
                .collect();
        }
        spec
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// The pod that is most like a workload's next one: the newest live pod, or else the newest.
    pub fn newest<'a>(pods: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        pods.max_by_key(|pod| (pod.is_live(), &pod.created))
    }

    pub fn is_ready(&self) -> bool {
        self.phase == Phase::Running && self.unready_since.is_none()
    }

    /// Neither finished nor terminating.
    pub fn is_live(&self) -> bool {
        !self.is_finished() && !self.meta.deleting
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    phase: Phase,
    conditions: List<Condition>,
    init_container_statuses: List<ContainerStatus>,
    container_statuses: List<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<Condition>,
}

impl Status {
    fn start_failure(&self) -> Option<StartFailure> {
        let containers = self
            .init_container_statuses
            .iter()
            .chain(self.container_statuses.iter());
        let mut waiting = containers.filter_map(|container| container.state.waiting.as_ref());
        let failing = waiting.find(|state| {
            !matches!(
                state.reason.as_str(),
                "" | "ContainerCreating" | "PodInitializing"
            )
        });
        let cause = failing.or(self
            .conditions
            .iter()
            .find(|condition| condition.is("PodScheduled", false)))?;
        Some(StartFailure {
            reason: cause.reason.clone(),
            message: cause.message.to_string(),
            fix: None,
            yaml: None,
        })
    }
}

impl From<RawObject<PodSpec, Status>> for Pod {
    fn from(
        RawObject {
            metadata,
            spec,
            status,
            ..
        }: RawObject<PodSpec, Status>,
    ) -> Self {
        Self {
            meta: metadata.to_meta(),
            labels: metadata.labels,
            spec,
            created: metadata.creation_timestamp.unwrap_or_default(),
            phase: status.phase,
            start_failure: status.start_failure().map(Box::new),
            unready_since: status
                .conditions
                .iter()
                .find(|state| state.is("Ready", false))
                .map(|state| state.since.clone().unwrap_or_default()),
            is_probe: metadata.annotations.probe.is_some(),
            defaulted: metadata.annotations.limit_ranger,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::model::{Kind, examples::Example};

    #[test]
    fn a_request_is_a_limit_range_default_only_if_the_template_does_not_have_it() {
        let note = "LimitRanger plugin set: cpu request for container app";
        let pod = Example::with_requests(Kind::Pod)
            .metadata(json!({"annotations": {"kubernetes.io/limit-ranger": note}}))
            .object();
        let keeps_request = |template: Example| {
            let template = template.object();
            let spec = pod
                .pod()
                .unwrap()
                .without_limit_range_defaults(template.pod_spec().unwrap());
            spec.containers[0].resources.requests.has("cpu")
        };
        assert!(keeps_request(Example::with_requests(Kind::Deployment)));
        assert!(!keeps_request(Example::without_requests(Kind::Deployment)));
    }
}
