//! Reads that go past the cache, within one review's time.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use tokio::{sync::Semaphore, time::Instant};

use super::{
    Api, Discovery, Failure, Freshness, Listing,
    api::{collection_path, object_path},
    custom, path, pod_samples, probe,
};
use crate::{
    model::{
        Key, Kind, Object, Owner, PodMetrics, PodSpec, Revision, Revisions, Selector, TemplateJson,
        Text, Workload, json_at, revision_digest,
    },
    rules::Inventory,
    telemetry::METRICS,
};

/// Further reads wait for one of these, until their review's deadline.
static CONCURRENT_READS: Semaphore = Semaphore::const_new(32);

#[derive(Clone, Copy)]
pub struct Live<'a> {
    pub api: &'a Api,
    pub discovery: &'a Discovery,
    pub namespace: &'a str,
    pub deadline: Instant,
}

/// An object as the API server holds it.
pub struct LiveObject {
    pub object: Object,
    pub template: Option<TemplateJson>,
}

impl Live<'_> {
    async fn call<T>(&self, read: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let queued = async {
            let _turn = CONCURRENT_READS.acquire().await;
            read.await
        };
        let result = tokio::time::timeout_at(self.deadline, queued).await;
        let result = result
            .unwrap_or_else(|_| Err(Failure::unanswered("the API server did not answer in time")));
        METRICS
            .live_reads
            .get_or_create(&[("outcome", if result.is_ok() { "ok" } else { "failed" })])
            .inc();
        result
    }

    pub async fn object(&self, key: &Key) -> Result<Option<LiveObject>, Failure> {
        self.call(async {
            if key.kind == Kind::Custom {
                let target = self.discovery.target(self.api, self.namespace, key).await?;
                return Ok(target.map(|object| LiveObject {
                    object,
                    template: None,
                }));
            }
            let bytes = match self.api.get(&object_path(self.namespace, key)).await {
                Err(failure) if failure.is_not_found() => return Ok(None),
                bytes => bytes?,
            };
            let json = str::from_utf8(&bytes).map_err(Failure::unanswered)?;
            Ok(Some(LiveObject {
                object: Object::from_json(key.kind, json)?,
                template: TemplateJson::of(key.kind, json),
            }))
        })
        .await
    }

    /// Every object of a kind in the namespace.
    pub async fn all(&self, kind: Kind) -> Result<Inventory, Failure> {
        let mut inventory = Inventory::default();
        inventory.mark_complete(kind);
        self.call(
            Listing::of(kind, self.namespace)
                .each_object(self.api, kind, |object| inventory.insert(object)),
        )
        .await?;
        Ok(inventory)
    }

    /// Every pod under a selector.
    pub async fn pods(
        &self,
        selector: &Selector,
        freshness: Freshness,
    ) -> Result<Vec<Object>, Failure> {
        let listing = Listing::of(Kind::Pod, self.namespace)
            .selected_by(selector)
            .with_freshness(freshness);
        let mut pods = Vec::new();
        self.call(listing.each_object(self.api, Kind::Pod, |pod| pods.push(pod)))
            .await?;
        Ok(pods)
    }

    /// The usage of the pods under a selector, by pod name.
    pub async fn samples(
        &self,
        selector: &Selector,
    ) -> Result<BTreeMap<Text, PodMetrics>, Failure> {
        self.call(pod_samples(self.api, self.namespace, selector))
            .await
    }

    /// The revisions that a workload retains, with the orphans that it would adopt.
    pub async fn revisions(&self, workload: &Workload) -> Result<Vec<Revision>, Failure> {
        let (collection, template_path) = match workload.kind.revisions() {
            None => return Ok(Vec::new()),
            Some(Revisions::ControllerRevisions) => (
                collection_path("apps/v1", self.namespace, "controllerrevisions"),
                &["data", "spec", "template"][..],
            ),
            Some(Revisions::ReplicaSets { .. }) => (
                path(Kind::ReplicaSet, self.namespace),
                &["spec", "template"][..],
            ),
            Some(Revisions::ReplicationControllers { .. }) => (
                path(Kind::ReplicationController, self.namespace),
                &["spec", "template"][..],
            ),
        };
        let selector = match workload.kind.revisions() {
            Some(Revisions::ReplicationControllers { owner_label, .. }) => {
                &Selector::parse(&format!("{owner_label}={}", workload.meta.name))
            }
            _ => &workload.selector,
        };
        let read = |json: &str| {
            let RevisionHead {
                name,
                owner_references,
                annotations,
            } = serde_json::from_str(json_at(json, &["metadata"])?).ok()?;
            let controller = owner_references.iter().find(|owner| owner.controller);
            if controller.is_some_and(|owner| owner.key() != workload.key()) {
                return None;
            }
            let template = json_at(json, template_path)?;
            Some(Revision {
                name,
                digest: revision_digest(workload.kind, template)?,
                template: serde_json::from_str(template).ok()?,
                number: annotations.number.parse().unwrap_or_default(),
                was_rolled_back_to: annotations.earlier_numbers.is_some(),
                is_orphan: controller.is_none(),
            })
        };
        let listing = Listing::at(&collection).selected_by(selector);
        let mut revisions = Vec::new();
        self.call(listing.each_item(self.api, |json| revisions.extend(read(json))))
            .await?;
        Ok(revisions)
    }

    /// The API groups, other than Kubernetes' own, that serve a kind of this name.
    pub async fn groups_serving(&self, kind: &str) -> Result<Vec<String>, Failure> {
        self.call(custom::groups_serving(self.api, kind)).await
    }

    /// Creates the template's pod as a dry run, and returns its spec after admission.
    /// The defaults of LimitRanges are left out, since the write may change those.
    pub async fn probe(&self, workload: &Key, template: &TemplateJson) -> Result<PodSpec, Failure> {
        let url = format!("{}?dryRun=All", path(Kind::Pod, self.namespace));
        let create = async |omit: &[&str]| {
            let pod = probe::pod(workload, template, omit)?;
            self.call(self.api.post(&url, &pod)).await
        };
        let created = match create(&[]).await {
            // In the dry run of a first deploy, the pod's service account is not stored yet.
            Err(failure) if failure.message.contains("error looking up service account") => {
                create(&["serviceAccountName", "serviceAccount"]).await?
            }
            created => created?,
        };
        let json = str::from_utf8(&created).map_err(Failure::unanswered)?;
        let created = Object::from_json(Kind::Pod, json)?;
        let created = created.pod().expect("it was read as a pod");
        // The note on the probe is LimitRanger's own, so nothing that it names was written.
        Ok(created.without_limit_range_defaults(&PodSpec::default()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RevisionHead {
    name: Text,
    owner_references: Vec<Owner>,
    annotations: RevisionAnnotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RevisionAnnotations {
    #[serde(rename = "deployment.kubernetes.io/revision")]
    number: Text,
    #[serde(rename = "deployment.kubernetes.io/revision-history")]
    earlier_numbers: Option<IgnoredAny>,
}
