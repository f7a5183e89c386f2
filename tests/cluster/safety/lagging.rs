//! A proxy whose own watch lags for as long as a test likes.

use testbed::{Call, Fixture, Proxy, Relay};

pub struct Lagging {
    pub t: Fixture,
    pub relay: Relay,
    pub proxy: Proxy,
}

impl Lagging {
    pub async fn new() -> Self {
        let t = Fixture::new().await;
        let relay = t.relay();
        let proxy = t.proxy_via(&relay.url(), &[]).await;
        Self { t, relay, proxy }
    }

    /// Makes `call` local, and then holds back the proxy's own watches.
    pub async fn prove_and_hold(&self, call: &Call) {
        self.relay.release_own_watches();
        self.proxy.until_local(call).await;
        self.relay.hold_own_watches();
    }
}
