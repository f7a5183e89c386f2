//! `kube-hush run`: one command, with a proxy of its own.

use std::{
    env,
    ffi::OsString,
    io::{self, ErrorKind, Write},
    net::Ipv4Addr,
    os::unix::process::ExitStatusExt,
    path::{self, Path},
    process::{ExitCode, ExitStatus},
};

use clap::Args;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
};
use tokio::{process::Command, sync::mpsc};

use super::{
    flags::ProxyFlags,
    report::PriceFlag,
    server::{Places, Server},
};
use crate::listener::BoxError;

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    proxy: ProxyFlags,

    #[command(flatten)]
    price: PriceFlag,

    /// The command to run, with its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn main(
    RunFlags {
        proxy: flags,
        price,
        command,
    }: RunFlags,
) -> Result<ExitCode, BoxError> {
    flags.log.start();
    let (program, arguments) = command.split_first().ok_or("no command was given")?;
    let scratch = tempfile::Builder::new().prefix("kube-hush-").tempdir()?;
    let free_port = (Ipv4Addr::LOCALHOST, 0).into();
    let places = Places {
        listen: flags.listen.unwrap_or(free_port),
        admin: flags.admin_listen.unwrap_or(free_port),
        state_dir: flags
            .state_dir
            .clone()
            .unwrap_or_else(|| scratch.path().join("state")),
    };
    let server = Server::start(flags, places).await?;
    let status = match supervise(program, arguments, &path::absolute(&server.kubeconfig)?).await {
        Ok(status) => status,
        Err(error) => {
            eprintln!("kube-hush: cannot run {}: {error}", program.display());
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
    };
    let telemetry = server.telemetry.clone();
    server.drain().await;
    let report = telemetry.report().priced(price.price_per_gb).to_string();
    // A closed standard error must not change the exit code.
    let _ = io::stderr().write_all(report.as_bytes());
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}

async fn supervise(
    program: &OsString,
    arguments: &[OsString],
    kubeconfig: &Path,
) -> io::Result<ExitStatus> {
    let mut signals = signals_to_pass_on()?;
    let mut child = Command::new(program)
        .args(arguments)
        .env("KUBECONFIG", kubeconfig)
        .envs(no_proxy())
        .spawn()?;
    loop {
        tokio::select! {
            status = child.wait() => return status,
            Some(signal) = signals.recv() => {
                if let Some(pid) = child.id().and_then(|pid| i32::try_from(pid).ok()) {
                    // It may have just exited.
                    let _ = kill(Pid::from_raw(pid), signal);
                }
            }
        }
    }
}

fn signals_to_pass_on() -> io::Result<mpsc::Receiver<Signal>> {
    let mut caught =
        SignalsInfo::<WithOrigin>::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let (sender, receiver) = mpsc::channel(16);
    std::thread::spawn(move || {
        for origin in &mut caught {
            // The terminal sends these to the command too, and many take a second one for "abort".
            let is_from_terminal =
                origin.process.is_none() && matches!(origin.signal, SIGINT | SIGQUIT);
            if let (false, Ok(signal)) = (is_from_terminal, Signal::try_from(origin.signal)) {
                let _ = sender.blocking_send(signal);
            }
        }
    });
    Ok(receiver)
}

/// Some clients would send even loopback traffic to `HTTPS_PROXY`.
fn no_proxy() -> Vec<(&'static str, String)> {
    let first_of = |names: [&str; 2]| {
        names
            .iter()
            .find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let exempt = match (
        first_of(["HTTPS_PROXY", "https_proxy"]),
        first_of(["NO_PROXY", "no_proxy"]),
    ) {
        (None, _) => return Vec::new(),
        (_, Some(all)) if all == "*" => return Vec::new(),
        (_, Some(others)) => format!("{others},127.0.0.1,::1"),
        (_, None) => "127.0.0.1,::1".to_owned(),
    };
    vec![("NO_PROXY", exempt.clone()), ("no_proxy", exempt)]
}
