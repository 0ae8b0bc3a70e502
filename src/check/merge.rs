//! One fault that several renders share is one finding.

use std::path::PathBuf;

use super::repeats;
use crate::{model::Kind, report::Entry, rules::Place};

/// Returns the entries in the order of files and lines.
pub fn merge(entries: Vec<Entry>) -> Vec<Entry> {
    let in_render = |entry: &Entry| (!entry.renders.is_empty()).then(|| merge_key(entry));
    let join = |mut first: Entry, other: Entry| {
        first.renders.extend(other.renders);
        first
    };
    let mut merged: Vec<_> = repeats::group(entries, in_render, |entry| entry.severity)
        .into_iter()
        .filter_map(|group| group.into_iter().reduce(join))
        .collect();

    merged.sort_by_cached_key(place);
    merged
}

/// What the findings of one fault have in common.
#[derive(PartialEq, Eq, Hash)]
struct MergeKey {
    rule: &'static str,
    place: Option<(PathBuf, usize, usize)>,
    /// A merged finding shows one message for all of its renders, so that must be true of each:
    /// the same amounts and counts. Only the names may differ, since overlays add prefixes.
    message_without_names: Vec<String>,
}

fn merge_key(entry: &Entry) -> MergeKey {
    MergeKey {
        rule: entry.finding.rule.id,
        place: place(entry),
        message_without_names: message_without_names(entry),
    }
}

fn place(entry: &Entry) -> Option<(PathBuf, usize, usize)> {
    let at = entry.location.as_ref()?;
    Some((PathBuf::from(&at.file), at.line, at.column))
}

fn message_without_names(entry: &Entry) -> Vec<String> {
    let finding = &entry.finding;
    let mut names = vec![
        finding.hpa.as_str(),
        finding.subject.name(),
        entry.namespace.as_str(),
    ];
    names.extend(finding.related.as_ref().map(|key| key.name()));
    if let Place::Containers {
        names: containers, ..
    } = &finding.place
    {
        names.extend(containers.iter().map(|name| name.as_str()));
    }
    let mut words = Vec::new();
    let mut follows_kind = false;
    for word in finding.problem.split([' ', ',', ':', ';']) {
        if !follows_kind && !names.contains(&word) {
            words.push(word.into());
        }
        follows_kind = Kind::workloads().any(|kind| kind.name() == word);
    }
    words
}
