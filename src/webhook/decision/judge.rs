//! The verdicts on a write, and how far they can be trusted.

use std::collections::BTreeMap;

use super::{
    compare::compare,
    evidence::ProbedTemplate,
    facts::{Assume, Facts},
    injection::{self, Observation},
    judgement::{JudgedFinding, Judgement},
};
use crate::{
    cluster::Failure,
    model::{Key, Object, Workload},
    policy::Verdict,
    rules::{View, missing_requests},
};

const EARLIER_DRY_RUN: &str = "objects of an earlier dry run by the same client";
const UNFINISHED_WRITE: &str = "another write, which is not stored yet";

/// `compare` gives the verdicts from what is certain. The steps after it can add a warning or turn
/// a refusal into a warning. None of them adds a refusal.
pub fn judge(facts: &Facts) -> Judgement {
    let mut judgement = compare(facts, Assume::Nothing);
    if facts
        .bundle
        .is_some_and(|bundle| !bundle.previous.is_empty())
    {
        let with_them = compare(facts, Assume::EarlierDryRun);
        admit_what_earlier_dry_run_fixes(&mut judgement, &with_them);
        warn_of_further_faults(&mut judgement, with_them, EARLIER_DRY_RUN);
    }
    // A write that is not stored in time has most likely failed, so it prevents no refusal.
    if !facts.evidence.unfinished.is_empty() {
        let with_them = compare(facts, Assume::EarlierDryRunAndUnfinishedWrites);
        warn_of_further_faults(&mut judgement, with_them, UNFINISHED_WRITE);
    }
    admit_renamed_hpa(facts, &mut judgement);
    admit_after_failed_reads(facts, &mut judgement);
    if facts.evidence.pods_are_forbidden {
        judgement
            .not_judged
            .push("scaleguard may not list pods here".into());
    }
    if facts.bundle.is_some_and(|bundle| bundle.is_incomplete) {
        admit_incomplete_dry_run(&mut judgement);
    }
    judgement
}

/// `with_them` is the judgement if the objects of the earlier dry run are applied too.
fn admit_what_earlier_dry_run_fixes(judgement: &mut Judgement, with_them: &Judgement) {
    for judged in &mut judgement.findings {
        if judged.verdict.refuses_when_enforcing() && !with_them.refuses(&judged.finding) {
            judged.verdict = Verdict::Warn;
            judged.finding.problem += &format!(" (unless {EARLIER_DRY_RUN} are applied too)");
        }
    }
}

/// Any of the forgotten objects may have removed a fault: a workload, a LimitRange or a VPA.
fn admit_incomplete_dry_run(judgement: &mut Judgement) {
    for judged in &mut judgement.findings {
        if judged.verdict.refuses_when_enforcing() {
            judged.verdict = Verdict::Warn;
        }
    }
    judgement
        .not_judged
        .push("the earlier objects of this dry run were too large to remember".into());
}

/// Warns of the faults that only `with_them` refuses. `cause` names the objects that it assumes.
fn warn_of_further_faults(judgement: &mut Judgement, with_them: Judgement, cause: &str) {
    for mut judged in with_them.findings {
        let is_reported = judgement
            .findings
            .iter()
            .any(|other| other.finding.same_fault(&judged.finding));
        if judged.verdict.refuses_when_enforcing() && !is_reported {
            judged.finding.problem += &format!(" (this depends on {cause})");
            judgement.findings.push(JudgedFinding {
                verdict: Verdict::Warn,
                repair: None,
                ..judged
            });
        }
    }
}

/// `kubectl apply` sends nothing for an unchanged workload. So when a bundle is run again with its
/// HPA renamed, no repeated object shows that the first HPA belongs to the run before.
fn admit_renamed_hpa(facts: &Facts, judgement: &mut Judgement) {
    let Some(hpa) = facts.write.object.hpa() else {
        return;
    };
    let stored = |key: &Key| facts.cache.get(&facts.write.namespace, key).is_some();
    if facts.bundle.is_none() || facts.is_in_write_or_bundle(&hpa.target) || !stored(&hpa.target) {
        return;
    }
    let view = facts.view(Assume::Nothing);
    let may_be_old_name = |key: &Key| {
        let other = view.get(key).found().and_then(Object::target);
        key.kind == hpa.kind()
            && other == Some(&hpa.target)
            && !stored(key)
            && facts.is_in_write_or_bundle(key)
    };
    for judged in &mut judgement.findings {
        if judged.verdict.refuses_when_enforcing()
            && judged.finding.related.as_ref().is_some_and(may_be_old_name)
        {
            judged.verdict = Verdict::Warn;
        }
    }
}

/// After the evidence's `failure` nothing is refused. After a failed probe, only the requests of
/// the probed workload are unknown.
fn admit_after_failed_reads(facts: &Facts, judgement: &mut Judgement) {
    let probe_failures = probe_failures(facts, judgement);
    for judged in &mut judgement.findings {
        let is_about_requests = judged.finding.rule == &missing_requests::RULE;
        let needs_probe = is_about_requests && probe_failures.contains_key(&judged.finding.subject);
        if facts.evidence.failure.is_some() || needs_probe {
            if judged.verdict.refuses_when_enforcing() {
                judged.verdict = Verdict::Unconfirmed;
            }
            if is_about_requests {
                judged.repair = None;
            }
        }
    }
    judgement.failure = facts
        .evidence
        .failure
        .clone()
        .or(probe_failures.into_values().next());
}

/// The workloads for which a failed probe leaves it unknown what another webhook adds to the pods.
///
/// | a known webhook selects the pods | the probe | running pods | what decides |
/// |---|---|---|---|
/// | yes | fails for now: a timeout, a 429, a 5xx or a full quota | any | nothing |
/// | yes | is denied, as by a policy | some | the running pods |
/// | yes | is denied | none | the template, which can admit but cannot refuse |
/// | yes | is off (`probe: false`) | any | the running pods, or else the template |
/// | no | fails in any way | any | the running pods, or else the template |
///
/// Running pods show only what the webhook did when they started, and it may have changed since.
/// So they do not replace a probe that can work at a later write. A policy denies every probe, and
/// there they are the best evidence that will ever exist.
///
/// Without running pods, a denied probe and a probe that is off leave the same doubt, and are
/// decided differently on purpose. Most clusters have some webhook for pods, and few of those add
/// requests. `probe: false` holds for a whole cluster, and for every cluster before 1.30, so to
/// admit there would switch the rule off for all new workloads. A denial concerns one pod, and the
/// `unconfirmed` warning names it, so that someone can correct it.
///
/// A fault that is admitted unconfirmed is still caught at the pods of a Deployment's first rollout.
/// In the last row only an unlisted webhook could change the pods, which is much rarer than a full
/// quota.
fn probe_failures(facts: &Facts, judgement: &Judgement) -> BTreeMap<Key, Failure> {
    let view = facts.view(Assume::Nothing);
    let mut failures = BTreeMap::new();
    for (probe, result) in &facts.evidence.probes {
        let (Err(failure), Some(workload)) = (result, probed_workload(facts, &view, probe)) else {
            continue;
        };
        let key = workload.key();
        let has_no_running_pod = matches!(
            injection::observe(facts, workload, probe.clone()),
            Observation::Unknown
        );
        let template_is_refused = has_no_running_pod
            && judgement
                .refusals_when_enforcing()
                .any(|finding| finding.subject == key);
        if injection::may_be_mutated(&view, workload)
            && (injection::is_temporary(failure) || template_is_refused)
        {
            let message = format!("the dry-run pod for {key} was not created: {failure}");
            failures.entry(key).or_insert(Failure {
                message,
                ..failure.clone()
            });
        }
    }
    failures
}

fn probed_workload<'a>(
    facts: &Facts<'a>,
    view: &View<'a>,
    probe: &ProbedTemplate,
) -> Option<&'a Workload> {
    match probe {
        ProbedTemplate::Replaced => facts.write.old.as_ref()?.workload(),
        ProbedTemplate::Current(key) if *key == facts.write.key() => facts.write.object.workload(),
        ProbedTemplate::Current(key) => view.workload(key),
    }
}
