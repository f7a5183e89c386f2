//! `kube-hush check`: what would go wrong with the sidecar, and what has.

use std::process::ExitCode;

use clap::Args;
use tower::BoxError;

use super::{cluster::ClusterFlags, report::print, sidecar::SidecarFlags};
use crate::cluster;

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

pub async fn main(mut flags: CheckFlags) -> Result<ExitCode, BoxError> {
    // A dry run pulls nothing, so only a policy on images can tell.
    let any_image = concat!("kube-hush:", env!("CARGO_PKG_VERSION"));
    flags.sidecar.image.get_or_insert(any_image.into());
    let injector = flags.sidecar.injector()?;
    let (api, selection) = flags.cluster.connect().await?;
    let findings = cluster::check(&api, &selection, &injector).await?;
    print(&findings, flags.json)?;
    Ok(u8::from(findings.problems() > 0).into())
}
