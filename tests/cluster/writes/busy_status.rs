//! A status that keeps changing causes no forwards, and shows in the answers.

use serde_json::json;
use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::wire::{JSON, METADATA, PROTOBUF, PROTOBUF_METADATA, TABLE};
use testbed::{Call, Crd, Fixture, Reply, assert_same_reply, eventually};

use super::relayed_proxy;

/// The requests that outlast a change of status, for replies in one encoding.
fn tolerant_requests(o: &Specimen, encoding: &str) -> Vec<Call> {
    let (metadata, create) = match encoding {
        JSON => (METADATA, o.post()),
        _ => (PROTOBUF_METADATA, o.post().protobuf(&o.manifest_protobuf())),
    };
    let mut requests = vec![
        o.apply().accept(encoding),
        o.apply().accept(metadata),
        o.set_spec(DESIRED).accept(encoding),
        create,
    ];
    if o.kind == Kind::Deployment {
        requests.push(Call::strategic_patch(&o.path, &o.manifest).accept(encoding));
    }
    requests
}

/// Metadata that is cut from a custom resource has its keys in another order.
fn agree(answer: &Reply, real: &Reply) -> bool {
    let is_metadata = answer
        .body
        .starts_with(br#"{"kind":"PartialObjectMetadata""#);
    answer.status == real.status
        && (answer.body == real.body || is_metadata && answer.json() == real.json())
}

const FORMS: [(Kind, &str); 3] = [
    (Kind::Deployment, JSON),
    (Kind::Deployment, PROTOBUF),
    (Kind::Widget, JSON),
];

#[tokio::test]
async fn answers_follow_the_status_through_the_proxys_watch() {
    for (kind, encoding) in FORMS {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[]).await;
        let o = Specimen::create(&t, kind, "a").await;
        let requests = tolerant_requests(&o, encoding);
        for request in &requests {
            proxy.until_local(request).await;
        }

        let before = t.forwarded().len();
        for status in 10..13 {
            t.admin.send(&o.set_status(status)).await.ok();
            for request in &requests {
                let real = t.admin.send(request).await;
                let is_current = async || agree(&proxy.send(request).await.local(), &real);
                eventually("the answer to show the new status", is_current).await;
            }
        }
        assert_eq!(t.forwarded().len(), before, "{kind:?} in {encoding}");
    }
}

#[tokio::test]
async fn answers_follow_the_operators_watch_when_it_is_ahead() {
    for (kind, encoding) in FORMS {
        let (t, relay, proxy) = relayed_proxy(&[]).await;
        let o = Specimen::create(&t, kind, "a").await;
        let mut watch = proxy.client.stream(&o.watch().accept(encoding)).await;
        let requests = tolerant_requests(&o, encoding);
        for request in &requests {
            proxy.until_local(request).await;
        }
        let assert_current = async || {
            for request in &requests {
                let answer = proxy.send(request).await.local();
                let real = t.admin.send(request).await;
                assert!(agree(&answer, &real), "{answer:?}\n{real:?}");
            }
        };

        relay.hold_own_watches();
        for status in 10..13 {
            let manager = format!("reporter-{status}");
            let report = o.set_status(status);
            let report = report.query(&format!("fieldManager={manager}"));
            t.admin.send(&report).await.ok();
            watch.skip_event_with(&manager).await;
            assert_current().await;
        }

        // The late events of the proxy's watch must not take the answers back in time.
        relay.release_own_watches();
        assert_current().await;
        t.admin.send(&o.set_status(13)).await.ok();
        let real = t.admin.send(&requests[0]).await;
        eventually("the answer to show the new status", async || {
            proxy.send(&requests[0]).await.local().body == real.body
        })
        .await;
        assert_current().await;
    }
}

#[tokio::test]
async fn an_object_that_no_reply_shows_whole_costs_at_most_one_forward() {
    type Request = fn(&Specimen) -> Call;
    let cases: [(&str, Request); 4] = [
        (JSON, Specimen::post),
        (JSON, |o| o.apply().accept(METADATA)),
        (PROTOBUF, |o| o.post().protobuf(&o.manifest_protobuf())),
        (PROTOBUF, |o| o.apply().accept(PROTOBUF_METADATA)),
    ];
    for (encoding, request) in cases {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[]).await;
        let o = Specimen::create(&t, Kind::Deployment, "a").await;
        let marker = Specimen::create(&t, Kind::Deployment, "marker").await;
        let (request, probe) = (request(&o), marker.apply().accept(encoding));
        proxy.until_local(&request).await;
        proxy.until_local(&probe).await;

        let before = t.forwarded().len();
        for status in 10..14 {
            // The proxy's watch delivers these in order, so the second shows that the first is in.
            t.admin.send(&o.set_status(status)).await.ok();
            let report = marker.set_status(status).accept(encoding);
            let marked = t.admin.send(&report).await;
            let has_arrived = async || proxy.send(&probe).await.local().body == marked.body;
            eventually("the proxy's watch to catch up", has_arrived).await;
            assert_same_reply(&proxy.send(&request).await, &t.admin.send(&request).await);
        }
        let forwards = t.forwarded().len() - before;
        assert!(forwards <= 1, "{forwards} forwards of {request:?}");
    }
}

#[tokio::test]
async fn answers_follow_the_operators_own_status_writes() {
    for (kind, encoding) in FORMS {
        let (t, relay, proxy) = relayed_proxy(&[]).await;
        let o = Specimen::create(&t, kind, "a").await;
        let apply = o.apply().accept(encoding);
        proxy.until_local(&apply).await;

        relay.hold_own_watches();
        for status in 10..13 {
            let written = proxy.send(&o.set_status(status).accept(encoding)).await;
            assert_same_reply(&proxy.send(&apply).await.local(), &written.forwarded());
        }
    }
}

#[tokio::test]
async fn one_object_is_answered_in_json_and_in_protobuf() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    let requests = [JSON, PROTOBUF].map(|encoding| o.apply().accept(encoding));
    for request in &requests {
        proxy.until_local(request).await;
    }

    // Between the events of the two watches a request is rightly forwarded, hence the retries.
    let mut status = 10;
    eventually("both forms to outlast a change of status", async || {
        status += 1;
        t.admin.send(&o.set_status(status)).await.ok();
        let mut saved = 0;
        for request in &requests {
            let real = t.admin.send(request).await;
            let reply = proxy.send(request).await;
            saved += usize::from(reply.is_local() && reply.body == real.body);
        }
        saved == requests.len()
    })
    .await;
}

#[tokio::test]
async fn a_status_seen_in_another_form_is_never_answered_stale() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    for (number, seen_as) in [PROTOBUF, METADATA, TABLE].into_iter().enumerate() {
        let o = Specimen::create(&t, Kind::Deployment, &format!("a{number}")).await;
        proxy.until_local(&o.apply()).await;

        relay.hold_own_watches();
        let current = t.admin.send(&o.set_status(10)).await.ok();
        let seen = proxy.send(&o.get().accept(seen_as)).await;
        assert_eq!(seen.status, 200);
        assert_eq!(proxy.send(&o.apply()).await.ok(), current, "{seen_as}");
        relay.release_own_watches();
    }
}

#[tokio::test]
async fn drift_between_two_changes_of_status_is_repaired() {
    for (kind, encoding) in FORMS {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[]).await;
        let o = Specimen::create(&t, kind, "a").await;
        let apply = o.apply().accept(encoding);
        proxy.until_local(&apply).await;

        for edit in [o.set_status(10), o.set_spec(7), o.set_status(11)] {
            t.admin.send(&edit).await.ok();
        }
        proxy.until_forwarded(&apply).await;
        assert_eq!(o.stored_spec(&t.admin).await, DESIRED);
    }
}

#[tokio::test]
async fn an_annotation_edited_through_the_status_is_repaired() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let note = |text| json!({"metadata": {"annotations": {"note": text}}});
    for encoding in [JSON, PROTOBUF] {
        let name = if encoding == JSON { "json" } else { "protobuf" };
        let o = Specimen::create(&t, Kind::Deployment, name).await;
        let apply = Call::apply(&o.path, &o.with(&note("ours"))).accept(encoding);
        proxy.until_local(&apply).await;

        let edit = Call::merge_patch(&o.status_path(), &note("theirs"));
        let edited = t.admin.send(&edit).await.ok();
        assert_eq!(edited["metadata"]["annotations"]["note"], "theirs");
        proxy.until_forwarded(&apply).await;
        let stored = t.admin.get(&o.path).await;
        assert_eq!(stored["metadata"]["annotations"]["note"], "ours");
    }
}

#[tokio::test]
async fn without_the_subresource_the_status_is_an_ordinary_field() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let path = crd.path(&t.namespace, "a");
    let phase = |phase| json!({"status": {"phase": phase}});
    let apply = Call::apply(&path, &crd.object("a", phase("ours")));
    proxy.until_local(&apply).await;

    relay.hold_own_watches();
    let edit = Call::merge_patch(&path, &phase("theirs"));
    t.admin.send(&edit).await.ok();
    proxy.client.get(&path).await;
    proxy.send(&apply).await.forwarded();
    assert_eq!(t.admin.get(&path).await["status"]["phase"], "ours");
}
