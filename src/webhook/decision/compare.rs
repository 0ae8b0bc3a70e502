//! Builds the namespace as it is before and after a write, and judges each affected HPA.

use std::collections::BTreeSet;

use super::{
    affected::affected_hpas,
    evidence::ProbedTemplate,
    facts::{Assume, Facts},
    hpa_findings::Comparison,
    injection::{self, Observation},
    judgement::{JudgedFinding, Judgement},
    predecessor::predecessor,
};
use crate::{
    model::{Object, Pod, Workload},
    policy::Verdict,
    rules::{Inventory, View},
};

/// How many HPAs are judged for a pod or a workload. More than one is already a fault.
pub const MAX_HPAS_OF_PODS: usize = 20;
/// The same for an object that can affect a whole namespace, such as a quota.
const MAX_HPAS: usize = 2_000;

/// The verdicts that the rules and the policy give, if the facts are complete.
pub fn compare(facts: &Facts, assume: Assume) -> Judgement {
    let without_write = facts.view(assume);
    let observed = observed_workloads(facts, &without_write);
    let base = without_write.with(&observed);
    let object = written_object(facts, &base);
    let new = Inventory::from_iter([with_observed_pods(
        facts,
        &object,
        ProbedTemplate::Current(object.key()),
    )]);
    let after = base.clone().with(&new);

    let predecessor = predecessor(facts, &after);
    let old = facts
        .write
        .old
        .as_ref()
        .map(|old| with_observed_pods(facts, old, ProbedTemplate::Replaced));
    let mut replaced = Inventory::default();
    replaced.set(object.key(), old);
    if let Some(deleted) = predecessor.clone() {
        replaced.insert(deleted.workload.into());
        replaced.insert(deleted.hpa.into());
    }
    let before = base.with(&replaced);

    let comparison = Comparison {
        facts,
        object: &object,
        before,
        after,
        replaces_deleted: predecessor.is_some(),
    };
    judge_affected_hpas(&comparison)
}

fn judge_affected_hpas(comparison: &Comparison) -> Judgement {
    let object = comparison.object;
    let limit = if object.pod_spec().is_some() {
        MAX_HPAS_OF_PODS
    } else {
        MAX_HPAS
    };
    let mut hpas = affected_hpas(&comparison.after, object, limit + 1);
    let mut not_judged = Vec::new();
    if hpas.len() > limit {
        hpas.truncate(limit);
        not_judged.push(format!("it affects more than {limit} HPAs"));
    }
    let (mut findings, mut ignored) = (Vec::new(), Vec::new());
    for hpa in hpas {
        for judged in comparison.judge_hpa(hpa) {
            if judged.verdict == Verdict::Ignored {
                ignored.push(judged.finding);
            } else if !findings.iter().any(|other| is_mirrored_by(&judged, other)) {
                findings.push(judged);
            }
        }
    }
    Judgement {
        object: object.clone(),
        findings,
        ignored,
        failure: None,
        not_judged,
    }
}

/// The other workloads, with what other webhooks add to their pods. That is known from a probe, or
/// else from a running pod and its revision. So these are the workloads for which either was read.
fn observed_workloads(facts: &Facts, view: &View) -> Inventory {
    let probed = facts
        .evidence
        .probes
        .keys()
        .filter_map(|probe| match probe {
            ProbedTemplate::Current(key) => Some(key),
            ProbedTemplate::Replaced => None,
        });
    let keys: BTreeSet<_> = probed.chain(facts.evidence.revisions.keys()).collect();
    let others = keys.into_iter().filter(|key| **key != facts.write.key());
    let workloads = others.filter_map(|key| view.get(key).found());
    workloads
        .map(|workload| {
            with_observed_pods(facts, workload, ProbedTemplate::Current(workload.key()))
        })
        .collect()
}

/// A workload with what other webhooks add to its pods. While that still needs a read, the
/// template decides for this round, and `plan` asks for the read if it matters.
fn with_observed_pods(facts: &Facts, object: &Object, probe: ProbedTemplate) -> Object {
    let Some(workload) = object.workload() else {
        return object.clone();
    };
    match injection::observe(facts, workload, probe) {
        Observation::Known(observed) => Workload {
            observed: Some(observed.into()),
            ..workload.clone()
        }
        .into(),
        Observation::Unknown | Observation::Needs(_) => object.clone(),
    }
}

/// A pod with its injected containers marked. Any other object as it is.
fn written_object(facts: &Facts, view: &View) -> Object {
    let Some(pod) = facts.write.object.pod() else {
        return facts.write.object.clone();
    };
    let mut spec = pod.spec.clone();
    if facts.bundle.is_some() && facts.write.old.is_none() {
        // The API server has not applied the LimitRanges that exist only in this dry run.
        spec = view.with_request_defaults(&spec);
    }
    if let Some(workload) = pod.workload().and_then(|key| view.workload(&key)) {
        spec = spec.marking_injected(&workload.template.spec);
    }
    Pod {
        spec,
        ..pod.clone()
    }
    .into()
}

/// Two HPAs that overlap each report the other, and once is enough. A refusal is never dropped in
/// favour of a warning.
fn is_mirrored_by(judged: &JudgedFinding, other: &JudgedFinding) -> bool {
    let (own, theirs) = (&judged.finding, &other.finding);
    own.rule == theirs.rule
        && own.related.as_ref() == Some(&theirs.subject)
        && theirs.related.as_ref() == Some(&own.subject)
        && (other.verdict.refuses_when_enforcing() || !judged.verdict.refuses_when_enforcing())
}
