//! The proxy becomes somebody else upstream, who may not do what the proofs are about.

use serde_json::{Value, json};
use testbed::control_plane::OPERATORS_GROUP;
use testbed::{Fixture, ProxyBuilder};

async fn assert_proofs_end_with(t: &Fixture, user: Value, change: impl FnOnce()) {
    let proxy = ProxyBuilder::new(&t.kubeconfig().with_user(user))
        .start()
        .await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    change();
    assert_eq!(proxy.until_forwarded(&apply).await.status, 403);
    assert_eq!(proxy.forwards_before_local(&apply, 8).await, None);
}

#[tokio::test]
async fn a_token_of_another_account_gets_none_of_the_answers() {
    let t = Fixture::new().await;
    let (old, new) = (
        t.service_account("old").await,
        t.service_account("new").await,
    );
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]);
    t.grant(&old, Some(&t.namespace), rules).await;
    let user = json!({"tokenFile": t.write("token", &old.token)});
    assert_proofs_end_with(&t, user, || _ = t.write("token", &new.token)).await;
}

#[tokio::test]
async fn nor_does_a_client_certificate_of_another_group() {
    let t = Fixture::new().await;
    let write = |group| {
        let pair = t.plane.ca.client_cert(&t.user.name, group);
        json!({"client-certificate": t.write("tls.crt", pair.cert), "client-key": t.write("tls.key", pair.key)})
    };
    assert_proofs_end_with(&t, write(OPERATORS_GROUP), || _ = write("users")).await;
}
