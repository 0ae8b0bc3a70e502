//! Paged lists, read one page at a time so that memory does not grow with the cluster.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    Api, Failure,
    api::{collection_path, escape},
    path,
};
use crate::model::{Kind, Object, Selector};

/// Small, because two pages are in memory at once, and reviews wait while one is parsed.
const PAGE_SIZE: usize = 250;
pub(super) const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESTARTS: usize = 3;

/// A list request: a collection and its query.
#[derive(Clone)]
pub struct Listing {
    url: String,
    freshness: Freshness,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freshness {
    Latest,
    /// What the API server's watch cache holds, which saves a call to etcd.
    WatchCache,
}

#[derive(Deserialize)]
pub(super) struct Page<'a> {
    pub metadata: PageMetadata,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageMetadata {
    resource_version: String,
    #[serde(rename = "continue")]
    pub next: String,
}

impl Listing {
    pub fn at(collection: &str) -> Self {
        Self {
            url: format!("{collection}?"),
            freshness: Freshness::Latest,
        }
    }

    pub fn of(kind: Kind, namespace: &str) -> Self {
        Self::at(&path(kind, namespace))
    }

    /// The objects of a kind that the cache may keep.
    pub fn cached(kind: Kind, api_version: &str, namespace: &str) -> Self {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        let all = Self::at(&collection_path(api_version, namespace, kind.resource()));
        match cache_selector(kind) {
            Some(selector) => all.with("labelSelector", selector),
            None => all,
        }
    }

    /// A resource of the core group that the model does not have.
    pub fn core(resource: &str, namespace: &str) -> Self {
        Self::at(&collection_path("v1", namespace, resource))
    }

    pub fn with(self, parameter: &str, value: impl ToString) -> Self {
        Self {
            url: format!("{}{parameter}={}&", self.url, escape(&value.to_string())),
            ..self
        }
    }

    pub fn selected_by(self, selector: &Selector) -> Self {
        self.with("labelSelector", selector)
    }

    pub fn with_freshness(self, freshness: Freshness) -> Self {
        Self { freshness, ..self }
    }

    pub fn url(&self) -> &str {
        self.url.trim_end_matches('&')
    }

    /// Passes each item's JSON to `take` once, and returns the list's resource version.
    pub async fn each_item(
        &self,
        api: &Api,
        mut take: impl FnMut(&str),
    ) -> Result<String, Failure> {
        let mut pending = self.fetch(api, "");
        let mut restarts = 0;
        let mut last_taken = String::new();
        loop {
            let bytes = match (&mut pending.0).await.map_err(Failure::unanswered)? {
                // The continue token has expired.
                Err(failure) if failure.code == Some(410) && restarts < MAX_RESTARTS => {
                    restarts += 1;
                    pending = self.fetch(api, "");
                    continue;
                }
                bytes => bytes?,
            };
            let page: Page = serde_json::from_slice(&bytes)?;
            let is_last = page.metadata.next.is_empty();
            if !is_last {
                // The server prepares the next page while this one is read.
                pending = self.fetch(api, &page.metadata.next);
                tokio::task::yield_now().await;
            }
            let mut items = page.items.unwrap_or_default();
            if restarts > 0 {
                items.retain(|item| storage_key(item) > last_taken);
            }
            for item in &items {
                take(item.get());
            }
            if is_last {
                return Ok(page.metadata.resource_version);
            }
            if let Some(item) = items.last() {
                last_taken = storage_key(item);
            }
        }
    }

    fn fetch(&self, api: &Api, continue_token: &str) -> Fetch {
        let mut page = self.clone().with("limit", PAGE_SIZE);
        if !continue_token.is_empty() {
            page = page.with("continue", continue_token);
        } else if self.freshness == Freshness::WatchCache {
            // With version 0 the server would ignore `limit`.
            page = page
                .with("resourceVersion", 1)
                .with("resourceVersionMatch", "NotOlderThan");
        }
        let api = api.clone();
        Fetch(tokio::spawn(async move {
            tokio::time::timeout(PAGE_TIMEOUT, api.get(page.url()))
                .await
                .map_err(|_| Failure::unanswered("timed out"))?
        }))
    }

    pub async fn each_object(
        &self,
        api: &Api,
        kind: Kind,
        mut take: impl FnMut(Object),
    ) -> Result<String, Failure> {
        self.each_item(api, |json| {
            if let Some(object) = read_or_skip(kind, json) {
                take(object);
            }
        })
        .await
    }

    pub async fn collect<T: DeserializeOwned>(&self, api: &Api) -> Result<Vec<T>, Failure> {
        let mut items = Vec::new();
        self.each_item(api, |json| items.push(serde_json::from_str(json)))
            .await?;
        Ok(items.into_iter().collect::<Result<_, _>>()?)
    }
}

/// Workloads' ReplicaSets outnumber all other objects, so the server is asked to leave them out.
pub(super) fn cache_selector(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::ReplicaSet => Some("!pod-template-hash,!rollouts-pod-template-hash"),
        _ => None,
    }
}

/// What identifies any object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ObjectVersion {
    pub name: String,
    pub namespace: String,
    pub resource_version: String,
}

impl ObjectVersion {
    pub fn of(object: &RawValue) -> Self {
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: ObjectVersion,
        }
        let head: Head = serde_json::from_str(object.get()).unwrap_or_default();
        head.metadata
    }
}

/// A paged list is sorted by this key.
fn storage_key(object: &RawValue) -> String {
    let ObjectVersion {
        namespace, name, ..
    } = ObjectVersion::of(object);
    format!("{namespace}/{name}")
}

/// One unreadable object must not hide all the others.
pub(super) fn read_or_skip(kind: Kind, json: &str) -> Option<Object> {
    match Object::from_json(kind, json) {
        Ok(object) => Some(object),
        Err(error) => {
            tracing::warn!(
                kind = kind.name(),
                error = error.to_string(),
                "skipping an unreadable object"
            );
            None
        }
    }
}

/// A running request for a page. Dropping it cancels the request.
struct Fetch(tokio::task::JoinHandle<Result<Bytes, Failure>>);

impl Drop for Fetch {
    fn drop(&mut self) {
        self.0.abort();
    }
}
