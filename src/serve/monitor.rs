//! The timed diagnosis. Argo CD and operators show nobody an admission warning, and an HPA can
//! break long after its write, so each failing HPA is reported in an Event and a gauge.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    audit::{PodSource, Reader, diagnose_all},
    cluster::{Api, Cache, Discovery, Event, Events},
    policy::Config,
    report::diagnosis::Diagnosis,
    rules::Finding,
    telemetry::METRICS,
};

/// An Event's message is short, so it describes this many causes and counts the rest.
const MAX_CAUSES: usize = 2;

pub struct Monitor<'a> {
    pub api: &'a Api,
    pub cache: &'a Cache,
    pub discovery: &'a Discovery,
    pub events: &'a Events,
    pub config: &'a Config,
}

impl Monitor<'_> {
    /// Never returns.
    pub async fn run(&self, pause: Duration) {
        loop {
            let failing = self.cache.hpas(|hpa| hpa.status.is_failing());
            let reader = Reader::new(self.api, self.cache, self.discovery);
            let diagnoses = diagnose_all(
                &reader,
                self.config,
                failing,
                PodSource::ReadForEachHpa,
                || (),
            )
            .await;
            self.publish(&diagnoses);
            for what in reader.not_checked() {
                tracing::warn!(what, "not checked");
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn publish(&self, diagnoses: &[Diagnosis]) {
        let mut counts = BTreeMap::<_, i64>::new();
        for diagnosis in diagnoses {
            let (hpa, causes) = (&diagnosis.hpa, Vec::from_iter(diagnosis.causes()));
            if let Some(root) = causes.first() {
                *counts
                    .entry((hpa.meta.namespace.to_string(), root.rule.id))
                    .or_default() += 1;
                self.events.record(
                    Event::on_hpa(&hpa.meta.namespace, hpa, "NotScaling"),
                    &message(&causes),
                );
            }
        }
        METRICS.failing_hpas.clear();
        for ((namespace, rule), count) in counts {
            METRICS
                .failing_hpas
                .get_or_create(&[("hpa_namespace", namespace), ("rule", rule.into())])
                .set(count);
        }
    }
}

fn message(causes: &[&Finding]) -> String {
    let described = causes.iter().take(MAX_CAUSES).map(|cause| cause.describe());
    let mut sentences: Vec<_> = described.collect();
    if causes.len() > MAX_CAUSES {
        sentences.push(format!(
            "scaleguard audit lists {} more.",
            causes.len() - MAX_CAUSES
        ));
    }
    sentences.join(" ")
}
