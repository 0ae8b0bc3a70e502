use serde_json::json;

use super::{Action, Autoscaler, Check, EVERYWHERE, Finding, Place, Rule};
use crate::model::{Key, Kind, Object, PodDisruptionBudget};

pub static RULE: Rule = Rule {
    id: "disruption-blocked",
    default: Action::Warn,
    extra_actions: &[],
    summary: "At `minReplicas`, a PodDisruptionBudget allows no eviction.",
    explanation: "\
When the HPA has scaled down to its minimum, the budget forbids every eviction, so node drains and
cluster upgrades hang, usually in the quiet hours when they are planned. Use `maxUnavailable: 1`,
which works at any size, or raise `minReplicas` above `minAvailable`.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (hpa, Some(pods)) = (autoscaler.hpa, autoscaler.target_pods()) else {
        return;
    };
    if autoscaler
        .view
        .all(Kind::PodDisruptionBudget)
        .next()
        .is_none()
    {
        return;
    }
    for budget in autoscaler
        .view
        .selecting(pods.object)
        .filter_map(Object::pod_disruption_budget)
    {
        let Some(setting) = blocking_setting_at_minimum(autoscaler, budget) else {
            continue;
        };
        let name = &budget.meta.name;
        let problem = format!(
            "budget {name} ({setting}) allows no eviction when {} is at minReplicas {}",
            hpa, hpa.min_replicas
        );
        let mut fix = format!("give budget {name} maxUnavailable: 1");
        if !blocks_at_any_size(budget) {
            fix += ", or raise minReplicas";
        }
        let key = Key::new(Kind::PodDisruptionBudget, name);
        let edit = autoscaler.edit_spec(&key, json!({"minAvailable": null, "maxUnavailable": 1}));
        let finding = autoscaler.finding(&RULE, problem, fix).edit(edit);
        findings.push(
            finding
                .at(Place::Field(&["spec", "minReplicas"]))
                .related_to(key),
        );
    }
}

/// The setting that allows no eviction when every workload under the budget has its fewest pods.
fn blocking_setting_at_minimum(
    autoscaler: &Autoscaler,
    budget: &PodDisruptionBudget,
) -> Option<String> {
    let mut pods = i64::from(autoscaler.hpa.min_replicas.max(1));
    let setting = blocking_setting(budget, pods)?;
    if blocks_at_any_size(budget) {
        return Some(setting);
    }
    let view = autoscaler.view;
    for other in view
        .selected_by(budget.selector.as_ref()?)
        .filter_map(Object::workload)
    {
        if other.kind.is_scalable() && other.key() != autoscaler.hpa.target && other.replicas > 0 {
            let hpa = view.hpas_targeting(other.key()).next();
            pods += i64::from(hpa.map_or(other.replicas, |hpa| hpa.min_replicas));
            // More pods never block again, so the rest need not be counted.
            blocking_setting(budget, pods)?;
        }
    }
    Some(setting)
}

fn blocks_at_any_size(budget: &PodDisruptionBudget) -> bool {
    blocking_setting(budget, i32::MAX.into()).is_some()
}

fn blocking_setting(budget: &PodDisruptionBudget, pods: i64) -> Option<String> {
    match (&budget.max_unavailable, &budget.min_available) {
        (Some(most), _) if most.of(pods)? == 0 => Some(format!("maxUnavailable {most}")),
        (None, Some(least)) if least.of(pods)? >= pods => Some(format!("minAvailable {least}")),
        _ => None,
    }
}
