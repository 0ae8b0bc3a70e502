//! Why a document cannot be read: it is wrong, or it is a template.

use super::yaml::{self, Node, Site, Span};

/// How Go templates, Jinja and ERB open an action.
const ACTIONS: [&str; 3] = ["{{", "{%", "<%"];
/// How many comments of one document to test. Each test searches the document's tree.
const MAX_COMMENTS: usize = 100;

pub enum Unread {
    Broken(yaml::Error),
    /// It has a placeholder here, which another tool replaces.
    Template(Span),
}

impl Unread {
    pub fn of(error: yaml::Error, document: &str) -> Self {
        let span = error.span.unwrap_or_default();
        let is_template = match &error.site {
            Site::Syntax(lead) => explains_syntax_error(&document[lead.clone()]),
            Site::Scalar => document.get(span.bytes()).is_some_and(is_placeholder),
            Site::Other => false,
        };
        if is_template {
            Self::Template(span)
        } else {
            Self::Broken(error)
        }
    }
}

/// Fails on the first of these fields that holds a placeholder.
pub fn require_filled_in<'p>(
    object: &Node,
    fields: impl IntoIterator<Item = Vec<&'p str>>,
) -> Result<(), Unread> {
    let mut values = fields.into_iter().filter_map(|field| object.at(&field));
    let placeholder = values.find(|value| value.text().is_some_and(is_placeholder));
    match placeholder {
        Some(value) => Err(Unread::Template(value.span)),
        None => Ok(()),
    }
}

/// Whether a value is, or holds, a variable or an action.
pub fn is_placeholder(value: &str) -> bool {
    let is_variable = |(at, _)| {
        value[at + 1..].starts_with(|next: char| next.is_ascii_alphabetic() || "{(".contains(next))
    };
    value.match_indices('$').any(is_variable) || ACTIONS.iter().any(|action| value.contains(action))
}

/// Whether the unquoted text that led up to a syntax error explains it. An action can cause one
/// anywhere on its line or, if it is alone there, on the next. A variable causes one only at its
/// brace.
fn explains_syntax_error(lead: &str) -> bool {
    let (previous, line) = lead.rsplit_once(['\n', '\r']).unwrap_or(("", lead));
    let line = line.split(" #").next().unwrap_or_default();
    ACTIONS
        .iter()
        .any(|action| line.contains(action) || previous.trim_start().starts_with(action))
        || line
            .rsplit(' ')
            .next()
            .is_some_and(|word| word.contains("${"))
}

/// Whether a ytt annotation or an Azure Pipelines token is written in place of a value. YAML reads
/// both as comments.
pub fn has_comment_for_value(document: &str, root: &Node) -> bool {
    let may_be_one = |at: &usize| {
        let (before, after) = (&document[..*at], &document[at + 1..]);
        (before.ends_with(": ") || before.ends_with("- ")) && after.starts_with(['@', '{'])
    };
    let comments = document
        .match_indices('#')
        .map(|(at, _)| at)
        .filter(may_be_one);
    comments
        .take(MAX_COMMENTS)
        .any(|at| !root.has_scalar_at(at))
}
