//! The rule engine: pure functions from a view of a namespace to findings.
//!
//! A rule is one file that holds its explanation and its check, plus one line in [`ALL`].

mod autoscaler;
mod edit;
#[cfg(test)]
mod examples;
mod finding;
mod fix;
mod forecast;
mod inventory;
mod keda;
mod ownership;
mod rollout;
mod rule;
mod sizing;
mod view;

pub mod at_max_replicas;
pub mod capacity_drop;
pub mod controller_condition;
pub mod disruption_blocked;
pub mod fixed_range;
pub mod implausible_target;
pub mod invalid_hpa;
pub mod invalid_metric;
pub mod metrics_unavailable;
pub mod missing_requests;
pub mod overlapping_hpas;
pub mod pods_not_starting;
pub mod quota_below_max;
pub mod removed_api;
pub mod replicas_fight;
pub mod scale_up_disabled;
pub mod scaled_to_zero;
pub mod shared_selector;
pub mod target_missing;
pub mod target_not_scalable;
pub mod target_reference;
pub mod unknown_container;
pub mod unknown_setting;
pub mod unsupported_resource;
pub mod volume_not_shareable;
pub mod vpa_conflict;

pub use autoscaler::{Autoscaler, CountedPods};
pub use edit::{Assignment, Edit, kubectl, quoted};
pub use finding::{Detail, Finding, Place};
pub use fix::Fix;
pub use inventory::Inventory;
pub use rule::{Action, AsWritten, Check, EVERYWHERE, ExtraAction, Rule, WriteUnderHpa};
pub use view::{Lookup, Origin, View};

use crate::model::{Hpa, Object, did_you_mean};

/// Every rule, in the order in which the controller finds the faults, so that the first finding
/// on an HPA is its root cause. A rule sees the findings of the rules before it.
pub static ALL: &[&Rule] = &[
    &removed_api::RULE,
    &invalid_hpa::RULE,
    &target_reference::RULE,
    &target_not_scalable::RULE,
    &target_missing::RULE,
    &scaled_to_zero::RULE,
    &overlapping_hpas::RULE,
    &invalid_metric::RULE,
    &metrics_unavailable::RULE,
    &missing_requests::RULE,
    &unknown_container::RULE,
    &unsupported_resource::RULE,
    &pods_not_starting::RULE,
    &controller_condition::RULE,
    &capacity_drop::RULE,
    &scale_up_disabled::RULE,
    &implausible_target::RULE,
    &at_max_replicas::RULE,
    &shared_selector::RULE,
    &replicas_fight::RULE,
    &fixed_range::RULE,
    &volume_not_shareable::RULE,
    &quota_below_max::RULE,
    &disruption_blocked::RULE,
    &vpa_conflict::RULE,
    &unknown_setting::RULE,
];

/// The rule with this id, or an error that names the near match.
pub fn find(id: &str) -> Result<&'static Rule, String> {
    let unknown = || {
        format!(
            "unknown rule {id:?}{}",
            did_you_mean(id, ALL.iter().map(|rule| rule.id))
        )
    };
    ALL.iter()
        .copied()
        .find(|rule| rule.id == id)
        .ok_or_else(unknown)
}

/// Runs every rule on one HPA.
pub fn check(view: &View, hpa: &Hpa) -> Vec<Finding> {
    let autoscaler = Autoscaler::new(view, hpa);
    let mut findings = Vec::new();
    let applies = keda::rules_for(view, hpa);
    for check in ALL
        .iter()
        .filter(|rule| applies(rule))
        .flat_map(|rule| rule.checks)
    {
        if let Check::Hpa(origins, run) = check
            && origins.contains(&view.origin)
        {
            run(&autoscaler, &mut findings);
        }
    }
    let is_paused = view.stays_paused(hpa);
    let findings = findings
        .into_iter()
        .map(|finding| keda::adapt(hpa, is_paused, finding));
    match view.origin {
        Origin::Cluster => findings
            .map(|finding| ownership::name_owner(view, finding))
            .collect(),
        _ => findings.collect(),
    }
}

/// Runs every rule that looks at what a write changes. `findings` are those of [`check`] after
/// the write, some of which may be replaced.
pub fn check_write(write: &WriteUnderHpa, findings: &mut Vec<Finding>) {
    for check in ALL.iter().flat_map(|rule| rule.checks) {
        if let Check::Write(run) = check {
            run(write, findings);
        }
    }
}

/// Runs every rule that looks at one object by itself.
pub fn check_object(origin: Origin, object: &Object) -> Vec<Finding> {
    let mut findings = Vec::new();
    for check in ALL.iter().flat_map(|rule| rule.checks) {
        if let Check::Object(origins, run) = check
            && origins.contains(&origin)
        {
            run(object, &mut findings);
        }
    }
    let Some(hpa) = object.hpa() else {
        return findings;
    };
    let adapt = |finding| keda::adapt(hpa, hpa.is_paused(), finding);
    findings.into_iter().map(adapt).collect()
}

/// Runs every rule that looks at the text of one object.
pub fn check_text(object: &AsWritten) -> Vec<Finding> {
    let mut findings = Vec::new();
    for check in ALL.iter().flat_map(|rule| rule.checks) {
        if let Check::Text(run) = check {
            run(object, &mut findings);
        }
    }
    findings
}
