//! Running the rules on the manifests.

mod clusters;
mod environments;
mod placed;

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    path::Path,
    ptr,
};

use k8s_openapi::jiff::Timestamp;

pub use self::{clusters::Clusters, environments::MAX_PAIRS};
use self::{clusters::Member, environments::Environments, placed::Placed};
use super::{
    kinds,
    manifests::{Contents, Manifest},
    plan::FailedRender,
    repeats,
    stream::{Cluster, Stream},
};
use crate::{
    model::{Hpa, Key, Kind, KindSet, Meta, Object, ReleaseHook},
    policy::{Config, Policy},
    report::Entry,
    rules::{
        self, Edit, Finding, Inventory, Origin, View, invalid_hpa, removed_api, target_missing,
        target_reference,
    },
};

/// A finding, and the manifest that has to change.
pub struct ManifestFinding {
    pub entry: Entry,
    /// A position among the manifests.
    pub manifest: usize,
    /// What `--fix` changes.
    pub repair: Option<Edit>,
}

#[derive(Default)]
pub struct ManifestFindings {
    /// In the order of their manifests.
    pub findings: Vec<ManifestFinding>,
    /// The HPAs whose copies make more than `MAX_PAIRS` pairs with those of their target.
    pub past_limit: Vec<usize>,
}

pub struct Judge<'a> {
    pub config: &'a Config,
    pub streams: &'a [Stream],
    pub contents: &'a Contents,
    pub failed: &'a [FailedRender],
}

/// The objects of one cluster. They are known by their positions in `members` and `placed`.
struct ClusterObjects<'a> {
    cluster: &'a Cluster,
    members: &'a [Member<'a>],
    placed: &'a [Placed<'a>],
    environments: Environments<'a>,
    /// The copies of an object have one key, so they are found by their addresses.
    position_of: HashMap<*const Meta, usize>,
    /// The text of the documents that could not be read.
    unread: &'a [&'a str],
}

impl Judge<'_> {
    pub fn judge(&self) -> ManifestFindings {
        let mut found = ManifestFindings {
            findings: self.text_findings(),
            ..ManifestFindings::default()
        };
        let clusters = Clusters::new(self.streams, &self.contents.manifests);
        let paths: Vec<Vec<&OsStr>> = self
            .streams
            .iter()
            .map(|stream| stream.destination.path.iter().collect())
            .collect();
        let app_files: Vec<_> = self.streams.iter().map(app_files).collect();
        let undeployed_limit_ranges = clusters.undeployed_limit_ranges();
        for (cluster, members) in &clusters.members {
            let unread = self.unread_in(cluster);
            let mut other_limit_ranges = HashSet::new();
            if **cluster != Cluster::Unknown {
                other_limit_ranges.clone_from(&undeployed_limit_ranges);
            }
            if self
                .failed
                .iter()
                .any(|it| it.has_limit_range && it.destination.cluster == **cluster)
                || unread
                    .iter()
                    .any(|text| text.contains(Kind::LimitRange.name()))
            {
                other_limit_ranges.insert("");
            }
            let placed: Vec<_> = members
                .iter()
                .map(|it| self.place(it, &paths, &app_files))
                .collect();
            let addresses = members
                .iter()
                .map(|member| ptr::from_ref(member.object.meta()));
            let objects = ClusterObjects {
                cluster,
                members,
                placed: &placed,
                environments: Environments::new(&placed, &other_limit_ranges),
                position_of: addresses.zip(0..).collect(),
                unread: &unread,
            };
            self.judge_cluster(&objects, &mut found);
        }
        found.findings = without_repeats(found.findings);
        found
    }

    fn place<'m>(
        &self,
        member: &Member<'m>,
        paths: &'m [Vec<&OsStr>],
        app_files: &'m [Vec<&Path>],
    ) -> Placed<'m> {
        Placed {
            object: member.object,
            key: member.object.key(),
            namespace: &member.manifest.namespace,
            path: &paths[member.manifest.stream],
            is_rendered: self.stream_of(member).render().is_some(),
            app_files: &app_files[member.manifest.stream],
        }
    }

    fn unread_in(&self, cluster: &Cluster) -> Vec<&str> {
        let documents = self.contents.unread.iter();
        documents
            .filter(|unread| self.streams[unread.stream].destination.cluster == *cluster)
            .map(|unread| &self.streams[unread.stream].text()[unread.document.bytes.clone()])
            .collect()
    }

    fn text_findings(&self) -> Vec<ManifestFinding> {
        let manifests = &self.contents.manifests;
        let objects = manifests
            .iter()
            .filter_map(|manifest| manifest.object.as_ref());
        let has_labels =
            |object: &&Object| object.namespace().is_some_and(|it| !it.labels.is_empty());
        let namespaces: Inventory = objects.filter(has_labels).cloned().collect();
        let mut findings = Vec::new();
        for (at, manifest) in manifests.iter().enumerate() {
            for finding in &manifest.text_findings {
                let own = Inventory::from_iter(manifest.object.clone());
                let namespace = match &manifest.object {
                    Some(Object::Namespace(namespace)) => &namespace.meta.name,
                    _ => &manifest.namespace,
                };
                let view = View::new(Origin::Files, namespace, KindSet::default());
                let finding = finding
                    .clone()
                    .certain_if(self.is_deployed_as_written(manifest, finding));
                findings.extend(self.apply_config(&view.with(&namespaces).with(&own), finding, at));
            }
        }
        findings
    }

    fn is_deployed_as_written(&self, manifest: &Manifest, finding: &Finding) -> bool {
        let stream = &self.streams[manifest.stream];
        let Some(render) = stream.render() else {
            // It may be a patch that is no longer used.
            return !stream.is_unlisted() || finding.rule != &invalid_hpa::RULE;
        };
        if finding.rule != &removed_api::RULE {
            return !render.lacks_values(&manifest.document);
        }
        // `helm template` tells a chart that removed versions are served. A cluster would not.
        let document = &render.text[manifest.document.bytes.clone()];
        let version = document
            .lines()
            .find_map(|line| line.strip_prefix("apiVersion:"));
        let test = format!(
            "Has \"{}",
            version.unwrap_or_default().trim_matches([' ', '"', '\''])
        );
        !render
            .ingredients
            .resources
            .iter()
            .any(|file| file.text.contains(&test))
    }

    fn judge_cluster(&self, objects: &ClusterObjects, found: &mut ManifestFindings) {
        for (at, member) in objects.members.iter().enumerate() {
            let Some(hpa) = member.object.hpa() else {
                continue;
            };
            let Some(targets) = objects.environments.targets(at) else {
                found.past_limit.push(member.position);
                continue;
            };
            if targets.is_empty() {
                found
                    .findings
                    .extend(self.judge_pair(objects, hpa, at, None));
            }
            for target in targets {
                found
                    .findings
                    .extend(self.judge_pair(objects, hpa, at, Some(target)));
            }
        }
    }

    /// The findings on an HPA with one copy of its target, among all that is applied with them.
    fn judge_pair(
        &self,
        objects: &ClusterObjects,
        hpa: &Hpa,
        at: usize,
        target: Option<usize>,
    ) -> Vec<ManifestFinding> {
        let pair: Vec<_> = [at].into_iter().chain(target).collect();
        let mut namespaces = pair.iter().map(|member| objects.placed[*member].namespace);
        let namespace = namespaces.find(|name| !name.is_empty()).unwrap_or_default();
        let mut top: Inventory = pair
            .iter()
            .map(|member| objects.placed[*member].object.clone())
            .collect();
        if target.is_none() && objects.placed[at].is_rendered {
            // The view may have a copy of the target that belongs to another overlay.
            top.set(hpa.target.clone(), None);
        }
        let view = objects.environments.view(at, target, namespace).with(&top);
        let position = |key: &Key| {
            let address = ptr::from_ref(view.get(key).found()?.meta());
            objects.position_of.get(&address).copied()
        };

        let mut findings = Vec::new();
        for mut finding in rules::check(&view, hpa) {
            let may_be_target = |text: &&str| kinds::declares(text, hpa.target.kind_name());
            if finding.rule == &target_missing::RULE && objects.unread.iter().any(may_be_target) {
                continue;
            }
            if finding.rule == &target_missing::RULE
                && self.has_remote_render(objects.cluster, namespace)
            {
                finding.fix.action =
                    "pass --fetch, since it may be in a remote chart or base".into();
            }
            let involved: Vec<_> = finding
                .involved()
                .filter_map(|key| position(&key))
                .collect();
            let lacks_values = |member: &usize| {
                let member = &objects.members[*member];
                self.stream_of(member)
                    .render()
                    .is_some_and(|it| it.lacks_values(&member.manifest.document))
            };
            let is_certain = involved
                .iter()
                .all(|other| self.is_applied_with(objects, &pair, *other, namespace))
                && (finding.rule == &target_reference::RULE || !involved.iter().any(lacks_values));
            let subject = objects.members[position(&finding.subject).unwrap_or(at)].position;
            findings.extend(self.apply_config(&view, finding.certain_if(is_certain), subject));
        }
        findings
    }

    /// Whether `other` is sure to be in one namespace with an HPA and its target.
    fn is_applied_with(
        &self,
        objects: &ClusterObjects,
        pair: &[usize],
        other: usize,
        namespace: &str,
    ) -> bool {
        let (hpa, member) = (&objects.members[pair[0]], &objects.members[other]);
        let placed = &objects.placed[other];
        // Without a namespace, an object in another folder may be meant for another place.
        let is_in_namespace = (!placed.namespace.is_empty() && placed.namespace == namespace)
            || pair
                .iter()
                .any(|own| objects.placed[*own].folder() == placed.folder());
        let are_alternatives = *objects.cluster == Cluster::Unknown
            && !pair.contains(&other)
            && self.may_be_alternatives(hpa, member);
        is_in_namespace && !are_alternatives && self.is_optional(hpa) == self.is_optional(member)
    }

    /// Nothing says whether two kustomizations go to one cluster. They are assumed to if they are
    /// separate apps: each has a workload, and they share no base.
    fn may_be_alternatives(&self, one: &Member, other: &Member) -> bool {
        let (Some(first), Some(second)) =
            (self.stream_of(one).render(), self.stream_of(other).render())
        else {
            return false;
        };
        if one.manifest.stream == other.manifest.stream {
            return false;
        }
        let has_workload = |text: &str| {
            kinds::pod_makers().any(|kind| {
                text.lines()
                    .any(|line| line.strip_prefix("kind: ") == Some(kind))
            })
        };
        let share_base = first
            .ingredients
            .folders
            .iter()
            .any(|it| second.ingredients.folders.contains(it));
        share_base || !has_workload(&first.text) || !has_workload(&second.text)
    }

    fn has_remote_render(&self, cluster: &Cluster, namespace: &str) -> bool {
        self.failed.iter().any(|render| {
            let destination = &render.destination;
            render.is_remote
                && destination.cluster == *cluster
                && ["", namespace].contains(&destination.namespace.as_str())
        })
    }

    /// Whether it may never be applied with the rest.
    fn is_optional(&self, member: &Member) -> bool {
        member.is_guest
            || self.stream_of(member).is_unlisted()
            || member.object.meta().hook == Some(ReleaseHook::Test)
    }

    fn stream_of(&self, member: &Member) -> &Stream {
        &self.streams[member.manifest.stream]
    }

    /// `None` if the config or an exception switches the finding off.
    fn apply_config(
        &self,
        view: &View,
        mut finding: Finding,
        manifest: usize,
    ) -> Option<ManifestFinding> {
        let policy = Policy::new(self.config, view, Timestamp::now());
        if policy.exception(&finding).is_some() {
            return None;
        }
        let severity = policy.severity(&finding)?;
        let repair = policy.repair(&finding);
        policy.mention_expiry(&mut finding);
        Some(ManifestFinding {
            entry: Entry::new(severity, view.namespace, finding),
            manifest,
            repair,
        })
    }
}

fn app_files(stream: &Stream) -> Vec<&Path> {
    let render = match stream.destination.cluster {
        Cluster::Unknown => stream.render(),
        _ => None,
    };
    let is_app = |text: &str| {
        kinds::pod_makers()
            .chain(kinds::autoscalers())
            .any(|kind| kinds::declares(text, kind))
    };
    let files = render.into_iter().flat_map(|it| &it.ingredients.resources);
    files
        .filter(|file| is_app(&file.text))
        .map(|file| file.path.as_path())
        .collect()
}

/// Copies of one HPA that share a target, or the reverse, give the same finding.
fn without_repeats(findings: Vec<ManifestFinding>) -> Vec<ManifestFinding> {
    let identity = |it: &ManifestFinding| Some((it.manifest, it.entry.finding.problem.clone()));
    let mut kept: Vec<_> = repeats::group(findings, identity, |it| it.entry.severity)
        .into_iter()
        .filter_map(|group| group.into_iter().next())
        .collect();
    kept.sort_by_key(|finding| finding.manifest);
    kept
}
