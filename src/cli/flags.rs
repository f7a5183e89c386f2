//! The flags of `proxy` and `run`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{ArgAction, Args, FromArgMatches, ValueEnum, builder::BoolishValueParser};

use super::{context::ContextFlags, logging::LogFlags, values};
use crate::{
    api::resource::ResourcePattern,
    engine::{Policy, QUIET_MAX_STALE, Settings},
    report::AuditProfile,
    upstream::{Cluster, ConfigError},
};

/// The values of `--mode`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// Answer proven no-ops locally
    Enforce,
    /// Forward everything, and count what would have been saved
    Observe,
}

/// The values of `--preset`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Preset {
    /// --calm --cache-reads --cache-lists, and --max-stale=5m for all but GETs and lists of objects
    Quiet,
}

/// The flags that configure a proxy.
#[derive(Args)]
#[command(
    mut_arg("context", |flag| flag.env("KUBE_HUSH_CONTEXT")),
    mut_arg("as_user", |flag| flag.env("KUBE_HUSH_AS")),
    mut_arg("as_group", |flag| flag.env("KUBE_HUSH_AS_GROUP")),
    mut_arg("as_uid", |flag| flag.env("KUBE_HUSH_AS_UID"))
)]
pub struct ProxyFlags {
    /// The upstream cluster [default: in-cluster, else the usual kubeconfig]
    #[arg(long, env = "KUBE_HUSH_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    #[command(flatten)]
    pub context: ContextFlags,

    /// Loopback address that the operator talks to [default: 127.0.0.1:6444; a free port for run]
    #[arg(long, env = "KUBE_HUSH_LISTEN", value_name = "ADDRESS", value_parser = values::loopback_address)]
    pub listen: Option<SocketAddr>,

    /// Address of the probes, metrics and report [default: 127.0.0.1:9444; a free port for run]
    #[arg(long, env = "KUBE_HUSH_ADMIN_LISTEN", value_name = "ADDRESS", value_parser = values::address)]
    pub admin_listen: Option<SocketAddr>,

    /// Holds the CA, the token and the kubeconfig [default: ~/.local/state/kube-hush; temporary for run]
    #[arg(long, env = "KUBE_HUSH_STATE_DIR", value_name = "DIR")]
    pub state_dir: Option<PathBuf>,

    /// Receives what the operator may read: the kubeconfig and a mirror of the service account
    #[arg(long, env = "KUBE_HUSH_PUBLISH_DIR", value_name = "DIR")]
    pub publish_dir: Option<PathBuf>,

    /// Whether to answer locally
    #[arg(
        long,
        env = "KUBE_HUSH_MODE",
        default_value = "enforce",
        ignore_case = true
    )]
    pub mode: Mode,

    /// How long a proof holds before the request is forwarded again
    #[arg(long, env = "KUBE_HUSH_MAX_AGE", value_name = "DURATION", default_value = "1h", value_parser = values::duration)]
    pub max_age: Duration,

    /// The longest that a change of rights, admission or storage, or a hung watch, can go unseen.
    /// Admission that picks out single objects can take until --max-age
    #[arg(long, env = "KUBE_HUSH_VERIFY_INTERVAL", value_name = "DURATION", default_value = "10m", value_parser = values::duration)]
    pub verify_interval: Duration,

    /// Serve all renewals of a watch from one upstream watch
    #[arg(
        long, env = "KUBE_HUSH_JOIN_WATCHES", value_name = "BOOL", action = ArgAction::Set,
        num_args = 0..=1, require_equals = true, default_value = "true",
        default_missing_value = "true", value_parser = BoolishValueParser::new(),
    )]
    pub join_watches: bool,

    /// Set several of the flags below at once; one that is given beats it
    #[arg(long, env = "KUBE_HUSH_PRESET", ignore_case = true)]
    pub preset: Option<Preset>,

    /// Also answer repeated GETs of one object
    #[arg(
        long, env = "KUBE_HUSH_CACHE_READS", value_name = "BOOL", action = ArgAction::Set,
        num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = BoolishValueParser::new(),
    )]
    cache_reads: Option<bool>,

    /// Also answer repeated lists
    #[arg(
        long, env = "KUBE_HUSH_CACHE_LISTS", value_name = "BOOL", action = ArgAction::Set,
        num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = BoolishValueParser::new(),
    )]
    cache_lists: Option<bool>,

    /// For this long, also answer what cannot be watched, such as discovery (0 for never)
    #[arg(long, env = "KUBE_HUSH_MAX_STALE", value_name = "DURATION", value_parser = values::duration_or_zero)]
    max_stale: Option<Duration>,

    /// Let one renewal of a Lease stand for those that follow within this long (0 for never)
    ///
    /// Failover after a lost node is slower. It is in no preset, because one leader at a time then
    /// rests on assumptions about clocks and rivals: read docs/promises.md first.
    #[arg(long, env = "KUBE_HUSH_STRETCH_LEASES", value_name = "DURATION", value_parser = values::duration_or_zero)]
    stretch_leases: Option<Duration>,

    /// Slow hot loops, fights and retry storms; no write is dropped
    #[arg(
        long, env = "KUBE_HUSH_CALM", value_name = "BOOL", action = ArgAction::Set,
        num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = BoolishValueParser::new(),
    )]
    calm: Option<bool>,

    /// Always forward requests on these resources (repeatable, or comma-separated)
    #[arg(
        long,
        env = "KUBE_HUSH_EXCLUDE",
        value_name = "RESOURCE[.GROUP]",
        value_delimiter = ','
    )]
    pub exclude: Vec<ResourcePattern>,

    /// Slow loops on these resources, and thin others' changes of an object to one a window (repeatable, or comma-separated)
    #[arg(long, env = "KUBE_HUSH_COALESCE", value_name = "RESOURCE[.GROUP]=WINDOW", value_delimiter = ',', value_parser = values::coalesce_rule)]
    pub coalesce: Vec<(ResourcePattern, Duration)>,

    /// Bound on the store of proofs
    #[arg(long, env = "KUBE_HUSH_MAX_MEMORY", value_name = "SIZE", default_value = "32MiB", value_parser = values::memory)]
    pub max_memory: usize,

    /// Bound on the proxy's own watches
    #[arg(
        long,
        env = "KUBE_HUSH_MAX_WATCHES",
        value_name = "COUNT",
        default_value = "256"
    )]
    pub max_watches: usize,

    /// The operator runs on every node: watch only single objects, and lists of one node's pods
    #[arg(
        long, env = "KUBE_HUSH_NODE_AGENT", value_name = "BOOL", action = ArgAction::Set,
        num_args = 0..=1, require_equals = true, default_value = "false",
        default_missing_value = "true", value_parser = BoolishValueParser::new(),
    )]
    pub node_agent: bool,

    /// Stop a watch after this long without a request [default: --max-age]
    #[arg(long, env = "KUBE_HUSH_WATCH_IDLE", value_name = "DURATION", value_parser = values::duration)]
    pub watch_idle: Option<Duration>,

    /// Give up on an upstream connection that has been silent for this long
    #[arg(long, env = "KUBE_HUSH_LINK_TIMEOUT", value_name = "DURATION", default_value = "45s", value_parser = values::duration)]
    pub link_timeout: Duration,

    /// Least time between checks of the apiserver's health
    #[arg(long, env = "KUBE_HUSH_HEALTH_INTERVAL", value_name = "DURATION", default_value = "5m", value_parser = values::duration)]
    pub health_interval: Duration,

    /// Time that a client gets for its handshake, and for a request's headers
    #[arg(long, env = "KUBE_HUSH_HEADER_TIMEOUT", value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    pub header_timeout: Duration,

    /// Time that requests in flight get to finish after SIGTERM
    #[arg(long, env = "KUBE_HUSH_DRAIN_TIMEOUT", value_name = "DURATION", default_value = "20s", value_parser = values::duration)]
    pub drain_timeout: Duration,

    /// Lifetime of the serving certificate, which is renewed halfway
    #[arg(long, env = "KUBE_HUSH_CERT_LIFETIME", value_name = "DURATION", default_value = "30d", value_parser = values::duration)]
    pub cert_lifetime: Duration,

    /// Sign with this CA certificate (PEM) instead of a generated one
    #[arg(
        long,
        env = "KUBE_HUSH_CA_CERT",
        value_name = "FILE",
        requires = "ca_key"
    )]
    pub ca_cert: Option<PathBuf>,

    /// The private key of --ca-cert (PEM)
    #[arg(
        long,
        env = "KUBE_HUSH_CA_KEY",
        value_name = "FILE",
        requires = "ca_cert"
    )]
    pub ca_key: Option<PathBuf>,

    /// The audit policy that estimates of audit bytes follow
    #[arg(
        long,
        env = "KUBE_HUSH_AUDIT_PROFILE",
        default_value = "eks",
        ignore_case = true
    )]
    pub audit_profile: AuditProfile,

    /// Warn when no request has arrived this long after start
    #[arg(long, env = "KUBE_HUSH_BYPASS_WARNING", value_name = "DURATION", default_value = "5m", value_parser = values::duration)]
    pub bypass_warning: Duration,

    #[command(flatten)]
    pub log: LogFlags,
}

impl ProxyFlags {
    /// A parser for these flags that ignores this process's variables, for checking the flags of
    /// some other proxy.
    pub fn command() -> clap::Command {
        let command = clap::Command::new("proxy").no_binary_name(true);
        Self::augment_args(command).mut_args(|flag| flag.env(None))
    }

    /// Parses `arguments`, which hold no program name, with [`Self::command`].
    pub fn parse<T: AsRef<str>>(arguments: &[T]) -> Result<Self, clap::Error> {
        let matches = Self::command().try_get_matches_from(arguments.iter().map(T::as_ref))?;
        Self::from_arg_matches(&matches)
    }

    /// Finds the upstream cluster. `earlier_context` is the one in use before a crash.
    pub fn find_cluster(&self, earlier_context: Option<&str>) -> Result<Cluster, ConfigError> {
        let kubeconfig = self.kubeconfig.as_deref();
        let mut cluster = match &self.context.context {
            // Whoever names a context means a kubeconfig, even inside a pod.
            Some(named) => Cluster::find_like_kubectl(kubeconfig, Some(named))?,
            None => Cluster::find(kubeconfig, earlier_context)?,
        };
        self.context.impersonate(&mut cluster);
        Ok(cluster)
    }

    /// The engine's configuration, with the preset applied. `seed` is all of its randomness.
    pub fn for_engine(&self, seed: u64) -> (Settings, Policy) {
        let settings = Settings {
            max_age: self.max_age,
            verify_interval: self.verify_interval,
            max_bytes: self.max_memory,
            observe_only: self.mode == Mode::Observe,
            join_watches: self.join_watches,
            cache_lists: self.cache_lists(),
            max_stale: self.max_stale(),
            // The preset alone never answers a GET or a list of objects by age.
            stale_reads: self.max_stale.is_some_and(|given| !given.is_zero()),
            stretch_leases: self.stretch_leases.filter(|given| !given.is_zero()),
            guard_leases: self.is_quiet() && self.stretch_leases != Some(Duration::ZERO),
            calm: self.calm.unwrap_or(self.is_quiet()),
            node_agent: self.node_agent,
            max_watches: self.max_watches,
            watch_idle: self.watch_idle.unwrap_or(self.max_age),
            link_timeout: self.link_timeout,
            health_interval: self.health_interval,
            seed,
        };
        let policy = Policy {
            cache_reads: self.cache_reads(),
            exclude: self.exclude.clone(),
            coalesce: self.coalesce.clone(),
        };
        (settings, policy)
    }

    fn cache_reads(&self) -> bool {
        self.cache_reads.unwrap_or(self.is_quiet())
    }

    fn cache_lists(&self) -> bool {
        self.cache_lists.unwrap_or(self.is_quiet())
    }

    fn max_stale(&self) -> Option<Duration> {
        match self.max_stale {
            Some(Duration::ZERO) => None,
            None if self.is_quiet() => Some(QUIET_MAX_STALE),
            given => given,
        }
    }

    fn is_quiet(&self) -> bool {
        self.preset == Some(Preset::Quiet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_that_is_given_beats_the_preset() {
        let savings = |arguments: &str| {
            let flags = ProxyFlags::parse(&Vec::from_iter(arguments.split_whitespace())).unwrap();
            let stretch = flags.for_engine(0).0.stretch_leases;
            let seconds = [flags.max_stale(), stretch].map(|it| it.map(|it| it.as_secs()));
            (flags.cache_reads(), flags.cache_lists(), seconds)
        };
        assert_eq!(savings(""), (false, false, [None, None]));
        assert_eq!(savings("--cache-reads"), (true, false, [None, None]));
        assert_eq!(savings("--preset quiet"), (true, true, [Some(300), None]));
        assert_eq!(
            savings("--cache-lists=false --max-stale 1m --stretch-leases 2m --preset quiet"),
            (true, false, [Some(60), Some(120)])
        );
    }

    #[test]
    fn every_flag_has_its_variable_and_its_row_in_the_manual() {
        let manual = include_str!("../../docs/configuration.md");
        for flag in ProxyFlags::augment_args(clap::Command::new("proxy")).get_arguments() {
            let name = flag.get_long().unwrap();
            let variable = format!("KUBE_HUSH_{}", name.to_uppercase().replace('-', "_"));
            assert_eq!(flag.get_env(), Some(variable.as_ref()));
            let row = manual.lines().find(|line| {
                line.split('|')
                    .nth(1)
                    .is_some_and(|cell| cell.contains(&format!("`--{name}`")))
            });
            let row = row.unwrap_or_else(|| panic!("--{name} is not in the manual"));
            for default in flag
                .get_default_values()
                .iter()
                .filter(|value| *value != "false")
            {
                assert!(
                    row.contains(&format!("| `{}` |", default.display())),
                    "{row}"
                );
            }
        }
    }
}
