//! Local answers, beside HAProxy's fixed reply.

use http::Method;
use serde_json::json;

use crate::{
    compare,
    haproxy::Haproxy,
    load::{Load, Target},
    stage::{PROTOCOLS, Stage},
    testbed::{
        Call, Fixture, Proxy, eventually_some,
        wire::{PROTOBUF, edit_field},
    },
    workload,
};

const REQUESTS: usize = 6400;
const CONNECTIONS: usize = 32;
/// On each connection. A local answer waits and HAProxy's does not, so only a set rate gives both
/// the same load. A server that sleeps between requests pays more for each than a saturated one.
const RATE: usize = 100;

pub async fn measure(stage: &Stage) {
    // So that one stretch outlasts the rounds.
    let (t, proxy) = (&stage.t, stage.proxy(&["--stretch-leases=1h"]).await);
    let own = Target::from(&proxy).with_requests(REQUESTS);
    let mut cases = vec![("writes", stage.applies.clone(), stage.object.clone())];
    for (what, call) in [
        ("reads", Call::get(&workload::path(t, 0))),
        ("discovery", Call::get("/apis/apps/v1")),
        ("Lease renewals", renewal(t, &proxy).await),
    ] {
        cases.push((
            what,
            Load::of(t, &call),
            proxy.until_local(&call).await.body,
        ));
    }
    for (what, load, reply) in cases {
        let fixed = Haproxy::fixed(t, &reply).await;
        // A write after a pause is forwarded once.
        load.run(&own).await;
        let forwarded = workload::forwarded(&proxy).await;
        for (protocol, name) in PROTOCOLS {
            let load = Load {
                protocol,
                connections: CONNECTIONS,
                rate: Some(RATE),
                ..load.clone()
            };
            let [ours, theirs] = load
                .interleaved([&own, &fixed.target.with_requests(REQUESTS)])
                .await;
            let measure = format!(
                "Local {what} of {} bytes per CPU second, {name}",
                reply.len()
            );
            compare(
                &measure,
                ours.per_cpu_second,
                "HAProxy",
                theirs.per_cpu_second,
            );
        }
        assert_eq!(workload::forwarded(&proxy).await, forwarded);
    }
}

pub fn apiserver(t: &Fixture) -> Target {
    Target {
        url: t.plane.url(),
        token: t.user.token.clone(),
        // Only its times are of interest.
        pid: std::process::id(),
        requests: 200,
    }
}

/// In protobuf, as client-go sends it. The Lease is too long to be handed back between two rounds.
async fn renewal(t: &Fixture, proxy: &Proxy) -> Call {
    let leases = t.collection("coordination.k8s.io/v1", "leases");
    let time = "2031-01-01T00:00:00.000000Z";
    let spec = json!({"holderIdentity": "operator", "leaseDurationSeconds": 3600, "acquireTime": time, "renewTime": time});
    let lease = json!({"metadata": {"name": "lock"}, "spec": spec});
    t.admin.send(&Call::post(&leases, &lease)).await.ok();
    let call = |method| Call::new(method, &format!("{leases}/lock")).header("accept", PROTOBUF);
    let mut clock = 0;
    eventually_some("a local renewal", async || {
        clock = (clock + 1) % 128;
        let read = proxy.send(&call(Method::GET)).await.body;
        // The envelope's object, its spec, and that one's time of renewal.
        let renewed = |spec: &[u8]| edit_field(spec, 4, |_| vec![8, clock]);
        let envelope = edit_field(&read[4..], 2, |lease| edit_field(lease, 2, renewed));
        let put = call(Method::PUT).body(PROTOBUF, [&read[..4], &envelope].concat());
        proxy.send(&put).await.is_local().then_some(put)
    })
    .await
}
