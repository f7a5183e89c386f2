//! What the flags tell the engine.

use std::time::Duration;

/// The `--max-stale` of `--preset quiet`.
pub const QUIET_MAX_STALE: Duration = Duration::from_mins(5);
/// The `--stretch-leases` that is advised, and that the preset of older releases had.
pub const USUAL_STRETCH: Duration = Duration::from_mins(2);

/// Each field is the flag of the same name, unless it says otherwise.
#[derive(Clone, Copy)]
pub struct Settings {
    pub max_age: Duration,
    pub verify_interval: Duration,
    /// `--max-memory`.
    pub max_bytes: usize,
    /// `--mode observe`: forward what could be answered, and compare.
    pub observe_only: bool,
    pub join_watches: bool,
    pub cache_lists: bool,
    /// How long something may be answered that no own watch backs.
    pub max_stale: Option<Duration>,
    /// Whether that includes GETs and lists of objects. The preset alone does not allow it.
    pub stale_reads: bool,
    pub stretch_leases: Option<Duration>,
    /// Whether to refuse an early takeover of a Lease that another sidecar has stretched, even
    /// without `stretch_leases`. The preset does, since that of older releases stretched.
    pub guard_leases: bool,
    pub calm: bool,
    pub node_agent: bool,
    pub max_watches: usize,
    pub watch_idle: Duration,
    pub link_timeout: Duration,
    pub health_interval: Duration,
    /// Seeds all jitter.
    pub seed: u64,
}

impl Settings {
    /// Observe mode changes nothing on the wire. So it stretches no Lease, refuses no takeover, and
    /// lengthens no watch.
    pub fn may_edit_requests(&self) -> bool {
        !self.observe_only
    }
}

#[cfg(test)]
impl Settings {
    /// The flags' defaults.
    pub fn for_tests() -> Self {
        Self {
            max_age: Duration::from_secs(3600),
            verify_interval: Duration::from_secs(600),
            max_bytes: 32 << 20,
            observe_only: false,
            join_watches: true,
            cache_lists: false,
            max_stale: None,
            stale_reads: false,
            stretch_leases: None,
            guard_leases: false,
            calm: false,
            node_agent: false,
            max_watches: 256,
            watch_idle: Duration::from_secs(3600),
            link_timeout: Duration::from_secs(45),
            health_interval: Duration::from_secs(300),
            seed: 1,
        }
    }
}
