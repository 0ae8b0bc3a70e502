//! One test for each allowance: a write that it lets in, and the nearest one that it does not.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    model::{
        Kind::{self, Deployment, Job, Pod, StatefulSet},
        Object, Revision,
        examples::Example,
    },
    policy::{Config, FindingContext, History, Policy, Verdict, Write},
    rules::{self, Finding, Inventory, Origin, View, WriteUnderHpa},
};

const REFUSED: &str = "refused";
const STRICT: &str = "rules: {missing-requests: strict}";

/// A namespace, and the circumstances of the next write to it.
#[derive(Clone, Default)]
struct Given {
    stored: Vec<Example>,
    config: &'static str,
    revisions: Vec<Revision>,
    /// The stored object of the written name has just been deleted.
    deleted: bool,
    excused: Option<Kind>,
    gitops_dry_run: bool,
}

impl Given {
    /// The id of the allowance that lets the write's last fault in, or `REFUSED`.
    fn writing(&self, new: &Example) -> &'static str {
        let key = new.object().key();
        let old = self
            .stored
            .iter()
            .find(|stored| stored.object().key() == key && !self.deleted);
        let write = Write {
            dry_run: self.gitops_dry_run,
            by_gitops: self.gitops_dry_run,
            ..Write::example(old, new)
        };
        let stored: Inventory = self.stored.iter().map(Example::object).collect();
        let written = Inventory::from_iter([new.object()]);
        let before = View::new(Origin::Write, "shop", Kind::all().collect()).with(&stored);
        let after = before.clone().with(&written);

        let hpa = write
            .object
            .hpa()
            .or(after.all(Kind::Hpa).find_map(Object::hpa))
            .unwrap();
        let old_hpa = before.get(&hpa.key()).found().and_then(Object::hpa);
        let mut findings = rules::check(&after, hpa);
        let under_hpa = WriteUnderHpa {
            hpa,
            before: &before,
            old: write.old.as_ref(),
            new: &write.object,
        };
        rules::check_write(&under_hpa, &mut findings);
        let target = self
            .stored
            .iter()
            .find(|stored| stored.object().key() == hpa.target);
        let config = Config::parse(self.config).unwrap();
        let policy = Policy::new(&config, &after, Timestamp::UNIX_EPOCH);
        let denies = |finding: &&Finding| finding.rule.denies_under(policy.action(finding.rule));
        let context = FindingContext {
            finding: findings.iter().rfind(denies).unwrap(),
            write: &write,
            policy: &policy,
            view: &after,
            findings_before: &old_hpa
                .map(|old| rules::check(&before, old))
                .unwrap_or_default(),
            history: &History {
                revisions: &self.revisions,
                target_template: target
                    .and_then(Example::template)
                    .map(|template| template.digest),
                replaces_deleted: self.deleted,
                was_excused: &|key| Some(key.kind) == self.excused,
            },
        };
        match context.verdict() {
            Some(Verdict::Allow(allowance)) => allowance.id,
            Some(Verdict::Refuse) => REFUSED,
            other => panic!("{other:?}"),
        }
    }

    fn config(self, config: &'static str) -> Self {
        Self { config, ..self }
    }

    fn revision(mut self, workload: &Example, is_orphan: bool) -> Self {
        self.revisions.push(Revision {
            name: "web-1".into(),
            digest: workload.template().unwrap().digest,
            template: workload.object().workload().unwrap().template.clone(),
            number: self.revisions.len() as u64 + 1,
            was_rolled_back_to: false,
            is_orphan,
        });
        self
    }
}

fn given<const N: usize>(stored: [Example; N]) -> Given {
    Given {
        stored: stored.into(),
        ..Given::default()
    }
}

fn faulty(kind: Kind) -> Example {
    Example::without_requests(kind)
}

fn hpa() -> Example {
    Example::hpa(Deployment)
}

fn healthy() -> Given {
    given([Example::with_requests(Deployment), hpa()])
}

fn broken() -> Given {
    given([faulty(Deployment), hpa()])
}

fn in_release(example: Example, release: &str) -> Example {
    example.metadata(json!({"annotations": {"meta.helm.sh/release-name": release}}))
}

fn deployments_pod() -> Example {
    let pod = faulty(Pod).metadata(json!({"labels": {"pod-template-hash": "1"}}));
    pod.owned_by("apps/v1", "ReplicaSet", "web-1")
}

#[test]
fn old_fault() {
    let hotfix = faulty(Deployment).image("app:2");
    assert_eq!(broken().writing(&hotfix), "old-fault");
    assert_eq!(healthy().writing(&hotfix), REFUSED);
    assert_eq!(broken().config(STRICT).writing(&hotfix), REFUSED);
    let scaled = faulty(Deployment).patch(json!({"spec": {"replicas": 3}}));
    assert_eq!(broken().config(STRICT).writing(&scaled), "old-fault");
}

#[test]
fn recreated() {
    let after_deletion = |given| Given {
        deleted: true,
        ..given
    };
    assert_eq!(
        after_deletion(broken()).writing(&faulty(Deployment)),
        "recreated"
    );
    assert_eq!(
        after_deletion(healthy()).writing(&faulty(Deployment)),
        REFUSED
    );
}

#[test]
fn rollback() {
    let fixed = healthy().revision(&faulty(Deployment), false);
    assert_eq!(fixed.writing(&faulty(Deployment)), "rollback");
    assert_eq!(fixed.writing(&faulty(Deployment).image("app:2")), REFUSED);
}

#[test]
fn adopts_orphans() {
    let left_behind = |is_orphan| given([hpa()]).revision(&faulty(Deployment), is_orphan);
    assert_eq!(
        left_behind(true).writing(&faulty(Deployment)),
        "adopts-orphans"
    );
    assert_eq!(left_behind(false).writing(&faulty(Deployment)), REFUSED);
}

#[test]
fn release_rollback() {
    let first =
        given([in_release(faulty(Deployment), "shop")]).revision(&faulty(Deployment), false);
    let rolled_back = first
        .clone()
        .revision(&Example::with_requests(Deployment), false);
    assert_eq!(
        rolled_back.writing(&in_release(hpa(), "shop")),
        "release-rollback"
    );
    assert_eq!(rolled_back.writing(&in_release(hpa(), "other")), REFUSED);
    assert_eq!(first.writing(&in_release(hpa(), "shop")), REFUSED);
    let restarted = first.revision(&faulty(Deployment), false);
    assert_eq!(restarted.writing(&in_release(hpa(), "shop")), REFUSED);
}

#[test]
fn hook() {
    for kind in [Job, Pod] {
        let hook = |events| faulty(kind).metadata(json!({"annotations": {"helm.sh/hook": events}}));
        assert_eq!(healthy().writing(&hook("pre-rollback")), "hook");
        assert_eq!(healthy().writing(&hook("pre-upgrade")), REFUSED);
        assert_eq!(broken().writing(&hook("pre-upgrade")), "hook");
        assert_eq!(broken().writing(&faulty(kind)), REFUSED);
    }
}

#[test]
fn controller_owned() {
    let by_keda = hpa().owned_by("keda.sh/v1alpha1", "ScaledObject", "web");
    assert_eq!(
        given([faulty(Deployment)]).writing(&by_keda),
        "controller-owned"
    );
    assert_eq!(given([faulty(Deployment)]).writing(&hpa()), REFUSED);
}

#[test]
fn restore() {
    let restored = |example: Example| {
        example.metadata(json!({"labels": {"velero.io/restore-name": "nightly"}}))
    };
    assert_eq!(
        given([hpa()]).writing(&restored(faulty(Deployment))),
        "restore"
    );
    assert_eq!(healthy().writing(&restored(faulty(Pod))), "restore");
    assert_eq!(
        healthy().config(STRICT).writing(&restored(faulty(Pod))),
        REFUSED
    );
    let restored_earlier = given([restored(Example::with_requests(Deployment)), hpa()]);
    assert_eq!(
        restored_earlier.writing(&restored(faulty(Deployment))),
        REFUSED
    );
}

#[test]
fn same_release() {
    let with_target = |kind, release| {
        given([in_release(faulty(kind), release)]).writing(&in_release(Example::hpa(kind), "shop"))
    };
    assert_eq!(with_target(StatefulSet, "shop"), "same-release");
    assert_eq!(with_target(StatefulSet, "other"), REFUSED);
    assert_eq!(with_target(Deployment, "shop"), REFUSED);

    let renamed = in_release(hpa(), "shop").metadata(json!({"name": "renamed"}));
    let autoscaled = given([
        Example::with_requests(Deployment),
        in_release(hpa(), "shop"),
    ]);
    assert_eq!(autoscaled.writing(&renamed), "same-release");
    assert_eq!(healthy().writing(&renamed), REFUSED);
}

#[test]
fn gitops_dry_run() {
    let by_flux = Given {
        gitops_dry_run: true,
        ..given([faulty(Deployment)])
    };
    assert_eq!(by_flux.writing(&hpa()), "gitops-dry-run");
    assert_eq!(by_flux.writing(&Example::hpa(Kind::DaemonSet)), REFUSED);
}

#[test]
fn running_workload() {
    let serving = faulty(Deployment).patch(json!({"status": {"readyReplicas": 1}}));
    let running = given([serving, hpa()]);
    assert_eq!(running.writing(&deployments_pod()), "running-workload");
    assert_eq!(running.config(STRICT).writing(&deployments_pod()), REFUSED);
    assert_eq!(broken().writing(&deployments_pod()), REFUSED);
}

#[test]
fn a_deployment_that_served_without_finishing_its_rollout_counts_as_running() {
    let unavailable_since = |time: &str| {
        let conditions = json!([
            {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"},
            {"type": "Available", "status": "False", "lastTransitionTime": format!("2026-01-01T{time}Z")},
        ]);
        let created =
            faulty(Deployment).metadata(json!({"creationTimestamp": "2026-01-01T00:00:00Z"}));
        given([
            created.patch(json!({"status": {"conditions": conditions}})),
            hpa(),
        ])
    };
    assert_eq!(
        unavailable_since("00:00:31").writing(&deployments_pod()),
        "running-workload"
    );
    assert_eq!(
        unavailable_since("00:00:01").writing(&deployments_pod()),
        REFUSED
    );
}

#[test]
fn excused_workload() {
    for kind in [Deployment, Kind::Hpa] {
        let excused = Given {
            excused: Some(kind),
            ..broken()
        };
        assert_eq!(excused.writing(&deployments_pod()), "excused-workload");
        assert_eq!(excused.config(STRICT).writing(&deployments_pod()), REFUSED);
    }
    let operated = faulty(Deployment).owned_by("example.com/v1", "Operator", "web");
    assert_eq!(
        given([operated, hpa()]).writing(&deployments_pod()),
        "excused-workload"
    );
}

#[test]
fn expired_exception() {
    let annotations =
        json!({"scaleguard/ignore": "missing-requests", "scaleguard/ignore-until": "1969-12-31"});
    let hpa = hpa().metadata(json!({"annotations": annotations}));
    let expired = given([faulty(Deployment), hpa]).config(STRICT);
    assert_eq!(expired.writing(&deployments_pod()), "expired-exception");
    assert_eq!(expired.writing(&faulty(Pod)), REFUSED);
}

#[test]
fn awaits_repair() {
    let repairing = "{rules: {missing-requests: repair}, requests: {cpu: 100m}}";
    assert_eq!(
        given([faulty(Deployment)])
            .config(repairing)
            .writing(&hpa()),
        "awaits-repair"
    );
    assert_eq!(
        broken().config(repairing).writing(&deployments_pod()),
        "awaits-repair"
    );
    let only_memory = "{rules: {missing-requests: repair}, requests: {memory: 64Mi}}";
    assert_eq!(
        given([faulty(Deployment)])
            .config(only_memory)
            .writing(&hpa()),
        REFUSED
    );
}

fn scaled_object(annotations: Value) -> Example {
    let trigger = json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}});
    let spec = json!({"scaleTargetRef": {"name": "web"}, "triggers": [trigger]});
    Example::new(Kind::ScaledObject, spec).metadata(json!({"annotations": annotations}))
}

#[test]
fn pause() {
    let denying = given([Example::with_requests(Deployment), scaled_object(json!({}))])
        .config("rules: {scaled-to-zero: deny, scale-up-disabled: deny}");
    for annotations in [
        json!({"autoscaling.keda.sh/paused-replicas": "0"}),
        json!({"autoscaling.keda.sh/paused-scale-out": "true"}),
    ] {
        assert_eq!(denying.writing(&scaled_object(annotations)), "pause");
    }
    let behavior = json!({"horizontalPodAutoscalerConfig": {"behavior": {"scaleUp": {"selectPolicy": "Disabled"}}}});
    let disabled = scaled_object(json!({})).patch(json!({"spec": {"advanced": behavior}}));
    assert_eq!(denying.writing(&disabled), REFUSED);
}

#[test]
fn leaves_zero() {
    let paused = || scaled_object(json!({"autoscaling.keda.sh/paused": "true"}));
    let at_zero = faulty(Deployment).patch(json!({"spec": {"replicas": 0}}));
    let resumed = scaled_object(json!({}));
    assert_eq!(given([at_zero, paused()]).writing(&resumed), "leaves-zero");
    assert_eq!(
        given([faulty(Deployment), paused()]).writing(&resumed),
        REFUSED
    );
}

#[test]
fn limit_range() {
    let giving = |defaults| {
        Example::new(
            Kind::LimitRange,
            json!({"limits": [{"type": "Container", "defaultRequest": defaults}]}),
        )
    };
    let defaulted = given([giving(json!({"cpu": "1"})), faulty(Deployment), hpa()]);
    assert_eq!(defaulted.writing(&giving(json!({}))), "limit-range");
}

#[test]
fn every_allowance_has_a_test() {
    for allowance in super::ALLOWANCES {
        let test = format!("fn {}()", allowance.id.replace('-', "_"));
        assert!(include_str!("tests.rs").contains(&test), "add {test}");
    }
}
