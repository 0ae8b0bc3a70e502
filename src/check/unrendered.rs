//! Files that Helm or kustomize has yet to turn into manifests.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use super::{
    source::{Source, display},
    yaml::{self, Node},
};
use crate::report::{Notice, NoticeKind};

const KUSTOMIZATION_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const INCLUDING_KEYS: [&str; 3] = ["resources", "bases", "components"];
/// The keys of a kustomization that change nothing that a rule reads.
const INERT_KEYS: [&str; 8] = [
    "apiVersion",
    "kind",
    "metadata",
    "namespace",
    "images",
    "configMapGenerator",
    "secretGenerator",
    "generatorOptions",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// It reaches the cluster as it is written.
    Whole,
    /// Complete objects that an overlay may still change.
    Base,
    /// A template or a patch.
    Fragment,
}

#[derive(Default)]
struct Kustomization {
    /// The files and folders that it includes.
    included: BTreeSet<PathBuf>,
    /// Every other file that it names.
    patches: BTreeSet<PathBuf>,
    /// What it builds is more than its files joined together.
    transforms: bool,
}

/// The form of each source, and for each chart or overlay a notice of the command that renders it.
pub fn classify(sources: &[Source], notices: &mut Vec<Notice>) -> Vec<Form> {
    let folders: BTreeSet<_> = sources.iter().flat_map(folders_of).collect();
    let templates: BTreeSet<_> = folders.iter().copied().filter(|folder| holds_templates(folder)).collect();
    let builds: BTreeMap<_, _> = folders.iter().filter_map(|&dir| Some((dir, Kustomization::read(dir)?))).collect();
    let included: BTreeSet<&Path> = builds.values().flat_map(|build| &build.included).map(PathBuf::as_path).collect();
    let unfinished: BTreeMap<_, _> =
        builds.iter().filter(|(dir, build)| build.transforms || included.contains(*dir)).collect();
    let bases: BTreeSet<_> = unfinished.values().flat_map(|build| &build.included).collect();
    let patches: BTreeSet<_> = builds.values().flat_map(|build| &build.patches).collect();

    let mut commands = BTreeMap::new();
    let classify = |source: &Source| {
        if let Some(chart) = folders_of(source).filter(|dir| templates.contains(dir)).last().and_then(Path::parent) {
            commands.insert(chart.to_owned(), ("a Helm chart", "helm template"));
            return Form::Fragment;
        }
        let is_beside_overlay = source.path.parent().is_some_and(|dir| unfinished.contains_key(&dir));
        let form = match bases.contains(&source.path) {
            true => Form::Base,
            false if is_beside_overlay || patches.contains(&source.path) => Form::Fragment,
            false => return Form::Whole,
        };
        if let Some(top) = folders_of(source).find(|dir| unfinished.contains_key(dir) && !included.contains(dir)) {
            commands.insert(top.to_owned(), ("a kustomization", "kubectl kustomize"));
        }
        form
    };
    let forms = sources.iter().map(classify).collect();

    let here = fs::canonicalize(".").unwrap_or_default();
    notices.extend(commands.into_iter().map(|(folder, (what, command))| {
        let name = display(&folder.strip_prefix(&here).map_or(folder.clone(), |inner| Path::new(".").join(inner)));
        let name = name.trim_end_matches('/');
        let argument = shlex::try_quote(name).unwrap_or(name.into());
        let message = format!("{what} has to be rendered first: {command} {argument} | scaleguard check -");
        Notice::new(NoticeKind::Skipped, name.into(), message)
    }));
    forms
}

/// Whether a fault here comes from a placeholder that a tool will fill in. A template's action
/// upsets the parser anywhere on its line or on the next. A variable upsets only its own value.
pub fn is_placeholder(document: &str, at: usize) -> bool {
    let [start, at, end] = [at.saturating_sub(200), at, at + 200].map(|bound| document.floor_char_boundary(bound));
    let line_start = document[start..at].rfind(['\n', '\r']).map_or(start, |found| start + found + 1);
    let first_of = |from: usize, ends: &[&str]| {
        ends.iter().fold(&document[from..end], |text, end| text.split(end).next().unwrap_or_default())
    };
    let line = first_of(line_start, &["\n", "\r", " #"]);
    // Within braces the parser stops just past the dollar sign.
    let value = first_of(at - usize::from(document[..at].ends_with('$')), &["\n", "\r", " ", ","]);
    let previous = document[start..line_start].trim_end().rsplit(['\n', '\r']).next().unwrap_or_default().trim_start();
    ["{{", "{%", "<%"].iter().any(|action| line.contains(action) || previous.starts_with(action))
        || ["${", "$("].iter().any(|variable| value.contains(variable))
}

/// From the innermost outwards.
fn folders_of(source: &Source) -> impl Iterator<Item = &Path> {
    source.path.ancestors().skip(1).filter(|folder| folder.is_absolute())
}

fn holds_templates(folder: &Path) -> bool {
    folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file()
}

impl Kustomization {
    fn read(folder: &Path) -> Option<Self> {
        let file = KUSTOMIZATION_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())?;
        let text = Source::read(file.clone(), &file).map(|source| source.text).unwrap_or_default();
        let Ok(root) = yaml::parse(&text) else { return Some(Self { transforms: true, ..Self::default() }) };
        let resolve = |node: &Node| fs::canonicalize(folder.join(node.text()?)).ok();
        let mut build = Self { transforms: root.text_at(&["kind"]) == "Component", ..Self::default() };
        for (key, value) in root.fields().filter(|(key, _)| !INERT_KEYS.contains(key)) {
            if INCLUDING_KEYS.contains(&key) {
                build.transforms |= value.items().any(|item| !resolve(item).is_some_and(|path| path.is_file()));
                build.included.extend(value.items().filter_map(resolve));
            } else {
                build.transforms = true;
                build.patches.extend(value.items().filter_map(|item| resolve(item.get("path").unwrap_or(item))));
            }
        }
        Some(build)
    }
}
