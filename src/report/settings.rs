//! The proxy's flags, as far as the metrics and the report need them.

use super::{audit::AuditEstimator, remedy::Remedies};

/// What the metrics and the report know of how the proxy was started.
pub struct Settings {
    /// Estimates audit bytes under `--audit-profile`.
    pub audit: AuditEstimator,
    /// Whether `--mode` is `observe`.
    pub observe_only: bool,
    /// The flags that are off, and that the report may therefore advise.
    pub remedies: Remedies,
    /// The value of `--max-memory`, in bytes.
    pub max_memory: usize,
    /// The `User-Agent` of the proxy's own requests.
    pub user_agent: &'static str,
}

impl Settings {
    /// The value of `--mode`.
    pub fn mode(&self) -> &'static str {
        if self.observe_only {
            "observe"
        } else {
            "enforce"
        }
    }
}
