//! `--baseline`: the errors of an earlier JSON report, which do not fail the check.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::input::InputFile;
use crate::{
    policy::Severity,
    report::{Entry, Occurrence},
};

#[derive(Default)]
pub struct Baseline {
    /// For each error, the files that it was in. Lines do not count.
    errors: HashMap<BaselineKey, Vec<String>>,
}

#[derive(PartialEq, Eq, Hash)]
struct BaselineKey {
    rule: String,
    occurrence: Occurrence,
}

#[derive(Deserialize)]
struct EarlierReport {
    findings: Vec<EarlierFinding>,
}

#[derive(Deserialize)]
struct EarlierFinding {
    rule: String,
    severity: String,
    namespace: String,
    message: String,
    #[serde(default)]
    file: String,
    #[serde(default)]
    renders: Vec<Occurrence>,
}

impl Baseline {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || -> Result<EarlierReport> {
            let text = InputFile::read(path.into(), String::new())?.text;
            serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .context("it is not a report of scaleguard check --format json")
        };
        let report = read().with_context(|| format!("baseline {}", path.display()))?;
        let mut baseline = Self::default();
        for mut finding in report
            .findings
            .into_iter()
            .filter(|it| it.severity == "error")
        {
            if finding.renders.is_empty() {
                let (namespace, message) = (finding.namespace, finding.message);
                finding.renders.push(Occurrence {
                    name: String::new(),
                    namespace,
                    message,
                });
            }
            for occurrence in finding.renders {
                let key = BaselineKey {
                    rule: finding.rule.clone(),
                    occurrence,
                };
                baseline
                    .errors
                    .entry(key)
                    .or_default()
                    .push(finding.file.clone());
            }
        }
        Ok(baseline)
    }

    /// Removes the errors that the baseline has. Each one there accepts one error here: in the same
    /// file if there is one, and otherwise one that has moved to another file.
    pub fn remove_known(mut self, entries: &mut Vec<Entry>) {
        for may_have_moved in [false, true] {
            entries.retain(|entry| {
                entry.severity != Severity::Error || !self.take(entry, may_have_moved)
            });
        }
    }

    fn take(&mut self, entry: &Entry, may_have_moved: bool) -> bool {
        let occurrence = entry
            .renders
            .first()
            .cloned()
            .unwrap_or_else(|| entry.occurrence(""));
        let key = BaselineKey {
            rule: entry.finding.rule.id.into(),
            occurrence,
        };
        let Some(files) = self.errors.get_mut(&key) else {
            return false;
        };
        let file = entry.location.as_ref().map(|at| &at.file);
        let found = files
            .iter()
            .position(|earlier| may_have_moved || Some(earlier) == file);
        if let Some(at) = found {
            files.swap_remove(at);
        }
        found.is_some()
    }
}
