//! The proxy's own end and return.

use std::fs;
use std::time::{Duration, Instant};

use testbed::{Call, Client, Fixture, Protocol, ProxyBuilder, Signal, TcpRelay, eventually};

use crate::faults::support::{Gate, drift, send_later, stored_value, wait_for_log};

#[tokio::test]
async fn sigterm_finishes_the_requests_in_flight_and_ends_watches() {
    let t = Fixture::new().await;
    let relay = t.relay();
    // Longer than the test waits, so it must exit for lack of work.
    let proxy = t.proxy_via(&relay.url(), &["--drain-timeout", "1h"]).await;
    let http2 = proxy.client.with_protocol(Protocol::Http2);
    let collection = t.collection("v1", "secrets");
    let watches = [
        proxy.client.watch(&collection).await,
        http2.watch(&collection).await,
    ];
    let _idle = proxy.client.connect().await.unwrap();
    let gate = Gate::hold(&relay, |_| true);
    let (a, b) = (t.apply_config_map("a", "1"), t.apply_config_map("b", "1"));

    let stop = async {
        gate.wait_for(2).await;
        proxy.process.signal(Signal::SIGTERM);
        for mut watch in watches {
            watch.wait_for_end().await;
        }
        assert_eq!(proxy.admin.send(&Call::get("/readyz")).await.status, 503);
        assert_eq!(proxy.admin.send(&Call::get("/livez")).await.status, 200);
        gate.open();
    };
    let (a, b, ()) = tokio::join!(proxy.send(&a), http2.send(&b), stop);
    a.ok();
    b.ok();
    proxy.process.wait().await.success();
}

#[tokio::test]
async fn a_watch_that_crosses_the_goaway_is_refused_and_not_ended_at_once() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let config = &proxy.kubeconfig;
    let address = config.server().trim_start_matches("https://");
    let link = TcpRelay::start(address.parse().unwrap());
    let client = Client::from_kubeconfig(&config.clone().with_server(&link.url()));
    let client = client.with_protocol(Protocol::Http2);
    client.get("/api").await;

    link.silence_open_connections();
    proxy.process.signal(Signal::SIGTERM);
    eventually("the shutdown to begin", async || {
        proxy.admin.send(&Call::get("/readyz")).await.status == 503
    })
    .await;
    let watch = Call::get(&t.collection("v1", "secrets")).query("watch=true");
    let deliver = async {
        tokio::task::yield_now().await;
        link.resume();
    };
    let (reply, ()) = tokio::join!(biased; client.request(&watch), deliver);

    let error = reply.expect_err("a reply");
    let reset = error.chain().find_map(|it| it.downcast_ref::<h2::Error>());
    let reason = reset.and_then(h2::Error::reason);
    assert_eq!(reason, Some(h2::Reason::REFUSED_STREAM), "{error:#}");
    proxy.process.wait().await.success();
}

#[tokio::test]
async fn sigterm_does_not_wait_past_the_deadline() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &["--drain-timeout", "1s"]).await;
    let gate = Gate::hold(&relay, |_| true);
    let stuck = send_later(&proxy, &t.apply_config_map("a", "1"));
    gate.wait_for(1).await;

    let asked = Instant::now();
    proxy.stop().await.success();
    assert!((Duration::from_secs(1)..Duration::from_secs(15)).contains(&asked.elapsed()));
    assert!(stuck.await.unwrap().is_err());
    wait_for_log(&proxy, "outlasted --drain-timeout").await;
}

#[tokio::test]
async fn after_sigkill_the_old_kubeconfig_works() {
    let t = Fixture::new().await;
    let mut proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    // An open connection leaves the port in use for the kernel.
    let mut watch = proxy.client.watch(&t.collection("v1", "secrets")).await;

    proxy.process.kill();
    watch.wait_for_end().await;
    drift(&t, "a").await;
    proxy.restart().await;

    proxy.send(&apply).await.forwarded().ok();
    assert_eq!(stored_value(&t, "a").await, "1");
    t.assert_saved(&proxy, &apply).await;
}

#[tokio::test]
async fn a_damaged_or_unwritable_state_directory_is_named() {
    let t = Fixture::new().await;
    let assert_refused = async |dir: &str, words: &[&str]| {
        let dir = t.dir.path().join(dir).display().to_string();
        let builder = ProxyBuilder::new(&t.kubeconfig()).flags(&["--state-dir", &dir]);
        let message = builder.refusal().await;
        for word in words.iter().chain([&dir.as_str()]) {
            assert!(message.contains(word), "no {word:?} in {message}");
        }
    };

    fs::create_dir(t.dir.path().join("damaged")).unwrap();
    let identity = t.write("damaged/identity.json", r#"{"format":1,"tok"#);
    assert_refused("damaged", &["identity.json is damaged", "Delete it"]).await;
    assert_eq!(fs::read_to_string(identity).unwrap(), r#"{"format":1,"tok"#);

    // Permissions would not stop root, but these do.
    t.write("file", "");
    assert_refused("file/state", &["state directory", "Not a directory"]).await;
    fs::create_dir_all(t.dir.path().join("blocked/kubeconfig")).unwrap();
    assert_refused(
        "blocked",
        &["state directory", "kubeconfig", "Is a directory"],
    )
    .await;
}
