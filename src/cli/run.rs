//! `kube-hush run`: one command, with a proxy of its own.

use std::{
    env,
    ffi::OsString,
    fs,
    io::{
        ErrorKind, Write, {self},
    },
    net::Ipv4Addr,
    path::{
        PathBuf, {self},
    },
    process::{Command, ExitCode},
};

use clap::Args;
use tower::BoxError;

use super::{
    child::Child,
    flags::ProxyFlags,
    report::PriceFlag,
    server::{Places, Server},
};
use crate::sidecar::supervisor::Recovery;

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
    let recovery = Recovery::arm()?;
    let scratch = Scratch::open(&recovery)?;
    let adopted = Child::adopt(&recovery)?;
    let free_port = (Ipv4Addr::LOCALHOST, 0).into();
    let places = Places {
        listen: flags.listen.unwrap_or(free_port),
        admin: flags.admin_listen.unwrap_or(free_port),
        state_dir: flags
            .state_dir
            .clone()
            .unwrap_or_else(|| scratch.0.join("state")),
    };
    let server = match Server::start(flags, places, &recovery).await {
        Ok(server) => server,
        Err(error) => {
            if let Some(child) = adopted {
                tracing::error!(%error, "stopping the command, which has lost its proxy");
                child.terminate().await;
            }
            return Err(error);
        }
    };
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env("KUBECONFIG", path::absolute(&server.kubeconfig)?)
        .envs(no_proxy());
    let code = match adopted.map_or_else(|| Child::spawn(&mut command, &recovery), Ok) {
        Ok(child) => child.wait().await,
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
    Ok(ExitCode::from(code))
}

/// A temporary directory that lasts through a crash, and is removed on drop.
struct Scratch(PathBuf);

impl Scratch {
    fn open(recovery: &Recovery) -> io::Result<Self> {
        if let Some(path) = &recovery.handover().scratch {
            return Ok(Self(path.into()));
        }
        let path = tempfile::TempDir::with_prefix("kube-hush-")?.keep();
        recovery.handover().scratch = Some(path.clone().into());
        Ok(Self(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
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
