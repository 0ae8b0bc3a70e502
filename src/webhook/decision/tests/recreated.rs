//! A workload that is deleted and created again.

use std::assert_matches;

use super::*;

fn established(workload: Example) -> Example {
    workload.metadata(json!({"creationTimestamp": "2020-01-01T00:00:00Z"}))
}

fn working(hpa: Example) -> Example {
    hpa.patch(json!({"status": {"conditions": [{"type": "ScalingActive", "status": "True"}]}}))
}

#[track_caller]
fn assert_recreated_or_refused(review: &Review, is_recreated: bool) {
    match review.verdicts[..] {
        [Verdict::Allow(allowance)] if is_recreated => assert_eq!(allowance.id, "recreated"),
        [Verdict::Refuse] if !is_recreated => {}
        _ => panic!("{review:?}"),
    }
}

#[test]
fn a_workload_replaces_a_deleted_one_for_a_minute_if_that_was_established() {
    let verdict = |age: i64, delay: i64| {
        let created = Timestamp::now() - SignedDuration::from_secs(age);
        let mut cluster = Cluster::with([
            faulty().metadata(json!({"creationTimestamp": created.to_string()})),
            hpa(),
        ]);
        cluster
            .cache
            .delete("shop", &cluster.stored.remove(0).object().key());
        cluster.delay = SignedDuration::from_secs(delay);
        cluster.review(&faulty()).verdicts[0]
    };
    assert_matches!(verdict(3600, 0), Verdict::Allow(allowance) if allowance.id == "recreated");
    assert_eq!(verdict(3600, 61), Verdict::Refuse);
    assert_eq!(verdict(0, 0), Verdict::Refuse);
}

#[test]
fn a_workload_replaces_a_deleted_one_if_its_hpa_is_created_again_as_it_was() {
    let old = || established(faulty());
    let target = json!({"type": "Utilization", "averageUtilization": 80});
    let metrics = json!([{"type": "Resource", "resource": {"name": "memory", "target": target}}]);
    for (change, is_recreated) in [
        (json!({"metadata": {"uid": "new"}}), true),
        (json!({"metadata": {"name": "renamed"}}), false),
        (json!({"spec": {"metrics": metrics}}), false),
    ] {
        for order_of_deletion in [[hpa(), old()], [old(), hpa()]] {
            let cluster = Cluster::with([hpa().patch(change.clone())]);
            let new_hpa = cluster.stored[0].object();
            cluster.cache.delete("shop", &new_hpa.key());
            for example in &order_of_deletion {
                cluster.cache.apply(example.object());
            }
            for example in &order_of_deletion {
                cluster.cache.delete("shop", &example.object().key());
            }
            cluster.cache.apply(new_hpa);
            assert_recreated_or_refused(&cluster.review(&faulty()), is_recreated);
        }
    }
}

#[test]
fn a_recreated_workload_keeps_a_faulty_sidecar_that_fails_one_metric_of_two() {
    let status = json!({"status": {
        "conditions": [{"type": "ScalingActive", "status": "True"}],
        "currentMetrics": [{"type": ""}],
    }});
    let old = established(sound());
    let mut cluster = Cluster::with([old, hpa().patch(status)]).injecting(Ok(pod_spec(&faulty())));
    let deleted = cluster.stored.remove(0).object().key();
    cluster.cache.delete("shop", &deleted);
    assert_recreated_or_refused(&cluster.review(&sound()), true);
}

#[test]
fn an_hpa_comes_back_after_its_recreated_target_unless_that_has_a_new_fault() {
    for (old_target, old_hpa, is_recreated) in [
        (faulty(), hpa(), true),
        (sound(), hpa(), false),
        (faulty(), working(hpa()), false),
        (faulty(), hpa().metadata(json!({"name": "other"})), false),
    ] {
        let cluster = Cluster::with([faulty()]);
        let deleted = [established(old_target), old_hpa];
        for example in &deleted {
            cluster.cache.apply(example.object());
        }
        for example in &deleted {
            cluster.cache.delete("shop", &example.object().key());
        }
        cluster.cache.apply(faulty().object());
        assert_recreated_or_refused(&cluster.review(&hpa()), is_recreated);
    }
}

#[test]
fn a_recreated_workload_may_not_drop_the_label_for_which_a_webhook_added_its_requests() {
    let label = json!({"requests": "auto"});
    let labelled = faulty().patch(json!({"spec": {"template": {"metadata": {"labels": label}}}}));
    for (new, is_recreated) in [(labelled.clone(), true), (faulty(), false)] {
        let mut cluster = Cluster::with([established(labelled.clone()), working(hpa())])
            .injecting_where(json!({"matchLabels": label}), Ok(pod_spec(&faulty())));
        let deleted = cluster.stored.remove(0).object().key();
        cluster.cache.delete("shop", &deleted);
        assert_recreated_or_refused(&cluster.review(&new), is_recreated);
    }
}
