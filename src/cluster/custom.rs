//! Custom targets, which are known only through discovery and their scale subresource.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList};
use parking_lot::Mutex;

use super::{
    Api, Cache, Failure,
    api::{collection_path, escape},
};
use crate::model::{CustomTarget, Key, Kind, Meta, Object, Scale, Selector, Text, nearest};

/// Where the scalable custom kinds are served. Only kinds that were found are kept, so a CRD that is installed or
/// given a scale subresource later is noticed at the next lookup.
#[derive(Default)]
pub struct Discovery {
    scalable: Mutex<HashMap<(Text, Text), ServedResource>>,
}

#[derive(Clone)]
struct ServedResource {
    api_version: String,
    resource: String,
}

impl Discovery {
    /// The target, or `None` if its kind is served and it does not exist.
    pub async fn target(
        &self,
        api: &Api,
        namespace: &str,
        key: &Key,
    ) -> Result<Option<Object>, Failure> {
        let (kind, group, name) = key.parts();
        let id = (Text::from(group), Text::from(kind));
        let target = |scale| {
            let meta = Meta {
                name: name.into(),
                namespace: namespace.into(),
                ..Meta::default()
            };
            Object::from(CustomTarget {
                key: key.clone(),
                meta,
                scale,
            })
        };
        let known = self.scalable.lock().get(&id).cloned();
        if let Some(served) = known
            && let Some(scale) = read_scale(api, &served, namespace, name).await?
        {
            return Ok(Some(target(scale)));
        }
        // The 404 may mean that the kind has moved to another version, or is gone.
        self.scalable.lock().remove(&id);
        match discover(api, group, kind).await? {
            Discovered::NotScalable(reason) => Ok(Some(target(reason))),
            Discovered::Scalable(served) => {
                self.scalable.lock().insert(id, served.clone());
                let scale = read_scale(api, &served, namespace, name).await?;
                Ok(scale.map(target))
            }
        }
    }
}

enum Discovered {
    Scalable(ServedResource),
    NotScalable(Scale),
}

async fn read_scale(
    api: &Api,
    served: &ServedResource,
    namespace: &str,
    name: &str,
) -> Result<Option<Scale>, Failure> {
    let path = format!(
        "{}/{}/scale",
        collection_path(&served.api_version, namespace, &served.resource),
        escape(name)
    );
    match api
        .get_json::<k8s_openapi::api::autoscaling::v1::Scale>(&path)
        .await
    {
        Err(failure) if failure.is_not_found() => Ok(None),
        Err(failure) => Err(failure),
        Ok(scale) => {
            let selector = scale
                .status
                .and_then(|status| status.selector)
                .map(|text| Selector::parse(&text));
            let replicas = scale.spec.and_then(|spec| spec.replicas).unwrap_or(0);
            Ok(Some(Scale::Served {
                selector: selector.filter(|selector| !selector.is_empty()),
                replicas,
            }))
        }
    }
}

/// The resource of a kind that has a scale subresource, in any version of its group, or why there is none.
async fn discover(api: &Api, group: &str, kind: &str) -> Result<Discovered, Failure> {
    let mut kinds = Vec::new();
    for api_version in api_versions(api, group).await? {
        let path = collection_path(&api_version, "", "");
        let served: APIResourceList = api.get_json(path.trim_end_matches('/')).await?;
        for resource in &served.resources {
            if resource.name.contains('/') {
                continue;
            }
            let scale = format!("{}/scale", resource.name);
            let has_scale = served.resources.iter().any(|other| other.name == scale);
            if has_scale && is_same_kind(kind, &resource.kind) {
                return Ok(Discovered::Scalable(ServedResource {
                    api_version,
                    resource: resource.name.clone(),
                }));
            }
            kinds.push(resource.kind.clone());
        }
    }
    if kinds.iter().any(|served| is_same_kind(kind, served)) {
        return Ok(Discovered::NotScalable(Scale::NotServed));
    }
    let near = nearest(kind, kinds.iter().map(String::as_str)).map(Text::from);
    Ok(Discovered::NotScalable(Scale::NoSuchKind { near }))
}

/// Aggregated APIs for metrics are left out with Kubernetes' own groups, since they are often down.
pub(super) async fn groups_serving(api: &Api, kind: &str) -> Result<Vec<String>, Failure> {
    let all: APIGroupList = api.get_json("/apis").await?;
    let is_custom =
        |group: &&APIGroup| group.name.contains('.') && !group.name.ends_with(".k8s.io");
    let serves_kind = async |group: &APIGroup| {
        for version in &group.versions {
            let served = api
                .get_json::<APIResourceList>(&format!("/apis/{}", version.group_version))
                .await;
            // Another group that is down must not stop every repair.
            if served.is_ok_and(|served| served.resources.iter().any(|it| it.kind == kind)) {
                return Some(group.name.clone());
            }
        }
        None
    };
    let groups = join_all(all.groups.iter().filter(is_custom).map(serves_kind)).await;
    Ok(groups.into_iter().flatten().collect())
}

async fn api_versions(api: &Api, group: &str) -> Result<Vec<String>, Failure> {
    if group.is_empty() {
        return Ok(vec!["v1".into()]);
    }
    let group: APIGroup = match api.get_json(&format!("/apis/{}", escape(group))).await {
        Err(failure) if failure.is_not_found() => return Ok(Vec::new()),
        group => group?,
    };
    Ok(group
        .versions
        .into_iter()
        .map(|version| version.group_version)
        .collect())
}

/// The HPA controller also accepts a kind in lower case.
fn is_same_kind(written: &str, kind: &str) -> bool {
    written == kind || written == kind.to_lowercase()
}

const REFRESH: Duration = Duration::from_secs(60);
/// For a target that is absent or has not published its selector, which is about to change.
const REFRESH_UNSETTLED: Duration = Duration::from_secs(5);

/// Keeps the custom targets of cached HPAs in the cache, so that pod reviews know their selectors.
/// A scale subresource cannot be watched.
pub async fn follow_custom_targets(api: Api, cache: Arc<Cache>, discovery: Arc<Discovery>) {
    let mut due = HashMap::<(Text, Key), Instant>::new();
    loop {
        let wanted: HashSet<_> = {
            let state = cache.read();
            let custom = state.hpas().filter(|hpa| hpa.target.kind == Kind::Custom);
            custom
                .map(|hpa| (hpa.meta.namespace.clone(), hpa.target.clone()))
                .collect()
        };
        due.retain(|target, _| wanted.contains(target));
        cache.retain(Kind::Custom, |namespace, key| {
            wanted.contains(&(namespace.clone(), key.clone()))
        });
        for target in wanted {
            if due.get(&target).is_some_and(|due| *due > Instant::now()) {
                continue;
            }
            let (namespace, key) = &target;
            let mut wait = REFRESH;
            if let Ok(Ok(found)) =
                tokio::time::timeout(REFRESH_UNSETTLED, discovery.target(&api, namespace, key))
                    .await
            {
                if found.as_ref().and_then(Object::selector).is_none() {
                    wait = REFRESH_UNSETTLED;
                }
                cache.record(namespace, key.clone(), found);
            }
            due.insert(target, Instant::now() + wait);
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
