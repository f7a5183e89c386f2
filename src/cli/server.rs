//! Putting the proxy together: validate, bind, serve, drain.

use std::{fs, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::{assemble::assemble, flags::ProxyFlags};
use crate::{
    listener::{
        Limits, {self},
    },
    pki::{
        Access, Account, Authority, FileError, Publisher, RenewingCertificate, StateDir, {self},
    },
    sidecar::{
        driver::Driver,
        proxy::Proxy,
        supervisor::{Pinned, Recovery},
        telemetry::{Admin, Telemetry},
    },
    upstream::{Cluster, SERVICE_ACCOUNT_DIR, Upstream},
};

/// Longer than clients keep an idle connection, so that it is they who close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_CONNECTIONS: usize = 4096;
const MAX_ADMIN_CONNECTIONS: usize = 256;
pub const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

/// Where to serve and keep state. `proxy` and `run` differ in their defaults for these.
pub struct Places {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    pub state_dir: PathBuf,
}

pub struct Server {
    pub kubeconfig: PathBuf,
    pub telemetry: Arc<Telemetry>,
    engine: Arc<Driver>,
    serving: JoinHandle<()>,
    shutdown: CancellationToken,
    drain_timeout: Duration,
    _state: StateDir,
}

impl Server {
    pub async fn start(
        flags: ProxyFlags,
        places: Places,
        recovery: &Recovery,
    ) -> Result<Self, BoxError> {
        recovery.report()?;
        let cluster = find_cluster(&flags, recovery)?;
        let state = StateDir::open(&places.state_dir)?;
        let (generated, token) = state.identity()?;
        if cluster.is_proxy(places.listen, &token) {
            let server = cluster.address();
            return Err(format!("the upstream kubeconfig points back at this proxy ({server}); give --kubeconfig the real cluster's").into());
        }
        let authority = own_authority(&flags)?.unwrap_or(generated);
        let ca_pem = authority.cert_pem().to_owned();
        let certificate =
            RenewingCertificate::new(authority, places.listen.ip(), flags.cert_lifetime)?;
        let tls = pki::server_config(Arc::new(certificate))?;
        let upstream = Arc::new(Upstream::new(&cluster, flags.link_timeout).await?);

        let socket = recovery.bind(places.listen, |handover| &mut handover.listen)?;
        let admin_socket = recovery.bind(places.admin, |handover| &mut handover.admin)?;
        let (listen, admin) = (socket.local_addr()?, admin_socket.local_addr()?);
        let kubeconfig = pki::Kubeconfig {
            server: listen,
            ca_pem,
            token: token.clone(),
            namespace: cluster.default_namespace().into(),
        };
        state.write(pki::CA_FILE, &kubeconfig.ca_pem, Access::Everyone)?;
        let kubeconfig_path = state.write("kubeconfig", &kubeconfig.standalone(), Access::Owner)?;
        let is_mirrored = cluster.is_in_cluster && flags.publish_dir.is_some();
        let handed_out = is_mirrored.then(|| Arc::new(state.handed_out()));
        let account = handed_out.clone().map(|tokens| Account {
            dir: SERVICE_ACCOUNT_DIR.into(),
            tokens,
        });
        let publish = |dir: &PathBuf| Publisher::start(dir, kubeconfig, account);
        let publisher = flags.publish_dir.as_ref().map(publish).transpose()?;

        let proxy = assemble(&flags, &cluster, token, handed_out, upstream)?;
        let (telemetry, shutdown) = (proxy.telemetry.clone(), proxy.shutdown.clone());
        let engine = proxy.engine.clone();
        tokio::spawn(keep_fresh(proxy.clone(), publisher));
        let limits = Limits {
            header_timeout: flags.header_timeout,
            idle_timeout: IDLE_TIMEOUT,
            connections: MAX_CONNECTIONS,
        };
        let routes = Arc::new(Admin {
            telemetry: telemetry.clone(),
            shutdown: shutdown.clone(),
        });
        tokio::spawn(listener::serve(
            admin_socket,
            None,
            admin_limits(&flags),
            CancellationToken::new(),
            routes,
        ));
        let serving = tokio::spawn(listener::serve(
            socket,
            Some(tls),
            limits,
            shutdown.clone(),
            proxy,
        ));
        tracing::info!(%listen, %admin, upstream = %cluster.address(), kubeconfig = ?kubeconfig_path, "listening");
        Ok(Self {
            kubeconfig: kubeconfig_path,
            telemetry,
            engine,
            serving,
            shutdown,
            drain_timeout: flags.drain_timeout,
            _state: state,
        })
    }

    /// Lets the requests in flight finish, up to the deadline.
    pub async fn drain(self) {
        self.shutdown.cancel();
        if tokio::time::timeout(self.drain_timeout, self.engine.stop(self.serving))
            .await
            .is_err()
        {
            tracing::warn!("cutting off the requests that outlasted --drain-timeout");
        }
    }
}

/// Anyone in the cluster can reach this port, and must not be able to crowd out the probes.
pub fn admin_limits(flags: &ProxyFlags) -> Limits {
    Limits {
        header_timeout: flags.header_timeout,
        idle_timeout: flags.header_timeout,
        connections: MAX_ADMIN_CONNECTIONS,
    }
}

/// A crash must not move a running operator to whichever cluster the kubeconfig names by then.
fn find_cluster(flags: &ProxyFlags, recovery: &Recovery) -> Result<Cluster, BoxError> {
    let pinned = recovery.handover().upstream.clone();
    let context = pinned.as_ref().map(|pinned| pinned.context.as_str());
    let cluster = Cluster::find(flags.kubeconfig.as_deref(), context)?;
    let (context, address) = (cluster.context.clone(), cluster.address());
    if let Some(Pinned {
        address: before, ..
    }) = pinned.filter(|pinned| pinned.address != address)
    {
        return Err(format!("the context {context:?} led to {before} before the crash, and now leads to {address}; start again if that is meant").into());
    }
    recovery.handover().upstream = Some(Pinned { context, address });
    Ok(cluster)
}

fn own_authority(flags: &ProxyFlags) -> Result<Option<Authority>, BoxError> {
    let Some((cert, key)) = flags.ca_cert.as_ref().zip(flags.ca_key.as_ref()) else {
        return Ok(None);
    };
    let read = |path| fs::read_to_string(path).map_err(FileError::on("read", path));
    let authority = Authority::from_pem(&read(cert)?, &read(key)?);
    let describe = |error| {
        format!(
            "cannot use --ca-cert {} with --ca-key {}: {error}",
            cert.display(),
            key.display()
        )
    };
    Ok(Some(authority.map_err(describe)?))
}

async fn keep_fresh(proxy: Arc<Proxy>, mut publisher: Option<Publisher>) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(REFRESH_INTERVAL).await;
        proxy.upstream.credentials().refresh().await;
        let published = publisher.as_mut().map_or(Ok(()), Publisher::refresh);
        if let (Err(error), false) = (&published, was_failing) {
            tracing::error!(%error, "the operator's copy of a file such as its token will go stale");
        }
        was_failing = published.is_err();
    }
}
