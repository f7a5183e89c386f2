//! Unusual requests, and unusual ways to the apiserver.

use serde_json::json;
use testbed::fixture::object;
use testbed::forward_proxy::ForwardProxy;
use testbed::{Call, Fixture, ProxyBuilder, TcpRelay};

use crate::faults::support::{own_failure, refusal};

/// Savings show that forwards and the proxy's own requests both find their way.
async fn assert_works(t: &Fixture, builder: ProxyBuilder) {
    let proxy = builder.start().await;
    t.assert_saved(&proxy, &t.apply_config_map("a", "1")).await;
}

#[tokio::test]
async fn repeated_headers_pass_in_both_directions() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let reviews = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let review = Call::post(reviews, &json!({"one": 1, "two": 2}))
        .header("impersonate-user", "someone")
        .header("impersonate-group", "first")
        .header("impersonate-group", "second");
    let reply = proxy.send(&review).await.forwarded();
    assert_eq!(
        reply.ok()["status"]["userInfo"]["groups"],
        json!(["first", "second", "system:authenticated"])
    );
    assert_eq!(reply.headers.get_all("warning").iter().count(), 2);
}

#[tokio::test]
async fn an_escaped_path_arrives_as_it_was_and_its_object_is_watched() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let api = "rbac.authorization.k8s.io/v1";
    let path = t.path(api, "roles", "a%3Ab%20c%3Fd%23e+f");
    let labelled = |value| json!({"metadata": {"labels": {"key": value}}});
    let apply = Call::apply(&path, &object(api, "Role", "a:b c?d#e+f", labelled("1")));

    t.assert_saved(&proxy, &apply).await;
    assert_eq!(t.forwarded()[0].uri, apply.target);

    let drift = Call::merge_patch(&path, &labelled("drifted"));
    t.admin.send(&drift).await.ok();
    let repaired = proxy.until_forwarded(&apply).await.ok();
    assert_eq!(repaired["metadata"]["labels"]["key"], "1");
}

#[tokio::test]
async fn an_ipv6_upstream() {
    std::net::TcpListener::bind("[::1]:0").expect("this test needs IPv6 loopback");
    let t = Fixture::new().await;
    let link = TcpRelay::start_on("::1", t.plane.address());
    assert_works(
        &t,
        ProxyBuilder::new(&t.kubeconfig().with_server(&link.url())),
    )
    .await;
}

#[tokio::test]
async fn an_upstream_with_a_path_prefix() {
    let t = Fixture::new().await;
    let relay = t.relay();
    relay.intercept(async |mut call, upstream| {
        let Some(rest) = call.target.strip_prefix("/k8s/clusters/c-1/") else {
            return refusal(404, None);
        };
        call.target = format!("/{rest}");
        upstream.forward(call).await
    });
    for prefix in ["/k8s/clusters/c-1", "/k8s/clusters/c-1/"] {
        let upstream = t.kubeconfig().with_server(&(relay.url() + prefix));
        assert_works(&t, ProxyBuilder::new(&upstream)).await;
    }
    assert!(
        t.forwarded()
            .iter()
            .all(|sent| sent.uri.starts_with("/api/"))
    );
}

#[tokio::test]
async fn an_upstream_with_a_tls_server_name() {
    let t = Fixture::new().await;
    // The apiserver's certificate does not name this address.
    let link = TcpRelay::start_on("127.0.0.2", t.plane.address());
    let mut upstream = t.kubeconfig().with_server(&link.url());
    let proxy = ProxyBuilder::new(&upstream).start().await;
    own_failure(&proxy, &Call::get("/version"), "not valid for name").await;

    upstream.cluster["tls-server-name"] = "localhost".into();
    assert_works(&t, ProxyBuilder::new(&upstream)).await;
}

#[tokio::test]
async fn an_upstream_behind_a_proxy_url() {
    let t = Fixture::new().await;
    let target = t.plane.address();
    for (start, asked) in [
        ("http://", format!("CONNECT {target} ")),
        // The Base64 of `me:p@ss`.
        ("http://me:p%40ss@", "Basic bWU6cEBzcw==".into()),
        ("socks5://", format!("SOCKS5 {target}")),
    ] {
        let gateway = ForwardProxy::start(target);
        let mut upstream = t.kubeconfig();
        upstream.cluster["proxy-url"] = format!("{start}{}", gateway.address).into();
        assert_works(&t, ProxyBuilder::new(&upstream)).await;
        let tunnels = gateway.tunnels();
        assert_eq!(tunnels.len(), 2, "one for forwards, one for the watch");
        assert!(tunnels.iter().all(|it| it.contains(&asked)), "{tunnels:?}");
    }
}

#[tokio::test]
async fn https_proxy_is_used_whatever_no_proxy_holds_but_never_for_loopback() {
    let t = Fixture::new().await;
    // Only the forward proxy knows the way to this name.
    let mut remote = t.kubeconfig().with_server("https://apiserver.invalid");
    remote.cluster["tls-server-name"] = "localhost".into();
    // Go's clients skip an entry that they cannot read, so real lists hold some.
    let untidy = ".svc, *.example.com,,10.*,10.0.0.0/99,<local>,";
    for (upstream, scheme, no_proxy, tunnels) in [
        (&remote, "http://", "", 2),
        (&remote, "", untidy, 2),
        (&t.kubeconfig(), "http://", "", 0),
    ] {
        let gateway = ForwardProxy::start(t.plane.address());
        let builder = ProxyBuilder::new(upstream)
            .env("HTTPS_PROXY", format!("{scheme}{}", gateway.address))
            .env("NO_PROXY", no_proxy);
        assert_works(&t, builder).await;
        assert_eq!(gateway.tunnels().len(), tunnels, "{}", upstream.server());
    }
}

#[tokio::test]
async fn a_forward_proxy_that_is_down_is_named_without_its_password() {
    let t = Fixture::new().await;
    let gateway = TcpRelay::start(t.plane.address());
    gateway.refuse().await;
    let mut upstream = t.kubeconfig();
    upstream.cluster["proxy-url"] = format!("http://me:secret@{}", gateway.address()).into();
    let proxy = ProxyBuilder::new(&upstream).start().await;
    own_failure(
        &proxy,
        &Call::get("/version"),
        &gateway.address().to_string(),
    )
    .await;
    assert!(!proxy.log().contains("secret"));
}
