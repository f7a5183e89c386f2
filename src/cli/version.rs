//! `kube-hush version`.

use std::{fmt, process::ExitCode};

use clap::Args;
use serde::Serialize;

use super::output::OutputFlags;

/// The flags of `kube-hush version`.
#[derive(Args)]
pub struct VersionFlags {
    #[command(flatten)]
    output: OutputFlags,

    /// As with kubectl, ask no server. It never does
    #[arg(long)]
    client: bool,
}

#[derive(Serialize)]
struct Version {
    version: &'static str,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {}", env!("CARGO_PKG_NAME"), self.version)
    }
}

/// Prints this program's version. It needs no cluster.
pub fn main(flags: &VersionFlags) -> anyhow::Result<ExitCode> {
    let version = env!("CARGO_PKG_VERSION");
    flags.output.format().print(&Version { version })?;
    Ok(ExitCode::SUCCESS)
}
