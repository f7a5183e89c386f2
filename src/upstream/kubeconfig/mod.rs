//! Reading and merging kubeconfigs as kubectl does.
//!
//! The `kube` crate supplies the schema and the merge. Its loader refuses many files that kubectl
//! takes, so `lenient.rs` reads the YAML in its place, and lists what differs.
//!
//! # Invariants
//!
//! - A field that is null or empty is `None`.
//! - Of several files or documents that name the same thing, the first wins.
//! - No error quotes the value of a field that may be a secret, and no type here that holds a
//!   secret has `Debug`.
//!
//! Start at [`MergedKubeconfig`].

mod entries;
mod error;
mod lenient;
mod pem;
#[cfg(test)]
mod tests;
mod yaml;

use std::{
    borrow::Cow,
    collections::HashMap,
    env, fs, mem,
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8};
pub use entries::{ClusterEntry, UserEntry};
pub use error::KubeconfigError;
use kube::config::Kubeconfig;
pub use pem::{Pem, PemError};

/// The content of one or more kubeconfig files.
#[derive(Default)]
pub struct MergedKubeconfig {
    config: Kubeconfig,
    /// The file that each cluster comes from, by the cluster's name. kube does not record it.
    cluster_files: HashMap<String, PathBuf>,
    /// The file that each user comes from, by the user's name.
    user_files: HashMap<String, PathBuf>,
}

/// One context, with the cluster and the user that it names.
pub struct SelectedContext {
    pub name: String,
    pub namespace: String,
    pub cluster: ClusterEntry,
    pub user: UserEntry,
}

impl MergedKubeconfig {
    /// Reads the one file at `path`.
    pub fn read(path: &Path) -> Result<Self, KubeconfigError> {
        let mut merged = Self::default();
        merged.add_file(path)?;
        Ok(merged)
    }

    /// Reads the files that kubectl would: those in `KUBECONFIG`, or else `~/.kube/config`.
    pub fn read_usual() -> Result<Self, KubeconfigError> {
        let mut merged = Self::default();
        for path in usual_paths()? {
            if let Err(error) = merged.add_file(&path) {
                let source = Box::new(error);
                return Err(KubeconfigError::InFile { path, source });
            }
        }
        Ok(merged)
    }

    /// Reads `text` as if it were the content of `file`.
    pub fn parse(text: &str, file: &Path) -> Result<Self, KubeconfigError> {
        let mut merged = Self::default();
        merged.add_text(text, file)?;
        Ok(merged)
    }

    fn add_file(&mut self, path: &Path) -> Result<(), KubeconfigError> {
        let bytes = fs::read(path)?;
        self.add_text(&decode(&bytes)?, path)
    }

    fn add_text(&mut self, text: &str, file: &Path) -> Result<(), KubeconfigError> {
        for document in lenient::parse(text)? {
            for cluster in &document.clusters {
                let known = self.cluster_files.entry(cluster.name.clone());
                known.or_insert_with(|| file.to_owned());
            }
            for user in &document.auth_infos {
                let known = self.user_files.entry(user.name.clone());
                known.or_insert_with(|| file.to_owned());
            }
            let merged = mem::take(&mut self.config).merge(document);
            self.config = merged.map_err(|error| KubeconfigError::Merge(Box::new(error)))?;
        }
        Ok(())
    }

    /// The context called `name`, or else the current context.
    pub fn select(&self, name: Option<&str>) -> Result<SelectedContext, KubeconfigError> {
        let Some(name) = name.or(self.config.current_context.as_deref()) else {
            return Err(KubeconfigError::NoCurrentContext);
        };
        let Some(named) = self.config.contexts.iter().find(|named| named.name == name) else {
            return Err(KubeconfigError::NoSuchContext(name.to_owned()));
        };
        let context = named.context.clone().unwrap_or_default();
        let Some(cluster) = self.cluster(&context.cluster) else {
            return Err(KubeconfigError::NoSuchCluster {
                cluster: context.cluster,
                context: name.to_owned(),
            });
        };
        // A context whose user is missing has no credentials, which is no error.
        let user = self.user(&context.user.unwrap_or_default());
        Ok(SelectedContext {
            name: name.to_owned(),
            namespace: context.namespace.unwrap_or_else(|| "default".to_owned()),
            cluster,
            user: user.unwrap_or_default(),
        })
    }

    fn cluster(&self, name: &str) -> Option<ClusterEntry> {
        let named = self
            .config
            .clusters
            .iter()
            .find(|named| named.name == name)?;
        Some(ClusterEntry {
            file: self.cluster_files.get(name)?.clone(),
            config: named.cluster.clone().unwrap_or_default(),
        })
    }

    /// The user called `name`, if there is one.
    pub fn user(&self, name: &str) -> Option<UserEntry> {
        let named = self
            .config
            .auth_infos
            .iter()
            .find(|named| named.name == name)?;
        let config = named.auth_info.clone().unwrap_or_default();
        Some(UserEntry::new(name, self.user_files.get(name)?, config))
    }
}

fn usual_paths() -> Result<Vec<PathBuf>, KubeconfigError> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<_> = env::split_paths(&listed).collect();
    paths.retain(|path| !path.as_os_str().is_empty());
    if paths.is_empty() {
        let home = env::home_dir().ok_or(KubeconfigError::NoHome)?;
        return Ok(vec![home.join(".kube/config")]);
    }
    // kubectl skips the files that are missing. If all are, they stay, so that the error names one.
    if paths.iter().any(|path| path.exists()) {
        paths.retain(|path| path.exists());
    }
    Ok(paths)
}

/// Decodes UTF-8, or the encoding that a byte order mark names. Windows PowerShell redirects output
/// as UTF-16.
fn decode(mut bytes: &[u8]) -> Result<Cow<'_, str>, KubeconfigError> {
    let encoding = Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _length)| encoding);
    if encoding != UTF_8 && bytes.len() % 2 == 1 {
        // A tool that appends a line break to UTF-16 leaves half a character.
        bytes = &bytes[..bytes.len() - 1];
    }
    let (text, is_malformed) = encoding.decode_with_bom_removal(bytes);
    if is_malformed {
        return Err(KubeconfigError::Encoding);
    }
    Ok(text)
}
