//! `/validate`: admit, warn or refuse.

use k8s_openapi::jiff::Timestamp;

use super::{
    ReviewContext, Webhook,
    answer::{Answer, warning},
    decision::decide,
    record,
    review::Review,
};
use crate::{
    model::{Kind, KindSet, Object, Pod},
    policy::{Policy, Write},
    rules::{self, Inventory, Origin, View},
};

/// Whether a rule can apply. For nearly every pod the answer is no, and only the cache is read.
pub fn needs_review(webhook: &Webhook, review: &Review, object: &Object) -> bool {
    let request = &review.request;
    // Nothing may hold up a deletion, such as by refusing to remove a finalizer.
    if object.meta().deleting {
        return false;
    }
    if webhook.is_from_exempt_user(review) {
        // The write is not judged, but later writes are judged against it.
        return !request.dry_run && object.kind() != Kind::Namespace;
    }
    match object {
        // A controller relabels its running pods, and must never be stopped from that.
        Object::Pod(pod) if request.old.is_some() => pod.meta.owner.is_none(),
        // scaleguard's own probe is not reviewed. Anyone can set its annotation, but a dry run
        // stores nothing.
        Object::Pod(pod) if request.dry_run => !pod.is_probe,
        // Only `missing-requests` applies to a controller's pod.
        Object::Pod(pod) if pod.meta.owner.is_some() => {
            !pod.spec.has_all_requests() && may_be_counted(webhook, &request.namespace, object)
        }
        Object::Workload(workload) => !workload.is_judged_through_owner(),
        _ => true,
    }
}

/// Whether an HPA counts the pod, or a write in flight may lead to that.
fn may_be_counted(webhook: &Webhook, namespace: &str, pod: &Object) -> bool {
    let cache = webhook.cache.read();
    let is_counted = cache
        .view(Origin::Write, namespace)
        .hpas_counting(pod)
        .next()
        .is_some();
    is_counted || cache.in_flight.has_any_in(namespace)
}

/// Whether the review needs what only the leader knows: the writes in flight, the dry runs, and
/// the writes of exempt users.
pub fn needs_leader(webhook: &Webhook, review: &Review, object: &Object) -> bool {
    let request = &review.request;
    match object {
        Object::Namespace(_) => false,
        _ if request.dry_run => true,
        // A controller's pods are many, so each replica judges them itself. The leader is needed
        // only for the allowance `excused-workload`.
        Object::Pod(pod) if pod.meta.owner.is_some() => {
            webhook.config.exempts_anyone()
                && may_be_in_first_rollout(webhook, &request.namespace, pod)
        }
        _ => true,
    }
}

fn may_be_in_first_rollout(webhook: &Webhook, namespace: &str, pod: &Pod) -> bool {
    let Some(key) = pod.workload() else {
        return false;
    };
    let cache = webhook.cache.read();
    let workload = cache.get(namespace, &key).and_then(Object::workload);
    key.kind == Kind::Deployment && workload.is_none_or(|workload| workload.in_first_rollout)
}

pub async fn validate(
    webhook: &Webhook,
    review: &Review<'_>,
    write: Write,
    context: &ReviewContext,
) -> Answer {
    if write.object.kind() == Kind::Namespace {
        return warn_of_label(webhook, &write.object);
    }
    if webhook.is_from_exempt_user(review) {
        record_exempt_write(webhook, review, write);
        return Answer::default();
    }
    if let Some(client) = &context.dry_run_client {
        let cache = webhook.cache.read();
        webhook
            .dry_runs
            .lock()
            .begin(client, write.key(), &cache.changes, Timestamp::now());
    }

    let judgement = decide(webhook, &write, context).await;
    let answer = Answer::of_verdicts(&judgement, webhook.config.allow_ignore_annotation);
    record::verdicts(webhook, review, &judgement);
    if answer.is_refusal() {
        return answer;
    }
    match &context.dry_run_client {
        Some(client) => {
            let bytes = review.json().map_or(0, str::len);
            webhook
                .dry_runs
                .lock()
                .remember(client, judgement.object, write.template, bytes);
        }
        None => record_in_flight(webhook, review, write),
    }
    answer
}

fn record_exempt_write(webhook: &Webhook, review: &Review, write: Write) {
    let key = write.key();
    // The allowance `excused-workload` asks only about these kinds.
    if key.kind.is_autoscaler() || key.kind == Kind::Deployment {
        webhook.exempt_writes.lock().record(&write.namespace, &key);
    }
    record_in_flight(webhook, review, write);
}

/// A namespace is sent only when its mode label has an unknown value, and is never refused.
fn warn_of_label(webhook: &Webhook, namespace: &Object) -> Answer {
    let written = Inventory::from_iter([namespace.clone()]);
    let view = View::new(Origin::Write, &namespace.meta().name, KindSet::default()).with(&written);
    let policy = Policy::new(&webhook.config, &view, Timestamp::now());
    let mut findings = rules::check_object(Origin::Write, namespace);
    findings.retain(|finding| policy.severity(finding).is_some());
    Answer::of_warnings(findings.iter().map(warning))
}

/// Makes later reviews wait until this admitted write is stored.
fn record_in_flight(webhook: &Webhook, review: &Review, write: Write) {
    // An update that changes nothing is not stored, so no watch would ever deliver it.
    let is_unchanged = write.old.as_ref() == Some(&write.object) && !write.starts_rollout();
    // A controller's pods are too many to wait for. Later reviews judge their workload instead.
    if !is_unchanged && write.controller_pod().is_none() {
        let replaces = write.old.as_ref().unwrap_or(&write.object).meta().version;
        webhook
            .cache
            .record_in_flight(&write.namespace, write.object, replaces, review.size());
    }
}
