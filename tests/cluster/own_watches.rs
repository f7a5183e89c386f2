//! What the proxy's own watches ask the cluster to send.

use serde_json::json;
use testbed::fixture::object;
use testbed::{Call, Crd, Fixture, Proxy, eventually};

/// The field selector of each own watch that is open, or "all", in order.
fn selectors(t: &Fixture) -> Vec<String> {
    let mut selectors = Vec::new();
    for watch in t.plane.audit.open_watches(&t.user.name) {
        let selector = watch.uri.split_once("fieldSelector=").map(|(_, rest)| rest);
        selectors.push(selector.unwrap_or("all").replace("%3D", "="));
    }
    selectors.sort();
    selectors
}

/// Creates a pod on `node`, and gives its path.
async fn pod(t: &Fixture, namespace: &str, name: &str, node: &str) -> String {
    let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
    let default = object("v1", "ServiceAccount", "default", json!({}));
    t.admin.send(&Call::apply(&account, &default)).await.ok();
    let spec = json!({"nodeName": node, "containers": [{"name": "a", "image": "a"}]});
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    let pod = object("v1", "Pod", name, json!({"spec": spec}));
    t.admin.send(&Call::post(&pods, &pod)).await.ok();
    format!("{pods}/{name}")
}

fn label(path: &str, value: usize) -> Call {
    Call::merge_patch(
        path,
        &json!({"metadata": {"labels": {"a": value.to_string()}}}),
    )
}

/// Sends all of `calls`, pass after pass, until one pass is answered whole.
async fn until_all_local(proxy: &Proxy, calls: &[Call]) {
    eventually("a pass with no forward", async || {
        let mut is_local = true;
        for call in calls {
            is_local &= proxy.send(call).await.is_local();
        }
        is_local
    })
    .await;
}

#[tokio::test]
async fn an_agent_that_labels_its_node_watches_that_node() {
    let t = Fixture::new().await;
    let node = object("v1", "Node", &t.namespace, json!({}));
    t.admin.send(&Call::post("/api/v1/nodes", &node)).await.ok();
    let proxy = t.proxy(&[]).await;
    let path = format!("/api/v1/nodes/{}", t.namespace);
    t.assert_saved(&proxy, &label(&path, 1)).await;
    assert_eq!(selectors(&t), [format!("metadata.name={}", t.namespace)]);

    t.admin.send(&label(&path, 2)).await.ok();
    proxy.until_forwarded(&label(&path, 1)).await.ok();
    t.admin.send(&Call::delete(&path)).await.ok();
}

#[tokio::test]
async fn three_pods_are_watched_by_name_and_so_are_more_by_a_node_agent() {
    for (count, flag) in [(3, "--node-agent=false"), (6, "--node-agent")] {
        let t = Fixture::new().await;
        let proxy = t.proxy(&["--cache-reads", flag]).await;
        let mut reads = Vec::new();
        for _ in 0..count {
            let namespace = t.new_namespace().await;
            reads.push(Call::get(&pod(&t, &namespace, "mine", "here").await));
        }
        until_all_local(&proxy, &reads).await;
        assert_eq!(selectors(&t), vec!["metadata.name=mine"; count]);
    }
}

#[tokio::test]
async fn a_list_of_one_nodes_pods_rests_on_a_watch_of_those_alone() {
    let t = Fixture::new().await;
    let node = &t.namespace;
    let mine = pod(&t, &t.namespace, "mine", node).await;
    let other = pod(&t, &t.namespace, "other", "elsewhere").await;
    let proxy = t.proxy(&["--cache-lists", "--node-agent"]).await;
    let list = Call::get("/api/v1/pods").query(&format!("fieldSelector=spec.nodeName%3D{node}"));
    proxy.until_local(&list).await;
    assert_eq!(selectors(&t), [format!("spec.nodeName={node}")]);

    for value in 0..10 {
        t.admin.send(&label(&other, value)).await.ok();
        proxy.send(&list).await.local();
    }
    let count_after_change = async || {
        let items = proxy.until_forwarded(&list).await.ok()["items"].take();
        proxy.until_local(&list).await;
        items.as_array().unwrap().len()
    };
    pod(&t, &t.namespace, "new", node).await;
    assert_eq!(count_after_change().await, 2);
    let delete = Call::delete(&mine).query("gracePeriodSeconds=0");
    t.admin.send(&delete).await.ok();
    assert_eq!(count_after_change().await, 1);

    let all = Call::get(&t.collection("v1", "pods"));
    t.assert_always_forwarded(&proxy, &all).await;
    assert_eq!(selectors(&t).len(), 1);
}

#[tokio::test]
async fn a_watch_that_brings_more_than_it_saves_is_stopped() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let apply = |name: &str, value: usize| {
        let object = crd.object(name, json!({"spec": {"value": value}}));
        Call::apply(&crd.path(&t.namespace, name), &object)
    };
    let applies = ["a", "b", "c", "d"].map(|name| apply(name, 0));
    until_all_local(&proxy, &applies).await;
    assert_eq!(selectors(&t), ["all"]);

    for value in 0..600 {
        t.admin.send(&apply("busy", value)).await.ok();
    }
    eventually("the watch to end", async || selectors(&t).is_empty()).await;
    until_all_local(&proxy, &applies).await;
    let by_name = ["a", "b", "c", "d"].map(|name| format!("metadata.name={name}"));
    assert_eq!(selectors(&t), by_name);
}
