//! Only the holder of the proxy's token gets local answers or the proxy's rights.

use serde_json::json;
use testbed::control_plane::OPERATORS_GROUP;
use testbed::{Call, Client, Fixture, Protocol, Proxy, ProxyBuilder};

/// A proxy for each way to authenticate upstream, and the requests that each answers locally.
/// A client certificate is the easy one to lend by mistake, since it belongs to the connection.
async fn proven(t: &Fixture) -> (Vec<Proxy>, [Call; 2]) {
    let calls = [
        t.apply_config_map("a", "1"),
        Call::delete(&t.config_map_path("absent")),
    ];
    let pair = t.plane.ca.client_cert(&t.user.name, OPERATORS_GROUP);
    let mut proxies = Vec::new();
    for upstream in [t.kubeconfig(), t.kubeconfig().with_client_cert(&pair)] {
        let proxy = ProxyBuilder::new(&upstream).start().await;
        for call in &calls {
            proxy.until_local(call).await;
        }
        proxies.push(proxy);
    }
    (proxies, calls)
}

/// The caller is refused with `status`, on the very connections that the operator uses too.
async fn assert_refused(t: &Fixture, status: u16, caller: impl Fn(&Client, &Proxy) -> Client) {
    let (proxies, calls) = proven(t).await;
    let before = t.forwarded().len();
    for proxy in &proxies {
        for protocol in [Protocol::Http1, Protocol::Http2] {
            let operator = proxy.client.with_protocol(protocol);
            for call in &calls {
                operator.send(call).await.local();
                for _ in 0..3 {
                    assert_eq!(
                        caller(&operator, proxy).send(call).await.forwarded().status,
                        status
                    );
                }
            }
            assert_eq!(
                caller(&operator, proxy)
                    .send(&Call::get(calls[0].path()))
                    .await
                    .status,
                status
            );
        }
    }
    assert_eq!(
        t.forwarded().len(),
        before,
        "a request went upstream as the proxy"
    );
}

#[tokio::test]
async fn a_wrong_token() {
    assert_refused(&Fixture::new().await, 401, |client, _| {
        client.with_token("wrong")
    })
    .await;
}

#[tokio::test]
async fn a_token_that_is_nearly_right() {
    let t = Fixture::new().await;
    assert_refused(&t, 401, |client, proxy| {
        client.with_token(&proxy.kubeconfig.token()[..20])
    })
    .await;
    assert_refused(&t, 401, |client, proxy| {
        client.with_token(&format!("{}x", proxy.kubeconfig.token()))
    })
    .await;
}

#[tokio::test]
async fn no_token() {
    assert_refused(&Fixture::new().await, 403, |client, _| client.anonymous()).await;
}

#[tokio::test]
async fn the_token_of_a_user_without_rights() {
    let t = Fixture::new().await;
    let user = t.plane.new_unprivileged_user();
    assert_refused(&t, 403, |client, _| client.with_token(&user.token)).await;
}

#[tokio::test]
async fn a_user_with_rights_is_forwarded_every_time_as_that_user() {
    let t = Fixture::new().await;
    let (proxies, calls) = proven(&t).await;
    let before = t.forwarded().len();
    for proxy in &proxies {
        let user = t.plane.new_operator();
        for call in calls.iter().cycle().take(12) {
            proxy
                .client
                .with_token(&user.token)
                .send(call)
                .await
                .forwarded();
        }
        assert_eq!(t.plane.audit.requests(&user.name).len(), 12);
    }
    assert_eq!(t.forwarded().len(), before);
}

#[tokio::test]
async fn another_users_no_op_proves_nothing_for_the_operator() {
    let mut t = Fixture::new().await;
    t.user = t.plane.new_unprivileged_user();
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch", "delete"]}]);
    t.grant(&t.user, Some(&t.namespace), rules).await;
    let proxy = t.proxy(&[]).await;
    proxy
        .until_local(&Call::delete(&t.config_map_path("absent")))
        .await;
    let apply = t.apply_config_map("a", "1");
    for _ in 0..5 {
        proxy
            .client
            .with_token(&t.plane.admin_user().token)
            .send(&apply)
            .await
            .ok();
    }
    assert_eq!(proxy.send(&apply).await.forwarded().status, 403);
}

#[tokio::test]
async fn an_impersonated_user_has_only_its_own_rights() {
    let t = Fixture::new().await;
    let (proxies, calls) = proven(&t).await;
    for (proxy, call) in proxies
        .iter()
        .flat_map(|proxy| calls.iter().map(move |call| (proxy, call)))
    {
        t.assert_always_forwarded(proxy, &call.clone().header("impersonate-user", "nobody"))
            .await;
        let record = t.forwarded().pop().unwrap();
        assert_eq!(
            (
                record.impersonated_user.unwrap().username,
                record.response.code
            ),
            ("nobody".into(), 403)
        );
    }
}

#[tokio::test]
async fn the_proxys_token_never_goes_upstream() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    proxy
        .send(&apply.header("impersonate-user", "somebody"))
        .await;
    for (_, call) in relay.seen() {
        assert!(
            !format!("{call:?}").contains(proxy.kubeconfig.token()),
            "{call:?}"
        );
    }
}
