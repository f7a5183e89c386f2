//! Why a workload's pod template could not be changed.

use http::StatusCode;

use crate::{
    client::ApiError,
    cluster::{
        selection::ListError,
        workload::{GetWorkloadError, Workload},
    },
    inject::pod::Refusal,
};

/// The failure of adding the sidecar to a running workload, or of taking it out.
#[derive(Debug, thiserror::Error)]
pub enum TryError {
    #[error(
        "only a Deployment, a StatefulSet or a DaemonSet replaces its pods; use `kube-hush inject` on the manifest"
    )]
    KindHasNoRollout,
    #[error("name the sidecar's image, of this release, with --image or KUBE_HUSH_IMAGE")]
    NoImage,
    /// The new pods would not work, and the findings say why.
    #[error("{0} is left as it was")]
    Problems(Workload),
    #[error(transparent)]
    Get(#[from] GetWorkloadError),
    #[error(transparent)]
    ListPods(#[from] ListError),
    /// The sidecar cannot be taken out of the template.
    #[error(transparent)]
    Uninject(#[from] Refusal),
    /// The pod template is no longer the one that was read.
    #[error("someone else has just changed {0}; try again")]
    TemplateChanged(Workload),
    /// Every attempt to write met a conflict.
    #[error("{0} keeps changing; try again")]
    Conflicts(Workload),
    #[error("cannot change {workload}: {source}")]
    Write {
        workload: Workload,
        source: ApiError,
    },
    #[error("pod {pod} is stuck until you delete it: {source}")]
    StuckPod { pod: String, source: ApiError },
}

impl TryError {
    /// Whether the same attempt may succeed later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Conflicts(_)) || self.failed_request().is_some_and(ApiError::may_pass)
    }

    /// Whether the apiserver refused the credentials, or the right to a request.
    pub fn is_denial(&self) -> bool {
        let code = self.failed_request().and_then(ApiError::code);
        matches!(code, Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }

    fn failed_request(&self) -> Option<&ApiError> {
        match self {
            Self::Get(GetWorkloadError { source, .. })
            | Self::ListPods(ListError { source, .. })
            | Self::Write { source, .. }
            | Self::StuckPod { source, .. } => Some(source),
            Self::Conflicts(_)
            | Self::KindHasNoRollout
            | Self::NoImage
            | Self::Problems(_)
            | Self::Uninject(_)
            | Self::TemplateChanged(_) => None,
        }
    }
}
