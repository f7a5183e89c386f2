//! The command line: each command's flags, and the wiring of the parts that the command needs.
//!
//! No other folder imports this one. `proxy`, `run` and `webhook` each start a second process, the
//! worker, which parses the same command line and does the serving: see `sidecar/supervisor`.
//!
//! Start reading at [`dispatch`]. For the proxy, go on to `proxy.rs` and `server.rs`.

mod assemble;
mod check;
mod child;
mod cluster;
mod context;
mod estimate;
mod flags;
mod inject;
mod leading_flags;
mod logging;
mod output;
mod probe;
mod proxy;
mod report;
mod run;
mod server;
mod sidecar;
mod standby;
mod try_inject;
mod values;
mod version;
mod webhook;

use std::{ffi::OsString, io, path::Path, process::ExitCode};

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use crate::{
    sidecar::supervisor::{self, Role},
    terminal,
};

/// Keeps a Kubernetes operator's no-op writes away from the apiserver.
#[derive(Parser)]
#[command(
    version,
    after_help = "As with kubectl, flags may come before the command: kube-hush -n ops report"
)]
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
    Try(try_inject::TryFlags),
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
    /// Succeed if the proxy in this container serves; the sidecar's hook and probe run it
    Probe(probe::ProbeFlags),
    /// Print a shell's script for completing these commands
    Completions { shell: Shell },
    /// Print this program's version
    Version(version::VersionFlags),
}

/// Runs the command that the command line names, and prints its error, if any.
pub fn main() -> ExitCode {
    let (role, command_line) = Role::from_command_line();
    match dispatch(parse(command_line).command, role) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("kube-hush: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Exits on a usage error, and after printing the help or the version.
fn parse(mut command_line: Vec<OsString>) -> Cli {
    let mut parser =
        Cli::command().mut_subcommands(|command| command.mut_args(ignore_empty_variable));
    // kubectl runs a program named `kubectl-hush` as `kubectl hush`, so the help must say that.
    if let Some(program) = command_line.first()
        && Path::new(program).ends_with("kubectl-hush")
    {
        parser = parser.bin_name("kubectl hush");
    }
    leading_flags::move_command_first(&parser, &mut command_line);
    let matches = parser.get_matches_from(command_line);
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// The downward API gives an empty variable for an annotation that the pod lacks.
fn ignore_empty_variable(flag: Arg) -> Arg {
    let value = flag.get_env().and_then(std::env::var_os);
    if value.is_some_and(|value| value.is_empty()) {
        return flag.env(None);
    }
    flag
}

fn dispatch(command: Command, role: Role) -> anyhow::Result<ExitCode> {
    let code = match command {
        Command::Proxy(flags) => match role {
            Role::Parent => ExitCode::from(supervisor::supervise()?),
            Role::Worker => block_on(proxy::serve(*flags))??,
        },
        Command::Run(flags) => match role {
            Role::Parent => run::supervise(*flags)?,
            Role::Worker => block_on(run::serve(*flags))??,
        },
        Command::Webhook(flags) => match role {
            Role::Parent => ExitCode::from(supervisor::supervise()?),
            Role::Worker => block_on(webhook::serve(*flags))??,
        },
        Command::Estimate(flags) => estimate::main(flags)?,
        Command::Check(flags) => block_on(check::main(flags))??,
        Command::Try(flags) => block_on(try_inject::main(flags))??,
        Command::Report(flags) => block_on(report::main(flags))??,
        Command::Inject(flags) => inject::inject(flags)?,
        Command::Uninject(flags) => inject::uninject(flags)?,
        Command::Probe(flags) => probe::main(&flags)?,
        Command::Completions { shell } => completions(shell)?,
        Command::Version(flags) => version::main(&flags)?,
    };
    Ok(code)
}

fn completions(shell: Shell) -> anyhow::Result<ExitCode> {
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

/// Runs `task` on a new runtime, and fails only if none can be made.
///
/// The runtime has one thread: a sidecar has a fraction of a core, and threads cost memory and
/// wake-ups.
fn block_on<T>(task: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let output = runtime.block_on(task);
    // A credential plugin or a name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(output)
}
