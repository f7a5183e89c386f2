//! An answer is in a form that its request accepts.

use serde_json::json;
use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::wire::{self, GZIP_SIZE, JSON, METADATA, PROTOBUF, PROTOBUF_METADATA, YAML};
use testbed::{Call, Fixture, assert_same_reply};

use crate::writes::relayed_proxy;

#[tokio::test]
async fn one_write_is_answered_in_each_form_that_it_asks_for() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    for kind in [Kind::ConfigMap, Kind::Deployment] {
        let o = Specimen::create(&t, kind, "a").await;
        let patch = o.set_spec(DESIRED);
        let forms = [JSON, PROTOBUF, YAML, METADATA, PROTOBUF_METADATA];
        let mut requests = forms.map(|form| patch.clone().accept(form)).to_vec();
        requests.push(patch.clone().accept(JSON).query("pretty=true"));
        requests.push(patch.accept(JSON).header("user-agent", "curl/8"));
        for request in &requests {
            proxy.until_local(request).await;
        }
        for request in &requests {
            let answer = proxy.send(request).await.local();
            assert_same_reply(&answer, &t.admin.send(request).await);
        }
    }
}

#[tokio::test]
async fn a_custom_resource_is_answered_in_json_when_protobuf_is_preferred() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Widget, "a").await;
    let either = o.apply().accept(&format!("{PROTOBUF}, {JSON}"));
    let answer = t.assert_saved(&proxy, &either).await;
    assert_eq!(answer.header("content-type"), Some(JSON));

    let only_protobuf = o.apply().accept(PROTOBUF);
    t.assert_always_forwarded(&proxy, &only_protobuf).await;
    assert_eq!(proxy.send(&only_protobuf).await.status, 406);
}

#[tokio::test]
async fn a_gzipped_reply_proves_and_only_those_who_accept_gzip_can_get_it() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    let large = o.with(&json!({"metadata": {"annotations": {"padding": "x".repeat(GZIP_SIZE)}}}));
    for encoding in [JSON, PROTOBUF] {
        let plain = Call::put(&o.path, &large).accept(encoding);
        let gzipped = plain.clone().accept_gzip();
        let real = proxy.send(&gzipped).await.forwarded();
        assert_eq!(real.header("content-encoding"), Some("gzip"));

        let answer = proxy.until_local(&gzipped).await;
        let real = t.admin.send(&plain).await;
        assert_same_reply(&answer.inflated(), &real);
        assert_same_reply(&proxy.send(&plain).await, &real);

        relay.hold_own_watches();
        let edit = o.set_spec(7).accept(encoding).accept_gzip();
        let edited = proxy.send(&edit).await.forwarded();
        assert_eq!(edited.header("content-encoding"), Some("gzip"));
        proxy.send(&gzipped).await.forwarded();
        assert_eq!(o.stored_spec(&t.admin).await, DESIRED);
        relay.release_own_watches();
    }
}

#[tokio::test]
async fn a_body_that_the_proxy_cannot_read_gets_the_apiservers_verdict() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    proxy.until_local(&o.put()).await;

    let protobuf = o.manifest_protobuf();
    let compressed = o.put().body(JSON, wire::gzip(&o.put().body));
    for request in [
        compressed.header("content-encoding", "gzip"),
        o.put().body(PROTOBUF, protobuf.slice(..protobuf.len() / 2)),
        o.post()
            .body(PROTOBUF, protobuf.slice(..protobuf.len() / 2)),
        o.put().body(YAML, "data: [unclosed"),
        o.put().body("application/x-unknown", o.put().body),
    ] {
        t.assert_always_forwarded(&proxy, &request).await;
        let real = t.admin.send(&request).await;
        assert!(real.status.is_client_error(), "{}", real.text());
        assert_same_reply(&proxy.send(&request).await, &real);
    }
}

#[tokio::test]
async fn yaml_that_differs_only_in_indentation_is_another_request() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    let put = |indent: &str| {
        let yaml =
            format!("metadata:\n  name: a\n  annotations:\n    a: |\n      x\n  {indent}b: c\n");
        o.put().body(YAML, yaml)
    };
    t.assert_saved(&proxy, &put("    ")).await;
    let reply = proxy.send(&put("  ")).await.forwarded();
    assert_eq!(
        reply.ok()["metadata"]["annotations"],
        json!({"a": "x\n", "b": "c"})
    );
}
