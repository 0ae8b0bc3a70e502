//! `/mutate`: the repairs.

use json_patch::Patch;

use super::{ReviewContext, Webhook, answer::Answer, decision::decide, record, review::Review};
use crate::{
    model::{Digest, Kind, Object, json_at},
    policy::{Write, is_repaired_workload},
    rules::{Edit, missing_requests, replicas_fight, target_reference},
};

/// Whether a repair can apply. A label edit gets none, because it must not make an HPA start to
/// work, or start a rollout.
pub fn needs_review(webhook: &Webhook, review: &Review, object: &Object) -> bool {
    if object.meta().deleting || webhook.is_from_exempt_user(review) {
        return false;
    }
    let repairs = |rule| webhook.config.may_repair(rule);
    match object {
        Object::Hpa(hpa) => {
            let spec = |json: Option<&str>| {
                serde_json::from_str::<Digest>(json_at(json?, &["spec"])?).ok()
            };
            repairs(&target_reference::RULE)
                && hpa.reference.repaired().is_some()
                && (spec(review.json()) != spec(review.old_json())
                    || review.to_write(object).resumes())
        }
        Object::Workload(workload) if is_repaired_workload(workload.kind) => {
            let may_fill =
                repairs(&missing_requests::RULE) && !workload.template.spec.has_all_requests();
            let may_keep = repairs(&replicas_fight::RULE);
            if !may_fill && !may_keep {
                return false;
            }
            let write = review.to_write(object);
            (may_fill && write.makes_new_pods()) || (may_keep && write.lowers_replicas())
        }
        Object::Pod(pod) => {
            repairs(&missing_requests::RULE)
                && pod.meta.owner.is_some()
                && !pod.spec.has_all_requests()
        }
        _ => false,
    }
}

/// Whether the repair depends on HPAs that only the leader may know of yet.
pub fn needs_leader(review: &Review, object: &Object) -> bool {
    match object.kind() {
        Kind::Hpa | Kind::ScaledObject => false,
        Kind::Pod => review.request.dry_run,
        _ => true,
    }
}

pub async fn mutate(
    webhook: &Webhook,
    review: &Review<'_>,
    write: Write,
    context: &ReviewContext,
) -> Answer {
    let judgement = decide(webhook, &write, context).await;
    let repaired: Vec<_> = judgement
        .findings
        .iter()
        .filter(|judged| judged.repair.is_some())
        .filter(|judged| judged.finding.rule != &missing_requests::RULE || write.makes_new_pods())
        .collect();
    let Some(edit) = Edit::combine(repaired.iter().filter_map(|judged| judged.repair.clone()))
    else {
        return Answer::default();
    };
    // An object that is nested too deeply for this is not repaired. `/validate` still judges it.
    let Some(Ok(written)) = review.json().map(serde_json::from_str) else {
        return Answer::default();
    };
    let findings: Vec<_> = repaired.iter().map(|judged| &judged.finding).collect();
    record::repairs(review, &findings);
    Answer::of_repairs(
        Patch(edit.json_patch(&written)),
        &findings,
        &write.object,
        &webhook.config.requests,
    )
}
