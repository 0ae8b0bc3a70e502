//! Why a pod is Pending. The scheduler counts the nodes that each filter removed, and names
//! neither the nodes nor the taint, so the filters are run again here.

mod obstacles;

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

pub use self::obstacles::Node;
use self::obstacles::{Obstacle, Placed};
use super::Doctor;
use crate::{
    cluster::Listing,
    model::{Kind, Phase, Pod, Stuck},
};

/// How many kinds of obstacle are spelt out, and how many nodes are named for each.
const SHOWN: usize = 3;
/// A pod that is Pending for this long, with no reason given, is not about to start.
const SLOW_START: SignedDuration = SignedDuration::from_mins(5);

/// Why a pod does not start, in as much detail as the cluster gives.
pub async fn why_stuck(doctor: &Doctor<'_>, pod: &Pod) -> Option<Stuck> {
    if is_unschedulable(pod)
        && let Some(explained) = explain(doctor, pod).await
    {
        return Some(explained);
    }
    let is_overdue =
        pod.created.parse().is_ok_and(|created: Timestamp| Timestamp::now().duration_since(created) > SLOW_START);
    let unexplained =
        || Stuck { reason: "Pending".into(), message: format!("since {}", pod.created), remedy: None, paste: None };
    pod.stuck.as_deref().cloned().or_else(|| (pod.phase == Phase::Pending && is_overdue).then(unexplained))
}

pub fn is_unschedulable(pod: &Pod) -> bool {
    pod.stuck.as_ref().is_some_and(|stuck| stuck.reason == "Unschedulable")
}

async fn explain(doctor: &Doctor<'_>, pod: &Pod) -> Option<Stuck> {
    let (stuck, namespace) = (pod.stuck.as_deref()?, &pod.meta.namespace);
    let list_nodes = async || doctor.noting("nodes", Listing::core("nodes", "").collect(doctor.api).await);
    let nodes = doctor.nodes.get_or_init(list_nodes).await.as_ref()?;
    let list_pods = async |listing: Listing| doctor.noting("pods", listing.collect::<Placed>(doctor.api).await);
    let by_name = Listing::of(Kind::Pod, namespace).with("fieldSelector", format!("metadata.name={}", pod.meta.name));
    let placed = list_pods(by_name).await?.pop()?;

    let mut repellers = Vec::new();
    for term in placed.anti_affinity() {
        let Some(selector) = &term.label_selector else { continue };
        for namespace in term.namespaces(namespace) {
            let pods = list_pods(Listing::of(Kind::Pod, namespace).selected_by(selector)).await?;
            repellers.extend(pods.into_iter().map(|pod| (term, pod)));
        }
    }
    let mut blocked = BTreeMap::<Obstacle, Vec<&str>>::new();
    for (node, obstacle) in obstacles::find(&placed, nodes, &repellers) {
        blocked.entry(obstacle).or_default().push(node);
    }
    let causes =
        blocked.iter().take(SHOWN).map(|(obstacle, nodes)| format!("{obstacle} rules out {}", name_nodes(nodes)));
    let causes = Some(causes.collect::<Vec<_>>().join("; ")).filter(|causes| !causes.is_empty())?;
    let mut ways_out: Vec<_> = blocked.keys().take(SHOWN).map(Obstacle::way_out).collect();
    ways_out.dedup();
    let said = stuck.message.split(" preemption:").next().unwrap_or_default();
    if said.contains("Insufficient") {
        ways_out.push("lower its requests".into());
    }
    Some(Stuck {
        reason: stuck.reason.clone(),
        message: format!("{causes}. The scheduler says: {said}"),
        remedy: Some(format!("add a node, or {}", ways_out.join(", or "))),
        paste: blocked.keys().find_map(Obstacle::yaml),
    })
}

fn name_nodes(nodes: &[&str]) -> String {
    match nodes {
        [node] => format!("node {node}"),
        _ if nodes.len() <= SHOWN => format!("nodes {}", nodes.join(", ")),
        _ => format!("nodes {} and {} more", nodes[..SHOWN].join(", "), nodes.len() - SHOWN),
    }
}
