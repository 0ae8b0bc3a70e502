//! The Kubernetes objects in the streams, with the findings that show in one object's own text.

use std::{slice, sync::Arc};

use serde::de::DeserializeSeed;
use serde_json::Value;

use super::{
    parallel,
    stream::Stream,
    unread::{Unread, has_comment_for_value, is_placeholder, require_filled_in},
    yaml::{self, Document, Node, Path},
};
use crate::{
    model::{Key, Kind, Labels, Object, Text, group_of, validation},
    rules::{self, AsWritten, Finding, Origin, Place, invalid_hpa},
};

/// How many documents one thread takes at a time.
const BATCH: usize = 200;

/// One object in a stream. It keeps no tree: only a document with a finding is parsed again.
pub struct Manifest {
    /// A position among the streams.
    pub stream: usize,
    pub document: Document,
    /// From the document's root to the object, which may be in a List.
    pub path: Path,
    pub namespace: Text,
    /// `None` for an HPA that is too malformed to judge further.
    pub object: Option<Object>,

    pub text_findings: Vec<Finding>,
}

impl Manifest {
    pub fn is_autoscaler(&self) -> bool {
        self.object
            .as_ref()
            .is_none_or(|object| object.kind().is_autoscaler())
    }
}

pub struct UnreadDocument {
    /// A position among the streams.
    pub stream: usize,
    pub document: Document,
    pub reason: Unread,
}

/// What the streams hold.
#[derive(Default)]
pub struct Contents {
    pub manifests: Vec<Manifest>,
    pub unread: Vec<UnreadDocument>,
}

impl Contents {
    /// Adds the contents of the streams from position `first` on.
    pub fn read(&mut self, streams: &[Stream], first: usize) {
        let mut documents = Vec::new();
        for (at, stream) in streams.iter().enumerate().skip(first) {
            documents.extend(
                yaml::documents(stream.text())
                    .into_iter()
                    .map(|it| (at, it)),
            );
        }
        let batches: Vec<_> = documents.chunks(BATCH).collect();
        let read_batch = |batch: &&[(usize, Document)]| {
            let mut contents = Self::default();
            for (at, document) in *batch {
                contents.read_document(&streams[*at], *at, document);
            }
            contents
        };
        for contents in parallel::map(&batches, read_batch) {
            self.manifests.extend(contents.manifests);
            self.unread.extend(contents.unread);
        }
    }

    fn read_document(&mut self, stream: &Stream, position: usize, document: &Document) {
        let text = &stream.text()[document.bytes.clone()];
        let unread = |reason| UnreadDocument {
            stream: position,
            document: document.clone(),
            reason,
        };
        let root = match yaml::parse(text) {
            Ok(root) => root,
            Err(error) => return self.unread.push(unread(Unread::of(error, text))),
        };
        let reader = Reader {
            stream: position,
            document,
            text,
            is_template: has_comment_for_value(text, &root),
            default_namespace: &stream.destination.namespace,
        };
        for_each_object(&root, &mut |object| match reader.read(object) {
            Ok(manifest) => self.manifests.extend(manifest),
            Err(reason) => self.unread.push(unread(reason)),
        });
    }
}

/// An object in a document's tree.
pub struct ObjectNode<'a> {
    pub node: &'a Node<'a>,
    pub path: Path,
    pub api_version: &'a str,
    pub kind: &'a str,
}

/// Visits the document's object, or the items of a List or of a top-level array.
pub fn for_each_object<'a>(root: &'a Node<'a>, visit: &mut dyn FnMut(ObjectNode<'a>)) {
    visit_node(root, Path::new(), ("", ""), visit);
    for (at, item) in root.items().enumerate() {
        visit_node(item, yaml::join(&[], [at.to_string()]), ("", ""), visit);
    }
}

/// `implied` is the apiVersion and kind of the items of a typed list, such as a DeploymentList.
fn visit_node<'a>(
    node: &'a Node<'a>,
    path: Path,
    implied: (&'a str, &'a str),
    visit: &mut dyn FnMut(ObjectNode<'a>),
) {
    let (api_version, kind) = match (node.text_at(&["apiVersion"]), node.text_at(&["kind"])) {
        ("", "") => implied,
        written => written,
    };
    if let (Some(item_kind), Some(items)) = (kind.strip_suffix("List"), node.get("items")) {
        for (at, item) in items.items().enumerate() {
            let path = yaml::join(&path, ["items", &at.to_string()]);
            visit_node(item, path, (api_version, item_kind), visit);
        }
    } else if !api_version.is_empty() {
        visit(ObjectNode {
            node,
            path,
            api_version,
            kind,
        });
    }
}

struct Reader<'a> {
    stream: usize,
    document: &'a Document,
    text: &'a str,
    is_template: bool,
    default_namespace: &'a str,
}

impl Reader<'_> {
    /// `None` for a kind that no rule reads.
    fn read(&self, written: ObjectNode) -> Result<Option<Manifest>, Unread> {
        let ObjectNode {
            node,
            path,
            api_version,
            kind,
        } = written;
        let group = group_of(api_version);

        let kind = match Kind::find(group, kind) {
            _ if kind == Kind::Hpa.name() && !group.contains('.') => Kind::Hpa,
            Some(Kind::ApiService) | None => return Ok(None),
            Some(kind) => kind,
        };
        if self.is_template {
            return Err(Unread::Template(node.mark(&["kind"])));
        }
        if kind.is_autoscaler() {
            let fields = ["apiVersion", "kind"].map(|field| vec!["spec", "scaleTargetRef", field]);
            require_filled_in(node, fields)?;
        }
        let (object, mut text_findings) = if kind == Kind::ScaledObject {
            self.scaled_object(node, api_version)?
        } else if kind == Kind::Hpa {
            self.hpa(node, node.text_at(&["metadata", "name"]), api_version)?
        } else {
            let object = kind.deserialize(node).map_err(|error| self.unread(error))?;
            let findings = rules::check_text(&AsWritten {
                key: object.key(),
                api_version,
                spec: None,
            });
            (Some(object), findings)
        };
        if let Some(object) = &object {
            let mut faults = rules::check_object(Origin::Files, object);
            faults.retain(|fault| fault.certain || !is_about_placeholder(node, fault));
            require_filled_in(node, fields_of(&faults))?;
            add_once(&mut text_findings, faults);
        }
        let namespace = match node.text_at(&["metadata", "namespace"]) {
            _ if !kind.is_namespaced() => "",
            "" => self.default_namespace,
            written => written,
        };
        Ok(Some(Manifest {
            stream: self.stream,
            document: self.document.clone(),
            path,
            namespace: namespace.into(),
            object: object.map(with_own_selector),
            text_findings,
        }))
    }

    fn hpa(
        &self,
        node: &Node,
        name: &str,
        version: &str,
    ) -> Result<(Option<Object>, Vec<Finding>), Unread> {
        let spec = spec_of(node)?;
        let key = Key::new(Kind::Hpa, name);
        let faults = rules::check_text(&AsWritten {
            key,
            api_version: version,
            spec: Some(&spec),
        });
        require_filled_in(node, fields_of(&faults))?;
        let is_rejected = faults
            .iter()
            .any(|finding| finding.certain && finding.rule == &invalid_hpa::RULE);
        // There is no schema for v2beta1 metrics. Their faults are reported after `--fix` converts them.
        let is_in_beta_metrics = |error: &yaml::Error| {
            let (Some(metrics), Some(at)) = (node.at(&["spec", "metrics"]), error.span) else {
                return false;
            };
            version == "autoscaling/v2beta1" && metrics.span.bytes().contains(&at.bytes().start)
        };
        // The API server drops the status, and the fields of other versions.
        let stored = node
            .retaining("spec", |field| validation::is_hpa_field(version, field))
            .retaining("status", |_| false);
        let object = Kind::Hpa.deserialize(&stored);
        match object.map_err(|error| self.unread(error)) {
            Err(Unread::Broken(error)) if is_rejected || is_in_beta_metrics(&error) => {
                Ok((None, faults))
            }
            object => Ok((Some(object?), faults)),
        }
    }

    fn scaled_object(
        &self,
        node: &Node,
        api_version: &str,
    ) -> Result<(Option<Object>, Vec<Finding>), Unread> {
        // The API server drops the status.
        let object = Kind::ScaledObject.deserialize(&node.retaining("status", |_| false));
        let mut object = object.map_err(|error| self.unread(error))?;
        // A placeholder may name any container.
        if let Object::Hpa(hpa) = &mut object
            && let Some(scaled) = &mut Arc::make_mut(hpa).scaled_object
            && is_placeholder(&scaled.env_source_container)
        {
            scaled.env_source_container.clear();
        }
        let mut faults = rules::check_text(&AsWritten {
            key: object.key(),
            api_version,
            spec: Some(&spec_of(node)?),
        });
        // No other rule reads these fields, so a placeholder in one does not matter.
        faults.retain(|fault| !is_about_placeholder(node, fault));
        Ok((Some(object), faults))
    }

    fn unread(&self, error: yaml::Error) -> Unread {
        Unread::of(error, self.text)
    }
}

/// A fault that both lists have is reported once: as the certain one, or else as that of `more`.
fn add_once(findings: &mut Vec<Finding>, more: Vec<Finding>) {
    let earlier = findings.len();
    for finding in more {
        let is_same = |other: &Finding| other.rule == finding.rule && other.place == finding.place;
        match findings[..earlier].iter().position(is_same) {
            Some(at) if finding.certain || !findings[at].certain => findings[at] = finding,
            Some(_) => {}
            None => findings.push(finding),
        }
    }
}

fn is_about_placeholder(node: &Node, fault: &Finding) -> bool {
    require_filled_in(node, fields_of(slice::from_ref(fault))).is_err()
}

fn spec_of(node: &Node) -> Result<Value, Unread> {
    let spec = node.get("spec").map(Node::to_json).transpose();
    Ok(spec.map_err(Unread::Broken)?.unwrap_or_default())
}

/// The fields that make an autoscaler invalid.
fn fields_of(faults: &[Finding]) -> impl Iterator<Item = Vec<&str>> {
    let invalid = faults.iter().filter(|it| it.rule == &invalid_hpa::RULE);
    invalid.filter_map(|finding| match &finding.place {
        Place::Path(path) => Some(path.iter().map(Text::as_str).collect()),
        _ => None,
    })
}

/// A workload with no selector gets one from a tool that runs later. Until then it would select
/// every pod.
fn with_own_selector(mut object: Object) -> Object {
    if let Object::Workload(workload) = &mut object
        && workload.kind.is_scalable()
        && workload.selector.is_empty()
        && workload.template_source.is_none()
    {
        let workload = Arc::make_mut(workload);
        workload.template.labels =
            Labels::from_iter([(workload.kind.name().into(), workload.meta.name.clone())]);
        workload.selector = workload.template.labels.clone().into();
    }
    object
}
