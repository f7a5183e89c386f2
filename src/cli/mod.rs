//! Flags, and wiring the parts together.

mod assemble;
mod child;
mod cluster;
mod estimate;
mod flags;
mod inject;
mod logging;
mod proxy;
mod recovery;
mod report;
mod run;
mod server;
mod values;
mod webhook;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::listener::BoxError;

/// Keeps a Kubernetes operator's no-op writes away from the apiserver.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say from an audit log what a sidecar would save each account
    Estimate(estimate::EstimateFlags),
    /// Serve as the operator's apiserver
    Proxy(Box<flags::ProxyFlags>),
    /// Run a command with KUBECONFIG pointed at a proxy, and print what was saved
    Run(Box<run::RunFlags>),
    /// Print what running proxies have saved, and why the rest is still forwarded
    Report(report::ReportFlags),
    /// Add the sidecar to the workloads in manifests, and print them
    Inject(inject::InjectFlags),
    /// Take the sidecar out of the workloads in manifests, and print them
    Uninject(inject::InputFlags),
    /// Serve an admission webhook that adds the sidecar to labelled pods
    Webhook(Box<webhook::WebhookFlags>),
}

pub fn main() -> ExitCode {
    dispatch(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("kube-hush: {error}");
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command) -> Result<ExitCode, BoxError> {
    match command {
        Command::Estimate(flags) => estimate::main(flags),
        Command::Proxy(flags) => block_on(proxy::main(*flags)),
        Command::Run(flags) => block_on(run::main(*flags)),
        Command::Report(flags) => block_on(report::main(flags)),
        Command::Inject(flags) => inject::inject(flags),
        Command::Uninject(flags) => inject::uninject(flags),
        Command::Webhook(flags) => block_on(webhook::serve(*flags)),
    }
}

/// Runs on one thread: a sidecar has a fraction of a core, and threads cost memory and wake-ups.
fn block_on(task: impl Future<Output = Result<ExitCode, BoxError>>) -> Result<ExitCode, BoxError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(task);
    // A credential plugin or a name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
