//! `kube-hush webhook`: starting and stopping the admission webhook.

use std::{io, net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use clap::Args;
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{logging::LogFlags, sidecar::SidecarFlags, values};
use crate::{
    client,
    inject::webhook::{
        CertificateFiles, CertificateSource, SelfManagedCertificate, ServedCertificate, Webhook,
    },
    listener::{self, Limits},
    pki,
    sidecar::supervisor::{Port, Worker},
    upstream::{Cluster, ConfigError},
};

const LIMITS: Limits = Limits {
    header_timeout: Duration::from_secs(10),
    // Longer than the apiserver keeps an idle connection, so that it is the one to close.
    idle_timeout: Duration::from_secs(300),
    connections: 256,
};
/// How long open requests may take to finish once the webhook has stopped accepting new ones.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The flags of `kube-hush webhook`.
#[derive(Args)]
pub struct WebhookFlags {
    #[command(flatten)]
    sidecar: SidecarFlags,

    /// Address that the apiserver and the readiness probe reach
    #[arg(long, env = "KUBE_HUSH_LISTEN", value_name = "ADDRESS", default_value = "[::]:8443", value_parser = values::address)]
    listen: SocketAddr,

    /// Serve this certificate (PEM) instead of making one, and reload it when it changes
    #[arg(
        long,
        env = "KUBE_HUSH_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,

    /// The private key of --tls-cert (PEM)
    #[arg(
        long,
        env = "KUBE_HUSH_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,

    /// The Secret, in the webhook's namespace, in which its replicas share their CA
    #[arg(
        long,
        env = "KUBE_HUSH_CA_SECRET",
        value_name = "NAME",
        default_value = "kube-hush-webhook-ca"
    )]
    ca_secret: String,

    /// The MutatingWebhookConfiguration that is to trust that CA
    #[arg(
        long,
        env = "KUBE_HUSH_CONFIGURATION",
        value_name = "NAME",
        default_value = "kube-hush"
    )]
    configuration: String,

    /// Lifetime of a certificate that the webhook makes, which is renewed halfway
    #[arg(long, env = "KUBE_HUSH_CERT_LIFETIME", value_name = "DURATION", default_value = "30d", value_parser = values::duration)]
    cert_lifetime: Duration,

    /// Time between checks of the certificate, the Secret and the configuration
    #[arg(long, env = "KUBE_HUSH_CHECK_INTERVAL", value_name = "DURATION", default_value = "1m", value_parser = values::duration)]
    check_interval: Duration,

    /// Keep serving for this long after SIGTERM, while the Service forgets the pod
    #[arg(long, env = "KUBE_HUSH_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "5s", value_parser = values::duration)]
    shutdown_delay: Duration,

    #[command(flatten)]
    log: LogFlags,
}

/// The webhook is to make its own certificate, and has no cluster in which to keep the CA.
#[derive(Debug, thiserror::Error)]
#[error("cannot find the cluster: {0}")]
struct NoClusterError(#[source] ConfigError);

/// Gets a certificate, and then serves until SIGTERM or SIGINT.
pub async fn serve(flags: WebhookFlags) -> anyhow::Result<ExitCode> {
    flags.log.start();
    let worker = Worker::attach()?;
    let injector = flags.sidecar.injector()?;
    let shutdown = shutdown_on_signal(flags.shutdown_delay)?;

    let served = Arc::new(ServedCertificate::default());
    // A certificate is renewed halfway, so a short one must be checked more often.
    let interval = flags.check_interval.min(flags.cert_lifetime / 4);
    let client;
    let mut source;
    if let (Some(cert), Some(key)) = (flags.tls_cert, flags.tls_key) {
        source = CertificateSource::Files(CertificateFiles { cert, key });
        source.refresh(&served).await?;
        client = connect_if_possible().await;
    } else {
        let connected = connect().await.map_err(NoClusterError)?;
        source = CertificateSource::SelfManaged(Box::new(SelfManagedCertificate::new(
            connected.clone(),
            &flags.ca_secret,
            &flags.configuration,
            flags.cert_lifetime,
        )));
        client = Some(connected);
        // The pod may start before the rest of its manifests have been applied.
        let first_refresh = source.refresh_with_retries(&served, interval);
        if shutdown.run_until_cancelled(first_refresh).await.is_none() {
            return Ok(ExitCode::SUCCESS);
        }
    }

    let socket = worker.bind(Port::Main, flags.listen).await?;
    let tls = pki::server_config(served.clone())?;
    tracing::info!(listen = %socket.local_addr()?, "listening");
    let webhook = Arc::new(Webhook::new(injector, client));
    let refresh_until_drain_timeout = async {
        let refreshing = keep_refreshing(source, &served, interval);
        shutdown.run_until_cancelled(refreshing).await;
        tokio::time::sleep(DRAIN_TIMEOUT).await;
    };
    tokio::select! {
        () = listener::serve(socket, Some(tls), LIMITS, shutdown.clone(), webhook) => {}
        () = refresh_until_drain_timeout => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// Makes a client for the cluster in which the webhook runs.
async fn connect() -> Result<Client, ConfigError> {
    client::connect(&Cluster::find(None, None)?).await
}

/// For a webhook whose certificate is in files, and which therefore works without a cluster.
async fn connect_if_possible() -> Option<Client> {
    match connect().await {
        Ok(client) => Some(client),
        Err(error) => {
            tracing::warn!(%error, "cannot read namespaces' limits, and goes by each pod's own containers");
            None
        }
    }
}

/// Refreshes the certificate once in each `interval`, and never returns.
async fn keep_refreshing(
    mut source: CertificateSource,
    served: &ServedCertificate,
    interval: Duration,
) {
    loop {
        tokio::time::sleep(interval).await;
        source.refresh_with_retries(served, interval).await;
    }
}

/// Returns a token that is cancelled `delay` after SIGTERM, or at once on SIGINT.
fn shutdown_on_signal(delay: Duration) -> io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = CancellationToken::new();
    let cancel_on_drop = shutdown.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => tokio::time::sleep(delay).await,
            _ = interrupt.recv() => {}
        }
        drop(cancel_on_drop);
    });
    Ok(shutdown)
}
