//! Walks a spec, compares it with its schema, and collects the errors.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::schema::{Field, SOURCES, Shape};
use crate::model::{Key, Kind, Quantity, Text, nearest};

/// How many certain errors one object gets, and how many others. The last one says if there are more.
const MAX_ERRORS: usize = 20;
const MORE_ERRORS: &str = " (it has more such faults than are listed)";
const V2_BETA1_FIELDS: [&str; 4] = [
    "targetAverageUtilization",
    "targetAverageValue",
    "targetValue",
    "metricName",
];

#[derive(Clone, Debug, PartialEq)]
pub struct FieldError {
    /// Keys and list positions, from the object's root.
    pub path: Vec<Text>,
    pub problem: String,
    pub fix: String,
    /// False if it depends on the client, or on the version of Kubernetes or KEDA.
    pub certain: bool,
}

pub struct Validator<'a> {
    /// The HPA or the ScaledObject.
    pub key: Key,
    /// What a certain error leads to. The object's name follows it.
    pub outcome: &'static str,
    api_version: &'a str,
    /// The field that is being validated.
    path: Vec<Text>,
    pub errors: Vec<FieldError>,
}

impl<'a> Validator<'a> {
    pub fn new(key: Key, api_version: &'a str) -> Self {
        Self {
            key,
            outcome: "the API server rejects",
            api_version,
            path: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// Validates a field of the current one.
    pub fn within(&mut self, field: impl Into<Text>, validate: impl FnOnce(&mut Self)) {
        self.path.push(field.into());
        validate(self);
        self.path.pop();
    }

    /// The same, several fields down.
    pub fn at(&mut self, fields: &[&str], validate: impl FnOnce(&mut Self)) {
        match fields {
            [] => validate(self),
            [first, rest @ ..] => self.within(*first, |inner| inner.at(rest, validate)),
        }
    }

    /// Adds a certain error. `predicate` follows the field's name, as "is missing" does.
    pub fn reject(&mut self, predicate: impl AsRef<str>, fix: impl Into<String>) {
        let problem = format!(
            "{} {}: {} {}",
            self.outcome,
            self.key,
            self.field(),
            predicate.as_ref()
        );
        self.report(problem, fix.into(), true);
    }

    /// Adds an error that is not certain.
    pub fn warn(&mut self, problem: String, fix: impl Into<String>) {
        self.report(problem, fix.into(), false);
    }

    fn report(&mut self, problem: String, fix: String, certain: bool) {
        let mut alike = self.errors.iter_mut().filter(|it| it.certain == certain);
        if let Some(last) = alike.nth(MAX_ERRORS - 1) {
            if !last.problem.ends_with(MORE_ERRORS) {
                last.problem += MORE_ERRORS;
            }
            return;
        }
        self.errors.push(FieldError {
            path: self.path.clone(),
            problem,
            fix,
            certain,
        });
    }

    /// The path as Kubernetes prints it: `spec.metrics[0].type`.
    pub fn field(&self) -> String {
        let step = |step: &Text| {
            if step.parse::<usize>().is_ok() {
                format!("[{step}]")
            } else {
                format!(".{step}")
            }
        };
        self.path
            .iter()
            .map(step)
            .collect::<String>()
            .trim_start_matches('.')
            .into()
    }

    pub fn shape(&mut self, value: &Value, shape: &Shape) {
        let amount = || Quantity::deserialize(value).ok();
        let wanted = match (shape, value) {
            (Shape::Anything, _) | (Shape::Word, Value::String(_)) => return,
            (Shape::Name, Value::String(name)) if !name.is_empty() => return,
            (Shape::Word | Shape::Name, _) => "a name".into(),
            (Shape::OneOf(words), Value::String(word)) if words.contains(&word.as_str()) => return,
            (Shape::OneOf(words), _) => format!("one of {}", words.join(", ")),
            (&Shape::Count(min, max), _) => match value.as_i64() {
                Some(count) if (min.into()..=max.into()).contains(&count) => return,
                _ if value.is_string() => "a whole number, with no quotes or unit".into(),
                _ if max == i32::MAX => format!("a whole number of at least {min}"),
                _ => format!("a whole number from {min} to {max}"),
            },
            (Shape::Amount, _) if amount() >= Some(Quantity::ZERO) => return,
            (Shape::PositiveAmount, _) if amount() > Some(Quantity::ZERO) => return,
            (Shape::Amount | Shape::PositiveAmount, _) => {
                "a positive quantity such as 100m or 64Mi".into()
            }
            (Shape::List(shape), Value::Array(items)) => return self.items(items, shape),
            (Shape::List(_), _) => "a list".into(),
            (Shape::Fields(fields), Value::Object(_) | Value::Null) => {
                return self.fields(value, fields);
            }
            (Shape::Strings, Value::Object(map)) => return self.strings(map),
            (Shape::Fields(_) | Shape::Strings, _) => "a map".into(),
        };
        self.reject(
            format!("is {:.40}", value.to_string()),
            format!("make it {wanted}"),
        );
    }

    fn strings(&mut self, map: &Map<String, Value>) {
        for (key, value) in map {
            self.within(key, |it| match value {
                Value::String(_) | Value::Null => {}
                Value::Number(_) | Value::Bool(_) => it.reject(
                    format!("is {value}, with no quotes"),
                    // kustomize removes the quotes around a variable before Flux fills it in.
                    "put it in quotes; around a Flux variable, write ${quote} and set that variable to \"",
                ),
                _ => it.reject("is a list or a map", "make it one string"),
            });
        }
    }

    fn items(&mut self, items: &[Value], shape: &Shape) {
        let is_metrics = self.path.last().is_some_and(|list| list == "metrics");
        if items.is_empty() && !is_metrics {
            self.reject("is empty", "add an entry, or remove the field");
        }
        for (at, item) in items.iter().enumerate() {
            self.within(at.to_string(), |validator| {
                if is_metrics {
                    validator.metric(item, shape)
                } else {
                    validator.shape(item, shape)
                }
            });
        }
    }

    fn fields(&mut self, map: &Value, fields: &[Field]) {
        for field in fields {
            self.within(field.name, |validator| match &map[field.name] {
                Value::Null if field.required => {
                    validator.reject("is missing", format!("add {}", field.name))
                }
                Value::Null => {}
                value => validator.shape(value, &field.shape),
            });
        }
        for key in map.as_object().into_iter().flat_map(|map| map.keys()) {
            if fields.iter().all(|field| field.name != key) {
                self.unknown_field(key, fields);
            }
        }
    }

    fn unknown_field(&mut self, key: &str, known: &[Field]) {
        let is_hpa = self.key.kind == Kind::Hpa;
        let fix = match (key, nearest(key, known.iter().map(|field| field.name))) {
            (_, Some(near)) => format!("rename it to {near}"),
            ("behavior", _) if !is_hpa => {
                "move it to spec.advanced.horizontalPodAutoscalerConfig".into()
            }
            ("metrics" | "behavior", _) if is_hpa && self.path.len() == 1 => {
                "use autoscaling/v2".into()
            }
            ("targetCPUUtilizationPercentage", _) if is_hpa => {
                "write it as a Resource metric, or use autoscaling/v1".into()
            }
            _ => "remove it, or move it to where it belongs".into(),
        };
        self.within(key, |validator| {
            let (version, field) = (validator.api_version, validator.field());
            let problem = format!(
                "{version} has no {field}, so {} is rejected or loses that field",
                validator.key
            );
            validator.warn(problem, fix);
        });
    }

    fn metric(&mut self, metric: &Value, shape: &Shape) {
        let Some((_, source)) = SOURCES.iter().find(|(kind, _)| metric["type"] == *kind) else {
            return self.shape(metric, shape);
        };
        if let Some(old) = V2_BETA1_FIELDS
            .iter()
            .find(|old| !metric[source][**old].is_null())
            && metric[source]["target"]["type"].is_null()
        {
            let reject = |it: &mut Self| {
                it.reject(
                    "is a field of autoscaling/v2beta1",
                    "convert the metric, as --fix does",
                )
            };
            return self.within(*source, |validator| validator.within(*old, reject));
        }
        let before = self.errors.len();
        self.shape(metric, shape);
        let described: Vec<_> = SOURCES
            .iter()
            .map(|(_, field)| field)
            .filter(|field| !metric[field].is_null())
            .collect();
        if described != [source] {
            self.reject(
                format!("has type {}", metric["type"]),
                format!("describe it under {source}, and only there"),
            );
        } else if self.errors[before..].iter().all(|error| !error.certain) {
            self.within(*source, |validator| {
                validator.within("target", |it| it.target(source, &metric[source]["target"]))
            });
        }
    }

    fn target(&mut self, source: &str, target: &Value) {
        let choices: &[&str] = match source {
            "resource" | "containerResource" => &["averageUtilization", "averageValue"],
            "pods" => &["averageValue"],
            _ => &["value", "averageValue"],
        };
        match choices
            .iter()
            .filter(|choice| !target[**choice].is_null())
            .count()
        {
            0 => self.reject(
                format!("has no {}", choices.join(" or ")),
                format!("set {}", choices.join(" or ")),
            ),
            2 if source != "object" => self.reject(
                format!("has both {}", choices.join(" and ")),
                "keep one of them",
            ),
            _ => {}
        }
    }
}
