//! What one review has read from the API server.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::{AdmittedWrite, Changes, Cursor, Failure, Freshness, LiveObject},
    model::{
        Key, Kind, Measurements, Object, PodMetrics, PodSpec, Revision, Selector, TemplateJson,
        Text, Workload,
    },
    rules::Inventory,
};

/// One thing to read, or to wait for.
#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    Object(Key),
    /// Every object of a kind in the namespace.
    List(Kind),
    Pods(Selector, Freshness),
    /// The usage of the pods under a selector.
    Samples(Selector),
    Revisions(Box<Workload>),
    Probe(ProbedTemplate, TemplateJson),
    /// The API groups that have a kind with the name of this one.
    GroupsServing(Kind),
    /// Wait until an earlier write is stored or has failed.
    WaitForWrite(AdmittedWrite),
    /// Wait a moment for a write that the client may have sent together with this one.
    WaitForSimultaneousWrites {
        /// Whether the cache will show such a write. If not, everything is read again afterwards.
        is_cache_current: bool,
    },
}

/// The pod template that a probe is made from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProbedTemplate {
    /// That of a workload as it is after the write.
    Current(Key),
    /// That of the written workload before the write.
    Replaced,
}

/// The result of a [`Read`].
pub enum ReadResult {
    Object(Key, Result<Option<LiveObject>, Failure>),
    List(Kind, Result<Inventory, Failure>),
    Pods(Selector, Result<Vec<Object>, Failure>),
    /// No verdict depends on them, so a failure is not kept.
    Samples(Option<BTreeMap<Text, PodMetrics>>),
    Revisions(Key, Result<Vec<Revision>, Failure>),
    Probe(ProbedTemplate, Result<PodSpec, Failure>),
    GroupsServing(Result<Vec<String>, Failure>),
    /// The write is no longer in flight: the cache has it, it has expired, or a retry has replaced it.
    NoLongerInFlight,
    /// What the API server holds after the wait for a write that the watch has not delivered.
    WaitedForWrite(AdmittedWrite, Result<Option<LiveObject>, Failure>),
    WaitedForSimultaneousWrites {
        is_cache_current: bool,
    },
}

#[derive(Default)]
pub struct Evidence {
    /// A list whose read failed is empty, and says nothing about any object.
    pub lists: BTreeMap<Kind, Inventory>,
    /// By the text of the selector.
    pub pods: BTreeMap<String, Inventory>,
    pub objects: Inventory,
    pub templates: BTreeMap<Key, TemplateJson>,
    pub revisions: BTreeMap<Key, Vec<Revision>>,
    pub probes: BTreeMap<ProbedTemplate, Result<PodSpec, Failure>>,
    pub groups_serving_target: Option<Vec<String>>,
    /// The writes that were waited for.
    pub awaited: Vec<AdmittedWrite>,
    /// Those of them that were not stored in time, and still may be.
    pub unfinished: Inventory,
    pub has_waited_for_simultaneous_writes: bool,
    pub measurements: Measurements,
    pub has_read_samples: bool,
    pub pods_are_forbidden: bool,
    /// The first read that failed. Nothing is refused after one. Probes, the usage and a forbidden
    /// list of pods do not count here.
    pub failure: Option<Failure>,
    unreadable: BTreeSet<Key>,
    cursor: Cursor,
}

impl Evidence {
    pub fn new(changes: &Changes) -> Self {
        Self {
            cursor: changes.cursor(),
            ..Self::default()
        }
    }

    /// Whether the object was asked for, alone or in a list of its kind.
    pub fn has_read(&self, key: &Key) -> bool {
        self.has_read_alone(key) || self.lists.contains_key(&key.kind)
    }

    pub fn has_read_alone(&self, key: &Key) -> bool {
        self.objects.get(key).is_some() || self.unreadable.contains(key)
    }

    /// The pods under a selector are listed once in a review. The first list is used again even if a
    /// later read would have asked for a fresher one. See `Plan::freshness_for_pods`.
    pub fn pods_under(&self, selector: &Selector) -> Option<&Inventory> {
        self.pods.get(&selector.to_string())
    }

    pub fn record(&mut self, result: ReadResult) {
        match result {
            ReadResult::Object(key, stored) => self.record_object(key, stored),
            ReadResult::List(kind, list) => {
                let list = self.or_empty(list);
                self.lists.insert(kind, list);
            }
            ReadResult::Pods(selector, Err(failure)) if failure.is_forbidden() => {
                // Only a narrowed ClusterRole causes this, and it lasts. As a failure it would switch
                // off every refusal of a new HPA, so the templates decide, with a warning.
                self.pods_are_forbidden = true;
                self.pods.insert(selector.to_string(), Inventory::default());
            }
            ReadResult::Pods(selector, pods) => {
                let pods = self.or_empty(pods).into_iter().collect();
                self.pods.insert(selector.to_string(), pods);
            }
            ReadResult::Samples(samples) => {
                self.measurements.samples = samples;
                self.has_read_samples = true;
            }
            ReadResult::Revisions(key, revisions) => {
                let revisions = self.or_empty(revisions);
                self.revisions.insert(key, revisions);
            }
            ReadResult::Probe(probe, pod) => {
                self.probes.insert(probe, pod);
            }
            ReadResult::GroupsServing(groups) => {
                self.groups_serving_target = Some(self.or_empty(groups))
            }
            ReadResult::NoLongerInFlight => {}
            ReadResult::WaitedForWrite(write, stored) => self.record_awaited_write(write, stored),
            ReadResult::WaitedForSimultaneousWrites { is_cache_current } => {
                if !is_cache_current {
                    self.forget_everything();
                }
                self.has_waited_for_simultaneous_writes = true;
            }
        }
    }

    /// Drops what was read of objects that have changed since, so that it cannot hide the cache.
    /// `Cache::record` and `Cache::delete` decide what counts as a change.
    pub fn forget_changed(&mut self, changes: &Changes, namespace: &str) {
        match changes.take(namespace, &mut self.cursor) {
            Some(keys) => keys.into_iter().for_each(|key| self.forget(key)),
            None => {
                self.failure.get_or_insert(Failure::unanswered(
                    "too many objects changed during the review",
                ));
            }
        }
    }

    /// For a cache that may not tell what has changed during a wait.
    fn forget_everything(&mut self) {
        *self = Self {
            cursor: self.cursor,
            ..Self::default()
        };
    }

    /// The lists of pods and revisions stay. A pod is read again by itself before it causes a
    /// refusal, and the template of a revision never changes.
    fn forget(&mut self, key: &Key) {
        self.objects.remove(key);
        self.unfinished.remove(key);
        self.templates.remove(key);
        self.probes.remove(&ProbedTemplate::Current(key.clone()));
        self.lists.remove(&key.kind);
    }

    fn record_object(&mut self, key: Key, stored: Result<Option<LiveObject>, Failure>) {
        match stored {
            Ok(Some(LiveObject { object, template })) => {
                self.templates
                    .extend(template.map(|template| (key, template)));
                self.objects.insert(object);
            }
            Ok(None) => self.objects.set(key, None),
            Err(failure) => {
                self.unreadable.insert(key);
                self.failure.get_or_insert(failure);
            }
        }
    }

    fn record_awaited_write(
        &mut self,
        write: AdmittedWrite,
        stored: Result<Option<LiveObject>, Failure>,
    ) {
        let key = write.object.key();
        self.forget(&key);
        self.record_object(key.clone(), stored);
        // A pod that is not there was most likely created and deleted again.
        if key.kind != Kind::Pod && !write.is_finished(self.objects.get(&key).flatten()) {
            self.unfinished.insert(write.object.clone());
        }
        self.awaited.push(write);
    }

    fn or_empty<T: Default>(&mut self, result: Result<T, Failure>) -> T {
        result.unwrap_or_else(|failure| {
            self.failure.get_or_insert(failure);
            T::default()
        })
    }
}
