//! The Kubernetes objects in the files, with the faults that show in one object's own text.

use std::{panic::resume_unwind, sync::Arc, thread};

use serde::de::DeserializeSeed;

use super::{
    keda,
    locate::locate,
    source::Source,
    unrendered::{Form, is_placeholder},
    yaml::{self, Document, Node, Path},
};
use crate::{
    model::{Key, Kind, Labels, Object, Text, group_of},
    report::{Notice, NoticeKind},
    rules::{Finding, invalid_hpa, removed_api},
};

/// Fewer documents than this are not worth a thread.
const MIN_SHARE: usize = 200;

/// One object in a file. It keeps no tree: only a document with a finding is parsed again.
pub struct Manifest {
    /// A position among the sources.
    pub source: usize,
    pub document: Document,
    /// From the document's root to the object, which may be in a List.
    pub path: Path,
    pub form: Form,
    pub namespace: Text,
    /// `None` for an HPA that is too malformed to judge further.
    pub object: Option<Object>,
    pub is_scaled_object: bool,
    /// Each with the path of its field within the object.
    pub faults: Vec<(Finding, Path)>,
}

/// Reads every document that can be read, and leaves a notice of each that cannot.
pub fn read_all(sources: &[Source], forms: &[Form], notices: &mut Vec<Notice>) -> Vec<Manifest> {
    let readable = (0..sources.len()).filter(|&at| forms[at] != Form::Fragment);
    let cut = |at: usize| yaml::documents(&sources[at].text).into_iter().map(move |document| (at, document));
    let documents: Vec<_> = readable.flat_map(cut).collect();
    let read_share = |share: &[(usize, Document)]| {
        let (mut manifests, mut notices) = (Vec::new(), Vec::new());
        for &(source, ref document) in share {
            let text = &sources[source].text[document.bytes.clone()];
            let mut reader = Reader { source, document, text, form: forms[source], manifests: &mut manifests };
            let mut errors = Vec::new();
            match yaml::parse(text) {
                Ok(root) => reader.visit(&root, Path::new(), None, &mut errors),
                Err(error) => errors.push(error),
            }
            notices.extend(errors.into_iter().filter_map(|error| notice(&sources[source], document, error)));
        }
        (manifests, notices)
    };
    // Parsing is most of a run, so the cores share it.
    let share = documents.len().div_ceil(thread::available_parallelism().map_or(1, usize::from)).max(MIN_SHARE);
    let mut manifests = Vec::new();
    thread::scope(|scope| {
        let readers: Vec<_> = documents.chunks(share).map(|share| scope.spawn(|| read_share(share))).collect();
        for reader in readers {
            let (read, unread) = reader.join().unwrap_or_else(|panic| resume_unwind(panic));
            manifests.extend(read);
            notices.extend(unread);
        }
    });
    manifests
}

fn notice(source: &Source, document: &Document, error: yaml::Error) -> Option<Notice> {
    let (text, span) = (&source.text[document.bytes.clone()], error.span.unwrap_or_default());
    let (kind, message) = match is_placeholder(text, span.start as usize) {
        true if !text.contains("apiVersion") => return None,
        true => {
            (NoticeKind::Skipped, "a template has to be rendered first: pipe the result to scaleguard check -".into())
        }
        false => (NoticeKind::Broken, error.message),
    };
    Some(Notice::at(kind, locate(source, document, span), message))
}

struct Reader<'a> {
    source: usize,
    document: &'a Document,
    text: &'a str,
    form: Form,
    manifests: &'a mut Vec<Manifest>,
}

impl Reader<'_> {
    /// `implied` is the apiVersion and kind of the items of a typed list, such as a DeploymentList.
    fn visit(&mut self, node: &Node, path: Path, implied: Option<(&str, &str)>, errors: &mut Vec<yaml::Error>) {
        let (version, kind) = match (node.text_at(&["apiVersion"]), node.text_at(&["kind"])) {
            ("", "") => implied.unwrap_or_default(),
            written => written,
        };
        if let (Some(item_kind), Some(items)) = (kind.strip_suffix("List"), node.get("items")) {
            for (at, item) in items.items().enumerate() {
                self.visit(item, yaml::join(&path, ["items", &at.to_string()]), Some((version, item_kind)), errors);
            }
        } else if path.is_empty() && node.items().next().is_some() {
            for (at, item) in node.items().enumerate() {
                self.visit(item, yaml::join(&path, [at.to_string()]), None, errors);
            }
        } else if !version.is_empty() {
            errors.extend(self.read(node, path, version, kind).err());
        }
    }

    fn read(&mut self, node: &Node, path: Path, version: &str, kind: &str) -> Result<(), yaml::Error> {
        let group = group_of(version);
        let is_scaled_object = (group, kind) == (keda::GROUP, keda::KIND);
        let name = node.text_at(&["metadata", "name"]);
        let mut faults = Vec::new();
        let object = match Kind::find(group, kind) {
            _ if is_scaled_object => Some(keda::hpa(node)?),
            _ if kind == Kind::Hpa.name() && !group.contains('.') => self.hpa(node, name, version, &mut faults)?,
            Some(Kind::ApiService) | None => return Ok(()),
            Some(kind) => Some(kind.deserialize(node)?),
        };
        let key = object.as_ref().map_or_else(|| Key::new(Kind::Hpa, name), Object::key);
        faults.extend(removed_api::check(key, version).map(|finding| (finding, vec!["apiVersion".into()])));
        self.manifests.push(Manifest {
            source: self.source,
            document: self.document.clone(),
            path,
            form: self.form,
            namespace: node.text_at(&["metadata", "namespace"]).into(),
            object: object.map(with_own_selector),
            is_scaled_object,
            faults,
        });
        Ok(())
    }

    fn hpa(
        &self,
        node: &Node,
        name: &str,
        version: &str,
        faults: &mut Vec<(Finding, Path)>,
    ) -> Result<Option<Object>, yaml::Error> {
        let spec = node.get("spec").map(Node::to_json).transpose()?.unwrap_or_default();
        let rejections = invalid_hpa::check(name, version, &spec);
        let mut spans = rejections.iter().map(|(_, field)| node.at(field).map_or(node.mark(field), |value| value.span));
        if let Some(span) = spans.find(|span| is_placeholder(self.text, span.start as usize)) {
            return Err(yaml::Error { message: String::new(), span: Some(span) });
        }
        let is_rejected = rejections.iter().any(|(finding, _)| finding.certain);
        // An overlay may supply what a base leaves out.
        faults.extend(rejections.into_iter().filter(|_| self.form == Form::Whole));
        match Kind::Hpa.deserialize(&node.retaining("spec", |field| invalid_hpa::is_read(version, field))) {
            Err(_) if is_rejected => Ok(None),
            object => object.map(Some),
        }
    }
}

/// A workload with no labels at all gets them from a later step, and would otherwise select every pod.
fn with_own_selector(mut object: Object) -> Object {
    if let Object::Workload(workload) = &mut object
        && workload.kind.is_scalable()
        && workload.selector.is_empty()
    {
        let workload = Arc::make_mut(workload);
        workload.template.labels = Labels::from_iter([(workload.kind.name().into(), workload.meta.name.clone())]);
        workload.selector = workload.template.labels.clone().into();
    }
    object
}
