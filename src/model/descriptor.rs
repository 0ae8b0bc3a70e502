//! What scaleguard knows about a kind: where it is served, and how it creates pods.

use super::Kind;

pub struct Descriptor {
    pub api_version: &'static str,
    /// The API versions to try, in order, where `api_version` does not serve the kind.
    pub earlier_api_versions: &'static [&'static str],
    pub name: &'static str,
    pub resource: &'static str,
    /// kubectl's short name. People write it in `scaleTargetRef`, where it does not work.
    pub short_name: Option<&'static str>,
    pub namespaced: bool,
    /// Another project defines the kind, so a cluster may not have it. The API server gives its
    /// objects no defaults, and takes no strategic merge patch for them.
    pub is_crd: bool,
    pub need: Need,
    /// Present for a workload.
    pub pods: Option<PodCreation>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// Watched. Verdicts would be wrong without it.
    Required,
    /// Watched. If it cannot be listed, scaleguard goes on without it.
    Optional,
    /// Like `Optional`, but no rule reads it, so only the webhook watches it.
    ForReviews,
    /// Not watched. Objects are read when a verdict needs them.
    OnDemand,
}

/// How a workload kind creates its pods.
pub struct PodCreation {
    /// It has a scale subresource.
    pub scalable: bool,
    /// The count when `spec.replicas` is absent.
    pub default_replicas: i32,
    pub template_path: &'static [&'static str],
    /// The labels that its controller adds to those of the template.
    pub generated_labels: &'static [&'static str],
    pub revisions: Option<Revisions>,
    /// `spec.selector` is a plain map of labels.
    pub has_plain_selector: bool,
}

/// Where a workload keeps its earlier pod templates.
#[derive(Clone, Copy, PartialEq)]
pub enum Revisions {
    /// Each is named after the workload and the value of this label.
    ReplicaSets {
        hash_label: &'static str,
    },
    /// They have the workload's name in `owner_label`, and their pods have it in `pod_label`.
    ReplicationControllers {
        owner_label: &'static str,
        pod_label: &'static str,
    },
    ControllerRevisions,
}

impl Descriptor {
    pub(super) const fn new(
        api_version: &'static str,
        name: &'static str,
        resource: &'static str,
    ) -> Self {
        Self {
            api_version,
            earlier_api_versions: &[],
            name,
            resource,
            short_name: None,
            namespaced: true,
            is_crd: false,
            need: Need::Required,
            pods: None,
        }
    }

    pub(super) const fn optional(
        api_version: &'static str,
        name: &'static str,
        resource: &'static str,
    ) -> Self {
        Self {
            need: Need::Optional,
            ..Self::new(api_version, name, resource)
        }
    }

    pub(super) const fn crd(
        api_version: &'static str,
        name: &'static str,
        resource: &'static str,
    ) -> Self {
        Self {
            is_crd: true,
            ..Self::optional(api_version, name, resource)
        }
    }
}

impl PodCreation {
    pub(super) const SCALABLE: Self = Self {
        scalable: true,
        default_replicas: 1,
        template_path: &["spec", "template"],
        generated_labels: &[],
        revisions: None,
        has_plain_selector: false,
    };
    pub(super) const NOT_SCALABLE: Self = Self {
        scalable: false,
        ..Self::SCALABLE
    };
}

/// Defines the enum `Kind` from a list of `Variant = descriptor`.
macro_rules! kinds {
    ($($(#[$attribute:meta])* $kind:ident = $descriptor:expr,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($(#[$attribute])* $kind,)*
        }

        impl Kind {
            pub(super) const VARIANTS: &[Self] = &[$(Self::$kind,)*];

            pub fn descriptor(self) -> &'static Descriptor {
                static DESCRIPTORS: &[Descriptor] = &[$($descriptor,)*];
                &DESCRIPTORS[self as usize]
            }
        }
    };
}
pub(super) use kinds;

impl Kind {
    /// Every kind that can be listed.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS
            .iter()
            .copied()
            .filter(|kind| *kind != Self::Custom)
    }

    /// The kinds that the rules read from a cache.
    pub fn watched() -> impl Iterator<Item = Self> {
        Self::all().filter(|kind| matches!(kind.descriptor().need, Need::Required | Need::Optional))
    }

    pub fn watched_for_reviews() -> impl Iterator<Item = Self> {
        Self::all().filter(|kind| kind.descriptor().need == Need::ForReviews)
    }

    pub fn workloads() -> impl Iterator<Item = Self> + Clone {
        Self::all().filter(|kind| kind.is_workload())
    }

    /// The kind that rules know by this name, in this API group or in one that once served it.
    pub fn find(group: &str, name: &str) -> Option<Self> {
        let is_named =
            |kind: &Self| kind.name() == name && (kind.group() == group || group == "extensions");
        Self::all().find(|kind| is_named(kind) && kind.descriptor().need != Need::ForReviews)
    }

    pub fn name(self) -> &'static str {
        self.descriptor().name
    }

    /// Its name, made different from that of a built-in kind.
    pub fn unique_name(self) -> &'static str {
        match self {
            Self::KruiseStatefulSet => "StatefulSet.apps.kruise.io",
            _ => self.name(),
        }
    }

    pub fn api_version(self) -> &'static str {
        self.descriptor().api_version
    }

    /// Every API version that may serve the kind, the preferred one first.
    pub fn api_versions(self) -> impl Iterator<Item = &'static str> + Clone {
        let earlier = self.descriptor().earlier_api_versions.iter().copied();
        std::iter::once(self.api_version()).chain(earlier)
    }

    /// Whether a supported cluster may serve the kind in no version.
    pub fn may_be_absent(self) -> bool {
        let descriptor = self.descriptor();
        descriptor.is_crd || !descriptor.earlier_api_versions.is_empty()
    }

    pub fn resource(self) -> &'static str {
        self.descriptor().resource
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    pub fn is_namespaced(self) -> bool {
        self.descriptor().namespaced
    }

    pub fn is_crd(self) -> bool {
        self.descriptor().is_crd
    }

    /// Whether its objects are read as an `Hpa`.
    pub fn is_autoscaler(self) -> bool {
        matches!(self, Self::Hpa | Self::ScaledObject)
    }

    pub fn is_workload(self) -> bool {
        self.pods().is_some()
    }

    pub fn is_scalable(self) -> bool {
        self.pods().is_some_and(|pods| pods.scalable)
    }

    pub fn default_replicas(self) -> i32 {
        self.pods().map_or(1, |pods| pods.default_replicas)
    }

    /// The fields that lead from an object to its pod template. Empty for a pod.
    pub fn template_path(self) -> &'static [&'static str] {
        self.pods().map_or(&[], |pods| pods.template_path)
    }

    pub fn generated_labels(self) -> &'static [&'static str] {
        self.pods().map_or(&[], |pods| pods.generated_labels)
    }

    pub fn revisions(self) -> Option<Revisions> {
        self.pods()?.revisions
    }

    /// The workload kind through which this one makes its pods.
    pub fn owned_workload(self) -> Option<Self> {
        match self.revisions() {
            Some(Revisions::ReplicaSets { .. }) => Some(Self::ReplicaSet),
            Some(Revisions::ReplicationControllers { .. }) => Some(Self::ReplicationController),
            _ => (self == Self::CronJob).then_some(Self::Job),
        }
    }

    pub(super) fn has_plain_selector(self) -> bool {
        self.pods().is_some_and(|pods| pods.has_plain_selector)
    }

    fn pods(self) -> Option<&'static PodCreation> {
        self.descriptor().pods.as_ref()
    }
}

/// The group as Kubernetes reads it: without a slash, the text is a version of the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KindSet(u32);

const _: () = assert!(Kind::VARIANTS.len() <= 32);

impl KindSet {
    pub fn has(self, kind: Kind) -> bool {
        self.0 & (1 << kind as u32) != 0
    }

    pub fn insert(&mut self, kind: Kind) {
        self.0 |= 1 << kind as u32;
    }

    pub fn remove(&mut self, kind: Kind) {
        self.0 &= !(1 << kind as u32);
    }
}

impl FromIterator<Kind> for KindSet {
    fn from_iter<I: IntoIterator<Item = Kind>>(kinds: I) -> Self {
        Self(
            kinds
                .into_iter()
                .fold(0, |bits, kind| bits | (1 << kind as u32)),
        )
    }
}
