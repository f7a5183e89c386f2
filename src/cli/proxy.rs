//! `kube-hush proxy`, as the worker runs it.

use std::{
    env, io,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    pin::pin,
    process::ExitCode,
};

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    flags::ProxyFlags,
    server::{Locations, Server, admin_limits},
    standby,
};
use crate::{
    sidecar::supervisor::{Port, Worker},
    upstream::ConfigError,
};

const DEFAULT_PORT: u16 = 6444;
const DEFAULT_ADMIN_PORT: u16 = 9444;

/// Serves until SIGTERM or SIGINT, and then drains.
pub async fn serve(flags: ProxyFlags) -> anyhow::Result<ExitCode> {
    flags.log.start();
    let worker = Worker::attach()?;
    let locations = locations(&flags)?;
    let mut stop = pin!(stop_signal()?);

    // Only a sidecar has a directory to publish, and a sidecar that exits keeps its pod down.
    if let Some(publish_dir) = &flags.publish_dir
        && let Err(cause @ (ConfigError::NoToken | ConfigError::NoCa)) = flags.find_cluster(None)
    {
        let socket = worker.bind(Port::Admin, locations.admin).await?;
        standby::start(socket, admin_limits(&flags), publish_dir.clone(), &cause);
        stop.await;
        return Ok(ExitCode::SUCCESS);
    }

    // Starting can take long, as when a credential plugin waits for a login.
    let server = tokio::select! {
        server = Server::start(&flags, &locations, &worker) => server?,
        () = &mut stop => return Ok(ExitCode::SUCCESS),
    };
    stop.await;
    tracing::info!("stopping");
    server.drain().await;
    Ok(ExitCode::SUCCESS)
}

/// Catches SIGTERM and SIGINT from now on, and gives a future that waits for either.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn locations(flags: &ProxyFlags) -> anyhow::Result<Locations> {
    let loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let state_dir = flags.state_dir.clone().or_else(default_state_dir);
    Ok(Locations {
        listen: flags.listen.unwrap_or(loopback(DEFAULT_PORT)),
        admin: flags.admin_listen.unwrap_or(loopback(DEFAULT_ADMIN_PORT)),
        state_dir: state_dir.context("there is no home directory; set --state-dir")?,
        namespace: None,
    })
}

/// `None` if there is neither an absolute `XDG_STATE_HOME` nor a home directory.
fn default_state_dir() -> Option<PathBuf> {
    let state_home = match env::var_os("XDG_STATE_HOME").map(PathBuf::from) {
        Some(dir) if dir.is_absolute() => dir,
        _ => env::home_dir()?.join(".local/state"),
    };
    Some(state_home.join("kube-hush"))
}
