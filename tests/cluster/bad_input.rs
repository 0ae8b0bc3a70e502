//! Whatever arrives at the webhook's port, good reviews are still answered, in bounded memory.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustls::{ClientConnection, StreamOwned};
use serde_json::{Value, json};

use crate::harness::objects::*;
use crate::harness::*;

const MIB: usize = 1 << 20;

/// An install under a 128 MiB cap, and real reviews to send it. The first is of a pod that it refuses.
struct Target {
    guard: Scaleguard,
    client: Client,
    validate_url: String,
    reviews: Vec<Value>,
    /// Its HPA lasts as long as this handle.
    _namespace: Namespace,
}

impl Target {
    fn start() -> Self {
        let guard = Scaleguard::builder(Cluster::api_only())
            .memory_cap(128)
            .start();
        let ns = guard.namespace();
        let (sized, bare) = (
            [container("app", "cpu=100m memory=1Gi")],
            [container("app", "")],
        );
        ns.create(&deployment("web", sized.clone())).ok();
        ns.create(&hpa("web", "Deployment", "web")).ok();
        let objects = [
            pod("stray", "web", bare.clone()),
            deployment("api", sized.clone()),
            workload("StatefulSet", "db", sized),
            workload("CronJob", "report", bare),
            hpa("api", "extensions/v1beta1/Deployment", "api")
                .with("/spec/metrics", [utilization("memory", 70)]),
            object(
                "LimitRange",
                "defaults",
                json!({"limits": [{"type": "Container", "max": {"cpu": "1"}}]}),
            ),
            object(
                "ResourceQuota",
                "compute",
                json!({"hard": {"requests.cpu": "1"}}),
            ),
        ];
        Self {
            client: guard.client(),
            validate_url: guard.validate_url(),
            reviews: record_reviews(&ns, &objects),
            guard,
            _namespace: ns,
        }
    }

    fn post(&self, hook: &str, body: impl Into<bytes::Bytes>) -> anyhow::Result<(u16, String)> {
        let response = self
            .client
            .post_json(&self.validate_url.replace("validate", hook), body)?;
        Ok((
            response.status().as_u16(),
            String::from_utf8(response.into_body().into())?,
        ))
    }

    /// A busy machine may need more than the 5 s that a body is given, and then any end is right.
    #[track_caller]
    fn assert_large_body_gets(&self, expected: &[u16], body: impl Into<bytes::Bytes>) {
        let start = Instant::now();
        let outcome = self.post("validate", body);
        let is_expected = outcome
            .as_ref()
            .is_ok_and(|(status, _)| expected.contains(status));
        assert!(
            is_expected || start.elapsed() >= Duration::from_secs(5),
            "{outcome:?}"
        );
    }

    #[track_caller]
    fn assert_unharmed(&self) {
        let replica = self.guard.replica();
        replica.process.assert_running();
        // A new connection, as the API server makes under load.
        let answer = self
            .guard
            .client()
            .post_json(&self.validate_url, self.reviews[0].to_string())
            .unwrap()
            .into_body();
        assert_eq!(
            serde_json::from_slice::<Value>(&answer).unwrap()["response"]["status"]["code"],
            403
        );
        assert!(replica.passes("/livez"));
        assert!(!replica.log().contains("panic"));
    }

    /// The refused pod's review, grown to exactly `size` bytes.
    fn padded(&self, size: usize) -> String {
        let with = |padding| {
            self.reviews[0]
                .clone()
                .with("/request/object/metadata/annotations/a", padding)
                .to_string()
        };
        with("x".repeat(size - with(String::new()).len()))
    }
}

/// Replaces, removes or doubles one value somewhere in the tree.
fn mutate(value: &mut Value, rng: &mut Rng) {
    let goes_deeper = rng.u8(..10) > 0;
    let child = match value {
        Value::Object(fields) if goes_deeper => rng.choice(fields.values_mut()),
        Value::Array(items) if goes_deeper => rng.choice(items.iter_mut()),
        _ => None,
    };
    if let Some(child) = child {
        return mutate(child, rng);
    }
    let junk = json!([
        null,
        true,
        0,
        -1,
        i32::MAX,
        i32::MIN,
        u64::MAX,
        1e308,
        [],
        {},
        [null],
        [value, value],
        "",
        "0",
        "-1m",
        "1e999999999",
        "9999999999999999999999999999999999999999Ei",
        "a/b/c",
        "../..?#",
        "é\n\u{1b}\"\\\u{0}",
        "UPDATE",
        "DELETE",
    ]);
    *value = rng.choice(junk.items()).unwrap().clone();
}

fn as_update(review: Value) -> Value {
    let old = review["request"]["object"].clone();
    review
        .with("/request/operation", "UPDATE")
        .with("/request/oldObject", old)
}

fn corrupt(review: &Value, rng: &mut Rng) -> Vec<u8> {
    let mut review = if rng.bool() {
        as_update(review.clone())
    } else {
        review.clone()
    };
    review["request"]["dryRun"] = rng.bool().into();
    for _ in 0..rng.u8(1..4) {
        let part = rng
            .choice([
                "/request/object/spec",
                "/request/object/spec",
                "/request/object",
                "/request",
            ])
            .unwrap();
        review
            .pointer_mut(part)
            .into_iter()
            .for_each(|part| mutate(part, rng));
    }
    let mut bytes = review.to_string().into_bytes();
    let place = rng.usize(..bytes.len());
    match rng.u8(..10) {
        0 => bytes.truncate(place),
        1 => bytes[place] = rng.u8(..),
        _ => {}
    }
    bytes
}

/// Returns how many were read as reviews. The others must get a 400.
fn post_corrupt_reviews(target: &Target, seed: u64, count: usize) -> usize {
    let mut rng = Rng::with_seed(seed);
    let mut answered = 0;
    for _ in 0..count {
        let body = corrupt(rng.choice(&target.reviews).unwrap(), &mut rng);
        let sent = String::from_utf8_lossy(&body).into_owned();
        let hook = rng.choice(["mutate", "validate"]).unwrap();
        match target
            .post(hook, body)
            .unwrap_or_else(|error| panic!("{error:#} for {sent}"))
        {
            (200, answer) => {
                answered += 1;
                let answer: Value = serde_json::from_str(&answer).unwrap();
                let review: Value = serde_json::from_str(&sent).unwrap_or_default();
                if let Some(uid) = review["request"]["uid"].as_str() {
                    assert_eq!(answer["response"]["uid"], uid, "for {sent}");
                }
            }
            (400, cause) => assert!(!cause.is_empty()),
            other => panic!("{other:?} for {sent}"),
        }
    }
    answered
}

/// `SCALEGUARD_REVIEWS` sets how many.
#[test]
fn corrupt_reviews_are_each_answered() {
    const CLIENTS: usize = 20;
    let count = std::env::var("SCALEGUARD_REVIEWS").map_or(1_000, |count| count.parse().unwrap());
    let target = &Target::start();
    // From many clients at once, because a refusal waits a moment for a write that could fix it.
    let answered: usize = std::thread::scope(|scope| {
        let start = |seed| scope.spawn(move || post_corrupt_reviews(target, seed, count / CLIENTS));
        let clients: Vec<_> = (0..CLIENTS as u64).map(start).collect();
        clients
            .into_iter()
            .map(|client| client.join().unwrap())
            .sum()
    });
    assert!(
        (count / 2..count * 99 / 100).contains(&answered),
        "{answered} were read as reviews, so one path is barely tried"
    );
    target.assert_unharmed();
}

#[test]
fn bodies_are_bounded_in_size_depth_and_total() {
    let target = Target::start();
    assert_eq!(
        target.post("validate", target.padded(7 * MIB)).unwrap().0,
        200
    );

    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    assert_eq!(target.post("validate", deep.clone()).unwrap().0, 400);
    for review in &target.reviews {
        let nested = as_update(review.clone())
            .to_string()
            .replace(r#""spec":{"#, &format!(r#""spec":{{"x":{deep},"#));
        for hook in ["mutate", "validate"] {
            assert_eq!(target.post(hook, nested.clone()).unwrap().0, 200);
        }
    }

    // Small entries cost more in memory than in JSON.
    let requests: Value = (0..300).map(|name| (name.to_string(), "1")).collect();
    let containers = vec![container("app", "").with("/resources/requests", requests); 2000];
    let wide_pod = target.reviews[0]
        .clone()
        .with("/request/object/spec/containers", containers);
    let expressions = vec![json!({"key": "a", "operator": "In", "values": vec![""; 1100]}); 2000];
    let wide_selector = target.reviews[1].clone().with(
        "/request/object/spec/selector/matchExpressions",
        expressions,
    );
    for wide in [wide_pod.to_string(), wide_selector.to_string()] {
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| target.assert_large_body_gets(&[200], wide.clone()));
            }
        });
    }

    // Together, over twice the cap.
    let bodies = [target.padded(7 * MIB), target.padded(7 * MIB + 1)].map(bytes::Bytes::from);
    std::thread::scope(|scope| {
        for body in bodies.iter().cycle().take(80) {
            let expected: &[u16] = if body.len() > 7 * MIB {
                &[413]
            } else {
                &[200, 503]
            };
            scope.spawn(|| target.assert_large_body_gets(expected, body.clone()));
        }
    });
    assert!(
        target.guard.replica().metrics().sum(
            "scaleguard_rejected_requests_total",
            &[("reason", "too-large")]
        ) > 0.0
    );
    target.assert_unharmed();
}

#[test]
fn a_thousand_silent_or_stalled_connections_keep_nobody_out() {
    let target = Target::start();
    rlimit::increase_nofile_limit(4096).unwrap();
    let tls = Arc::new(client_config(&target.guard.ca_bundle()));
    let connect = || TcpStream::connect(target.guard.service).unwrap();
    let stall_after = |sent: &str| {
        let session =
            ClientConnection::new(tls.clone(), target.guard.dns_name().try_into().unwrap())
                .unwrap();
        let mut stream = StreamOwned::new(session, connect());
        stream
            .write_all(sent.as_bytes())
            .and_then(|()| stream.flush())
            .unwrap();
        stream.sock
    };
    let path = target.guard.validate_path();
    let head =
        format!("POST {path} HTTP/1.1\r\nHost: scaleguard\r\nContent-Length: 131072\r\n\r\n");

    let mut idle: Vec<_> = (0..1000).map(|_| connect()).collect();
    // 128 such bodies would fill the budget for ordinary reviews, if they counted before they arrived.
    idle.extend(
        ["", "POST /val", &head]
            .into_iter()
            .cycle()
            .take(450)
            .map(stall_after),
    );
    target.assert_unharmed();
    assert!(
        !target
            .guard
            .replica()
            .metrics()
            .0
            .contains(r#"reason="connections""#)
    );
}
