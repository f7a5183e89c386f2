//! What a pod's admission depends on, beside the pod itself.

use serde_json::Value;

/// Where a pod stands with the admission plugin that mounts service-account tokens.
#[derive(Clone, Copy)]
pub enum TokenMounts {
    /// The plugin has run: a container without the mount will not get one.
    Final,
    /// The plugin is still to run, and follows the ServiceAccount unless the pod overrides it.
    Pending { account_automounts: bool },
}

pub struct Surroundings {
    pub token_mounts: TokenMounts,
    /// Those of the pod's namespace. `None` if they are unknown.
    pub limit_ranges: Option<Vec<Value>>,
    pub quotas: Vec<Value>,
    /// As in 1.`34`.
    pub minor_version: Option<u32>,
}

impl Surroundings {
    pub const fn unknown(token_mounts: TokenMounts) -> Self {
        Self {
            token_mounts,
            limit_ranges: None,
            quotas: Vec::new(),
            minor_version: None,
        }
    }
}
