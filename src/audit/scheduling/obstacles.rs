//! The scheduler's filters that a person can do something about.

use std::{collections::HashMap, fmt};

use serde::Deserialize;

use crate::model::{Labels, Requirement, Selector, Text};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WithSpec<Spec: Default> {
    metadata: Metadata,
    spec: Spec,
}

pub type Node = WithSpec<NodeSpec>;
/// The fields of a pod that decide where it runs.
pub type PodPlacement = WithSpec<Placement>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: Text,
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    node_name: Text,
    node_selector: Labels,
    tolerations: Vec<Taint>,
    affinity: Affinity,
}

/// A taint or, with an operator, a toleration.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default)]
pub struct Taint {
    key: Text,
    value: Text,
    effect: Text,
    operator: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Required<NodeTerms>,
    pod_anti_affinity: Required<Vec<PodTerm>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Required<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    terms: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTerms {
    node_selector_terms: Vec<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    pub label_selector: Option<Selector>,
    namespaces: Vec<Text>,
    namespace_selector: Option<Selector>,
    topology_key: Text,
}

impl PodTerm {
    /// The namespaces in which the term looks for pods. The empty name means all.
    pub fn namespaces<'a>(&'a self, own: &'a str) -> Vec<&'a str> {
        match &self.namespace_selector {
            Some(selector) if selector.is_empty() => vec![""],
            None if self.namespaces.is_empty() => vec![own],
            _ => self.namespaces.iter().map(Text::as_str).collect(),
        }
    }
}

impl PodPlacement {
    pub fn anti_affinity(&self) -> &[PodTerm] {
        &self.spec.affinity.pod_anti_affinity.terms
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.spec.tolerations.iter().any(|toleration| {
            let any_value = toleration.operator == "Exists";
            (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (toleration.key == taint.key || (toleration.key.is_empty() && any_value))
                && (any_value || toleration.value == taint.value)
        })
    }

    fn has_affinity_for(&self, node: &Node) -> bool {
        let holds = |rule: &Requirement| {
            let value = node.metadata.labels.get(&rule.key);
            let number = |text: Option<&Text>| text?.parse::<i64>().ok();
            match (
                rule.operator.as_str(),
                number(value).zip(number(rule.values.first())),
            ) {
                ("Gt", Some((has, bound))) => has > bound,
                ("Lt", Some((has, bound))) => has < bound,
                _ => rule.accepts(value),
            }
        };
        let terms = &self.spec.affinity.node_affinity.terms.node_selector_terms;
        terms.is_empty()
            || terms
                .iter()
                .any(|term| term.match_expressions.iter().all(holds))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum SchedulingObstacle<'a> {
    AntiAffinity { selector: String, topology: &'a str },
    Taint(&'a Taint),
    NodeSelector(String),
    NodeAffinity,
}

/// Each node's name with each thing that keeps the pod off it. `avoided_pods` are the pods that the
/// pod's anti-affinity terms select.
pub fn find<'a>(
    pod: &PodPlacement,
    nodes: &'a [Node],
    avoided_pods: &[(&'a PodTerm, PodPlacement)],
) -> Vec<(&'a str, SchedulingObstacle<'a>)> {
    let occupied = occupied_domains(nodes, avoided_pods);
    let node_selector = Selector::from(pod.spec.node_selector.clone());
    let mut found = Vec::new();
    for node in nodes {
        let labels = &node.metadata.labels;
        let mut add = |obstacle| found.push((node.metadata.name.as_str(), obstacle));
        for term in labels
            .iter()
            .filter_map(|(key, value)| occupied.get(&(key, value)))
        {
            let selector = term
                .label_selector
                .as_ref()
                .map(Selector::to_string)
                .unwrap_or_default();
            add(SchedulingObstacle::AntiAffinity {
                selector,
                topology: &term.topology_key,
            });
        }
        for taint in &node.spec.taints {
            if taint.effect != "PreferNoSchedule" && !pod.tolerates(taint) {
                add(SchedulingObstacle::Taint(taint));
            }
        }
        if !node_selector.matches(labels) {
            add(SchedulingObstacle::NodeSelector(node_selector.to_string()));
        }
        if !pod.has_affinity_for(node) {
            add(SchedulingObstacle::NodeAffinity);
        }
    }
    found
}

/// The node labels, such as a host name or a zone, under which an avoided pod runs.
fn occupied_domains<'a>(
    nodes: &'a [Node],
    avoided_pods: &[(&'a PodTerm, PodPlacement)],
) -> HashMap<(&'a Text, &'a Text), &'a PodTerm> {
    let by_name: HashMap<_, _> = nodes
        .iter()
        .map(|node| (&node.metadata.name, node))
        .collect();
    let mut occupied = HashMap::new();
    for (term, pod) in avoided_pods {
        if let Some(node) = by_name.get(&pod.spec.node_name)
            && let Some(domain) = node.metadata.labels.get(&term.topology_key)
        {
            occupied.insert((&term.topology_key, domain), *term);
        }
    }
    occupied
}

impl SchedulingObstacle<'_> {
    pub fn fix(&self) -> String {
        match self {
            Self::AntiAffinity { .. } => {
                "make the anti-affinity preferred, or run fewer replicas".into()
            }
            Self::Taint(taint) if taint.key == "node.kubernetes.io/unschedulable" => {
                "uncordon the node".into()
            }
            Self::Taint(taint) if taint.is_a_condition() => {
                format!("clear the node's {}", taint.key)
            }
            Self::Taint(taint) => format!("tolerate {}", taint.key),
            Self::NodeSelector(labels) => format!("label a node {labels}"),
            Self::NodeAffinity => "relax the node affinity".into(),
        }
    }

    /// What to add to the pod template.
    pub fn yaml(&self) -> Option<String> {
        match self {
            Self::Taint(taint) if !taint.is_a_condition() => Some(format!(
                "tolerations:\n- key: {}\n  operator: Exists\n  effect: {}",
                taint.key, taint.effect
            )),
            _ => None,
        }
    }
}

impl Taint {
    /// Kubernetes sets these on a node that is unhealthy or cordoned, so a toleration is not a fix.
    fn is_a_condition(&self) -> bool {
        self.key.starts_with("node.kubernetes.io/")
    }
}

impl fmt::Display for SchedulingObstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AntiAffinity { selector, topology } => {
                write!(f, "required anti-affinity to {selector} by {topology}")
            }
            Self::Taint(Taint {
                key, value, effect, ..
            }) if value.is_empty() => write!(f, "taint {key}:{effect}"),
            Self::Taint(Taint {
                key, value, effect, ..
            }) => write!(f, "taint {key}={value}:{effect}"),
            Self::NodeSelector(labels) => write!(f, "nodeSelector {labels}"),
            Self::NodeAffinity => f.write_str("required node affinity"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn obstacles(pod: &str, node: &str) -> Vec<String> {
        let (pod, nodes): (PodPlacement, [Node; 1]) = (
            serde_saphyr::from_str(pod).unwrap(),
            [serde_saphyr::from_str(node).unwrap()],
        );
        find(&pod, &nodes, &[])
            .iter()
            .map(|(_, obstacle)| obstacle.to_string())
            .collect()
    }

    #[test]
    fn a_toleration_must_match_key_value_and_effect() {
        let node = "spec: {taints: [{key: gpu, value: a100, effect: NoSchedule}, {key: soft, effect: PreferNoSchedule}]}";
        let with =
            |toleration: &str| obstacles(&format!("spec: {{tolerations: [{toleration}]}}"), node);
        for fitting in [
            "{operator: Exists}",
            "{key: gpu, operator: Exists}",
            "{key: gpu, value: a100}",
        ] {
            assert_eq!(with(fitting), [""; 0], "{fitting}");
        }
        for other in [
            "{key: gpu}",
            "{key: tpu, operator: Exists}",
            "{operator: Exists, effect: NoExecute}",
        ] {
            assert_eq!(with(other), ["taint gpu=a100:NoSchedule"], "{other}");
        }
    }

    #[test]
    fn node_selector_and_affinity_go_by_the_nodes_labels() {
        let pod = "spec: {nodeSelector: {disk: ssd}, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
            {nodeSelectorTerms: [{matchExpressions: [{key: cores, operator: Gt, values: ['8']}]}]}}}}";
        assert_eq!(
            obstacles(pod, "metadata: {labels: {disk: ssd, cores: '16'}}"),
            [""; 0]
        );
        assert_eq!(
            obstacles(pod, "metadata: {labels: {cores: '8'}}"),
            ["nodeSelector disk=ssd", "required node affinity"]
        );
    }
}
