//! Everything that talks to the API server: watches, live reads, discovery, probes and Events.

mod api;
mod cache;
mod changes;
mod custom;
mod deletions;
mod events;
mod in_flight;
mod listing;
mod live;
mod metrics;
mod probe;
mod watch;

pub use api::{Api, FIELD_MANAGER, Failure, path};
pub use cache::{Cache, CacheContents};
pub use changes::{Changes, Cursor};
pub use custom::{Discovery, follow_custom_targets};
pub use deletions::{DeletedTarget, Deletions};
pub use events::{Event, Events};
pub use in_flight::{AdmittedWrite, InFlight};
pub use listing::{Freshness, Listing};
pub use live::{Live, LiveObject};
pub use metrics::{follow_served_metrics, pod_samples, served_metrics};
pub use watch::{Watches, served_version};
