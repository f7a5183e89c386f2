//! `kube-hush check`: what would go wrong with the sidecar, and what has.

use std::process::ExitCode;

use clap::Args;

use super::{
    cluster::ClusterFlags,
    output::OutputFlags,
    sidecar::{ANY_IMAGE, SidecarFlags},
};
use crate::{client, cluster};

/// The flags of `kube-hush check`.
#[derive(Args)]
pub struct CheckFlags {
    #[command(flatten)]
    cluster: ClusterFlags,

    #[command(flatten)]
    sidecar: SidecarFlags,

    #[command(flatten)]
    output: OutputFlags,
}

/// Prints the findings. The exit status is 1 if any of them is a problem.
pub async fn main(mut flags: CheckFlags) -> anyhow::Result<ExitCode> {
    // A dry run pulls no image, so the name matters only to a policy on images.
    flags.sidecar.image.get_or_insert(ANY_IMAGE.into());
    let injector = flags.sidecar.injector()?;
    let (mut cluster, selection) = flags.cluster.find()?;
    let client = client::connect(&cluster).await?;
    // A request can impersonate only one user, and some must impersonate the pods' accounts.
    let own_client = if cluster.stop_impersonating() {
        client::connect(&cluster).await?
    } else {
        client.clone()
    };
    let findings = cluster::check(&client, &own_client, &selection, &injector).await?;
    flags.output.format().print(&findings)?;
    if findings.problems() > 0 {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
