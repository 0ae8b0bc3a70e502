use std::collections::BTreeMap;

use serde_json::json;

use super::{Action, Autoscaler, Check, EVERYWHERE, Finding, Place, Rule};
use crate::model::{Container, Key, Kind, Object, PodSpec, Quantity, Requirement, ResourceQuota};

pub static RULE: Rule = Rule {
    id: "quota-below-max",
    default: Action::Warn,
    extra_actions: &[],
    summary: "A ResourceQuota cannot hold `maxReplicas`, or refuses every pod.",
    explanation: "\
The HPA raises the replica count, and the quota refuses the new pods. The rule compares the quota's
`hard` amounts with this workload alone, so it reports only what cannot fit even in an empty namespace.
Scopes apply.

A quota on CPU or memory also refuses every pod with a container that does not set that value.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let Some(pods) = autoscaler.target_pods() else {
        return;
    };
    for quota in quotas(autoscaler, &pods.spec) {
        if let Some(finding) = refuses_every_pod(autoscaler, quota, &pods.spec)
            .or_else(|| too_small(autoscaler, quota, &pods.spec))
        {
            findings.push(finding.related_to(Key::new(Kind::ResourceQuota, &quota.meta.name)));
        }
    }
}

/// What to raise so that this many more of the target's pods fit beside what runs now, such as
/// `requests.cpu to 4 in quota compute`.
pub(super) fn shortage(autoscaler: &Autoscaler, more_pods: i64) -> Option<String> {
    let spec = &autoscaler.target_pods()?.spec;
    for quota in quotas(autoscaler, spec) {
        for (key, hard) in quota.hard.iter() {
            let used = quota.used.get(key).copied().unwrap_or_default();
            if let Some(cost) = cost_of_replica(autoscaler, key, spec)
                && used + cost.times(more_pods) > *hard
            {
                return Some(format!(
                    "{key} to {} in quota {}",
                    used + cost.times(more_pods),
                    quota.meta.name
                ));
            }
        }
    }
    None
}

/// Pods that a rollout replaces with `count` pods of the spec `next`.
pub(super) struct Replaced<'a> {
    /// Each spec, with the number of pods that have it.
    pub old: &'a [(&'a PodSpec, i64)],
    pub next: &'a PodSpec,
    pub count: i64,
    /// The last old pod runs until the last new one is ready.
    pub overlaps: bool,
}

impl Replaced<'_> {
    /// What to do so that the quotas admit every new pod, as an imperative clause.
    pub fn shortage(&self, autoscaler: &Autoscaler) -> Option<String> {
        quotas(autoscaler, self.next).find_map(|quota| {
            let name = &quota.meta.name;
            if let Some((container, field)) = unset_amount(autoscaler, quota, self.next) {
                let container = &container.name;
                return Some(format!(
                    "add resources.{field} to container {container}, as quota {name} demands"
                ));
            }
            quota.hard.iter().find_map(|(key, hard)| {
                let needed = self.needed(quota, key).filter(|needed| needed > hard)?;
                Some(format!("raise {key} to {needed} in quota {name}"))
            })
        })
    }

    /// The most that the namespace uses of one of a quota's amounts, if the new pods take any.
    fn needed(&self, quota: &ResourceQuota, key: &str) -> Option<Quantity> {
        let new = cost_of_pod(key, self.next).filter(|cost| *cost > Quantity::ZERO)?;
        let old = self.old.iter().filter(|(spec, _)| counts(quota, spec));
        let old = old.filter_map(|(spec, pods)| Some((cost_of_pod(key, spec)?, *pods)));
        let freed: Quantity = old.clone().map(|(cost, pods)| cost.times(pods)).sum();
        let last_old = if self.overlaps {
            old.map(|(cost, _)| cost).max()
        } else {
            None
        };
        let used = quota.used.get(key).copied().unwrap_or_default();
        let others = (used + freed.times(-1)).max(Quantity::ZERO);
        Some(others + new.times(self.count) + last_old.unwrap_or_default())
    }
}

/// The quotas that count a pod with this spec.
fn quotas<'a>(
    autoscaler: &Autoscaler<'a>,
    spec: &PodSpec,
) -> impl Iterator<Item = &'a ResourceQuota> {
    let all = autoscaler
        .view
        .all(Kind::ResourceQuota)
        .filter_map(Object::resource_quota);
    all.filter(|quota| counts(quota, spec))
}

fn counts(quota: &ResourceQuota, spec: &PodSpec) -> bool {
    quota.scopes.iter().all(|scope| in_scope(spec, scope))
}

fn in_scope(spec: &PodSpec, scope: &Requirement) -> bool {
    let is_sized = |resource| {
        spec.total_request(resource).max(spec.total_limit(resource)) > Some(Quantity::ZERO)
    };
    let best_effort = !is_sized("cpu") && !is_sized("memory");
    match scope.key.as_str() {
        "Terminating" => spec.has_deadline,
        "NotTerminating" => !spec.has_deadline,
        "BestEffort" => best_effort,
        "NotBestEffort" => !best_effort,
        "PriorityClass" => scope.accepts(spec.priority_class.as_ref()),
        _ => false,
    }
}

/// Splits a quota's key into `requests` or `limits`, and the resource.
fn split_key(key: &str) -> (&'static str, &str) {
    match key.strip_prefix("limits.") {
        Some(resource) => ("limits", resource),
        None => ("requests", key.trim_start_matches("requests.")),
    }
}

/// A container that lacks an amount which the quota demands, and that field, such as `limits.cpu`.
fn unset_amount<'a>(
    autoscaler: &Autoscaler,
    quota: &ResourceQuota,
    spec: &'a PodSpec,
) -> Option<(&'a Container, String)> {
    if spec.has_pod_level_resources() || !autoscaler.view.knows(Kind::LimitRange) {
        return None;
    }
    let amounts = quota.hard.iter().map(|(key, _)| split_key(key));
    let mut demanded = amounts.filter(|(_, resource)| ["cpu", "memory"].contains(resource));
    demanded.find_map(|(side, resource)| {
        let is_unset = |container: &&Container| match side {
            "limits" => !container.resources.limits.has(resource),
            _ => !container.resources.requests.has(resource),
        };
        let container = spec.containers.iter().find(is_unset)?;
        Some((container, format!("{side}.{resource}")))
    })
}

fn refuses_every_pod(
    autoscaler: &Autoscaler,
    quota: &ResourceQuota,
    spec: &PodSpec,
) -> Option<Finding> {
    let (container, field) = unset_amount(autoscaler, quota, spec)?;
    let (name, target) = (&quota.meta.name, &autoscaler.hpa.target);
    let problem = format!("quota {name} refuses every pod of {target}, because it has no {field}");
    let fix = format!("add resources.{field} to container {}", container.name);
    let finding = autoscaler.finding(&RULE, problem, fix).on(target.clone());
    Some(finding.manual("the amount depends on what the container needs"))
}

/// What one replica, with its claims, takes of the amount that a quota's key names.
fn cost_of_replica(autoscaler: &Autoscaler, key: &str, spec: &PodSpec) -> Option<Quantity> {
    let claims = autoscaler
        .workload()
        .map_or(&[][..], |workload| &workload.claims_per_replica);
    let (class, key) = key
        .split_once(".storageclass.storage.k8s.io/")
        .map_or((None, key), |(class, key)| (Some(class), key));
    let sizes = claims
        .iter()
        .filter(|(own, _)| class.is_none_or(|class| own == class))
        .map(|(_, size)| *size);
    match split_key(key).1 {
        "persistentvolumeclaims" | "count/persistentvolumeclaims" => {
            Some(Quantity::units(sizes.count() as i64))
        }
        "storage" => Some(sizes.sum()),
        _ => cost_of_pod(key, spec),
    }
}

fn cost_of_pod(key: &str, spec: &PodSpec) -> Option<Quantity> {
    let (side, resource) = split_key(key);
    let is_limit = side == "limits";
    let own = match resource {
        "pods" | "count/pods" => Quantity::units(1),
        "cpu" | "memory" | "ephemeral-storage" if is_limit => spec.total_limit(resource)?,
        // An extended resource is counted under `requests.` alone.
        _ if is_limit || (resource.contains('/') && resource == key) => return None,
        _ => spec.total_request(resource)?,
    };
    Some(own + spec.overhead.get(resource).copied().unwrap_or_default())
}

fn too_small(autoscaler: &Autoscaler, quota: &ResourceQuota, spec: &PodSpec) -> Option<Finding> {
    let capacities = quota.hard.iter().filter_map(|(key, hard)| {
        let cost = cost_of_replica(autoscaler, key, spec)?;
        Some((hard.millis().checked_div(cost.millis())?, key, hard, cost))
    });
    let (hpa, max) = (autoscaler.hpa, i64::from(autoscaler.hpa.max_replicas));
    let short: Vec<_> = capacities.filter(|(fits, ..)| *fits < max).collect();
    let (name, (fits, key, hard, cost)) = (&quota.meta.name, short.iter().min()?);
    let needed: BTreeMap<_, _> = short
        .iter()
        .map(|(_, key, _, cost)| (key, cost.times(max).to_string()))
        .collect();
    let raises: Vec<_> = needed
        .iter()
        .map(|(key, amount)| format!("{key} to {amount}"))
        .collect();
    let problem = format!(
        "quota {name} has room for only {fits} of {max} replicas of {} ({key} {hard}, {cost} a pod)",
        hpa
    );
    let fix = format!(
        "raise {} in quota {name}, or lower maxReplicas",
        raises.join(" and ")
    );
    let edit = autoscaler.edit_spec(
        &Key::new(Kind::ResourceQuota, name),
        json!({"hard": needed}),
    );
    Some(
        autoscaler
            .finding(&RULE, problem, fix)
            .at(Place::Field(&["spec", "maxReplicas"]))
            .edit(edit),
    )
}
