//! Reading an AdmissionReview, in one pass and straight into the model.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::dry_runs::Client;
use crate::{
    cluster::Cache,
    model::{
        Key, Kind, LimitRange, List, Object, Resources, TemplateJson, Text, Workload, json_at,
    },
    policy::Write,
};

/// The field managers and service accounts of Flux and Argo CD.
const GITOPS_CONTROLLERS: [&str; 3] = [
    "kustomize-controller",
    "helm-controller",
    "argocd-controller",
];

const SCALE: &str = "scale";

pub struct Review<'a> {
    body: &'a str,
    pub request: Request,
}

#[derive(Default)]
pub struct Request {
    pub uid: String,
    /// `None` for a kind that no rule reads.
    pub kind: Option<Kind>,
    pub namespace: Text,
    pub user: Text,
    pub groups: Vec<Text>,
    pub dry_run: bool,
    operation: Text,
    subresource: Text,
    resource: GroupResource,
    name: Text,
    field_manager: Text,
    /// Tells apart the tokens or certificates of one user. Sent from Kubernetes 1.32.
    credential_id: Text,
    object: Option<Object>,
    pub old: Option<Object>,
}

pub enum Unreadable {
    NotAReview(String),
    /// A review that has to be answered, about an object that cannot be judged.
    Object {
        uid: String,
        cause: String,
    },
}

#[derive(Deserialize)]
#[serde(expecting = "an AdmissionReview")]
struct Envelope<R> {
    request: R,
}

#[derive(Deserialize)]
#[serde(expecting = "an admission request")]
struct Uid {
    uid: String,
}

impl<'a> Review<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self, Unreadable> {
        let not_a_review = |cause: &dyn fmt::Display| {
            Unreadable::NotAReview(format!(
                "not an AdmissionReview: {:.300}",
                cause.to_string()
            ))
        };
        let no_uid = || not_a_review(&"the request has no uid");
        let body = str::from_utf8(body).map_err(|error| not_a_review(&error))?;
        let (uid, cause) = match serde_json::from_str::<Envelope<Request>>(body) {
            Ok(Envelope { request }) if request.is_judged() && request.object.is_none() => {
                (request.uid, "there is none".into())
            }
            Ok(Envelope { request }) if request.uid.is_empty() => return Err(no_uid()),
            Ok(Envelope { request }) => {
                return Ok(Self {
                    body,
                    request: request.with_deletion_as_update(),
                });
            }
            Err(cause) => {
                // An answer needs only the uid.
                let bare: Envelope<Uid> =
                    serde_json::from_str(body).map_err(|error| not_a_review(&error))?;
                (bare.request.uid, cause.to_string())
            }
        };
        if uid.is_empty() {
            return Err(no_uid());
        }
        Err(Unreadable::Object { uid, cause })
    }

    /// Turns a write to the scale subresource into an update of the cached workload.
    pub fn with_scale_as_update(mut self, cache: &Cache) -> Self {
        if !self.is_scale() {
            return self;
        }
        let GroupResource { group, resource } = &self.request.resource;
        let Some(kind) =
            Kind::workloads().find(|kind| kind.group() == group && kind.resource() == resource)
        else {
            return self;
        };
        let cache = cache.read();
        let stored = cache.get(&self.request.namespace, &Key::new(kind, &self.request.name));
        if let Some(stored) = stored.and_then(Object::workload) {
            let [new, old] = ["object", "oldObject"].map(|side| {
                // A Scale leaves out a count of 0.
                let count = json_at(self.body, &["request", side, "spec", "replicas"]);
                let replicas = count.and_then(|count| count.parse().ok()).unwrap_or(0);
                Some(
                    Workload {
                        replicas,
                        ..stored.clone()
                    }
                    .into(),
                )
            });
            (self.request.kind, self.request.object, self.request.old) = (Some(kind), new, old);
        }
        self
    }

    pub fn is_scale(&self) -> bool {
        self.request.subresource == SCALE
    }

    /// The object being created or updated, if it is of a kind that a rule reads.
    pub fn object(&self) -> Option<&Object> {
        if self.request.is_judged() {
            self.request.object.as_ref()
        } else {
            None
        }
    }

    pub fn json(&self) -> Option<&'a str> {
        json_at(self.body, &["request", "object"])
    }

    pub fn old_json(&self) -> Option<&'a str> {
        self.request.old.as_ref()?;
        json_at(self.body, &["request", "oldObject"])
    }

    pub fn size(&self) -> usize {
        self.body.len()
    }

    /// `object` is what [`Self::object`] returned.
    pub fn to_write(&self, object: &Object) -> Write {
        let template = |side| TemplateJson::within(object.kind(), self.body, &["request", side]);
        Write {
            namespace: self.request.namespace.clone(),
            object: object.clone(),
            old: self.request.old.clone(),
            template: template("object"),
            old_template: self
                .request
                .old
                .as_ref()
                .and_then(|_| template("oldObject")),
            is_scale: self.is_scale(),
            dry_run: self.request.dry_run,
            by_gitops: self.request.is_by_gitops(),
        }
    }
}

impl Request {
    pub fn dry_run_client(&self) -> Option<Client> {
        self.dry_run.then(|| Client {
            namespace: self.namespace.clone(),
            user: self.user.clone(),
            credential_id: self.credential_id.clone(),
            field_manager: self.field_manager.clone(),
        })
    }

    fn is_by_gitops(&self) -> bool {
        let account = self.user.strip_prefix("system:serviceaccount:");
        let account = account.and_then(|namespaced| namespaced.rsplit(':').next());
        GITOPS_CONTROLLERS
            .iter()
            .any(|name| self.field_manager == name || account == Some(name))
    }

    /// For pods, a deleted LimitRange is the same as one that gives no defaults.
    fn with_deletion_as_update(mut self) -> Self {
        if let Some(Object::LimitRange(old)) = &self.old
            && self.operation == "DELETE"
        {
            self.object = Some(
                LimitRange {
                    meta: old.meta.clone(),
                    defaults: Resources::default(),
                    bounds: Default::default(),
                }
                .into(),
            );
            self.operation = "UPDATE".into();
        }
        self
    }

    fn is_judged(&self) -> bool {
        let writes = self.operation == "CREATE" || self.operation == "UPDATE";
        let is_read = |kind: Kind| kind.is_namespaced() || kind == Kind::Namespace;
        writes
            && self.kind.is_some_and(is_read)
            && (self.subresource.is_empty() || self.subresource == SCALE)
    }
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Field {
    Uid,
    Kind,
    Namespace,
    Name,
    Resource,
    Operation,
    SubResource,
    UserInfo,
    DryRun,
    Options,
    Object,
    OldObject,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind {
    group: Text,
    kind: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupResource {
    group: Text,
    resource: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo {
    username: Text,
    groups: Option<Vec<Text>>,
    extra: UserExtra,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserExtra {
    #[serde(rename = "authentication.kubernetes.io/credential-id")]
    credential_id: List<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    field_manager: Text,
}

impl<'de> Deserialize<'de> for Request {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

/// Written out because the type of `object` depends on `kind`. The API server sends `kind` first;
/// an object that comes before it is kept as text and read at the end.
impl<'de> Visitor<'de> for Request {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an admission request")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        let mut early: [Option<&RawValue>; 2] = [None, None];
        while let Some(field) = fields.next_key()? {
            match (field, self.kind) {
                (Field::Uid, _) => self.uid = fields.next_value()?,
                (Field::Kind, _) => {
                    let GroupKind { group, kind } = fields.next_value()?;
                    self.kind = Kind::find(&group, &kind);
                }
                (Field::Namespace, _) => self.namespace = fields.next_value()?,
                (Field::Name, _) => self.name = fields.next_value()?,
                (Field::Resource, _) => self.resource = fields.next_value()?,
                (Field::Operation, _) => self.operation = fields.next_value()?,
                (Field::SubResource, _) => self.subresource = fields.next_value()?,
                (Field::UserInfo, _) => {
                    let UserInfo {
                        username,
                        groups,
                        extra,
                    } = fields.next_value()?;
                    self.groups = groups.unwrap_or_default();
                    self.user = username;
                    self.credential_id = extra.credential_id.into_iter().next().unwrap_or_default();
                }
                (Field::DryRun, _) => {
                    self.dry_run = fields.next_value::<Option<bool>>()?.unwrap_or_default()
                }
                (Field::Options, _) => {
                    self.field_manager = fields
                        .next_value::<Option<Options>>()?
                        .unwrap_or_default()
                        .field_manager
                }
                (Field::Object, Some(kind)) => {
                    self.object = fields.next_value_seed(Nullable(kind))?
                }
                (Field::OldObject, Some(kind)) => {
                    self.old = fields.next_value_seed(Nullable(kind))?
                }
                (Field::Object, None) => early[0] = fields.next_value()?,
                (Field::OldObject, None) => early[1] = fields.next_value()?,
                (Field::Other, _) => {
                    fields.next_value::<IgnoredAny>()?;
                }
            }
        }
        for (slot, json) in [&mut self.object, &mut self.old].into_iter().zip(early) {
            if let (Some(kind), Some(json)) = (self.kind, json) {
                *slot =
                    Some(Object::from_json(kind, json.get()).map_err(serde::de::Error::custom)?);
            }
        }
        Ok(self)
    }
}

/// An object of this kind, or `null`.
struct Nullable(Kind);

impl<'de> DeserializeSeed<'de> for Nullable {
    type Value = Option<Object>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Nullable {
    type Value = Option<Object>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or null")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        self.0.deserialize(input).map(Some)
    }
}
