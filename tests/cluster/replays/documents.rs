//! Immutable URLs, discovery and kinds that are not served.

use std::time::Duration;

use testbed::crd::DEFINITIONS;
use testbed::{Call, Crd, Fixture, Proxy};

use super::{assert_replayed, hashed_schema};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const FLAGS: &[&str] = &["--max-stale", "5m"];

/// Discovery of the CRD's group, and a list of its kind.
fn probes(t: &Fixture, crd: &Crd) -> [Call; 2] {
    [
        format!("/apis/{}/v1", crd.group),
        crd.collection(&t.namespace),
    ]
    .map(|it| Call::get(&it))
}

async fn assert_absence_is_replayed(t: &Fixture, proxy: &Proxy, crd: &Crd) {
    for probe in probes(t, crd) {
        assert_eq!(assert_replayed(t, proxy, &probe).await.status, 404);
    }
}

async fn assert_found_at_once(t: &Fixture, proxy: &Proxy, crd: &Crd) {
    for probe in probes(t, crd) {
        proxy.send(&probe).await.forwarded().ok();
    }
}

#[tokio::test]
async fn by_default_an_immutable_url_is_fetched_once_and_its_neighbours_each_time() {
    let t = Fixture::new().await;
    let (proxy, schema) = (t.proxy(&[]).await, hashed_schema(&t).await);
    let etag = t.admin.send(&schema).await.headers["etag"].clone();
    let protobuf = "application/com.github.proto-openapi.spec.v3@v1.0+protobuf";
    let forms = [
        (schema.clone(), 200),
        (schema.clone().accept(protobuf), 200),
        (schema.clone().accept_gzip(), 200),
        (
            schema
                .clone()
                .header("if-none-match", etag.to_str().unwrap()),
            304,
        ),
    ];
    for (call, status) in &forms {
        assert_eq!(assert_replayed(&t, &proxy, call).await.status, *status);
    }
    assert_eq!(
        (t.forwarded().len(), t.own_requests().len()),
        (forms.len(), 0)
    );

    let unhashed = Call::get(schema.path());
    let absent_kind = Call::get(&Crd::namespaced().collection(&t.namespace));
    for call in [
        unhashed.clone().query("hash=0"),
        unhashed,
        Call::get("/api/v1"),
        absent_kind,
    ] {
        t.assert_always_forwarded(&proxy, &call).await;
    }
}

#[tokio::test]
async fn discovery_is_replayed_in_the_form_that_was_asked_for() {
    let t = Fixture::new().await;
    let proxy = t.proxy(FLAGS).await;
    let aggregated = Call::get("/api").accept(AGGREGATED);
    let etag = t.admin.send(&aggregated).await.headers["etag"].clone();
    for (call, status) in [
        (Call::get("/version"), 200),
        (Call::get("/api"), 200),
        (aggregated.clone(), 200),
        (
            aggregated.header("if-none-match", etag.to_str().unwrap()),
            304,
        ),
        (Call::get("/apis").accept(AGGREGATED).accept_gzip(), 200),
        (Call::get("/openapi/v3"), 200),
        (Call::get("/apis/apps/v1?timeout=32s"), 200),
    ] {
        let before = t.forwarded().len();
        assert_eq!(assert_replayed(&t, &proxy, &call).await.status, status);
        assert_eq!(t.forwarded().len(), before + 1, "{}", call.target);
    }
    proxy
        .send(&Call::get("/apis/apps/v1?timeout=5s"))
        .await
        .local();
    t.assert_always_forwarded(&proxy, &Call::get("/healthz"))
        .await;
    assert_eq!(t.own_requests().len(), 0);
}

#[tokio::test]
async fn the_404_of_an_absent_kind_is_replayed_and_that_of_an_absent_object_is_not() {
    let t = Fixture::new().await;
    let proxy = t.proxy(FLAGS).await;
    let widget = Crd::namespaced().path(&t.namespace, "a");
    for call in [
        Call::get(&widget),
        Call::delete(&widget),
        Call::get(&t.collection("apps/v1", "widgets")),
        Call::get(&t.collection("batch/v1beta1", "cronjobs")),
    ] {
        assert_eq!(assert_replayed(&t, &proxy, &call).await.status, 404);
    }
    t.assert_always_forwarded(&proxy, &Call::get(&t.config_map_path("a")))
        .await;
}

#[tokio::test]
async fn a_new_crd_is_found_after_max_stale() {
    let (t, crd) = (Fixture::new().await, Crd::namespaced());
    let proxy = t.proxy(&["--max-stale", "2s"]).await;
    for probe in probes(&t, &crd) {
        assert_eq!(proxy.until_local(&probe).await.status, 404);
    }
    tokio::join!(
        crd.clone().install(&t.admin),
        tokio::time::sleep(Duration::from_secs(2))
    );
    assert_found_at_once(&t, &proxy, &crd).await;
}

#[tokio::test]
async fn a_crd_that_the_operator_installs_is_found_at_once() {
    let (t, crd) = (Fixture::new().await, Crd::namespaced());
    let proxy = t.proxy(FLAGS).await;
    assert_absence_is_replayed(&t, &proxy, &crd).await;
    proxy
        .send(&Call::post(DEFINITIONS, &crd.definition))
        .await
        .ok();
    for probe in probes(&t, &crd) {
        proxy.send(&probe).await.forwarded();
    }
    crd.clone().install(&t.admin).await;
    assert_found_at_once(&t, &proxy, &crd).await;
}

#[tokio::test]
async fn a_crd_that_the_operator_sees_arrive_is_found_at_once() {
    for collection in [DEFINITIONS, "/apis/apiregistration.k8s.io/v1/apiservices"] {
        let (t, crd) = (Fixture::new().await, Crd::namespaced());
        let proxy = t.proxy(FLAGS).await;
        let prefix = if collection == DEFINITIONS {
            "widgets"
        } else {
            "v1"
        };
        let query = format!(
            "watch=true&fieldSelector=metadata.name%3D{prefix}.{}",
            crd.group
        );
        let mut watch = proxy
            .client
            .stream(&Call::get(collection).query(&query))
            .await;
        assert_absence_is_replayed(&t, &proxy, &crd).await;
        crd.clone().install(&t.admin).await;
        watch.event_where(|event| event["type"] == "ADDED").await;
        assert_found_at_once(&t, &proxy, &crd).await;
    }
}

#[tokio::test]
async fn a_crd_that_nobody_has_seen_is_found_once_a_request_on_its_kind_succeeds() {
    let (t, crd) = (Fixture::new().await, Crd::namespaced());
    let proxy = t.proxy(FLAGS).await;
    assert_absence_is_replayed(&t, &proxy, &crd).await;
    // The first sight of each absence has outdated the replies before it.
    for probe in probes(&t, &crd) {
        proxy.until_local(&probe).await;
    }
    crd.clone().install(&t.admin).await;
    for probe in probes(&t, &crd) {
        assert_eq!(proxy.send(&probe).await.local().status, 404);
    }
    let widget = crd.object("a", serde_json::json!({}));
    proxy
        .send(&Call::post(&crd.collection(&t.namespace), &widget))
        .await
        .ok();
    assert_found_at_once(&t, &proxy, &crd).await;
}
