//! What other webhooks make of a pod template: as a probe shows it, or else the pods that run.

use super::{
    evidence::{ProbedTemplate, Read},
    facts::{Facts, UncertainObjects},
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
pub fn observe(facts: &Facts, workload: &Workload, probe: ProbedTemplate) -> Observation {
    let key = workload.key();
    let template = match probe {
        ProbedTemplate::Current(_) => facts.template(&key),
        ProbedTemplate::Replaced => facts.write.old_template.as_ref(),
    };
    let Some(template) = template else {
        if facts.is_submitted(&key) || facts.evidence.has_read_alone(&key) {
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
    let view = facts.view(UncertainObjects::None);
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

/// The probed pod. It is in doubt if the running pods have a request that it lacks: a probe has no
/// owner, and some webhooks choose a pod's requests by its owner.
fn from_probe(
    facts: &Facts,
    probed: &PodSpec,
    workload: &Workload,
    template: &TemplateJson,
) -> Observation {
    let mut observed = Observed {
        spec: probed.clone().marking_injected(&workload.template.spec),
        doubt: None,
    };
    // Only for an HPA. An updated workload is compared with a probe of its old template. A new one
    // has no pods, so there the probe decides, and docs/admission.md lists that as a known gap.
    // Only a revision tells what a webhook added from what an earlier template had.
    if let Some(hpa) = facts.write.object.hpa()
        && workload.kind.revisions().is_some()
        && missing_requests::is_lacking(hpa, probed)
    {
        match from_running_pods(facts, workload, template) {
            Observation::Needs(read) => return Observation::Needs(read),
            Observation::Known(Observed { spec: running, .. }) => {
                // A sidecar that the running pods do not have yet is no disagreement.
                let has_every_container = probed
                    .app_and_sidecars()
                    .all(|container| running.container(&container.name).is_some());
                if has_every_container && !missing_requests::is_lacking(hpa, &running) {
                    observed.doubt = Some(Doubt::ProbeDiffersFromPods);
                }
            }
            Observation::Unknown => {}
        }
    }
    Observation::Known(observed)
}

/// The template, plus what admission added to the workload's newest pod.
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
    let is_current = revision
        .is_some_and(|revision| Some(revision.digest) == template.revision_digest(workload.kind));
    Observation::Known(Observed {
        spec: workload
            .template
            .spec
            .with_gains(&newest.without_limit_range_defaults(), &made_from.spec),
        doubt: if is_current {
            None
        } else {
            Some(Doubt::FromOlderRevision)
        },
    })
}
