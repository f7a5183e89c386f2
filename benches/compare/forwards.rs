//! Requests that go on to the apiserver, beside HAProxy and `kubectl proxy` relaying them.

use testbed::{Call, Port, Process, Protocol, Tool};

use crate::{
    compare,
    haproxy::wait_until_listening,
    load::{Load, Target},
    stage::{PROTOCOLS, PROVEN, Stage},
    usage::mebibytes,
    workload,
};

const REQUESTS: usize = 12_000;

pub async fn measure(stage: &Stage) {
    let (t, proxy, port) = (&stage.t, stage.proxy(&[]).await, Port::reserve());
    let config = t.kubeconfig().with_server(&stage.upstream.target.url);
    let mut command = Tool::Kubectl.command().await;
    command.env("KUBECONFIG", config.write(t.dir.path().join("kubectl")));
    let process = Process::spawn(command.args(["proxy", &format!("--port={}", port.number)]));
    wait_until_listening(&process, port.address()).await;
    let kubectl = Target {
        url: format!("http://{}", port.address()),
        token: "none".into(),
        pid: process.pid(),
        requests: REQUESTS / 8,
    };
    let own = Target::from(&proxy).with_requests(REQUESTS);
    let relay = stage.relay.target.with_requests(REQUESTS);

    // The preset would answer a read that names no version.
    let read = Call::get(&workload::path(t, PROVEN)).query("resourceVersion=0");
    let writes = Load {
        paths: stage.applies.paths[..1].into(),
        reply: "changed",
        ..stage.applies.clone()
    };
    // A reply with a higher version ends the proof, so that the write is forwarded from now on.
    proxy
        .send(&Call::get(&workload::path(t, 0)).header("x-reply", "changed"))
        .await
        .ok();
    let saved = proxy.metrics().await.saved();
    for (what, load) in [
        ("GETs", Load::of(t, &read).replied("fixed")),
        ("changing applies", writes),
    ] {
        for (protocol, name) in PROTOCOLS {
            let load = Load {
                protocol,
                connections: 16,
                ..load.clone()
            };
            let measure = format!("Forwarded {what} per CPU second, {name}");
            let [ours, theirs] = load.interleaved([&own, &relay]).await;
            compare(
                &measure,
                ours.per_cpu_second,
                "HAProxy",
                theirs.per_cpu_second,
            );
            if protocol == Protocol::Http1 {
                let [theirs] = load.interleaved([&kubectl]).await;
                compare(
                    &measure,
                    ours.per_cpu_second,
                    "`kubectl proxy`",
                    theirs.per_cpu_second,
                );
            }
        }
    }
    assert_eq!(proxy.metrics().await.saved(), saved);
    let [own, theirs] = [own.pid, relay.pid].map(|pid| mebibytes(pid, "VmHWM"));
    compare("Peak MiB under those forwards", own, "HAProxy", theirs);
}
