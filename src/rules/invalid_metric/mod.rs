mod described_object;
mod selector;

use serde_json::json;

use super::{
    Action, Autoscaler, Check, Detail, EVERYWHERE, Finding, Origin, Place, Rule,
    forecast::{self, Change},
};
use crate::model::{AdapterMetric, AdapterSource, Metric, MetricValue, MetricsApi, Quantity};

pub static RULE: Rule = Rule {
    id: "invalid-metric",
    default: Action::Deny,
    extra_actions: &[],
    summary: "The API server accepts a metric that the controller cannot read, or reads differently.",
    explanation: "\
These fail at every sync:

- An Object metric whose `target.type` does not match the field that is set.
- A metric `selector` with a key, value or operator that a label selector does not allow.
- A `describedObject` in an API group that does not have its kind, such as `networking/v1` Ingress.

These are warnings, because the controller reads something other than what is written:

- An External metric whose `target.type` does not match the field that is set. The field decides, so
  with `type: AverageValue` and `value` nothing is divided by the number of pods.
- An External metric with capital letters in its name. The controller asks for it in lower case.

A Resource metric also uses the field that is set. That is almost always what was meant, so it is not
reported.",
    checks: &[Check::Hpa(EVERYWHERE, check)],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    for (at, metric) in autoscaler.hpa.metrics.iter().enumerate() {
        let Some(metric) = metric.adapter() else {
            continue;
        };
        let check = MetricCheck {
            autoscaler,
            at,
            metric,
        };
        let faults = [
            ("selector", check.selector()),
            ("describedObject", check.described_object()),
            ("target", check.target()),
            ("name", check.name()),
        ];
        for (field, finding) in faults {
            let detail = Detail::MetricField {
                metric: metric.name.clone(),
                field,
            };
            findings.extend(finding.map(|finding| finding.at(Place::Metric(at)).detail(detail)));
        }
    }
}

/// Whether the fault can make the metric fail. A target that is read differently does not.
pub(super) fn stops_metric(finding: &Finding) -> bool {
    finding.certain
        || !matches!(
            &finding.detail,
            Detail::MetricField {
                field: "target",
                ..
            }
        )
}

struct MetricCheck<'a> {
    autoscaler: &'a Autoscaler<'a>,
    at: usize,
    metric: &'a AdapterMetric,
}

impl MetricCheck<'_> {
    fn finding(&self, fault: String, fix: String) -> Finding {
        let hpa = self.autoscaler.hpa;
        let problem = format!("the {} of {} {fault}", hpa.metrics[self.at], hpa);
        self.autoscaler.finding(&RULE, problem, fix)
    }

    /// In a file, a tool such as Flux may still replace `${NAME}` with a valid value.
    fn is_placeholder(&self, text: &str) -> bool {
        self.autoscaler.view.origin == Origin::Files
            && ["${", "$(", "{{"].iter().any(|start| text.contains(start))
    }

    fn selector(&self) -> Option<Finding> {
        let (fault, fix) =
            selector::fault(&self.metric.selector, |text| self.is_placeholder(text))?;
        let finding = self.finding(
            format!("can never be read: its selector {fault}"),
            fix.into(),
        );
        Some(finding.manual("the adapter decides which labels the metric has"))
    }

    fn described_object(&self) -> Option<Finding> {
        let AdapterSource::Object(object) = &self.metric.source else {
            return None;
        };
        if self.is_placeholder(&object.api_version) || self.is_placeholder(&object.kind) {
            return None;
        }
        let fault = format!("describes {object}, which the controller cannot find");
        Some(match described_object::fault(object)? {
            described_object::BadReference::Misspelt { api_version, kind } => {
                let fix = format!("set describedObject to apiVersion {api_version}, kind {kind}");
                let right = json!({"apiVersion": api_version, "kind": kind, "name": object.name});
                self.finding(fault, fix)
                    .command(
                        self.autoscaler
                            .patch_metric(self.at, "describedObject", right),
                    )
                    .note(forecast::effect(self.autoscaler, &Change::default()))
            }
            described_object::BadReference::Unknown { certain } => self
                .finding(
                    fault,
                    "set describedObject.apiVersion to the kind's full API group and version"
                        .into(),
                )
                .manual("the kind is not a built-in one")
                .certain_if(certain),
        })
    }

    fn target(&self) -> Option<Finding> {
        let AdapterMetric {
            source,
            target_type,
            value,
            average_value,
            ..
        } = self.metric;
        // Without a type or an amount, the version has no `target` or the API server rejects it.
        let amount = average_value.or(*value)?;
        if target_type.is_empty() {
            return None;
        }
        let field = if average_value.is_some() {
            "averageValue"
        } else {
            "value"
        };
        let mismatch = format!("has target type {target_type} with the field {field}");
        match (source, self.metric.target(), target_type.as_str()) {
            (AdapterSource::Object(_), None, _)
                if average_value.is_some() || target_type == "AverageValue" =>
            {
                Some(self.use_average_value(format!("can never be read: it {mismatch}"), amount))
            }
            (AdapterSource::Object(_), None, _) => {
                let finding = self.finding(
                    format!("can never be read: it {mismatch}"),
                    "set target.type to Value".into(),
                );
                let target = json!({"type": "Value", "value": amount.to_string()});
                let finding =
                    finding.command(self.autoscaler.patch_metric(self.at, "target", target));
                Some(finding.note(forecast::effect(self.autoscaler, &Change::default())))
            }
            (
                AdapterSource::External,
                Some(MetricValue::Value(_)),
                "AverageValue" | "Utilization",
            ) => {
                let fault = format!(
                    "{mismatch}, so the controller does not divide it by the number of pods"
                );
                Some(self.use_average_value(fault, amount).certain_if(false))
            }
            (
                AdapterSource::External,
                Some(MetricValue::AverageValue(_)),
                "Value" | "Utilization",
            ) => {
                let fault =
                    format!("{mismatch}, so the controller divides it by the number of pods");
                Some(self.use_average_value(fault, amount).certain_if(false))
            }
            _ => None,
        }
    }

    fn use_average_value(&self, fault: String, amount: Quantity) -> Finding {
        let corrected = AdapterMetric {
            target_type: "AverageValue".into(),
            value: None,
            average_value: Some(amount),
            ..self.metric.clone()
        };
        let change = Change {
            metric: Some((self.at, Metric::Adapter(corrected.into()))),
            ..Change::default()
        };
        let target = json!({"type": "AverageValue", "averageValue": amount.to_string()});
        self.finding(
            fault,
            format!("write the target as type AverageValue with averageValue {amount}"),
        )
        .command(self.autoscaler.patch_metric(self.at, "target", target))
        .note(forecast::effect(self.autoscaler, &change))
    }

    fn name(&self) -> Option<Finding> {
        let (autoscaler, name) = (self.autoscaler, &self.metric.name);
        let lower_case = name.to_lowercase();
        // KEDA's adapter ignores the case.
        if self.metric.source != AdapterSource::External
            || lower_case == name
            || autoscaler.hpa.is_made_by_keda()
            || self.is_placeholder(name)
        {
            return None;
        }
        let listed = autoscaler.view.served_metrics.get(&MetricsApi::External);
        if autoscaler.reads_metric(self.at)
            || listed.is_some_and(|names| names.contains(&lower_case))
        {
            return None;
        }
        let fault =
            format!("has capital letters, and the controller asks the adapter for {lower_case}");
        let fix = format!("have the adapter serve the metric as {lower_case}, and use that name");
        Some(
            self.finding(fault, fix)
                .certain_if(false)
                .manual("the change is in the adapter's configuration"),
        )
    }
}
