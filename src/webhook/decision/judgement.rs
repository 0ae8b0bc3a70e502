//! What a review concludes.

use crate::{
    cluster::Failure,
    model::{Hpa, Object},
    policy::Verdict,
    rules::{Edit, Finding},
};

/// Until `plan` asks for no more reads, the verdicts are provisional. For example, a template
/// without requests is refused in the first round, and a probe can then remove that finding.
pub struct Judgement {
    /// The written object. A pod has its injected containers marked and, in a dry run, the
    /// defaults of that run's LimitRanges.
    pub object: Object,
    pub findings: Vec<JudgedFinding>,
    /// The findings that an exception covers. They are not among `findings`.
    pub ignored: Vec<Finding>,
    /// The failed read that leaves the verdicts unconfirmed.
    pub failure: Option<Failure>,
    /// The limits that kept a part of the write from being judged.
    pub not_judged: Vec<String>,
}

pub struct JudgedFinding {
    pub finding: Finding,
    pub verdict: Verdict,
    pub hpa: Hpa,
    /// The patch that the mutating webhook makes.
    pub repair: Option<Edit>,
}

impl Judgement {
    pub fn refusals_when_enforcing(&self) -> impl Iterator<Item = &Finding> {
        let refused = self
            .findings
            .iter()
            .filter(|judged| judged.verdict.refuses_when_enforcing());
        refused.map(|judged| &judged.finding)
    }

    pub fn with_verdict(&self, verdict: Verdict) -> Vec<&Finding> {
        let matching = self
            .findings
            .iter()
            .filter(|judged| judged.verdict == verdict);
        matching.map(|judged| &judged.finding).collect()
    }

    pub fn refuses(&self, finding: &Finding) -> bool {
        self.refusals_when_enforcing()
            .any(|refused| refused.same_fault(finding))
    }
}
