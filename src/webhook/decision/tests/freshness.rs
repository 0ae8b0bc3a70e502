//! Writes that the cache does not show yet.

use super::*;

#[test]
fn a_replica_that_may_have_missed_a_write_lists_the_hpas() {
    let mut cluster = Cluster {
        sees_every_write: false,
        ..Cluster::with([])
    };
    cluster.stored.push(hpa());
    assert_eq!(cluster.review(&faulty()).verdicts, [Verdict::Refuse]);
}

#[test]
fn a_leader_that_has_not_listed_the_hpas_yet_does_not_trust_its_cache() {
    let mut cluster = Cluster::with([]);
    cluster.cache.set_listed(Kind::Hpa, false);
    cluster.stored.push(hpa());
    assert_eq!(cluster.review(&faulty()).verdicts, [Verdict::Refuse]);
}

#[test]
fn what_is_deleted_during_the_pause_causes_no_refusal_while_the_watch_is_down() {
    let cluster = Cluster {
        deleted_in_pause: Some(hpa().object().key()),
        ..Cluster::with([hpa()])
    };
    cluster.cache.set_watching(Kind::Hpa, false);
    assert_eq!(cluster.review(&faulty()).verdicts, []);
}

#[test]
fn a_fix_in_an_earlier_dry_run_counts_also_beside_an_unfinished_write() {
    let mut bundle = Bundle::default();
    bundle.previous.insert(sound().object());
    let cluster = Cluster {
        bundle: Some(bundle),
        ..Cluster::with([faulty()])
    };
    assert_eq!(cluster.review(&hpa()).verdicts, [Verdict::Warn]);
    cluster.admit(&Example::with_requests(Kind::Job));
    let review = cluster.review(&hpa());
    assert!(review.reads.contains(&"wait for Job web".into()));
    assert_eq!(review.verdicts, [Verdict::Warn]);
}

#[test]
fn a_dry_run_is_not_refused_once_its_earlier_objects_are_forgotten() {
    let mut bundle = Bundle::default();
    bundle.is_incomplete = true;
    let cluster = Cluster {
        bundle: Some(bundle),
        ..Cluster::with([faulty()])
    };
    assert_eq!(cluster.review(&hpa()).verdicts, [Verdict::Warn]);
}

#[test]
fn a_write_in_flight_causes_a_refusal_only_once_it_is_stored() {
    let mut cluster = Cluster::with([]);
    cluster.admit(&hpa());
    assert_eq!(cluster.review(&faulty()).verdicts, [Verdict::Warn]);
    cluster
        .stored
        .push(hpa().metadata(json!({"resourceVersion": "1"})));
    assert_eq!(cluster.review(&faulty()).verdicts, [Verdict::Refuse]);
}

#[test]
fn a_bare_pod_that_is_admitted_during_a_slow_review_is_not_missed() {
    let cluster = Cluster {
        round_time: SignedDuration::from_secs(1),
        admitted_meanwhile: Some(
            Example::without_requests(Kind::Pod).metadata(json!({"resourceVersion": "1"})),
        ),
        ..Cluster::with([sound()])
    };
    assert_eq!(cluster.review(&hpa()).verdicts, [Verdict::Refuse]);
}

#[test]
fn a_canary_in_flight_is_waited_for() {
    let at_zero = |workload: Example| workload.patch(json!({"spec": {"replicas": 0}}));
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let canary = Example::new(Kind::Canary, json!({"targetRef": target}));
    let trigger = json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}});
    let spec = json!({"scaleTargetRef": target, "triggers": [trigger]});
    let paused = Example::new(Kind::ScaledObject, spec)
        .metadata(json!({"annotations": {"autoscaling.keda.sh/paused-replicas": "0"}}));
    let with_canary_in_flight = |mut cluster: Cluster| {
        cluster.admit(&canary);
        let stored = canary.clone().metadata(json!({"resourceVersion": "1"}));
        cluster.stored.push(stored);
        cluster
    };
    let cluster = with_canary_in_flight(Cluster::with([at_zero(sound())]));
    assert_eq!(cluster.review(&paused).verdicts, []);
    let cluster = with_canary_in_flight(Cluster::with([paused]));
    assert_eq!(
        cluster.review(&at_zero(faulty())).verdicts,
        [Verdict::Refuse]
    );
}

#[test]
fn an_unrelated_write_in_flight_is_not_waited_for() {
    let cluster = Cluster::with([]);
    cluster.admit(&hpa().patch(json!({"spec": {"scaleTargetRef": {"name": "other"}}})));
    assert_eq!(cluster.review(&faulty()).reads, [""; 0]);
}
