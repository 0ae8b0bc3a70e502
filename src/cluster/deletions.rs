//! The workloads and HPAs that were deleted in the last minute, for the allowance `recreated`.
//!
//! `kubectl replace --force` deletes every object of a file, and then creates each again. If the
//! workload were refused for a fault that it had before, the app would be left with no pods. If the
//! HPA were, the app would no longer scale on the metrics that did work.

use std::collections::VecDeque;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::model::{Hpa, Key, Workload};

const LIFETIME: SignedDuration = SignedDuration::from_secs(60);
const MAX_ENTRIES: usize = 1_024;

/// A workload and the HPA that targeted it, as they were when the workload was deleted.
#[derive(Clone)]
pub struct DeletedTarget {
    pub workload: Workload,
    pub hpa: Hpa,
}

#[derive(Default)]
pub struct Deletions {
    pub(super) targets: Recent<DeletedTarget>,
    /// An HPA may be deleted just before its target.
    pub(super) hpas: Recent<Hpa>,
}

impl Deletions {
    pub fn target(&self, namespace: &str, key: &Key, now: Timestamp) -> Option<&DeletedTarget> {
        self.targets.newest_first(now).find(|deleted| {
            deleted.workload.meta.namespace == namespace && deleted.workload.key() == *key
        })
    }

    pub(super) fn hpa_of(&self, namespace: &str, target: &Key, now: Timestamp) -> Option<&Hpa> {
        self.hpas
            .newest_first(now)
            .find(|hpa| hpa.meta.namespace == namespace && hpa.target == *target)
    }
}

pub(super) struct Recent<T>(VecDeque<(Timestamp, T)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Recent<T> {
    pub fn push(&mut self, entry: T, now: Timestamp) {
        self.0.truncate(MAX_ENTRIES - 1);
        self.0.push_front((now, entry));
    }

    fn newest_first(&self, now: Timestamp) -> impl Iterator<Item = &T> {
        let unexpired = self
            .0
            .iter()
            .take_while(move |(at, _)| now < *at + LIFETIME);
        unexpired.map(|(_, entry)| entry)
    }
}
