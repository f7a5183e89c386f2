//! The flags that choose a cluster and some of its pods, as kubectl's do.

use std::path::PathBuf;

use clap::Args;

use super::{context::ContextFlags, values};
use crate::{
    cluster::{ParseWorkloadError, Selection, Workload},
    terminal::shell_word,
    upstream::Cluster,
};

/// The flags that `report`, `check` and `try` share.
#[derive(Args)]
pub struct ClusterFlags {
    /// Only this workload, such as deployment/my-operator
    #[arg(index = 1, value_name = "TYPE/NAME")]
    workload: Option<String>,

    /// The workload's name, if the argument before it is only a type
    #[arg(index = 2, value_name = "NAME")]
    name: Option<String>,

    /// Look in this namespace [default: the context's]
    #[arg(short, long, value_parser = values::namespace)]
    namespace: Option<String>,

    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// The kubeconfig [default: the one that kubectl uses]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    #[command(flatten)]
    context: ContextFlags,
}

impl ClusterFlags {
    /// Whether the user gave any of these flags.
    pub fn are_given(&self) -> bool {
        self.workload.is_some()
            || self.namespace.is_some()
            || self.all_namespaces
            || self.kubeconfig.is_some()
            || !self.context.given().is_empty()
    }

    /// Returns the chosen cluster, and the pods that were chosen in it.
    pub fn find(&self) -> anyhow::Result<(Cluster, Selection)> {
        let workload = self.workload()?;
        let context = self.context.context.as_deref();
        let mut cluster = Cluster::find_like_kubectl(self.kubeconfig.as_deref(), context)?;
        self.context.impersonate(&mut cluster);
        let namespace = match &self.namespace {
            Some(given) => Some(given.clone()),
            None if self.all_namespaces => None,
            None => Some(cluster.default_namespace().to_owned()),
        };
        let selection = Selection {
            namespace,
            workload,
        };
        Ok((cluster, selection))
    }

    fn workload(&self) -> Result<Option<Workload>, ParseWorkloadError> {
        match (&self.workload, &self.name) {
            (Some(kind), Some(name)) => format!("{kind}/{name}").parse().map(Some),
            (Some(workload), None) => workload.parse().map(Some),
            (None, _) => Ok(None),
        }
    }

    /// A command for the user to paste, such as `kube-hush report deployment/a -n ops`.
    ///
    /// It repeats the flags that chose the cluster and the user, so that it acts on the same ones.
    pub fn command(&self, subcommand: &str, workload: &Workload, namespace: &str) -> String {
        let workload = shell_word(&workload.to_string());
        let namespace = shell_word(namespace);
        let mut command = format!("kube-hush {subcommand} {workload} -n {namespace}");
        if let Some(path) = &self.kubeconfig {
            command += &format!(" --kubeconfig {}", shell_word(&path.to_string_lossy()));
        }
        for (flag, value) in self.context.given() {
            command += &format!(" {flag} {}", shell_word(value));
        }
        command
    }
}
