//! The kinds that make pods, and custom targets as their scale subresource shows them.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::update_strategy::RawStrategy;
use crate::model::{
    Condition, Key, Kind, Labels, List, Meta, PodSpec, Quantity, RawObject, Reference, Resources,
    Selector, Template, Text, UpdateStrategy, unix_seconds,
};

/// By this many seconds a new workload has had its first status, and may have begun to serve.
const ESTABLISHED_AFTER: i64 = 30;

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub kind: Kind,
    pub meta: Meta,

    /// In seconds since 1970, or 0 if it is not stored.
    pub created: i64,
    pub selector: Selector,
    /// It is a blue-green Rollout, whose scale subresource selects only its active ReplicaSet.
    pub selects_one_revision: bool,
    /// Empty with a `template_source`.
    pub template: Template,
    pub template_source: Option<Box<TemplateSource>>,
    /// How many pods it wants: 1 for a kind without replicas, 0 when it is suspended or finished.
    pub replicas: i32,
    /// How many pods it has.
    pub current_replicas: i32,
    /// The count that its manifest sets, as opposed to the server's default or an HPA's choice.
    pub declared_replicas: Option<i32>,
    /// The storage class and size of each claim that a StatefulSet makes for every replica.
    pub claims_per_replica: List<(Text, Quantity)>,
    pub strategy: UpdateStrategy,
    /// It has pods, and none is of its current template.
    pub awaits_rollout: bool,
    /// Its controller has acted on its spec, and has no pod left to replace or remove. False where
    /// the status does not show that.
    pub is_settled: bool,
    /// It is at its first revision and shows no sign of ever having had an available pod.
    pub in_first_rollout: bool,
    /// Why its controller cannot create pods.
    pub create_failure: Option<Box<str>>,
    /// Set by a review, from a probe or from running pods. Rules use it in place of the template.
    pub observed: Option<Box<Observed>>,
}

/// A Rollout's `workloadRef`: the workload whose template it uses, and whose selector if it has none.
#[derive(Clone, Debug, PartialEq)]
pub struct TemplateSource {
    pub key: Key,
    /// The Rollout's controller takes that workload to 0 replicas.
    pub is_scaled_down: bool,
}

/// A workload's pods after admission, as a probe or live pods have shown them.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed {
    pub spec: PodSpec,
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    /// It is based on pods of an older revision, and the injector may have been fixed since.
    FromOlderRevision,
    /// It is based on a probe, and the live pods were given a request that the probe was not.
    ProbeDiffersFromPods,
}

impl Workload {
    pub fn key(&self) -> Key {
        Key::new(self.kind, &self.meta.name)
    }

    /// Whether `selector` matches the pods that this workload makes.
    pub fn is_selected_by(&self, selector: &Selector) -> bool {
        selector.matches_with(&self.template.labels, |key| self.generated_label(key))
    }

    /// The value of a label that the controller adds to the template's.
    fn generated_label(&self, key: &str) -> Option<&Text> {
        static UNKNOWN: Text = Text::const_new("?");
        if !self.kind.generated_labels().contains(&key) {
            None
        } else if self.kind == Kind::Job && key.ends_with("job-name") {
            Some(&self.meta.name)
        } else {
            Some(&UNKNOWN)
        }
    }

    /// Whether it has existed for a while, unlike one that somebody creates as a test.
    pub fn is_established(&self, now: Timestamp) -> bool {
        now.as_second() - self.created > ESTABLISHED_AFTER
    }

    /// A workload's revision or a CronJob's Job: the rules look at the owner instead.
    pub fn is_judged_through_owner(&self) -> bool {
        let Some(owner) = self.meta.owner.as_ref().map(|owner| owner.key().kind) else {
            return false;
        };
        owner.owned_workload() == Some(self.kind)
    }

    /// A ReplicaSet that some controller made as one revision, even if it has since been orphaned.
    pub fn is_revision(&self) -> bool {
        self.kind == Kind::ReplicaSet
            && (self.meta.owner.is_some() || self.template.labels.has("pod-template-hash"))
    }

    pub(super) fn read<'de, D: Deserializer<'de>>(kind: Kind, input: D) -> Result<Self, D::Error> {
        if kind.has_plain_selector() {
            Ok(Self::new::<Labels>(kind, RawObject::deserialize(input)?))
        } else {
            Ok(Self::new::<Selector>(kind, RawObject::deserialize(input)?))
        }
    }

    fn new<S: Default + Into<Selector>>(kind: Kind, manifest: RawObject<Spec<S>, Status>) -> Self {
        let RawObject {
            metadata,
            spec,
            status,
            ..
        } = manifest;
        let mut template = spec
            .job_template
            .map_or(spec.template.unwrap_or_default(), |job| job.spec.template);
        remove_claims_per_replica(&mut template, &spec.volume_claim_templates);
        // Removed API versions, and ReplicationControllers, default the selector to the template's labels.
        let mut selector: Selector = spec.selector.unwrap_or_default().into();
        if selector.is_empty() {
            selector = template.labels.clone().into();
        }
        let selects_one_revision = spec.strategy.blue_green.is_some() && !selector.is_empty();
        if selects_one_revision {
            selector = selector.requiring(kind.generated_labels());
        }
        let condition = |kind| {
            status
                .conditions
                .iter()
                .find(|condition| condition.is(kind, true))
        };
        let idle = spec.suspend || condition("Complete").or(condition("Failed")).is_some();
        let replicas = if idle {
            0
        } else {
            spec.replicas
                .or(spec.parallelism)
                .unwrap_or(kind.default_replicas())
        };
        let strategy = spec.update_strategy.as_ref().unwrap_or(&spec.strategy);
        let created = unix_seconds(metadata.creation_timestamp.as_ref()).unwrap_or_default();
        let has_revisions = kind.revisions().is_some();
        let first_revision = metadata
            .annotations
            .revision
            .as_ref()
            .is_none_or(|revision| revision == "1");
        Self {
            kind,
            meta: metadata.to_meta(),
            created,
            selector,
            selects_one_revision,
            template,
            template_source: spec.workload_ref.map(|source| Box::new(source.into())),
            replicas,
            current_replicas: status.replicas,
            declared_replicas: metadata.declared_replicas(spec.replicas),
            claims_per_replica: spec
                .volume_claim_templates
                .iter()
                .map(ClaimTemplate::storage)
                .collect(),
            strategy: UpdateStrategy::new(kind, replicas, spec.paused == Some(true), strategy),
            awaits_rollout: has_revisions && status.replicas > 0 && status.updated_replicas == 0,
            is_settled: status.is_settled(kind, metadata.generation, replicas),
            in_first_rollout: first_revision && !status.may_have_served(kind, created),
            create_failure: condition("ReplicaFailure").map(|state| state.message.as_str().into()),
            observed: None,
        }
    }
}

/// A StatefulSet's claim template replaces the pod's volume of the same name.
fn remove_claims_per_replica(template: &mut Template, claim_templates: &[ClaimTemplate]) {
    let is_shared = |volume: &Text| {
        claim_templates
            .iter()
            .all(|claim| claim.metadata.name != volume)
    };
    let claims = &mut template.spec.claims;
    *claims = claims
        .iter()
        .filter(|(volume, _)| is_shared(volume))
        .cloned()
        .collect();
}

/// The fields of any workload's spec. `S` is the shape of its selector.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec<S: Default = Selector> {
    replicas: Option<i32>,
    parallelism: Option<i32>,
    suspend: bool,
    selector: Option<S>,
    template: Option<Template>,
    workload_ref: Option<WorkloadRef>,
    job_template: Option<JobTemplate>,
    volume_claim_templates: List<ClaimTemplate>,
    paused: Option<bool>,
    strategy: RawStrategy,
    update_strategy: Option<RawStrategy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadRef {
    api_version: Text,
    kind: Text,
    name: Text,
    scale_down: Text,
}

impl From<WorkloadRef> for TemplateSource {
    fn from(written: WorkloadRef) -> Self {
        let WorkloadRef {
            api_version,
            kind,
            name,
            scale_down,
        } = written;
        Self {
            key: Reference {
                api_version,
                kind,
                name,
            }
            .intended(),
            is_scaled_down: matches!(scale_down.as_str(), "onsuccess" | "progressively"),
        }
    }
}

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
#[serde(default, rename_all = "camelCase")]
struct ClaimTemplateSpec {
    storage_class_name: Text,
    resources: Resources,
}

impl ClaimTemplate {
    fn storage(&self) -> (Text, Quantity) {
        let size = self
            .spec
            .resources
            .requests
            .get("storage")
            .copied()
            .unwrap_or_default();
        (self.spec.storage_class_name.clone(), size)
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
    replicas: i32,
    updated_replicas: i32,
    ready_replicas: i32,
    conditions: List<Condition>,
    observed_generation: Option<Generation>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Generation {
    Number(i64),
    /// A Rollout has text here.
    Other(IgnoredAny),
}

impl Status {
    fn is_settled(&self, kind: Kind, generation: i64, replicas: i32) -> bool {
        let is_current = matches!(self.observed_generation, Some(Generation::Number(seen)) if seen == generation);
        let has_old_pods = kind.revisions().is_some() && self.updated_replicas < self.replicas;
        kind.is_scalable() && is_current && !has_old_pods && self.replicas <= replicas
    }

    fn may_have_served(&self, kind: Kind, created: i64) -> bool {
        let condition = |kind| {
            self.conditions
                .iter()
                .find(|condition| condition.kind == kind)
        };
        // A finished rollout sets the reason NewReplicaSetAvailable. A pause replaces that reason, and
        // a Deployment with no progress deadline has no Progressing condition, so both may have finished.
        let may_have_finished = condition("Progressing").map_or(
            kind == Kind::Deployment && !self.conditions.is_empty(),
            |state| {
                matches!(
                    state.reason.as_str(),
                    "NewReplicaSetAvailable" | "DeploymentPaused"
                )
            },
        );
        // A rollout that one replica holds up never finishes, though the others serve.
        let last_available = || unix_seconds(condition("Available")?.since.as_ref());
        self.ready_replicas > 0
            || may_have_finished
            || last_available() > Some(created + ESTABLISHED_AFTER)
    }
}

/// An HPA's target of a kind that has no descriptor.
#[derive(Clone, Debug, PartialEq)]
pub struct CustomTarget {
    pub key: Key,
    pub meta: Meta,
    pub scale: Scale,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scale {
    /// The selector is absent until the target's controller publishes one, which some never do.
    Served {
        selector: Option<Selector>,
        replicas: i32,
    },
    /// The kind exists and has no scale subresource.
    NotServed,
    /// The cluster has no such kind. `near` is one in the same group with a similar name.
    NoSuchKind { near: Option<Text> },
}
