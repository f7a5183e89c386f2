//! Bodies whose parse trees would be many times their size.

use serde_json::json;
use testbed::{Call, Crd, Fixture, Proxy};

use crate::faults::support::{MIB, apply_widget};

/// Runs `traffic`, which may add no more than a few copies of its bodies to the peak.
async fn assert_bounded(proxy: &Proxy, traffic: impl Future) {
    let before = proxy.peak_memory();
    traffic.await;
    let growth = proxy.peak_memory() - before;
    println!("the peak grew by {} KiB", growth / 1024);
    assert!(growth < 16 * MIB, "{growth}");
}

async fn widgets() -> (Fixture, Crd, Proxy) {
    let t = Fixture::new().await;
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let proxy = t.proxy(&[]).await;
    proxy.until_local(&apply_widget(&t, &crd, "small")).await;
    (t, crd, proxy)
}

/// A widget in YAML, with `rest` after its metadata.
fn yaml(crd: &Crd, rest: &str) -> String {
    let group = &crd.group;
    format!("apiVersion: {group}/v1\nkind: Widget\nmetadata:\n  name: a\n{rest}")
}

#[tokio::test]
async fn a_status_of_350_000_arrays_is_read_without_a_tree() {
    let (t, crd, proxy) = widgets().await;
    let widget = crd.object("a", json!({"status": {"all": "ALL"}}));
    let arrays = format!("[{}]", ["[0]"; 350_000].join(","));
    let body = widget.to_string().replace("\"ALL\"", &arrays);
    let create = Call::post(&crd.collection(&t.namespace), &widget).body("application/json", body);
    assert_bounded(&proxy, async {
        assert_eq!(proxy.send(&create).await.status, 201);
    })
    .await;
}

#[tokio::test]
async fn a_yaml_reply_of_many_nodes_is_relayed_and_drops_its_proofs() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let apply = apply_widget(&t, &crd, "a");
    proxy.until_local(&apply).await;
    relay.hold_own_watches();
    let drift = json!({"spec": {"size": 2, "all": vec![[0]; 100_000]}});
    t.admin
        .send(&Call::merge_patch(apply.path(), &drift))
        .await
        .ok();

    let read = Call::get(apply.path()).header("accept", "application/yaml");
    assert_bounded(&proxy, async {
        assert!(proxy.send(&read).await.body == t.admin.send(&read).await.body);
    })
    .await;
    assert_eq!(proxy.send(&apply).await.forwarded().ok()["spec"]["size"], 1);
}

#[tokio::test]
async fn yaml_aliases_are_not_expanded_past_a_limit() {
    let (t, crd, proxy) = widgets().await;
    let (text, aliases) = ("x".repeat(600_000), ["*text"; 90].join(", "));
    let body = yaml(
        &crd,
        &format!("status:\n  text: &text {text}\n  all: [{aliases}]\n"),
    );
    // The apiserver refuses the parameter, and so is spared the expansion.
    let create = Call::post(&crd.collection(&t.namespace), &json!({}))
        .query("dryRun=Never")
        .body("application/yaml", body);
    assert_bounded(&proxy, async {
        assert_eq!(proxy.send(&create).await.forwarded().status, 422);
    })
    .await;
}

#[tokio::test]
async fn the_report_compares_bodies_in_bounded_memory() {
    let (t, crd, proxy) = widgets().await;
    let key = "k".repeat(20_000);
    let (text, aliases) = ("x".repeat(50_000), ["*text"; 90].join(", "));
    let nested = ["*all"; 8].join(", ");
    for round in 1..=4 {
        // Every element differs, and each one's path holds the long key.
        let patch = json!({"spec": {&key: vec![round; 5_000]}});
        let patch = Call::merge_patch(&crd.path(&t.namespace, "small"), &patch);
        proxy.send(&patch).await.ok();

        let spec =
            format!("spec:\n  a: &text {text}{round}\n  b: &all [{aliases}]\n  c: [{nested}]\n");
        let apply = apply_widget(&t, &crd, "a").query("fieldValidation=Never");
        let apply = apply.body("application/apply-patch+yaml", yaml(&crd, &spec));
        assert_eq!(proxy.send(&apply).await.status, 422);
    }
    assert_bounded(&proxy, async {
        let report = proxy.admin.get("/report").await.to_string();
        assert!(report.contains("spec.kkk"), "{report}");
    })
    .await;
}
