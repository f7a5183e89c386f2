//! What an outage of the apiserver looks like on the proxy's own connections.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use h2::Reason;
use http::Response;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::json;
use testbed::fixture::config_map;
use testbed::{
    Call, Client, Fixture, Process, Protocol, Proxy, ProxyBuilder, Relay, TcpRelay, Tool,
    eventually, kube_hush, within,
};

use crate::faults::support::{
    Gate, assert_ready, logged, own_failure, stored_value, wait_until_open,
};

/// A proxy that has served a request, and the link behind it.
async fn proxy_behind_link(t: &Fixture) -> (Proxy, TcpRelay) {
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &[]).await;
    proxy.client.get("/api").await;
    (proxy, link)
}

/// Takes the apiserver away, and waits until a request has found that out.
async fn begin_outage(proxy: &Proxy, link: &TcpRelay) {
    link.refuse().await;
    link.cut();
    eventually("connections to be refused", async || {
        let sent = proxy.client.try_send(&Call::get("/api")).await;
        is_refused(&sent.expect_err("a reply in an outage"))
    })
    .await;
}

fn is_refused(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<std::io::Error>();
    error.is_some_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// The reason with which the proxy reset the request's stream, if it did.
fn reset_reason(error: &anyhow::Error) -> Option<Reason> {
    let mut causes = error.chain();
    let cause = causes.find_map(|cause| cause.downcast_ref::<h2::Error>())?;
    cause.reason().filter(|_| cause.is_reset())
}

async fn failure(client: &Client, call: &Call) -> anyhow::Error {
    let sent = within("a request to fail", client.try_send(call)).await;
    sent.expect_err("a reply")
}

fn create(t: &Fixture, name: &str) -> Call {
    Call::post(&t.collection("v1", "configmaps"), &config_map(name, "1"))
}

#[tokio::test]
async fn a_request_gets_no_reply_and_connections_are_refused_until_the_apiserver_is_back() {
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let t = Fixture::new().await;
        let link = TcpRelay::start(t.plane.address());
        link.refuse().await;
        let proxy = t.proxy_via(&link.url(), &[]).await;
        let client = proxy.client.with_protocol(protocol);

        let error = failure(&client, &create(&t, "a")).await;
        // Only this reason lets a client send a write again, which then fails as it would directly.
        let expected = (protocol == Protocol::Http2).then_some(Reason::REFUSED_STREAM);
        assert_eq!(reset_reason(&error), expected, "{error:#}");
        assert!(is_refused(&client.connect().await.err().unwrap()));
        eventually("the first connection to be given up", async || {
            is_refused(&failure(&client, &create(&t, "a")).await)
        })
        .await;
        assert_ready(&proxy).await;

        link.resume();
        wait_until_open(&proxy).await;
        assert_eq!(client.send(&create(&t, "a")).await.status, 201);
        assert_eq!(t.forwarded().len(), 1);
        let own: Vec<_> = t.own_requests().into_iter().map(|it| it.uri).collect();
        assert_eq!(own, ["/version"]);
    }
}

#[tokio::test]
async fn each_outage_is_logged_with_its_cause_and_ends_when_the_apiserver_is_back() {
    let t = Fixture::new().await;
    let (proxy, link) = proxy_behind_link(&t).await;
    for count in 1..=2 {
        begin_outage(&proxy, &link).await;
        let beginnings = logged(&proxy, "refusing connections");
        assert_eq!(beginnings.len(), count);
        let cause = beginnings[count - 1]["error"].as_str().unwrap();
        assert!(cause.contains(&link.address().to_string()), "{cause}");

        link.resume();
        wait_until_open(&proxy).await;
        proxy.client.get("/api").await;
        assert_eq!(logged(&proxy, "taking connections again").len(), count);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_port_stays_the_proxys_in_an_outage() {
    let t = Fixture::new().await;
    let (proxy, link) = proxy_behind_link(&t).await;
    begin_outage(&proxy, &link).await;
    let address = proxy.kubeconfig.server().trim_start_matches("https://");
    let taken = TcpListener::bind(address.parse::<SocketAddr>().unwrap());
    assert_eq!(taken.unwrap_err().kind(), ErrorKind::AddrInUse);
}

#[tokio::test]
async fn sigterm_ends_the_proxy_in_an_outage() {
    let t = Fixture::new().await;
    let (proxy, link) = proxy_behind_link(&t).await;
    begin_outage(&proxy, &link).await;
    proxy.stop().await.success();
    assert!(logged(&proxy, "outlasted").is_empty());
}

#[tokio::test]
async fn a_lost_reply_invites_no_second_write_and_spares_the_other_streams() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let client = proxy.client.with_protocol(Protocol::Http2);
    let mut watch = client.watch(&t.collection("v1", "configmaps")).await;
    relay.intercept(async |call, upstream| {
        upstream.forward(call).await?;
        anyhow::bail!("the reply is lost")
    });

    let write = failure(&client, &create(&t, "a")).await;
    assert_eq!(reset_reason(&write), Some(Reason::INTERNAL_ERROR));
    let read = failure(&client, &Call::get("/api")).await;
    assert_eq!(reset_reason(&read), Some(Reason::REFUSED_STREAM));

    assert_eq!(t.forwarded().iter().filter(|it| it.is_write()).count(), 1);
    t.admin.send(&create(&t, "b")).await.ok();
    watch
        .event_where(|event| event["object"]["metadata"]["name"] == "b")
        .await;
    assert!(logged(&proxy, "refusing connections").is_empty());
}

#[tokio::test]
async fn a_write_in_flight_outlives_another_requests_failure_to_connect() {
    let t = Fixture::new().await;
    let relay = Relay::start(&t.plane, &[Protocol::Http1]);
    let link = TcpRelay::start(relay.server.address);
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let client = proxy.client.with_protocol(Protocol::Http2);
    let gate = Gate::hold(&relay, |_| true);

    // So an apiserver stops in good order: it listens no more, but finishes what it has.
    let refuse_another = async {
        gate.wait_for(1).await;
        link.refuse().await;
        failure(&client, &Call::get("/api")).await;
        gate.open();
    };
    let write = create(&t, "a");
    let (reply, ()) = tokio::join!(client.send(&write), refuse_another);
    assert_eq!(reply.status, 201);
    assert_eq!(stored_value(&t, "a").await, "1");
}

#[tokio::test]
async fn a_watch_that_is_lost_within_an_event_loses_its_connection_not_its_stream() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let link = TcpRelay::start(relay.server.address);
    let proxy = t.proxy_via(&link.url(), &[]).await;
    relay.intercept(async |_, _| {
        let half = Frame::data(Bytes::from(r#"{"type":"ADDED","object":{"#));
        let body = StreamBody::new(stream::iter([Ok(half)]).chain(stream::pending()));
        let reply = Response::builder().header("content-type", "application/json");
        Ok(reply.body(body.boxed_unsync())?)
    });
    let watch = Call::get(&t.collection("v1", "configmaps")).query("watch=true");
    let client = proxy.client.with_protocol(Protocol::Http2);
    let mut body = client.request(&watch).await.unwrap().into_body();
    within("half an event", body.frame())
        .await
        .unwrap()
        .unwrap();

    link.cut();
    let end = within("the watch to end", body.frame()).await;
    let error = end.expect("a broken watch looked whole").unwrap_err();
    assert_eq!(reset_reason(&error.into()), None);
}

#[tokio::test]
async fn one_request_that_cannot_be_sent_shuts_nobody_else_out() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    relay.intercept(async |call, upstream| match call.path() {
        "/api" => Err(anyhow::Error::from(h2::Error::from(Reason::REFUSED_STREAM)).context("no")),
        _ => upstream.forward(call).await,
    });
    own_failure(&proxy, &Call::get("/api"), "refused stream").await;
    proxy.client.get("/apis").await;
    assert!(logged(&proxy, "refusing connections").is_empty());
}

#[tokio::test]
async fn a_failing_credential_plugin_is_no_outage() {
    let t = Fixture::new().await;
    let api = "client.authentication.k8s.io/v1";
    let status = json!({"token": t.user.token, "expirationTimestamp": "2000-01-01T00:00:00Z"});
    let credential = json!({"apiVersion": api, "kind": "ExecCredential", "status": status});
    let file = t.write("credential", credential.to_string());
    let plugin =
        json!({"apiVersion": api, "interactiveMode": "Never", "command": "cat", "args": [file]});
    let upstream = t.kubeconfig().with_user(json!({"exec": plugin}));
    let proxy = ProxyBuilder::new(&upstream).start().await;

    std::fs::remove_file(file).unwrap();
    let reply = proxy.send(&Call::get("/api")).await;
    assert_eq!(reply.status, 503);
    assert!(reply.text().contains("the plugin"), "{}", reply.text());
    assert!(proxy.client.connect().await.is_ok());
}

#[tokio::test]
async fn kubectl_under_run_fails_as_it_does_directly_and_the_cause_is_shown() {
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    link.refuse().await;
    let upstream = t.kubeconfig().with_server(&link.url());
    let mut command = kube_hush();
    command
        .env("KUBECONFIG", upstream.write(t.dir.path().join("upstream")))
        .env("HOME", t.dir.path())
        .args(["run", "--"])
        .arg(Tool::Kubectl.path().await)
        .args(["get", "configmaps"]);
    let finished = Process::run(&mut command).await;
    assert_eq!(finished.status.code(), Some(1));
    let cause = format!("cannot reach the apiserver: {}", link.address());
    for text in [&cause, "was refused - did you specify the right host"] {
        assert!(finished.stderr.contains(text), "{}", finished.stderr);
    }
}
