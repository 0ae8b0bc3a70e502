//! The admission webhook, from the socket inwards:
//!
//! - `listener` and `body` accept connections and bytes within limits;
//! - `routes` turns a request into a `review`, and an `answer` into a response;
//! - `validate` and `mutate` decide, on what an `inquiry` finds out;
//! - `dry_runs` and `exemptions` remember what the cluster does not store, on the replica that
//!   `peers` agree on.

mod answer;
mod body;
mod dry_runs;
mod exemptions;
mod inquiry;
mod listener;
mod mutate;
mod peers;
mod review;
mod routes;
mod validate;

use std::sync::Arc;

pub use listener::{Lifecycle, listen};
pub use peers::Peers;
pub use routes::router;

use self::{dry_runs::DryRuns, exemptions::Exemptions};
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
    pub memory: Memory,
}

#[derive(Default)]
pub struct Memory {
    dry_runs: DryRuns,
    exemptions: Exemptions,
}

impl Webhook {
    fn exempts(&self, review: &review::Review) -> bool {
        self.config.exempt_users.contains(&review.request.user)
    }

    /// Runs for good.
    pub async fn expire_memories(&self) {
        loop {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            self.memory.dry_runs.expire();
            self.cache.expire();
        }
    }
}
