//! The audit of one cluster.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, anyhow};
use indicatif::ProgressBar;
use tokio::time::{sleep, timeout};

use super::{Arguments, PodSource, Reader, contexts::Context, diagnose, diagnose_all, snapshot};
use crate::{
    cluster::{Api, Cache, Discovery, Listing},
    model::{Hpa, Kind, ReleaseId, Text},
    policy::Config,
    report::{ClusterReport, diagnosis::Diagnosis},
};

const PAUSE_BETWEEN_PINGS: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(6);

/// A cluster that cannot be audited gives a report with an error.
pub async fn audit(
    context: &Context,
    arguments: &Arguments,
    config: &Config,
    progress: &ProgressBar,
) -> ClusterReport {
    let attempt = async {
        let api = context.connect().await?;
        tokio::select! {
            report = read_and_diagnose(&api, arguments, config, progress) => report,
            error = until_unanswered(&api) => Err(error),
        }
    };
    let mut report = attempt.await.unwrap_or_else(|error| ClusterReport {
        error: Some(format!("{error:#}")),
        ..ClusterReport::default()
    });
    report.context = context.name.clone();
    let flags = context.kubectl_flags();
    for entry in report.diagnoses.iter_mut().flat_map(|it| &mut it.entries) {
        entry.context = context.chosen_name().map(Text::from);
        if let Some(flags) = &flags {
            entry.finding.fix.add_kubectl_flags(flags);
        }
    }
    report
}

/// Returns when the API server hangs. A large list may take a minute, so its own timeout is too
/// long for that. `/livez` does not wait in the server's queues, and any response to it will do.
async fn until_unanswered(api: &Api) -> anyhow::Error {
    let api = api.without_retries();
    loop {
        sleep(PAUSE_BETWEEN_PINGS).await;
        if timeout(PING_TIMEOUT, api.get("/livez")).await.is_err() {
            let seconds = PING_TIMEOUT.as_secs();
            return anyhow!("{} did not answer within {seconds} s", api.server());
        }
    }
}

async fn read_and_diagnose(
    api: &Api,
    arguments: &Arguments,
    config: &Config,
    progress: &ProgressBar,
) -> Result<ClusterReport> {
    let namespace = match &arguments.namespace {
        _ if arguments.all_namespaces => "",
        Some(namespace) => namespace,
        None => api.default_namespace(),
    };
    let (cache, discovery) = (Cache::default(), Discovery::default());
    let reader = Reader::new(api, &cache, &discovery);
    let hpas = match &arguments.selector {
        Some(selector) => read_selected(&reader, namespace, selector, progress).await?,
        None => {
            snapshot::take(&reader, namespace, progress).await?;
            let names = &arguments.names;
            cache.hpas(|hpa| names.is_empty() || names.iter().any(|name| hpa.is_named(name)))
        }
    };
    diagnose::read_served_metrics(&reader, &hpas).await;
    let mut diagnoses = diagnose_all(&reader, config, hpas, PodSource::InCache, || {
        progress.inc(1)
    })
    .await;
    for Diagnosis { hpa, release, .. } in &mut diagnoses {
        if release.is_none() {
            *release = release_of_target(&cache, hpa);
        }
    }
    Ok(ClusterReport {
        namespace: namespace.into(),
        selector: arguments.selector.clone(),
        diagnoses,
        not_checked: reader.not_checked(),
        ..ClusterReport::default()
    })
}

/// The API server applies the selector. The snapshot still has every HPA, because one that does
/// not match may conflict with one that does.
async fn read_selected(
    reader: &Reader<'_>,
    namespace: &str,
    selector: &str,
    progress: &ProgressBar,
) -> Result<Vec<Arc<Hpa>>> {
    let mut selected = HashSet::new();
    for kind in [Kind::Hpa, Kind::ScaledObject] {
        let listing = Listing::of(kind, namespace).with("labelSelector", selector);
        let listed = listing.each_object(reader.api, kind, |hpa| {
            selected.insert((hpa.meta().namespace.clone(), hpa.key()));
        });
        match listed.await {
            // KEDA copies a ScaledObject's labels to its HPA, so only those with no HPA are missed.
            Err(failure) if kind.is_crd() && (failure.is_not_found() || failure.is_forbidden()) => {
            }
            result => drop(result.with_context(|| {
                let (resource, server) = (kind.resource(), reader.api.server());
                format!("cannot list {resource} that match {selector:?} at {server}")
            })?),
        }
    }
    if !selected.is_empty() {
        snapshot::take(reader, namespace, progress).await?;
    }
    let is_selected = |hpa: &Hpa| selected.contains(&(hpa.meta.namespace.clone(), hpa.key()));
    Ok(reader.cache.hpas(is_selected))
}

fn release_of_target(cache: &Cache, hpa: &Hpa) -> Option<Box<ReleaseId>> {
    let state = cache.read();
    let target = state.get(&hpa.meta.namespace, &hpa.target)?;
    target.meta().release.clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_server_that_accepts_connections_and_never_answers_is_an_error() {
        let (api, socket) = Api::never_answering().await;
        let server = format!("http://{}", socket.local_addr().unwrap());
        assert_eq!(
            until_unanswered(&api).await.to_string(),
            format!("{server}/ did not answer within 6 s")
        );
    }
}
