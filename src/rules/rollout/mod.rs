//! Whether the rollout that a fix starts would finish, and keep the running pods meanwhile.

mod limit_range;
#[cfg(test)]
mod tests;

use super::{Autoscaler, CountedPods, Finding, quota_below_max};
use crate::model::{Hold, Kind, Object, PodSpec, Replacement, Workload, unix_seconds};

/// A rollout of any kind of workload. `Rollout` is the name of Argo's kind.
pub(super) struct PodReplacement<'a> {
    autoscaler: &'a Autoscaler<'a>,
    pods: &'a CountedPods<'a>,
    workload: &'a Workload,
}

/// Why a rollout would take running pods away, or never finish.
pub(super) struct Obstacle {
    /// What to do about it, as an imperative clause.
    pub remedy: String,
    pub reason: String,
}

impl<'a> PodReplacement<'a> {
    /// The rollout that replaces these pods. `None` if their workload was not read.
    pub fn of(autoscaler: &'a Autoscaler<'a>, pods: &'a CountedPods<'a>) -> Option<Self> {
        // A target that has its template in another workload still makes the pods itself.
        let key = if pods.of_target {
            &autoscaler.hpa.target
        } else {
            pods.workload.as_ref()?
        };
        let workload = autoscaler.view.workload(key)?;
        Some(Self {
            autoscaler,
            pods,
            workload,
        })
    }

    /// Whether the workload's controller, or the garbage collector, may still remove these pods.
    ///
    /// That includes a rollout that the user holds with a pause, a partition or `OnDelete`. Its
    /// template is already right, and a refusal would force the user to end a staged rollout.
    pub fn may_be_pending(&self) -> bool {
        let workload = self.workload;
        if matches!(workload.kind, Kind::Job | Kind::CronJob) {
            return false;
        }
        // An older pod belongs to a deleted workload of the same name.
        let created = self
            .pods
            .object
            .pod()
            .and_then(|pod| unix_seconds(Some(&pod.created)));
        !workload.is_settled
            || created < Some(workload.created)
            || self.autoscaler.will_scale_down(&workload.key())
    }

    /// Withholds the finding's command if something stands in the way of pods with the spec `next`.
    pub fn guard(&self, finding: Finding, next: &PodSpec) -> Finding {
        match self.obstacle(next) {
            Some(Obstacle { remedy, reason }) => {
                finding.note(format!("first {remedy}")).manual(reason)
            }
            None => finding,
        }
    }

    pub fn obstacle(&self, next: &PodSpec) -> Option<Obstacle> {
        let ranges = self.autoscaler.view.all(Kind::LimitRange);
        let mut ranges = ranges.filter_map(Object::limit_range);
        ranges
            .find_map(|range| limit_range::refusal(range, next))
            .or_else(|| self.quota_refusal(next))
            .or_else(|| self.outage())
    }

    fn quota_refusal(&self, next: &PodSpec) -> Option<Obstacle> {
        let old = self.old_pods();
        let count = if self.workload.kind.is_scalable() {
            self.workload.replicas.into()
        } else {
            old.len() as i64
        };
        let replacement = quota_below_max::Replaced {
            old: &old,
            next,
            count,
            overlaps: self.workload.strategy.replacement
                == Replacement::Rolling { max_unavailable: 0 },
        };
        Some(Obstacle {
            remedy: replacement.shortage(self.autoscaler)?,
            reason: "a quota would refuse the new pods".into(),
        })
    }

    /// The specs of the live pods, and how many pods have each.
    fn old_pods(&self) -> Vec<(&'a PodSpec, i64)> {
        let pods = self.autoscaler.view.pods_of(self.workload.key());
        let live = pods.filter_map(Object::pod).filter(|pod| pod.is_live());
        let specs: Vec<_> = live.map(|pod| (&pod.spec, 1)).collect();
        // A review may not have read the pods.
        if specs.is_empty() && self.workload.current_replicas > 0 {
            return vec![(&self.pods.spec, self.workload.current_replicas.into())];
        }
        specs
    }

    /// A strategy that stops more than half of the pods at once.
    fn outage(&self) -> Option<Obstacle> {
        let (workload, key) = (self.workload, self.workload.key());
        let replicas = workload.replicas;
        let (remedy, reason) = match workload.strategy.replacement {
            Replacement::Recreate => (
                "change the Recreate strategy, or choose a time for the outage",
                format!("{key} has the Recreate strategy, so a rollout first stops all its pods"),
            ),
            Replacement::Rolling { max_unavailable }
                if workload.current_replicas > 0 && max_unavailable > replicas / 2 =>
            {
                if replicas == 1 {
                    (
                        "add a replica, or choose a time for the outage",
                        format!("a rollout of {key} first stops its only pod"),
                    )
                } else {
                    (
                        "lower maxUnavailable",
                        format!(
                            "maxUnavailable lets a rollout of {key} stop {max_unavailable} of its {replicas} pods at once"
                        ),
                    )
                }
            }
            _ => return None,
        };
        Some(Obstacle {
            remedy: remedy.into(),
            reason,
        })
    }

    /// What somebody has set to keep old pods.
    pub fn hold(&self) -> Option<Obstacle> {
        let key = self.workload.key();
        Some(match self.workload.strategy.hold? {
            Hold::Paused => Obstacle {
                remedy: format!("resume the paused rollout of {key}"),
                reason: "to resume it also rolls out every other change to the template".into(),
            },
            Hold::Partition => Obstacle {
                remedy: format!("lower the partition of {key} to 0"),
                reason: "the partition keeps some pods on an older template on purpose".into(),
            },
        })
    }

    /// What is left to do after a change to the template, where that does not replace every pod.
    pub fn last_step(&self) -> Option<String> {
        let workload = self.workload;
        if workload.strategy.rolls_out() {
            Some(self.hold()?.remedy)
        } else if workload.kind != Kind::CronJob && workload.current_replicas > 0 {
            Some("delete its pods one at a time, because no rollout replaces them".into())
        } else {
            None
        }
    }
}
