//! The writes that this replica has admitted, until the watch delivers them.
//!
//! One replica reviews every write, so it knows of each without asking the API server. An
//! admitted write can still fail, so an entry here is only a reason to wait, never a fact.

use std::collections::VecDeque;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use crate::model::{Key, Kind, Object, Text, Version};

/// How long a review waits for a write to be stored, from the time when that was admitted.
const PATIENCE: SignedDuration = SignedDuration::from_millis(1500);
/// After this, a write that the watch has not delivered is taken to have failed.
const LIFETIME: SignedDuration = SignedDuration::from_secs(5);
/// Both of the above for a pod. No watch delivers pods, so one that is already deleted again
/// looks like one that is not stored yet.
const POD_LIFETIME: SignedDuration = SignedDuration::from_millis(500);
/// The limit on the total size of the reviews of all entries.
const MAX_BYTES: usize = 16 << 20;
/// Each entry counts as at least this size, so there are at most 512.
const MIN_BYTES: usize = 32 << 10;

#[derive(Clone, Debug)]
pub struct AdmittedWrite {
    pub namespace: Text,
    pub object: Object,
    /// What an update replaces. For a create, the new uid with resource version 0.
    pub replaces: Version,
    pub at: Timestamp,
    /// Closed when the entry is removed.
    removed: watch::Receiver<()>,
}

impl PartialEq for AdmittedWrite {
    fn eq(&self, other: &Self) -> bool {
        self.removed.same_channel(&other.removed)
    }
}

impl AdmittedWrite {
    /// Whether the API server has finished with the write, if it now holds `stored`.
    pub fn is_finished(&self, stored: Option<&Object>) -> bool {
        match stored {
            Some(stored) => stored.meta().version != self.replaces,
            None => self.is_update(),
        }
    }

    pub fn wait_until(&self) -> Timestamp {
        self.at + PATIENCE.min(self.lifetime())
    }

    /// Returns when the entry is removed: the watch delivered it, a retry replaced it, or it expired.
    pub async fn removed(&self) {
        self.removed
            .clone()
            .changed()
            .await
            .expect_err("nothing is ever sent");
    }

    fn is_update(&self) -> bool {
        self.replaces.resource_version > 0
    }

    /// The watch may be behind the version that the write replaces, so only a newer one counts.
    fn is_delivered_with(&self, watched: Option<&Object>) -> bool {
        let Some(watched) = watched else {
            return self.is_update();
        };
        let Version {
            uid_hash,
            resource_version,
        } = watched.meta().version;
        uid_hash == self.replaces.uid_hash && resource_version > self.replaces.resource_version
    }

    fn lifetime(&self) -> SignedDuration {
        if self.object.pod().is_some() {
            POD_LIFETIME
        } else {
            LIFETIME
        }
    }

    fn is_expired(&self, now: Timestamp) -> bool {
        now > self.at + self.lifetime()
    }
}

struct Entry {
    write: AdmittedWrite,
    key: Key,
    bytes: usize,
    _removed: watch::Sender<()>,
}

#[derive(Default)]
pub struct InFlight {
    entries: VecDeque<Entry>,
    /// When a write was last left out for lack of room.
    overflowed: Option<Timestamp>,
    /// When a pod was last admitted, in any namespace.
    last_pod: Option<Timestamp>,
}

impl InFlight {
    /// The writes that a review must know of: those that were in flight when it `started`, or
    /// were admitted since. So a pod cannot come and expire between two rounds of a slow review.
    pub fn in_namespace<'a>(
        &'a self,
        namespace: &'a str,
        started: Timestamp,
    ) -> impl Iterator<Item = &'a AdmittedWrite> {
        let writes = self.entries.iter().map(|entry| &entry.write);
        writes.filter(move |write| write.namespace == namespace && !write.is_expired(started))
    }

    /// Whether a write other than a pod is in flight, or has expired only just now.
    pub fn has_any_in(&self, namespace: &str) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.write.namespace == namespace && entry.key.kind != Kind::Pod)
    }

    pub fn has_recent_pod(&self, now: Timestamp) -> bool {
        self.last_pod.is_some_and(|at| now <= at + LIFETIME)
    }

    /// An expired pod is kept as long as any other write, for the reviews that still run.
    pub fn expire(&mut self, now: Timestamp) {
        self.entries
            .retain(|entry| now <= entry.write.at + LIFETIME);
    }

    /// Whether every admitted write is either here or in the cache.
    pub fn is_complete(&self, now: Timestamp) -> bool {
        self.overflowed.is_none_or(|at| now > at + LIFETIME)
    }

    /// `bytes` is the size of the write's review.
    pub fn insert(
        &mut self,
        namespace: &str,
        object: Object,
        replaces: Version,
        bytes: usize,
        now: Timestamp,
    ) {
        let (key, bytes) = (object.key(), bytes.max(MIN_BYTES));
        if key.kind == Kind::Pod {
            self.last_pod = Some(now);
        }
        // A retry replaces the first attempt.
        self.entries.retain(|entry| {
            entry.key != key
                || entry.write.namespace != namespace
                || entry.write.replaces != replaces
        });
        if !self.has_room_for(bytes) {
            self.entries.retain(|entry| !entry.write.is_expired(now));
        }
        if !self.has_room_for(bytes) {
            self.overflowed = Some(now);
            return;
        }
        let (sender, removed) = watch::channel(());
        let write = AdmittedWrite {
            namespace: namespace.into(),
            object,
            replaces,
            at: now,
            removed,
        };
        self.entries.push_back(Entry {
            write,
            key,
            bytes,
            _removed: sender,
        });
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        self.entries.iter().map(|entry| entry.bytes).sum::<usize>() + bytes <= MAX_BYTES
    }

    /// Removes the writes that a watch event delivers, and tells whether there were any. `watched`
    /// is `None` for a deletion.
    pub(super) fn deliver(&mut self, namespace: &str, key: &Key, watched: Option<&Object>) -> bool {
        let count = self.entries.len();
        self.entries.retain(|entry| {
            entry.key != *key
                || entry.write.namespace != namespace
                || !entry.write.is_delivered_with(watched)
        });
        self.entries.len() < count
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn web(uid: &str, resource_version: &str) -> Object {
        let object =
            json!({"metadata": {"name": "web", "uid": uid, "resourceVersion": resource_version}});
        Object::from_json(Kind::Deployment, &object.to_string()).unwrap()
    }

    fn holding(object: &Object) -> InFlight {
        let mut in_flight = InFlight::default();
        in_flight.insert("shop", object.clone(), object.meta().version, 0, NOW);
        in_flight
    }

    #[test]
    fn only_a_newer_version_delivers_an_update() {
        let (mut in_flight, key) = (holding(&web("a", "7")), web("a", "").key());
        for stale in [web("a", "6"), web("a", "7")] {
            assert!(!in_flight.deliver("shop", &key, Some(&stale)));
        }
        assert!(!in_flight.deliver("other", &key, Some(&web("a", "8"))));
        assert!(in_flight.deliver("shop", &key, Some(&web("a", "8"))));
    }

    #[test]
    fn events_of_an_earlier_object_of_that_name_do_not_deliver_a_create() {
        let (mut in_flight, key) = (holding(&web("new", "")), web("new", "").key());
        assert!(!in_flight.deliver("shop", &key, Some(&web("old", "9"))));
        assert!(!in_flight.deliver("shop", &key, None));
        assert!(in_flight.deliver("shop", &key, Some(&web("new", "11"))));
    }

    #[test]
    fn an_expired_pod_is_kept_for_running_reviews_until_its_room_is_needed() {
        let pod = Object::from_json(Kind::Pod, r#"{"metadata": {"name": "debug"}}"#).unwrap();
        let (mut in_flight, later) = (holding(&pod), NOW + POD_LIFETIME * 2);
        let count = |in_flight: &InFlight, started| in_flight.in_namespace("shop", started).count();
        in_flight.expire(later);
        assert_eq!((count(&in_flight, NOW), count(&in_flight, later)), (1, 0));
        in_flight.insert("other", web("a", ""), Version::default(), MAX_BYTES, later);
        assert_eq!(count(&in_flight, NOW), 0);
        assert!(in_flight.is_complete(later));
    }

    #[test]
    fn a_write_expires_and_so_does_an_overflow() {
        let mut in_flight = holding(&web("a", ""));
        in_flight.insert("shop", web("b", ""), Version::default(), MAX_BYTES, NOW);
        let state = |now| {
            (
                in_flight.in_namespace("shop", now).count(),
                in_flight.is_complete(now),
            )
        };
        assert_eq!(state(NOW + LIFETIME), (1, false));
        assert_eq!(state(NOW + LIFETIME * 2), (0, true));
    }
}
