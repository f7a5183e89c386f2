//! Decides whether an account is worth a sidecar, and which command to suggest.

use std::time::Duration;

use super::{
    output::{SavedRange, Worth},
    rates::MIN_LENGTH_FOR_RATES,
};
use crate::{
    estimate::{
        accounts::Account,
        scenario::{ByPreset, Preset},
    },
    report::worth::{SECONDS_A_DAY, is_worth_a_sidecar},
};

/// `--preset quiet` has drawbacks, so it is advised only if it saves this many times as much.
const MIN_QUIET_GAIN: f64 = 1.25;

/// What to do about one account.
pub struct Advice {
    pub worth: Worth,
    preset: Preset,
    needs_calm: bool,
}

impl Advice {
    /// Judges an account that made `total_requests` in a log that covers `log_length`.
    /// `calm_saves` is the most that `--calm` would save of its floods.
    pub fn new(
        saved: &ByPreset<SavedRange>,
        calm_saves: u64,
        total_requests: u64,
        log_length: Duration,
    ) -> Self {
        let ByPreset { default, quiet, .. } = saved;
        let days = log_length.max(MIN_LENGTH_FOR_RATES).as_secs_f64() / SECONDS_A_DAY;
        let is_enough =
            |saved: u64| is_worth_a_sidecar(saved as f64 / days, total_requests as f64 / days);
        let worth = if is_enough(default.low.max(quiet.low)) {
            Worth::Yes
        } else if is_enough(default.high.max(quiet.high)) {
            Worth::Perhaps
        } else {
            Worth::No
        };
        let needs_quiet = match worth {
            // The preset is also advised if the account is worth a sidecar only with it.
            Worth::Yes => !is_enough(default.low) || is_clear_gain(quiet.low, default.low),
            Worth::Perhaps | Worth::No => is_clear_gain(quiet.high, default.high),
        };
        let preset = if needs_quiet && worth != Worth::No {
            Preset::Quiet
        } else {
            Preset::Default
        };
        let needs_calm = calm_saves > 0;
        let worth = if needs_calm { Worth::Yes } else { worth };
        Self {
            worth,
            preset,
            needs_calm,
        }
    }

    /// Returns the command that tries a sidecar. `namespace` is that of a service account.
    ///
    /// Only names that Kubernetes allows get into the command, so it is safe to paste.
    pub fn next_command(&self, account: &Account, namespace: Option<&str>) -> Option<String> {
        if self.worth == Worth::No {
            return None;
        }
        let mut settings = Vec::new();
        if self.preset == Preset::Quiet {
            settings.push(("preset", "quiet"));
        } else if self.needs_calm {
            settings.push(("calm", "true"));
        }
        if self.worth == Worth::Perhaps {
            settings.push(("mode", "observe"));
        }
        Some(match namespace {
            Some(namespace) => try_command(account, namespace, &settings),
            None => run_command(&settings),
        })
    }
}

fn is_clear_gain(quiet: u64, default: u64) -> bool {
    quiet as f64 > MIN_QUIET_GAIN * default as f64
}

fn try_command(account: &Account, namespace: &str, settings: &[(&str, &str)]) -> String {
    let workload = account
        .workloads
        .iter()
        .find(|workload| !workload.starts_with("pod/"))
        .map_or("deployment/NAME", String::as_str);
    let flags: String = settings
        .iter()
        .map(|(name, value)| format!(" --set {name}={value}"))
        .collect();
    format!("kube-hush try {workload} -n {namespace}{flags}")
}

fn run_command(settings: &[(&str, &str)]) -> String {
    let flags: String = settings
        .iter()
        .map(|(name, value)| format!(" --{name}={value}"))
        .collect();
    format!("kube-hush run{flags} -- COMMAND")
}
