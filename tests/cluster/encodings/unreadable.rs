//! What the proxy cannot read reaches the operator unchanged, and costs that resource's proofs.

use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::wire::{JSON, PROTOBUF, TABLE, YAML, gzip};
use testbed::{Call, Reply};

use super::stand_in;
use crate::writes::relayed_proxy;

#[tokio::test]
async fn drift_in_a_form_that_hides_versions_is_repaired() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    let bare_table = |call: Call| call.accept(TABLE).query("includeObject=None");
    for look in [
        Call::get(&o.collection).accept(YAML),
        bare_table(Call::get(&o.collection)),
        bare_table(o.get()),
    ] {
        proxy.until_local(&o.put()).await;
        relay.hold_own_watches();
        t.admin.send(&o.set_spec(7)).await.ok();
        assert_eq!(proxy.send(&look).await.status, 200);
        proxy.send(&o.put()).await.forwarded();
        assert_eq!(o.stored_spec(&t.admin).await, DESIRED, "{look:?}");
        relay.release_own_watches();
    }
}

#[tokio::test]
async fn an_unreadable_reply_drops_the_proofs_of_its_resource_and_no_others() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    let unrelated = Specimen::create(&t, Kind::Deployment, "b").await;
    proxy.until_local(&unrelated.put()).await;

    let mut broken_gzip = gzip(o.stored.to_string().as_bytes());
    broken_gzip[10..].fill(0xff);
    let replies: [(&str, &str, &[u8]); 5] = [
        ("application/cbor", "identity", b"\xd9\xd9\xf7\xa0"),
        (JSON, "br", b"\x0b\x00\x80{}\x03"),
        (JSON, "gzip", &broken_gzip),
        (JSON, "identity", b"<html>A gateway's page</html>\n"),
        (PROTOBUF, "identity", b"\0\0\0\x04\xff\xff\xff\xff"),
    ];
    let requests = [o.get(), o.set_spec(7), Call::get(&o.collection), o.watch()];
    for (content_type, coding, body) in replies {
        for request in &requests {
            proxy.until_local(&o.put()).await;
            let headers = [("content-type", content_type), ("content-encoding", coding)];
            let request = stand_in(&relay, request.clone(), &headers, body.into());
            let Reply { body: relayed, .. } = proxy.send(&request).await;
            assert_eq!(relayed, body);
            assert!(
                !proxy.send(&o.put()).await.is_local(),
                "still local after {headers:?} for {} {}",
                request.method,
                request.target
            );
        }
    }
    proxy.send_after_pause(&unrelated.put()).await.local();
}

#[tokio::test]
async fn an_unreadable_reply_proves_nothing() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    proxy.until_local(&o.put()).await;

    let headers = [("content-type", "application/cbor")];
    let patch = stand_in(&relay, o.set_spec(DESIRED), &headers, b"\xa0".into());
    assert_eq!(proxy.forwards_before_local(&patch, 8).await, None);
}
