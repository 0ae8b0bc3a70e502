//! Why a document cannot be read: it is wrong, or a tool has yet to fill it in.

use super::{
    locate::locate,
    source::Source,
    yaml::{self, Document, Node, Span},
};
use crate::report::{Notice, NoticeKind};

/// How Go templates, Jinja and ERB open an action.
const ACTIONS: [&str; 3] = ["{{", "{%", "<%"];

pub enum Unread {
    Broken(yaml::Error),
    /// A tool has yet to fill something in here.
    Template(Span),
}

impl Unread {
    pub fn of(error: yaml::Error, document: &str) -> Self {
        let span = error.span.unwrap_or_default();
        let is_template = match error.lead.clone() {
            Some(lead) => explains_syntax_error(&document[lead]),
            None => document.get(span.bytes()).is_some_and(is_placeholder),
        };
        if is_template { Self::Template(span) } else { Self::Broken(error) }
    }

    /// `None` for a template of some other tool's file.
    pub fn notice(self, source: &Source, document: &Document) -> Option<Notice> {
        let (kind, span, message) = match self {
            Self::Broken(error) => (NoticeKind::Broken, error.span.unwrap_or_default(), error.message),
            Self::Template(_) if !source.text[document.bytes.clone()].contains("apiVersion") => return None,
            Self::Template(span) => (
                NoticeKind::Skipped,
                span,
                "a template has to be rendered first: pipe the result to scaleguard check -".into(),
            ),
        };
        Some(Notice::at(kind, locate(source, document, span), message))
    }
}

/// Fails on the first of these fields that holds a placeholder.
pub fn require_filled_in<'p>(object: &Node, fields: impl IntoIterator<Item = Vec<&'p str>>) -> Result<(), Unread> {
    let mut values = fields.into_iter().filter_map(|field| object.at(&field));
    let placeholder = values.find(|value| value.text().is_some_and(is_placeholder));
    placeholder.map_or(Ok(()), |value| Err(Unread::Template(value.span)))
}

/// Whether a value is, or holds, a variable or an action.
fn is_placeholder(value: &str) -> bool {
    let is_variable =
        |(at, _)| value[at + 1..].starts_with(|next: char| next.is_ascii_alphabetic() || "{(".contains(next));
    value.match_indices('$').any(is_variable) || ACTIONS.iter().any(|action| value.contains(action))
}

/// Whether the unquoted text that led up to a syntax error explains it. A variable upsets the
/// parser only with its brace.
fn explains_syntax_error(lead: &str) -> bool {
    let lines =
        || lead.split(['\n', '\r']).filter_map(|line| line.split(" #").next()).filter(|line| !line.starts_with('#'));
    lines().any(|line| ACTIONS.iter().any(|action| line.contains(action)))
        || lead.rsplit(' ').next().is_some_and(|word| word.contains("${"))
}

/// Whether a document has a ytt annotation or an Azure Pipelines token. YAML takes either for a comment.
pub fn has_template_comments(document: &str) -> bool {
    document.match_indices('#').any(|(at, _)| {
        let (before, comment) = document.split_at(at);
        comment.starts_with("#@ ") || (comment.starts_with("#{") && before.trim_end_matches(' ').ends_with(':'))
    })
}
