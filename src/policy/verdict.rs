//! From a finding at a write to a verdict: refuse the write that brings a fault in, unless an
//! allowance lets it in.

use super::{
    ALLOWANCES, Allowance,
    context::{FindingContext, is_repaired_workload, is_written_before_target},
};
use crate::{
    model::{Mode, Object, Tool},
    rules::{Action, Edit, target_missing, target_reference},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// An exception covers it. The client is told nothing, but it is logged and counted.
    Ignored,
    Warn,
    /// A warning in place of a refusal, because this allowance applies.
    Allow(&'static Allowance),
    /// A warning in place of a refusal, because the mode is `warn`.
    WouldRefuse,
    /// A warning in place of a refusal, because a read failed.
    Unconfirmed,
    Refuse,
}

impl Verdict {
    pub fn refuses_when_enforcing(self) -> bool {
        matches!(self, Self::Refuse | Self::WouldRefuse)
    }
}

/// A repair that is not made, because the HPA would at once scale its target down.
#[derive(Debug, PartialEq)]
pub struct ScaleDown {
    pub running: i32,
    pub max_replicas: i32,
}

impl FindingContext<'_> {
    /// `None` means that nothing is said.
    pub fn verdict(&self) -> Option<Verdict> {
        if self.action() == Action::Off || self.repeats_advice() || self.target_comes_next() {
            return None;
        }
        let verdict = self.verdict_without_exception();
        if self.policy.exception(self.finding).is_none() {
            Some(verdict)
        } else if self.write.controller_pod().is_some() && !verdict.refuses_when_enforcing() {
            // The pod is admitted without the exception too, so it is not counted as ignored.
            None
        } else {
            Some(Verdict::Ignored)
        }
    }

    fn verdict_without_exception(&self) -> Verdict {
        if !self.finding.rule.denies_under(self.action()) || !self.finding.certain {
            return Verdict::Warn;
        }
        if let Some(allowance) = ALLOWANCES
            .iter()
            .find(|allowance| (allowance.applies)(self))
        {
            return Verdict::Allow(allowance);
        }
        if self.policy.mode == Mode::Enforce {
            Verdict::Refuse
        } else if self.repair_when_enforcing().is_some() {
            Verdict::Warn
        } else {
            Verdict::WouldRefuse
        }
    }

    /// The patch that the mutating webhook makes for this finding.
    pub fn repair(&self) -> Option<Edit> {
        if self.policy.mode != Mode::Enforce
            || self.policy.exception(self.finding).is_some()
            || self.withheld_repair().is_some()
        {
            return None;
        }
        self.repair_when_enforcing()
    }

    /// Repairing the reference of a stored HPA makes it enforce `maxReplicas` for the first time.
    pub fn withheld_repair(&self) -> Option<ScaleDown> {
        let stored = self.write.old.as_ref()?.hpa()?;
        let hpa = self.write.object.hpa()?;
        let is_broken = !stored.reference.resolves() && !hpa.reference.resolves();
        if self.finding.rule != &target_reference::RULE
            || self.action() != Action::Repair
            || !is_broken
        {
            return None;
        }
        let running = self.view.workload(&hpa.target)?.replicas;
        (running > hpa.max_replicas).then_some(ScaleDown {
            running,
            max_replicas: hpa.max_replicas,
        })
    }

    fn repair_when_enforcing(&self) -> Option<Edit> {
        let object = &self.write.object;
        let may_patch = match object {
            Object::Pod(pod) => pod.meta.owner.is_some(),
            // A controller would write its own version back.
            _ if object.meta().owner.is_some() || self.write.is_restore() => false,
            _ => object.kind().is_autoscaler() || is_repaired_workload(object.kind()),
        };
        if self.action() != Action::Repair || !may_patch {
            return None;
        }
        let edit = self.policy.repair(self.finding)?;
        (edit.object == object.key()).then_some(edit)
    }

    /// Advice is given once, at the write that makes it apply.
    fn repeats_advice(&self) -> bool {
        let rule = self.finding.rule;
        let is_advice = !rule.denies_under(self.action()) && !rule.default.denies();
        is_advice
            && self
                .earlier()
                .is_some_and(|earlier| earlier.problem == self.finding.problem)
    }

    /// Whether the HPA's target is missing only because the same tool writes it later.
    fn target_comes_next(&self) -> bool {
        let Some(hpa) = self.write.object.hpa() else {
            return false;
        };
        if self.finding.rule != &target_missing::RULE {
            return false;
        }
        let in_helm_order = hpa
            .meta
            .release
            .as_ref()
            .is_some_and(|release| release.tool != Tool::Flux);
        (self.write.dry_run && self.write.by_gitops)
            || (in_helm_order && is_written_before_target(hpa))
    }
}
