use super::{Action, Rule};

pub static RULE: Rule = Rule {
    id: "invalid-hpa",
    default: Action::Deny,
    extra_actions: &[],
    summary: "The API server would reject the HPA.",
    explanation: "Only `check` reports it.",
    check: |_, _| {},
};
