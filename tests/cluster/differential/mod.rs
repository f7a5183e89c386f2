//! One random sequence, sent straight to the apiserver in one namespace and through the proxy in
//! another. `KUBE_HUSH_TEST_SEED` picks another sequence.

mod script;
mod side;

use script::{Script, Step};
use side::Side;
use testbed::Fixture;

use crate::writes::relayed_proxy;

const STEPS: usize = 600;

#[tokio::test]
async fn the_proxy_changes_no_reply_and_no_object() {
    compare(1, &[]).await;
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn nor_does_it_with_cached_reads() {
    compare(2, &["--cache-reads"]).await;
}

async fn compare(seed: u64, flags: &[&str]) {
    let seed = std::env::var("KUBE_HUSH_TEST_SEED").map_or(seed, |text| text.parse().unwrap());
    let (t, relay, proxy) = relayed_proxy(flags).await;
    let reference = Fixture::new().await;
    let mut direct = Side::new(&reference, reference.plane.client(&reference.user)).await;
    let mut proxied = Side::new(&t, proxy.client.clone()).await;

    let mut requests = 0;
    for (number, step) in Script::new(seed).take(STEPS).enumerate() {
        match step {
            Step::Request(request) => {
                let (real, seen) = tokio::join!(direct.send(request), proxied.send(request));
                assert_eq!(seen, real, "seed {seed}, step {number}: {request:?}");
                requests += 1;
            }
            Step::Outside(edit) => _ = tokio::join!(direct.edit(edit), proxied.edit(edit)),
            Step::HoldWatches => relay.hold_own_watches(),
            Step::ReleaseWatches => relay.release_own_watches(),
        }
    }
    assert_eq!(proxied.stored().await, direct.stored().await, "seed {seed}");

    let arrived = |t: &Fixture| t.forwarded().len();
    let saved = arrived(&reference) - arrived(&t);
    assert_eq!(saved, proxy.metrics().await.saved());
    println!("seed {seed}: {saved} of {requests} requests were answered locally");
    assert!(saved * 4 >= requests, "only {saved} of {requests}");
}
