//! What the rules make of the sources as they stand.

use super::{
    judge::{self, Verdict},
    locate,
    manifests::{self, Manifest},
    source::Source,
    unrendered::Form,
    yaml::{self, Node},
};
use crate::{
    policy::Config,
    report::{Entry, Notice},
};

pub struct Analysis {
    pub manifests: Vec<Manifest>,
    verdicts: Vec<Verdict>,
    /// The documents that could not be read.
    pub unread: Vec<Notice>,
}

impl Analysis {
    pub fn new(sources: &[Source], forms: &[Form], config: &Config) -> Self {
        let mut unread = Vec::new();
        let manifests = manifests::read_all(sources, forms, &mut unread);
        let verdicts = judge::judge(sources, &manifests, config, unread.is_empty());
        Self { manifests, verdicts, unread }
    }

    /// Parses again each document that has verdicts, and gives its tree with them.
    pub fn for_each_document(&self, sources: &[Source], mut visit: impl FnMut(&Source, &Node, &[Verdict])) {
        let home = |verdict: &Verdict| {
            let manifest = &self.manifests[verdict.manifest];
            (manifest.source, manifest.document.bytes.clone())
        };
        for verdicts in self.verdicts.chunk_by(|a, b| home(a) == home(b)) {
            let (source, bytes) = home(&verdicts[0]);
            let root = yaml::parse(&sources[source].text[bytes]).expect("the document was parsed before");
            visit(&sources[source], &root, verdicts);
        }
    }

    /// The findings with their locations, in the order of files and lines.
    pub fn entries(&self, sources: &[Source]) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(self.verdicts.len());
        self.for_each_document(sources, |source, root, verdicts| {
            let first = entries.len();
            entries.extend(verdicts.iter().map(|Verdict { entry, manifest, field }| {
                let manifest = &self.manifests[*manifest];
                let object = root.at(&manifest.path).unwrap_or(root);
                let field = field.clone().unwrap_or_else(|| locate::field(&entry.finding, manifest, object));
                Entry {
                    location: Some(locate::locate(source, &manifest.document, object.mark(&field))),
                    ..entry.clone()
                }
            }));
            entries[first..].sort_by_key(|entry| entry.location.as_ref().map(|at| (at.line, at.column)));
        });
        entries
    }
}
