//! What other webhooks make of a pod template: as a probe shows it, or else the pods that run.

use super::{
    evidence::{ProbedTemplate, Read},
    facts::{Assume, Facts},
};
use crate::{
    cluster::{Failure, Freshness},
    model::{Doubt, Key, Kind, Object, Observed, Pod, PodSpec, TemplateJson, Workload},
    policy::Policy,
    rules::{Action, View, missing_requests},
};

/// What is known of the pods that a workload creates, after admission.
pub enum Observation {
    Known(Observed),
    /// Neither a probe nor a running pod shows them, so the template must do.
    Unknown,
    /// This must be read first. `plan` asks for it if it matters.
    Needs(Box<Read>),
}

/// Whether another admission webhook or a policy may change the pods of this workload. That is
/// assumed while the namespace or the list of webhooks is unknown.
pub fn may_be_mutated(view: &View, workload: &Workload) -> bool {
    let namespace = view.get(&Key::new(Kind::Namespace, view.namespace)).found();
    let Some(namespace) = namespace.and_then(Object::namespace) else {
        return true;
    };
    let webhooks = view
        .all(Kind::MutatingWebhookConfiguration)
        .filter_map(Object::mutating_webhook_configuration);
    let policies = view
        .all(Kind::MutatingAdmissionPolicy)
        .filter_map(Object::mutating_admission_policy);
    let mut scopes = webhooks
        .map(|webhooks| &webhooks.pod_scopes)
        .chain(policies.map(|policy| &policy.pod_scopes))
        .flat_map(|scopes| scopes.iter());
    !view.knows(Kind::MutatingWebhookConfiguration)
        || !view.knows(Kind::MutatingAdmissionPolicy)
        || scopes.any(|scope| {
            scope.namespace_selector.matches(&namespace.labels)
                && workload.is_selected_by(&scope.object_selector)
        })
}

/// Whether a probe failed for a reason that has nothing to do with its pod.
pub fn is_temporary(failure: &Failure) -> bool {
    let is_about_quota = ["exceeded quota", "status unknown for quota"]
        .iter()
        .any(|words| failure.message.contains(words));
    is_about_quota || matches!(failure.code, None | Some(408 | 409 | 429 | 500..))
}

/// It needs the whole template, and then a probe. If the probe is off, fails or lacks a request, it
/// also needs the running pods and their revisions.
///
/// `compare` calls it for the pods, and uses the template until they are `Known`. `plan` calls it
/// for the read that it `Needs`. `judge` calls it after a failed probe, when `Unknown` means that
/// no pod runs.
pub fn observe(facts: &Facts, workload: &Workload, probe: ProbedTemplate) -> Observation {
    let key = workload.key();
    let template = match probe {
        ProbedTemplate::Current(_) => facts.template(&key),
        ProbedTemplate::Replaced => facts.write.old_template.as_ref(),
    };
    let Some(template) = template else {
        if facts.is_in_write_or_bundle(&key) || facts.evidence.has_read_alone(&key) {
            return Observation::Unknown;
        }
        return Observation::Needs(Read::Object(key).into());
    };
    let observation = match facts.evidence.probes.get(&probe) {
        None if facts.config.probe => {
            Observation::Needs(Read::Probe(probe, template.clone()).into())
        }
        Some(Ok(probed)) => from_probe(facts, probed, workload, template),
        None | Some(Err(_)) => from_running_pods(facts, workload, template),
    };
    match observation {
        Observation::Known(observed) => Observation::Known(with_repaired_sidecars(facts, observed)),
        other => other,
    }
}

/// Under `missing-requests: repair`, scaleguard itself gives injected containers their requests
/// when the pod is created. The mode is not tested, because `warn` reports what `enforce` would do.
fn with_repaired_sidecars(facts: &Facts, mut observed: Observed) -> Observed {
    let view = facts.view(Assume::Nothing);
    let policy = Policy::new(facts.config, &view, facts.now);
    if policy.action(&missing_requests::RULE) == Action::Repair {
        for container in &mut observed.spec.containers {
            if container.injected {
                container.resources.requests.fill(&facts.config.requests);
            }
        }
    }
    observed
}

/// The probed pod. A probe has no owner, and some webhooks choose a pod's requests by its owner.
/// So where the probe lacks a request that a written HPA needs, it is compared with the running pods.
///
/// A written workload is not compared. For an update, the probe of the old template lacks the
/// request too, so the fault counts as old. A new workload has no pods, so the probe decides, and
/// docs/admission.md lists that as a known gap.
fn from_probe(
    facts: &Facts,
    probed: &PodSpec,
    workload: &Workload,
    template: &TemplateJson,
) -> Observation {
    let lacks_request = |spec: &PodSpec| {
        facts.write.object.hpa().is_some_and(|hpa| {
            let view = facts.view(Assume::Nothing);
            missing_requests::lacks_request(hpa, &view.with_request_defaults(spec))
        })
    };
    // Without revisions, a request that a webhook added looks like one from an earlier template.
    let running = if workload.kind.revisions().is_some() && lacks_request(probed) {
        from_running_pods(facts, workload, template)
    } else {
        Observation::Unknown
    };
    let doubt = match running {
        Observation::Needs(read) => return Observation::Needs(read),
        // If the probe has a container that the running pods lack, its injector is newer than they are.
        Observation::Known(Observed { spec, .. })
            if !lacks_request(&spec) && has_containers_of(&spec, probed) =>
        {
            Some(Doubt::ProbeDiffersFromPods)
        }
        Observation::Known(_) | Observation::Unknown => None,
    };
    Observation::Known(Observed {
        spec: probed.clone().marking_injected(&workload.template.spec),
        doubt,
    })
}

fn has_containers_of(spec: &PodSpec, other: &PodSpec) -> bool {
    other
        .app_and_sidecars()
        .all(|container| spec.container(&container.name).is_some())
}

/// The workload's newest pod. If that was made from another template, the current template plus
/// what admission added to that pod.
fn from_running_pods(facts: &Facts, workload: &Workload, template: &TemplateJson) -> Observation {
    let key = workload.key();
    let stored = if key == facts.write.key() {
        facts.write.old.as_ref().and_then(Object::workload)
    } else {
        Some(workload)
    };
    let Some(stored) = stored else {
        return Observation::Unknown;
    };
    let Some(pods) = facts.evidence.pods_under(&stored.selector) else {
        return Observation::Needs(Read::Pods(stored.selector.clone(), Freshness::Latest).into());
    };
    let pods = pods.objects(Kind::Pod).filter_map(Object::pod);
    let Some(newest) = Pod::newest(pods.filter(|pod| pod.workload().as_ref() == Some(&key))) else {
        return Observation::Unknown;
    };
    let Some(revisions) = facts.evidence.revisions.get(&key) else {
        return Observation::Needs(Read::Revisions(stored.clone().into()).into());
    };
    let revision = revisions
        .iter()
        .find(|revision| newest.is_of_revision(&revision.name));
    let made_from = revision.map_or(&stored.template, |revision| &revision.template);
    let admitted = newest.without_limit_range_defaults(&made_from.spec);
    let spec = &workload.template.spec;
    // The digest of a custom resource's template leaves some fields out, so the specs are compared too.
    let is_current = made_from.spec == *spec
        && revision.is_some_and(|revision| {
            Some(revision.digest) == template.revision_digest(workload.kind)
        });
    Observation::Known(if is_current {
        Observed {
            spec: admitted.marking_injected(spec),
            doubt: None,
        }
    } else {
        Observed {
            spec: spec.with_gains(&admitted, &made_from.spec),
            doubt: Some(Doubt::FromOlderRevision),
        }
    })
}
