//! Local answers, beside HAProxy's fixed reply.

use testbed::{Call, Fixture};

use crate::{
    compare,
    haproxy::Haproxy,
    load::{Load, Target},
    stage::{PROTOCOLS, Stage},
    workload,
};

const REQUESTS: usize = 6400;
const CONNECTIONS: usize = 32;
/// On each connection. A local answer waits and HAProxy's does not, so only a set rate gives both
/// the same load. A server that sleeps between requests pays more for each than a saturated one.
const RATE: usize = 100;

pub async fn measure(stage: &Stage) {
    // So that one stretch outlasts the rounds.
    let (t, proxy) = (&stage.t, stage.proxy(&[]).await);
    let own = Target::from(&proxy).with_requests(REQUESTS);
    let mut cases = vec![("writes", stage.applies.clone(), stage.object.clone())];
    for (what, call) in [
        ("reads", Call::get(&workload::path(t, 0))),
        ("discovery", Call::get("/apis/apps/v1")),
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
