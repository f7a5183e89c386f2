//! The running proxy that `proxy` and `run` share: check the configuration, bind, serve, drain.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use super::{assemble::assemble, flags::ProxyFlags};
use crate::{
    listener::{self, Limits},
    pki::{
        self, Access, Authority, CertificateError, FileError, HandedOut, MountedAccount, Publisher,
        RenewingCertificate, StateDir,
    },
    sidecar::{
        proxy::Proxy,
        supervisor::{PinnedCluster, Port, Worker, retry_while_held},
        telemetry::{Admin, Telemetry},
    },
    upstream::{Cluster, ConfigError, SERVICE_ACCOUNT_DIR, Upstream},
};

/// Longer than clients keep an idle connection, so that it is they who close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_CONNECTIONS: usize = 4096;
const MAX_ADMIN_CONNECTIONS: usize = 256;
/// How often credentials are reread, and the published files are brought up to date.
pub const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// The name, in the state directory, of the kubeconfig that leads to the proxy.
pub const KUBECONFIG_FILE: &str = "kubeconfig";

/// Where to serve and keep state. `proxy` and `run` differ in their defaults for these.
pub struct Locations {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    pub state_dir: PathBuf,
    /// The default namespace of the proxy's clients, if not the upstream's.
    pub namespace: Option<String>,
}

/// A configuration that the proxy refuses to start with.
#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "the upstream kubeconfig points back at this proxy ({address}); give --kubeconfig the real cluster's"
    )]
    UpstreamIsThisProxy { address: String },
    #[error(
        "the context {context:?} led to {before} before the crash, and now leads to {now}; start again if that is meant"
    )]
    ClusterChanged {
        context: String,
        before: String,
        now: String,
    },
    #[error("cannot use --ca-cert {} with --ca-key {}: {source}", cert.display(), key.display())]
    UnusableCa {
        cert: PathBuf,
        key: PathBuf,
        source: CertificateError,
    },
}

/// A proxy that is serving.
pub struct Server {
    proxy: Arc<Proxy>,
    /// The task of the main listener. It ends when the last request has, after a shutdown.
    serving: JoinHandle<()>,
    drain_timeout: Duration,
    /// Holds the directory's lock.
    _state: StateDir,
}

impl Server {
    /// Returns once both ports listen and the files for clients are written.
    pub async fn start(
        flags: &ProxyFlags,
        locations: &Locations,
        worker: &Worker,
    ) -> anyhow::Result<Self> {
        let cluster = find_cluster(flags, worker)?;
        let state = retry_while_held(|| StateDir::open(&locations.state_dir)).await?;
        let (generated_ca, token) = state.identity()?;
        if cluster.is_proxy(locations.listen, &token) {
            let address = cluster.address();
            return Err(StartError::UpstreamIsThisProxy { address }.into());
        }
        let ca = ca_from_flags(flags)?.unwrap_or(generated_ca);
        let ca_pem = ca.cert_pem().to_owned();
        let certificate = RenewingCertificate::new(ca, locations.listen.ip(), flags.cert_lifetime)?;
        let tls = pki::server_config(Arc::new(certificate))?;
        let upstream = Arc::new(Upstream::new(&cluster, flags.link_timeout).await?);

        let socket = worker.bind(Port::Main, locations.listen).await?;
        let admin_socket = worker.bind(Port::Admin, locations.admin).await?;
        let listen = socket.local_addr()?;
        let admin = admin_socket.local_addr()?;

        let namespace = locations.namespace.as_deref();
        let kubeconfig = pki::Kubeconfig {
            server: listen,
            ca_pem,
            token: token.clone(),
            namespace: namespace.unwrap_or(cluster.default_namespace()).into(),
        };
        state.write(pki::CA_FILE, &kubeconfig.ca_pem, Access::Everyone)?;
        let kubeconfig_path =
            state.write(KUBECONFIG_FILE, &kubeconfig.standalone(), Access::Owner)?;
        let mirrors_service_account = cluster.is_in_cluster && flags.publish_dir.is_some();
        let handed_out = mirrors_service_account.then(|| Arc::new(state.handed_out()));
        let publisher = match &flags.publish_dir {
            Some(dir) => Some(publish(dir, kubeconfig, handed_out.clone())?),
            None => None,
        };

        let proxy = assemble(
            flags,
            &cluster,
            token,
            handed_out,
            upstream,
            &locations.state_dir,
            listen,
        )?;
        tokio::spawn(refresh_forever(proxy.clone(), publisher));
        spawn_admin_listener(admin_socket, flags, &proxy);
        let serving = tokio::spawn(listener::serve(
            socket,
            Some(tls),
            main_limits(flags),
            proxy.shutdown.clone(),
            proxy.clone(),
        ));
        tracing::info!(%listen, %admin, upstream = %cluster.address(), kubeconfig = ?kubeconfig_path, "listening");
        Ok(Self {
            proxy,
            serving,
            drain_timeout: flags.drain_timeout,
            _state: state,
        })
    }

    /// The proxy's metrics and report, which can still be read after the drain.
    pub fn telemetry(&self) -> Arc<Telemetry> {
        self.proxy.telemetry.clone()
    }

    /// Stops accepting, and lets the requests in flight finish, for up to `--drain-timeout`.
    pub async fn drain(self) {
        self.proxy.shutdown.cancel();
        let stopped = self.proxy.engine.stop(self.serving);
        let outcome = tokio::time::timeout(self.drain_timeout, stopped).await;
        if outcome.is_err() {
            tracing::warn!("cutting off the requests that outlasted --drain-timeout");
        }
    }
}

fn main_limits(flags: &ProxyFlags) -> Limits {
    Limits {
        header_timeout: flags.header_timeout,
        idle_timeout: IDLE_TIMEOUT,
        connections: MAX_CONNECTIONS,
    }
}

/// The limits of the admin port. They are tight because anyone in the cluster can reach the port,
/// and must not be able to crowd out the probes.
pub fn admin_limits(flags: &ProxyFlags) -> Limits {
    Limits {
        header_timeout: flags.header_timeout,
        idle_timeout: flags.header_timeout,
        connections: MAX_ADMIN_CONNECTIONS,
    }
}

fn spawn_admin_listener(socket: TcpListener, flags: &ProxyFlags, proxy: &Proxy) {
    let routes = Arc::new(Admin {
        telemetry: proxy.telemetry.clone(),
        shutdown: proxy.shutdown.clone(),
    });
    // The probes are still answered during the drain.
    let never_cancelled = CancellationToken::new();
    let limits = admin_limits(flags);
    tokio::spawn(listener::serve(
        socket,
        None,
        limits,
        never_cancelled,
        routes,
    ));
}

/// Finds the upstream cluster. After a crash it must be the same as before, so that a running
/// operator is not moved to whichever cluster the kubeconfig names by then.
fn find_cluster(flags: &ProxyFlags, worker: &Worker) -> Result<Cluster, StartError> {
    let Some(pinned) = &worker.handover().cluster else {
        let cluster = flags.find_cluster(None)?;
        worker.pin(PinnedCluster {
            context: cluster.context.clone(),
            address: cluster.address(),
        });
        return Ok(cluster);
    };
    let cluster = flags.find_cluster(Some(&pinned.context))?;
    if cluster.address() != pinned.address {
        return Err(StartError::ClusterChanged {
            context: cluster.context.clone(),
            before: pinned.address.clone(),
            now: cluster.address(),
        });
    }
    Ok(cluster)
}

/// Reads the CA that `--ca-cert` and `--ca-key` name, if they are given.
fn ca_from_flags(flags: &ProxyFlags) -> Result<Option<Authority>, StartError> {
    let (Some(cert), Some(key)) = (&flags.ca_cert, &flags.ca_key) else {
        return Ok(None);
    };
    let cert_pem = fs::read_to_string(cert).map_err(FileError::on("read", cert))?;
    let key_pem = fs::read_to_string(key).map_err(FileError::on("read", key))?;
    match Authority::from_pem(&cert_pem, &key_pem) {
        Ok(ca) => Ok(Some(ca)),
        Err(source) => Err(StartError::UnusableCa {
            cert: cert.clone(),
            key: key.clone(),
            source,
        }),
    }
}

/// Fills `--publish-dir`. With `handed_out`, the pod's service account is mirrored there too.
fn publish(
    dir: &Path,
    kubeconfig: pki::Kubeconfig,
    handed_out: Option<Arc<HandedOut>>,
) -> Result<Publisher, FileError> {
    let account = handed_out.map(|tokens| MountedAccount {
        dir: SERVICE_ACCOUNT_DIR.into(),
        tokens,
    });
    Publisher::start(dir, kubeconfig, account)
}

/// Rereads the upstream credentials, and keeps the published files up to date.
async fn refresh_forever(proxy: Arc<Proxy>, mut publisher: Option<Publisher>) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(REFRESH_INTERVAL).await;
        proxy.upstream.credentials().refresh().await;
        let Some(publisher) = &mut publisher else {
            continue;
        };
        let result = publisher.refresh();
        if let Err(error) = &result
            && !was_failing
        {
            tracing::error!(%error, "the operator's copy of a file such as its token will go stale");
        }
        was_failing = result.is_err();
    }
}
