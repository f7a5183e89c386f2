//! Where logs go and what they look like.

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::listener::LongUrlWarning;

/// The values of `--log-format`.
#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// The values of `--log-level`.
#[derive(Clone, Copy, ValueEnum)]
enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

/// The logging flags of the commands that serve.
#[derive(Args)]
pub struct LogFlags {
    /// The form of log lines, which go to standard error
    #[arg(
        long,
        env = "KUBE_HUSH_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: LogFormat,

    /// The least severe lines to log; debug adds one for each forwarded request
    #[arg(
        long,
        env = "KUBE_HUSH_LOG_LEVEL",
        default_value = "info",
        ignore_case = true
    )]
    log_level: LogLevel,
}

impl LogFlags {
    /// Sends this process's log to standard error. Call this once.
    pub fn start(&self) {
        let level = match self.log_level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
        };
        // Libraries stay silent: their lines can hold headers and bodies.
        let own_lines = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let registry = tracing_subscriber::registry()
            .with(own_lines.with_target(LongUrlWarning::TARGET, Level::DEBUG))
            .with(LongUrlWarning);
        // Reporting a closed standard error on standard error would panic.
        let lines = fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => registry.with(lines).init(),
            LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
        }
    }
}
