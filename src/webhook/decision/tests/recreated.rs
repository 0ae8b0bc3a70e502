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
            let cluster = midway(order_of_deletion, vec![hpa().patch(change.clone())]);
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

/// The cluster after `replace --force` has deleted `old`, and has created `first` again.
fn midway(old: [Example; 2], first: Vec<Example>) -> Cluster {
    let mut cluster = Cluster::with([]);
    for example in &old {
        cluster.cache.apply(example.object());
    }
    for example in &old {
        cluster.cache.delete("shop", &example.object().key());
    }
    for example in first.iter().filter(|example| example.kind != Kind::Pod) {
        cluster.cache.apply(example.object());
    }
    cluster.stored.extend(first);
    cluster
}

#[test]
fn the_order_of_the_file_does_not_change_the_verdict() {
    let labels = json!({"metadata": {"labels": {"version": "2"}}});
    let relabelled = faulty().patch(json!({"spec": {"template": labels}}));
    for (old_workload, old_hpa, new_workload, is_recreated) in [
        (faulty(), hpa(), faulty(), true),
        (faulty(), hpa(), relabelled, true),
        (faulty(), working(hpa()), faulty(), true),
        (sound(), hpa(), faulty(), false),
        (sound(), working(hpa()), faulty(), false),
        (
            faulty(),
            hpa().metadata(json!({"name": "other"})),
            faulty(),
            false,
        ),
    ] {
        let old = [established(old_workload), old_hpa];
        let hpa_first = midway(old.clone(), vec![hpa()]);
        assert_recreated_or_refused(&hpa_first.review(&new_workload), is_recreated);
        let workload_first = midway(old, vec![new_workload, faulty_pod()]);
        assert_recreated_or_refused(&workload_first.review(&hpa()), is_recreated);
    }
}

#[test]
fn a_selector_that_is_widened_on_the_way_makes_a_new_overlap() {
    let tier = |name: &str| {
        let labels = json!({"tier": name});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        sound().patch(json!({"metadata": {"name": name}, "spec": spec}))
    };
    let api_hpa = hpa()
        .patch(json!({"metadata": {"name": "api"}, "spec": {"scaleTargetRef": {"name": "api"}}}));
    let old = [established(tier("web")), hpa()];
    let hpa_first = midway(old.clone(), vec![tier("api"), api_hpa.clone(), hpa()]);
    assert!(
        hpa_first
            .review(&sound())
            .verdicts
            .contains(&Verdict::Refuse)
    );
    let workload_first = midway(old, vec![tier("api"), api_hpa, sound()]);
    assert!(
        workload_first
            .review(&hpa())
            .verdicts
            .contains(&Verdict::Refuse)
    );
}
