//! What the verdict on a finding and the allowances are decided from.

use super::{Policy, Write};
use crate::{
    model::{Digest, Hpa, Key, Kind, Revision},
    rules::{Action, Finding, View},
};

/// One finding at one write, with everything that its verdict depends on.
pub struct FindingContext<'a> {
    pub finding: &'a Finding,
    pub write: &'a Write,
    pub policy: &'a Policy<'a>,
    /// The namespace as it would be after the write.
    pub view: &'a View<'a>,
    /// The findings of the same HPA before the write.
    pub findings_before: &'a [Finding],
    pub history: &'a History<'a>,
}

/// What the cluster and this replica know of earlier writes.
pub struct History<'a> {
    /// The revisions of the written workload, or of the written HPA's target.
    pub revisions: &'a [Revision],
    /// The current pod template of the written HPA's target.
    pub target_template: Option<Digest>,
    /// The write brings back a workload and its HPA that were just deleted, and `findings_before`
    /// are those of the deleted pair.
    pub replaces_deleted: bool,
    /// Whether an object was admitted whatever its faults: an exempt user wrote it, or it
    /// replaced a deleted one.
    pub was_excused: &'a dyn Fn(&Key) -> bool,
}

impl FindingContext<'_> {
    pub(super) fn action(&self) -> Action {
        self.policy.action(self.finding.rule)
    }

    /// The same finding from before the write, certain or not. A write is not to blame for a fault
    /// that may have been there already.
    pub(super) fn earlier(&self) -> Option<&Finding> {
        self.findings_before
            .iter()
            .find(|earlier| earlier.same_fault(self.finding))
    }

    /// Whether the finding involves an existing object besides the written one.
    pub fn involves_another_object(&self) -> bool {
        let written = self.write.key();
        self.finding
            .involved()
            .any(|key| key != written && self.view.get(&key).found().is_some())
    }
}

/// Whether the repairs of `missing-requests` and `replicas-fight` patch workloads of this kind.
pub fn is_repaired_workload(kind: Kind) -> bool {
    kind.is_scalable() && kind.revisions().is_some()
}

/// Whether Helm and Argo CD write this autoscaler before its target. They write the kinds that
/// they do not know last, and a ScaledObject is one of those.
pub(super) fn is_written_before_target(hpa: &Hpa) -> bool {
    let target = hpa.target.kind;
    match hpa.kind() {
        _ if target == Kind::Custom || target.is_crd() => true,
        Kind::Hpa => target == Kind::StatefulSet,
        _ => false,
    }
}
