//! Decides on one write. The data flows one way:
//!
//! 1. `evidence` holds the results of this review's live reads, and `facts` puts them together
//!    with the cache and the dry-run memory.
//! 2. `judge` turns the facts into a `judgement`. For that, `compare` builds the namespace
//!    before and after the write, `predecessor` finds what a create replaces, `affected` picks the
//!    HPAs, `injection` adds what other webhooks do, `hpa_findings` runs the rules, and
//!    `policy/verdict.rs` gives each verdict.
//! 3. `plan` says what must still be read before those verdicts can be trusted.
//! 4. `read` does that, and the loop below starts again.
//!
//! A fault is refused unless one of these stops it, in this order:
//!
//! 1. The rule is not certain of it (`Finding::certain`).
//! 2. It does not concern this write (`Comparison::findings`).
//! 3. The rule's action, an exception, an allowance or the mode admits it (`policy/verdict.rs`).
//! 4. An earlier dry run may remove it, or a read has failed (`judge`).
//!
//! Only this file and `read` are async, and only they look at the clock. An object is read again
//! only if it may have changed during the review.

mod affected;
mod compare;
mod evidence;
mod facts;
mod hpa_findings;
mod injection;
mod judge;
mod judgement;
mod plan;
mod predecessor;
mod read;
#[cfg(test)]
mod tests;

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;

pub use self::judgement::{JudgedFinding, Judgement};
use self::{evidence::Evidence, facts::Facts};
use super::{Endpoint, ReviewContext, Webhook};
use crate::{cluster::Live, policy::Write};

/// Nothing is awaited after the last round, and `serve` has one thread. So the caller can note an
/// admitted write before any other review goes on, and of two simultaneous writes the later one
/// always sees the earlier.
pub async fn decide(webhook: &Webhook, write: &Write, context: &ReviewContext) -> Judgement {
    let live = Live {
        api: &webhook.api,
        discovery: &webhook.discovery,
        namespace: &write.namespace,
        deadline: context.deadline,
    };
    let started = Timestamp::now();
    let mut evidence = Evidence::new(&webhook.cache.read().changes);
    // The loop ends. Each result is recorded, so `plan` asks again only for an object that has
    // changed or a write that is new. After the deadline those reads and waits fail, and then
    // `plan` asks for nothing.
    loop {
        let reads = {
            let cache = webhook.cache.read();
            let mut dry_runs = webhook.dry_runs.lock();
            let exempt_writes = webhook.exempt_writes.lock();
            evidence.forget_changed(&cache.changes, &write.namespace);
            let facts = Facts {
                write,
                config: &webhook.config,
                cache: &cache,
                evidence: &evidence,
                bundle: context
                    .dry_run_client
                    .as_ref()
                    .and_then(|client| dry_runs.recall(client, &cache.changes)),
                exempt_writes: &exempt_writes,
                sees_every_write: context.sees_every_write,
                started,
                now: Timestamp::now(),
            };
            let judgement = judge::judge(&facts);
            let reads = match context.endpoint {
                Endpoint::Mutate => plan::reads_before_repair(&facts, &judgement),
                Endpoint::Validate => plan::reads_before_verdict(&facts, &judgement),
            };
            if reads.is_empty() {
                return judgement;
            }
            reads
        };
        let results = reads
            .into_iter()
            .map(|read| read::perform(read, live, &webhook.cache, write));
        for result in join_all(results).await {
            evidence.record(result);
        }
    }
}
