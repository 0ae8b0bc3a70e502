//! The deleted object that a create replaces, for the allowance `recreated`. It takes the place that
//! the old version has in an update, so that the faults which it had count as old.
//!
//! `kubectl replace --force` deletes a workload and its HPA, and creates both again in the order of
//! the file. The fault comes back with the second of the two, which can be either.

use super::{facts::Facts, injection::loses_webhook};
use crate::{
    cluster::DeletedTarget,
    model::{Hpa, Object, Workload},
    rules::View,
};

/// `after` is the namespace after the write.
pub fn predecessor(facts: &Facts, after: &View) -> Option<Object> {
    if facts.write.old.is_some() {
        return None;
    }
    match facts.write.object.hpa() {
        Some(hpa) => deleted_hpa(facts, after, hpa).map(Object::from),
        None => deleted_workload(facts, after).map(Object::from),
    }
}

fn deleted_workload(facts: &Facts, after: &View) -> Option<Workload> {
    let key = facts.write.key();
    let new = after.workload(&key)?;
    let DeletedTarget {
        workload: mut old,
        hpa: old_hpa,
    } = facts
        .cache
        .predecessor(&facts.write.namespace, &key, facts.now)?;
    if !after
        .hpas_targeting(key)
        .any(|hpa| is_same_hpa(hpa, &old_hpa))
    {
        return None;
    }
    // The deleted workload cannot be probed, because the cache keeps only the labels and resources
    // of a template. The HPA's status tells what other webhooks made of its pods.
    if old_hpa.status.is_working() {
        // The old pods had their requests. If the old template did not, a webhook added them. While
        // that webhook still selects the pods, a gap in the template counts as old.
        return (!loses_webhook(after, &old, new)).then_some(old);
    }
    // The HPA was failing. With the same template, the old pods were like the new ones, including
    // an injected sidecar that has no request.
    if new.template == old.template {
        old.observed = new.observed.clone();
    }
    Some(old)
}

/// The deleted HPA is judged against the target of today. So that must be like the deleted target,
/// or a fault of the new target would count as old.
fn deleted_hpa(facts: &Facts, after: &View, new: &Hpa) -> Option<Hpa> {
    let target = after.workload(&new.target)?;
    let deletions = &facts.cache.deletions;
    let deleted = deletions.target(&facts.write.namespace, &new.target, facts.now)?;
    let is_as_before =
        is_same_hpa(new, &deleted.hpa) && target.template == deleted.workload.template;
    (is_as_before && !deleted.hpa.status.is_working()).then(|| deleted.hpa.clone())
}

/// With another name or other metrics it is a new HPA, under which no fault is old.
fn is_same_hpa(new: &Hpa, old: &Hpa) -> bool {
    new.key() == old.key() && new.metrics == old.metrics
}
