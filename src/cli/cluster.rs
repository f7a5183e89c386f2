//! The flags that choose a cluster and some of its pods, as kubectl's do.

use std::path::PathBuf;

use clap::Args;
use tower::BoxError;

use crate::{
    api::resource::is_dns_name,
    client::Api,
    cluster::{Selection, Workload},
    upstream::Cluster,
};

#[derive(Args)]
pub struct ClusterFlags {
    /// Only this workload, such as deployment/my-operator
    #[arg(value_name = "KIND/NAME")]
    workload: Option<Workload>,

    /// Look in this namespace [default: the context's]
    #[arg(short, long, value_parser = namespace)]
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

impl ClusterFlags {
    pub fn are_given(&self) -> bool {
        self.all_namespaces
            || self.workload.is_some()
            || self.kubeconfig.is_some()
            || self.namespace.as_ref().or(self.context.as_ref()).is_some()
    }

    pub async fn connect(self) -> Result<(Api, Selection), BoxError> {
        let cluster = Cluster::of_user(self.kubeconfig.as_deref(), self.context.as_deref())?;
        let api = Api::new(&cluster).await?;
        let namespace = self.namespace.unwrap_or_else(|| api.namespace.clone());
        let selection = Selection {
            namespace: (!self.all_namespaces).then_some(namespace),
            workload: self.workload,
        };
        Ok((api, selection))
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_name(text)
        .then(|| text.into())
        .ok_or("expected a namespace's name")
}
