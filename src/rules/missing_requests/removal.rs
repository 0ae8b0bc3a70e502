//! The fix for a stored pod or Job, whose requests cannot be edited.

use crate::{
    model::{Key, Kind, Object, Pod},
    rules::{Autoscaler, CountedPods, Finding, Origin, rollout::PodReplacement},
};

/// The finding with that fix. `None` where the fix is to edit a template.
pub fn advise(autoscaler: &Autoscaler, pods: &CountedPods, finding: &Finding) -> Option<Finding> {
    let is_stored =
        autoscaler.view.origin != Origin::Files && pods.object.meta().version.resource_version != 0;
    let removal = Removal {
        autoscaler,
        pods,
        finding,
    };
    match pods.object {
        Object::Pod(pod) if is_stored => removal.of_pod(pod),
        Object::Workload(job) if is_stored && job.kind == Kind::Job => {
            Some(removal.of_job(&job.key()))
        }
        _ => None,
    }
}

struct Removal<'a> {
    autoscaler: &'a Autoscaler<'a>,
    pods: &'a CountedPods<'a>,
    finding: &'a Finding,
}

impl Removal<'_> {
    fn advising(&self, advice: String) -> Finding {
        let mut finding = self.finding.clone();
        finding.fix.action = advice;
        finding
    }

    fn delete(&self, key: &Key) -> String {
        self.autoscaler
            .kubectl(format_args!("delete {}", key.for_kubectl()))
    }

    fn of_job(&self, job: &Key) -> Finding {
        let advice = format!(
            "delete {job}, because a Job's pods cannot be edited, and give the next one other labels"
        );
        self.advising(advice).command(self.delete(job))
    }

    fn of_pod(&self, pod: &Pod) -> Option<Finding> {
        let key = pod.key();
        let maker = pod.workload();
        if pod.meta.deleting {
            let finding = self
                .advising("wait until the pod is deleted, or delete it with --force".into())
                .command(self.delete(&key) + " --force");
            return Some(match maker {
                Some(maker) if maker.kind == Kind::StatefulSet => finding
                    .manual("to force a StatefulSet's pod can leave two pods with one identity"),
                _ => finding,
            });
        }
        if let Some(job) = maker.filter(|maker| maker.kind == Kind::Job) {
            return Some(self.of_job(&job));
        }
        match &self.pods.workload {
            Some(owner) if pod.is_live() => self.replace(&key, owner),
            _ => {
                let advice = format!(
                    "delete {key}, or remove the labels that the target's selector matches"
                );
                Some(self.advising(advice).command(self.delete(&key)))
            }
        }
    }

    /// The owner's next pods have the request. `None` if the template was not read, in which case
    /// it is taken to lack the request too.
    fn replace(&self, pod: &Key, owner: &Key) -> Option<Finding> {
        let autoscaler = self.autoscaler;
        let workload = autoscaler.view.workload(owner)?;
        let rollout = PodReplacement::of(autoscaler, self.pods)?;
        let finding = if let Some(hold) = rollout.hold() {
            self.advising(hold.remedy).manual(hold.reason)
        } else if workload.strategy.rolls_out() && !workload.kind.is_crd() {
            // kubectl restarts only the built-in kinds.
            let restart = format!("rollout restart {}", owner.for_kubectl());
            let advice = if rollout.may_be_pending() {
                format!("let the rollout of {owner} finish, or restart it")
            } else {
                format!("restart {owner}, because only its new pods get the request")
            };
            self.advising(advice).command(autoscaler.kubectl(restart))
        } else {
            self.advising(format!("delete {pod}, so that {owner} replaces it"))
                .command(self.delete(pod))
        };
        Some(
            rollout.guard(
                finding,
                &autoscaler
                    .view
                    .with_request_defaults(&workload.template.spec),
            ),
        )
    }
}
