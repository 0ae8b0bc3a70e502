//! The repository as Flux and Argo CD see it: where a path starts, and which files are in it.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use ignore::WalkBuilder;
use parking_lot::Mutex;

use super::{Input, walk};

pub struct Repositories<'a> {
    input: &'a Input,
    /// For each git root, the `owner/name` of its remotes.
    remotes: Mutex<HashMap<PathBuf, Vec<String>>>,
    /// For each git root, the files that are committed although .gitignore names them.
    force_added: Mutex<HashMap<PathBuf, Vec<PathBuf>>>,
}

impl<'a> Repositories<'a> {
    pub fn new(input: &'a Input) -> Self {
        Self {
            input,
            remotes: Mutex::default(),
            force_added: Mutex::default(),
        }
    }

    /// The root from which `path` exists, for an object in `file` whose source has this URL.
    /// `None` if the source is another repository.
    pub fn root(&self, file: &Path, url: &str, path: &str) -> Option<PathBuf> {
        let file = self.input.current_folder.join(file);
        let git_root = git_root(&file);
        if git_root.is_some_and(|root| self.is_other_repository(root, url)) {
            return None;
        }
        let checked = self.input.given.iter().chain([&self.input.current_folder]);
        let checked = checked
            .map(PathBuf::as_path)
            .filter(|folder| file.starts_with(folder));
        let mut candidates: Vec<_> = git_root.into_iter().chain(checked).collect();
        if git_root.is_none() {
            // The user may be checking one folder of a repository that git does not know.
            let parents = file.ancestors().skip(1);
            candidates.extend(parents.filter(|folder| folder.parent().is_some()));
        }
        candidates
            .into_iter()
            .find(|root| Self::within(root, path).is_some())
            .map(PathBuf::from)
    }

    /// The file or folder at `path` from `root`, if it exists and is inside `root`.
    pub fn within(root: &Path, path: &str) -> Option<PathBuf> {
        let found = fs::canonicalize(root.join(path.trim_start_matches('/'))).ok()?;
        if root.is_dir() && found.starts_with(root) {
            Some(found)
        } else {
            None
        }
    }

    /// A walk of what a clone has. That includes an ignored file if it is committed.
    pub fn walk(&self, folder: &Path) -> WalkBuilder {
        let mut all = walk(folder);
        let Some(root) = git_root(folder) else {
            return all;
        };
        let mut known = self.force_added.lock();
        let files = known
            .entry(root.into())
            .or_insert_with(|| force_added_in(root));
        let inside = files.iter().filter(|file| file.starts_with(folder));
        let mut paths: HashSet<PathBuf> = inside
            .flat_map(|it| it.ancestors())
            .map(Into::into)
            .collect();
        if !paths.is_empty() {
            paths.extend(all.build().flatten().map(|entry| entry.into_path()));
            all.git_ignore(false)
                .filter_entry(move |entry| paths.contains(entry.path()));
        }
        all
    }

    fn is_other_repository(&self, root: &Path, url: &str) -> bool {
        if url.is_empty() || url.contains(['$', '{']) {
            return false;
        }
        let mut all = self.remotes.lock();
        let remotes = all.entry(root.into()).or_insert_with(|| remotes_of(root));
        !remotes.is_empty() && !remotes.contains(&owner_and_name(url))
    }
}

pub fn git_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// Empty if git is missing or fails.
fn git(root: &Path, arguments: &[&str]) -> String {
    // A repository's config can name a program to run as its file monitor.
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false"])
        .args(arguments)
        .current_dir(root);
    let output = git.output().map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy_owned(output)
}

fn force_added_in(root: &Path) -> Vec<PathBuf> {
    let ignored = "--exclude-per-directory=.gitignore";
    git(root, &["ls-files", "-z", "--cached", "--ignored", ignored])
        .split_terminator('\0')
        .map(|name| root.join(name))
        .collect()
}

fn remotes_of(root: &Path) -> Vec<String> {
    git(root, &["config", "--get-regexp", r"^remote\..*\.url$"])
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(_, url)| url)
        // A clone of a local folder does not say where the repository is hosted.
        .filter(|url| url.contains(':') && !url.starts_with("file:"))
        .map(owner_and_name)
        .collect()
}

/// The host is left out, because SSH aliases and mirrors give one repository several.
fn owner_and_name(url: &str) -> String {
    let url = url.trim().trim_end_matches('/').to_lowercase();
    let parts = url.trim_end_matches(".git").rsplit(['/', ':']);
    // Azure DevOps has `_git` in its HTTPS URLs only.
    let mut last: Vec<_> = parts.filter(|part| *part != "_git").take(2).collect();
    last.reverse();
    last.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_url_names_one_repository() {
        for url in [
            "https://example.com/Shop/deploy",
            "https://user:token@example.com/shop/deploy.git/",
            "git@example.com:shop/deploy.git",
            "ssh://git@example.com:22/shop/deploy",
            "https://example.com/company/shop/_git/deploy",
        ] {
            assert_eq!(owner_and_name(url), "shop/deploy", "{url}");
        }
    }
}
