//! The flags that choose a cluster and some of its pods, as kubectl's do.

use std::path::PathBuf;

use clap::Args;
use kube::Client;

use crate::{
    api::resource::is_dns_name,
    client,
    cluster::{Selection, Workload},
    upstream::{Cluster, ConfigError},
};

/// The flags that `report`, `check` and `try` share.
#[derive(Args)]
pub struct ClusterFlags {
    /// Only this workload, such as deployment/my-operator
    #[arg(value_name = "KIND/NAME")]
    workload: Option<Workload>,

    /// Look in this namespace [default: the context's]
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// The kubeconfig [default: the one that kubectl uses]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("expected a namespace's name")]
struct ParseNamespaceError;

impl ClusterFlags {
    /// Whether the user gave any of these flags.
    pub fn are_given(&self) -> bool {
        self.workload.is_some()
            || self.namespace.is_some()
            || self.all_namespaces
            || self.kubeconfig.is_some()
            || self.context.is_some()
    }

    /// Returns a client for the chosen cluster, and the pods that were chosen in it.
    pub async fn connect(self) -> Result<(Client, Selection), ConfigError> {
        let cluster =
            Cluster::find_like_kubectl(self.kubeconfig.as_deref(), self.context.as_deref())?;
        let client = client::connect(&cluster).await?;
        let namespace = if self.all_namespaces {
            None
        } else {
            Some(
                self.namespace
                    .unwrap_or(client.default_namespace().to_owned()),
            )
        };
        let selection = Selection {
            namespace,
            workload: self.workload,
        };
        Ok((client, selection))
    }
}

fn parse_namespace(text: &str) -> Result<String, ParseNamespaceError> {
    if !is_dns_name(text) {
        return Err(ParseNamespaceError);
    }
    Ok(text.to_owned())
}
