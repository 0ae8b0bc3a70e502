//! The policy in one namespace: the config file, then its overrides, then the namespace's label,
//! then the exceptions on single objects.

use k8s_openapi::jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::{Config, config::Override};
use crate::{
    model::{Exception, Key, Kind, Labels, Mode, Object},
    rules::{Action, Edit, Finding, Rule, View},
};

/// The API server gives every namespace this label. A file does not show it.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

pub struct Policy<'a> {
    pub config: &'a Config,
    pub mode: Mode,
    view: &'a View<'a>,
    /// Those that select the namespace, the last in the file first.
    overrides: Vec<&'a Override>,
    /// In UTC.
    today: Date,
}

impl<'a> Policy<'a> {
    pub fn new(config: &'a Config, view: &'a View<'a>, now: Timestamp) -> Self {
        let key = Key::new(Kind::Namespace, view.namespace);
        let namespace = view.get(&key).found().and_then(Object::namespace);
        let labels = namespace.map(|namespace| &namespace.labels);
        let overrides = overrides_for(config, view.namespace, labels);
        let from_label = match labels.and_then(|labels| labels.get(Mode::LABEL)) {
            Some(value) if config.allow_namespace_label => Mode::parse(value),
            _ => None,
        };
        let from_override = overrides.iter().find_map(|it| it.mode);
        Self {
            config,
            mode: from_label.or(from_override).unwrap_or(config.mode),
            view,
            overrides,
            today: TimeZone::UTC.to_datetime(now).date(),
        }
    }

    pub fn action(&self, rule: &Rule) -> Action {
        if self.mode == Mode::Off {
            return Action::Off;
        }
        let overridden = self.overrides.iter().find_map(|it| it.rules.get(rule));
        overridden
            .or(self.config.rules.get(rule))
            .unwrap_or(rule.default)
    }

    /// How `check` and `audit` report a finding that no exception covers. `None` if its rule is off.
    pub fn severity(&self, finding: &Finding) -> Option<Severity> {
        let action = self.action(finding.rule);
        if action == Action::Off {
            None
        } else if finding.rule.denies_under(action) && finding.certain && self.mode == Mode::Enforce
        {
            Some(Severity::Error)
        } else {
            Some(Severity::Warning)
        }
    }

    /// See [`Rule::repair`].
    pub fn repair(&self, finding: &Finding) -> Option<Edit> {
        finding
            .rule
            .repair(self.view, finding, &self.config.requests)
    }

    /// The exception that covers a finding today, and the object that has it.
    pub fn exception(&self, finding: &Finding) -> Option<(Key, &'a Exception)> {
        self.exceptions(finding)
            .find(|(_, exception)| exception.holds_on(self.today))
    }

    /// The exception that covered a finding before its last day passed.
    pub fn expired_exception(&self, finding: &Finding) -> Option<(Key, &'a Exception)> {
        self.exceptions(finding)
            .find(|(_, exception)| !exception.holds_on(self.today))
    }

    /// Tells the reader why a finding that was ignored is reported again.
    pub fn mention_expiry(&self, finding: &mut Finding) {
        if let Some((object, exception)) = self.expired_exception(finding)
            && let Some(last_day) = exception.last_day()
        {
            finding.problem += &format!(" (the exception on {object} ended on {last_day})");
        }
    }

    /// Those that list the rule, on the HPA, its target or another object in the finding.
    fn exceptions(&self, finding: &Finding) -> impl Iterator<Item = (Key, &'a Exception)> {
        let hpa = self.view.get(&finding.autoscaler).found();
        let keys = finding
            .involved()
            .chain(hpa.and_then(Object::target).cloned());
        keys.filter_map(|key| {
            let exception = self.view.get(&key).found()?.meta().exception.as_deref()?;
            let lists_rule = exception.rules.iter().any(|id| id == finding.rule.id);
            (lists_rule && self.config.allow_ignore_annotation).then_some((key, exception))
        })
    }
}

fn overrides_for<'a>(config: &'a Config, name: &str, labels: Option<&Labels>) -> Vec<&'a Override> {
    if config.overrides.is_empty() {
        return Vec::new();
    }
    let knows_labels = labels.is_some();
    let written = labels.into_iter().flat_map(|labels| labels.iter().cloned());
    let mut labels: Vec<_> = written.filter(|(key, _)| key != NAME_LABEL).collect();
    if !name.is_empty() {
        labels.push((NAME_LABEL.into(), name.into()));
    }
    let labels = Labels::from_iter(labels);
    let last_first = config.overrides.iter().rev();
    last_first
        .filter(|it| {
            let selector = &it.namespace_selector;
            // `NotIn` would match a namespace whose labels are only unknown.
            let is_by_name = selector
                .match_expressions
                .iter()
                .all(|it| it.key == NAME_LABEL && !name.is_empty());
            (knows_labels || is_by_name) && selector.matches(&labels)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        model::examples::Example,
        rules::{Inventory, Origin, fixed_range},
    };

    const CONFIG: &str = "
mode: warn
rules: {fixed-range: deny}
overrides:
  - {namespaceSelector: {matchLabels: {tier: prod}}, mode: enforce, rules: {fixed-range: warn}}
  - {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: lab}}, rules: {fixed-range: off}}
";

    fn policy_in(config: &str, name: &str, labels: Value) -> (Mode, Action) {
        let namespace = Example::new(Kind::Namespace, json!({}));
        let stored = Inventory::from_iter([namespace
            .metadata(json!({"name": name, "labels": labels}))
            .object()]);
        let view = View::new(Origin::Files, name, Kind::all().collect()).with(&stored);
        let config = Config::parse(config).unwrap();
        let policy = Policy::new(&config, &view, Timestamp::UNIX_EPOCH);
        (policy.mode, policy.action(&fixed_range::RULE))
    }

    #[test]
    fn the_label_wins_over_overrides_and_a_later_override_over_an_earlier() {
        let cases = [
            ("shop", json!({}), Mode::Warn, Action::Deny),
            (
                "shop",
                json!({"scaleguard/mode": "enforce"}),
                Mode::Enforce,
                Action::Deny,
            ),
            (
                "shop",
                json!({"scaleguard/mode": "enfroce"}),
                Mode::Warn,
                Action::Deny,
            ),
            ("shop", json!({"tier": "prod"}), Mode::Enforce, Action::Warn),
            (
                "shop",
                json!({"tier": "prod", "scaleguard/mode": "warn"}),
                Mode::Warn,
                Action::Warn,
            ),
            ("lab", json!({"tier": "prod"}), Mode::Enforce, Action::Off),
        ];
        for (name, labels, mode, action) in cases {
            assert_eq!(
                policy_in(CONFIG, name, labels.clone()),
                (mode, action),
                "{name} {labels}"
            );
        }
    }

    #[test]
    fn overrides_still_apply_where_the_label_is_forbidden() {
        let config = format!("{CONFIG}allowNamespaceLabel: false");
        let labels = json!({"tier": "prod", "scaleguard/mode": "off"});
        assert_eq!(
            policy_in(&config, "shop", labels),
            (Mode::Enforce, Action::Warn)
        );
    }
}
