//! Diagnoses HPAs from a cache, and makes API calls only for those that show trouble.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;

use super::{Reader, hpa_reads::HpaReads, metrics_chain, resets::Rescales};
use crate::{
    cluster::served_metrics,
    model::{Hpa, Kind, Metric, MetricsApi, Object, Text},
    policy::{Config, Policy, Severity},
    report::{
        Entry,
        diagnosis::{Diagnosis, Ignored},
    },
    rules::{
        self, Autoscaler, Finding, View,
        controller_condition::{self, is_cause_of_failure},
        implausible_target, metrics_unavailable, missing_requests, overlapping_hpas,
        scale_up_disabled, shared_selector, target_missing,
    },
};

const CONCURRENT_HPAS: usize = 4;
/// Limits a cluster that is full of failing HPAs to 20 pod lists a second.
const POD_READ_PAUSE: Duration = Duration::from_millis(200);

/// Where the pods come from.
#[derive(Clone, Copy, PartialEq)]
pub enum PodSource {
    InCache,
    ReadForEachHpa,
}

pub async fn diagnose_all(
    reader: &Reader<'_>,
    config: &Config,
    hpas: Vec<Arc<Hpa>>,
    pods: PodSource,
    on_each: impl Fn(),
) -> Vec<Diagnosis> {
    let mut api_findings = BTreeMap::new();
    for api in apis_of(hpas.iter().map(Arc::as_ref)) {
        api_findings.insert(api, metrics_chain::follow(reader, api).await);
    }
    let diagnoser = Diagnoser {
        reader,
        config,
        pods,
        api_findings,
        troubled_namespaces: troubled_namespaces(reader),
        rescales: Rescales::read(reader, &hpas).await,
    };
    let diagnoses = stream::iter(hpas)
        .map(|hpa| diagnoser.diagnose(hpa))
        .buffered(CONCURRENT_HPAS);
    diagnoses.inspect(|_| on_each()).collect().await
}

/// Reads the names that the adapters serve, where an HPA that needs one does not work.
pub(super) async fn read_served_metrics(reader: &Reader<'_>, hpas: &[Arc<Hpa>]) {
    let not_working = hpas
        .iter()
        .map(Arc::as_ref)
        .filter(|hpa| !hpa.status.is_working());
    for api in apis_of(not_working) {
        // When this fails, the API is absent or down, and another finding says so.
        if api != MetricsApi::Resource {
            reader
                .cache
                .set_served_metrics(api, served_metrics(reader.api, api).await.ok());
        }
    }
}

fn apis_of<'a>(hpas: impl IntoIterator<Item = &'a Hpa>) -> BTreeSet<MetricsApi> {
    hpas.into_iter()
        .flat_map(|hpa| hpa.metrics.iter().map(Metric::api))
        .collect()
}

/// The namespaces in which a pod does not start or cannot be created.
fn troubled_namespaces(reader: &Reader) -> HashSet<Text> {
    let cache = reader.cache.read();
    let is_troubled = |object: &&Object| {
        object.pod().is_some_and(|pod| pod.start_failure.is_some())
            || object
                .workload()
                .is_some_and(|workload| workload.create_failure.is_some())
    };
    let objects = cache
        .objects(Kind::Pod)
        .chain(cache.objects(Kind::ReplicaSet));
    objects
        .filter(is_troubled)
        .map(|object| object.meta().namespace.clone())
        .collect()
}

/// What all HPAs of one run share.
struct Diagnoser<'a> {
    reader: &'a Reader<'a>,
    config: &'a Config,
    pods: PodSource,
    /// The findings on each metrics API, which hold for every HPA that needs it.
    api_findings: BTreeMap<MetricsApi, Vec<Finding>>,
    troubled_namespaces: HashSet<Text>,
    rescales: Rescales,
}

impl Diagnoser<'_> {
    async fn diagnose(&self, hpa: Arc<Hpa>) -> Diagnosis {
        // The fix for a misspelt target is based on the pods of the target that was meant.
        let meant = HpaReads::new(self.reader, &hpa)
            .with_view(|view| target_missing::with_meant_target(view, &hpa));
        let mut reads = self.gather(meant.as_ref().unwrap_or(&hpa)).await;
        let replicas = reads.with_view(|view| Autoscaler::new(view, &hpa).replicas());
        reads.measurements.resets = self.rescales.resets(self.reader, &hpa, replicas).await;
        let mut findings = reads.with_view(|view| self.findings(view, &hpa));
        if needs_samples(&hpa, &findings) {
            reads.read_samples().await;
            findings = reads.with_view(|view| self.findings(view, &hpa));
        }
        let (entries, ignored) = reads.with_view(|view| self.entries(view, &hpa, findings));
        // In `serve`, reviews share this thread.
        tokio::task::yield_now().await;
        Diagnosis::new(hpa.clone(), replicas, entries, ignored)
    }

    async fn gather<'e>(&'e self, hpa: &'e Hpa) -> HpaReads<'e> {
        let mut reads = HpaReads::new(self.reader, hpa);
        let shows_trouble = !hpa.status.is_working()
            || hpa.status.wants_more
            || hpa.scale_up_disabled
            || self.troubled_namespaces.contains(&hpa.meta.namespace);
        reads.read_target(shows_trouble).await;
        // When a metrics API is down every HPA fails, and their pods have nothing to add.
        let api_is_down = self
            .api_findings(hpa)
            .any(|finding| finding.rule == &metrics_unavailable::RULE);
        if self.pods == PodSource::ReadForEachHpa && !api_is_down {
            reads.read_pods().await;
            tokio::time::sleep(POD_READ_PAUSE).await;
        }
        reads.observe_templates();
        reads.explain_unready_pods().await;
        reads.read_create_failure().await;
        reads
    }

    fn api_findings(&self, hpa: &Hpa) -> impl Iterator<Item = &Finding> {
        apis_of([hpa])
            .into_iter()
            .flat_map(|api| &self.api_findings[&api])
    }

    fn findings(&self, view: &View, hpa: &Hpa) -> Vec<Finding> {
        let mut findings = rules::check(view, hpa);
        if hpa.status.is_working() && !(view.knows(Kind::Pod) && view.knows(Kind::LimitRange)) {
            // Something that could not be read supplies the requests.
            findings.retain(|finding| finding.rule != &missing_requests::RULE);
        }
        // A finding on an API says the same as the rule's own finding, and gives the cause too.
        findings.retain(|own| {
            !self
                .api_findings(hpa)
                .any(|shared| shared.rule == own.rule && shared.detail == own.detail)
        });
        findings.extend(self.api_findings(hpa).map(|shared| shared.clone().of(hpa)));
        findings
    }

    /// The findings to report: the causes of the failure, then errors, then advice. Beside them,
    /// those that an exception covers.
    fn entries(
        &self,
        view: &View,
        hpa: &Hpa,
        findings: Vec<Finding>,
    ) -> (Vec<Entry>, Vec<Ignored>) {
        let policy = Policy::new(self.config, view, Timestamp::now());
        let is_symptom = |finding: &Finding| finding.rule == &controller_condition::RULE;
        let (mut entries, mut ignored, mut has_ignored_cause) = (Vec::new(), Vec::new(), false);
        for mut finding in findings {
            match (policy.severity(&finding), policy.exception(&finding)) {
                (Some(severity), None) => {
                    policy.mention_expiry(&mut finding);
                    entries.push(Entry::new(severity, view.namespace, finding));
                }
                (Some(_), Some((annotated, exception))) => {
                    has_ignored_cause |= is_cause_of_failure(hpa, &finding);
                    ignored.push(Ignored {
                        finding,
                        annotated,
                        until: exception.last_day(),
                    });
                }
                (None, _) => has_ignored_cause |= is_cause_of_failure(hpa, &finding),
            }
        }
        // If only one metric fails and its cause is ignored or off, the `controller-condition`
        // finding reports the same failure, so it is dropped too.
        if has_ignored_cause && hpa.status.failed_metrics().count() == 1 {
            entries.retain(|entry| !is_symptom(&entry.finding));
        }
        entries.sort_by_cached_key(
            |Entry {
                 finding, severity, ..
             }| {
                let rank = rules::ALL.iter().position(|rule| *rule == finding.rule);
                let is_cause = is_cause_of_failure(hpa, finding);
                (!is_cause, !is_cause && *severity != Severity::Error, rank)
            },
        );
        (entries, ignored)
    }
}

/// Whether the pods' usage can make a finding or its fix more exact.
fn needs_samples(hpa: &Hpa, findings: &[Finding]) -> bool {
    let has = |rule| findings.iter().any(|finding| finding.rule == rule);
    let api_is_down = findings
        .iter()
        .any(|finding| finding.certain && finding.metrics_api() == Some(MetricsApi::Resource));
    // Overlapping HPAs would each read the same pods, and the overlap has to be fixed first.
    if hpa.resource_metrics().next().is_none() || api_is_down || has(&overlapping_hpas::RULE) {
        return false;
    }
    let has_only_memory = hpa.metrics.iter().all(Metric::is_memory);
    (!hpa.status.is_working() && !findings.is_empty())
        || hpa.status.wants_more
        || (has_only_memory && implausible_target::may_be_held_by_memory(hpa))
        || [
            &missing_requests::RULE,
            &scale_up_disabled::RULE,
            &implausible_target::RULE,
            &shared_selector::RULE,
        ]
        .into_iter()
        .any(has)
}
