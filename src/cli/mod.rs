//! Flags, and wiring the parts together.

mod assemble;
mod check;
mod child;
mod cluster;
mod estimate;
mod flags;
mod inject;
mod logging;
mod proxy;
mod report;
mod run;
mod server;
mod sidecar;
mod standby;
mod trial;
mod values;
mod webhook;

use std::{env, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use tower::BoxError;

use crate::terminal;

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
    /// Say what would go wrong with the sidecar in a cluster, and what has. It changes nothing
    Check(check::CheckFlags),
    /// Add the sidecar to a running workload, or take it out
    Try(trial::TryFlags),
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
    /// Print a shell's script for completing these commands
    Completions { shell: Shell },
}

pub fn main() -> ExitCode {
    dispatch(parse().command).unwrap_or_else(|error| {
        eprintln!("kube-hush: {error}");
        ExitCode::FAILURE
    })
}

/// kubectl runs a program named `kubectl-hush` as `kubectl hush`, and the help then says so.
fn parse() -> Cli {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    let command = match program.ends_with("kubectl-hush") {
        true => Cli::command().bin_name("kubectl hush"),
        false => Cli::command(),
    };
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

fn completions(shell: Shell) -> Result<ExitCode, BoxError> {
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Cli::command(),
        env!("CARGO_PKG_NAME"),
        &mut script,
    );
    // For bash, clap_complete spells a hyphen in the program's name in two ways that never match.
    let script = String::from_utf8(script)?.replace("kube__subcmd__hush", "kube__hush");
    terminal::print(&script)?;
    Ok(ExitCode::SUCCESS)
}

fn dispatch(command: Command) -> Result<ExitCode, BoxError> {
    match command {
        Command::Estimate(flags) => estimate::main(flags),
        Command::Check(flags) => block_on(check::main(flags)),
        Command::Try(flags) => block_on(trial::main(flags)),
        Command::Completions { shell } => completions(shell),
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
