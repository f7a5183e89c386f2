//! Starting up, and holding many objects.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    time::Instant,
};

use testbed::{Call, Fixture, Proxy, ProxyBuilder};

use crate::{
    compare,
    load::{Load, ROUNDS, Rates, Target},
    report,
    stage::Stage,
    usage::{mebibytes, median},
    workload,
};

const FEW: usize = 10_000;
const MANY: usize = 100_000;
const LISTS: usize = 100;

pub async fn measure(stage: &Stage) {
    let t = &stage.t;
    report(
        "Start to ready in ms, making a new CA",
        median((0..11).map(|_| time_to_ready(t)).collect()),
    );

    let few = holding(stage, FEW, &[]).await;
    report(
        "Peak MiB with 10,000 proven objects",
        mebibytes(few.0.process.pid(), "VmHWM"),
    );
    let sides = [holding(stage, MANY, &["--max-memory=512MiB"]).await, few];
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for ((proxy, load), samples) in sides.iter().zip(&mut samples) {
            // A write after a pause is forwarded once.
            workload::prove(proxy, load).await;
            let forwarded = workload::forwarded(proxy).await;
            // One connection, since h2load starts each at the first path, which would warm caches.
            samples.push(load.run(&Target::from(proxy).with_requests(MANY)).await);
            assert_eq!(workload::forwarded(proxy).await, forwarded);
        }
    }
    let [at_many, at_few] = samples.map(|it| 1e6 / Rates::median(&it).per_cpu_second);
    compare(
        "CPU µs an answer at 100,000 objects",
        at_many,
        "at 10,000",
        at_few,
    );

    let elsewhere = format!(
        "/apis/apps/v1/namespaces/{}/deployments",
        t.new_namespace().await
    );
    for (what, path, selector) in [
        ("in another namespace", elsewhere, "app"),
        ("by a label", stage.collection(), "app%3Dnone"),
        ("by a missing label", stage.collection(), "%21app"),
    ] {
        let list = Load::of(
            t,
            &Call::get(&path).query(&format!("labelSelector={selector}&resourceVersion=0")),
        );
        let targets = sides
            .each_ref()
            .map(|(proxy, _)| Target::from(proxy).with_requests(LISTS));
        let [at_many, at_few] = list
            .interleaved(targets.each_ref())
            .await
            .map(|it| 1e6 / it.per_cpu_second);
        compare(
            &format!("CPU µs an empty list {what} at 100,000 objects"),
            at_many,
            "at 10,000",
            at_few,
        );
    }
}

/// The stand-in gives the replies, since a real apiserver would take an hour over so many.
async fn holding(stage: &Stage, count: usize, flags: &[&str]) -> (Proxy, Load) {
    let load = Load {
        // Each answer waits, so one at a time would take minutes.
        streams: 64,
        ..workload::applies(&stage.t, count).replied("fixed")
    };
    let flags = [&["--preset=quiet", "--verify-interval=1h"], flags].concat();
    let proxy = stage.t.proxy_via(&stage.upstream.target.url, &flags).await;
    workload::prove(&proxy, &load).await;
    (proxy, load)
}

/// The proxy logs that it is listening once its files are written and both ports are bound.
fn time_to_ready(t: &Fixture) -> f64 {
    let builder = ProxyBuilder::new(&t.kubeconfig());
    let started = Instant::now();
    let mut child = builder.command().stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let is_ready = lines.any(|line| line.contains("listening"));
    let elapsed = started.elapsed();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(is_ready, "the proxy did not start");
    elapsed.as_secs_f64() * 1000.0
}
