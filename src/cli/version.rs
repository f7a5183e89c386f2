//! `kube-hush version`.

use std::{fmt, process::ExitCode};

use serde::Serialize;

use super::output::OutputFlags;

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
pub fn main(output: &OutputFlags) -> anyhow::Result<ExitCode> {
    let version = env!("CARGO_PKG_VERSION");
    output.format().print(&Version { version })?;
    Ok(ExitCode::SUCCESS)
}
