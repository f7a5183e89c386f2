//! Writes that are lost to the lag of the proxy's watch, and the time that waiting for it takes.

use std::{sync::Arc, time::Instant};

use testbed::{Call, Client, ControlPlane, Fixture, Proxy, Reply};

use crate::{compare, report};

const ROUNDS: usize = 3000;

pub async fn measure(plane: &Arc<ControlPlane>) {
    let t = Fixture::on(plane.clone()).await;
    let proxy = t.proxy(&[]).await;
    let repairs = t.swallowed_repairs(&proxy, ROUNDS).await;
    report(&format!("Swallowed repairs, of {ROUNDS}"), repairs as f64);
    let deletes = t.swallowed_deletes(&proxy, ROUNDS).await;
    report(&format!("Swallowed deletes, of {ROUNDS}"), deletes as f64);
    time_no_ops(&t, &proxy).await;
}

/// Sends one no-op through the proxy and directly in turn, so that both meet the same load.
async fn time_no_ops(t: &Fixture, proxy: &Proxy) {
    let apply = t.apply_config_map("unchanged", "1");
    let apiserver = t.plane.client(&t.user);
    proxy.until_local(&apply).await;
    let mut local = Vec::new();
    let mut direct = Vec::new();
    for _ in 0..ROUNDS {
        let (reply, micros) = timed(&proxy.client, &apply).await;
        if reply.is_local() {
            local.push(micros);
        }
        direct.push(timed(&apiserver, &apply).await.1);
    }
    let forwarded = ROUNDS - local.len();
    report(
        &format!("Proven no-ops that were forwarded, of {ROUNDS}"),
        forwarded as f64,
    );
    for (name, percent) in [("median", 50), ("99th percentile", 99)] {
        compare(
            &format!("Time of a local answer in µs, {name}"),
            percentile(&mut local, percent),
            "apiserver",
            percentile(&mut direct, percent),
        );
    }
}

/// The reply, and the microseconds that it took.
async fn timed(client: &Client, call: &Call) -> (Reply, f64) {
    let sent = Instant::now();
    let reply = client.send(call).await;
    let micros = sent.elapsed().as_secs_f64() * 1e6;
    assert_eq!(reply.status, 200);
    (reply, micros)
}

fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() * percent / 100]
}
