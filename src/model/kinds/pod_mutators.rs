//! The admission webhooks and policies that can change a pod when it is created.

use serde::{Deserialize, de::IgnoredAny};

use crate::model::{List, Meta, RawObject, Selector, Text};

/// scaleguard's own webhook for pods. It changes only the containers that another one has injected.
const OWN_WEBHOOK: &str = "repair-pods.scaleguard.svc";

#[derive(Clone, Debug, PartialEq)]
pub struct MutatingWebhookConfiguration {
    pub meta: Meta,
    /// One for each of its webhooks that is called for new pods, except scaleguard's own.
    pub pod_scopes: List<AdmissionScope>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MutatingAdmissionPolicy {
    pub meta: Meta,
    /// Empty unless it applies to new pods. Its bindings can only narrow this, and are not read.
    pub pod_scopes: List<AdmissionScope>,
}

/// The objects that a webhook or a policy applies to, apart from its match conditions.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionScope {
    /// Empty for a policy.
    name: Text,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    #[serde(alias = "resourceRules")]
    rules: List<AdmissionRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AdmissionRule {
    api_groups: List<Text>,
    operations: List<Text>,
    resources: List<Text>,
}

impl AdmissionScope {
    fn covers_new_pods(&self) -> bool {
        let has = |list: &List<Text>, names: &[&str]| {
            list.iter().any(|name| names.contains(&name.as_str()))
        };
        self.rules.iter().any(|rule| {
            has(&rule.api_groups, &["", "*"])
                && has(&rule.operations, &["CREATE", "*"])
                && has(&rule.resources, &["pods", "pods/*", "*", "*/*"])
        })
    }
}

impl From<RawObject<IgnoredAny>> for MutatingWebhookConfiguration {
    fn from(configuration: RawObject<IgnoredAny>) -> Self {
        let webhooks = configuration.webhooks.into_iter();
        Self {
            meta: configuration.metadata.to_meta(),
            pod_scopes: webhooks
                .filter(|webhook| webhook.covers_new_pods() && webhook.name != OWN_WEBHOOK)
                .collect(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PolicySpec {
    match_constraints: Option<AdmissionScope>,
}

impl From<RawObject<PolicySpec>> for MutatingAdmissionPolicy {
    fn from(policy: RawObject<PolicySpec>) -> Self {
        let constraints = policy.spec.match_constraints.into_iter();
        Self {
            meta: policy.metadata.to_meta(),
            pod_scopes: constraints
                .filter(AdmissionScope::covers_new_pods)
                .collect(),
        }
    }
}
