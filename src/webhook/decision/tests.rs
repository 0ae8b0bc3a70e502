//! Whole reviews with no cluster and no waiting: what is read, and what comes of it.

use std::cell::Cell;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    evidence::{Evidence, Read, ReadResult},
    facts::Facts,
    judge::judge,
    plan::reads_before_verdict,
};
use crate::{
    cluster::{Cache, Failure, Freshness, LiveObject},
    model::{
        Key,
        Kind::{self, Deployment},
        PodSpec, Revision,
        examples::Example,
    },
    policy::{Config, Verdict, Write},
    rules::Inventory,
    webhook::{answer::Answer, dry_runs::Bundle, exempt_writes::ExemptWrites},
};

/// An API server with one namespace, and a replica whose cache shows it.
struct Cluster {
    stored: Vec<Example>,
    cache: Cache,
    probe: Result<PodSpec, Failure>,
    revisions: Vec<Revision>,
    sees_every_write: bool,
    /// How long after now the review takes place.
    delay: SignedDuration,
    /// What is deleted while the review waits for simultaneous writes. No watch delivers that.
    deleted_in_pause: Option<Key>,
    has_paused: Cell<bool>,
    bundle: Option<Bundle>,
}

#[derive(Debug, Default)]
struct Review {
    reads: Vec<String>,
    verdicts: Vec<Verdict>,
    is_unconfirmed: bool,
    /// The AdmissionReview that the API server gets.
    answer: Value,
}

impl Cluster {
    fn with<const N: usize>(stored: [Example; N]) -> Self {
        let namespace = Example::new(Kind::Namespace, json!({}))
            .metadata(json!({"name": "shop", "namespace": ""}));
        let stored: Vec<_> = stored.into_iter().chain([namespace]).collect();
        let cache = Cache::default();
        for example in stored.iter().filter(|example| example.kind != Kind::Pod) {
            cache.apply(example.object());
        }
        for kind in Kind::all().filter(|kind| !matches!(kind, Kind::Pod | Kind::ApiService)) {
            cache.set_listed(kind, true);
        }
        Self {
            stored,
            cache,
            probe: Ok(pod_spec(&faulty())),
            revisions: Vec::new(),
            sees_every_write: true,
            delay: SignedDuration::ZERO,
            deleted_in_pause: None,
            has_paused: Cell::new(false),
            bundle: None,
        }
    }

    /// Adds a webhook for pods, after which probes end like this.
    fn injecting(self, probe: Result<PodSpec, Failure>) -> Self {
        let rule = json!({"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]});
        let injector = Example::new(Kind::MutatingWebhookConfiguration, json!({}));
        let injector = injector
            .metadata(json!({"namespace": ""}))
            .patch(json!({"webhooks": [{"rules": [rule]}]}));
        self.cache.apply(injector.object());
        Self { probe, ..self }
    }

    /// Another review has admitted this create, and the watch has not delivered it.
    fn admit(&self, example: &Example) {
        self.cache
            .record_in_flight("shop", example.object(), example.object().meta().version, 0);
    }

    fn all(&self) -> impl Iterator<Item = &Example> {
        self.stored.iter().filter(|stored| {
            !self.has_paused.get() || self.deleted_in_pause != Some(stored.object().key())
        })
    }

    fn get(&self, key: &Key) -> Option<&Example> {
        self.all().find(|stored| stored.object().key() == *key)
    }

    fn review(&self, new: &Example) -> Review {
        let write = Write::example(self.get(&new.object().key()), new);
        let cache = self.cache.read();
        let (mut evidence, mut review) = (Evidence::new(&cache.changes), Review::default());
        loop {
            let facts = Facts {
                write: &write,
                config: &Config::default(),
                cache: &cache,
                evidence: &evidence,
                bundle: self.bundle.as_ref(),
                exempt_writes: &ExemptWrites::default(),
                sees_every_write: self.sees_every_write,
                now: Timestamp::now() + self.delay,
            };
            let is_cache_current = facts.is_cache_current();
            let judgement = judge(&facts);
            let reads = reads_before_verdict(&facts, &judgement);
            if reads.is_empty() {
                review.verdicts = judgement
                    .findings
                    .iter()
                    .map(|judged| judged.verdict)
                    .collect();
                review.is_unconfirmed = judgement.failure.is_some();
                let answer = Answer::of_verdicts(&judgement, true).to_review("1");
                review.answer = serde_json::from_slice(&answer).unwrap();
                return review;
            }
            for read in reads {
                let (name, result) = self.perform(read);
                let may_repeat = self.has_paused.get() && !is_cache_current;
                assert!(
                    may_repeat || !review.reads.contains(&name),
                    "{name} is read twice"
                );
                review.reads.push(name);
                evidence.record(result);
            }
        }
    }

    fn perform(&self, read: Read) -> (String, ReadResult) {
        let stored = |key: &Key| {
            Ok(self.get(key).map(|found| LiveObject {
                object: found.object(),
                template: found.template(),
            }))
        };
        match read {
            Read::Object(key) => (
                key.to_string(),
                ReadResult::Object(key.clone(), stored(&key)),
            ),
            Read::List(kind) => {
                let objects = self.all().filter(|stored| stored.kind == kind);
                let mut list: Inventory = objects.map(Example::object).collect();
                list.mark_complete(kind);
                (kind.resource().into(), ReadResult::List(kind, Ok(list)))
            }
            Read::Pods(selector, freshness) => {
                let name = if freshness == Freshness::Latest {
                    "latest pods"
                } else {
                    "pods"
                };
                let pods = self.all().filter(|stored| stored.kind == Kind::Pod);
                let pods = pods.map(Example::object).collect();
                (name.into(), ReadResult::Pods(selector, Ok(pods)))
            }
            Read::Samples(_) => ("usage".into(), ReadResult::Samples(None)),
            Read::Revisions(workload) => (
                "revisions".into(),
                ReadResult::Revisions(workload.key(), Ok(self.revisions.clone())),
            ),
            Read::Probe(probe, _) => (
                format!("probe of {probe:?}"),
                ReadResult::Probe(probe, self.probe.clone()),
            ),
            Read::GroupsServing(kind) => (
                "groups".into(),
                ReadResult::GroupsServing(Ok(vec![kind.group().into()])),
            ),
            Read::WaitForWrite(write) => {
                let key = write.object.key();
                (
                    format!("wait for {key}"),
                    ReadResult::WaitedForWrite(write, stored(&key)),
                )
            }
            Read::WaitForSimultaneousWrites { is_cache_current } => {
                self.has_paused.set(true);
                (
                    "pause".into(),
                    ReadResult::WaitedForSimultaneousWrites { is_cache_current },
                )
            }
        }
    }
}

fn sound() -> Example {
    Example::with_requests(Deployment)
}

fn faulty() -> Example {
    Example::without_requests(Deployment)
}

fn hpa() -> Example {
    Example::hpa(Deployment)
}

fn pod_spec(workload: &Example) -> PodSpec {
    workload.object().pod_spec().unwrap().clone()
}

fn failure(code: u16, message: &str) -> Result<PodSpec, Failure> {
    Err(Failure {
        code: Some(code),
        message: message.into(),
    })
}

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
        review.reads[..5],
        ["pods", "pause", "HPA web", "Namespace shop", "limitranges"]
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
    assert!(matches!(verdict(3600, 0), Verdict::Allow(allowance) if allowance.id == "recreated"));
    assert_eq!(verdict(3600, 61), Verdict::Refuse);
    assert_eq!(verdict(0, 0), Verdict::Refuse);
}

#[test]
fn a_workload_replaces_a_deleted_one_if_its_hpa_is_created_again_as_it_was() {
    let old = || faulty().metadata(json!({"creationTimestamp": "2020-01-01T00:00:00Z"}));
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
            match cluster.review(&faulty()).verdicts[..] {
                [Verdict::Allow(allowance)] if is_recreated => {
                    assert_eq!(allowance.id, "recreated")
                }
                [Verdict::Refuse] if !is_recreated => {}
                ref verdicts => panic!("{change}: {verdicts:?}"),
            }
        }
    }
}

#[test]
fn a_recreated_workload_keeps_a_faulty_sidecar_that_fails_one_metric_of_two() {
    let status = json!({"status": {
        "conditions": [{"type": "ScalingActive", "status": "True"}],
        "currentMetrics": [{"type": ""}],
    }});
    let old = sound().metadata(json!({"creationTimestamp": "2020-01-01T00:00:00Z"}));
    let mut cluster = Cluster::with([old, hpa().patch(status)]).injecting(Ok(pod_spec(&faulty())));
    let deleted = cluster.stored.remove(0).object().key();
    cluster.cache.delete("shop", &deleted);
    let verdicts = cluster.review(&sound()).verdicts;
    assert!(
        matches!(verdicts[..], [Verdict::Allow(it)] if it.id == "recreated"),
        "{verdicts:?}"
    );
}

#[test]
fn what_the_api_server_is_told() {
    let ignoring = json!({"annotations": {"scaleguard/ignore": "missing-requests"}});
    let second = hpa().metadata(json!({"name": "second"}));
    let reviews = [
        ("admitted", Cluster::with([sound()]).review(&hpa())),
        ("advice", Cluster::with([]).review(&hpa())),
        ("refused", Cluster::with([hpa()]).review(&faulty())),
        (
            "refused for two faults",
            Cluster::with([faulty(), hpa()]).review(&second),
        ),
        (
            "allowed",
            Cluster::with([faulty(), hpa()]).review(&faulty().image("app:2")),
        ),
        (
            "ignored",
            Cluster::with([faulty()]).review(&hpa().metadata(ignoring)),
        ),
        (
            "unconfirmed",
            Cluster::with([hpa()])
                .injecting(failure(429, "slow down"))
                .review(&faulty()),
        ),
    ];
    let answers =
        Value::from_iter(reviews.map(|(name, review)| (name, review.answer["response"].clone())));
    insta::assert_snapshot!(format!("{answers:#}"));
}
