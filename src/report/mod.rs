//! Output formats, one to a file.

pub mod json;
pub mod manual;

use std::ops::Range;

use crate::{model::Text, policy::Severity, rules::Finding};

/// A finding, ready to be printed.
#[derive(Clone, Debug)]
pub struct Entry {
    pub severity: Severity,
    pub namespace: Text,
    pub finding: Finding,
    /// Absent for an object in a cluster.
    pub location: Option<Location>,
}

impl Entry {
    pub fn new(severity: Severity, namespace: impl Into<Text>, finding: Finding) -> Self {
        Self { severity, namespace: namespace.into(), finding, location: None }
    }
}

/// A place in a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub file: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// The line, or the part of a very long one that is near the place.
    pub excerpt: String,
    /// The bytes of `excerpt` to underline.
    pub marked: Range<usize>,
}

/// The text with control characters escaped, so that a name or a message from outside cannot
/// start a line of its own or steer a terminal.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}
