//! Whole reviews with no cluster and no waiting: what is read, and what comes of it.

mod freshness;
mod pods;
mod reads;
mod recreated;

use std::cell::Cell;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    evidence::{Evidence, ProbedTemplate, Read, ReadResult},
    facts::Facts,
    judge::judge,
    judgement::Judgement,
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
    /// How long each round of reads takes.
    round_time: SignedDuration,
    /// A create that another review admits, and that is stored, while the first round of reads runs.
    admitted_meanwhile: Option<Example>,
    /// The usage of the pods, if the metrics API answers.
    usage: Option<Value>,
    /// What is deleted while the review waits for simultaneous writes. No watch delivers that.
    deleted_in_pause: Option<Key>,
    has_paused: Cell<bool>,
    bundle: Option<Bundle>,
}

#[derive(Debug, Default)]
struct Review {
    reads: Vec<String>,
    /// The same reads, with those of one round on one line.
    rounds: Vec<String>,
    verdicts: Vec<Verdict>,
    is_unconfirmed: bool,
    /// The AdmissionReview that the API server gets.
    answer: Value,
}

impl Review {
    fn ending_in(self, judgement: &Judgement) -> Self {
        let answer = Answer::of_verdicts(judgement, true).to_review("1");
        Self {
            verdicts: judgement
                .findings
                .iter()
                .map(|judged| judged.verdict)
                .collect(),
            is_unconfirmed: judgement.failure.is_some(),
            answer: serde_json::from_slice(&answer).unwrap(),
            ..self
        }
    }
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
            round_time: SignedDuration::ZERO,
            admitted_meanwhile: None,
            usage: None,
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

    /// The loop of `decide`, with reads that answer at once.
    fn review(&self, new: &Example) -> Review {
        let write = Write::example(self.get(&new.object().key()), new);
        let started = Timestamp::now() + self.delay;
        let mut evidence = Evidence::new(&self.cache.read().changes);
        let mut review = Review::default();
        loop {
            if review.rounds.len() == 1
                && let Some(example) = &self.admitted_meanwhile
            {
                self.admit(example);
            }
            let cache = self.cache.read();
            evidence.forget_changed(&cache.changes, &write.namespace);
            let facts = Facts {
                write: &write,
                config: &Config::default(),
                cache: &cache,
                evidence: &evidence,
                bundle: self.bundle.as_ref(),
                exempt_writes: &ExemptWrites::default(),
                sees_every_write: self.sees_every_write,
                started,
                now: started + self.round_time * review.rounds.len() as i32,
            };
            let is_cache_current = facts.is_cache_current();
            let judgement = judge(&facts);
            let reads = reads_before_verdict(&facts, &judgement);
            if reads.is_empty() {
                return review.ending_in(&judgement);
            }
            let earlier_reads = review.reads.len();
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
            review.rounds.push(review.reads[earlier_reads..].join(", "));
        }
    }

    fn perform(&self, read: Read) -> (String, ReadResult) {
        let stored = |key: &Key| {
            let mut all = self.all().chain(&self.admitted_meanwhile);
            let found = all.find(|stored| stored.object().key() == *key);
            Ok(found.map(|found| LiveObject {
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
            Read::Samples(_) => {
                let samples = self
                    .usage
                    .as_ref()
                    .map(|usage| serde_json::from_str(&usage.to_string()).unwrap());
                ("usage".into(), ReadResult::Samples(samples))
            }
            Read::Revisions(workload) => (
                "revisions".into(),
                ReadResult::Revisions(workload.key(), Ok(self.revisions.clone())),
            ),
            Read::Probe(probe, _) => (
                match probe {
                    ProbedTemplate::Current(_) => "probe".into(),
                    ProbedTemplate::Replaced => "probe of the old template".into(),
                },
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

/// A pod of the Deployment `faulty`.
fn faulty_pod() -> Example {
    Example::without_requests(Kind::Pod)
        .metadata(json!({"labels": {"pod-template-hash": "1"}}))
        .owned_by("apps/v1", "ReplicaSet", "web-1")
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
fn what_the_api_server_is_told() {
    let ignoring = json!({"annotations": {"scaleguard/ignore": "missing-requests"}});
    let second = hpa().metadata(json!({"name": "second"}));
    let running = faulty().patch(json!({"status": {"replicas": 1}}));
    let pod = faulty_pod().patch(json!({"status": {"phase": "Running"}}));
    let containers = json!([{"name": "app", "usage": {"cpu": "240m"}}]);
    let measured = Cluster {
        usage: Some(json!({"web": {"metadata": pod.json["metadata"], "containers": containers}})),
        ..Cluster::with([running, pod])
    };
    let reviews = [
        ("admitted", Cluster::with([sound()]).review(&hpa())),
        ("advice", Cluster::with([]).review(&hpa())),
        ("refused", Cluster::with([hpa()]).review(&faulty())),
        ("refused with a sized request", measured.review(&hpa())),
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
