//! `kube-hush run`: one command, with a proxy of its own.
//!
//! The supervisor runs [`supervise`], and has two children: the user's command, and the worker,
//! which runs [`serve`]. Signals go to the command. The proxy stops only after the command has
//! exited, because an operator gives up its lease on the way out.

use std::{
    ffi::OsString,
    io::{self, ErrorKind, Write},
    net::{Ipv4Addr, SocketAddr},
    path::{self, Path},
    process::ExitCode,
    sync::Arc,
};

use anyhow::Context;
use clap::Args;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{
    child::{COMMAND_SIGNALS, ChildCommand},
    flags::ProxyFlags,
    output::OutputFlags,
    report::PriceFlag,
    server::{KUBECONFIG_FILE, Locations, Server},
    values,
};
use crate::sidecar::supervisor::{Handover, Signals, Supervisor, Worker, WorkerState};

/// A shell's exit codes for a command that it cannot start.
const EXIT_CANNOT_EXECUTE: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;

/// The flags of `run`.
#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    proxy: ProxyFlags,

    #[command(flatten)]
    price: PriceFlag,

    /// The command's default namespace [default: the context's]
    #[arg(short, long, value_parser = values::namespace)]
    namespace: Option<String>,

    #[command(flatten)]
    output: OutputFlags,

    /// The command to run, with its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// The supervisor's side: starts the proxy and then the command, and exits as the command does.
pub fn supervise(flags: RunFlags) -> anyhow::Result<ExitCode> {
    flags.proxy.log.start();
    if let Some(state_dir) = &flags.proxy.state_dir {
        return run_with_proxy(&flags.command, state_dir);
    }
    let temporary = TempDir::with_prefix("kube-hush-")?;
    run_with_proxy(&flags.command, &temporary.path().join("state"))
}

fn run_with_proxy(command_line: &[OsString], state_dir: &Path) -> anyhow::Result<ExitCode> {
    let (program, arguments) = command_line.split_first().context("no command was given")?;
    let kubeconfig = path::absolute(state_dir.join(KUBECONFIG_FILE))?;

    let signals = Signals::new()?;
    let mut supervisor = Supervisor::start(Handover::with_state_dir(state_dir))?;
    if let WorkerState::Exited(code) = supervisor.wait_until_ready()? {
        // The worker has printed why it could not start.
        return Ok(ExitCode::from(code));
    }

    // These are caught only now, so that Ctrl-C still ends a start that waits for a login.
    signals.catch(&COMMAND_SIGNALS)?;
    signals.catch(&[Signal::SIGABRT])?;
    match ChildCommand::spawn(program, arguments, &kubeconfig) {
        Ok(command) => wait_for_command(command, supervisor, signals),
        Err(error) => {
            eprintln!("kube-hush: cannot run {}: {error}", program.display());
            Ok(ExitCode::from(match error.kind() {
                ErrorKind::NotFound => EXIT_NOT_FOUND,
                _ => EXIT_CANNOT_EXECUTE,
            }))
        }
    }
}

/// Passes on signals and keeps the proxy running. When either child ends for good, stops the other.
fn wait_for_command(
    mut command: ChildCommand,
    mut supervisor: Supervisor,
    mut signals: Signals,
) -> anyhow::Result<ExitCode> {
    let result = loop {
        if let Some(code) = command.exit_code() {
            supervisor.stop();
            return Ok(ExitCode::from(code));
        }
        match supervisor.restart_if_crashed() {
            Ok(WorkerState::Running) => {}
            Ok(WorkerState::Exited(code)) => break Ok(ExitCode::from(code)),
            Err(error) => break Err(error.into()),
        }
        for received in signals.wait() {
            match received.signal {
                Signal::SIGABRT => supervisor.pass_on(Signal::SIGABRT),
                _ => command.pass_on(received),
            }
        }
    };
    tracing::error!("stopping the command, which has lost its proxy");
    command.terminate(&mut signals);
    result
}

/// The worker's side: serves until the supervisor says to stop, and then prints the report.
pub async fn serve(flags: RunFlags) -> anyhow::Result<ExitCode> {
    ignore_command_signals()?;
    flags.proxy.log.start();
    let worker = Worker::attach()?;
    let state_dir = worker.handover().state_dir.as_ref();
    let free_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let locations = Locations {
        listen: flags.proxy.listen.unwrap_or(free_port),
        admin: flags.proxy.admin_listen.unwrap_or(free_port),
        state_dir: state_dir.context("no state directory was given")?.into(),
        namespace: flags.namespace,
    };
    // After a crash, the command may exit while a credential plugin holds up the new start.
    let server = tokio::select! {
        server = Server::start(&flags.proxy, &locations, &worker) => server?,
        () = worker.stop_requested() => return Ok(ExitCode::SUCCESS),
    };
    worker.report_ready();
    worker.stop_requested().await;

    let telemetry = server.telemetry();
    server.drain().await;
    let report = telemetry.report().priced(flags.price.price_per_gb);
    let report = flags.output.format().render(&report)?;
    // `eprint!` would panic if standard error is closed.
    let _ = io::stderr().write_all(report.as_bytes());
    Ok(ExitCode::SUCCESS)
}

/// Keeps the proxy serving through a signal to the whole process group, such as Ctrl-C.
fn ignore_command_signals() -> io::Result<()> {
    for signal in COMMAND_SIGNALS {
        // Nothing reads the flag. Unlike `SIG_IGN`, a handler is not inherited by plugins.
        signal_hook::flag::register(signal as i32, Arc::default())?;
    }
    Ok(())
}
