//! What a review must still read. A healthy write needs little or nothing, and a refusal needs
//! everything that it rests on.
//!
//! These are the rounds of two refusals for `missing-requests`, where no other webhook changes pods:
//!
//! | step | a new HPA for a running Deployment | a new Deployment under an HPA |
//! |---|---|---|
//! | `read_counted_pods` | list the pods | list the pods |
//! | `wait_for_simultaneous_writes` | wait 300 ms | wait 300 ms |
//! | `confirm_refusals` | read the Deployment, Namespace and LimitRanges | read the HPA, Namespace, LimitRanges and ReplicaSets, and probe |
//! | `confirm_refusals` | probe, now that the whole template is known | |
//! | `confirm_refusals` | list the ReplicaSets, to compare the pods with the probe | |
//! | `read_pod_usage` | read the pods' usage | |
//!
//! With such a webhook, the probe and the reads that it needs come before the wait. `injection`
//! says which reads those are.

use std::collections::BTreeSet;

use super::{
    affected::{affected_hpas, related_writes},
    compare::MAX_HPAS_OF_PODS,
    evidence::{ProbedTemplate, Read},
    facts::{Assume, Facts},
    injection::{Observation, may_be_mutated, observe},
    judgement::Judgement,
};
use crate::{
    cluster::Freshness,
    model::{Hpa, Key, Kind, Object, Pod, Workload},
    policy::Verdict,
    rules::{Autoscaler, Finding, Inventory, View, missing_requests, unknown_container},
};

/// Each step returns the reads that it still needs. A step runs once those before it need none.
type Step = fn(&Plan) -> Vec<Read>;

pub fn reads_before_verdict(facts: &Facts, judgement: &Judgement) -> Vec<Read> {
    let steps = [
        wait_for_writes_in_flight,
        read_target_and_hpas,
        read_counted_pods,
        probe_for_injected_containers,
        wait_for_simultaneous_writes,
        confirm_refusals,
        read_pod_usage,
    ];
    first_reads(facts, judgement, &steps)
}

/// For `/mutate`, which never refuses. A finding that would be refused is repaired there, and
/// needs the same proof.
pub fn reads_before_repair(facts: &Facts, judgement: &Judgement) -> Vec<Read> {
    let steps: &[Step] = match facts.write.object {
        // The pod in the review already has its injected containers.
        Object::Pod(_) => &[],
        Object::Hpa(_) => &[confirm_reference_repair],
        // Only `replicas-fight` is left. The old count is in the review, and the HPA in the cache.
        _ if !facts.config.may_repair(&missing_requests::RULE) => &[],
        _ => &[
            wait_for_writes_in_flight,
            read_target_and_hpas,
            probe_for_injected_containers,
            confirm_refusals,
        ],
    };
    first_reads(facts, judgement, steps)
}

struct Plan<'a> {
    facts: &'a Facts<'a>,
    judgement: &'a Judgement,
    /// The namespace after the write.
    view: View<'a>,
    /// The same, with the objects that may not come to exist.
    uncertain_view: View<'a>,
}

fn first_reads(facts: &Facts, judgement: &Judgement, steps: &[Step]) -> Vec<Read> {
    // After a failed read nothing is refused, so further reads would only delay the write.
    if facts.evidence.failure.is_some() {
        return Vec::new();
    }
    let written = Inventory::from_iter([facts.write.object.clone()]);
    let plan = Plan {
        facts,
        judgement,
        view: facts.view(Assume::Nothing).with(&written),
        uncertain_view: facts
            .view(Assume::EarlierDryRunAndUnfinishedWrites)
            .with(&written),
    };
    for step in steps {
        let reads = step(&plan);
        if !reads.is_empty() {
            return without_repeats(reads);
        }
    }
    Vec::new()
}

fn without_repeats(reads: Vec<Read>) -> Vec<Read> {
    let mut distinct = Vec::new();
    for read in reads {
        if !distinct.contains(&read) {
            distinct.push(read);
        }
    }
    distinct
}

/// Earlier writes that affect the same HPAs must be stored, or have failed.
fn wait_for_writes_in_flight(plan: &Plan) -> Vec<Read> {
    related_writes(plan.facts)
        .into_iter()
        .cloned()
        .map(Read::WaitForWrite)
        .collect()
}

/// The target of an HPA, and the HPAs of a workload, where the cache may lack them.
fn read_target_and_hpas(plan: &Plan) -> Vec<Read> {
    let (facts, write) = (plan.facts, plan.facts.write);
    let may_be_behind = !facts.is_cache_current() && write.changes_counted_pods();
    let mut reads = Vec::new();
    // A controller's workload is never refused, and some controllers write many.
    let is_users_workload =
        write.object.workload().is_some() && write.object.meta().owner.is_none();
    if may_be_behind && (write.object.hpa().is_some() || is_users_workload) {
        reads.extend(plan.list_if_unread(Kind::Hpa));
        // A cluster that does not use KEDA is not asked for its kind.
        if write.object.kind() == Kind::ScaledObject
            || facts.cache.objects(Kind::ScaledObject).next().is_some()
        {
            reads.extend(plan.list_if_unread(Kind::ScaledObject));
        }
    }
    if let Some(hpa) = write.object.hpa()
        && write.changes_counted_pods()
    {
        // Custom targets are polled and not watched, and the cache has no ReplicaSet of a Deployment.
        let is_cached = plan.view.workload(&hpa.target).is_some();
        if (may_be_behind || !is_cached)
            && (hpa.target.kind.is_scalable() || hpa.target.kind == Kind::Custom)
        {
            reads.extend(plan.object_if_unread(hpa.target.clone()));
        }
    }
    reads
}

/// The pods that an HPA begins to count, because it is new or its target is. No cache holds pods.
fn read_counted_pods(plan: &Plan) -> Vec<Read> {
    let write = plan.facts.write;
    let target = match &write.object {
        Object::Hpa(hpa) if hpa.is_paused() => return Vec::new(),
        Object::Hpa(hpa) if write.changes_counted_pods() => &hpa.target,
        // The pods may show why it fails, which the user is then told.
        Object::Hpa(hpa) if write.changes_spec() && hpa.status.is_failing() => &hpa.target,
        Object::Workload(_) if write.old.is_none() && plan.is_target(&write.key()) => &write.key(),
        _ => return Vec::new(),
    };
    match plan.view.selector_of(target) {
        Some(selector) if plan.facts.evidence.pods_under(selector).is_none() => {
            vec![Read::Pods(
                selector.clone(),
                plan.freshness_for_pods(target),
            )]
        }
        _ => Vec::new(),
    }
}

/// What other webhooks add to the counted pods, if there are such webhooks and it can matter.
fn probe_for_injected_containers(plan: &Plan) -> Vec<Read> {
    let write = plan.facts.write;
    if write.object.pod().is_some() || !write.changes_spec() {
        return Vec::new();
    }
    let workloads = workloads_to_probe(plan).into_iter();
    workloads
        .filter(|workload| may_be_mutated(&plan.view, workload))
        .filter_map(|workload| plan.next_read_to_observe(workload))
        .collect()
}

fn workloads_to_probe<'a>(plan: &'a Plan) -> Vec<&'a Workload> {
    let write = plan.facts.write;
    let findings = plan.judgement.findings.iter().map(|judged| &judged.finding);
    let suspects: Vec<_> = findings
        .filter(|finding| depends_on_containers(finding))
        .collect();
    let needs_containers = |hpa: &Hpa| {
        let is_in_question =
            write.changes_counted_pods() || hpa.status.is_failing() || !suspects.is_empty();
        is_in_question && hpa.resource_metrics().next().is_some()
    };
    match &write.object {
        Object::Hpa(hpa) if needs_containers(hpa) => {
            let counted = Autoscaler::new(&plan.view, hpa).counted;
            counted
                .iter()
                .filter_map(|counted| counted.object.workload())
                .collect()
        }
        Object::Workload(workload) => {
            // A Rollout's template may be in another workload.
            let source = plan
                .view
                .template_of(&write.object)
                .and_then(Object::workload);
            let workload = source.unwrap_or(workload);
            let hpas = || affected_hpas(&plan.uncertain_view, &write.object, MAX_HPAS_OF_PODS);
            // The caller tests `may_be_mutated` too. Here it saves the search for the HPAs.
            if may_be_mutated(&plan.view, workload) && hpas().into_iter().any(needs_containers) {
                vec![workload]
            } else {
                Vec::new()
            }
        }
        Object::Hpa(_) => Vec::new(),
        _ => suspects
            .iter()
            .filter_map(|finding| plan.view.workload(&finding.subject))
            .collect(),
    }
}

fn depends_on_containers(finding: &Finding) -> bool {
    finding.rule == &missing_requests::RULE || finding.rule == &unknown_container::RULE
}

/// The client may have sent another write at the same time, which removes the fault. A dry run
/// and a write in mode `warn` wait too, so that they predict the real refusal. A pod does not,
/// because only its own requests count.
fn wait_for_simultaneous_writes(plan: &Plan) -> Vec<Read> {
    let (facts, written) = (plan.facts, plan.facts.write.key());
    // Another object of the fault may be written next if it exists, or is a scalable workload.
    let may_be_written_next = |key: Key| {
        key != written && (key.kind.is_scalable() || plan.view.get(&key).found().is_some())
    };
    let may_be_fixed_by_another_write = plan
        .judgement
        .refusals_when_enforcing()
        .any(|finding| finding.involved().any(may_be_written_next));
    if may_be_fixed_by_another_write
        && written.kind != Kind::Pod
        && !facts.evidence.has_waited_for_simultaneous_writes
    {
        vec![Read::WaitForSimultaneousWrites {
            is_cache_current: facts.is_cache_current(),
        }]
    } else {
        Vec::new()
    }
}

/// Everything that a refusal rests on, and the LimitRanges, probe and revisions that could excuse it.
/// It runs for several rounds, because `injection` asks for one read at a time.
///
/// VPAs come from the cache alone, and count as absent while they cannot be listed. A read of an
/// optional kind that always fails would switch every refusal off.
fn confirm_refusals(plan: &Plan) -> Vec<Read> {
    let refusals: Vec<_> = plan.judgement.refusals_when_enforcing().collect();
    if refusals.is_empty() {
        return Vec::new();
    }
    let mut reads: Vec<_> = objects_behind(plan, &refusals)
        .into_iter()
        .filter_map(|key| plan.object_if_unread(key))
        .collect();

    for finding in refusals
        .iter()
        .filter(|finding| finding.rule == &missing_requests::RULE)
    {
        if let Some(workload) = plan.view.workload(&finding.subject) {
            reads.extend(plan.list_if_unread(Kind::LimitRange));
            // Probe even if no webhook is known: a managed control plane can have unlisted ones.
            reads.extend(plan.next_read_to_observe(workload));
        }
    }
    reads.extend(revisions(plan));
    reads
}

/// The objects in the findings, their targets and owners, and the Namespace for its mode label.
fn objects_behind(plan: &Plan, refusals: &[&Finding]) -> BTreeSet<Key> {
    let mut keys: BTreeSet<_> = refusals
        .iter()
        .flat_map(|finding| finding.involved())
        .collect();
    let involved: Vec<_> = keys
        .iter()
        .filter_map(|key| plan.view.get(key).found())
        .collect();
    keys.extend(
        involved
            .iter()
            .filter_map(|object| object.target())
            .cloned(),
    );
    keys.extend(
        involved
            .iter()
            .filter_map(|object| object.pod())
            .filter_map(Pod::workload),
    );
    if let Some(pod) = plan.facts.write.controller_pod() {
        keys.extend(pod.meta.owner.as_ref().map(|owner| owner.key()));
    }
    keys.insert(Key::new(Kind::Namespace, plan.view.namespace));
    // A custom kind that is no target may have no scale subresource to read it by.
    keys.retain(|key| key.kind != Kind::Custom || plan.is_target(key));
    keys
}

/// What the pods use, to size the request that a refusal asks for. Only a write that is refused
/// waits for the metrics API.
fn read_pod_usage(plan: &Plan) -> Vec<Read> {
    if plan.facts.evidence.has_read_samples {
        return Vec::new();
    }
    for judged in &plan.judgement.findings {
        let finding = &judged.finding;
        if judged.verdict == Verdict::Refuse
            && finding.rule == &missing_requests::RULE
            && plan
                .view
                .workload(&finding.subject)
                .is_some_and(|workload| workload.current_replicas > 0)
            && let Some(selector) = plan.view.selector_of(&judged.hpa.target)
        {
            return vec![Read::Samples(selector.clone())];
        }
    }
    Vec::new()
}

/// The revisions that the allowances `rollback`, `adopts-orphans` and `release-rollback` need.
fn revisions(plan: &Plan) -> Option<Read> {
    let workload = match &plan.facts.write.object {
        Object::Hpa(hpa) if hpa.meta.release.is_some() => plan.view.workload(&hpa.target)?,
        object => object.workload()?,
    };
    if workload.kind.revisions().is_none()
        || plan.facts.evidence.revisions.contains_key(&workload.key())
    {
        return None;
    }
    Some(Read::Revisions(workload.clone().into()))
}

/// The namespace's mode, whether the target's kind is served, and the replicas that the repaired
/// HPA could take away.
fn confirm_reference_repair(plan: &Plan) -> Vec<Read> {
    let write = plan.facts.write;
    let Some(hpa) = write.object.hpa() else {
        return Vec::new();
    };
    let stored = write
        .old
        .as_ref()
        .and_then(Object::hpa)
        .map(|stored| &stored.reference);
    if stored == hpa.reference.repaired().as_ref() {
        // The same manifest is applied again, and its repair restores the stored reference.
        return Vec::new();
    }
    let mut reads =
        Vec::from_iter(plan.object_if_unread(Key::new(Kind::Namespace, plan.view.namespace)));
    if hpa.target.kind.is_crd() && plan.facts.evidence.groups_serving_target.is_none() {
        reads.push(Read::GroupsServing(hpa.target.kind));
    }
    if stored.is_some_and(|stored| !stored.resolves()) {
        reads.extend(plan.object_if_unread(hpa.target.clone()));
    }
    reads
}

impl Plan<'_> {
    fn object_if_unread(&self, key: Key) -> Option<Read> {
        if self.facts.is_in_write_or_bundle(&key) || self.facts.evidence.has_read(&key) {
            return None;
        }
        Some(Read::Object(key))
    }

    fn list_if_unread(&self, kind: Kind) -> Option<Read> {
        if self.facts.evidence.lists.contains_key(&kind) {
            None
        } else {
            Some(Read::List(kind))
        }
    }

    /// The next read that `injection` needs for a workload's pods. If the written workload has a finding, that
    /// includes its old template, to tell whether the fault is new.
    fn next_read_to_observe(&self, workload: &Workload) -> Option<Read> {
        let (facts, key) = (self.facts, workload.key());
        if let Observation::Needs(read) =
            observe(facts, workload, ProbedTemplate::Current(key.clone()))
        {
            return Some(*read);
        }
        if key != facts.write.key() || self.judgement.findings.is_empty() {
            return None;
        }
        let old = facts.write.old.as_ref()?.workload()?;
        match observe(facts, old, ProbedTemplate::Replaced) {
            Observation::Needs(read) => Some(*read),
            Observation::Known(_) | Observation::Unknown => None,
        }
    }

    /// The API server's watch cache may lack the newest pods. That is safe if those pods equal their
    /// template: no bare pod was admitted recently, and no webhook changes pods.
    fn freshness_for_pods(&self, target: &Key) -> Freshness {
        let facts = self.facts;
        let target = self.view.workload(target);
        if target.is_some_and(|target| !may_be_mutated(&self.view, target))
            && facts.is_cache_current()
            && !facts.cache.in_flight.has_recent_pod(facts.now)
        {
            Freshness::WatchCache
        } else {
            Freshness::Latest
        }
    }

    fn is_target(&self, key: &Key) -> bool {
        self.view.hpas_targeting(key.clone()).next().is_some()
    }
}
