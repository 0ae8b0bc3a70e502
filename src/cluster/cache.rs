//! The cluster as last seen, by namespace.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;
use parking_lot::{RwLock, RwLockReadGuard};

use super::{Changes, DeletedTarget, Deletions, InFlight};
use crate::{
    model::{Hpa, Key, Kind, KindSet, MetricsApi, Need, Object, ServedMetrics, Text, Version},
    rules::{Inventory, Origin, View},
};

#[derive(Default)]
pub struct Cache {
    state: RwLock<CacheContents>,
}

#[derive(Default)]
pub struct CacheContents {
    /// Cluster-scoped objects are under the empty name.
    namespaces: HashMap<Text, Inventory>,
    listed: KindSet,
    served_metrics: ServedMetrics,
    /// The kinds whose watch is down, so that their objects may be out of date.
    interrupted: KindSet,
    pub deletions: Deletions,
    pub in_flight: InFlight,
    /// Deletions, updates of a spec, and the writes in flight that the watch has delivered.
    pub changes: Changes,
}

impl Cache {
    pub fn read(&self) -> RwLockReadGuard<'_, CacheContents> {
        self.state.read()
    }

    /// The wanted HPAs, by namespace and name. A ScaledObject and its HPA count as one.
    pub fn hpas(&self, wanted: impl Fn(&Hpa) -> bool) -> Vec<Arc<Hpa>> {
        let state = self.read();
        let pick = |object: &Object| {
            let Object::Hpa(hpa) = object else {
                return None;
            };
            let stored = |key| state.get(&hpa.meta.namespace, &key).and_then(Object::hpa);
            if hpa.keda_owner().and_then(stored).is_some() {
                return None;
            }
            let made = hpa
                .scaled_object
                .as_ref()
                .and_then(|_| stored(Key::new(Kind::Hpa, hpa.name())));
            let hpa = match made.filter(|made| made.keda_owner() == Some(hpa.key())) {
                Some(made) => Arc::new(hpa.with_stored_hpa(made)),
                None => hpa.clone(),
            };
            wanted(&hpa).then_some(hpa)
        };
        let mut hpas: Vec<_> = state.autoscalers().filter_map(pick).collect();
        hpas.sort_by(|a, b| (&a.meta.namespace, a.name()).cmp(&(&b.meta.namespace, b.name())));
        hpas
    }

    /// Stores an object, or forgets it if no rule has a use for it.
    pub fn apply(&self, object: Object) {
        let keep = match &object {
            Object::Workload(workload) => !workload.is_judged_through_owner(),
            Object::ApiService(service) => service.api.is_some(),
            _ => true,
        };
        let (namespace, key) = (object.meta().namespace.clone(), object.key());
        if keep {
            self.record(&namespace, key, Some(object))
        } else {
            self.delete(&namespace, &key)
        }
    }

    /// Stores an object, or the knowledge that there is none.
    pub fn record(&self, namespace: &str, key: Key, object: Option<Object>) {
        let mut state = self.state.write();
        let was_in_flight = state.in_flight.deliver(namespace, &key, object.as_ref());
        // Another replica may have admitted it.
        let is_edited = match (state.get(namespace, &key), &object) {
            (Some(old), Some(new)) => is_edited(old, new),
            _ => false,
        };
        if was_in_flight || is_edited {
            state.changes.push(namespace, &key);
        }
        state
            .namespaces
            .entry(namespace.into())
            .or_default()
            .set(key, object);
    }

    pub fn delete(&self, namespace: &str, key: &Key) {
        let (mut state, now) = (self.state.write(), Timestamp::now());
        if let Some(target) = state.established_target(namespace, key, now) {
            state.deletions.targets.push(target, now);
        } else if let Some(hpa) = state.get(namespace, key).and_then(Object::hpa).cloned() {
            state.deletions.hpas.push(hpa, now);
        }
        state.in_flight.deliver(namespace, key, None);
        if state.get(namespace, key).is_some() {
            state.changes.push(namespace, key);
        }
        if let Some(objects) = state.namespaces.get_mut(namespace) {
            objects.remove(key);
            if objects.is_empty() {
                state.namespaces.remove(namespace);
            }
        }
    }

    pub fn retain(&self, kind: Kind, keep: impl Fn(&Text, &Key) -> bool) {
        let state = self.read();
        let mut gone = Vec::new();
        for (namespace, objects) in &state.namespaces {
            let keys = objects.keys(kind).filter(|key| !keep(namespace, key));
            gone.extend(keys.map(|key| (namespace.clone(), key.clone())));
        }
        drop(state);
        for (namespace, key) in gone {
            self.delete(&namespace, &key);
        }
    }

    /// Says whether an object of this kind that the cache lacks is absent, or unknown.
    pub fn set_listed(&self, kind: Kind, listed: bool) {
        let kinds = &mut self.state.write().listed;
        if listed {
            kinds.insert(kind)
        } else {
            kinds.remove(kind)
        }
    }

    /// Stores the names that an adapter lists, or that they are not known.
    pub fn set_served_metrics(&self, adapter: MetricsApi, names: Option<BTreeSet<Text>>) {
        let served = &mut self.state.write().served_metrics;
        match names {
            Some(names) => served.insert(adapter, names),
            None => served.remove(&adapter),
        };
    }

    pub fn set_watching(&self, kind: Kind, watching: bool) {
        let kinds = &mut self.state.write().interrupted;
        if watching {
            kinds.remove(kind)
        } else {
            kinds.insert(kind)
        }
    }

    pub fn expire_in_flight(&self, now: Timestamp) {
        self.state.write().in_flight.expire(now);
    }

    /// Notes a write that was just admitted. See [`InFlight::insert`].
    pub fn record_in_flight(
        &self,
        namespace: &str,
        object: Object,
        replaces: Version,
        bytes: usize,
    ) {
        let in_flight = &mut self.state.write().in_flight;
        in_flight.insert(namespace, object, replaces, bytes, Timestamp::now());
    }
}

impl CacheContents {
    pub fn view<'a>(&'a self, origin: Origin, namespace: &'a str) -> View<'a> {
        let mut view =
            View::new(origin, namespace, self.listed).with_served_metrics(&self.served_metrics);
        if let Some(cluster_scoped) = self.namespaces.get("") {
            view = view.with(cluster_scoped);
        }
        match self.namespaces.get(namespace) {
            Some(objects) if !namespace.is_empty() => view.with(objects),
            _ => view,
        }
    }

    /// Whether the cache and the writes in flight together show every write that was admitted.
    pub fn is_current(&self, now: Timestamp) -> bool {
        let mut required = Kind::all().filter(|kind| kind.descriptor().need == Need::Required);
        self.in_flight.is_complete(now)
            && required.all(|kind| self.listed.has(kind) && !self.interrupted.has(kind))
    }

    /// What the watch has seen of an object.
    pub fn get(&self, namespace: &str, key: &Key) -> Option<&Object> {
        self.namespaces.get(namespace)?.get(key)?
    }

    /// The workload that a new one of this name replaces. If the cache still has one, either the
    /// watch has not delivered its deletion yet, or the create will fail because the name is taken.
    pub fn predecessor(&self, namespace: &str, key: &Key, now: Timestamp) -> Option<DeletedTarget> {
        self.established_target(namespace, key, now)
            .or_else(|| self.deletions.target(namespace, key, now).cloned())
    }

    /// The cached workload with its HPA, if it is old enough to be in use.
    fn established_target(
        &self,
        namespace: &str,
        key: &Key,
        now: Timestamp,
    ) -> Option<DeletedTarget> {
        let workload = self.get(namespace, key)?.workload()?;
        if !workload.is_established(now) {
            return None;
        }
        let view = self.view(Origin::Write, namespace);
        let hpa = view.hpas_targeting(key.clone()).next();
        let hpa = hpa.or_else(|| self.deletions.hpa_of(namespace, key, now))?;
        Some(DeletedTarget {
            workload: workload.clone(),
            hpa: hpa.clone(),
        })
    }

    pub fn objects(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.namespaces
            .values()
            .flat_map(move |objects| objects.objects(kind))
    }

    fn autoscalers(&self) -> impl Iterator<Item = &Object> {
        self.objects(Kind::Hpa)
            .chain(self.objects(Kind::ScaledObject))
    }

    /// Every HPA and every ScaledObject.
    pub fn hpas(&self) -> impl Iterator<Item = &Hpa> {
        self.autoscalers().filter_map(Object::hpa)
    }
}

/// Whether somebody changed an HPA, an exception, or those parts of a pod template that the model
/// keeps. A status or a replica count changes all the time, and is left out.
fn is_edited(old: &Object, new: &Object) -> bool {
    let changes_spec = match (old, new) {
        (Object::Hpa(old), Object::Hpa(new)) => !old.same_spec(new),
        (Object::Workload(old), Object::Workload(new)) => old.template != new.template,
        _ => false,
    };
    changes_spec || old.meta().exception != new.meta().exception
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::examples::Example;

    #[test]
    fn an_edit_that_another_replica_admitted_is_a_change_and_a_status_is_not() {
        let hpa = || Example::hpa(Kind::Deployment);
        let web = || Example::without_requests(Kind::Deployment);
        let status = json!({"status": {"replicas": 2, "currentReplicas": 2}});
        for (old, new, changes) in [
            (hpa(), hpa().patch(json!({"spec": {"maxReplicas": 9}})), 1),
            (web(), Example::with_requests(Kind::Deployment), 1),
            (hpa(), hpa().patch(status.clone()), 0),
            (web(), web().patch(status), 0),
        ] {
            let cache = Cache::default();
            cache.apply(old.object());
            let mut cursor = cache.read().changes.cursor();
            cache.apply(new.object());
            let cache = cache.read();
            let changed = cache.changes.take("shop", &mut cursor).unwrap();
            assert_eq!(changed.len(), changes, "{}", new.json);
        }
    }
}
