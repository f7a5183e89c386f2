//! Decides whether an account is worth a sidecar, and which command to suggest.

use std::time::Duration;

use super::output::{PerDay, SavedRange, Worth};
use crate::{
    estimate::{
        accounts::{Account, AccountKind},
        scenario::{ByPreset, Preset},
    },
    report::{AuditProfile, worth::is_worth_a_sidecar},
};

/// `--preset quiet` has drawbacks, so it is advised only if it saves this many times as much.
const MIN_QUIET_GAIN: f64 = 1.25;
/// A saving matters if each sidecar saves a dollar a month, or else this much load.
const MIN_DOLLARS_A_DAY: f64 = 1.0 / 30.0;
const MIN_REQUESTS_A_DAY: f64 = 50_000.0;

/// What the advice on one account rests on.
pub struct Evidence<'a> {
    pub kind: AccountKind,
    /// The account's traffic. `None` if the log allows no verdict on it.
    pub total: Option<PerDay>,
    pub saved: &'a ByPreset<SavedRange>,
    /// The most that `--calm` would save of its floods.
    pub calm_saves: u64,
    /// How many of its pods run at once.
    pub pods: f64,
}

/// Returns how many processes ran at once, if together they ran for `process_time` of `covered`.
pub fn pods_at_once(process_time: Duration, covered: Duration) -> f64 {
    process_time.div_duration_f64(covered).round().max(1.0)
}

/// What to do about one account.
pub struct Advice {
    pub worth: Worth,
    pub preset: Preset,
    needs_calm: bool,
}

impl Advice {
    /// Judges one account.
    pub fn new(evidence: &Evidence<'_>) -> Self {
        let ByPreset { default, quiet, .. } = evidence.saved;
        let matters = |saved| evidence.is_enough(saved);
        let is_proven = matters(default.low_per_day) || matters(quiet.low_per_day);
        let needs_calm = evidence.calm_saves > 0;
        let worth = if evidence.total.is_none() {
            Worth::Unknown
        } else if evidence.kind != AccountKind::Workload {
            Worth::No
        } else if is_proven || needs_calm {
            Worth::Yes
        } else if matters(default.high_per_day) || matters(quiet.high_per_day) {
            Worth::Perhaps
        } else {
            Worth::No
        };
        // The preset is also advised if the account is worth a sidecar only with it.
        let needs_quiet = if is_proven {
            !matters(default.low_per_day) || is_clear_gain(quiet.low, default.low)
        } else {
            let is_needed = matters(quiet.high_per_day) && !matters(default.high_per_day);
            is_needed || is_clear_gain(quiet.high, default.high)
        };
        Self {
            worth,
            preset: if needs_quiet {
                Preset::Quiet
            } else {
                Preset::Default
            },
            needs_calm,
        }
    }

    /// Returns the command that tries a sidecar. `namespace` is that of a service account.
    /// With `profile`, the sidecar's report prices records as the log has them.
    ///
    /// Only names that Kubernetes allows get into the command, so it is safe to paste.
    pub fn next_command(
        &self,
        account: &Account,
        namespace: &str,
        profile: Option<AuditProfile>,
    ) -> Option<String> {
        if !self.worth.is_advised() {
            return None;
        }
        let workloads = account.workloads();
        let workload = workloads
            .iter()
            .find(|workload| !workload.starts_with("pod/"))
            .map_or("TYPE/NAME", String::as_str);
        if account.has_sidecar {
            // Its report knows more than the log, and a trial would stop it from enforcing.
            return Some(format!("kube-hush report {workload} -n {namespace}"));
        }
        let flags = if self.preset == Preset::Quiet {
            " --preset quiet"
        } else if self.needs_calm {
            " --set calm=true"
        } else {
            ""
        };
        let command = format!("kube-hush try {workload} -n {namespace} --mode observe{flags}");
        Some(match profile {
            Some(profile) => format!("{command} --set audit-profile={}", profile.label()),
            None => command,
        })
    }
}

impl Evidence<'_> {
    fn is_enough(&self, saved: Option<PerDay>) -> bool {
        let (Some(saved), Some(total)) = (saved, self.total) else {
            return false;
        };
        let matters = saved.dollars >= MIN_DOLLARS_A_DAY * self.pods
            || saved.requests >= MIN_REQUESTS_A_DAY * self.pods;
        matters && is_worth_a_sidecar(saved.requests, total.requests)
    }
}

fn is_clear_gain(quiet: u64, default: u64) -> bool {
    quiet as f64 > MIN_QUIET_GAIN * default as f64
}
