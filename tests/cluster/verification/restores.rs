//! etcd goes back to an older copy under a running apiserver, whose watches stay open and silent.

use std::sync::Arc;

use futures_util::future::join_all;
use testbed::{Call, ControlPlane, Fixture, Proxy};

use super::support::*;

/// An operator with three Secrets, of which the snapshot has two with an older password.
struct Operator {
    t: Fixture,
    proxy: Proxy,
    applies: [Call; 3],
}

impl Operator {
    async fn before_the_snapshot(plane: &Arc<ControlPlane>, flags: &[&str]) -> Self {
        let t = Fixture::on(plane.clone()).await;
        for name in ["a", "b"] {
            t.admin
                .send(&apply_secret(&t.namespace, name, "older"))
                .await
                .ok();
        }
        let proxy = t.proxy(flags).await;
        let applies = ["a", "b", "c"].map(|name| apply_secret(&t.namespace, name, "newer"));
        Self { t, proxy, applies }
    }

    /// `a` comes last: it is the object that the operator has read.
    async fn assert_one_pass_repairs_all(&self, after: &str) {
        for apply in self.applies.iter().rev() {
            let reply = self.proxy.send(apply).await;
            assert!(
                !reply.is_local(),
                "swallowed {} after {after}",
                apply.path()
            );
            assert_eq!(password_in(&self.t.admin.get(apply.path()).await), "newer");
        }
    }
}

/// One test for three proxies, since a restore needs a control plane of its own.
#[tokio::test]
async fn repairs_arrive_after_a_get_or_list_of_an_older_object_or_else_within_the_interval() {
    // With a recent etcd the watch cache would answer the list, and show nothing older.
    let plane = ControlPlane::with_flags(&["--watch-cache-sizes=secrets#0"]).await;
    let getter = Operator::before_the_snapshot(&plane, &[]).await;
    let lister = Operator::before_the_snapshot(&plane, &[]).await;
    let blind = Operator::before_the_snapshot(&plane, SHORT_INTERVAL).await;
    let snapshot = plane.snapshot_etcd().await;
    // More versions than the rest of this test will use again, so the old watches stay silent.
    for value in 0..100 {
        let filler = blind.t.apply_config_map("filler", &value.to_string());
        blind.t.admin.send(&filler).await.ok();
    }
    join_all([&getter, &lister, &blind].map(|it| prove(&it.proxy, &it.applies))).await;

    plane.restore_etcd_under_apiserver(&snapshot).await;

    let read = getter.proxy.client.get(getter.applies[0].path()).await;
    assert_eq!(password_in(&read), "older");
    getter.assert_one_pass_repairs_all("a GET").await;

    let only_a = lister.t.collection("v1", "secrets") + "?fieldSelector=metadata.name%3Da";
    let list = lister.proxy.client.get(&only_a).await;
    assert_eq!(password_in(&list["items"][0]), "older");
    lister.assert_one_pass_repairs_all("a list").await;

    let_the_interval_pass().await;
    blind.assert_one_pass_repairs_all("the interval").await;
}
