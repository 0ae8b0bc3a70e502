//! `--format json`: `{"findings": [...]}`, and beside it the fields that only one command has.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    ClusterReport, Entry, FilesReport, Location, Notice, Occurrence, Report,
    diagnosis::{Diagnosis, Ignored, State},
};
use crate::{
    model::{ReleaseId, Tool},
    policy::Severity,
};

#[derive(Serialize)]
struct Document<'a> {
    findings: Vec<Item<'a>>,
    #[serde(flatten)]
    other_fields: Value,
}

#[derive(Serialize)]
struct Item<'a> {
    rule: &'a str,
    severity: Severity,
    namespace: &'a str,
    hpa: &'a str,
    kind: &'a str,
    name: &'a str,
    message: &'a str,
    fix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    paste: Option<String>,
    #[serde(flatten)]
    in_cluster: Option<ClusterFields<'a>>,
    #[serde(flatten)]
    location: Option<&'a Location>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    renders: &'a [Occurrence],
}

/// The fields that only a finding in a cluster has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ClusterFields<'a> {
    context: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    no_command: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inspect: Option<&'a str>,
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let document = match report {
        Report::Files(files) => files_document(files),
        Report::Clusters(clusters) => clusters_document(clusters),
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

fn files_document(files: &FilesReport) -> Document<'_> {
    Document {
        findings: files.entries.iter().map(item).collect(),
        other_fields: json!({
            "notices": Value::from_iter(files.notices.iter().map(notice)),
            "fixed": files.fixed,
            "totals": files.totals,
        }),
    }
}

fn clusters_document(clusters: &[ClusterReport]) -> Document<'_> {
    let (mut findings, mut hpas, mut ignored) = (Vec::new(), Vec::new(), Vec::new());
    for cluster in clusters {
        let context = cluster.context.as_deref();
        findings.extend(cluster.entries().map(|entry| cluster_item(context, entry)));
        for diagnosis in &cluster.diagnoses {
            hpas.push(hpa(context, diagnosis));
            ignored.extend(
                diagnosis
                    .ignored
                    .iter()
                    .map(|it| ignored_item(context, diagnosis, it)),
            );
        }
    }
    Document {
        findings,
        other_fields: json!({
            "clusters": Value::from_iter(clusters.iter().map(totals)),
            "hpas": hpas,
            "ignored": ignored,
            "notChecked": super::audit::not_checked(clusters),
        }),
    }
}

fn item(entry: &Entry) -> Item<'_> {
    Item {
        rule: entry.finding.rule.id,
        severity: entry.severity,
        namespace: &entry.namespace,
        hpa: &entry.finding.hpa,
        kind: entry.finding.subject.kind_name(),
        name: entry.finding.subject.name(),
        message: &entry.finding.problem,
        fix: entry.finding.fix.to_string(),
        paste: entry.paste(),
        in_cluster: None,
        location: entry.location.as_ref(),
        renders: &entry.renders,
    }
}

fn cluster_item<'a>(context: Option<&'a str>, entry: &'a Entry) -> Item<'a> {
    let fix = &entry.finding.fix;
    Item {
        in_cluster: Some(ClusterFields {
            context,
            command: fix.command().ok(),
            no_command: fix.command().err(),
            inspect: fix.inspect.as_deref(),
        }),
        ..item(entry)
    }
}

fn ignored_item(context: Option<&str>, diagnosis: &Diagnosis, ignored: &Ignored) -> Value {
    let Ignored {
        finding,
        annotated,
        until,
    } = ignored;
    json!({
        "context": context,
        "namespace": diagnosis.hpa.meta.namespace,
        "hpa": finding.hpa,
        "rule": finding.rule.id,
        "message": finding.problem,
        "kind": annotated.kind_name(),
        "name": annotated.name(),
        "until": until.map(|day| day.to_string()),
    })
}

fn notice(notice: &Notice) -> Value {
    json!({
        "kind": notice.kind,
        "file": notice.file,
        "line": notice.location.as_ref().map(|at| at.line),
        "render": notice.render,
        "message": notice.message,
    })
}

/// A cluster that was not audited has no counts, so that nobody reads it as having no failures.
fn totals(cluster: &ClusterReport) -> Value {
    if let Some(error) = &cluster.error {
        return json!({"context": cluster.context, "error": error});
    }
    let mut totals = json!({"context": cluster.context, "hpas": cluster.diagnoses.len()});
    for state in State::WORST_FIRST {
        totals[state.name()] = cluster.count(state).into();
    }
    totals
}

fn hpa(context: Option<&str>, diagnosis: &Diagnosis) -> Value {
    let hpa = &diagnosis.hpa;
    json!({
        "context": context,
        "namespace": hpa.meta.namespace,
        "name": hpa.name(),
        "scaledObject": hpa.scaled_object.as_ref().map(|_| &hpa.meta.name),
        "state": diagnosis.state.name(),
        "replicas": diagnosis.replicas,
        "desiredReplicas": hpa.status.desired_replicas,
        "minReplicas": hpa.min_replicas,
        "maxReplicas": hpa.max_replicas,
        "release": diagnosis.release.as_deref().map(release),
    })
}

fn release(release: &ReleaseId) -> Value {
    let tool = match release.tool {
        Tool::Helm => "helm",
        Tool::Flux => "flux",
        Tool::ArgoCd => "argocd",
    };
    json!({"tool": tool, "name": release.name})
}
