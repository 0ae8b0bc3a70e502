//! Output formats, one to a file.

pub mod json;
pub mod manual;

use crate::{model::Text, policy::Severity, rules::Finding};

/// A finding, ready to be printed.
#[derive(Clone, Debug)]
pub struct Entry {
    pub severity: Severity,
    pub namespace: Text,
    pub finding: Finding,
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
