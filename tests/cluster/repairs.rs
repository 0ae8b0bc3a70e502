//! Patches: the least that mends the fault, the same every time, and only on a write that changes the spec.

use serde_json::{Value, json};

use crate::harness::objects::*;
use crate::harness::*;
use crate::scene::*;

fn requests(spec: &Value) -> Vec<Value> {
    let containers = spec["initContainers"]
        .items()
        .iter()
        .chain(spec["containers"].items());
    containers
        .map(|container| container["resources"]["requests"].clone())
        .collect()
}

fn label() -> Value {
    json!({"metadata": {"labels": {"team": "a"}}})
}

#[test]
fn a_repaired_reference_lets_the_controller_scale() {
    let ns = Scene::new();
    ns.create(&web("StatefulSet", "cpu=10m")).quiet();
    let written = hpa("web", "v1/Statefulset", "web")
        .with("/apiVersion", "autoscaling/v1")
        .with("/spec/maxReplicas", 2);
    let stored = ns.create(&written).warned(REFERENCE).body;
    assert_eq!(
        stored["spec"]["scaleTargetRef"],
        hpa_of("StatefulSet")["spec"]["scaleTargetRef"]
    );
    ns.wait_for_pods(2);
}

#[test]
fn writing_an_unrepaired_manifest_again_changes_nothing() {
    let objects = [lost_hpa(), web("Deployment", UNSIZED)];
    for apply in ["apply -f -", "apply --server-side -f -"] {
        let ns = Scene::under(&REPAIRING);
        let apply = || ns.kubectl_with_input(apply, &stream(&objects));
        let specs = || {
            [
                ns.get(HPA, "web")["spec"].clone(),
                ns.get("Deployment", "web")["spec"].clone(),
            ]
        };
        assert_warned(apply(), MISSING);
        let repaired = specs();
        assert_eq!(repaired[0]["scaleTargetRef"]["apiVersion"], "apps/v1");
        assert_eq!(
            requests(&repaired[1]["template"]["spec"]),
            [json!({"cpu": "300m"})]
        );
        assert_warned(apply(), REFERENCE);
        assert_eq!(specs(), repaired);

        ns.replace(&objects[0]).warned(REFERENCE);
        ns.replace(&objects[1]).warned(MISSING);
        assert_eq!(specs(), repaired);
    }
}

#[test]
fn a_label_edit_does_not_repair_a_stored_hpa_but_a_spec_edit_does() {
    let ns = Scene::found_by(
        Scaleguard::shared(),
        &[web("Deployment", SIZED), lost_hpa()],
    );
    let version = |reply: Reply| reply.body["spec"]["scaleTargetRef"]["apiVersion"].clone();
    assert_eq!(
        version(ns.patch(HPA, "web", &label()).quiet()),
        "extensions/v1beta1"
    );
    let new_bounds = json!({"spec": {"maxReplicas": 6}});
    assert_eq!(
        version(ns.patch(HPA, "web", &new_bounds).warned(REFERENCE)),
        "apps/v1"
    );
}

#[test]
fn a_repair_that_would_cut_running_replicas_is_withheld() {
    let running = web("Deployment", SIZED).with("/spec/replicas", 4);
    let ns = Scene::found_by(Scaleguard::shared(), &[running, lost_hpa()]);
    let with_maximum = |most| {
        ns.patch(HPA, "web", &json!({"spec": {"maxReplicas": most}}))
            .warned(REFERENCE)
    };
    let withheld = with_maximum(3);
    assert_eq!(
        withheld.body["spec"]["scaleTargetRef"],
        lost_hpa()["spec"]["scaleTargetRef"]
    );
    let warning = withheld.warning(REFERENCE).unwrap();
    assert!(
        warning.contains("cut 4 running replicas to its maxReplicas of 3"),
        "{warning}"
    );
    assert_eq!(
        with_maximum(4).body["spec"]["scaleTargetRef"]["apiVersion"],
        "apps/v1"
    );
}

#[test]
fn a_repair_never_stops_an_hpa_that_works() {
    let working = hpa("working", "Deployment", "web");
    let ns = Scene::found_by(
        Scaleguard::shared(),
        &[web("Deployment", SIZED), lost_hpa(), working],
    );
    ns.patch(HPA, "web", &json!({"spec": {"maxReplicas": 6}}))
        .refused(OVERLAP);
    ns.patch(HPA, "working", &json!({"spec": {"maxReplicas": 6}}))
        .quiet();
}

#[test]
fn only_the_requests_that_a_metric_needs_are_filled() {
    for kind in ["Deployment", "StatefulSet"] {
        let ns = Scene::under(&REPAIRING);
        let limited = container("limited", "").with("/resources/limits/cpu", "1");
        let containers = [
            container("app", ""),
            container("sized", "cpu=1"),
            container("half", "memory=1Gi"),
            limited,
        ];
        let init = [
            container("setup", ""),
            container("proxy", "").with("/restartPolicy", "Always"),
        ];
        let written =
            workload(kind, "web", containers).with("/spec/template/spec/initContainers", init);
        let uncounted = ns.as_user("ci").dry_run(&written).quiet().body;
        assert_eq!(
            requests(&uncounted["spec"]["template"]["spec"])[2],
            Value::Null
        );

        ns.create(&hpa_of(kind)).ok();
        let stored = ns.create(&written).warned(MISSING).body;
        let (filled, half) = (
            json!({"cpu": "300m"}),
            json!({"cpu": "300m", "memory": "1Gi"}),
        );
        let expected = [
            Value::Null,
            filled.clone(),
            filled,
            json!({"cpu": "1"}),
            half,
            Value::Null,
        ];
        assert_eq!(requests(&stored["spec"]["template"]["spec"]), expected);
        ns.wait_for_hpa("web", "ValidMetricFound");
    }
}

#[test]
fn requests_are_filled_where_a_quota_denies_pods_without_them() {
    let ns = Scene::under(&REPAIRING);
    let hard = json!({"hard": {"requests.cpu": "10"}});
    ns.create(&object("ResourceQuota", "compute", hard)).ok();
    eventually("the quota to deny such a pod", || {
        ns.as_user("other")
            .dry_run(&stray("Pod"))
            .such_that(|reply| reply.message().contains("must specify"))
    });
    ns.create(&hpa_of("Deployment")).ok();
    ns.create(&web("Deployment", UNSIZED)).warned(MISSING);
    ns.wait_for_hpa("web", "ValidMetricFound");
}

#[test]
fn what_the_repair_does_not_cover_is_still_refused() {
    let ns = Scene::under(&REPAIRING);
    ns.autoscale(&web("Deployment", SIZED));
    ns.create(&stray("Pod")).refused(MISSING);
    ns.create(&stray("Job")).refused(MISSING);
    ns.replace(&web("Deployment", "cpu=0")).refused(MISSING);
}

#[test]
fn a_deployment_that_came_first_starts_and_is_filled_at_its_next_rollout() {
    let ns = Scene::under(&REPAIRING);
    ns.create(&web("Deployment", UNSIZED).with("/spec/paused", true))
        .quiet();
    let admitted = ns.create(&hpa_of("Deployment")).warned(MISSING);
    assert!(
        admitted.warnings[0].contains("or restart Deployment web"),
        "{admitted:?}"
    );
    ns.patch("Deployment", "web", &json!({"spec": {"paused": false}}))
        .ok();
    ns.wait_for_rollout("Deployment", "web");
    let labelled = ns.patch("Deployment", "web", &label()).ok().body;
    assert_eq!(
        requests(&labelled["spec"]["template"]["spec"]),
        [Value::Null]
    );

    ns.kubectl("rollout restart deploy/web").ok();
    ns.wait_for_hpa("web", "ValidMetricFound");
}

#[test]
fn an_injected_sidecar_is_filled_in_the_pod() {
    let ns = Scene::under(&REPAIRING);
    let _mesh = Webhook::sidecar_injector(&ns, container("mesh", ""));
    ns.create(&hpa_of("Deployment")).ok();
    ns.create(&web("Deployment", SIZED)).quiet();
    assert_eq!(
        requests(&ns.wait_for_pods(1)[0]["spec"]),
        [json!({"cpu": "500m"}), json!({"cpu": "300m"})]
    );
    ns.wait_for_hpa("web", "ValidMetricFound");
}

#[test]
fn requests_that_another_webhook_supplies_are_not_filled() {
    let ns = Scene::under(&REPAIRING);
    let _policy = Webhook::injector(&ns, |pod| {
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1".into()
    });
    ns.create(&hpa_of("Deployment")).ok();
    for reply in [
        ns.create(&web("Deployment", UNSIZED)),
        ns.set_image("Deployment", 2),
    ] {
        assert_eq!(
            requests(&reply.quiet().body["spec"]["template"]["spec"]),
            [Value::Null]
        );
    }
}
