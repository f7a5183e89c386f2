//! What the flags tell the metrics and the report.

use crate::report::{Estimator, Remedies};

pub struct Settings {
    pub audit: Estimator,
    pub observe_only: bool,
    pub remedies: Remedies,
    pub max_memory: usize,
    /// That of the proxy's own requests.
    pub user_agent: &'static str,
}

impl Settings {
    pub fn mode(&self) -> &'static str {
        if self.observe_only {
            "observe"
        } else {
            "enforce"
        }
    }
}
