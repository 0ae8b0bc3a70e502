//! Which HPAs a write affects, and which other writes affect the same ones.

use std::collections::BTreeSet;

use super::facts::{Assume, Facts};
use crate::{
    cluster::AdmittedWrite,
    model::{Hpa, Key, Kind, Object},
    rules::{Inventory, View},
};

/// The HPAs whose findings depend on an object, each once. The view must contain the object.
pub fn affected_hpas<'v>(view: &View<'v>, object: &Object, limit: usize) -> Vec<&'v Hpa> {
    let hpas: Box<dyn Iterator<Item = &Hpa>> = match object {
        Object::Hpa(_) => Box::new(
            view.get(&object.key())
                .found()
                .and_then(Object::hpa)
                .into_iter(),
        ),
        Object::Workload(_) | Object::Pod(_) | Object::Custom(_) => {
            let rollouts = view.using_template_of(object.key()).map(Object::key);
            // An HPA that is left on a Rollout's template source is a fault of the Rollout too.
            let targets = [object.key()]
                .into_iter()
                .chain(rollouts)
                .chain(object.target().cloned());
            let targeting = targets.flat_map(|target| view.hpas_targeting(target));
            Box::new(targeting.chain(view.hpas_counting(object)))
        }
        // It causes no fault, and the writes that follow it in a dry run must know of it.
        Object::Canary(_) => Box::new(std::iter::empty()),
        Object::Vpa(vpa) => Box::new(view.hpas_targeting(vpa.target.clone())),
        Object::PodDisruptionBudget(budget) => {
            let selected = budget
                .selector
                .iter()
                .flat_map(|selector| view.selected_by(selector));
            Box::new(selected.flat_map(|workload| view.hpas_targeting(workload.key())))
        }
        Object::PersistentVolumeClaim(claim) => Box::new(view.hpas().filter(|hpa| {
            let claims = view
                .workload(&hpa.target)
                .map(|target| &target.template.spec.claims);
            claims.is_some_and(|claims| claims.iter().any(|(_, name)| *name == claim.meta.name))
        })),
        _ => Box::new(view.hpas()),
    };
    let mut seen = BTreeSet::new();
    hpas.filter(|hpa| seen.insert(hpa.key()))
        .take(limit)
        .collect()
}

/// The writes in flight that can change this write's verdict, and were not waited for yet.
pub fn related_writes<'a>(facts: &Facts<'a>) -> Vec<&'a AdmittedWrite> {
    let write = facts.write;
    let in_flight = facts
        .cache
        .in_flight
        .in_namespace(&write.namespace, facts.started);
    let mut others: Vec<_> = in_flight
        .filter(|other| !facts.evidence.awaited.contains(other))
        .collect();
    others.retain(|other| {
        // Only the review of an HPA, or of a new target, looks at existing pods.
        let looks_at_pods = write.object.hpa().is_some()
            || (write.old.is_none() && write.object.kind().is_scalable());
        other.object.key() != write.key() && (looks_at_pods || other.object.pod().is_none())
    });
    if others.is_empty() {
        return others;
    }

    // Each of those writes may be stored or may fail, so both states count.
    let written = Inventory::from_iter([write.object.clone()]);
    let pending: Inventory = others.iter().map(|other| other.object.clone()).collect();
    let stored = facts.view(Assume::Nothing);
    let views = [
        stored.clone().with(&written),
        stored.clone().with(&pending).with(&written),
    ];
    let own: BTreeSet<_> = views
        .iter()
        .flat_map(|view| linked_hpas(view, &write.object))
        .collect();
    others.retain(|other| {
        let versions = [Some(&other.object), stored.get(&other.object.key()).found()];
        let is_linked = |object| {
            views
                .iter()
                .flat_map(|view| linked_hpas(view, object))
                .any(|hpa| own.contains(&hpa))
        };
        !own.is_empty() && versions.into_iter().flatten().any(is_linked)
    });
    others
}

/// The HPAs that an object affects. For an HPA, also those that it could overlap. For a Canary,
/// those of its target.
fn linked_hpas(view: &View, object: &Object) -> Vec<Key> {
    let mut hpas = affected_hpas(view, object, usize::MAX);
    if let Some(hpa) = object.hpa() {
        hpas.extend(view.hpas_targeting(hpa.target.clone()));
        if let Some(target) = view
            .get(&hpa.target)
            .found()
            .and_then(|it| view.template_of(it))
        {
            hpas.extend(view.hpas_counting(target));
        }
    }
    if let Some(canary) = object.canary() {
        hpas.extend(view.hpas_targeting(canary.target.clone()));
    }
    let owner = object.hpa().and_then(Hpa::keda_owner);
    // A ScaledObject may choose the name of another HPA.
    let name = object.hpa().map(|hpa| Key::new(Kind::Hpa, hpa.name()));
    hpas.into_iter()
        .map(Hpa::key)
        .chain(owner)
        .chain(name)
        .collect()
}
