//! Performs the reads that the plan asks for.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, sleep_until, timeout};

use super::evidence::{ProbedTemplate, Read, ReadResult};
use crate::{
    cluster::{AdmittedWrite, Cache, Live},
    model::Kind,
    policy::Write,
};

/// Terraform and Pulumi send the objects of one change at once, and they arrive in any order.
const SIMULTANEOUS: Duration = Duration::from_millis(300);
/// How long to wait for the watch before each read of a write that is in flight.
const POLL: Duration = Duration::from_millis(100);
/// A refusal is sent without the pods' usage if the metrics API takes longer than this.
const SAMPLES_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn perform(read: Read, live: Live<'_>, cache: &Cache, write: &Write) -> ReadResult {
    match read {
        Read::Object(key) => {
            let stored = live.object(&key).await;
            if let Ok(stored) = &stored
                && key.kind == Kind::Custom
                && !write.dry_run
            {
                // Custom targets are polled, not watched. The reviews of this one's pods need its
                // selector before the next poll, so this read alone is also put in the cache.
                let object = stored.as_ref().map(|stored| stored.object.clone());
                cache.record(live.namespace, key.clone(), object);
            }
            ReadResult::Object(key, stored)
        }
        Read::List(kind) => ReadResult::List(kind, live.all(kind).await),
        Read::Pods(selector, freshness) => {
            let pods = live.pods(&selector, freshness).await;
            ReadResult::Pods(selector, pods)
        }
        Read::Samples(selector) => {
            // The other half of the time is for objects that change meanwhile, and are read again.
            let now = Instant::now();
            let deadline = now + SAMPLES_TIMEOUT.min((live.deadline - now) / 2);
            ReadResult::Samples(Live { deadline, ..live }.samples(&selector).await.ok())
        }
        Read::Revisions(workload) => {
            ReadResult::Revisions(workload.key(), live.revisions(&workload).await)
        }
        Read::Probe(probe, template) => {
            let workload = match &probe {
                ProbedTemplate::Current(workload) => workload.clone(),
                ProbedTemplate::Replaced => write.key(),
            };
            // A probe may hang in a webhook that scaleguard does not know of. The last quarter of the
            // time is kept to read the running pods in its place. See `judge::probe_failures`.
            let deadline = live.deadline - (live.deadline - Instant::now()) / 4;
            let pod = Live { deadline, ..live }.probe(&workload, &template).await;
            ReadResult::Probe(probe, pod)
        }
        Read::GroupsServing(kind) => {
            ReadResult::GroupsServing(live.groups_serving(kind.name()).await)
        }
        Read::WaitForWrite(earlier) => wait_for_write(earlier, live).await,
        Read::WaitForSimultaneousWrites { is_cache_current } => {
            // The reads that confirm a refusal need the other half of the time.
            let now = Instant::now();
            sleep_until(now + SIMULTANEOUS.min((live.deadline - now) / 2)).await;
            ReadResult::WaitedForSimultaneousWrites { is_cache_current }
        }
    }
}

/// Waits for the watch to deliver a write, and reads the object between the waits. No watch
/// delivers a pod, so that is read at once.
async fn wait_for_write(write: AdmittedWrite, live: Live<'_>) -> ReadResult {
    let key = write.object.key();
    let is_watched = key.kind != Kind::Pod;
    let mut pause = if is_watched && Timestamp::now() < write.wait_until() {
        POLL
    } else {
        Duration::ZERO
    };
    loop {
        // After the deadline the read below fails, so that a stream of writes cannot hold a review.
        if Instant::now() < live.deadline && timeout(pause, write.removed()).await.is_ok() {
            return ReadResult::NoLongerInFlight;
        }
        let stored = live.object(&key).await;
        let is_finished = match &stored {
            Ok(stored) => write.is_finished(stored.as_ref().map(|stored| &stored.object)),
            Err(_) => true,
        };
        if is_finished || Timestamp::now() >= write.wait_until() {
            return ReadResult::WaitedForWrite(write, stored);
        }
        pause = POLL;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cluster::Api, model::examples::Example};

    fn web() -> Example {
        Example::without_requests(Kind::Deployment)
    }

    async fn perform_within(time: Duration, read: Read) -> ReadResult {
        let (api, _socket) = Api::never_answering().await;
        let live = Live {
            api: &api,
            discovery: &Default::default(),
            namespace: "shop",
            deadline: Instant::now() + time,
        };
        perform(read, live, &Cache::default(), &Write::example(None, &web())).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_probe_that_hangs_leaves_time_to_read_the_running_pods() {
        let start = Instant::now();
        let probe = Read::Probe(ProbedTemplate::Replaced, web().template().unwrap());
        let result = perform_within(Duration::from_secs(4), probe).await;
        assert!(matches!(result, ReadResult::Probe(_, Err(_))));
        assert_eq!(start.elapsed().as_secs(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_for_a_write_fails_after_the_deadline_even_if_that_is_delivered() {
        let (cache, now) = (Cache::default(), Timestamp::now());
        cache.record_in_flight("shop", web().object(), web().object().meta().version, 0);
        let write = cache
            .read()
            .in_flight
            .in_namespace("shop", now)
            .next()
            .cloned();
        let wait = Read::WaitForWrite(write.unwrap());
        cache.apply(
            web()
                .metadata(serde_json::json!({"resourceVersion": "1"}))
                .object(),
        );
        let in_time = perform_within(Duration::from_secs(1), wait.clone()).await;
        assert!(matches!(in_time, ReadResult::NoLongerInFlight));
        let late = perform_within(Duration::ZERO, wait).await;
        assert!(matches!(late, ReadResult::WaitedForWrite(_, Err(_))));
    }
}
