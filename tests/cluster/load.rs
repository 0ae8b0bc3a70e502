//! An API server that throttles or forgets, and more pods than fit in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::harness::objects::*;
use crate::harness::*;

/// Creates `count` objects, a few at a time.
fn create_many(ns: &Namespace, count: usize, object: impl Fn(usize) -> Value + Sync) {
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                loop {
                    let index = next.fetch_add(1, Relaxed);
                    if index >= count {
                        break;
                    }
                    ns.create(&object(index)).ok();
                }
            });
        }
    });
}

#[test]
fn audit_goes_on_after_a_429_and_an_expired_continue_token() {
    let cluster = Cluster::api_only();
    let ns = cluster.namespace();
    // The claim that matters comes after a full page of others.
    create_many(&ns, 250, |index| {
        let spec = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
        object("PersistentVolumeClaim", &format!("a-{index}"), spec)
    });
    for object in documents(include_str!(
        "../fixtures/advice/volume-read-write-once-pod.yaml"
    )) {
        ns.create(&object).ok();
    }

    let (hpa_lists, second_pages) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let proxy = Server::https(free_address(), cluster.loopback_pair(), {
        let (api, hpa_lists, second_pages) = (
            cluster.api().clone(),
            hpa_lists.clone(),
            second_pages.clone(),
        );
        move |request| {
            let uri = request.uri().to_string();
            if uri.contains("horizontalpodautoscalers") && hpa_lists.fetch_add(1, Relaxed) == 0 {
                let mut response = json_response(429, &json!({"message": "too many requests"}));
                response.headers_mut().insert("retry-after", 0.into());
                return response;
            }
            if uri.contains("continue=") && second_pages.fetch_add(1, Relaxed) == 0 {
                return json_response(410, &json!({"message": "the token is too old"}));
            }
            let reply = api.get(&uri);
            json_response(reply.status, &reply.body)
        }
    });
    let mut kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://{}", proxy.address).into();

    let mut audit = cluster.sandbox().scaleguard();
    audit.args(["audit", "-n", &ns.name, "--kubeconfig"]);
    let audit = Output::of(
        audit.arg(
            cluster
                .sandbox()
                .write("kubeconfig", kubeconfig.to_string()),
        ),
        "",
    );
    assert!(audit.stdout.contains("volume-not-shareable"), "{audit:#?}");
    assert_eq!(
        [hpa_lists.load(Relaxed), second_pages.load(Relaxed)],
        [2, 2]
    );
}

/// 46 MB of pods, in large objects so that they are quick to create.
#[test]
fn pods_under_a_failing_hpa_are_not_held_in_memory_at_once() {
    let cluster = Cluster::builder()
        .without_controllers()
        .without_metrics_api()
        .start();
    let ns = cluster.namespace();
    ns.create(&deployment("web", [container("app", "")])).ok();
    ns.create(&hpa("web", "Deployment", "web")).ok();
    let failing = json!({"type": "ScalingActive", "status": "False", "reason": "FailedGetResourceMetric", "message": "missing request for cpu"});
    let status = json!({"status": {"desiredReplicas": 1, "conditions": [failing]}});
    ns.patch("HorizontalPodAutoscaler", "web/status", &status)
        .ok();
    create_many(&ns, 1_500, |index| {
        pod(&format!("web-{index}"), "web", [container("app", "")]).with(
            "/metadata/annotations",
            json!({"padding": "x".repeat(31_000)}),
        )
    });

    let guard = Scaleguard::builder(&cluster).start();
    eventually("the diagnosis", || {
        guard
            .replica()
            .metrics()
            .sum("scaleguard_failing_hpas", &[])
            == 1.0
    });
    // The review of a new HPA lists the same pods. On a busy machine a debug build can time out.
    guard.guard(&ns);
    eventually("a verdict", || {
        ns.dry_run(&hpa("second", "Deployment", "web"))
            .such_that(|reply| format!("{reply:?}").contains("missing-requests"))
    });
    let peak = guard.replica().process.peak_data_memory() >> 20;
    // Less than the pods, and within 64 MiB together with the code of a release build.
    assert!(peak < 44, "{peak} MiB");
}
