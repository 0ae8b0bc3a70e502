//! scaleguard and the API server stopping, hanging and coming back.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::objects::*;
use crate::harness::*;

fn unsized_pod(app: &str) -> Value {
    pod("stray", app, [container("app", "")])
}

fn autoscale(ns: &Namespace, app: &str) {
    ns.create(&deployment(app, [container("app", "cpu=100m")])).ok();
    ns.create(&hpa(app, "Deployment", app)).ok();
}

/// Pods are judged from the cache, so this shows that the cache has the app.
#[track_caller]
fn wait_until_cached(ns: &Namespace, app: &str) {
    let refused = || ns.dry_run(&unsized_pod(app)).such_that(|reply| reply.is_refusal("missing-requests"));
    eventually("a pod to be refused", refused);
}

#[test]
fn no_request_fails_while_replicas_hand_over() {
    let mut guard = Scaleguard::builder(Cluster::shared()).replicas(2).start();
    under_steady_applies(&guard.namespace(), || {
        for index in 0..2 {
            let leaving = &guard.replicas[index];
            leaving.process.signal("TERM");
            eventually("it to turn unready", || !leaving.passes("/readyz"));
            // The news takes a while to reach every kube-proxy.
            std::thread::sleep(Duration::from_secs(1));
            assert!(leaving.passes("/livez"));
            guard.sync_endpoints();
            assert!(leaving.process.wait().success());
            guard.restart(index);
            guard.sync_endpoints();
        }
    });
    guard.assert_working();
}

#[test]
fn verdicts_are_right_again_after_each_outage() {
    let cluster = Cluster::builder().without_controllers().without_metrics_api().start();
    let mut guard = Scaleguard::builder(&cluster).start();
    let ns = guard.namespace();
    autoscale(&ns, "first");

    cluster.restart_api_server();
    autoscale(&ns, "after-restart");
    wait_until_cached(&ns, "after-restart");

    // A restarted API server has no history to resume from, so the changes that were slept through expire the watch.
    let unguarded = cluster.namespace();
    guard.replica().process.signal("STOP");
    cluster.restart_api_server();
    autoscale(&unguarded, "unseen");
    ns.delete("HorizontalPodAutoscaler", "first").ok();
    cluster.restart_api_server();
    guard.replica().process.signal("CONT");
    guard.guard(&unguarded);
    wait_until_cached(&unguarded, "unseen");
    let live_reads = |guard: &Scaleguard| guard.replica().metrics().sum("scaleguard_live_reads_total", &[]);
    let before = live_reads(&guard);
    ns.dry_run(&unsized_pod("first")).quiet();
    assert_eq!(live_reads(&guard), before, "the deleted HPA is still cached");

    guard.restart(0);
    ns.dry_run(&unsized_pod("after-restart")).refused("missing-requests");
    guard.assert_working();
}

#[test]
fn every_review_is_answered_in_time_while_the_api_server_hangs() {
    let cluster = Cluster::builder().without_controllers().without_metrics_api().start();
    let guard = Scaleguard::builder(&cluster).start();
    let ns = guard.namespace();
    autoscale(&ns, "web");
    wait_until_cached(&ns, "web");
    let faulty =
        [unsized_pod("web"), hpa("rival", "Deployment", "web"), workload("Job", "web", [container("app", "")])];
    let reviews = record_reviews(&ns, &faulty);

    let (client, url) = (guard.client(), format!("https://{}/validate?timeout=5s", guard.service));
    let is_admitted_in_time = |review: &Value| {
        let start = Instant::now();
        let answer: Value = serde_json::from_slice(client.post_json(&url, review.to_string()).unwrap().body()).unwrap();
        assert!(start.elapsed() < Duration::from_secs(5), "answered after {:?}", start.elapsed());
        assert_eq!(answer["response"]["allowed"], json!(true), "an unconfirmed fault must not be refused: {answer}");
        assert!(!answer["response"]["warnings"].items().is_empty(), "{answer}");
    };
    cluster.while_api_server_hangs(|| {
        // More than may read live at once, so that some wait their turn.
        std::thread::scope(|scope| {
            for review in reviews.iter().cycle().take(150) {
                scope.spawn(|| is_admitted_in_time(review));
            }
        });
        assert!(guard.replica().passes("/readyz"));
    });
    assert_eq!(guard.replica().metrics().sum("scaleguard_unconfirmed_total", &[]), 150.0);
    wait_until_cached(&ns, "web");
}
