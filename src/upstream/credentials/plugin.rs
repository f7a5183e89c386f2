//! An exec plugin. No message quotes its arguments or its output, which may hold secrets.

use std::{
    io::{
        ErrorKind, IsTerminal, {self},
    },
    process::Stdio,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};
use tokio::process::Command;

use super::grant::{Grant, bearer, renewal_time};
use crate::upstream::{
    Cluster,
    kubeconfig::{Exec, Pem, Text, resolve},
    tls::{Pair, Trust},
};

/// The cluster's extension that is meant for its plugin.
const EXTENSION: &str = "client.authentication.k8s.io/exec";

pub struct Plugin {
    exec: Exec,
    program: std::path::PathBuf,
    /// What the plugin is told of the cluster, if it asks.
    cluster: Option<Value>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    token: Text,
    client_certificate_data: Text,
    client_key_data: Text,
    expiration_timestamp: Text,
}

impl Plugin {
    pub fn new(exec: &Exec, cluster: &Cluster, trust: &Trust) -> Result<Self, String> {
        let command = exec
            .command
            .get()
            .ok_or("the user's exec names no command")?;
        Ok(Self {
            program: match command.contains('/') {
                true => resolve(&cluster.user.origin, command),
                false => command.into(),
            },
            cluster: (exec.provide_cluster_info == Some(true)).then(|| describe(cluster, trust)),
            exec: exec.clone(),
        })
    }

    pub async fn run(&self) -> Result<Grant, String> {
        let failed = |cause: &str| format!("the plugin {:?} {cause}", self.program);
        // Otherwise the input is not the plugin's to read: under `run` it is the command's.
        let is_interactive =
            self.exec.interactive_mode.get() != Some("Never") && io::stdin().is_terminal();
        let mut info = json!({
            "apiVersion": self.exec.api_version.get(),
            "kind": "ExecCredential",
            "spec": {"interactive": is_interactive},
        });
        if let Some(cluster) = &self.cluster {
            info["spec"]["cluster"] = cluster.clone();
        }
        let variables = self.exec.env.iter().flatten();
        let spawned = Command::new(&self.program)
            .args(self.exec.args.iter().flatten().map(Text::or_empty))
            .envs(variables.map(|it| (it.name.or_empty(), it.value.or_empty())))
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(if is_interactive {
                Stdio::inherit()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            // It says there why it failed, or how to log in.
            .stderr(Stdio::inherit())
            .spawn();
        let output = async { spawned?.wait_with_output().await }.await;
        let output =
            output.map_err(|error| match (error.kind(), self.exec.install_hint.get()) {
                (ErrorKind::NotFound, Some(hint)) => {
                    failed(&format!("is not installed: {}", hint.trim()))
                }
                (ErrorKind::NotFound, None) => failed("is not installed, or not on PATH"),
                _ => failed(&format!("cannot be run: {error}")),
            })?;
        if !output.status.success() {
            return Err(failed(&format!("failed with {}", output.status)));
        }
        let printed = serde_json::from_slice(&output.stdout).ok();
        let printed = printed.or_else(|| serde_saphyr::from_slice(&output.stdout).ok());
        let ExecCredential { status } =
            printed.ok_or_else(|| failed("did not print an ExecCredential"))?;
        status.grant().map_err(failed)
    }
}

impl Status {
    fn grant(&self) -> Result<Grant, &'static str> {
        let pem = |field: &str, text: &str| Pem {
            source: format!("the plugin's {field}"),
            content: text.into(),
        };
        let pair = match (
            self.client_certificate_data.get(),
            self.client_key_data.get(),
        ) {
            (Some(certificate), Some(key)) => Some(Pair {
                certificate: pem("clientCertificateData", certificate),
                key: pem("clientKeyData", key),
            }),
            (None, None) => None,
            _ => return Err("gave only one of a certificate and its key"),
        };
        let authorization = bearer(self.token.or_empty());
        if authorization.is_none() && pair.is_none() {
            return Err("gave neither a token nor a certificate");
        }
        let expires = self
            .expiration_timestamp
            .get()
            .map(|it| OffsetDateTime::parse(it, &Rfc3339));
        let expires = expires
            .transpose()
            .map_err(|_| "gave an expirationTimestamp that is not RFC 3339")?;
        Ok(Grant {
            authorization,
            pair,
            renew_at: expires.map(|expires| renewal_time(expires.into())),
        })
    }
}

fn describe(cluster: &Cluster, trust: &Trust) -> Value {
    let server = &cluster.server;
    let extension = server
        .extensions
        .iter()
        .flatten()
        .find(|it| it["name"] == EXTENSION);
    let mut described = json!({
        "server": server.server.get(),
        "tls-server-name": server.tls_server_name.get(),
        "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
        "proxy-url": server.proxy_url.get(),
        "disable-compression": server.disable_compression,
        "config": extension.map(|it| &it["extension"]),
    });
    if let Trust::Authorities(pem) = trust {
        described["certificate-authority-data"] = STANDARD.encode(&pem.content).into();
    }
    if let Some(fields) = described.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    described
}
