//! The findings of one HPA that concern a write, each with its verdict.

use super::{facts::Facts, judgement::JudgedFinding};
use crate::{
    model::{Hpa, Key, Mode, Object},
    policy::{FindingContext, History, Policy, ScaleDown, awaits_repair},
    rules::{self, Finding, View, WriteUnderHpa, missing_requests, target_reference},
};

/// The namespace before and after a write.
pub struct Comparison<'a> {
    pub facts: &'a Facts<'a>,
    pub object: &'a Object,
    pub before: View<'a>,
    pub after: View<'a>,
    /// `before` has the deleted workload and HPA that this write brings back.
    pub replaces_deleted: bool,
}

/// One HPA's findings.
#[derive(Default)]
struct Findings {
    /// Empty if the HPA is new, or if there are no findings after the write.
    before: Vec<Finding>,
    /// Only those that concern this write.
    after: Vec<Finding>,
}

impl Comparison<'_> {
    pub fn judge_hpa(&self, hpa: &Hpa) -> Vec<JudgedFinding> {
        let facts = self.facts;
        let findings = self.findings(hpa);
        if findings.after.is_empty() {
            return Vec::new();
        }
        let owner_of_revisions = self
            .object
            .hpa()
            .map_or(self.object.key(), |hpa| hpa.target.clone());
        let history = History {
            revisions: facts
                .evidence
                .revisions
                .get(&owner_of_revisions)
                .map_or(&[], Vec::as_slice),
            target_template: facts.template(&hpa.target).map(|template| template.digest),
            replaces_deleted: self.replaces_deleted,
            was_excused: &|key| self.was_excused(key),
        };
        let policy = Policy::new(facts.config, &self.after, facts.now);
        let mut judged = Vec::new();
        for finding in &findings.after {
            let context = FindingContext {
                finding,
                write: facts.write,
                policy: &policy,
                view: &self.after,
                findings_before: &findings.before,
                history: &history,
            };
            if let Some(verdict) = context.verdict() {
                let repair = if self.is_ambiguous_reference(finding, hpa) {
                    None
                } else {
                    context.repair()
                };
                judged.push(JudgedFinding {
                    finding: self.explained(&context),
                    verdict,
                    hpa: hpa.clone(),
                    repair,
                });
            }
        }
        judged
    }

    fn findings(&self, hpa: &Hpa) -> Findings {
        let (write, key) = (self.facts.write, self.object.key());
        if self.was_counted_pod(hpa) {
            return Findings::default();
        }
        // A controller's pod is judged only for its requests. The rest was judged at its workload.
        let mut after = match write.controller_pod() {
            Some(_) => Vec::new(),
            None => rules::check(&self.after, hpa),
        };
        let under_hpa = WriteUnderHpa {
            hpa,
            before: &self.before,
            old: write.old.as_ref(),
            new: self.object,
        };
        rules::check_write(&under_hpa, &mut after);
        if after.is_empty() {
            return Findings::default();
        }
        let Some(old) = self.before.get(&hpa.key()).found().and_then(Object::hpa) else {
            return Findings {
                before: Vec::new(),
                after,
            };
        };
        let before = rules::check(&self.before, old);
        // No probe is made for a write that changes neither the counted pods nor the template. If
        // the HPA works, a webhook must add the requests that the template lacks, so this is no fault.
        let is_known_to_work =
            old.status.is_working() && !write.changes_counted_pods() && !write.starts_rollout();
        if is_known_to_work {
            after.retain(|finding| finding.rule != &missing_requests::RULE);
        }
        // A new fault always counts. An old one is reported again only to whoever writes a manifest
        // that has a part in it. `kubectl scale` writes no manifest.
        after.retain(|finding| {
            let is_new = !before.iter().any(|old| old.same_fault(finding));
            let takes_part =
                hpa.target == key || finding.involved().any(|involved| involved == key);
            is_new || (takes_part && !write.is_scale)
        });
        Findings { before, after }
    }

    /// Whether the write relabels a pod that the HPA counts already, which changes nothing for it.
    fn was_counted_pod(&self, hpa: &Hpa) -> bool {
        let Some(pod @ Object::Pod(_)) = &self.facts.write.old else {
            return false;
        };
        self.before
            .hpas_counting(pod)
            .any(|other| other.key() == hpa.key())
    }

    /// Whether the target's kind is not served, or another API group has a kind of that name too.
    fn is_ambiguous_reference(&self, finding: &Finding, hpa: &Hpa) -> bool {
        let groups = self.facts.evidence.groups_serving_target.as_ref();
        finding.rule == &target_reference::RULE
            && groups.is_some_and(|groups| *groups != [hpa.target.kind.group()])
    }

    fn was_excused(&self, key: &Key) -> bool {
        let (facts, namespace) = (self.facts, &self.facts.write.namespace);
        facts.exempt_writes.contains(namespace, key)
            || facts
                .cache
                .deletions
                .target(namespace, key, facts.now)
                .is_some()
    }

    /// The finding, with what this write's circumstances add to its text.
    fn explained(&self, context: &FindingContext) -> Finding {
        let mut finding = context.finding.clone();
        context.policy.mention_expiry(&mut finding);
        let is_enforcing = context.policy.mode == Mode::Enforce;
        let is_about_template = self.object.hpa().is_some() && finding.subject.kind.is_workload();
        if is_enforcing && is_about_template && awaits_repair(context) {
            finding.fix.action += &format!(", or restart {} to have it filled in", finding.subject);
        }
        if let Some(ScaleDown {
            running,
            max_replicas,
        }) = context.withheld_repair()
        {
            finding.problem += &format!(
                ". It is not repaired, because the HPA would at once cut {running} running replicas to its maxReplicas of {max_replicas}"
            );
        }
        let mut involved = context.finding.involved().chain(
            self.after
                .get(&finding.autoscaler)
                .found()
                .and_then(Object::target)
                .cloned(),
        );
        if let Some(remembered) =
            involved.find(|key| *key != self.object.key() && self.facts.is_in_write_or_bundle(key))
        {
            finding.problem += &format!(" ({remembered} is taken from this dry run)");
        }
        finding
    }
}
