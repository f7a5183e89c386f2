//! What a pod's admission depends on, beside the pod itself.

use serde_json::Value;

/// The minor version of the first Kubernetes release with native sidecars.
///
/// An older cluster would take the sidecar for an ordinary init container, and wait for ever for it
/// to end.
pub const OLDEST_MINOR_VERSION: u32 = 29;

/// Whether the admission plugin that mounts service-account tokens has seen the pod yet.
#[derive(Clone, Copy)]
pub enum TokenMounts {
    /// The plugin has run: a container without the mount will not get one.
    Final,
    /// The plugin is still to run.
    Pending {
        /// The ServiceAccount's `automountServiceAccountToken`, which the pod may override.
        account_automounts: bool,
    },
}

/// What the caller knows of the cluster and the namespace that must admit the pod.
pub struct AdmissionContext {
    /// Whether the pod's containers have their service-account mounts yet.
    pub token_mounts: TokenMounts,
    /// The LimitRanges of the pod's namespace. `None` if they are unknown.
    pub limit_ranges: Option<Vec<Value>>,
    /// The ResourceQuotas of the pod's namespace, as far as they are known.
    pub quotas: Vec<Value>,
    /// The cluster's minor version, such as 34 for Kubernetes 1.34. `None` if it is unknown.
    pub minor_version: Option<u32>,
}

impl AdmissionContext {
    /// For a caller that knows nothing of the cluster or the namespace.
    pub const fn unknown(token_mounts: TokenMounts) -> Self {
        Self {
            token_mounts,
            limit_ranges: None,
            quotas: Vec::new(),
            minor_version: None,
        }
    }
}
