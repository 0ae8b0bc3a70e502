//! Each way in which an HPA fails, traced to its cause.

use serde_json::json;

use super::{HPA, assert_says, calm, findings, paste, report, working, working_on_defaults};
use crate::harness::objects::{Json, container, deployment, hpa, pod, utilization, workload};
use crate::harness::{Cluster, KUBELET_SKIPS, Scaleguard, Webhook, eventually};

#[test]
fn one_finished_or_terminating_pod_breaks_the_metric() {
    let ns = working(Cluster::shared());
    let stray = |name| {
        pod(name, "web", [container("task", "")])
            .with(&format!("/metadata/annotations/{KUBELET_SKIPS}"), "")
    };
    ns.create(&stray("done")).ok();
    ns.patch(
        "Pod",
        "done/status",
        &json!({"status": {"phase": "Succeeded"}}),
    )
    .ok();
    ns.wait_for_hpa("web", "FailedGetResourceMetric");
    let finding = &findings(&ns, &["missing-requests"])[0];
    assert_eq!(finding["severity"], "error");
    assert_says(
        &finding["message"],
        &["container task of finished Pod done has no cpu request"],
    );
    paste(&ns, finding);
    ns.wait_for_hpa("web", "ValidMetricFound");

    // With no kubelet on its node, it never finishes terminating.
    ns.create(&stray("stuck").with("/spec/nodeName", "gone"))
        .ok();
    ns.delete("Pod", "stuck").ok();
    ns.wait_for_hpa("web", "FailedGetResourceMetric");
    let finding = &findings(&ns, &["missing-requests"])[0];
    assert_says(&finding["message"], &["terminating Pod stuck"]);
    paste(&ns, finding);
    findings(&ns, &[]);
}

#[test]
fn pods_that_have_succeeded_hold_the_scaling_back() {
    let ns = Cluster::shared().namespace();
    for name in ["a", "b", "c", "d"] {
        let done = pod(name, "web", [container("task", "cpu=100m")]);
        ns.create(&done.with(&format!("/metadata/annotations/{KUBELET_SKIPS}"), ""))
            .ok();
        ns.patch(
            "Pod",
            &format!("{name}/status"),
            &json!({"status": {"phase": "Succeeded"}}),
        )
        .ok();
    }
    ns.create(&deployment("web", [container("app", "cpu=100m")]))
        .ok();
    ns.create(&hpa("web", "Deployment", "web")).ok();
    assert_eq!(
        ns.wait_for_hpa("web", "ValidMetricFound")["status"]["desiredReplicas"],
        1
    );
    paste(&ns, &findings(&ns, &["shared-selector"])[0]);
    ns.wait_for("Deployment", "web", |web| web["spec"]["replicas"] != 1);
}

#[test]
fn a_pod_that_no_rollout_will_replace_has_to_be_deleted() {
    for kind in ["StatefulSet", "ReplicaSet"] {
        let ns = Cluster::shared().namespace();
        let manual = |requests| {
            workload(kind, "web", [container("app", requests)])
                .with("/spec/updateStrategy/type", "OnDelete")
        };
        ns.create(&manual("")).ok();
        ns.create(&hpa("web", kind, "web")).ok();
        ns.wait_for("HorizontalPodAutoscaler", "web", |hpa| {
            hpa.to_string().contains("missing request")
        });
        ns.replace(&manual("cpu=500m")).ok();
        paste(&ns, &findings(&ns, &["missing-requests"])[0]);
        ns.wait_for_hpa("web", "ValidMetricFound");
    }
}

#[test]
fn a_template_that_lost_its_requests_is_a_warning_before_it_rolls_out() {
    let ns = working(Cluster::shared());
    ns.replace(&deployment("web", [container("app", "")]).with("/spec/paused", true))
        .ok();
    assert_eq!(
        findings(&ns, &["missing-requests"])[0]["severity"],
        "warning"
    );
}

#[test]
fn with_one_of_two_metrics_failing_it_only_scales_up() {
    let ns = Cluster::shared().namespace();
    ns.create(&deployment("web", [container("app", "cpu=125m")]))
        .ok();
    let metrics = json!([utilization("cpu", 80), utilization("memory", 80)]);
    ns.create(&hpa("web", "Deployment", "web").with("/spec/metrics", metrics))
        .ok();
    ns.wait_for_hpa("web", "ValidMetricFound");
    let found = findings(&ns, &["missing-requests", "controller-condition"]);
    assert_says(&found[0]["message"], &["no memory request"]);
    assert_says(
        &found[1]["message"],
        &["1 of the 2 metrics", "(memory)", "only ever scales up"],
    );
    assert_eq!(report(&ns)["hpas"][0]["state"], "failing");
}

#[test]
fn it_works_only_because_of_a_repair() {
    let ns = Scaleguard::shared().namespace();
    ns.create(&calm("web")).ok();
    ns.apply(&hpa("web", "extensions/v1beta1/Deployment", "web").to_string())
        .ok();
    ns.wait_for_hpa("web", "ValidMetricFound");
    let finding = &findings(&ns, &["target-reference"])[0];
    assert_eq!(finding["severity"], "warning");
    assert_says(
        &finding["message"],
        &["only because of a repair", "extensions/v1beta1"],
    );
}

#[test]
fn a_failure_that_no_rule_explains_is_reported_in_the_controllers_words() {
    let ns = Cluster::shared().namespace();
    ns.create(&calm("web").with(
        &format!("/spec/template/metadata/annotations/{KUBELET_SKIPS}"),
        "",
    ))
    .ok();
    ns.create(&hpa("web", "Deployment", "web")).ok();
    let stored = ns.wait_for_hpa("web", "FailedGetResourceMetric");
    let words = stored["status"]["conditions"][1]["message"].text();
    assert_says(
        &findings(&ns, &["controller-condition"])[0]["message"],
        &[words],
    );
    assert_eq!(report(&ns)["hpas"][0]["state"], "failing");
}

#[test]
fn new_pods_meet_a_registrys_rate_limit() {
    let ns = working(Cluster::shared());
    let _no_kubelet = Webhook::injector(&ns, |pod| {
        pod["metadata"]["annotations"][KUBELET_SKIPS] = "".into()
    });
    ns.patch(HPA, "web", &json!({"spec": {"minReplicas": 3}}))
        .ok();
    let pending = || {
        ns.list("Pod")
            .into_iter()
            .filter(|pod| pod["status"]["phase"] == "Pending")
            .collect::<Vec<_>>()
    };
    eventually("two new pods", || pending().len() == 2);
    let waiting = json!({"reason": "ImagePullBackOff", "message": "429 Too Many Requests: toomanyrequests: pull rate limit"});
    let status = json!({"name": "app", "image": "x", "imageID": "", "ready": false, "restartCount": 0, "state": {"waiting": waiting}});
    for pod in pending() {
        let patch = json!({"status": {"containerStatuses": [status]}});
        ns.patch(
            "Pod",
            &format!("{}/status", pod["metadata"]["name"].text()),
            &patch,
        )
        .ok();
    }
    let finding = &findings(&ns, &["pods-not-starting"])[0];
    assert_says(
        &finding["message"],
        &[
            "like 1 other pod",
            "cannot pull its image (ImagePullBackOff)",
            "toomanyrequests",
        ],
    );
    assert_says(&finding["fix"], &["rate limit", "imagePullSecrets"]);
}

#[test]
fn a_quota_that_others_have_used_up_stops_new_pods() {
    for kind in ["Deployment", "StatefulSet"] {
        let ns = Cluster::shared().namespace();
        ns.create(&pod("hog", "hog", [container("app", "cpu=800m")]))
            .ok();
        ns.create(&workload(kind, "web", [container("app", "cpu=200m")]))
            .ok();
        // The quota comes last. Its controller can undo the charge of a pod that it has not seen yet.
        eventually("both pods", || ns.list("Pod").len() == 2);
        ns.enforce_quota(json!({"requests.cpu": "1"}));
        ns.wait_for("ResourceQuota", "compute", |quota| {
            quota["status"]["used"]["requests.cpu"] == "1"
        });
        ns.create(&hpa("web", kind, "web").with("/spec/minReplicas", 2))
            .ok();
        let finding = &findings(&ns, &["pods-not-starting"])[0];
        assert_says(
            &finding["message"],
            &[kind, "FailedCreate", "exceeded quota: compute"],
        );
    }
}

#[test]
fn with_no_pod_at_all_the_quota_is_the_root_cause() {
    let ns = Cluster::shared().namespace();
    ns.enforce_quota(json!({"pods": "0"}));
    ns.create(&calm("web")).ok();
    ns.create(&hpa("web", "Deployment", "web")).ok();
    ns.wait_for_hpa("web", "FailedGetResourceMetric");
    findings(&ns, &["pods-not-starting", "quota-below-max"]);
}

#[test]
fn a_pod_that_stays_unready_is_reported() {
    let ns = working(Cluster::shared());
    ns.patch(HPA, "web", &json!({"spec": {"minReplicas": 2}}))
        .ok();
    ns.wait_for("Deployment", "web", |web| {
        web["status"]["readyReplicas"] == 2
    });
    let unready =
        json!({"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-02T00:00:00Z"});
    let status = format!("{}/status", ns.list("Pod")[0]["metadata"]["name"].text());
    ns.patch(
        "Pod",
        &status,
        &json!({"status": {"conditions": [unready]}}),
    )
    .ok();
    assert_says(
        &findings(&ns, &["pods-not-starting"])[0]["message"],
        &["does not become Ready", "since 2020-01-02"],
    );
}

#[test]
fn one_missing_api_does_not_explain_the_failure_of_another() {
    let ns = Cluster::shared().namespace();
    ns.create(&calm("web").with(
        &format!("/spec/template/metadata/annotations/{KUBELET_SKIPS}"),
        "",
    ))
    .ok();
    let target = json!({"type": "AverageValue", "averageValue": "5"});
    let external =
        json!({"type": "External", "external": {"metric": {"name": "rps"}, "target": target}});
    ns.create(
        &hpa("web", "Deployment", "web")
            .with("/spec/metrics", json!([utilization("cpu", 80), external])),
    )
    .ok();
    ns.wait_for_hpa("web", "FailedGetResourceMetric");
    let found = findings(&ns, &["metrics-unavailable", "controller-condition"]);
    assert_says(&found[1]["message"], &["failed to get cpu utilization"]);
}

#[test]
fn live_pods_show_what_an_injector_adds() {
    let ns = Cluster::shared().namespace();
    let _injector = Webhook::injector(&ns, |pod| {
        pod["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "200m"});
        if pod["metadata"]["labels"]["app"] == "meshed" {
            pod["spec"]["containers"]
                .as_array_mut()
                .unwrap()
                .push(container("linkerd-proxy", ""));
        }
    });
    for name in ["filled", "meshed"] {
        ns.create(&deployment(name, [container("app", "")])).ok();
        ns.create(&hpa(name, "Deployment", name)).ok();
    }
    ns.wait_for_hpa("filled", "ValidMetricFound");
    let finding = &findings(&ns, &["missing-requests"])[0];
    assert_says(
        &finding["message"],
        &["injected container linkerd-proxy of Deployment meshed"],
    );
    assert_says(&finding["paste"], &["config.linkerd.io/proxy-cpu-request"]);
}

#[test]
fn a_deleted_limit_range_is_a_warning_until_the_next_pod_makes_it_an_error() {
    let ns = working_on_defaults();
    findings(&ns, &[]);

    ns.delete("LimitRange", "defaults").ok();
    assert_eq!(
        findings(&ns, &["missing-requests"])[0]["severity"],
        "warning"
    );
    // The API server remembers a LimitRange for a while, so the fault may take more than one pod.
    eventually("a pod without the default", || {
        ns.api.delete(&ns.collection("Pod")).ok();
        ns.wait_for_rollout("Deployment", "web");
        findings(&ns, &["missing-requests"])[0]["severity"] == "error"
    });
}
