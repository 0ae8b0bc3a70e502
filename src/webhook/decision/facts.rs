//! Everything that one round of a review knows.

use k8s_openapi::jiff::Timestamp;

use super::evidence::Evidence;
use crate::{
    cluster::CacheContents,
    model::{Key, TemplateJson},
    policy::{Config, Write},
    rules::{Origin, View},
    webhook::{dry_runs::Bundle, exempt_writes::ExemptWrites},
};

pub struct Facts<'a> {
    pub write: &'a Write,
    pub config: &'a Config,
    pub cache: &'a CacheContents,
    pub evidence: &'a Evidence,
    /// For a dry run, the earlier dry runs of the same client.
    pub bundle: Option<&'a Bundle>,
    pub exempt_writes: &'a ExemptWrites,
    /// The other replicas forward their reviews to this one.
    pub sees_every_write: bool,
    /// When the review's first round began.
    pub started: Timestamp,
    pub now: Timestamp,
}

/// Some objects may or may not come to exist. This says which of them a view includes.
#[derive(Clone, Copy, PartialEq)]
pub enum Assume {
    Nothing,
    /// The objects that may belong to this dry run or to the one before it.
    EarlierDryRun,
    /// Those, and the objects of admitted writes that were not stored in time.
    EarlierDryRunAndUnfinishedWrites,
}

impl<'a> Facts<'a> {
    /// The namespace without this write. Each layer hides what those before it say of an object.
    pub fn view(&self, assume: Assume) -> View<'a> {
        let (write, evidence) = (self.write, self.evidence);
        let mut view = self.cache.view(Origin::Write, &write.namespace);
        view = evidence.lists.values().fold(view, View::with);
        // Existing pods count for an HPA and for a create. They do not count for an updated
        // workload, which replaces them.
        if write.object.hpa().is_some() || write.old.is_none() {
            view = evidence.pods.values().fold(view, View::with);
        }
        view = view
            .with(&evidence.objects)
            .with_measurements(&evidence.measurements);
        if assume == Assume::EarlierDryRunAndUnfinishedWrites {
            view = view.with(&evidence.unfinished);
        }
        if assume != Assume::Nothing
            && let Some(bundle) = self.bundle
        {
            view = view.with(&bundle.previous);
        }
        match self.bundle {
            Some(bundle) => view.with(&bundle.current),
            None => view,
        }
    }

    /// Whether the cache can be trusted to have every write that was admitted before this one.
    ///
    /// It is wrongly true in two cases, which docs/admission.md lists as known gaps. In both, a write
    /// that brings a fault in, or one that removes it, can be missed.
    ///
    /// - A replica that cannot reach the leader admits writes by itself, and the leader learns of
    ///   those only from the watch, some milliseconds later.
    /// - A watch whose connection stays open and delivers nothing is noticed after 90 seconds. A
    ///   write in flight that expires is no sign of that, because admitted writes often fail.
    pub fn is_cache_current(&self) -> bool {
        self.sees_every_write && self.cache.is_current(self.now)
    }

    /// Such an object is not stored, so there is nothing to read.
    pub fn is_in_write_or_bundle(&self, key: &Key) -> bool {
        *key == self.write.key()
            || self
                .bundle
                .is_some_and(|bundle| bundle.current.get(key).is_some())
    }

    /// A workload's whole template after the write, if that is known.
    pub fn template(&self, workload: &Key) -> Option<&'a TemplateJson> {
        if *workload == self.write.key() {
            return self.write.template.as_ref();
        }
        let remembered = self
            .bundle
            .and_then(|bundle| bundle.templates.get(workload));
        remembered.or(self.evidence.templates.get(workload))
    }
}
