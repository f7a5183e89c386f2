//! That each operator speaks as the scenarios' names say, even after its library is upgraded.

use http::Version;
use testbed::{Call, eventually};

use crate::operator::Operator::{ClientNode, ControllerRuntime, Fabric8, Kopf};
use crate::scenarios::{UNHURRIED, busy_plane};
use crate::side::{HTTP1, Variant, launch, prepare};

/// The requests of a first pass, which must all be in `version` though the server offers both.
async fn requests(variant: Variant, version: Version) -> Vec<Call> {
    let t = prepare(busy_plane().await, variant.0).await;
    let _turn = UNHURRIED.lock().await;
    let relay = t.relay();
    // The relay has no upgrades. fabric8 takes a 200 in place of one as its cue to use plain HTTP.
    relay.intercept(async |mut call, upstream| {
        call.headers.remove("upgrade");
        upstream.forward(call).await
    });
    let kubeconfig = t.kubeconfig().with_server(&relay.url());
    let _operator = launch(&t, variant, &kubeconfig.write(t.dir.path().join("config"))).await;
    eventually("a watch", async || {
        relay.seen().iter().any(|(_, call)| call.is_watch())
    })
    .await;
    let (versions, calls): (Vec<_>, _) = relay.seen().into_iter().unzip();
    assert!(versions.iter().all(|it| *it == version), "{versions:?}");
    calls
}

fn has_header(call: &Call, name: &str, value: &str) -> bool {
    call.headers.get(name).is_some_and(|it| it == value)
}

#[tokio::test]
async fn controller_runtime_speaks_protobuf_in_either_version_and_holds_a_lease() {
    for (variables, version) in [(&[HTTP1][..], Version::HTTP_11), (&[], Version::HTTP_2)] {
        let calls = requests(Variant(ControllerRuntime, variables), version).await;
        for resource in ["/deployments", "/leases"] {
            let is_protobuf =
                |call| has_header(call, "content-type", "application/vnd.kubernetes.protobuf");
            let mut creates = calls.iter().filter(|call| call.path().ends_with(resource));
            assert!(creates.any(is_protobuf), "{resource}");
        }
    }
}

#[tokio::test]
async fn fabric8_speaks_http1_and_watches_over_websocket() {
    let calls = requests(Variant(Fabric8, &[]), Version::HTTP_11).await;
    let first_watch = calls.iter().find(|call| call.is_watch()).unwrap();
    assert!(has_header(first_watch, "upgrade", "websocket"));
}

#[tokio::test]
async fn kopf_speaks_http1() {
    requests(Variant(Kopf, &[]), Version::HTTP_11).await;
}

#[tokio::test]
async fn client_node_speaks_either_version() {
    requests(Variant(ClientNode, &[HTTP1]), Version::HTTP_11).await;
    requests(Variant(ClientNode, &[]), Version::HTTP_2).await;
}
