//! The built-in kinds that make pods, and custom targets as their scale subresource shows them.

use serde::Deserialize;

use super::{
    Condition, Key, Kind, Labels, List, Meta, PodSpec, Quantity, Resources, Selector, Template, Text, meta::Manifest,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub kind: Kind,
    pub meta: Meta,
    pub generation: i64,
    pub selector: Selector,
    pub template: Template,
    /// How many pods it wants: 1 for a kind without replicas, 0 when it is suspended or finished.
    pub replicas: i32,
    /// The count that its manifest sets, as opposed to the server's default or an HPA's choice.
    pub declared_replicas: Option<i32>,
    /// The storage of each claim that a StatefulSet makes for every replica.
    pub claims_per_replica: List<Quantity>,
    /// It is at its first revision and shows no sign of ever having had an available pod.
    pub in_first_rollout: bool,
    /// Why its controller cannot create pods.
    pub create_failure: Option<Box<str>>,
    /// Its pods after admission, where a probe or live pods have shown them.
    pub observed: Option<Box<PodSpec>>,
    /// `observed` rests on pods of an older revision, whose sidecars may have been put right since.
    pub observed_is_dated: bool,
}

impl Workload {
    pub fn key(&self) -> Key {
        Key::new(self.kind, &self.meta.name)
    }

    /// Whether `selector` matches the pods that this workload makes.
    pub fn is_selected_by(&self, selector: &Selector) -> bool {
        let generated: &[&str] = match self.kind {
            Kind::Deployment => &["pod-template-hash"],
            Kind::StatefulSet => &["controller-revision-hash", "statefulset.kubernetes.io/pod-name"],
            Kind::DaemonSet => &["controller-revision-hash", "pod-template-generation"],
            Kind::Job | Kind::CronJob => {
                &["job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid"]
            }
            _ => &[],
        };
        selector.matches_with(&self.template.labels, generated)
    }

    /// A Deployment's ReplicaSet or a CronJob's Job: the owner stands for it.
    pub fn is_stood_for_by_owner(&self) -> bool {
        let owner = self.meta.owner.as_ref().map(|owner| owner.key().kind);
        matches!((self.kind, owner), (Kind::ReplicaSet, Some(Kind::Deployment)) | (Kind::Job, Some(Kind::CronJob)))
    }

    /// A ReplicaSet that some controller made as one revision, even if it has since been orphaned.
    pub fn is_revision(&self) -> bool {
        self.kind == Kind::ReplicaSet && (self.meta.owner.is_some() || self.template.labels.has("pod-template-hash"))
    }

    pub(super) fn new<S: Default + Into<Selector>>(kind: Kind, manifest: Manifest<Spec<S>, Status>) -> Self {
        let Manifest { metadata, spec, status } = manifest;
        let mut template = spec.job_template.map_or(spec.template, |job| job.spec.template);
        if !spec.volume_claim_templates.is_empty() {
            let per_replica = |name: &Text| spec.volume_claim_templates.iter().any(|claim| claim.metadata.name == name);
            template.spec.claims =
                template.spec.claims.iter().filter(|(name, _)| !per_replica(name)).cloned().collect();
        }
        // Removed API versions, and ReplicationControllers, default the selector to the template's labels.
        let selector = Some(spec.selector.into()).filter(|selector: &Selector| !selector.is_empty());
        let condition = |kind| status.conditions.iter().find(|condition| condition.is(kind, true));
        let idle = spec.suspend || condition("Complete").or(condition("Failed")).is_some();
        // Pausing a Deployment overwrites the sign that it has served, and one with no deadline never has it.
        let progress = status.conditions.iter().find(|condition| condition.kind == "Progressing");
        let may_have_served = progress.map_or(kind == Kind::Deployment && !status.conditions.is_empty(), |state| {
            matches!(state.reason.as_str(), "NewReplicaSetAvailable" | "DeploymentPaused")
        });
        let first_revision = metadata.annotations.revision.as_ref().is_none_or(|revision| revision == "1");
        Self {
            kind,
            meta: metadata.shrink(),
            generation: metadata.generation,
            selector: selector.unwrap_or_else(|| template.labels.clone().into()),
            template,
            replicas: if idle { 0 } else { spec.replicas.or(spec.parallelism).unwrap_or(1) },
            declared_replicas: metadata.declared_replicas(spec.replicas),
            claims_per_replica: spec.volume_claim_templates.iter().map(ClaimTemplate::storage).collect(),
            in_first_rollout: first_revision && !may_have_served && status.ready_replicas == 0,
            create_failure: condition("ReplicaFailure").map(|state| state.message.as_str().into()),
            observed: None,
            observed_is_dated: false,
        }
    }
}

/// The fields of any workload's spec. `S` is the shape of its selector.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec<S: Default = Selector> {
    replicas: Option<i32>,
    parallelism: Option<i32>,
    suspend: bool,
    selector: S,
    template: Template,
    job_template: Option<JobTemplate>,
    volume_claim_templates: List<ClaimTemplate>,
}

pub(super) type ReplicationControllerSpec = Spec<Labels>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: JobSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobSpec {
    template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimTemplate {
    metadata: Named,
    spec: ClaimTemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimTemplateSpec {
    resources: Resources,
}

impl ClaimTemplate {
    fn storage(&self) -> Quantity {
        self.spec.resources.requests.get("storage").copied().unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    ready_replicas: i32,
    conditions: List<Condition>,
}

/// An HPA's target of a kind that is not built in.
#[derive(Clone, Debug, PartialEq)]
pub struct CustomTarget {
    pub key: Key,
    pub meta: Meta,
    pub scale: Scale,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scale {
    /// The selector is absent until the target's controller publishes one, which some never do.
    Served { selector: Option<Selector>, replicas: i32 },
    /// The kind exists and has no scale subresource.
    NotServed,
    /// The cluster has no such kind. `near` is one in the same group with a similar name.
    NoSuchKind { near: Option<Text> },
}
