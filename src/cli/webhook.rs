//! `webhook`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::{logging::LogFlags, sidecar::SidecarFlags, values};
use crate::{
    client::Api,
    inject::webhook::{CertificateFiles, SelfManaged, ServedCertificate, Source, Webhook},
    listener::{
        Limits, {self},
    },
    pki,
    sidecar::supervisor::Recovery,
    throttle::Throttle,
    upstream::Cluster,
};

const LIMITS: Limits = Limits {
    header_timeout: Duration::from_secs(10),
    // Longer than the apiserver keeps an idle connection, so that it is the one to close.
    idle_timeout: Duration::from_secs(300),
    connections: 256,
};
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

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

pub async fn serve(flags: WebhookFlags) -> Result<ExitCode, BoxError> {
    flags.log.start();
    let recovery = Recovery::arm()?;
    recovery.report()?;
    let injector = flags.sidecar.injector()?;
    let shutdown = on_signal(flags.shutdown_delay)?;
    recovery.release_signals_that_stop()?;
    let served = Arc::new(ServedCertificate::default());
    let interval = flags.check_interval.min(flags.cert_lifetime / 4);
    let api = own_cluster().await;
    let mut source = if let Some((cert, key)) = flags.tls_cert.zip(flags.tls_key) {
        let mut files = Source::Files(CertificateFiles { cert, key });
        files.refresh(&served).await?;
        files
    } else {
        let api = api
            .as_ref()
            .map_err(|error| format!("cannot find the cluster: {error}"))?;
        let managed = SelfManaged::new(
            api.clone(),
            &flags.ca_secret,
            &flags.configuration,
            flags.cert_lifetime,
        );
        let mut managed = Source::SelfManaged(Box::new(managed));
        // The pod may start before the rest of its manifests have been applied.
        let first = managed.refresh_with_retries(&served, interval);
        if shutdown.run_until_cancelled(first).await.is_none() {
            return Ok(ExitCode::SUCCESS);
        }
        managed
    };

    let socket = recovery.bind(flags.listen, |handover| &mut handover.listen)?;
    let tls = pki::server_config(served.clone())?;
    tracing::info!(listen = %socket.local_addr()?, "listening");
    let keep_fresh = async {
        loop {
            tokio::time::sleep(interval).await;
            source.refresh_with_retries(&served, interval).await;
        }
    };
    if let Err(error) = &api {
        tracing::warn!(%error, "cannot read namespaces' limits, and goes by each pod's own containers");
    }
    let handler = Arc::new(Webhook {
        injector,
        api: api.ok(),
        blindness: Throttle::default(),
    });
    tokio::select! {
        () = listener::serve(socket, Some(tls), LIMITS, shutdown.clone(), handler) => {}
        () = async {
            shutdown.run_until_cancelled(keep_fresh).await;
            tokio::time::sleep(DRAIN_TIMEOUT).await;
        } => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn own_cluster() -> Result<Arc<Api>, BoxError> {
    Ok(Api::new(&Cluster::find(None, None)?).await?.into())
}

fn on_signal(delay: Duration) -> Result<CancellationToken, BoxError> {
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
