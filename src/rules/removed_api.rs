use super::{Action, Rule};

pub static RULE: Rule = Rule {
    id: "removed-api",
    default: Action::Deny,
    extra_actions: &[],
    summary: "An HPA or a workload is written in an API version that is no longer served.",
    explanation: "Only `check` reports it.",
    check: |_, _| {},
};
