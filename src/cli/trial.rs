//! `kube-hush try`: the sidecar on a running workload.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use tower::BoxError;

use super::{cluster::ClusterFlags, sidecar::SidecarFlags, values};
use crate::{
    cluster::{Findings, Trial},
    terminal::printable,
};

#[derive(Args)]
#[command(mut_arg("all_namespaces", |flag| flag.hide(true)), mut_arg("workload", |it| it.required(true).help("The workload, such as deployment/my-operator")))]
pub struct TryFlags {
    #[command(flatten)]
    cluster: ClusterFlags,

    #[command(flatten)]
    sidecar: SidecarFlags,

    /// Take the sidecar out instead
    #[arg(long)]
    undo: bool,

    /// Undo the change if no pod has started with the sidecar by then; 0 does not wait
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = values::duration_or_zero)]
    timeout: Duration,
}

pub async fn main(flags: TryFlags) -> Result<ExitCode, BoxError> {
    let injector = (!flags.undo)
        .then(|| flags.sidecar.injector())
        .transpose()?;
    let (api, selection) = flags.cluster.connect().await?;
    let (Some(workload), Some(namespace)) = (&selection.workload, &selection.namespace) else {
        return Err("name one workload, and its namespace with -n".into());
    };
    let trial = Trial {
        api: &api,
        namespace,
        workload,
    };
    let Some(injector) = injector else {
        let change = trial.undo().await?;
        match (change.is_none(), change.still_asks_webhook()) {
            (true, _) => eprintln!(
                "kube-hush: the template of {workload} has no sidecar. If its namespace asks the webhook for one, label the template kube-hush/inject=disabled"
            ),
            (_, true) => eprintln!(
                "kube-hush: the label of {workload} still asks the webhook for a sidecar; undo once more to turn that off"
            ),
            _ => eprintln!("kube-hush: took the sidecar out of {workload}"),
        }
        return Ok(ExitCode::SUCCESS);
    };
    let mut findings = Findings::default();
    let change = trial.start(&injector, &mut findings).await;
    findings.findings.iter().for_each(|it| eprintln!("{it}"));
    let change = change?.ok_or(format!("{workload} is left as it was"))?;
    if !flags.timeout.is_zero() {
        eprintln!("kube-hush: waiting for a pod of {workload} to start with the sidecar");
        if let Err(cause) = trial.wait(&change, flags.timeout).await {
            let outcome = match trial.revert(&change).await {
                Ok(()) => format!("{workload} has its earlier template again"),
                Err(error) => format!("Undoing it has failed: {error}"),
            };
            return Err(printable(&format!("{cause}. {outcome}")).into());
        }
    }
    let undo = format!("`kube-hush try --undo {workload} -n {namespace}`");
    match change.applier() {
        Some(manager) => eprintln!(
            "kube-hush: {workload} has the sidecar until {} next applies it, or until {undo}",
            printable(manager)
        ),
        None => eprintln!("kube-hush: {workload} has the sidecar until {undo}"),
    }
    Ok(ExitCode::SUCCESS)
}
