//! `--coalesce`, on real watches.

mod operator;
mod watches;

use testbed::Proxy;

async fn absorbed(proxy: &Proxy) -> usize {
    proxy
        .metrics()
        .await
        .count("kube_hush_coalesced_events_total", &[])
}
