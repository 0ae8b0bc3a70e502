//! What is read about one HPA beyond the cache.

use std::collections::BTreeMap;

use super::{Reader, scheduling};
use crate::{
    cluster::{Freshness, pod_samples},
    model::{Hpa, Key, Kind, Measurements, Object, Observed, Pod, Selector, Workload},
    rules::{Autoscaler, CountedPods, Inventory, Origin, View},
};

pub struct HpaReads<'a> {
    reader: &'a Reader<'a>,
    hpa: &'a Hpa,
    /// Objects that the cache lacks, and copies of cached ones with more detail.
    objects: Inventory,
    pub measurements: Measurements,
    /// The pods under the selector have been read for this HPA.
    has_read_pods: bool,
}

impl<'a> HpaReads<'a> {
    pub fn new(reader: &'a Reader<'a>, hpa: &'a Hpa) -> Self {
        Self {
            reader,
            hpa,
            objects: Inventory::default(),
            measurements: Measurements::default(),
            has_read_pods: false,
        }
    }

    /// Runs `read` on the cache and these reads. The cache is locked meanwhile.
    pub fn with_view<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        let cache = self.reader.cache.read();
        let view = cache.view(Origin::Cluster, self.namespace());
        read(
            &view
                .with(&self.objects)
                .with_measurements(&self.measurements),
        )
    }

    fn namespace(&self) -> &'a str {
        &self.hpa.meta.namespace
    }

    fn selector(&self) -> Option<Selector> {
        self.with_view(|view| view.selector_of(&self.hpa.target).cloned())
    }

    /// Reads a target that no list holds: a custom one, or a Deployment's ReplicaSet. A custom
    /// target of an HPA that shows no trouble is not read.
    pub async fn read_target(&mut self, shows_trouble: bool) {
        let target = &self.hpa.target;
        let is_wanted =
            target.kind == Kind::ReplicaSet || (target.kind == Kind::Custom && shows_trouble);
        if !is_wanted || self.with_view(|view| view.get(target).found().is_some()) {
            return;
        }
        let stored = self.reader.live(self.namespace()).object(target).await;
        if let Some(stored) = self.reader.ok_or_record("targets", stored) {
            self.objects
                .set(target.clone(), stored.map(|stored| stored.object));
        }
    }

    pub async fn read_pods(&mut self) {
        let Some(selector) = self.selector() else {
            return;
        };
        let pods = self
            .reader
            .live(self.namespace())
            .pods(&selector, Freshness::Latest)
            .await;
        self.has_read_pods = pods.is_ok();
        for pod in self.reader.ok_or_record("pods", pods).unwrap_or_default() {
            self.objects.insert(pod);
        }
    }

    pub async fn read_samples(&mut self) {
        if let Some(selector) = self.selector() {
            let samples = pod_samples(self.reader.api, self.namespace(), &selector).await;
            self.measurements.samples = self.reader.ok_or_record("the pods' usage", samples);
        }
    }

    /// An audit creates no probe, so each workload's newest pod shows what webhooks add.
    pub fn observe_templates(&mut self) {
        let observed: Vec<_> = self.with_view(|view| {
            let autoscaler = Autoscaler::new(view, self.hpa);
            let observe = |pods: &CountedPods| {
                let workload = pods.object.workload()?;
                let maker = if pods.of_target {
                    self.hpa.target.clone()
                } else {
                    workload.key()
                };
                with_observed_pod(view, workload, maker)
            };
            autoscaler.counted.iter().filter_map(observe).collect()
        });
        for workload in observed {
            self.objects.insert(workload.into());
        }
    }

    /// The target's live pods for which `is_wanted` holds.
    fn own_pods(&self, is_wanted: impl Fn(&Pod) -> bool) -> Vec<Pod> {
        self.with_view(|view| {
            let autoscaler = Autoscaler::new(view, self.hpa);
            let pods = autoscaler.own().filter_map(|pods| pods.object.pod());
            pods.filter(|pod| pod.is_live() && is_wanted(pod))
                .cloned()
                .collect()
        })
    }

    pub async fn explain_unready_pods(&mut self) {
        // The pods share their scheduling rules and probes, so one explanation serves for all
        // that have the same reason.
        let mut by_reason = BTreeMap::new();
        for mut pod in self.own_pods(|pod| !pod.is_ready()) {
            let Some(failure) = scheduling::start_failure(&pod, scheduling::SLOW_START) else {
                continue;
            };
            let reason = failure.reason.clone();
            if !by_reason.contains_key(&reason) {
                by_reason.insert(
                    reason.clone(),
                    scheduling::explain(self.reader, &pod, failure).await,
                );
            }
            pod.start_failure = Some(Box::new(by_reason[&reason].clone()));
            self.objects.insert(pod.into());
        }
    }

    /// A StatefulSet has no condition for pods that it cannot create, only an Event.
    pub async fn read_create_failure(&mut self) {
        let target = &self.hpa.target;
        let knows_pods = self.has_read_pods || self.with_view(|view| view.knows(Kind::Pod));
        if target.kind != Kind::StatefulSet || !knows_pods {
            return;
        }
        let Some(mut set) = self.with_view(|view| view.workload(target).cloned()) else {
            return;
        };
        // It creates its pods in order, so an unready pod is the reason why later ones are missing.
        let pods = self.own_pods(|_| true);
        if pods.len() < set.replicas.max(0) as usize && pods.iter().all(Pod::is_ready) {
            set.create_failure = self
                .reader
                .latest_event(self.namespace(), target, "FailedCreate")
                .await;
            self.objects.insert(set.into());
        }
    }
}

/// The workload with what admission added to the newest pod of its template, if anything was added.
fn with_observed_pod(view: &View, workload: &Workload, maker: Key) -> Option<Workload> {
    let newest = Pod::newest(view.pods_of(maker).filter_map(Object::pod))?;
    let template = &workload.template.spec;
    let spec = template.with_gains(&newest.without_limit_range_defaults(template), template);
    // A pod of an older template differs for reasons other than a webhook.
    if workload.awaits_rollout || spec == *template {
        return None;
    }
    Some(Workload {
        observed: Some(Observed { spec, doubt: None }.into()),
        ..workload.clone()
    })
}
