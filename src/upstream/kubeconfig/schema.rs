//! The fields of a kubeconfig that the proxy uses. As for kubectl, one that is null or empty is unset.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

/// It has no `Debug`, since it may be a secret.
#[derive(Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Text(Option<String>);

impl Text {
    pub fn get(&self) -> Option<&str> {
        self.0.as_deref().filter(|text| !text.is_empty())
    }

    pub fn or_empty(&self) -> &str {
        self.get().unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Document {
    pub current_context: Text,
    pub contexts: Option<Vec<Named>>,
    pub clusters: Option<Vec<Named>>,
    pub users: Option<Vec<Named>>,
}

/// An entry of any of the three lists.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: Text,
    pub context: Option<Context>,
    pub cluster: Option<Server>,
    pub user: Option<User>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: Text,
    pub user: Text,
    pub namespace: Text,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Server {
    /// The kubeconfig that holds the entry. Relative paths start at its directory.
    #[serde(skip)]
    pub origin: PathBuf,
    pub server: Text,
    pub certificate_authority: Text,
    pub certificate_authority_data: Text,
    pub insecure_skip_tls_verify: Option<bool>,
    pub tls_server_name: Text,
    pub proxy_url: Text,
    pub disable_compression: Option<bool>,
    pub extensions: Option<Vec<Value>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    #[serde(skip)]
    pub origin: PathBuf,
    #[serde(skip)]
    pub name: String,
    pub token: Text,
    #[serde(rename = "tokenFile")]
    pub token_file: Text,
    pub username: Text,
    pub password: Text,
    pub client_certificate: Text,
    pub client_certificate_data: Text,
    pub client_key: Text,
    pub client_key_data: Text,
    #[serde(rename = "as")]
    pub as_user: Text,
    pub as_uid: Text,
    pub as_groups: Option<Vec<Text>>,
    pub as_user_extra: Option<BTreeMap<String, Option<Vec<Text>>>>,
    pub auth_provider: Option<Provider>,
    pub exec: Option<Exec>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Provider {
    pub name: Text,
    config: Option<BTreeMap<String, Text>>,
}

impl Provider {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.config.as_ref()?.get(key)?.get()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: Text,
    pub command: Text,
    pub args: Option<Vec<Text>>,
    pub env: Option<Vec<Variable>>,
    pub install_hint: Text,
    pub interactive_mode: Text,
    pub provide_cluster_info: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: Text,
    pub value: Text,
}
