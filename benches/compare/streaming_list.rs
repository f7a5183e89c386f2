//! An operator's start: 100 MB of initial events on its 21st watch, from a distant apiserver.

use std::time::Instant;

use testbed::{Call, Client, Protocol};

use crate::{
    compare, far_link, load::ROUNDS, replay::HUGE_BYTES, report, stage::Stage, usage::median,
};

pub async fn measure(stage: &Stage) {
    let url = far_link::start(stage.upstream.address);
    let direct = Client::from_kubeconfig(&stage.t.kubeconfig().with_server(&url));
    for (flags, name) in [
        (&[][..], "default flags"),
        (&["--preset=quiet"], "the preset"),
    ] {
        let proxy = stage.t.proxy_via(&url, flags).await;
        // With objects of this kind proven, every event is read.
        crate::workload::prove(&proxy, &stage.applies).await;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(start_operator(stage, &proxy.client).await);
            theirs.push(start_operator(stage, &direct).await);
        }
        let measure = format!("A streaming list of 100 MB over 30 ms, in ms, with {name}");
        compare(&measure, median(ours), "directly", median(theirs));
        let peak = proxy.peak_memory() as f64 / f64::from(1 << 20);
        report("The worker's peak memory meanwhile, in MiB", peak);
    }
}

/// How many milliseconds the large list takes.
async fn start_operator(stage: &Stage, client: &Client) -> f64 {
    let client = client.with_protocol(Protocol::Http2);
    let mut others = Vec::new();
    let secrets = Call::get(&stage.t.collection("v1", "secrets"));
    let quiet = secrets.query("watch=true&resourceVersion=0");
    for _ in 0..20 {
        others.push(client.stream(&quiet).await);
    }
    let list = Call::get(&stage.collection())
        .query("watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan")
        .header("x-reply", "initial-events");
    let start = Instant::now();
    let mut events = client.stream(&list).await;
    let mut bytes = 0;
    while bytes < HUGE_BYTES {
        bytes += events.chunk().await.expect("more events").len();
    }
    start.elapsed().as_secs_f64() * 1e3
}
