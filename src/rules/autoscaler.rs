//! One HPA with everything that the rules share: its target and the pods that it counts.

use std::{borrow::Cow, collections::BTreeSet};

use serde_json::{Value, json};

use super::{Edit, Finding, Lookup, Origin, Rule, View, keda, kubectl, quoted};
use crate::model::{
    Hpa, Key, Kind, Object, Pod, PodMetrics, PodSpec, Scale, Selector, TemplateSource, Workload,
};

/// When more HPAs than this count the target's pods, none of them can scale, and to judge every
/// workload once for each of them would take quadratic time. Each is then judged on its own target
/// alone, and `overlapping-hpas` says so.
pub(super) const MAX_OVERLAPPING_HPAS: usize = 10;

pub struct Autoscaler<'a> {
    pub view: &'a View<'a>,
    pub hpa: &'a Hpa,
    pub target: Lookup<'a>,
    /// The target's template, if it has one, then other workloads' templates, then live pods.
    pub counted: Vec<CountedPods<'a>>,
    /// `counted` leaves out other workloads. See [`MAX_OVERLAPPING_HPAS`].
    pub(super) skips_other_workloads: bool,
    /// The position of [`Self::target_pods`] in `counted`.
    target_pods: Option<usize>,
}

/// A pod that the HPA counts, or a workload whose pods it will count.
pub struct CountedPods<'a> {
    pub object: &'a Object,
    /// The spec as it is, or will be, after admission.
    pub spec: Cow<'a, PodSpec>,
    /// The workload itself, or the one whose template made the pod. `None` for a bare pod.
    pub workload: Option<Key>,
    /// It is the target or one of the target's pods.
    pub of_target: bool,
}

impl<'a> Autoscaler<'a> {
    pub fn new(view: &'a View<'a>, hpa: &'a Hpa) -> Self {
        let mut autoscaler = Self {
            view,
            hpa,
            target: view.get(&hpa.target),
            counted: Vec::new(),
            skips_other_workloads: false,
            target_pods: None,
        };
        let (Some(target), Some(selector)) = (autoscaler.target.found(), autoscaler.selector())
        else {
            return autoscaler;
        };
        autoscaler.skips_other_workloads = autoscaler.has_too_many_overlaps(target, selector);
        let mut selected: Vec<_> = if autoscaler.skips_other_workloads {
            view.pods_of(hpa.target.clone()).collect()
        } else {
            view.selected_by(selector)
                .filter(|object| autoscaler.adds_pods(object))
                .collect()
        };
        // A rule reports the first of a workload's pods, so those that are terminating come last.
        selected.sort_by_key(|object| object.pod().map(|pod| pod.meta.deleting));
        if selects_one_revision(view, hpa) {
            selected.retain(|object| {
                object.pod().and_then(Pod::workload).as_ref() == Some(&hpa.target)
            });
        }
        let template = view
            .template_of(target)
            .and_then(|object| autoscaler.counted_pods(object));
        let template = template.map(|template| CountedPods {
            of_target: true,
            ..template
        });
        let others = selected
            .into_iter()
            .filter_map(|object| autoscaler.counted_pods(object));
        autoscaler.counted = template.into_iter().chain(others).collect();
        autoscaler.target_pods = autoscaler.find_target_pods();
        autoscaler
    }

    fn has_too_many_overlaps(&self, target: &Object, selector: &Selector) -> bool {
        let mut workloads = self.view.selected_by(selector).filter_map(Object::workload);
        let mut hpas = self
            .view
            .hpas_counting(target)
            .filter(|hpa| self.competes_with(hpa));
        self.workload().is_some_and(|target| target.replicas > 0)
            && workloads.nth(MAX_OVERLAPPING_HPAS).is_some()
            && hpas.nth(MAX_OVERLAPPING_HPAS).is_some()
    }

    /// An HPA whose reference the controller cannot follow blocks no other HPA today, and is refused
    /// when its repair would make it overlap. In files, two such HPAs will be corrected together.
    pub(super) fn competes_with(&self, other: &Hpa) -> bool {
        other.reference.resolves()
            || (self.view.origin == Origin::Files && !self.hpa.reference.resolves())
    }

    /// Whether a selected object is a pod, or another workload that makes pods.
    fn adds_pods(&self, object: &Object) -> bool {
        object.workload().is_none_or(|other| {
            other.replicas > 0
                && other.key() != self.hpa.target
                && !self.is_own_revision(other)
                && !self.will_scale_down(&other.key())
        })
    }

    fn template_source(&self) -> Option<&'a TemplateSource> {
        self.workload()?.template_source.as_deref()
    }

    /// The Rollout whose `workloadRef` names the target.
    pub(super) fn rollout_using_target(&self) -> Option<&'a Workload> {
        let mut rollouts = self.view.using_template_of(self.hpa.target.clone());
        rollouts.next()?.workload()
    }

    /// Whether the target is a Rollout that takes over from this workload. In a running cluster
    /// the pods that are left count all the same.
    pub(super) fn will_scale_down(&self, workload: &Key) -> bool {
        let source = self.template_source();
        self.view.origin != Origin::Cluster
            && source.is_some_and(|it| it.is_scaled_down && it.key == *workload)
    }

    fn find_target_pods(&self) -> Option<usize> {
        let first = self.counted.first()?;
        if first.of_target && !first.is_pod() {
            return Some(0);
        }
        let own = self
            .counted
            .iter()
            .enumerate()
            .filter(|(_, pods)| pods.of_target);
        let (newest, _) = own.max_by_key(|(_, pods)| pods.object.pod().map(|pod| &pod.created))?;
        Some(newest)
    }

    /// The target's ReplicaSets count as the target, also while they have no owner.
    fn is_own_revision(&self, workload: &Workload) -> bool {
        let target = self.hpa.target.kind;
        workload.is_revision()
            && (target == Kind::Custom || target.owned_workload() == Some(workload.kind))
    }

    pub(super) fn counted_pods(&self, object: &'a Object) -> Option<CountedPods<'a>> {
        let (spec, workload) = match object {
            Object::Workload(workload) => {
                let spec = match &workload.observed {
                    Some(observed) => &observed.spec,
                    None => &workload.template.spec,
                };
                (
                    Cow::Owned(self.view.with_request_defaults(spec)),
                    Some(workload.key()),
                )
            }
            Object::Pod(pod) if self.view.origin == Origin::Files => (
                Cow::Owned(self.view.with_request_defaults(&pod.spec)),
                self.workload_of(pod),
            ),
            Object::Pod(pod) => (Cow::Borrowed(&pod.spec), self.workload_of(pod)),
            _ => return None,
        };
        let of_target = workload.as_ref() == Some(&self.hpa.target);
        let workload = match self.template_source() {
            Some(source) if of_target => Some(source.key.clone()),
            _ => workload,
        };
        Some(CountedPods {
            object,
            spec,
            workload,
            of_target,
        })
    }

    fn workload_of(&self, pod: &Pod) -> Option<Key> {
        let target = &self.hpa.target;
        if pod.meta.owner.is_none() && self.is_orphan_of_target(pod) {
            return Some(target.clone());
        }
        let (owner, workload) = (pod.meta.owner.as_ref()?.key(), pod.workload()?);
        // A custom controller makes pods itself or through ReplicaSets or kinds of its own.
        let may_be_custom = matches!(
            owner.kind,
            Kind::Custom | Kind::ReplicaSet | Kind::StatefulSet
        );
        let is_known = |key: &Key| {
            self.view
                .workload(key)
                .is_some_and(|workload| workload.meta.owner.is_none())
        };
        if owner == *target
            || (target.kind == Kind::Custom && may_be_custom && !is_known(&workload))
        {
            return Some(target.clone());
        }
        // A CronJob names its Jobs after itself and the minute.
        if workload.kind == Kind::Job
            && let Some((name, _minute)) = workload.name().rsplit_once('-')
            && is_known(&Key::new(Kind::CronJob, name))
        {
            return Some(Key::new(Kind::CronJob, name));
        }
        Some(workload)
    }

    /// After `kubectl delete --cascade=orphan`, a StatefulSet of the same name takes its pods back.
    fn is_orphan_of_target(&self, pod: &Pod) -> bool {
        let set = pod
            .labels
            .get("statefulset.kubernetes.io/pod-name")
            .and_then(|name| name.rsplit_once('-'));
        set.is_some_and(|(set, _)| Key::new(Kind::StatefulSet, set) == self.hpa.target)
    }

    /// Whether it is being deleted, or is a pod whose workload is deleted.
    pub(super) fn is_leaving(&self, pods: &CountedPods) -> bool {
        let is_gone = |workload: &Key| match self.view.get(workload) {
            Lookup::Found(workload) => workload.meta().deleting,
            Lookup::Absent => self.view.origin == Origin::Write && workload.kind.is_workload(),
            Lookup::Unknown => false,
        };
        pods.object.meta().deleting || pods.workload.as_ref().is_some_and(is_gone)
    }

    pub fn selector(&self) -> Option<&'a Selector> {
        self.view.selector_of(&self.hpa.target)
    }

    /// The target, if it is a scalable workload.
    pub fn workload(&self) -> Option<&'a Workload> {
        self.target
            .found()?
            .workload()
            .filter(|workload| workload.kind.is_scalable())
    }

    pub fn scale(&self) -> Option<&'a Scale> {
        self.target.found()?.custom().map(|target| &target.scale)
    }

    /// The target's `spec.replicas`.
    pub fn replicas(&self) -> Option<i32> {
        match self.scale() {
            Some(Scale::Served { replicas, .. }) => Some(*replicas),
            _ => Some(self.workload()?.replicas),
        }
    }

    /// How many of the target's replicas have a pod.
    pub fn running_replicas(&self) -> Option<i32> {
        match self.workload() {
            Some(workload) => Some(workload.replicas.min(workload.current_replicas)),
            None => self.replicas(),
        }
    }

    /// Whether the controller has a value for the metric at this position. At a write the status
    /// may be about another spec, so it shows nothing.
    pub(super) fn reads_metric(&self, at: usize) -> bool {
        self.view.origin == Origin::Cluster && self.hpa.status.current_value(at).is_some()
    }

    /// The usage of a workload's pods, or of one bare pod.
    pub(super) fn samples_of(&self, pods: &CountedPods) -> Vec<&'a PodMetrics> {
        let Some(samples) = &self.view.measurements.samples else {
            return Vec::new();
        };
        let own: Vec<_> = match &pods.workload {
            _ if pods.of_target => self.own().map(|own| own.object).collect(),
            Some(workload) => self.view.pods_of(workload.clone()).collect(),
            None => vec![pods.object],
        };
        let own: Vec<_> = own.into_iter().filter_map(Object::pod).collect();
        // A review may not have read the pods. Their labels then show whose they are.
        if own.is_empty()
            && self.view.origin == Origin::Write
            && let Some(selector) = pods.object.selector()
        {
            return samples
                .values()
                .filter(|sample| selector.matches(sample.labels()))
                .collect();
        }
        let ready = own
            .into_iter()
            .filter(|pod| pod.is_live() && pod.is_ready());
        ready
            .filter_map(|pod| samples.get(&pod.meta.name))
            .collect()
    }

    /// The target and its pods.
    pub fn own(&self) -> impl Iterator<Item = &CountedPods<'a>> {
        self.counted.iter().filter(|pods| pods.of_target)
    }

    /// What the target's pods look like: its template or, for a custom target, its newest pod.
    pub fn target_pods(&self) -> Option<&CountedPods<'a>> {
        self.counted.get(self.target_pods?)
    }

    /// One entry for each workload or bare pod other than the target.
    pub fn other_workloads(&self) -> impl Iterator<Item = &CountedPods<'a>> {
        let mut seen = BTreeSet::new();
        self.counted
            .iter()
            .filter(move |pods| !pods.of_target && seen.insert(pods.workload_or_pod()))
    }

    /// Starts a finding whose subject is the HPA.
    pub fn finding(&self, rule: &'static Rule, problem: String, fix: String) -> Finding {
        Finding::new(rule, self.hpa, problem, fix)
    }

    /// A `kubectl` command in the HPA's namespace.
    pub fn kubectl(&self, arguments: impl std::fmt::Display) -> String {
        kubectl(self.view.namespace, arguments)
    }

    /// The command that sets one field of a metric, such as `target`. A merge patch would replace
    /// the whole list of metrics.
    pub(super) fn patch_metric(&self, at: usize, field: &str, value: Value) -> Option<String> {
        let (metric, name) = (&self.hpa.metrics[at], &self.hpa.meta.name);
        let (resource, (path, value)) = match &self.hpa.scaled_object {
            Some(scaled) => (
                "scaledobject",
                keda::trigger_patch(scaled, metric.resource()?, field, &value)?,
            ),
            None => {
                let (_, source) = metric.type_and_field();
                (
                    "hpa.v2.autoscaling",
                    (format!("/spec/metrics/{at}/{source}/{field}"), value),
                )
            }
        };
        let patch = quoted(json!([{"op": "replace", "path": path, "value": value}]));
        Some(self.kubectl(format_args!(
            "patch {resource}/{name} --type json -p {patch}"
        )))
    }

    /// The edit that merges `spec` into the spec of an object.
    pub fn edit_spec(&self, object: &Key, spec: Value) -> Edit {
        let spec = if object.kind == Kind::ScaledObject {
            keda::spec_patch(spec)
        } else {
            spec
        };
        self.edit(object, json!({"spec": spec}))
    }

    pub(super) fn edit(&self, object: &Key, patch: Value) -> Edit {
        Edit {
            namespace: self.view.namespace.into(),
            object: object.clone(),
            patch,
        }
    }
}

pub(super) fn selects_one_revision(view: &View, hpa: &Hpa) -> bool {
    view.workload(&hpa.target)
        .is_some_and(|target| target.selects_one_revision)
}

impl CountedPods<'_> {
    /// Whether this is one pod, and not the template of a workload.
    pub fn is_pod(&self) -> bool {
        self.object.pod().is_some()
    }

    pub fn workload_or_pod(&self) -> Key {
        self.workload.clone().unwrap_or_else(|| self.object.key())
    }
}
