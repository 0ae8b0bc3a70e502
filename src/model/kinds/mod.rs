//! The kinds that scaleguard knows. A new kind is one file here, and an entry in each list below.

mod api_service;
mod canary;
mod hpa;
mod hpa_metric;
mod hpa_status;
mod limit_range;
mod namespace;
mod persistent_volume_claim;
mod pod;
mod pod_disruption_budget;
mod pod_mutators;
mod resource_quota;
pub(super) mod scaled_object;
mod update_strategy;
mod vpa;
mod workload;

pub use api_service::{ApiService, MetricsApi};
pub use canary::Canary;
pub use hpa::{Hpa, ScalingRules};
pub use hpa_metric::{AdapterMetric, AdapterSource, Metric, MetricValue, ResourceMetric};
pub use hpa_status::HpaStatus;
pub use limit_range::{Bounds, LimitRange};
pub use namespace::Namespace;
pub use persistent_volume_claim::PersistentVolumeClaim;
pub use pod::{PROBE_ANNOTATION, Phase, Pod, StartFailure};
pub use pod_disruption_budget::{IntOrPercent, PodDisruptionBudget};
pub use pod_mutators::{AdmissionScope, MutatingAdmissionPolicy, MutatingWebhookConfiguration};
pub use resource_quota::ResourceQuota;
pub use scaled_object::{Pause, ScaledObject, Trigger, TriggerValue};
pub use update_strategy::{Hold, Replacement, UpdateStrategy};
pub use vpa::Vpa;
pub use workload::{CustomTarget, Doubt, Observed, Scale, TemplateSource, Workload};

use super::{Descriptor, Need, PodCreation, Revisions, descriptor::kinds, object::objects};

const JOB_LABELS: &[&str] = &[
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/job-name",
    "batch.kubernetes.io/controller-uid",
];

const STATEFUL_SET_LABELS: &[&str] = &[
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

kinds! {
    #[default]
    Hpa = Descriptor::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    ScaledObject = Descriptor::crd("keda.sh/v1alpha1", "ScaledObject", "scaledobjects"),
    Deployment = Descriptor {
        short_name: Some("deploy"),
        pods: Some(PodCreation {
            revisions: Some(Revisions::ReplicaSets { hash_label: "pod-template-hash" }),
            generated_labels: &["pod-template-hash"],
            ..PodCreation::SCALABLE
        }),
        ..Descriptor::new("apps/v1", "Deployment", "deployments")
    },
    StatefulSet = Descriptor {
        short_name: Some("sts"),
        pods: Some(PodCreation {
            revisions: Some(Revisions::ControllerRevisions),
            generated_labels: STATEFUL_SET_LABELS,
            ..PodCreation::SCALABLE
        }),
        ..Descriptor::new("apps/v1", "StatefulSet", "statefulsets")
    },
    ReplicaSet = Descriptor {
        short_name: Some("rs"),
        pods: Some(PodCreation::SCALABLE),
        ..Descriptor::new("apps/v1", "ReplicaSet", "replicasets")
    },
    ReplicationController = Descriptor {
        short_name: Some("rc"),
        pods: Some(PodCreation { has_plain_selector: true, ..PodCreation::SCALABLE }),
        ..Descriptor::new("v1", "ReplicationController", "replicationcontrollers")
    },
    DaemonSet = Descriptor {
        short_name: Some("ds"),
        pods: Some(PodCreation {
            revisions: Some(Revisions::ControllerRevisions),
            generated_labels: &["controller-revision-hash", "pod-template-generation"],
            ..PodCreation::NOT_SCALABLE
        }),
        ..Descriptor::new("apps/v1", "DaemonSet", "daemonsets")
    },
    Job = Descriptor {
        pods: Some(PodCreation { generated_labels: JOB_LABELS, ..PodCreation::NOT_SCALABLE }),
        ..Descriptor::new("batch/v1", "Job", "jobs")
    },
    CronJob = Descriptor {
        short_name: Some("cj"),
        pods: Some(PodCreation {
            template_path: &["spec", "jobTemplate", "spec", "template"],
            generated_labels: JOB_LABELS,
            ..PodCreation::NOT_SCALABLE
        }),
        ..Descriptor::new("batch/v1", "CronJob", "cronjobs")
    },
    Rollout = Descriptor {
        pods: Some(PodCreation {
            revisions: Some(Revisions::ReplicaSets { hash_label: "rollouts-pod-template-hash" }),
            generated_labels: &["rollouts-pod-template-hash"],
            ..PodCreation::SCALABLE
        }),
        ..Descriptor::crd("argoproj.io/v1alpha1", "Rollout", "rollouts")
    },
    CloneSet = Descriptor {
        pods: Some(PodCreation {
            revisions: Some(Revisions::ControllerRevisions),
            generated_labels: &["controller-revision-hash", "apps.kruise.io/cloneset-instance-id"],
            ..PodCreation::SCALABLE
        }),
        ..Descriptor::crd("apps.kruise.io/v1alpha1", "CloneSet", "clonesets")
    },
    KruiseStatefulSet = Descriptor {
        pods: Some(PodCreation {
            revisions: Some(Revisions::ControllerRevisions),
            generated_labels: STATEFUL_SET_LABELS,
            ..PodCreation::SCALABLE
        }),
        ..Descriptor::crd("apps.kruise.io/v1beta1", "StatefulSet", "statefulsets")
    },
    DeploymentConfig = Descriptor {
        short_name: Some("dc"),
        pods: Some(PodCreation {
            revisions: Some(Revisions::ReplicationControllers {
                owner_label: "openshift.io/deployment-config.name",
                pod_label: "deploymentconfig",
            }),
            generated_labels: &["deployment", "deploymentconfig"],
            default_replicas: 0,
            has_plain_selector: true,
            ..PodCreation::SCALABLE
        }),
        ..Descriptor::crd("apps.openshift.io/v1", "DeploymentConfig", "deploymentconfigs")
    },
    Pod = Descriptor { need: Need::OnDemand, ..Descriptor::new("v1", "Pod", "pods") },
    LimitRange = Descriptor::new("v1", "LimitRange", "limitranges"),
    ResourceQuota = Descriptor::optional("v1", "ResourceQuota", "resourcequotas"),
    PodDisruptionBudget =
        Descriptor::optional("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
    PersistentVolumeClaim =
        Descriptor::optional("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    Vpa = Descriptor::crd("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers"),
    Canary = Descriptor::crd("flagger.app/v1beta1", "Canary", "canaries"),
    Namespace = Descriptor { namespaced: false, ..Descriptor::new("v1", "Namespace", "namespaces") },
    ApiService = Descriptor {
        namespaced: false,
        ..Descriptor::optional("apiregistration.k8s.io/v1", "APIService", "apiservices")
    },
    MutatingWebhookConfiguration = Descriptor {
        namespaced: false,
        need: Need::ForReviews,
        ..Descriptor::new(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            "mutatingwebhookconfigurations",
        )
    },
    MutatingAdmissionPolicy = Descriptor {
        namespaced: false,
        need: Need::ForReviews,
        earlier_api_versions: &[
            "admissionregistration.k8s.io/v1beta1",
            "admissionregistration.k8s.io/v1alpha1",
        ],
        ..Descriptor::new(
            "admissionregistration.k8s.io/v1",
            "MutatingAdmissionPolicy",
            "mutatingadmissionpolicies",
        )
    },
    /// Any other kind that an HPA targets. Only its scale subresource is read.
    Custom = Descriptor { need: Need::OnDemand, ..Descriptor::new("autoscaling/v1", "Scale", "scale") },
}

// The kinds that have a type of their own, each with the name of its accessor on `Object`.
// All workload kinds share the type `Workload`, and all autoscalers the type `Hpa`.
objects! {
    Pod as pod,
    LimitRange as limit_range,
    ResourceQuota as resource_quota,
    PodDisruptionBudget as pod_disruption_budget,
    PersistentVolumeClaim as persistent_volume_claim,
    Vpa as vpa,
    Canary as canary,
    Namespace as namespace,
    ApiService as api_service,
    MutatingWebhookConfiguration as mutating_webhook_configuration,
    MutatingAdmissionPolicy as mutating_admission_policy,
}
