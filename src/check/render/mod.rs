//! Running the user's kustomize and helm. Nothing here writes into the repository.

mod cache;
mod chart;
mod helm;
mod kustomization;
mod kustomize;
mod program;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Result, anyhow};
use tempfile::TempDir;

use self::{cache::DownloadCache, chart::Charts, kustomization::Kustomizations};
pub use self::{
    chart::{Chart, ChartReference, RemoteChart},
    helm::{Release, Values, template_of},
    kustomization::kustomization_file,
    kustomize::Overlay,
};
use super::{
    input::{Input, InputFile},
    interrupt,
    yaml::{self, Node},
};
use crate::report::printable;

/// How to make a set of manifests.
pub enum Recipe {
    Kustomize(Overlay),
    Helm(Box<Release>),
    /// These files, as they are.
    Files(Vec<PathBuf>),
}

/// What a recipe reads.
#[derive(Clone, Default)]
pub struct Ingredients {
    /// Files of whole objects, or a chart's templates.
    pub resources: Vec<Arc<InputFile>>,
    /// Kustomizations, patches and values. One that overrides another comes before it.
    pub settings: Vec<Arc<InputFile>>,
    /// The folders of its kustomizations and charts.
    pub folders: Vec<PathBuf>,
    pub chart: Option<Arc<Chart>>,
    /// It also reads something that is not in the repository, and that is not in these lists.
    pub has_remote_part: bool,
    /// It names a file or folder that does not exist.
    pub has_missing_path: bool,
}

impl Ingredients {
    pub fn files(&self) -> impl Iterator<Item = &Arc<InputFile>> {
        self.settings.iter().chain(&self.resources)
    }

    /// Its files and folders.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let files = self.files().map(|file| &file.path);
        files.chain(&self.folders).map(PathBuf::as_path)
    }

    /// The file that an object of the output was made from. `text` is the object's document.
    pub fn file_of(&self, text: &str, object: &Node) -> Option<PathBuf> {
        let path = match (&self.chart, template_of(text)) {
            (Some(chart), Some(template)) => chart.template_path(template)?,
            _ => kustomize::origin_of(object).or_else(|| template_of(text).map(PathBuf::from))?,
        };
        fs::canonicalize(path).ok()
    }
}

pub struct Renderer<'a> {
    input: &'a Input,
    cache: DownloadCache,
    kustomizations: Kustomizations,
    charts: Charts,
    /// Holds every temporary file, and is removed when the renderer is dropped.
    scratch: OnceLock<std::io::Result<TempDir>>,
}

impl<'a> Renderer<'a> {
    pub fn new(input: &'a Input, may_fetch: bool) -> Self {
        Self {
            input,
            cache: DownloadCache::new(may_fetch),
            kustomizations: Kustomizations::default(),
            charts: Charts::default(),
            scratch: OnceLock::new(),
        }
    }

    /// Runs no program, except to download a chart under `--fetch`.
    pub fn ingredients(&self, recipe: &Recipe) -> Result<Ingredients> {
        match recipe {
            Recipe::Kustomize(overlay) => Ok(self.overlay_ingredients(overlay)),
            Recipe::Helm(release) => self.release_ingredients(release),
            Recipe::Files(paths) => Ok(Ingredients {
                resources: self.read(paths),
                ..Ingredients::default()
            }),
        }
    }

    pub fn render(&self, recipe: &Recipe) -> Result<String> {
        match recipe {
            Recipe::Kustomize(overlay) => self.build_overlay(overlay),
            Recipe::Helm(release) => self.render_release(release),
            Recipe::Files(paths) => Ok(join_files(&self.read(paths))),
        }
    }

    /// Whether a file was unpacked or downloaded, so that the user cannot edit it.
    pub fn is_temporary(&self, path: &Path) -> bool {
        let scratch = self.scratch.get().and_then(|scratch| scratch.as_ref().ok());
        let folders = scratch
            .map(|it| it.path().into())
            .into_iter()
            .chain([cache::folder()]);
        folders
            .flat_map(fs::canonicalize)
            .any(|folder| path.starts_with(folder))
    }

    fn read<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>) -> Vec<Arc<InputFile>> {
        paths
            .into_iter()
            .filter_map(|path| self.input.file(path))
            .collect()
    }

    fn new_scratch_folder(&self) -> Result<PathBuf> {
        let create = || {
            let mut to_remove = interrupt::delay();
            // Values from Secrets are written here.
            let private = fs::Permissions::from_mode(0o700);
            let scratch = tempfile::Builder::new()
                .prefix("scaleguard-")
                .permissions(private)
                .tempdir()?;
            to_remove.push(scratch.path().into());
            Ok(scratch)
        };
        match self.scratch.get_or_init(create) {
            Ok(scratch) => Ok(fs::canonicalize(tempfile::tempdir_in(scratch)?.keep())?),
            Err(error) => Err(anyhow!("cannot create a temporary folder: {error}")),
        }
    }
}

/// Names each document's file as Helm does.
fn join_files(files: &[Arc<InputFile>]) -> String {
    let mut joined = String::new();
    for file in files {
        let path = printable(&file.path.to_string_lossy());
        for document in yaml::documents(&file.text) {
            let text = &file.text[document.bytes];
            let text = text.strip_prefix("---").unwrap_or(text);
            joined += &format!("---\n# Source: {path}\n{text}\n");
        }
    }
    joined
}

fn copy_file(from: &Path, to: &Path) -> Result<()> {
    write_file(to, fs::read(from)?)
}

fn write_file(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, content)?)
}
