//! Opening a connection to the apiserver.

use std::{sync::Arc, time::Duration};

use super::{Cluster, ConfigError, Credentials, SendError, losses::Losses, route::Route};
pub use super::{
    route::{Protocol, Stream},
    tls::Identity,
};

pub struct Dialer {
    route: Route,
    pub credentials: Arc<Credentials>,
    pub link_timeout: Duration,
    pub losses: Arc<Losses>,
}

impl Dialer {
    pub fn new(
        cluster: &Cluster,
        credentials: Arc<Credentials>,
        link_timeout: Duration,
    ) -> Result<Self, ConfigError> {
        let (name, proxy) = (&cluster.server.tls_server_name, &cluster.server.proxy_url);
        Ok(Self {
            route: Route::new(&cluster.url, name.get(), proxy.get(), link_timeout)?,
            credentials,
            link_timeout,
            losses: Arc::default(),
        })
    }

    /// Connects with the best protocol up to `highest`, and says which it is.
    pub async fn dial(
        &self,
        identity: Identity,
        highest: Protocol,
    ) -> Result<(Stream, Protocol), SendError> {
        let [tls, anonymous] = [identity, Identity::None].map(|it| self.credentials.tls(it));
        let connecting = self.route.connect(tls, anonymous, highest);
        let dialled = tokio::time::timeout(self.link_timeout, connecting).await;
        let dialled = dialled.unwrap_or_else(|_| Err("the handshake timed out".into()));
        dialled.map_err(|cause| {
            self.losses.add();
            SendError::NotSent(format!("{}: {cause}", self.route))
        })
    }
}
