//! What to do about a finding: the config file, exceptions, and the table of writes.

mod allowances;
mod config;
mod context;
mod namespace;
mod verdict;
mod write;

pub use allowances::{ALLOWANCES, Allowance, awaits_repair};
pub use config::Config;
pub use context::{FindingContext, History, is_repaired_workload};
pub use namespace::{Policy, Severity};
pub use verdict::{ScaleDown, Verdict};
pub use write::Write;
