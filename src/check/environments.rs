//! Which objects will meet in a cluster.
//!
//! Files are taken to be applied together, until two hold a copy of one HPA or workload. The
//! folders or files at which their paths part are then separate environments. Each environment
//! also sees what lies outside them all.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
};

use crate::{
    model::{Key, Kind, KindSet, Object},
    rules::{Inventory, Origin, View},
};

/// The most copies of a target that one HPA is judged against.
const MAX_COPIES: usize = 100;

/// An object, and where it is written.
pub struct Placed<'a> {
    pub object: &'a Object,
    pub key: Key,
    /// The parts of its file's path.
    pub path: &'a [&'a OsStr],
}

impl Placed<'_> {
    /// Empty where the file leaves it out.
    pub fn namespace(&self) -> &str {
        &self.object.meta().namespace
    }

    pub fn folder(&self) -> &[&OsStr] {
        &self.path[..self.path.len().saturating_sub(1)]
    }

    fn shared_depth(&self, other: &Self) -> usize {
        self.path.iter().zip(other.path).take_while(|(own, other)| own == other).count()
    }

    /// Namespaces and the like are often repeated within one environment.
    fn tells_environments_apart(&self) -> bool {
        self.key.kind == Kind::Hpa || self.key.kind.is_workload()
    }
}

#[derive(Default)]
struct Environment<'a> {
    parent: Option<usize>,
    namespaces: BTreeMap<&'a str, Inventory>,
    /// Some LimitRange names its namespace.
    has_limited_namespace: bool,
}

/// Objects are known by their positions in `placed`, which is in the order of their paths.
pub struct Environments<'a> {
    placed: &'a [Placed<'a>],
    environments: Vec<Environment<'a>>,
    environment_of: Vec<usize>,
    /// The copies of each object in one namespace or, under `None`, in any.
    copies: HashMap<(&'a Key, Option<&'a str>), Vec<usize>>,
}

impl<'a> Environments<'a> {
    pub fn new(placed: &'a [Placed<'a>]) -> Self {
        let mut copies: HashMap<_, Vec<_>> = HashMap::new();
        for (at, item) in placed.iter().enumerate().filter(|(_, item)| item.tells_environments_apart()) {
            for namespace in [Some(item.namespace()), None] {
                copies.entry((&item.key, namespace)).or_default().push(at);
            }
        }
        let environments = vec![Environment::default()];
        let mut all = Self { placed, environments, environment_of: vec![0; placed.len()], copies };
        all.divide(&Vec::from_iter(0..placed.len()), 0, 0);
        for (item, &environment) in placed.iter().zip(&all.environment_of) {
            let environment = &mut all.environments[environment];
            environment.namespaces.entry(item.namespace()).or_default().insert(item.object.clone());
            environment.has_limited_namespace |= item.key.kind == Kind::LimitRange && !item.namespace().is_empty();
        }
        all
    }

    /// Sorts objects whose paths agree up to `depth` into environments. Within a file, each object
    /// is a branch of its own.
    fn divide(&mut self, members: &[usize], depth: usize, environment: usize) {
        let placed = self.placed;
        let same_branch = |a: &usize, b: &usize| {
            placed[*a].path.get(depth).is_some_and(|part| Some(part) == placed[*b].path.get(depth))
        };
        for branch in members.chunk_by(same_branch) {
            let has_copy_elsewhere = |&member: &usize| {
                let (first, last) = (branch[0], branch[branch.len() - 1]);
                self.twins(member).any(|copies| {
                    within(copies, members[0], members[members.len() - 1]).len() > within(copies, first, last).len()
                })
            };
            let mut own = environment;
            if branch.len() < members.len() && branch.iter().any(has_copy_elsewhere) {
                own = self.environments.len();
                self.environments.push(Environment { parent: Some(environment), ..Environment::default() });
            }
            match branch {
                [only] => self.environment_of[*only] = own,
                _ => self.divide(branch, depth + 1, own),
            }
        }
    }

    fn twins(&self, member: usize) -> impl Iterator<Item = &[usize]> {
        self.candidates(&self.placed[member].key, self.placed[member].namespace())
    }

    /// The lists of objects that a key may mean in a namespace. One without a namespace may be in any.
    fn candidates(&self, key: &'a Key, namespace: &'a str) -> impl Iterator<Item = &[usize]> {
        let namespaces = if namespace.is_empty() { [Some(""), None] } else { [Some(namespace), Some("")] };
        namespaces.into_iter().filter_map(move |namespace| self.copies.get(&(key, namespace))).map(Vec::as_slice)
    }

    /// The copies of an HPA's target that lie nearest to it.
    pub fn targets(&self, hpa: usize) -> &[usize] {
        let item = &self.placed[hpa];
        let lists = item.object.target().into_iter().flat_map(|target| self.candidates(target, item.namespace()));
        let nearness = |copies: &[usize]| {
            let after = copies.partition_point(|&copy| copy < hpa);
            let neighbours = copies[after.saturating_sub(1)..].iter().take(2);
            neighbours.map(|&copy| item.shared_depth(&self.placed[copy])).max().unwrap_or_default()
        };
        let Some(copies) = lists.min_by_key(|copies| std::cmp::Reverse(nearness(copies))) else { return &[] };
        let depth = nearness(copies);
        let targets = self.near(copies, hpa, depth);
        let peers = self.twins(hpa).next().map_or(&[][..], |peers| self.near(peers, hpa, depth));
        match peers.binary_search(&hpa) {
            // hpa-dev.yaml goes with web-dev.yaml, and hpa-prod.yaml with web-prod.yaml.
            Ok(rank) if peers.len() == targets.len() => &targets[rank..=rank],
            _ => &targets[..targets.len().min(MAX_COPIES)],
        }
    }

    /// Those of `copies` whose paths agree with that of `member` up to `depth`.
    fn near<'c>(&self, copies: &'c [usize], member: usize, depth: usize) -> &'c [usize] {
        let is_near = |copy: usize| self.placed[member].shared_depth(&self.placed[copy]) >= depth;
        let start = copies.partition_point(|&copy| copy < member && !is_near(copy));
        &copies[start..copies.partition_point(|&copy| copy < member || is_near(copy))]
    }

    /// What these objects see in a namespace.
    pub fn view(&self, members: impl Iterator<Item = usize>, namespace: &'a str) -> View<'_> {
        let lineage = |member: usize| {
            std::iter::successors(Some(self.environment_of[member]), |&inner| self.environments[inner].parent)
        };
        let mut visible: Vec<_> = members.flat_map(lineage).collect();
        visible.sort_unstable();
        visible.dedup();
        let visible = || visible.iter().map(|&environment| &self.environments[environment]);
        let mut listed: KindSet = Kind::all().filter(|kind| *kind != Kind::ApiService).collect();
        let mut named = Some(namespace).filter(|name| !name.is_empty());
        if named.is_none() {
            // They are taken to be bound for the one namespace that the files name. Among several,
            // nobody can tell whether a LimitRange will supply their requests.
            let names = visible().flat_map(|environment| environment.namespaces.keys().copied());
            let mut names = names.filter(|name| !name.is_empty());
            named = names.next().filter(|first| names.all(|name| name == *first));
            if named.is_none() && visible().any(|environment| environment.has_limited_namespace) {
                listed.remove(Kind::LimitRange);
            }
        }
        let namespaces = [""].into_iter().chain(named);
        let layers =
            namespaces.flat_map(|name| visible().filter_map(move |environment| environment.namespaces.get(name)));
        layers.fold(View::new(Origin::Files, namespace, listed), View::with)
    }
}

/// Those of the sorted `positions` from `first` to `last`.
fn within(positions: &[usize], first: usize, last: usize) -> &[usize] {
    &positions[positions.partition_point(|&at| at < first)..positions.partition_point(|&at| at <= last)]
}
