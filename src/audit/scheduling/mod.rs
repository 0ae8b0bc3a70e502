//! Why a pod does not start. The scheduler counts the nodes that each filter removed, and names
//! neither the nodes nor the taint, so the filters are run again here.

mod obstacles;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::{SignedDuration, Timestamp};

pub use self::obstacles::Node;
use self::obstacles::{PodPlacement, SchedulingObstacle};
use super::Reader;
use crate::{
    cluster::Listing,
    model::{Kind, Phase, Pod, StartFailure},
};

/// How many obstacles are described, and how many nodes are named for each.
const SHOWN: usize = 3;
/// A pod that is Pending or unready for this long, with no reason given, is not about to start.
pub const SLOW_START: SignedDuration = SignedDuration::from_mins(5);

/// The reason in the pod's status, or else that it has been unready for longer than `allowed`.
pub fn start_failure(pod: &Pod, allowed: SignedDuration) -> Option<StartFailure> {
    if let Some(failure) = &pod.start_failure {
        return Some((**failure).clone());
    }
    let (reason, since) = match pod.phase {
        Phase::Pending => ("Pending", &pod.created),
        _ => ("NotReady", pod.unready_since.as_ref()?),
    };
    let since: Timestamp = since.parse().or(pod.created.parse()).ok()?;
    if Timestamp::now().duration_since(since) <= allowed {
        return None;
    }
    Some(StartFailure {
        reason: reason.into(),
        message: format!("since {since}"),
        fix: None,
        yaml: None,
    })
}

/// Adds what the nodes or the pod's Events show about the cause.
pub async fn explain(reader: &Reader<'_>, pod: &Pod, mut failure: StartFailure) -> StartFailure {
    match failure.reason.as_str() {
        "Unschedulable" => explain_scheduling(reader, pod, &failure)
            .await
            .unwrap_or(failure),
        "NotReady" => {
            if let Some(probe) = reader
                .latest_event(&pod.meta.namespace, &pod.key(), "Unhealthy")
                .await
            {
                failure.message += &format!(": {}", probe.trim());
            }
            failure
        }
        _ => failure,
    }
}

async fn explain_scheduling(
    reader: &Reader<'_>,
    pod: &Pod,
    failure: &StartFailure,
) -> Option<StartFailure> {
    let (nodes, namespace) = (reader.nodes().await?, &pod.meta.namespace);
    let list_pods = async |listing: Listing| {
        reader.ok_or_record("pods", listing.collect::<PodPlacement>(reader.api).await)
    };
    let by_name = Listing::of(Kind::Pod, namespace)
        .with("fieldSelector", format!("metadata.name={}", pod.meta.name));
    let placement = list_pods(by_name).await?.pop()?;

    let mut avoided_pods = Vec::new();
    for term in placement.anti_affinity() {
        let Some(selector) = &term.label_selector else {
            continue;
        };
        for namespace in term.namespaces(namespace) {
            let pods = list_pods(Listing::of(Kind::Pod, namespace).selected_by(selector)).await?;
            avoided_pods.extend(pods.into_iter().map(|pod| (term, pod)));
        }
    }
    Some(summarize(
        failure,
        nodes.len(),
        &obstacles::find(&placement, nodes, &avoided_pods),
    ))
}

fn summarize(
    failure: &StartFailure,
    node_count: usize,
    obstacles: &[(&str, SchedulingObstacle)],
) -> StartFailure {
    let causes = describe(obstacles);
    let mut message = failure
        .message
        .split(" preemption:")
        .next()
        .unwrap_or_default()
        .to_owned();
    let by_node = || obstacles.chunk_by(|a, b| a.0 == b.0);
    if causes.is_empty() || by_node().count() < node_count {
        // A node passes these filters, so the cause is one that only the scheduler knows.
        if !causes.is_empty() {
            message += &format!(" Also, {causes}");
        }
        return StartFailure {
            message,
            ..failure.clone()
        };
    }
    // Removing an obstacle helps only where it is a node's only one.
    let removable: BTreeSet<_> = by_node()
        .filter(|of_node| of_node.len() == 1)
        .map(|of_node| &of_node[0].1)
        .collect();
    let mut fixes = vec!["add a node that the pod may run on".to_owned()];
    fixes.extend(removable.iter().take(SHOWN).map(|obstacle| obstacle.fix()));
    fixes.dedup();
    StartFailure {
        reason: failure.reason.clone(),
        message: format!("{causes}. The scheduler says: {message}"),
        fix: Some(fixes.join(", or ")),
        yaml: removable.iter().find_map(|obstacle| obstacle.yaml()),
    }
}

fn describe(obstacles: &[(&str, SchedulingObstacle)]) -> String {
    let mut nodes_by_obstacle = BTreeMap::<&SchedulingObstacle, Vec<&str>>::new();
    for (node, obstacle) in obstacles {
        nodes_by_obstacle.entry(obstacle).or_default().push(node);
    }
    let shown = nodes_by_obstacle.iter().take(SHOWN);
    let mut causes: Vec<_> = shown
        .map(|(obstacle, nodes)| format!("{obstacle} rules out {}", name_nodes(nodes)))
        .collect();
    if nodes_by_obstacle.len() > SHOWN {
        causes.push(format!(
            "and {} more like these",
            nodes_by_obstacle.len() - SHOWN
        ));
    }
    causes.join("; ")
}

fn name_nodes(nodes: &[&str]) -> String {
    match nodes {
        [node] => format!("node {node}"),
        _ if nodes.len() <= SHOWN => format!("nodes {}", nodes.join(", ")),
        _ => format!(
            "nodes {} and {} more",
            nodes[..SHOWN].join(", "),
            nodes.len() - SHOWN
        ),
    }
}
