//! `scaleguard audit`: why the HPAs of a running cluster do not scale.
//!
//! `contexts` chooses the clusters, and `cluster` audits each of them, all at the same time.
//! `snapshot` lists the cluster once, and `diagnose` runs the rules on it. For what is unhealthy it
//! reads more: `evidence` about each HPA, the `metrics_chain` behind a metrics API, the
//! `scheduling` of a Pending pod, and the Events that show `resets` of the replica count.

mod cluster;
mod contexts;
mod diagnose;
mod hpa_reads;
mod metrics_chain;
mod reader;
mod resets;
mod scheduling;
mod snapshot;

use std::{path::PathBuf, thread, time::Duration};

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::contexts::Context;
pub use self::{
    diagnose::{PodSource, diagnose_all},
    reader::Reader,
};
use crate::{
    policy::Config,
    report::{self, ClusterReport, Format, Report, counted, diagnosis::Diagnosis},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The HPAs to diagnose [default: all]
    #[arg(value_name = "HPA", value_parser = without_kind)]
    names: Vec<String>,
    /// [default: that of the context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Diagnose every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Diagnose the HPAs whose labels match, such as team=shop
    #[arg(short = 'l', long, conflicts_with = "names")]
    selector: Option<String>,
    /// A kubeconfig context to use. Repeat it for several clusters
    #[arg(long = "context", value_name = "CONTEXT")]
    contexts: Vec<String>,
    /// Use every context of the kubeconfig
    #[arg(long, conflicts_with = "contexts")]
    all_contexts: bool,
    /// [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t)]
    format: Format,
}

/// A name may be written as `hpa/web`.
fn without_kind(name: &str) -> Result<String> {
    Ok(name.rsplit('/').next().unwrap_or(name).to_owned())
}

/// Returns whether the audit passes: no finding is an error, and no HPA fails for a reported cause.
pub fn run(arguments: &Arguments, config: &Config) -> Result<bool> {
    let contexts = contexts::chosen(arguments)?;
    let clusters = audit_all(&contexts, arguments, config)?;
    // A single context that was asked for by name has nothing to report but its error.
    if let [only] = &clusters[..]
        && let Some(error) = &only.error
        && !arguments.all_contexts
    {
        bail!("{error}");
    }
    let failed = clusters.iter().filter(|it| it.error.is_some()).count();
    if failed == 0 {
        ensure_names_exist(&arguments.names, &clusters)?;
    }
    let mut diagnoses = clusters.iter().flat_map(|cluster| &cluster.diagnoses);
    let has_failing_hpa = diagnoses.any(Diagnosis::fails_audit);
    Report::Clusters(clusters).print(std::io::stdout(), arguments.format)?;
    ensure!(
        failed == 0,
        "{failed} of {} could not be audited",
        counted(contexts.len(), "context")
    );
    Ok(!has_failing_hpa)
}

/// Each context has its own thread, because reading a large cluster keeps a processor busy.
fn audit_all(
    contexts: &[Context],
    arguments: &Arguments,
    config: &Config,
) -> Result<Vec<ClusterReport>> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(contexts.len().min(thread::available_parallelism()?.get()))
        .enable_all()
        .build()?;
    // It draws only on a terminal.
    let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    progress.set_style(ProgressStyle::with_template(
        "{spinner} {human_pos} objects read and diagnosed",
    )?);
    progress.enable_steady_tick(Duration::from_millis(200));

    let audit = |context| runtime.block_on(cluster::audit(context, arguments, config, &progress));
    let clusters = thread::scope(|scope| {
        let threads: Vec<_> = contexts
            .iter()
            .map(|context| scope.spawn(move || audit(context)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("an audit must not panic"))
            .collect()
    });
    // Dropping the runtime would wait for a credential plugin that hangs.
    runtime.shutdown_background();
    Ok(clusters)
}

/// Each name must be that of an HPA in at least one cluster.
fn ensure_names_exist(names: &[String], clusters: &[ClusterReport]) -> Result<()> {
    for name in names {
        let mut diagnoses = clusters.iter().flat_map(|cluster| &cluster.diagnoses);
        if diagnoses.any(|Diagnosis { hpa, .. }| hpa.is_named(name)) {
            continue;
        }
        match clusters {
            [only] => bail!(
                "there is no HPA {name:?} in {}",
                report::scope(&only.namespace)
            ),
            _ => bail!("there is no HPA {name:?} in any of the contexts"),
        }
    }
    Ok(())
}
