//! Running an exec plugin. No message quotes its arguments or its output, which may hold secrets.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::{ExitStatus, Stdio},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::{Cluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::{Value, json};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};
use tokio::process::Command;

use super::expiring::{ExpiringCredential, renewal_time};
use crate::upstream::{
    headers::bearer_authorization,
    kubeconfig::Pem,
    tls::{ClientCertificate, Trust},
};

/// The name of the cluster's extension that is meant for its plugin.
const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// The program in a user's `exec`, which prints a token or a client certificate.
pub struct Plugin {
    pub program: PathBuf,
    exec: ExecConfig,
    /// What the plugin is told of the cluster, if `provideClusterInfo` is set.
    cluster_info: Option<Value>,
}

/// Why a plugin gave no credential. Each message continues "the plugin NAME".
#[derive(Debug, thiserror::Error)]
pub enum PluginError {
    #[error("is not installed: {hint}")]
    NotInstalled { hint: String },
    #[error("is not installed, or not on PATH")]
    NotFound,
    #[error("cannot be run: {0}")]
    CannotRun(#[source] io::Error),
    #[error("failed with {0}")]
    Failed(ExitStatus),
    /// The parser's error is not kept, since it may quote the output.
    #[error("did not print an ExecCredential")]
    UnreadableOutput,
    #[error("gave only one of a certificate and its key")]
    IncompleteCertificate,
    #[error("gave neither a token nor a certificate")]
    NoCredential,
    #[error("gave an expirationTimestamp that is not RFC 3339")]
    Expiration(#[from] time::error::Parse),
}

/// What a plugin prints.
#[derive(Deserialize)]
struct ExecCredential {
    status: ExecCredentialStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredentialStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

impl Plugin {
    /// A plugin that runs `program` with the arguments and the environment in `exec`.
    pub fn new(program: PathBuf, exec: &ExecConfig, cluster: &Cluster, trust: &Trust) -> Self {
        Self {
            program,
            exec: exec.clone(),
            cluster_info: exec
                .provide_cluster_info
                .then(|| cluster_info(cluster, trust)),
        }
    }

    /// Runs the plugin to its end, and reads the credential that it has printed.
    pub async fn run(&self) -> Result<ExpiringCredential, PluginError> {
        let cannot_run = |error| self.explain(error);
        let child = self.command().spawn().map_err(cannot_run)?;
        let output = child.wait_with_output().await.map_err(cannot_run)?;
        if !output.status.success() {
            return Err(PluginError::Failed(output.status));
        }
        let printed: ExecCredential = serde_json::from_slice(&output.stdout)
            .or_else(|_| serde_saphyr::from_slice(&output.stdout))
            .map_err(|_| PluginError::UnreadableOutput)?;
        printed.status.into_credential()
    }

    fn command(&self) -> Command {
        // Input that is not a terminal is not the plugin's to read: under `kube-hush run` it
        // belongs to the command.
        let is_interactive = self.exec.interactive_mode != Some(ExecInteractiveMode::Never)
            && io::stdin().is_terminal();
        let mut command = Command::new(&self.program);
        command.args(self.exec.args.iter().flatten());
        for variable in self.exec.env.iter().flatten() {
            let field = |name| variable.get(name).map_or("", String::as_str);
            command.env(field("name"), field("value"));
        }
        command.env(
            "KUBERNETES_EXEC_INFO",
            self.exec_info(is_interactive).to_string(),
        );
        if is_interactive {
            command.stdin(Stdio::inherit());
        } else {
            command.stdin(Stdio::null());
        }
        command.stdout(Stdio::piped());
        // The plugin says there why it failed, or how to log in.
        command.stderr(Stdio::inherit());
        command
    }

    fn exec_info(&self, is_interactive: bool) -> Value {
        let mut info = json!({
            "apiVersion": self.exec.api_version,
            "kind": "ExecCredential",
            "spec": {"interactive": is_interactive},
        });
        if let Some(cluster) = &self.cluster_info {
            info["spec"]["cluster"] = cluster.clone();
        }
        info
    }

    fn explain(&self, error: io::Error) -> PluginError {
        if error.kind() != io::ErrorKind::NotFound {
            return PluginError::CannotRun(error);
        }
        match &self.exec.install_hint {
            Some(hint) => PluginError::NotInstalled {
                hint: hint.trim().to_owned(),
            },
            None => PluginError::NotFound,
        }
    }
}

impl ExecCredentialStatus {
    fn into_credential(self) -> Result<ExpiringCredential, PluginError> {
        let certificate = printed_pem("clientCertificateData", self.client_certificate_data);
        let key = printed_pem("clientKeyData", self.client_key_data);
        let client_certificate = match (certificate, key) {
            (Some(certificate), Some(key)) => Some(ClientCertificate { certificate, key }),
            (None, None) => None,
            _ => return Err(PluginError::IncompleteCertificate),
        };
        let authorization = self.token.as_deref().and_then(bearer_authorization);
        if authorization.is_none() && client_certificate.is_none() {
            return Err(PluginError::NoCredential);
        }
        let renew_at = match non_empty(self.expiration_timestamp) {
            Some(text) => Some(renewal_time(OffsetDateTime::parse(&text, &Rfc3339)?.into())),
            None => None,
        };
        Ok(ExpiringCredential {
            authorization,
            client_certificate,
            renew_at,
        })
    }
}

fn printed_pem(field: &str, text: Option<String>) -> Option<Pem> {
    Some(Pem {
        content: non_empty(text)?.into_bytes(),
        origin: format!("the plugin's {field}"),
    })
}

/// As for kubectl, an empty field is unset.
fn non_empty(field: Option<String>) -> Option<String> {
    field.filter(|text| !text.is_empty())
}

/// The `spec.cluster` that kubectl gives a plugin. kube's `ExecAuthCluster` is not used, since it
/// lacks `disable-compression`.
fn cluster_info(cluster: &Cluster, trust: &Trust) -> Value {
    let mut extensions = cluster.extensions.iter().flatten();
    let extension = extensions.find(|named| named.name == EXEC_EXTENSION);
    let mut info = json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
        "config": extension.map(|named| &named.extension),
    });
    if let Trust::Authorities(pem) = trust {
        info["certificate-authority-data"] = STANDARD.encode(&pem.content).into();
    }
    if let Some(fields) = info.as_object_mut() {
        fields.retain(|_name, value| !value.is_null());
    }
    info
}
