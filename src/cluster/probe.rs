//! The probe: the pod that a workload's controller would create, to be sent as a dry run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

use crate::model::{Key, List, Map, PROBE_ANNOTATION, TemplateJson, Text, json_at};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template<'a> {
    metadata: TemplateMetadata,
    #[serde(borrow)]
    spec: Map<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMetadata {
    labels: Map<String>,
    annotations: Map<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pod<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: PodMetadata<'a>,
    spec: BTreeMap<&'a str, &'a RawValue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PodMetadata<'a> {
    generate_name: String,
    labels: BTreeMap<&'a str, &'a str>,
    annotations: BTreeMap<&'a str, &'a str>,
}

/// The pod for a workload's template, without the fields of its spec in `omit`.
pub fn pod(
    workload: &Key,
    json: &TemplateJson,
    omit: &[&str],
) -> serde_json::Result<Box<RawValue>> {
    let Template { metadata, spec } = serde_json::from_str(&json.text)?;
    let volumes = volumes(
        spec.get("volumes").map(|volumes| volumes.get()),
        json.claim_templates.as_deref(),
    )?;
    let mut fields: BTreeMap<_, _> = spec
        .iter()
        .map(|(key, value)| (key.as_str(), *value))
        .collect();
    fields.insert("volumes", &volumes);
    fields.retain(|key, _| !omit.contains(key));
    // A webhook may select pods by the labels that the controller adds. Their values are not known.
    let generated = workload
        .kind
        .generated_labels()
        .iter()
        .map(|key| (*key, "0"));
    to_raw_value(&Pod {
        api_version: "v1",
        kind: "Pod",
        metadata: PodMetadata {
            generate_name: format!("{}-", workload.name().trim_end_matches('-')),
            labels: generated.chain(entries(&metadata.labels)).collect(),
            // A note that was copied from another pod would be read as LimitRanger's note on this one.
            annotations: entries(&metadata.annotations)
                .filter(|(key, _)| *key != "kubernetes.io/limit-ranger")
                .chain([(PROBE_ANNOTATION, "true")])
                .collect(),
        },
        spec: fields,
    })
}

fn entries(map: &Map<String>) -> impl Iterator<Item = (&str, &str)> {
    map.iter()
        .map(|(key, value)| (key.as_str(), value.as_str()))
}

/// The template's volumes, and those that a StatefulSet adds for its claim templates.
fn volumes(
    written: Option<&str>,
    claim_templates: Option<&str>,
) -> serde_json::Result<Box<RawValue>> {
    let written: List<&RawValue> = serde_json::from_str(written.unwrap_or("[]"))?;
    let claims: List<&RawValue> = serde_json::from_str(claim_templates.unwrap_or("[]"))?;
    let taken: Vec<_> = written
        .iter()
        .filter_map(|volume| text_at(volume, &["name"]))
        .collect();
    let mut volumes: Vec<_> = written.into_iter().map(ToOwned::to_owned).collect();
    for name in claims
        .iter()
        .filter_map(|claim| text_at(claim, &["metadata", "name"]))
    {
        if !taken.contains(&name) {
            volumes.push(to_raw_value(
                &json!({"name": name, "persistentVolumeClaim": {"claimName": name}}),
            )?);
        }
    }
    to_raw_value(&volumes)
}

fn text_at(json: &RawValue, path: &[&str]) -> Option<Text> {
    serde_json::from_str(json_at(json.get(), path)?).ok()
}
