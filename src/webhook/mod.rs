//! The admission webhook. A review passes through these modules in this order:
//!
//! 1. `listener` and `body` accept the connection and the bytes, within limits.
//! 2. `routes` checks the secret path, has `review` parse the bytes, and answers at once where no
//!    rule can apply.
//! 3. `peers` forwards the review to the leader, which is the one replica that sees every write.
//! 4. `validate` or `mutate` asks `decision` for the verdicts.
//! 5. `answer` words the response, and `record` writes the log line, the metrics and the Events.
//!
//! `dry_runs` and `exempt_writes` remember what the cluster does not store. `reachability` answers
//! the call with which scaleguard checks that the API server can reach it.
//!
//! These words have one meaning each, here and in `policy`, `rules` and `cluster`:
//!
//! | word | meaning |
//! |---|---|
//! | write | A create or an update that a client sends to the API server. |
//! | review | The API server's call about one write. |
//! | in flight | A write that scaleguard has admitted, and that the watch has not delivered yet. |
//! | live read | A request to the API server during a review, as opposed to a lookup in the cache. |
//! | probe | A pod that scaleguard creates as a dry run, to see what other webhooks add to it. |
//! | bundle | The objects that one client sends as dry runs, one after the other. |
//! | counted pods | The pods whose metrics an HPA reads: all that its target's selector matches. |
//! | bare pod | A pod that has no controller. |
//! | observed | A workload's pods as other webhooks leave them, known from a probe or a running pod. |
//! | settled | A workload whose controller has no pod left to replace or remove. |
//! | established | A workload that is over 30 seconds old. |
//! | fault | Something that keeps an HPA from scaling well. |
//! | finding | A rule's report of one fault. |
//! | certain | A finding whose fault is sure to occur. Only such a finding can be refused. |
//! | exception | The annotation `scaleguard/ignore`, with which a user accepts a fault. |
//! | allowance | A kind of write that is admitted in spite of a fault, such as a rollback. |
//! | table of writes | The list of all allowances, in `policy/allowances/mod.rs`. |
//! | verdict | What happens about one finding: it is refused, warned of or ignored. |
//! | judgement | All findings of one write, each with its verdict. |

mod answer;
mod body;
mod decision;
mod dry_runs;
mod exempt_writes;
mod listener;
mod mutate;
mod peers;
mod reachability;
mod record;
mod review;
mod routes;
mod validate;

use std::{sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
pub use listener::{Lifecycle, listen};
use parking_lot::Mutex;
pub use peers::Peers;
pub use reachability::reached_warning;
pub use routes::router;
use tokio::time::Instant;

use self::{dry_runs::DryRuns, exempt_writes::ExemptWrites, review::Review};
use crate::{
    cluster::{Api, Cache, Discovery, Events},
    policy::Config,
};

/// What every review shares.
pub struct Webhook {
    pub config: Arc<Config>,
    pub api: Api,
    pub cache: Arc<Cache>,
    pub discovery: Arc<Discovery>,
    pub events: Arc<Events>,
    pub peers: Peers,
    pub dry_runs: Mutex<DryRuns>,
    pub exempt_writes: Mutex<ExemptWrites>,
}

#[derive(Clone, Copy, PartialEq)]
enum Endpoint {
    Mutate,
    Validate,
}

impl Endpoint {
    fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

/// How one review arrived.
struct ReviewContext {
    endpoint: Endpoint,
    /// When the live reads must have ended.
    deadline: Instant,
    /// This replica is the leader, and the others have had time to notice that.
    sees_every_write: bool,
    /// `None` unless the write is a dry run.
    dry_run_client: Option<dry_runs::Client>,
}

impl Webhook {
    fn is_from_exempt_user(&self, review: &Review) -> bool {
        self.config
            .exempts(&review.request.user, &review.request.groups)
    }

    /// Keeps track of the leader, and frees what has expired. Never returns.
    pub async fn maintain(&self) {
        loop {
            self.peers.find_leader().await;
            self.dry_runs.lock().expire(Timestamp::now());
            self.cache.expire_in_flight(Timestamp::now());
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }
}
