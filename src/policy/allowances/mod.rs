//! The table of writes: the cases in which a fault is admitted with a warning, so that what
//! already runs keeps running and can still be changed.
//!
//! The table in docs/admission.md is generated from [`ALLOWANCES`].

#[cfg(test)]
mod tests;

use super::context::{FindingContext, is_repaired_workload, is_written_before_target};
use crate::{
    model::{Key, Kind, Object, Pod, ReleaseHook, Revision},
    rules::{Action, Autoscaler, Finding, invalid_hpa, missing_requests, scale_up_disabled},
};

#[derive(Debug)]
pub struct Allowance {
    /// Its name in the log and in the audit annotation.
    pub id: &'static str,
    /// Markdown: the writes that it applies to.
    pub description: &'static str,
    pub(super) applies: fn(&FindingContext) -> bool,
}

impl PartialEq for Allowance {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// The first that applies is the one that is reported.
pub static ALLOWANCES: &[Allowance] = &[
    Allowance {
        id: "old-fault",
        description: "An update that keeps a fault that was there before: a new image, a restart, a new replica count. `strict` refuses a new template.",
        applies: old_fault,
    },
    Allowance {
        id: "recreated",
        description: "A workload that is deleted and created again within a minute with the same fault, as by `kubectl replace --force`. The deleted one must be over 30 seconds old, and its HPA must still exist or be back with the same metrics. An HPA that comes back after such a workload is admitted too.",
        applies: recreated,
    },
    Allowance {
        id: "rollback",
        description: "A rollback by kubectl, Helm or git: the new template is that of a revision that the cluster still has.",
        applies: rollback,
    },
    Allowance {
        id: "adopts-orphans",
        description: "A workload that is created again after `kubectl delete --cascade=orphan`, with the same template.",
        applies: adopts_orphans,
    },
    Allowance {
        id: "release-rollback",
        description: "An HPA whose Deployment is in the same release and runs a revision that it was rolled back to, however long ago.",
        applies: release_rollback,
    },
    Allowance {
        id: "hook",
        description: "A Helm or Argo CD hook without requests, be it a Job or a Pod, if the metric already fails or the hook also runs on a rollback.",
        applies: hook,
    },
    Allowance {
        id: "controller-owned",
        description: "An HPA or a workload that a controller writes, such as KEDA or an operator. It is never patched either.",
        applies: controller_owned,
    },
    Allowance {
        id: "restore",
        description: "An object that Velero restores. It is never patched either. `strict` refuses pods.",
        applies: restore,
    },
    Allowance {
        id: "same-release",
        description: "An HPA whose StatefulSet, custom target or second HPA is in the same Helm, Flux or Argo CD release, which may change that object next.",
        applies: same_release,
    },
    Allowance {
        id: "pause",
        description: "A pause of a ScaledObject, or of its scaling up, where the config denies `scaled-to-zero`, `scale-up-disabled` or other advice.",
        applies: pause,
    },
    Allowance {
        id: "leaves-zero",
        description: "A write that brings a workload back from 0 replicas: `kubectl scale`, or the end of a valid ScaledObject's pause.",
        applies: leaves_zero,
    },
    Allowance {
        id: "gitops-dry-run",
        description: "A dry run by Flux or Argo CD, if the fault involves another object. The real apply is judged in full.",
        applies: gitops_dry_run,
    },
    Allowance {
        id: "running-workload",
        description: "A pod that a controller creates, except in a Deployment's first rollout (revision 1, never available). The HPA gets an [Event](operations.md#events). `strict` refuses it.",
        applies: running_workload,
    },
    Allowance {
        id: "excused-workload",
        description: "A pod of a first rollout, if the Deployment was `recreated`, or if it or its HPA came from a controller, a restore or an exempt user. `strict` refuses it.",
        applies: excused_workload,
    },
    Allowance {
        id: "expired-exception",
        description: "A pod that a controller creates, if an [exception](configuration.md#exceptions) that covered it has ended. That holds under `strict` too.",
        applies: expired_exception,
    },
    Allowance {
        id: "awaits-repair",
        description: "An HPA or a pod, if `missing-requests: repair` will fill in the workload's requests at its next rollout.",
        applies: awaits_repair,
    },
    Allowance {
        id: "limit-range",
        description: "A LimitRange that is changed or deleted, so that new pods no longer get a request from it.",
        applies: limit_range,
    },
];

fn old_fault(context: &FindingContext) -> bool {
    let is_strict = context.action() == Action::Strict && context.write.starts_rollout();
    context.earlier().is_some() && !context.history.replaces_deleted && !is_strict
}

fn recreated(context: &FindingContext) -> bool {
    context.earlier().is_some() && context.history.replaces_deleted
}

fn rollback(context: &FindingContext) -> bool {
    let (Some(new), Some(old)) = (&context.write.template, &context.write.old_template) else {
        return false;
    };
    let digest = new.revision_digest(context.write.object.kind());
    let is_new_template = |revision: &Revision| Some(revision.digest) == digest;
    new.digest != old.digest && context.history.revisions.iter().any(is_new_template)
}

/// Revisions that a deleted workload of the same name still owns do not count. The garbage
/// collector is about to delete them.
fn adopts_orphans(context: &FindingContext) -> bool {
    let Some(template) = &context.write.template else {
        return false;
    };
    let digest = template.revision_digest(context.write.object.kind());
    let is_adopted = |revision: &Revision| revision.is_orphan && Some(revision.digest) == digest;
    context.write.old.is_none() && context.history.revisions.iter().any(is_adopted)
}

/// A release that is rolled back writes its old Deployment first, and then its old HPA. A ReplicaSet
/// does not record when it was rolled back to, so this also excuses an HPA that comes much later.
fn release_rollback(context: &FindingContext) -> bool {
    let Some(hpa) = context.write.object.hpa() else {
        return false;
    };
    if hpa.target.kind != Kind::Deployment || !is_in_same_release(context, &hpa.target) {
        return false;
    }
    let revisions = context.history.revisions;
    let is_current = |revision: &Revision| Some(revision.digest) == context.history.target_template;
    // A ReplicaSet that is used again gets a new number and a mark, but the controller may not have
    // done that yet. So another template with a higher number shows a rollback too. A restart does
    // not, because the digest leaves it out.
    let was_replaced = |revision: &Revision| {
        revisions
            .iter()
            .any(|later| later.number > revision.number && !is_current(later))
    };
    revisions.iter().any(|revision| {
        is_current(revision) && (revision.was_rolled_back_to || was_replaced(revision))
    })
}

/// A hook is a new object on every run. Refusing it would stop a rollback, or the hotfix of a
/// release whose metric fails with or without the hook.
fn hook(context: &FindingContext) -> bool {
    let (object, finding) = (&context.write.object, context.finding);
    if finding.rule != &missing_requests::RULE || object.pod_spec().is_none() {
        return false;
    }
    let is_same_metric = |earlier: &Finding| {
        earlier.certain && earlier.rule == finding.rule && earlier.detail == finding.detail
    };
    match object.meta().hook {
        Some(ReleaseHook::Rollback) => true,
        Some(_) => context.findings_before.iter().any(is_same_metric),
        None => false,
    }
}

fn controller_owned(context: &FindingContext) -> bool {
    let object = &context.write.object;
    object.pod().is_none() && object.meta().owner.is_some()
}

fn restore(context: &FindingContext) -> bool {
    let is_strict = context.action() == Action::Strict && context.write.object.pod().is_some();
    context.write.is_restore() && !is_strict
}

/// Release tools write an HPA before a StatefulSet or a custom target, and they delete a renamed
/// HPA last.
fn same_release(context: &FindingContext) -> bool {
    let Some(hpa) = context.write.object.hpa() else {
        return false;
    };
    let finding = context.finding;
    if finding.rule != &missing_requests::RULE {
        let is_old_hpa = |key: &Key| key.kind.is_autoscaler() && is_in_same_release(context, key);
        return finding.related.as_ref().is_some_and(is_old_hpa);
    }
    let pod = context
        .view
        .get(&finding.subject)
        .found()
        .and_then(Object::pod);
    let is_of_target =
        finding.subject == hpa.target || pod.is_some_and(|pod| pod.meta.owner.is_some());
    let target_may_change = match hpa.target.kind {
        // A scale subresource does not show which release its object belongs to.
        Kind::Custom => hpa.meta.release.is_some(),
        _ => is_written_before_target(hpa) && is_in_same_release(context, &hpa.target),
    };
    is_of_target && target_may_change
}

/// Pausing is how an operator stops an autoscaler that does harm.
fn pause(context: &FindingContext) -> bool {
    let Some(scaled) = context
        .write
        .object
        .hpa()
        .and_then(|hpa| hpa.scaled_object.as_ref())
    else {
        return false;
    };
    let rule = context.finding.rule;
    (scaled.pause.is_some() && !rule.default.denies())
        || (scaled.pauses_scale_out && rule == &scale_up_disabled::RULE)
}

/// A refusal would leave the workload with no pods. KEDA does nothing for an invalid ScaledObject.
fn leaves_zero(context: &FindingContext) -> bool {
    let write = context.write;
    let is_at_zero = |hpa| Autoscaler::new(context.view, hpa).replicas() == Some(0);
    let resumes_from_zero = write.resumes() && write.object.hpa().is_some_and(is_at_zero);
    // The match conditions in the chart send a scale write only when it goes up from 0.
    write.is_scale || (resumes_from_zero && context.finding.rule != &invalid_hpa::RULE)
}

/// They dry-run each object of a batch against the stored ones, before they apply any.
fn gitops_dry_run(context: &FindingContext) -> bool {
    context.write.dry_run && context.write.by_gitops && context.involves_another_object()
}

fn running_workload(context: &FindingContext) -> bool {
    let Some(pod) = context.write.controller_pod() else {
        return false;
    };
    context.action() != Action::Strict && !is_in_first_rollout(context, pod)
}

/// Their Deployment or HPA was admitted with the fault, so the pods must be admitted too.
fn excused_workload(context: &FindingContext) -> bool {
    let Some(workload) = context.write.controller_pod().and_then(Pod::workload) else {
        return false;
    };
    let was_excused = |key: &Key| {
        let meta = context.view.get(key).found().map(Object::meta);
        let is_managed = meta.is_some_and(|meta| meta.owner.is_some() || meta.restore.is_some());
        is_managed || (context.history.was_excused)(key)
    };
    context.action() != Action::Strict
        && (was_excused(&workload) || was_excused(&context.finding.autoscaler))
}

/// A date that passes must not keep an evicted pod from being replaced.
fn expired_exception(context: &FindingContext) -> bool {
    context.write.controller_pod().is_some()
        && context.policy.expired_exception(context.finding).is_some()
}

/// A workload is repaired only while an HPA counts its pods. So the HPA must be admitted first,
/// and so must the pods that are created before the next rollout.
pub fn awaits_repair(context: &FindingContext) -> bool {
    let workload = match &context.write.object {
        Object::Hpa(_) => match context.view.get(&context.finding.subject).found() {
            Some(Object::Pod(pod)) => pod.workload(),
            _ => Some(context.finding.subject.clone()),
        },
        Object::Pod(pod) => pod.workload(),
        _ => None,
    };
    let resource = context.finding.place.missing_resource();
    context.action() == Action::Repair
        && workload.is_some_and(|workload| is_repaired_workload(workload.kind))
        && resource.is_some_and(|resource| context.policy.config.requests.has(resource))
}

/// A LimitRange is the policy of the namespace's owner, who may not own the workloads.
fn limit_range(context: &FindingContext) -> bool {
    context.write.object.kind() == Kind::LimitRange
}

fn is_in_same_release(context: &FindingContext, other: &Key) -> bool {
    let release = &context.write.object.meta().release;
    let other = context.view.get(other).found();
    release.is_some() && other.is_some_and(|other| other.meta().release == *release)
}

/// Whether the pod belongs to a Deployment that has never served, so that refusing it takes no
/// capacity away.
fn is_in_first_rollout(context: &FindingContext, pod: &Pod) -> bool {
    let workload = pod.workload().and_then(|key| context.view.workload(&key));
    // A new ReplicaSet has its revision number before the Deployment does.
    let replica_set = pod
        .meta
        .owner
        .as_ref()
        .and_then(|owner| context.view.workload(&owner.key()));
    workload.is_some_and(|workload| workload.kind == Kind::Deployment && workload.in_first_rollout)
        && replica_set.is_none_or(|replica_set| replica_set.in_first_rollout)
}
