use std::collections::BTreeSet;

use super::{
    Action, Autoscaler, Check, CountedPods, Detail, EVERYWHERE, Finding, Origin, Place, Rule, View,
    autoscaler::{MAX_OVERLAPPING_HPAS, selects_one_revision},
    view::HpaSearch,
};
use crate::model::{Hpa, Key, Kind, Object};

pub static RULE: Rule = Rule {
    id: "overlapping-hpas",
    default: Action::Deny,
    extra_actions: &[],
    summary: "Two HPAs count the same pods.",
    explanation: "\
From Kubernetes 1.26 both HPAs stop with AmbiguousSelector. Before that they overwrite each other's
replica count. It happens when two HPAs name one target, and when one target's selector also matches
another's pods.

Put all of a target's metrics into one HPA, which scales on the highest. Give each workload a label
that only its own selector matches. A ScaledObject counts as its HPA, unless it is paused.

KEDA overwrites an HPA that has the name in its ScaledObject's `horizontalPodAutoscalerConfig`, so two
autoscalers of different targets must not share that name.",
    checks: &[Check::Hpa(EVERYWHERE, check), Check::Hpa(EVERYWHERE, check_name)],
};

/// How many certain findings one HPA gets, and how many uncertain ones. Without a limit, many
/// copies of one manifest would give a finding for every pair.
const MAX_FINDINGS: usize = 5;

/// Another HPA, with the pods that both count. Without pods, the two have the same target.
type Overlap<'s, 'a> = (&'a Hpa, Option<&'s CountedPods<'a>>);

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let hpa = autoscaler.hpa;
    if !hpa.target.kind.is_scalable() && hpa.target.kind != Kind::Custom {
        return;
    }
    let (mut certain, mut uncertain) = (Vec::new(), Vec::new());
    let mut seen = BTreeSet::new();
    let mut has_more = false;
    for (other, shared) in overlaps(autoscaler) {
        if other.is_same_hpa(hpa) || !autoscaler.competes_with(other) || !seen.insert(other.key()) {
            continue;
        }
        let finding = finding(autoscaler, other, shared);
        let list = if finding.certain {
            &mut certain
        } else {
            &mut uncertain
        };
        if list.len() < MAX_FINDINGS {
            list.push(finding);
        } else {
            has_more = true;
            if finding.certain {
                break;
            }
        }
    }
    certain.append(&mut uncertain);
    if let Some(first) = certain.first_mut() {
        if autoscaler.skips_other_workloads {
            first.problem += &format!(
                " (more than {MAX_OVERLAPPING_HPAS} HPAs count these pods, so other workloads' pods were not checked for this HPA)"
            );
        } else if has_more {
            first.problem += " (more HPAs overlap than are listed)";
        }
    }
    findings.append(&mut certain);
}

fn check_name(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (view, hpa) = (autoscaler.view, autoscaler.hpa);
    let stored = view.get(&Key::new(Kind::Hpa, hpa.name())).found();
    // With default names there is no conflict between ScaledObjects, and no need to search them all.
    let has_chosen_name = hpa.name().strip_prefix("keda-hpa-") != Some(&hpa.meta.name);
    let searches =
        has_chosen_name && (hpa.kind() == Kind::ScaledObject || view.origin == Origin::Write);
    let scaled_objects = searches
        .then(|| view.all(Kind::ScaledObject))
        .into_iter()
        .flatten();
    let conflicts = |other: &&Hpa| {
        other.name() == hpa.name()
            && other.target != hpa.target
            && other.keda_owner() != Some(hpa.key())
            && hpa.keda_owner() != Some(other.key())
    };
    let mut others = scaled_objects.chain(stored).filter_map(Object::hpa);
    let Some(other) = others.find(conflicts) else {
        return;
    };
    let problem = format!(
        "{hpa} and {other} both use the HPA name {}, so KEDA overwrites one with the other",
        hpa.name()
    );
    let fix = "give the ScaledObject another horizontalPodAutoscalerConfig.name".into();
    let finding = autoscaler
        .finding(&RULE, problem, fix)
        .related_to(other.key());
    findings.push(
        finding
            .certain_if(!other.meta.deleting && view.has_hpa(other))
            .manual("other tools may know the HPA by its name"),
    );
}

/// Another HPA that counts the same pods.
pub(super) fn first_overlap<'a>(autoscaler: &Autoscaler<'a>) -> Option<&'a Hpa> {
    let mut others = overlaps(autoscaler).map(|(other, _)| other);
    others.find(|other| !other.is_same_hpa(autoscaler.hpa) && autoscaler.competes_with(other))
}

fn overlaps<'s, 'a>(
    autoscaler: &'s Autoscaler<'a>,
) -> Box<dyn Iterator<Item = Overlap<'s, 'a>> + 's> {
    let view = autoscaler.view;
    let same_target = view
        .hpas_targeting(autoscaler.hpa.target.clone())
        .map(|other| (other, None));
    if autoscaler.skips_other_workloads
        && let Some(template) = autoscaler.target_pods()
    {
        // The caller needs only the first few, and this search stops when it has them.
        let counting = view.hpas_counting(template.object);
        return Box::new(same_target.chain(counting.map(move |other| (other, Some(template)))));
    }
    let mut search = HpaSearch::new(view);
    let same_pods = autoscaler
        .counted
        .iter()
        .filter(|pods| has_pods(pods))
        .flat_map(move |pods| {
            let mut others = search.counting(pods.object);
            others.retain(|other| !selects_one_revision(view, other));
            // No cache holds a Deployment's ReplicaSets, so an HPA on one is found through its pods.
            if let Some(owner) = pods.object.pod().and_then(|pod| pod.meta.owner.as_ref())
                && owner.key().kind == Kind::ReplicaSet
            {
                others.extend(view.hpas_targeting(owner.key()));
            }
            others.into_iter().map(move |other| (other, Some(pods)))
        });
    Box::new(same_target.chain(same_pods))
}

fn finding(autoscaler: &Autoscaler, other: &Hpa, shared: Option<&CountedPods>) -> Finding {
    let hpa = autoscaler.hpa;
    let mut finding = match shared {
        Some(pods) => same_pods_finding(autoscaler, other, pods)
            .manual("a selector cannot be edited, so a workload has to be recreated"),
        None => {
            let both = both(hpa, other);
            let problem = format!("{both} both scale {}, so neither can", hpa.target);
            let kind = if other.is_made_by_keda() || hpa.is_made_by_keda() {
                "ScaledObject"
            } else {
                "HPA"
            };
            autoscaler
                .finding(
                    &RULE,
                    problem,
                    format!("move the metrics of {both} into one {kind}"),
                )
                .manual("the two HPAs' ranges and metrics have to be merged")
        }
    };
    if !hpa.reference.resolves() {
        finding.detail = Detail::HpaInactive;
    }
    finding
        .certain_if(!other.meta.deleting)
        .at(Place::REFERENCE)
        .related_to(other.key())
}

fn both(hpa: &Hpa, other: &Hpa) -> String {
    match (hpa.kind(), other.kind()) {
        (Kind::Hpa, Kind::Hpa) => format!("HPAs {} and {}", hpa.meta.name, other.meta.name),
        _ => format!("{hpa} and {other}"),
    }
}

fn same_pods_finding(autoscaler: &Autoscaler, other: &Hpa, shared: &CountedPods) -> Finding {
    let hpa = autoscaler.hpa;
    let pods = match &shared.workload {
        Some(workload) => format!("the pods of {workload}"),
        None => shared.object.key().to_string(),
    };
    let problem = format!(
        "{} both count {pods}, so neither can scale",
        both(hpa, other)
    );
    let takes_template = |rollout: &Hpa, source: &Hpa| {
        let rollout = autoscaler.view.get(&rollout.target).found();
        rollout.and_then(Object::target) == Some(&source.target)
    };
    let fix = if takes_template(hpa, other) || takes_template(other, hpa) {
        "keep one of the two, and point its scaleTargetRef at the Rollout".into()
    } else {
        format!(
            "give {} and {} selectors that match only their own pods",
            hpa.target, other.target
        )
    };
    let controller_agrees = hpa.status.is_ambiguous() || other.status.is_ambiguous();
    match [hpa, other]
        .into_iter()
        .find(|hpa| has_not_started(autoscaler.view, hpa))
    {
        Some(idle) if !controller_agrees => {
            let problem = format!("{problem} once {} has replicas", idle.target);
            autoscaler
                .finding(&RULE, problem, fix)
                .certain_if(false)
                .detail(Detail::HpaInactive)
        }
        _ => autoscaler
            .finding(&RULE, problem, fix)
            .certain_if(will_last(autoscaler, shared)),
    }
}

/// The controller registers an HPA's selector only once the target has replicas, and keeps it
/// from then on.
fn has_not_started(view: &View, hpa: &Hpa) -> bool {
    !hpa.status.has_run
        && hpa.min_replicas > 0
        && view
            .workload(&hpa.target)
            .is_some_and(|target| target.replicas == 0)
}

fn has_pods(pods: &CountedPods) -> bool {
    pods.object
        .workload()
        .is_none_or(|workload| workload.replicas > 0)
}

/// Templates are searched before pods. So an overlap that is found in a workload's pod is not in
/// its template, and ends with the rollout.
fn will_last(autoscaler: &Autoscaler, pods: &CountedPods) -> bool {
    let has_template = pods
        .workload
        .as_ref()
        .is_some_and(|workload| autoscaler.view.workload(workload).is_some());
    let leaving = autoscaler.is_leaving(pods) || (pods.is_pod() && has_template);
    !leaving || autoscaler.view.origin == Origin::Cluster
}
