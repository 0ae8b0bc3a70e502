//! Injectors that add sidecars or requests, seen by the probe or, without it, in the pods that run.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::harness::objects::*;
use crate::harness::*;
use crate::scene::*;

static WITHOUT_PROBE: LazyLock<Scaleguard> =
    LazyLock::new(|| Scaleguard::with_config("probe: false"));

fn with_and_without_probe() -> [Scene; 2] {
    [Scene::new(), Scene::under(&WITHOUT_PROBE)]
}

/// Its sidecar has a request only where the pod asks for one.
fn mesh(ns: &Namespace) -> Webhook {
    Webhook::injector(ns, |pod| {
        let request = pod["metadata"]["annotations"][PROXY_CPU]
            .as_str()
            .map(|cpu| format!("cpu={cpu}"));
        pod["spec"]["containers"]
            .as_array_mut()
            .unwrap()
            .push(container("linkerd-proxy", &request.unwrap_or_default()));
    })
}

const PROXY_CPU: &str = "config.linkerd.io/proxy-cpu-request";

fn request_defaulter(ns: &Namespace) -> Webhook {
    Webhook::injector(ns, |pod| {
        for container in pod["spec"]["containers"].as_array_mut().unwrap() {
            container["resources"]["requests"]["cpu"] = "500m".into();
        }
    })
}

#[test]
fn a_sidecar_without_requests_is_named_and_its_annotation_mends_it() {
    for ns in with_and_without_probe() {
        let _mesh = mesh(&ns);
        ns.create(&web("Deployment", SIZED)).quiet();
        ns.wait_for_rollout("Deployment", "web");
        ns.create(&hpa_of("Deployment"))
            .refused("injected container linkerd-proxy")
            .refused(PROXY_CPU);

        ns.replace(&web("Deployment", SIZED).with(
            "/spec/template/metadata/annotations",
            json!({PROXY_CPU: "500m"}),
        ))
        .quiet();
        ns.create(&hpa_of("Deployment")).ok();
        ns.wait_for_hpa("web", "ValidMetricFound");
    }
}

#[test]
fn the_probe_finds_the_sidecar_in_the_dry_run_of_a_first_deploy() {
    let ns = Scene::new();
    let _mesh = mesh(&ns);
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let with_claims = web("StatefulSet", SIZED)
        .with("/spec/volumeClaimTemplates", [claim])
        .with(
            "/spec/template/spec/containers/0/volumeMounts",
            [json!({"name": "data", "mountPath": "/data"})],
        );
    let bundles = [
        [web("Deployment", SIZED), hpa_of("Deployment")],
        [hpa_of("StatefulSet"), with_claims],
    ];
    for (user, [first, second]) in ["a", "b"].into_iter().zip(bundles) {
        ns.as_user(user).dry_run(&first).ok();
        ns.as_user(user).dry_run(&second).refused("linkerd-proxy");
    }
    assert_eq!(ns.list("Pod"), [] as [Value; 0]);
}

#[test]
fn without_the_probe_the_sidecar_is_caught_at_the_first_pod() {
    let ns = Scene::under(&WITHOUT_PROBE);
    let _mesh = mesh(&ns);
    ns.create(&hpa_of("Deployment")).ok();
    ns.create(&web("Deployment", SIZED)).quiet();
    ns.wait_for_event("FailedCreate", "injected container linkerd-proxy");
}

#[test]
fn without_the_probe_older_pods_do_not_excuse_a_zero_request() {
    let ns = Scene::under(&WITHOUT_PROBE);
    ns.autoscale(&web("Deployment", SIZED));
    ns.replace(&web("Deployment", "cpu=0"))
        .refused("sum to zero");
}

#[test]
fn injected_requests_hold_through_a_new_image_and_a_new_container() {
    for ns in with_and_without_probe() {
        let _defaulter = request_defaulter(&ns);
        ns.autoscale(&web("Deployment", UNSIZED));
        ns.set_image("Deployment", 2).quiet();
        ns.wait_for_rollout("Deployment", "web");
        ns.replace(&deployment(
            "web",
            [container("app", ""), container("logs", "")],
        ))
        .quiet();
        ns.wait_for_rollout("Deployment", "web");
    }
}

#[test]
fn a_probe_that_live_pods_contradict_refuses_nothing() {
    let ns = Scene::new();
    let _rightsizer = Webhook::injector(&ns, |pod| {
        if pod["metadata"]["ownerReferences"].is_array() {
            pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "500m".into();
        }
    });
    ns.create(&web("Deployment", UNSIZED)).quiet();
    ns.wait_for_rollout("Deployment", "web");
    ns.create(&hpa_of("Deployment")).warned(MISSING);
    ns.wait_for_hpa("web", "ValidMetricFound");
}

#[test]
fn the_probe_sees_injected_requests_in_an_empty_namespace() {
    let ns = Scene::new();
    let _defaulter = request_defaulter(&ns);
    ns.create(&hpa_of("Deployment")).ok();
    ns.create(&web("Deployment", UNSIZED)).quiet();
    ns.wait_for_hpa("web", "ValidMetricFound");
}

#[test]
fn switching_a_mesh_on_later_drains_nothing() {
    for ns in with_and_without_probe() {
        ns.autoscale(&web("Deployment", SIZED));
        let _mesh = mesh(&ns);
        ns.evict_and_await_replacements();
        ns.wait_for_event("AdmittedWithFault", "linkerd-proxy");
        ns.wait_for_hpa("web", "FailedGetResourceMetric");
        let mut tags = 2..;
        eventually("the HPA's failure to be cached", || {
            ns.set_image("Deployment", tags.next().unwrap())
                .ok()
                .warning(MISSING)
                .is_some()
        });
        ns.wait_for_rollout("Deployment", "web");
        assert_eq!(ns.events("FailedCreate"), [] as [Value; 0]);
    }
}

#[test]
fn pods_that_started_before_the_request_was_supplied_need_a_restart() {
    for (kind, by_webhook) in [("Deployment", false), ("StatefulSet", true)] {
        let ns = Scene::new();
        ns.create(&web(kind, UNSIZED)).quiet();
        ns.wait_for_rollout(kind, "web");
        let _defaulter = by_webhook.then(|| request_defaulter(&ns));
        if !by_webhook {
            ns.create(&limit_range()).ok();
        }
        // Until the watch shows the end of the rollout, these pods get only a warning.
        eventually("the advice to restart", || {
            ns.dry_run(&hpa_of(kind))
                .such_that(|reply| reply.is_refusal(&format!("restart {kind} web, because")))
        });
        ns.kubectl(&format!("rollout restart {kind}/web")).ok();
        ns.create(&hpa_of(kind)).ok();
        ns.wait_for_hpa("web", "ValidMetricFound");
    }
}

#[test]
fn the_probe_has_the_labels_that_the_controller_adds() {
    let ns = Scene::new();
    let _defaulter = Webhook::injector(&ns, |pod| {
        if pod["metadata"]["labels"]["pod-template-hash"].is_string() {
            pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "500m".into();
        }
    });
    ns.create(&hpa_of("Deployment")).ok();
    ns.create(&web("Deployment", UNSIZED)).quiet();
    ns.wait_for_hpa("web", "ValidMetricFound");
}

#[test]
fn a_limit_ranger_note_that_was_copied_into_a_template_hides_no_request() {
    let note = "LimitRanger plugin set: cpu request for container app";
    for ns in with_and_without_probe() {
        let _injector = Webhook::injector(&ns, |_| {});
        ns.create(&web("Deployment", SIZED).with(
            "/spec/template/metadata/annotations",
            json!({"kubernetes.io/limit-ranger": note}),
        ))
        .quiet();
        ns.wait_for_rollout("Deployment", "web");
        ns.create(&hpa_of("Deployment")).quiet();
    }
}

#[test]
fn a_probe_that_is_refused_leaves_the_verdict_to_the_template() {
    let ns = Scene::new();
    ns.label("pod-security.kubernetes.io/enforce", "restricted");
    eventually("pod security", || !ns.dry_run(&stray("Pod")).succeeded());
    ns.create(&hpa_of("Deployment")).ok();
    ns.create(&web("Deployment", UNSIZED)).refused(MISSING);
    ns.create(&web("Deployment", SIZED)).quiet();
}

#[test]
fn a_probe_that_fails_for_now_is_no_reason_to_refuse() {
    let guard = Scaleguard::builder(Cluster::shared()).start();
    let unconfirmed = || {
        guard
            .replica()
            .metrics()
            .sum("scaleguard_unconfirmed_total", &[])
    };
    for (number, cause) in ["429", "503", "quota", "injector down"]
        .into_iter()
        .enumerate()
    {
        let ns = Scene::under(&guard);
        let _defaulter = request_defaulter(&ns);
        let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]);
        let response = match cause.parse::<u16>() {
            Ok(code) => json!({"allowed": false, "status": {"code": code}}),
            Err(_) if cause == "quota" => json!({"allowed": true}),
            // The API server takes this for a failed call.
            Err(_) => json!({"allowed": "broken"}),
        };
        let _failing = Webhook::start(&ns, "MutatingWebhookConfiguration", rules, move |_| {
            response.clone()
        });
        if cause == "quota" {
            ns.enforce_quota(json!({"pods": "0"}));
        }
        ns.create(&hpa_of("Deployment")).ok();
        ns.create(&web("Deployment", UNSIZED).with("/spec/paused", true))
            .warned("unconfirmed");
        assert_eq!(unconfirmed(), number as f64 + 1.0, "{cause}");
    }
}

#[test]
fn its_own_account_creates_pods_only_as_dry_runs() {
    let ns = Scene::new();
    let own = Namespace {
        api: Scaleguard::shared().own_api(),
        ..ns.clone()
    };
    // The API server loads a new policy within a second or so.
    let unnamed = stray("Pod").with("/metadata", json!({"generateName": "real-"}));
    eventually("the policy", || {
        own.create(&unnamed)
            .such_that(|reply| reply.message().contains("only as dry runs"))
    });
    own.dry_run(&unnamed).ok();
}
