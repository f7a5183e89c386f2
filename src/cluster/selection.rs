//! Which pods a command is about.

use std::fmt;

use kube::{Client, api::ListParams};

use super::{
    pods::Pod,
    workload::{Workload, api_of_kind},
};
use crate::client::ApiError;

/// What the user chose with `KIND/NAME`, `-n` and `-A`.
#[derive(Clone, Debug)]
pub struct Selection {
    /// `None` selects every namespace.
    pub namespace: Option<String>,
    /// `None` selects every workload.
    pub workload: Option<Workload>,
}

/// The objects of a kind could not be listed.
#[derive(Debug, thiserror::Error)]
#[error("cannot list the {kind}s: {source}")]
pub struct ListError {
    pub kind: &'static str,
    pub source: ApiError,
}

impl Selection {
    /// Calls `visit` with each selected pod that has not ended.
    pub(super) async fn visit_pods(
        &self,
        client: &Client,
        mut visit: impl FnMut(Pod),
    ) -> Result<(), ListError> {
        let kind = "pod";
        let not_ended =
            ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
        let visit_if_selected = |object| {
            let pod = Pod::new(object);
            let workload = self.workload.as_ref();
            if workload.is_none_or(|workload| pod.belongs_to(workload)) {
                visit(pod);
            }
        };
        api_of_kind(client, kind, self.namespace.as_deref())
            .visit(not_ended, visit_if_selected)
            .await
            .map_err(|source| ListError { kind, source })
    }
}

/// Completes a sentence that ends in "pod", such as "there is no pod".
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(workload) = &self.workload {
            write!(f, "of {workload} ")?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, "in the namespace {namespace}"),
            None => f.write_str("in any namespace"),
        }
    }
}
