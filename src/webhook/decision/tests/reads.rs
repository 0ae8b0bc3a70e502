//! What a review reads, and in which order.

use super::*;

#[test]
fn healthy_writes_read_nothing_with_or_without_an_injector() {
    let autoscaled = || Cluster::with([sound(), hpa()]);
    for cluster in [autoscaled(), autoscaled().injecting(Ok(pod_spec(&sound())))] {
        let other = json!({"metadata": {"name": "other"}, "spec": {
            "selector": {"matchLabels": {"app": "other"}},
            "template": {"metadata": {"labels": {"app": "other"}}},
        }});
        let new_bounds = hpa().patch(json!({"spec": {"maxReplicas": 9}}));
        let job = Example::with_requests(Kind::Job).patch(other.clone());
        for write in [
            sound().image("app:2"),
            new_bounds,
            sound().patch(other),
            job,
        ] {
            assert_eq!(cluster.review(&write).reads, [""; 0], "{}", write.json);
        }
    }
}

#[test]
fn a_new_hpa_reads_the_pods_and_probes_only_beside_an_injector() {
    assert_eq!(Cluster::with([sound()]).review(&hpa()).reads, ["pods"]);
    let meshed = Cluster::with([sound()]).injecting(Ok(pod_spec(&faulty())));
    assert_eq!(meshed.review(&hpa()).verdicts, [Verdict::Refuse]);
}

#[test]
fn the_latest_pods_are_read_for_a_while_after_a_bare_pod() {
    for (seconds, read) in [(1, "latest pods"), (6, "pods")] {
        let cluster = Cluster {
            delay: SignedDuration::from_secs(seconds),
            ..Cluster::with([sound()])
        };
        cluster.admit(&Example::without_requests(Kind::Pod));
        assert_eq!(cluster.review(&hpa()).reads, [read]);
    }
}

#[test]
fn a_refusal_waits_for_simultaneous_writes_and_then_reads_what_it_rests_on() {
    let review = Cluster::with([hpa()]).review(&faulty());
    assert_eq!(review.verdicts, [Verdict::Refuse]);
    assert_eq!(
        review.rounds,
        [
            "pods",
            "pause",
            "HPA web, Namespace shop, limitranges, probe, revisions"
        ]
    );

    let running = faulty().patch(json!({"status": {"replicas": 1}}));
    let review = Cluster::with([running, faulty_pod()]).review(&hpa());
    assert_eq!(review.verdicts, [Verdict::Refuse]);
    assert_eq!(
        review.rounds,
        [
            "pods",
            "pause",
            "Deployment web, Namespace shop, limitranges",
            "probe",
            "revisions",
            "usage"
        ]
    );
}

#[test]
fn only_a_refused_write_reads_the_usage_of_running_pods() {
    let running = || faulty().patch(json!({"status": {"replicas": 2}}));
    let refused = Cluster::with([running()]).review(&hpa());
    assert_eq!(refused.verdicts, [Verdict::Refuse]);
    assert_eq!(refused.reads.last().unwrap(), "usage");
    let allowed = Cluster::with([running(), hpa()]).review(&running().image("app:2"));
    assert!(!allowed.reads.contains(&"usage".into()), "{allowed:?}");
}
