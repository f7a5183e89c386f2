//! Updates, patches, failing creates and dry runs: which are answered locally, and until when.

mod busy_status;
mod creates;
mod dry_runs;
mod patches;
mod updates;
pub mod ways;

use testbed::{Fixture, Proxy, Relay};

/// A proxy behind a relay that can hold its own watches back.
pub async fn relayed_proxy(flags: &[&str]) -> (Fixture, Relay, Proxy) {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), flags).await;
    (t, relay, proxy)
}
