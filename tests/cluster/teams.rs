//! Rolling out team by team: modes and rules by namespace, and exceptions that can be seen and end.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::harness::objects::*;
use crate::harness::*;
use crate::scene::*;

const UNKNOWN: &str = "unknown-setting";
const CONFIG: &str = "
mode: warn
exemptGroups: [sre]
requests: {cpu: 300m}
overrides:
  - {namespaceSelector: {matchLabels: {tier: prod}}, mode: enforce}
  - {namespaceSelector: {matchLabels: {team: batch}}, rules: {missing-requests: repair}}
";

static PILOT: LazyLock<Scaleguard> = LazyLock::new(|| Scaleguard::with_config(CONFIG));

/// A namespace with these labels and the HPA of `web`.
fn team(labels: &[(&str, &str)]) -> Scene {
    let ns = Scene::under(&PILOT);
    for (key, value) in labels {
        ns.label(key, value);
    }
    ns.create(&hpa_of("Deployment")).ok();
    ns
}

fn excepted(object: Value, rules: &str, until: &str) -> Value {
    let annotations = json!({"scaleguard/ignore": rules, "scaleguard/ignore-until": until});
    object.with("/metadata/annotations", annotations)
}

/// Runs `audit` in the namespace with this config.
fn audit(ns: &Scene, config: &str, format: &str) -> Output {
    let sandbox = ns.cluster.sandbox();
    let mut command = sandbox.scaleguard();
    command
        .args(["audit", "-n", &ns.name, "-o", format, "--kubeconfig"])
        .arg(ns.cluster.kubeconfig());
    command
        .arg("--config")
        .arg(sandbox.write(&format!("{}.yaml", ns.name), config));
    Output::of(&mut command, "")
}

fn audit_json(ns: &Scene, config: &str) -> Value {
    serde_json::from_str(&audit(ns, config, "json").stdout).unwrap()
}

#[test]
fn the_label_enforces_in_one_namespace_while_the_cluster_warns() {
    let (pilot, other) = (team(&[("scaleguard/mode", "enforce")]), team(&[]));
    let faulty = web("Deployment", UNSIZED).with("/spec/paused", true);
    pilot.create(&faulty).refused(MISSING);
    other.dry_run(&faulty).warned(MISSING);
    other.create(&faulty).warned(MISSING);

    let metrics = PILOT.replica().metrics();
    let would_refuse = |ns: &Scene| {
        let labels = [("hpa_namespace", ns.name.as_str()), ("rule", MISSING)];
        metrics.sum("scaleguard_would_refuse_total", &labels)
    };
    assert_eq!([&pilot, &other].map(would_refuse), [0.0, 1.0]);
}

#[test]
fn overrides_hold_at_the_write_and_in_audit() {
    let faulty = web("Deployment", UNSIZED);
    team(&[("tier", "prod")]).create(&faulty).refused(MISSING);

    let batch = team(&[("tier", "prod"), ("team", "batch")]);
    let stored = batch.create(&faulty).warned(MISSING).body;
    let container = &stored["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["resources"]["requests"]["cpu"], "300m");

    let ns = team(&[]);
    ns.create(&faulty).warned(MISSING);
    let assert_severity = |severity: &str| {
        let report = audit_json(&ns, CONFIG);
        let mut findings = report["findings"].items().iter();
        assert!(
            findings.any(|it| it["rule"] == MISSING && it["severity"] == severity),
            "{report:#}"
        );
    };
    assert_severity("warning");
    ns.label("tier", "prod");
    assert_severity("error");
}

#[test]
fn an_exempt_groups_writes_go_in_and_their_pods_start() {
    let ns = team(&[("tier", "prod")]);
    let faulty = web("Deployment", UNSIZED);
    let member = ns
        .api
        .as_user("ada")
        .with_header("impersonate-group", "sre");
    member.post(&ns.collection("Deployment"), &faulty).quiet();
    ns.wait_for_pods(1);
    ns.as_user("ada").create(&stray("Pod")).refused(MISSING);
}

#[test]
fn a_mistyped_label_or_annotation_is_reported_with_its_near_match() {
    let ns = Scene::new();
    let labelled = ns.kubectl(&format!("label namespace {} scaleguard/mode=wran", ns.name));
    assert!(
        labelled
            .ok()
            .stderr
            .contains("set scaleguard/mode to warn;")
    );

    ns.create(&web("Deployment", UNSIZED)).ok();
    let hpa = |rules, until| ns.create(&excepted(hpa_of("Deployment"), rules, until));
    for (reply, advice) in [
        (
            hpa("missing-request", "2999-01-01"),
            "write missing-requests in",
        ),
        (hpa(MISSING, "1/1/2999"), "as YYYY-MM-DD"),
    ] {
        let warnings = reply.refused(MISSING).warnings;
        assert!(
            warnings.iter().any(|it| it.contains(advice)),
            "{warnings:?}"
        );
    }
    hpa(MISSING, "2999-01-01").ok();
    assert_eq!(audit_json(&ns, "")["findings"][0]["rule"], UNKNOWN);

    let misspelt = json!({"metadata": {"annotations": {"scaleguard/ignore-untill": "2999-01-01"}}});
    let warnings = ns.patch(HPA, "web", &misspelt).ok().warnings.concat();
    assert!(
        warnings.contains("rename it to scaleguard/ignore-until;"),
        "{warnings}"
    );
}

#[test]
fn an_exception_is_logged_counted_and_listed() {
    let ns = team(&[("tier", "prod")]);
    ns.create(&excepted(web("Deployment", UNSIZED), MISSING, "2999-01-01"))
        .quiet();
    let (replica, line) = (
        PILOT.replica(),
        format!(r#"ignored kind="Deployment" namespace="{}""#, ns.name),
    );
    eventually("the log line", || replica.log().contains(&line));
    let labels = [("rule", MISSING), ("outcome", "ignored")];
    assert!(replica.metrics().sum("scaleguard_findings_total", &labels) >= 1.0);

    ns.wait_for_pods(1);
    ns.wait_for_hpa("web", "FailedGetResourceMetric");
    let report = audit_json(&ns, CONFIG);
    assert_eq!(report["findings"], json!([]));
    let listed =
        ["rule", "hpa", "kind", "name", "until"].map(|field| report["ignored"][0][field].text());
    assert_eq!(listed, [MISSING, "web", "Deployment", "web", "2999-01-01"]);
    let text = audit(&ns, CONFIG, "text").ok().stdout;
    assert!(
        text.contains("failing   ignored: missing-requests"),
        "{text}"
    );
    assert!(text.contains("Deployment web   2999-01-01"), "{text}");
    let policy_report: Value =
        serde_json::from_str(&audit(&ns, CONFIG, "policy-report").stdout).unwrap();
    let result = &policy_report["items"][0]["results"][0];
    assert_eq!([&result["policy"], &result["result"]], [MISSING, "skip"]);
}

#[test]
fn an_exception_that_has_ended_stops_new_faults_and_nothing_that_runs() {
    let hpa = excepted(hpa_of("Deployment"), MISSING, "2020-01-01");
    let running = [web("Deployment", UNSIZED), hpa];
    let strict = Scene::found_by(&STRICT, &running);
    strict.evict_and_await_replacements();

    let ns = Scene::found_by(Scaleguard::shared(), &running);
    ns.set_image("Deployment", 2).warned(MISSING);
    let refusal = ns.create(&stray("Job")).refused(MISSING);
    assert!(
        refusal.message().contains("ended on 2020-01-01"),
        "{refusal:?}"
    );
    let report = audit_json(&ns, "");
    assert_eq!(report["findings"][0]["rule"], MISSING);
    assert_eq!(report["ignored"], json!([]));
}

#[test]
fn a_workload_whose_hpa_was_refused_gets_an_event() {
    let ns = Scene::new();
    ns.create(&web("Deployment", UNSIZED)).quiet();
    ns.create(&hpa("taken", "Deployment", "other")).ok();
    ns.wait_for_hpa("taken", "FailedGetScale");
    ns.create(&hpa("taken", "Deployment", "web"))
        .refused(MISSING);
    ns.dry_run(&hpa("tried", "Deployment", "web"))
        .refused(MISSING);
    ns.create(&hpa_of("Deployment")).refused(MISSING);
    let event = ns.wait_for_event("AutoscalerRefused", "HPA web was refused");
    assert_eq!(event["count"], 1);
    let described = ns.kubectl("describe deployment web").ok().stdout;
    assert!(described.contains("AutoscalerRefused"), "{described}");
}
