use std::collections::BTreeSet;

use super::{Action, Autoscaler, Check, Detail, EVERYWHERE, Finding, Origin, Place, Rule};
use crate::model::{Exception, Key, Kind, Mode, Object, Text, nearest};

pub static RULE: Rule = Rule {
    id: "unknown-setting",
    default: Action::Warn,
    extra_actions: &[],
    summary: "One of scaleguard's annotations is misspelt, or its label or an annotation has an unknown value.",
    explanation: "\
A namespace whose `scaleguard/mode` is not `enforce`, `warn` or `off` keeps the configured mode.
An unknown rule in `scaleguard/ignore` exempts nothing. With a `scaleguard/ignore-until` that is
not a date of the form YYYY-MM-DD, the exception does not hold. Any other annotation that begins
with `scaleguard/` has no effect.",
    checks: &[
        Check::Hpa(EVERYWHERE, check),
        Check::Object(&[Origin::Write, Origin::Files], check_object),
    ],
};

fn check(autoscaler: &Autoscaler, findings: &mut Vec<Finding>) {
    let (view, hpa) = (autoscaler.view, autoscaler.hpa);
    let mut keys = BTreeSet::from([
        hpa.key(),
        hpa.target.clone(),
        Key::new(Kind::Namespace, view.namespace),
    ]);
    let counted = autoscaler.counted.iter().map(|counted| counted.object);
    let annotated = counted.filter(|object| object.meta().exception.is_some());
    keys.extend(annotated.map(Object::key));
    for object in keys.iter().filter_map(|key| view.get(key).found()) {
        let mut own = Vec::new();
        check_object(object, &mut own);
        findings.extend(own.into_iter().map(|finding| finding.of(hpa)));
    }
}

/// It needs no HPA, so a namespace is checked before it has one.
fn check_object(object: &Object, findings: &mut Vec<Finding>) {
    if let Some(value) = object.namespace().and_then(|it| it.labels.get(Mode::LABEL))
        && Mode::parse(value).is_none()
    {
        findings.push(unknown_mode(object.key(), value));
    }
    if let Some(exception) = &object.meta().exception {
        for id in exception.rules.iter().filter(|id| super::find(id).is_err()) {
            findings.push(unknown_rule(object.key(), id));
        }
        findings.extend(unreadable_date(object.key(), exception));
        for key in exception.unknown_keys.iter() {
            findings.push(unknown_key(object.key(), key));
        }
    }
}

fn unknown_mode(namespace: Key, value: &Text) -> Finding {
    let problem = format!(
        "{namespace} has the unknown value {value:?} in its label scaleguard/mode, so the label has no effect"
    );
    let fix = match nearest(value, Mode::NAMES) {
        Some(near) => format!("set scaleguard/mode to {near}"),
        None => "set scaleguard/mode to enforce, warn or off".into(),
    };
    finding(namespace, value, problem, fix).at(Place::Field(&["metadata", "labels", Mode::LABEL]))
}

fn unknown_rule(object: Key, id: &Text) -> Finding {
    let problem = format!(
        "{object} lists the unknown rule {id:?} in scaleguard/ignore, which exempts nothing"
    );
    let fix = match nearest(id, super::ALL.iter().map(|rule| rule.id)) {
        Some(near) => format!("write {near} in scaleguard/ignore"),
        None => "list rules in scaleguard/ignore with commas; scaleguard explain names them".into(),
    };
    let place = Place::Field(&["metadata", "annotations", Exception::RULES_KEY]);
    finding(object, id, problem, fix).at(place)
}

fn unreadable_date(object: Key, exception: &Exception) -> Option<Finding> {
    let until = exception.until.as_ref()?;
    if exception.last_day().is_some() {
        return None;
    }
    let problem = format!(
        "{object} has {until:?} in scaleguard/ignore-until, which is not a date, so its exception does not hold"
    );
    let fix = "write scaleguard/ignore-until as YYYY-MM-DD".into();
    let place = Place::Field(&["metadata", "annotations", Exception::UNTIL_KEY]);
    Some(finding(object, until, problem, fix).at(place))
}

fn unknown_key(object: Key, key: &Text) -> Finding {
    let problem = format!("{object} has the unknown annotation {key:?}, which has no effect");
    let fix = match nearest(key, [Exception::RULES_KEY, Exception::UNTIL_KEY]) {
        _ if key == Mode::LABEL => "make it a label of the namespace".into(),
        Some(near) => format!("rename it to {near}"),
        None => "remove it".into(),
    };
    let path = vec!["metadata".into(), "annotations".into(), key.clone()];
    finding(object, key, problem, fix).at(Place::Path(path))
}

fn finding(object: Key, value: &Text, problem: String, fix: String) -> Finding {
    Finding::without_hpa(&RULE, object, problem, fix)
        .detail(Detail::Setting(value.clone()))
        .manual("it changes what is enforced")
}
