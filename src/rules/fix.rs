//! What to do about a finding.

use std::fmt;

use super::Edit;

#[derive(Clone, Debug, Default)]
pub struct Fix {
    /// What to do, as an imperative clause.
    pub action: String,
    /// Clauses on what the action is based on, and on what follows from it.
    pub notes: Vec<String>,
    /// The exact change, where the rule knows it. The webhook's repairs and `check --fix` make it.
    pub edit: Option<Edit>,
    /// To add to a manifest.
    pub yaml: Option<String>,
    /// A command that changes nothing, and shows more about the cause.
    pub inspect: Option<String>,
    /// The command that makes the fix, where that is not the edit.
    pub(super) command: Option<String>,
    /// Why a person must decide. With a reason, no command is offered.
    pub(super) manual: Option<String>,
}

impl Fix {
    /// The action, then the notes.
    pub fn clauses(&self) -> impl Iterator<Item = &str> {
        [&self.action]
            .into_iter()
            .chain(&self.notes)
            .map(String::as_str)
    }

    /// One shell command that makes the fix safely, or why a person must decide.
    pub fn command(&self) -> Result<String, &str> {
        match (&self.manual, &self.command, &self.edit) {
            (Some(reason), _, _) => Err(reason),
            (None, Some(command), _) => Ok(command.clone()),
            (None, None, Some(edit)) => Ok(edit.kubectl_patch()),
            (None, None, None) => Err("the right change depends on what was intended"),
        }
    }

    /// Adds flags such as `--context` to each command, so that it acts on the right cluster.
    pub fn add_kubectl_flags(&mut self, flags: &str) {
        let add = |command: String| command.replacen("kubectl", &format!("kubectl {flags}"), 1);
        self.command = self.command().ok().map(add);
        self.inspect = self.inspect.take().map(add);
    }

    /// The one thing to show to someone who works on a cluster. YAML comes before a command,
    /// because the next apply of the manifest would undo a patch.
    pub fn paste_for_cluster(&self) -> Option<String> {
        self.yaml
            .clone()
            .or(self.command().ok())
            .or(self.inspect.clone())
    }

    /// What to show to someone who works on files, which a kubectl command would not change.
    pub fn paste_for_files(&self) -> Option<String> {
        self.yaml.clone()
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.clauses()).join("; "))
    }
}
