//! Real Helm, and clients that write as Flux and Argo CD do.

use std::fs;

use serde_json::{Value, json};

use crate::harness::objects::*;
use crate::harness::*;
use crate::scene::*;

#[derive(Clone, Copy, Debug)]
enum Tool {
    Helm,
    Flux,
    ArgoCd,
}

const TOOLS: [Tool; 3] = [Tool::Helm, Tool::Flux, Tool::ArgoCd];
const KINDS: [&str; 2] = ["Deployment", "StatefulSet"];

impl Tool {
    /// Makes `objects` the whole of the release. Gives the warnings, or else the refusal.
    fn release(self, ns: &Namespace, objects: &[Value]) -> Result<String, String> {
        match self {
            Self::Helm => helm(ns, objects),
            Self::Flux => flux(ns, objects),
            Self::ArgoCd => argo_cd(ns, objects),
        }
    }
}

fn helm(ns: &Namespace, objects: &[Value]) -> Result<String, String> {
    let chart = ns.cluster.sandbox().path("chart");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(
        chart.join("Chart.yaml"),
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    )
    .unwrap();
    for (at, object) in objects.iter().enumerate() {
        fs::write(
            chart.join(format!("templates/{at}.yaml")),
            format!("{object:#}"),
        )
        .unwrap();
    }
    let output = ns.helm(&format!("upgrade --install shop '{}'", chart.display()));
    if output.succeeded() {
        Ok(output.stderr)
    } else {
        Err(output.stderr)
    }
}

/// Dry-runs the whole batch, here in the worst order, before it applies any. Prunes last.
fn flux(ns: &Namespace, objects: &[Value]) -> Result<String, String> {
    let label = |object: &Value| {
        object
            .clone()
            .with("/metadata/labels/kustomize.toolkit.fluxcd.io~1name", "shop")
    };
    let objects = in_order(
        objects.iter().map(label),
        ["Deployment", "StatefulSet", HPA],
    );
    apply(
        ns,
        objects.iter().rev(),
        "fieldManager=kustomize-controller&dryRun=All",
    )?;
    let warnings = apply(ns, objects.iter(), "fieldManager=kustomize-controller")?;
    prune(ns, &objects);
    Ok(warnings)
}

/// Prunes first, then writes in Helm's order.
fn argo_cd(ns: &Namespace, objects: &[Value]) -> Result<String, String> {
    let track = |object: &Value| {
        let id = format!(
            "shop:{}:{}/{}",
            kind_of(object),
            ns.name,
            object["metadata"]["name"].text()
        );
        object
            .clone()
            .with("/metadata/annotations/argocd.argoproj.io~1tracking-id", id)
    };
    let objects = in_order(
        objects.iter().map(track),
        ["Deployment", HPA, "StatefulSet"],
    );
    prune(ns, &objects);
    apply(ns, objects.iter(), "fieldManager=argocd-controller")
}

fn in_order(objects: impl Iterator<Item = Value>, kinds: [&str; 3]) -> Vec<Value> {
    let mut objects: Vec<_> = objects.collect();
    objects.sort_by_key(|object| kinds.iter().position(|kind| object["kind"] == *kind));
    objects
}

fn apply<'a>(
    ns: &Namespace,
    objects: impl Iterator<Item = &'a Value>,
    query: &str,
) -> Result<String, String> {
    let replies = objects.map(|object| ns.server_apply(object, &format!("{query}&force=true")));
    replies
        .map(|reply| {
            if reply.succeeded() {
                Ok(reply.warnings.concat())
            } else {
                Err(reply.message().to_owned())
            }
        })
        .collect()
}

fn prune(ns: &Namespace, kept: &[Value]) {
    for name in ns
        .list(HPA)
        .iter()
        .map(|hpa| hpa["metadata"]["name"].text())
    {
        if !kept
            .iter()
            .any(|object| object["kind"] == HPA && object["metadata"]["name"] == name)
        {
            ns.delete(HPA, name).ok();
        }
    }
}

#[test]
fn a_release_adds_requests_and_an_hpa_at_once_and_then_renames_the_hpa() {
    for (tool, kind) in TOOLS
        .into_iter()
        .flat_map(|tool| KINDS.map(|kind| (tool, kind)))
    {
        let ns = Scene::new();
        tool.release(&ns, &[web(kind, UNSIZED)]).unwrap();
        ns.wait_for_rollout(kind, "web");
        // New pods that never get ready keep a Deployment's old ones running.
        let fixed = web(kind, SIZED).with(
            "/spec/template/metadata/annotations",
            json!({KUBELET_SKIPS: ""}),
        );
        for name in ["web", "renamed"] {
            let outcome = tool.release(&ns, &[fixed.clone(), hpa(name, kind, "web")]);
            assert!(outcome.is_ok(), "{tool:?}, {kind}, HPA {name}: {outcome:?}");
            assert_eq!(
                ns.list(HPA)
                    .iter()
                    .map(|hpa| hpa["metadata"]["name"].text())
                    .collect::<Vec<_>>(),
                [name]
            );
        }
    }
}

#[test]
fn a_first_release_is_refused_without_requests_and_quiet_with_them() {
    for (tool, kind) in TOOLS
        .into_iter()
        .flat_map(|tool| KINDS.map(|kind| (tool, kind)))
    {
        // Flux writes the HPA last, and an HPA is not refused for a StatefulSet of its own release.
        let only_warns = matches!((tool, kind), (Tool::Flux, "StatefulSet"));
        let outcome = tool.release(&Scene::new(), &[web(kind, UNSIZED), hpa_of(kind)]);
        let (Ok(words) | Err(words)) = &outcome;
        assert!(
            outcome.is_ok() == only_warns && words.contains(MISSING),
            "{tool:?}, {kind}: {outcome:?}"
        );
        let warnings = tool
            .release(&Scene::new(), &[web(kind, SIZED), hpa_of(kind)])
            .unwrap();
        assert!(
            !warnings.contains("scaleguard"),
            "{tool:?}, {kind}: {warnings}"
        );
    }
}

#[test]
fn helm_rolls_back_to_a_broken_release() {
    let without_hpa = web("Deployment", UNSIZED).with(
        "/spec/template/spec/containers/0/image",
        "example.com/app:2",
    );
    for fix in [
        vec![web("Deployment", SIZED), hpa_of("Deployment")],
        vec![without_hpa],
    ] {
        let ns = Scene::unguarded();
        helm(&ns, &[web("Deployment", UNSIZED), hpa_of("Deployment")]).unwrap();
        ns.wait_for_rollout("Deployment", "web");
        Scaleguard::shared().guard(&ns);
        helm(&ns, &fix).unwrap();
        ns.wait_for_rollout("Deployment", "web");
        assert_warned(ns.helm("rollback shop 1"), MISSING);
        ns.wait_for_rollout("Deployment", "web");
        ns.get(HPA, "web");
    }
}

#[test]
fn a_hook_stops_neither_a_rollback_nor_the_hotfix_of_a_broken_release() {
    let hook = |events: &str| stray("Job").with("/metadata/annotations/helm.sh~1hook", events);
    let healthy = Scene::new();
    healthy.autoscale(&web("Deployment", SIZED));
    let pod_hook = stray("Pod").with("/metadata/annotations/helm.sh~1hook", "pre-upgrade");
    healthy.create(&pod_hook).refused(MISSING);
    healthy.create(&hook("pre-upgrade")).refused(MISSING);
    healthy.create(&hook("pre-rollback")).warned(MISSING);

    let broken = Scene::broken("Deployment");
    broken.create(&stray("Job")).refused(MISSING);
    broken.create(&hook("pre-upgrade")).warned(MISSING);

    broken.create(&pod_hook).warned(MISSING);
    broken.wait_for_pods(3);
}

#[test]
fn an_upgrade_that_adds_an_hpa_without_requests_is_refused() {
    let ns = Scene::new();
    helm(&ns, &[web("Deployment", UNSIZED)]).unwrap();
    ns.wait_for_rollout("Deployment", "web");
    // This leaves an older ReplicaSet with the same template, and is no rollback.
    ns.kubectl("rollout restart deploy/web").ok();
    ns.wait_for_rollout("Deployment", "web");
    let refusal = helm(&ns, &[web("Deployment", UNSIZED), hpa_of("Deployment")]).unwrap_err();
    assert!(refusal.contains(MISSING), "{refusal}");
}

#[test]
fn a_repaired_field_is_no_drift_to_a_server_side_diff() {
    let ns = Scene::under(&REPAIRING);
    let objects = [
        hpa("web", "extensions/v1beta1/StatefulSet", "web"),
        web("StatefulSet", UNSIZED),
    ];
    ns.kubectl_with_input("apply --server-side -f -", &stream(&objects))
        .ok();
    ns.wait_for_hpa("web", "ValidMetricFound");
    for object in &objects {
        let rehearsed = ns
            .server_apply(object, "fieldManager=kubectl&dryRun=All")
            .ok()
            .body;
        assert_eq!(
            rehearsed["spec"],
            ns.get(object["kind"].text(), "web")["spec"]
        );
    }
}
