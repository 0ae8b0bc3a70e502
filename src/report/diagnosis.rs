//! What `audit` finds out about one HPA.

use std::sync::Arc;

use k8s_openapi::jiff::civil::Date;

use super::Entry;
use crate::{
    model::{Hpa, Key, ReleaseId},
    policy::Severity,
    rules::{Finding, controller_condition::is_cause_of_failure},
};

pub struct Diagnosis {
    pub hpa: Arc<Hpa>,
    pub state: State,
    /// The target's count. The HPA's status has 0 for a target that the controller cannot find.
    pub replicas: i32,
    /// The release that the HPA belongs to, or else the one that its target belongs to.
    pub release: Option<Box<ReleaseId>>,
    /// The root cause comes first.
    pub entries: Vec<Entry>,
    pub ignored: Vec<Ignored>,
}

/// A finding that an exception covers.
pub struct Ignored {
    pub finding: Finding,
    /// The object that has the annotation.
    pub annotated: Key,
    /// The exception's last day.
    pub until: Option<Date>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Healthy,
    /// It scales, and has findings.
    Warning,
    Failing,
    /// Its target is at zero replicas, or it is paused.
    Disabled,
    /// The controller has not reported on it.
    Unknown,
}

impl State {
    pub const WORST_FIRST: [Self; 5] = [
        Self::Failing,
        Self::Warning,
        Self::Disabled,
        Self::Unknown,
        Self::Healthy,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Warning => "warning",
            Self::Failing => "failing",
            Self::Disabled => "disabled",
            Self::Unknown => "unknown",
        }
    }
}

impl Diagnosis {
    pub fn new(
        hpa: Arc<Hpa>,
        replicas: Option<i32>,
        entries: Vec<Entry>,
        ignored: Vec<Ignored>,
    ) -> Self {
        let status = &hpa.status;
        let state = if status.is_failing() || entries.iter().any(is_error) {
            State::Failing
        } else if status.is_disabled() {
            State::Disabled
        } else if !status.active && !status.scaled_to_zero {
            State::Unknown
        } else if entries.is_empty() {
            State::Healthy
        } else {
            State::Warning
        };
        Self {
            replicas: replicas.unwrap_or(status.replicas),
            release: hpa.meta.release.clone(),
            hpa,
            state,
            entries,
            ignored,
        }
    }

    /// The findings that explain the controller's failure. Advice is not among them.
    pub fn causes(&self) -> impl Iterator<Item = &Finding> {
        let findings = self.entries.iter().map(|entry| &entry.finding);
        findings.filter(|finding| is_cause_of_failure(&self.hpa, finding))
    }

    /// Whether it is failing for a reason that is not ignored or off.
    pub fn fails_audit(&self) -> bool {
        self.state == State::Failing && self.cause_of_state().is_some()
    }

    pub(super) fn cause_of_state(&self) -> Option<&Finding> {
        let first = self.entries.first()?;
        if self.state == State::Warning || is_error(first) {
            return Some(&first.finding);
        }
        self.causes().next()
    }
}

fn is_error(entry: &Entry) -> bool {
    entry.severity == Severity::Error
}
