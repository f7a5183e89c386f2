//! A cluster and a user from a kubeconfig, each with the file that it comes from.

use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster};

/// An entry of a kubeconfig's `clusters`.
#[derive(Clone)]
pub struct ClusterEntry {
    /// The kubeconfig that holds the entry.
    pub file: PathBuf,
    pub config: Cluster,
}

/// An entry of a kubeconfig's `users`. The default is a user without credentials.
#[derive(Clone, Default)]
pub struct UserEntry {
    pub name: String,
    /// The kubeconfig that holds the entry.
    pub file: PathBuf,
    pub config: AuthInfo,
    pub secrets: InlineSecrets,
}

/// The fields of a user that kube keeps in a `SecretString`, as plain text.
#[derive(Clone, Default)]
pub struct InlineSecrets {
    pub token: Option<String>,
    pub password: Option<String>,
    pub client_key_data: Option<String>,
}

impl ClusterEntry {
    /// A path from this entry. A relative path starts at the directory of the entry's kubeconfig.
    pub fn resolve(&self, path: &str) -> PathBuf {
        beside(&self.file, path)
    }
}

impl UserEntry {
    pub(super) fn new(name: &str, file: &Path, config: AuthInfo) -> Self {
        Self {
            name: name.to_owned(),
            file: file.to_owned(),
            secrets: InlineSecrets::of(&config),
            config,
        }
    }

    /// A path from this entry. A relative path starts at the directory of the entry's kubeconfig.
    pub fn resolve(&self, path: &str) -> PathBuf {
        beside(&self.file, path)
    }

    /// The path in the user's `tokenFile`.
    pub fn token_file(&self) -> Option<PathBuf> {
        let path = self.config.token_file.as_deref()?;
        Some(self.resolve(path))
    }
}

impl InlineSecrets {
    /// kube does not export the trait that reads a `SecretString`, but it does serialize one.
    fn of(user: &AuthInfo) -> Self {
        let fields = serde_json::json!(user);
        let text = |name: &str| fields[name].as_str().map(String::from);
        Self {
            token: text("token"),
            password: text("password"),
            client_key_data: text("client-key-data"),
        }
    }
}

fn beside(kubeconfig: &Path, path: &str) -> PathBuf {
    kubeconfig.parent().unwrap_or(kubeconfig).join(path)
}
