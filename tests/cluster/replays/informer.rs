//! A real informer that starts from a replayed list.

use std::pin::pin;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Config, ResourceExt};
use testbed::{ControlPlane, Fixture, eventually, within};

use super::config_maps;

#[tokio::test]
async fn an_informer_recovers_when_the_replayed_version_is_too_old_to_watch_from() {
    // Without its cache the apiserver can watch only from what etcd has not compacted.
    let flags = ["--watch-cache=false", "--etcd-compaction-interval=2s"];
    let t = Fixture::on(ControlPlane::with_flags(&flags).await).await;
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    let proxy = t.proxy(&["--cache-lists"]).await;
    let kubeconfig = Kubeconfig::read_from(proxy.kubeconfig_path()).unwrap();
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let api = Api::<ConfigMap>::namespaced(config.unwrap().try_into().unwrap(), &t.namespace);
    let inform = || watcher(api.clone(), watcher::Config::default());

    // Each of these informers ends before it has watched.
    let is_replayed = async || {
        let saved = proxy.metrics().await.saved();
        pin!(inform())
            .any(async |event| matches!(event, Ok(Event::InitDone)))
            .await;
        proxy.metrics().await.saved() > saved
    };
    eventually("the list to be replayed", is_replayed).await;
    t.new_namespace().await;
    let later = t.admin.send(&config_maps(&t)).await.resource_version();
    let past = config_maps(&t).query(&format!(
        "resourceVersion={later}&resourceVersionMatch=Exact"
    ));
    eventually("etcd to compact", async || {
        t.admin.send(&past).await.status == 410
    })
    .await;

    let lists = || t.forwarded().iter().filter(|it| it.verb == "list").count();
    let (before, mut events) = (lists(), pin!(inform()));
    let mut next = async || {
        within("the informer's next event", events.next())
            .await
            .unwrap()
    };
    while !matches!(next().await.unwrap(), Event::InitDone) {}
    assert_eq!(lists(), before, "the informer's list was not replayed");
    let error = next().await.unwrap_err();
    assert!(
        matches!(&error, watcher::Error::WatchError(status) if status.code == 410),
        "{error}"
    );

    while !matches!(next().await.unwrap(), Event::InitDone) {}
    assert_eq!(lists(), before + 1);
    t.admin.send(&t.apply_config_map("b", "1")).await.ok();
    assert!(matches!(next().await.unwrap(), Event::Apply(it) if it.name_any() == "b"));
}
