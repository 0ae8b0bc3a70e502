//! The answer to a review, in words and as an AdmissionReview.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use json_patch::Patch;
use serde::Serialize;

use super::decision::{JudgedFinding, Judgement};
use crate::{
    model::{Amounts, Key, Object},
    policy::Verdict,
    report::printable,
    rules::Finding,
};

/// Past 4,096 characters in all, the API server shortens every warning.
const MAX_WARNINGS: usize = 8;
const MAX_LINE: usize = 500;
const MAX_FINDINGS: usize = 20;

#[derive(Default)]
pub struct Answer {
    warnings: Vec<String>,
    refusal: Option<String>,
    patch: Option<Patch>,
    /// For the API server's audit log. Each value is a list with commas.
    annotations: BTreeMap<&'static str, String>,
}

/// What happened to a review, as the metrics name it.
#[derive(Clone, Copy)]
pub enum ReviewOutcome {
    Admitted,
    Warned,
    Repaired,
    Refused,
    Forwarded,
    /// It was not judged: its object cannot be read or is not known, or scaleguard has a bug.
    Unreadable,
}

impl ReviewOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Warned => "warned",
            Self::Repaired => "repaired",
            Self::Refused => "refused",
            Self::Forwarded => "forwarded",
            Self::Unreadable => "unreadable",
        }
    }
}

/// What happened to a finding, as the metrics and the audit annotations name it.
#[derive(Clone, Copy)]
pub enum FindingOutcome {
    Ignored,
    Warned,
    WouldRefuse,
    Unconfirmed,
    Refused,
    Repaired,
}

impl FindingOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ignored => "ignored",
            Self::Warned => "warned",
            Self::WouldRefuse => "would-refuse",
            Self::Unconfirmed => "unconfirmed",
            Self::Refused => "refused",
            Self::Repaired => "repaired",
        }
    }
}

impl From<Verdict> for FindingOutcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Ignored => Self::Ignored,
            Verdict::Warn | Verdict::Allow(_) => Self::Warned,
            Verdict::WouldRefuse => Self::WouldRefuse,
            Verdict::Unconfirmed => Self::Unconfirmed,
            Verdict::Refuse => Self::Refused,
        }
    }
}

/// Text that is safe to print on one line.
fn line(text: &str) -> String {
    if text.len() <= MAX_LINE {
        return printable(text);
    }
    printable(&text[..text.floor_char_boundary(MAX_LINE - 3)]) + "..."
}

/// A finding as one line, with the fix first.
pub fn warning(finding: &Finding) -> String {
    line(&format!(
        "scaleguard {}: {}; {}",
        finding.rule.id, finding.fix, finding.problem
    ))
}

/// What to change in the source, and what the repair did.
fn describe_repair(finding: &Finding, object: &Object, requests: &Amounts) -> String {
    let action = &finding.fix.action;
    let resource = finding.place.missing_resource();
    match (
        resource.and_then(|resource| requests.get(resource)),
        object.hpa(),
    ) {
        (Some(amount), _) => {
            format!("{action} in the source; the configured request of {amount} was filled in")
        }
        (_, Some(hpa)) => {
            format!(
                "{action} in the source; {} named {}, which was repaired",
                hpa, hpa.reference
            )
        }
        _ => format!(
            "{action}; the count was kept, because otherwise {}",
            finding.problem
        ),
    }
}

/// Lists every fault with its fix.
fn refusal(object: &Key, findings: &[&Finding], may_ignore: bool) -> String {
    let mut lines = vec![format!("scaleguard refused {}:", line(&object.to_string()))];
    for finding in findings.iter().take(MAX_FINDINGS) {
        lines.push(format!("{}: {}.", finding.rule.id, line(&finding.problem)));
        // Each clause has its own limit, so that a long one cannot push out a warning after it.
        let clauses: Vec<_> = finding.fix.clauses().map(line).collect();
        lines.push(format!("  Fix: {}.", clauses.join("; ")));
        // This write is refused, so the user must change its file. A kubectl command can help
        // only where the fault is in another object.
        let paste = if finding.subject == *object {
            finding.fix.paste_for_files()
        } else {
            finding.fix.paste_for_cluster()
        };
        for pasted in paste.unwrap_or_default().lines() {
            lines.push(format!("    {}", printable(pasted)));
        }
    }
    if findings.len() > MAX_FINDINGS {
        lines.push(format!("({} more faults)", findings.len() - MAX_FINDINGS));
    }
    if may_ignore {
        let rules = Finding::rule_ids(findings);
        lines.push(format!(
            "To exempt it, annotate the HPA or its target with scaleguard/ignore: {rules}"
        ));
    }
    lines.join("\n")
}

impl Answer {
    /// `may_ignore` says that the config allows the `scaleguard/ignore` annotation.
    pub fn of_verdicts(judgement: &Judgement, may_ignore: bool) -> Self {
        let mut answer = Self::default();
        let refused = judgement.with_verdict(Verdict::Refuse);
        if let Some(failure) = &judgement.failure
            && refused.is_empty()
        {
            answer.warn(&format!("scaleguard unconfirmed: run scaleguard audit; this write was admitted without a full check, because a read failed: {failure}"));
        }
        for limit in &judgement.not_judged {
            answer.warn(&format!("scaleguard unchecked: run scaleguard audit; this write was not fully judged, because {limit}"));
        }
        for JudgedFinding {
            finding, verdict, ..
        } in &judgement.findings
        {
            answer.annotate(FindingOutcome::from(*verdict).name(), finding.rule.id);
            if let Verdict::Allow(allowance) = verdict
                && refused.is_empty()
            {
                answer.annotate("allowance", allowance.id);
            }
            if *verdict != Verdict::Refuse {
                answer.warn(&warning(finding));
            }
        }
        if refused.is_empty() {
            for finding in &judgement.ignored {
                answer.annotate(FindingOutcome::Ignored.name(), finding.rule.id);
            }
        }
        answer.limit_warnings();
        if !refused.is_empty() {
            answer.refusal = Some(refusal(&judgement.object.key(), &refused, may_ignore));
        }
        answer
    }

    /// `requests` are the configured amounts.
    pub fn of_repairs(
        patch: Patch,
        findings: &[&Finding],
        object: &Object,
        requests: &Amounts,
    ) -> Self {
        let mut answer = Self {
            patch: Some(patch),
            ..Self::default()
        };
        for finding in findings {
            let text = describe_repair(finding, object, requests);
            answer.warn(&format!("scaleguard {}: {text}", finding.rule.id));
            answer.annotate(FindingOutcome::Repaired.name(), finding.rule.id);
        }
        answer.limit_warnings();
        answer
    }

    pub fn of_warnings(warnings: impl IntoIterator<Item = String>) -> Self {
        let mut answer = Self::default();
        for warning in warnings {
            answer.warn(&warning);
        }
        answer.limit_warnings();
        answer
    }

    /// Admits a write that could not be judged at all.
    pub fn unchecked(cause: &str) -> Self {
        Self::of_warnings([format!(
            "scaleguard unchecked: this write is admitted as it is, because {cause}"
        )])
    }

    pub fn is_refusal(&self) -> bool {
        self.refusal.is_some()
    }

    pub fn outcome(&self) -> ReviewOutcome {
        if self.is_refusal() {
            ReviewOutcome::Refused
        } else if self.patch.is_some() {
            ReviewOutcome::Repaired
        } else if self.warnings.is_empty() {
            ReviewOutcome::Admitted
        } else {
            ReviewOutcome::Warned
        }
    }

    fn warn(&mut self, text: &str) {
        let text = line(text);
        if !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }

    fn limit_warnings(&mut self) {
        if self.warnings.len() > MAX_WARNINGS {
            let more = self.warnings.split_off(MAX_WARNINGS - 1).len();
            self.warnings.push(format!(
                "scaleguard has {more} more warnings: run scaleguard audit to see them"
            ));
        }
    }

    fn annotate(&mut self, key: &'static str, value: &str) {
        let values = self.annotations.entry(key).or_default();
        if values.is_empty() {
            values.push_str(value);
        } else if !values.split(',').any(|listed| listed == value) {
            *values += &format!(",{value}");
        }
    }

    /// The one place that builds a response, so that each carries its request's uid.
    pub fn to_review(&self, uid: &str) -> Vec<u8> {
        let patch = self
            .patch
            .as_ref()
            .map(|patch| STANDARD.encode(patch.to_string()));
        let response = Response {
            uid,
            allowed: self.refusal.is_none(),
            // Not Invalid or Conflict, to which `kubectl apply --force` and Flux respond by deleting the object.
            status: self.refusal.as_deref().map(|message| Status {
                code: 403,
                reason: "Forbidden",
                message,
            }),
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch,
            warnings: &self.warnings,
            audit_annotations: &self.annotations,
        };
        let review = Envelope {
            api_version: "admission.k8s.io/v1",
            kind: "AdmissionReview",
            response,
        };
        let mut json = Vec::with_capacity(256);
        serde_json::to_writer(&mut json, &review).expect("these types always serialize");
        json
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: &'a BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Status<'a> {
    code: u16,
    reason: &'a str,
    message: &'a str,
}
