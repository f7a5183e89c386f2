//! Starting up, and holding many objects.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    sync::Arc,
    time::Instant,
};

use crate::{
    compare,
    load::{Load, Rates, Target},
    report,
    testbed::{ControlPlane, Fixture, Protocol, ProxyBuilder},
    usage::{mebibytes, median},
    workload,
};

const MANY: usize = 10_000;
const FEW: usize = 1000;
const LISTS: usize = 100;

pub async fn measure(plane: &Arc<ControlPlane>) {
    let t = Fixture::on(plane.clone()).await;
    report(
        "Start to ready in ms, making a new CA",
        median((0..11).map(|_| time_to_ready(&t)).collect()),
    );

    let many = workload::create(&t, MANY).await;
    let few = Load {
        paths: many.paths[..FEW].into(),
        ..many.clone()
    };
    let mut sides = [
        (t.proxy(&[]).await, many, Vec::new()),
        (t.proxy(&[]).await, few, Vec::new()),
    ];
    for (proxy, load, _) in &sides {
        workload::prove(proxy, load).await;
    }
    for _ in 0..7 {
        for (proxy, load, samples) in &mut sides {
            // One connection, since h2load starts each at the first path, which would warm caches.
            let (load, forwarded) = (
                Load {
                    protocol: Protocol::Http1,
                    ..load.clone()
                },
                workload::forwarded(proxy).await,
            );
            samples.push(
                load.run(&Target::from(&*proxy).with_requests(3 * MANY))
                    .await,
            );
            assert_eq!(workload::forwarded(proxy).await, forwarded);
        }
    }
    let [at_many, at_few] = sides
        .each_ref()
        .map(|(.., samples)| 1e6 / Rates::median(samples).per_cpu_second);
    compare(
        "CPU µs an answer at 10,000 objects, 1 connection",
        at_many,
        "at 1,000",
        at_few,
    );
    let elsewhere = format!(
        "/apis/apps/v1/namespaces/{}/deployments",
        t.new_namespace().await
    );
    let here = t.collection("apps/v1", "deployments");
    for (what, path) in [
        ("in another namespace", elsewhere),
        (
            "by a label",
            format!("{here}?labelSelector=app%3Dnone&resourceVersion=0"),
        ),
        (
            "by a missing label",
            format!("{here}?labelSelector=%21app&resourceVersion=0"),
        ),
    ] {
        let list = Load {
            paths: vec![path],
            body: None,
            ..sides[1].1.clone()
        };
        let targets = sides
            .each_ref()
            .map(|(proxy, ..)| Target::from(proxy).with_requests(LISTS));
        let [at_many, at_few] = list
            .interleaved(targets.each_ref())
            .await
            .map(|rates| 1e6 / rates.per_cpu_second);
        compare(
            &format!("CPU µs an empty list {what} at 10,000 objects"),
            at_many,
            "at 1,000",
            at_few,
        );
    }
    report(
        "Peak MiB with 10,000 proven objects",
        mebibytes(sides[0].0.process.pid(), "VmHWM"),
    );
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
