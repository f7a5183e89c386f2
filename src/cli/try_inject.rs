//! `kube-hush try`: adding the sidecar to a running workload, or taking it out.

use std::{process::ExitCode, time::Duration};

use clap::Args;

use super::{cluster::ClusterFlags, sidecar::SidecarFlags, values};
use crate::{
    cluster::{Findings, RolloutError, TemplateChange, TryError, TryInject, Workload},
    inject::pod::Injector,
    terminal::printable,
};

/// The pause between two attempts to undo a failed trial.
const REVERT_PAUSE: Duration = Duration::from_secs(2);

/// The flags of `kube-hush try`.
#[derive(Args)]
#[command(
    mut_arg("all_namespaces", |flag| flag.hide(true)),
    mut_arg("workload", |argument| argument.required(true).help("The workload, such as deployment/my-operator"))
)]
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

/// Why `kube-hush try` failed. A pod's words can be in these messages, so they are made printable.
#[derive(Debug, thiserror::Error)]
enum TryCommandError {
    #[error("name one workload, and its namespace with -n")]
    NotOneWorkload,
    #[error(transparent)]
    Change(#[from] TryError),
    #[error("{}. {workload} has its earlier template again", printable(&cause.to_string()))]
    Reverted {
        workload: Workload,
        #[source]
        cause: RolloutError,
    },
    #[error("{}", printable(&format!("{cause}. Undoing it has failed: {source}")))]
    RevertFailed {
        cause: RolloutError,
        source: Box<TryError>,
    },
}

/// Adds the sidecar and waits for a pod to run with it, or takes it out for `--undo`.
pub async fn main(flags: TryFlags) -> anyhow::Result<ExitCode> {
    // `--undo` needs no image, so it makes no injector.
    let injector = if flags.undo {
        None
    } else {
        Some(flags.sidecar.injector()?)
    };
    let (client, selection) = flags.cluster.connect().await?;
    let (Some(workload), Some(namespace)) = (&selection.workload, &selection.namespace) else {
        return Err(TryCommandError::NotOneWorkload.into());
    };
    let target = TryInject::new(&client, namespace, workload)?;
    match injector {
        Some(injector) => {
            let change = inject_and_wait(&target, workload, &injector, flags.timeout).await?;
            print_injected(&change, workload, namespace);
        }
        None => print_undone(&target.undo().await?, workload),
    }
    Ok(ExitCode::SUCCESS)
}

/// Adds the sidecar, and reverts that if no pod runs with it within `timeout`. A `timeout` of zero
/// does not wait.
async fn inject_and_wait(
    target: &TryInject<'_>,
    workload: &Workload,
    injector: &Injector,
    timeout: Duration,
) -> Result<TemplateChange, TryCommandError> {
    let mut findings = Findings::default();
    let outcome = target.inject(injector, &mut findings).await;
    // The findings explain a failure, so they are printed before it is returned.
    for finding in &findings.findings {
        eprintln!("{finding}");
    }
    let change = outcome?;
    if timeout.is_zero() {
        return Ok(change);
    }

    eprintln!("kube-hush: waiting for a pod of {workload} to start with the sidecar");
    let Err(cause) = target.wait_for_steady_pod(&change, timeout).await else {
        return Ok(change);
    };
    match revert(target, &change).await {
        Ok(()) => Err(TryCommandError::Reverted {
            workload: workload.clone(),
            cause,
        }),
        Err(error) => Err(TryCommandError::RevertFailed {
            cause,
            source: Box::new(error),
        }),
    }
}

/// Puts the earlier template back. It outlasts any outage, or the failed sidecar would stay.
async fn revert(target: &TryInject<'_>, change: &TemplateChange) -> Result<(), TryError> {
    loop {
        match target.revert(change).await {
            Err(error) if error.may_pass() => {
                let error = printable(&error.to_string());
                eprintln!("kube-hush: still undoing the change: {error}");
                tokio::time::sleep(REVERT_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

fn print_injected(change: &TemplateChange, workload: &Workload, namespace: &str) {
    let undo = format!("`kube-hush try --undo {workload} -n {namespace}`");
    match change.applier() {
        Some(manager) => eprintln!(
            "kube-hush: {workload} has the sidecar until {} next applies it, or until {undo}",
            printable(manager)
        ),
        None => eprintln!("kube-hush: {workload} has the sidecar until {undo}"),
    }
}

fn print_undone(change: &TemplateChange, workload: &Workload) {
    if change.is_no_op() {
        eprintln!(
            "kube-hush: the template of {workload} has no sidecar. If its namespace asks the webhook for one, label the template kube-hush/inject=disabled"
        );
    } else if change.still_asks_webhook() {
        eprintln!(
            "kube-hush: the label of {workload} still asks the webhook for a sidecar; undo once more to turn that off"
        );
    } else {
        eprintln!("kube-hush: took the sidecar out of {workload}");
    }
}
