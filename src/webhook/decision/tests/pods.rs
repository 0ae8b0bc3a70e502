//! What the running pods and the probe decide.

use super::*;

#[test]
fn a_pod_without_the_request_causes_a_refusal_unless_it_is_about_to_be_replaced() {
    use Verdict::{Refuse, Warn};
    let created = |year: u32| json!({"creationTimestamp": format!("{year}-01-01T00:00:00Z")});
    let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1});
    for (kind, change, verdict) in [
        (Kind::StatefulSet, json!({}), Refuse),
        (
            Kind::StatefulSet,
            json!({"metadata": {"generation": 2}}),
            Warn,
        ),
        (
            Kind::StatefulSet,
            json!({"status": {"updatedReplicas": 0}}),
            Warn,
        ),
        (
            Kind::StatefulSet,
            json!({"status": {"replicas": 2, "updatedReplicas": 2}}),
            Warn,
        ),
        (
            Kind::StatefulSet,
            json!({"spec": {"updateStrategy": {"type": "OnDelete"}}, "status": {"updatedReplicas": 0}}),
            Warn,
        ),
        (Kind::StatefulSet, json!({"metadata": created(2021)}), Warn),
        (
            Kind::ReplicaSet,
            json!({"status": {"updatedReplicas": null}}),
            Refuse,
        ),
    ] {
        let workload = Example::with_requests(kind)
            .metadata(created(2020))
            .patch(json!({"metadata": {"generation": 1}, "status": status}))
            .patch(change.clone());
        let pod = Example::without_requests(Kind::Pod)
            .metadata(created(2020))
            .owned_by("apps/v1", kind.name(), "web");
        let review = Cluster::with([workload, pod]).review(&Example::hpa(kind));
        assert_eq!(review.verdicts, [verdict], "{kind:?} {change}");
    }
}

#[test]
fn a_request_that_the_running_pods_got_and_the_probe_did_not_is_only_a_warning() {
    let app = |requests: Value| json!({"containers": [{"name": "app", "resources": {"requests": requests}}]});
    let metrics = ["cpu", "memory"].map(|name| {
        let target = json!({"type": "Utilization", "averageUtilization": 80});
        json!({"type": "Resource", "resource": {"name": name, "target": target}})
    });
    let hpa = Example::hpa(Kind::StatefulSet).patch(json!({"spec": {"metrics": metrics}}));
    let defaults = json!({"limits": [{"type": "Container", "defaultRequest": {"memory": "1Mi"}}]});
    let note = "LimitRanger plugin set: memory request for container app";
    let sized = app(json!({"cpu": "1", "memory": "1Mi"}));
    let mut pod_level = app(json!({"memory": "1Mi"}));
    pod_level["resources"] = json!({"requests": {"cpu": "1"}});
    for (written, admitted, verdict) in [
        (app(json!({})), &sized, Verdict::Warn),
        (app(json!({"cpu": "0"})), &sized, Verdict::Warn),
        (app(json!({})), &pod_level, Verdict::Warn),
        (
            app(json!({})),
            &app(json!({"memory": "1Mi"})),
            Verdict::Refuse,
        ),
    ] {
        let workload = Example::without_requests(Kind::StatefulSet)
            .patch(json!({"spec": {"template": {"spec": written}}}));
        let pod = Example::without_requests(Kind::Pod)
            .patch(json!({"spec": admitted}))
            .metadata(json!({"annotations": {"kubernetes.io/limit-ranger": note}}))
            .owned_by("apps/v1", "StatefulSet", "web");
        let template = workload.template().unwrap();
        let revision = Revision {
            name: "web".into(),
            digest: template.digest,
            template: serde_json::from_str(&template.text).unwrap(),
            number: 1,
            was_rolled_back_to: false,
            is_orphan: false,
        };
        let probe = Ok(pod_spec(&workload));
        let range = Example::new(Kind::LimitRange, defaults.clone());
        let cluster = Cluster {
            revisions: vec![revision],
            ..Cluster::with([workload, pod, range]).injecting(probe)
        };
        assert_eq!(
            cluster.review(&hpa).verdicts,
            [verdict],
            "{written} {admitted}"
        );
    }
}

#[test]
fn a_probe_that_fails_beside_an_injector_refuses_nothing() {
    for probe in [
        failure(429, ""),
        failure(500, "failed calling webhook"),
        failure(403, "exceeded quota"),
        failure(403, "denied"),
    ] {
        let review = Cluster::with([hpa()])
            .injecting(probe.clone())
            .review(&faulty());
        assert!(
            review.is_unconfirmed && review.verdicts == [Verdict::Unconfirmed],
            "{probe:?}: {review:?}"
        );
        let without_injector = Cluster {
            probe,
            ..Cluster::with([hpa()])
        };
        assert_eq!(
            without_injector.review(&faulty()).verdicts,
            [Verdict::Refuse]
        );
    }
}

#[test]
fn a_probe_that_fails_does_not_excuse_a_bare_pod() {
    let cluster = Cluster::with([sound(), Example::without_requests(Kind::Pod)]);
    let review = cluster.injecting(failure(429, "")).review(&hpa());
    assert_eq!(review.verdicts, [Verdict::Refuse]);
}
