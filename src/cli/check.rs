//! `kube-hush check`: what would go wrong with the sidecar, and what has.

use std::process::ExitCode;

use clap::Args;

use super::{cluster::ClusterFlags, report::print, sidecar::SidecarFlags};
use crate::cluster;

/// The flags of `kube-hush check`.
#[derive(Args)]
pub struct CheckFlags {
    #[command(flatten)]
    cluster: ClusterFlags,

    #[command(flatten)]
    sidecar: SidecarFlags,

    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

/// Prints the findings. The exit status is 1 if any of them is a problem.
pub async fn main(mut flags: CheckFlags) -> anyhow::Result<ExitCode> {
    // A dry run pulls no image, so the name matters only to a policy on images.
    let any_image = concat!("kube-hush:", env!("CARGO_PKG_VERSION"));
    flags.sidecar.image.get_or_insert(any_image.into());
    let injector = flags.sidecar.injector()?;
    let (client, selection) = flags.cluster.connect().await?;
    let findings = cluster::check(&client, &selection, &injector).await?;
    print(&findings, flags.json)?;
    if findings.problems() > 0 {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
