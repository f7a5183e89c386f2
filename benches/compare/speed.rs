//! Answering and relaying, for an operator with a hundred objects.

use std::sync::Arc;

use crate::{
    compare,
    haproxy::{Haproxy, wait_until_listening},
    load::{Load, Target},
    replay,
    testbed::{Call, ControlPlane, Fixture, Port, Process, Protocol, Proxy, Tool},
    usage::mebibytes,
    workload,
};

const PROVEN: usize = 100;
const LISTED: usize = 1000;
/// How many times a watch plays the events of all objects.
const WATCH_REPEATS: usize = 10;
const PROTOCOLS: [(Protocol, &str); 2] =
    [(Protocol::Http1, "HTTP/1.1"), (Protocol::Http2, "HTTP/2")];

pub async fn measure(plane: &Arc<ControlPlane>) {
    let t = Fixture::on(plane.clone()).await;
    let mut applies = workload::create(&t, LISTED).await;
    applies.paths.truncate(PROVEN);
    let collection = t.collection("apps/v1", "deployments");
    let object = t.admin.send(&Call::get(&workload::path(&t, 0))).await;
    let list = t.admin.send(&Call::get(&collection)).await.body;
    let watch = Call::get(&collection).query("watch=true&resourceVersion=0&timeoutSeconds=2");
    let events = t.admin.send(&watch).await.body.repeat(WATCH_REPEATS);
    assert_eq!(
        events.iter().filter(|byte| **byte == b'\n').count(),
        LISTED * WATCH_REPEATS
    );
    let mut changed = object.json();
    changed["metadata"]["resourceVersion"] = "1000000%rt".into();
    changed["metadata"]["labels"]["app"] = "%rt".into();

    let upstream = Haproxy::upstream(
        &t,
        &object.body,
        &changed.to_string(),
        replay::serve(&list, &events),
    )
    .await;
    let proxy = t.proxy_via(&upstream.target.url, &[]).await;
    workload::prove(&proxy, &applies).await;
    answering(&t, &proxy, &applies, &object.body).await;

    let relay = Haproxy::relay(&t, upstream.address).await;
    let read = |path: &str, reply| Load {
        paths: vec![path.into()],
        body: None,
        reply,
        ..applies.clone()
    };
    let (own, theirs) = (Target::from(&proxy), &relay.target);
    for (protocol, name) in PROTOCOLS {
        for (what, load, units, requests) in [
            (
                "List MB",
                read(&collection, "list"),
                list.len() as f64 / 1e6,
                200,
            ),
            (
                "Watch events",
                read(&watch.target, "watch"),
                (LISTED * WATCH_REPEATS) as f64,
                20,
            ),
        ] {
            let load = Load { protocol, ..load };
            let [own, theirs] = load
                .interleaved([
                    &own.with_requests(requests),
                    &theirs.with_requests(requests),
                ])
                .await;
            let [own, theirs] = [own, theirs].map(|rates| rates.per_cpu_second * units);
            compare(
                &format!("{what} relayed per CPU second, {name}"),
                own,
                "HAProxy",
                theirs,
            );
        }
    }
    // Were they not still proven, the streams would have passed uninspected.
    let forwarded = workload::forwarded(&proxy).await;
    applies.run(&own.with_requests(PROVEN)).await;
    assert_eq!(workload::forwarded(&proxy).await, forwarded);

    let reads = read(&workload::path(&t, PROVEN), "fixed");
    let writes = Load {
        paths: applies.paths[..1].into(),
        reply: "changed",
        ..applies.clone()
    };
    // A reply with a higher version ends the proof, so that the write is forwarded from now on.
    read(&workload::path(&t, 0), "changed")
        .run(&own.with_requests(1))
        .await;
    forwarding(
        &t,
        &proxy,
        &upstream,
        &relay,
        [("GETs", reads), ("changing applies", writes)],
    )
    .await;
    let [own, theirs] = [own.pid, theirs.pid].map(|pid| mebibytes(pid, "VmHWM"));
    compare("Peak MiB under all of the above", own, "HAProxy", theirs);
}

async fn answering(t: &Fixture, proxy: &Proxy, applies: &Load, reply: &[u8]) {
    let fixed = Haproxy::fixed(t, reply).await;
    let own = Target::from(proxy).with_requests(40_000);
    let apiserver = Target {
        url: t.plane.url(),
        token: t.user.token.clone(),
        pid: own.pid,
        requests: 400,
    };
    let forwarded = workload::forwarded(proxy).await;
    for (protocol, name) in PROTOCOLS {
        let load = Load {
            protocol,
            ..applies.clone()
        };
        let [ours, real] = load.interleaved([&own, &apiserver]).await;
        let measure = format!(
            "Local answers of {} bytes a second, 1 connection, {name}",
            reply.len()
        );
        compare(&measure, ours.per_second, "apiserver", real.per_second);
        let load = Load {
            connections: 16,
            ..load
        };
        let [ours, theirs] = load
            .interleaved([&own, &fixed.target.with_requests(own.requests)])
            .await;
        let measure = format!("Local answers per CPU second, 16 connections, {name}");
        compare(
            &measure,
            ours.per_cpu_second,
            "HAProxy",
            theirs.per_cpu_second,
        );
    }
    assert_eq!(workload::forwarded(proxy).await, forwarded);
}

async fn forwarding(
    t: &Fixture,
    proxy: &Proxy,
    upstream: &Haproxy,
    relay: &Haproxy,
    loads: [(&str, Load); 2],
) {
    let (port, config) = (
        Port::reserve(),
        t.kubeconfig().with_server(&upstream.target.url),
    );
    let mut command = Tool::Kubectl.command().await;
    command
        .env("KUBECONFIG", config.write(t.dir.path().join("kubectl")))
        .arg("proxy");
    let process = Process::spawn(command.arg(format!("--port={}", port.number)));
    wait_until_listening(&process, port.address()).await;
    let kubectl = Target {
        url: format!("http://{}", port.address()),
        token: "none".into(),
        pid: process.pid(),
        requests: 4000,
    };
    let (own, relay) = (
        Target::from(proxy).with_requests(20_000),
        relay.target.with_requests(20_000),
    );
    let saved = proxy.metrics().await.saved();
    for (what, load) in loads {
        for (protocol, name) in PROTOCOLS {
            let load = Load {
                protocol,
                connections: 16,
                ..load.clone()
            };
            let measure = format!("Forwarded {what} per CPU second, {name}");
            let [ours, theirs, kubectl] = load.interleaved([&own, &relay, &kubectl]).await;
            compare(
                &measure,
                ours.per_cpu_second,
                "HAProxy",
                theirs.per_cpu_second,
            );
            if protocol == Protocol::Http1 {
                compare(
                    &measure,
                    ours.per_cpu_second,
                    "`kubectl proxy`",
                    kubectl.per_cpu_second,
                );
            }
        }
    }
    assert_eq!(proxy.metrics().await.saved(), saved);
}
