//! Controllers that read live because they distrust their caches, under the preset.

use serde_json::json;
use testbed::crd::DEFINITIONS;
use testbed::fixture::object;
use testbed::hanging::{Hang, HangingWatches};
use testbed::{Call, ControlPlane, Crd, Fixture, Process, Proxy, Tool, eventually, within};

/// On the shared control plane these controllers would act on other tests' objects.
#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn the_controller_manager_deletes_nothing_in_use_and_leaves_nothing_behind() {
    let t = Fixture::on(ControlPlane::with_flags(&[]).await).await;
    t.service_account("default").await;
    let relay = t.relay();
    let pod_watches = HangingWatches::of("/pods", &relay);
    let proxy = t.proxy_via(&relay.url(), &["--preset=quiet"]).await;
    let mut command = Tool::KubeControllerManager.command().await;
    command.args([
        "--controllers=pvc-protection,namespace",
        "--secure-port=0",
        "--leader-elect=false",
    ]);
    let manager = Process::spawn(command.arg("--kubeconfig").arg(proxy.kubeconfig_path()));

    a_claim_that_a_new_pod_uses_is_kept(&t, &proxy, &pod_watches).await;
    a_namespace_is_emptied_of_a_new_kind(&t).await;
    manager.assert_running();
}

async fn is_gone(t: &Fixture, path: &str) -> bool {
    t.admin.send(&Call::get(path)).await.status == 404
}

async fn a_claim_that_a_new_pod_uses_is_kept(
    t: &Fixture,
    proxy: &Proxy,
    pod_watches: &HangingWatches,
) {
    let path = |name: &str| t.path("v1", "persistentvolumeclaims", name);
    let create = async |name: &str| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let mut claim = object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}));
        claim["metadata"]["finalizers"] = json!(["kubernetes.io/pvc-protection"]);
        t.admin.send(&Call::apply(&path(name), &claim)).await.ok();
    };
    let delete_unused = async |name: &str| {
        create(name).await;
        t.admin.send(&Call::delete(&path(name))).await.ok();
        eventually("an unused claim to go", async || {
            is_gone(t, &path(name)).await
        })
        .await;
    };
    // Before it lets each go, the controller lists the pods. That teaches the proxy the list.
    for name in ["a", "b", "c", "d"] {
        delete_unused(name).await;
    }
    proxy.wait_for_watches(1).await;
    delete_unused("e").await;

    create("used").await;
    pod_watches.hang(Hang::BetweenEvents);
    let spec = json!({
        "nodeName": "node",
        "containers": [{"name": "a", "image": "example.invalid/a"}],
        "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "used"}}],
    });
    let pod = object("v1", "Pod", "a", json!({"spec": spec}));
    t.admin
        .send(&Call::post(&t.collection("v1", "pods"), &pod))
        .await
        .ok();
    t.admin.send(&Call::delete(&path("used"))).await.ok();
    // The controller takes claims in order, so it has judged that one when the next has gone.
    delete_unused("f").await;
    assert!(!is_gone(t, &path("used")).await);
}

async fn a_namespace_is_emptied_of_a_new_kind(t: &Fixture) {
    let delete = async |namespace: &str| {
        let path = format!("/api/v1/namespaces/{namespace}");
        t.admin.send(&Call::delete(&path)).await.ok();
        eventually("a namespace to go", async || is_gone(t, &path).await).await;
    };
    let (first, second) = (t.new_namespace().await, t.new_namespace().await);
    // The controller asks discovery what to delete, and watches no CRDs.
    delete(&first).await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let widget = crd.path(&second, "a");
    t.admin
        .send(&Call::apply(&widget, &crd.object("a", json!({}))))
        .await
        .ok();
    delete(&second).await;
    assert!(is_gone(t, &widget).await);
}

#[tokio::test]
async fn an_operator_finds_its_own_crd_where_several_apiservers_delay_it() {
    let t = Fixture::on(ControlPlane::with_flags(&["--apiserver-count=3"]).await).await;
    let proxy = t.proxy(&["--preset=quiet"]).await;
    let crd = Crd::namespaced();
    let discovery = Call::get(&format!("/apis/{}/v1", crd.group));
    assert_eq!(proxy.until_local(&discovery).await.status, 404);
    proxy
        .send(&Call::post(DEFINITIONS, &crd.definition))
        .await
        .ok();
    // It polls without a pause, so that a miss is kept just before the CRD is established. The
    // wait is far shorter than the preset's 5 minutes.
    let poll = async { while proxy.send(&discovery).await.status != 200 {} };
    within("the new API", poll).await;
}
