//! Remote charts and bases. Only `--fetch` downloads them, and every later run can use them.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

/// A branch or a version range changes, so `--fetch` downloads an older copy again.
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

pub struct DownloadCache {
    pub may_fetch: bool,
}

impl DownloadCache {
    pub fn new(may_fetch: bool) -> Self {
        Self { may_fetch }
    }

    /// The file that holds the download. `what` names it for the user.
    pub fn get(
        &self,
        key: impl Hash,
        what: &str,
        download: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let folder = folder();
        let path = folder.join(format!("{:016x}", hasher.finish()));
        let modified = fs::metadata(&path).and_then(|metadata| metadata.modified());
        match modified.map(|time| time.elapsed().unwrap_or_default()) {
            Ok(age) if age < MAX_AGE || !self.may_fetch => return Ok(path),
            _ if !self.may_fetch => {
                bail!("{what} is not in the repository; pass --fetch to download it")
            }
            _ => {}
        }
        let content = download().with_context(|| format!("cannot download {what}"))?;
        let store = || -> Result<()> {
            fs::create_dir_all(&folder)?;
            let mut file = NamedTempFile::new_in(&folder)?;
            file.write_all(&content)?;
            file.persist(&path)?;
            Ok(())
        };
        store().with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(path)
    }
}

pub fn folder() -> PathBuf {
    let caches = match env::var_os("XDG_CACHE_HOME").map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => folder,
        _ => env::home_dir().unwrap_or_else(env::temp_dir).join(".cache"),
    };
    caches.join("scaleguard")
}

/// A URL without its user and password, for a message.
pub fn without_credentials(url: &str) -> String {
    if let Some((scheme, rest)) = url.split_once("://")
        && let Some((credentials, address)) = rest.split_once('@')
        && !credentials.contains('/')
    {
        return format!("{scheme}://{address}");
    }
    url.into()
}
