//! The deleted workload and HPA that a create replaces, for the allowance `recreated`.
//!
//! `kubectl replace --force` deletes both, and creates them again in the order of the file. The
//! fault comes back with the second of the two, which can be either. In both orders the deleted
//! pair stands for the namespace before the write, so that the faults which it had count as old.

use super::facts::Facts;
use crate::{cluster::DeletedTarget, model::Hpa, rules::View};

/// `after` is the namespace after the write.
pub fn predecessor(facts: &Facts, after: &View) -> Option<DeletedTarget> {
    let (write, cache) = (facts.write, facts.cache);
    if write.old.is_some() {
        return None;
    }
    let mut deleted = match write.object.hpa() {
        // Only the deletion of a workload is remembered. An HPA that is deleted alone and created
        // again is a new HPA, since every field of it can be changed by an update.
        Some(hpa) => cache
            .deletions
            .target(&write.namespace, &hpa.target, facts.now)?
            .clone(),
        None => cache.predecessor(&write.namespace, &write.key(), facts.now)?,
    };
    let new = after.workload(&deleted.workload.key())?;
    // With another name or other metrics it is a new HPA, under which no fault is old.
    let is_as_before =
        |hpa: &Hpa| hpa.key() == deleted.hpa.key() && hpa.metrics == deleted.hpa.metrics;
    if !after.hpas_targeting(new.key()).any(is_as_before) {
        return None;
    }
    // The deleted workload cannot be probed, because the cache keeps only the labels and resources
    // of a template. If those are the same and the HPA is not known to have worked, its pods are
    // assumed to have been like the new ones, with the same injected sidecars.
    //
    // Otherwise its template decides. So a request that both templates lack is an old fault, even
    // if a webhook supplied it before and no longer does. That is a known gap. To refuse on a guess
    // would leave an app with no pods whenever that webhook only skips the probe.
    if !deleted.hpa.status.is_working() && new.template == deleted.workload.template {
        deleted.workload.observed = new.observed.clone();
    }
    Some(deleted)
}
