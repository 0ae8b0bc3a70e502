//! Finds the programs that tests run: in `KUBEBUILDER_ASSETS`, on `PATH`, or installed once into a cache.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::download;
use super::process::Output;

const PINNED_KUBERNETES: &str = "1.34.3";
pub const HELM_3: &str = "3.15.1";
pub const HELM_4: &str = "4.2.0";
pub const GO_SETTINGS: [(&str, &str); 3] = [
    // Fewer garbage collections. The limit keeps several control planes within a small machine.
    ("GOGC", "400"),
    ("GOMEMLIMIT", "1500MiB"),
    // The tests keep every core busy, so more threads only compete. The benchmark has Go's default.
    ("GOMAXPROCS", if cfg!(test) { "1" } else { "" }),
];
const SERVERS: [&str; 3] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

/// The directory that holds the three servers, of `version`, else `SCALEGUARD_KUBERNETES`, else whichever is at hand.
pub fn kubernetes(version: Option<&str>) -> PathBuf {
    let chosen = version
        .map(str::to_owned)
        .or_else(|| env::var("SCALEGUARD_KUBERNETES").ok());
    let is_chosen = |dir: &Path| {
        chosen.as_ref().is_none_or(|version| {
            let printed = Output::of(
                Command::new(dir.join("kube-apiserver")).arg("--version"),
                "",
            )
            .ok()
            .stdout;
            printed.trim().split(['-', '+']).next() == Some(&format!("Kubernetes v{version}"))
        })
    };
    search_path()
        .find(|dir| holds(dir, &SERVERS) && is_chosen(dir))
        .unwrap_or_else(|| {
            let version = chosen.as_deref().unwrap_or(PINNED_KUBERNETES);
            install(
                "kubernetes-server",
                version,
                Some(&|bin| download::kubernetes(version, &SERVERS, bin)),
            )
        })
}

/// Only a kubectl beside an API server is taken: a lone one may be of any age, or a wrapper for another cluster.
pub fn kubectl() -> PathBuf {
    let download = |bin: &Path| download::kubernetes(PINNED_KUBERNETES, &["kubectl"], bin);
    let found = search_path().find(|dir| holds(dir, &["kubectl", "kube-apiserver"]));
    found
        .unwrap_or_else(|| install("kubernetes-client", PINNED_KUBERNETES, Some(&download)))
        .join("kubectl")
}

pub fn etcd() -> PathBuf {
    // 3.4.16 is the newest on conda-forge. Official builds run on Arm from 3.5.
    program("etcd", || {
        install("etcd", "3.4.16", Some(&|bin| download::etcd("3.5.21", bin)))
    })
}

/// The version that `SCALEGUARD_HELM` names, else whichever is at hand.
pub fn helm() -> PathBuf {
    match env::var("SCALEGUARD_HELM") {
        Ok(version) => helm_of_version(&version),
        Err(_) => find("helm").unwrap_or_else(|| helm_of_version(HELM_4)),
    }
}

pub fn helm_of_version(version: &str) -> PathBuf {
    let download = |bin: &Path| download::helm(version, bin);
    install("kubernetes-helm", version, Some(&download)).join("helm")
}

/// Any other program, from the conda-forge package of the same name: `conda_forge("opa", "1.17.0")`.
pub fn conda_forge(name: &str, version: &str) -> PathBuf {
    program(name, || install(name, version, None))
}

fn program(name: &str, install: impl FnOnce() -> PathBuf) -> PathBuf {
    find(name).unwrap_or_else(|| install().join(name))
}

fn find(name: &str) -> Option<PathBuf> {
    search_path()
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
}

fn holds(dir: &Path, programs: &[&str]) -> bool {
    programs.iter().all(|name| dir.join(name).is_file())
}

fn search_path() -> impl Iterator<Item = PathBuf> {
    let lists = ["KUBEBUILDER_ASSETS", "PATH"]
        .into_iter()
        .filter_map(env::var_os);
    lists.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>())
}

/// Returns the package's `bin` directory. A lock keeps concurrent tests from installing it twice.
fn install(package: &str, version: &str, download: Option<&dyn Fn(&Path)>) -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let cache = cache.join("scaleguard-tests");
    let prefix = cache.join(format!("{package}-{version}"));
    let (bin, complete) = (prefix.join("bin"), prefix.join("complete"));
    if complete.exists() {
        return bin;
    }
    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join("lock")).unwrap();
    lock.lock().unwrap();
    if complete.exists() {
        return bin;
    }

    eprintln!("Installing {package} into {}", prefix.display());
    let _ = fs::remove_dir_all(&prefix);
    match (
        ["micromamba", "mamba", "conda"].into_iter().find_map(find),
        download,
    ) {
        (Some(conda), _) => {
            let mut create = Command::new(conda);
            create.args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel=conda-forge",
                "--prefix",
            ]);
            Output::of(create.arg(&prefix).arg(format!("{package}={version}")), "").ok();
        }
        (None, Some(download)) => {
            fs::create_dir_all(&bin).unwrap();
            download(&bin);
        }
        (None, None) => panic!("put {package} on PATH, or micromamba, which can install it"),
    }
    File::create(complete).unwrap();
    bin
}
