//! kube's `watcher`, set up to deliver objects as JSON text for the model's small types to read.

use std::sync::{Arc, OnceLock};

use futures::{Stream, TryStreamExt};
use http::Request;
use kube::{
    Client, Resource,
    api::{ApiResource, GroupVersionKind, ObjectMeta},
    client::Body,
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::borrow::Cow;
use tower::BoxError;

use crate::{
    cluster::{
        Api, Failure,
        listing::{ObjectVersion, PAGE_TIMEOUT},
    },
    model::group_of,
};

/// kube holds a page three times while it reads it, and all kinds are listed at the same time.
const PAGE_SIZE: u32 = 100;
/// The server ends a watch after this time, so a longer silence means a dead connection.
const WATCH_SECONDS: u32 = 85;

/// An object of any kind. One type for all kinds keeps one copy of the watcher in the binary.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Item {
    pub json: Box<RawValue>,
    /// Parsed on first use. The items of a list do not need it.
    #[serde(skip)]
    meta: OnceLock<Box<ObjectMeta>>,
}

impl Resource for Item {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        self.meta.get_or_init(|| {
            let version = ObjectVersion::of(&self.json);
            Box::new(ObjectMeta {
                name: Some(version.name),
                namespace: Some(version.namespace),
                resource_version: Some(version.resource_version),
                ..ObjectMeta::default()
            })
        })
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta();
        self.meta.get_mut().expect("meta() has set it")
    }
}

/// What to watch, in all namespaces.
pub struct Collection {
    pub api_version: &'static str,
    pub resource: &'static str,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
}

impl Collection {
    /// `on_open` is called whenever the server accepts a watch request. The watcher has no event
    /// for that, and a quiet kind would otherwise look broken long after its watch has resumed.
    pub fn events(
        self,
        api: &Api,
        on_open: Arc<dyn Fn() + Send + Sync>,
    ) -> impl Stream<Item = Result<Event<Item>, Failure>> + use<> {
        let api = api.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let (api, on_open) = (api.clone(), on_open.clone());
            async move {
                let is_watch = request
                    .uri()
                    .query()
                    .is_some_and(|query| query.contains("watch=true"));
                let response = tokio::time::timeout(PAGE_TIMEOUT, api.send(request)).await??;
                if is_watch && response.status().is_success() {
                    on_open();
                }
                Ok::<_, BoxError>(response)
            }
        });
        let version = self.api_version.rsplit('/').next().unwrap_or_default();
        let group_version = GroupVersionKind::gvk(group_of(self.api_version), version, "");
        let resource = ApiResource::from_gvk_with_plural(&group_version, self.resource);
        let config = watcher::Config {
            label_selector: self.label_selector,
            field_selector: self.field_selector,
            page_size: Some(PAGE_SIZE),
            timeout: Some(WATCH_SECONDS),
            ..watcher::Config::default()
        };
        let objects = kube::Api::all_with(Client::new(service, ""), &resource);
        watcher::watcher(objects, config).map_err(Failure::from)
    }
}

impl From<watcher::Error> for Failure {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::*;
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
            WatchError(status) => Self::from(*status),
            NoResourceVersion => Self::unanswered(error),
        }
    }
}
