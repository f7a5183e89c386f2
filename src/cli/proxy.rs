//! `kube-hush proxy`.

use std::{env, net::Ipv4Addr, path::PathBuf, process::ExitCode};

use tokio::signal::unix::{SignalKind, signal};
use tower::BoxError;

use super::{
    flags::ProxyFlags,
    server::{Places, Server, admin_limits},
    standby,
};
use crate::{
    sidecar::supervisor::Recovery,
    upstream::{Cluster, ConfigError},
};

pub async fn main(flags: ProxyFlags) -> Result<ExitCode, BoxError> {
    flags.log.start();
    let recovery = Recovery::arm()?;
    let places = Places {
        listen: flags.listen.unwrap_or((Ipv4Addr::LOCALHOST, 6444).into()),
        admin: flags
            .admin_listen
            .unwrap_or((Ipv4Addr::LOCALHOST, 9444).into()),
        state_dir: flags
            .state_dir
            .clone()
            .or_else(default_state_dir)
            .ok_or("there is no home directory; set --state-dir")?,
    };
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    recovery.release_signals_that_stop()?;
    let mut stop = std::pin::pin!(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    if let Some(dir) = &flags.publish_dir
        && let Err(cause @ (ConfigError::NoToken | ConfigError::NoCa)) =
            Cluster::find(flags.kubeconfig.as_deref(), None)
    {
        let socket = recovery.bind(places.admin, |handover| &mut handover.admin)?;
        standby::start(socket, admin_limits(&flags), dir.clone(), &cause);
        stop.await;
        return Ok(ExitCode::SUCCESS);
    }
    let server = tokio::select! {
        server = Server::start(flags, places, &recovery) => server?,
        () = &mut stop => return Ok(ExitCode::SUCCESS),
    };
    stop.await;
    tracing::info!("stopping");
    server.drain().await;
    Ok(ExitCode::SUCCESS)
}

fn default_state_dir() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute());
    chosen
        .or_else(|| Some(env::home_dir()?.join(".local/state")))
        .map(|dir| dir.join("kube-hush"))
}
