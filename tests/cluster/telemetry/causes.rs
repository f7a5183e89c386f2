//! The causes that the report gives for a write or a read that is still forwarded.

use http::Method;
use serde_json::json;
use testbed::{
    fixture::{config_map, object},
    *,
};

use super::{line, report::report_after_an_hour, report_json, report_text};

/// Sends `call` until the proxy watches its object.
async fn start_watching(proxy: &Proxy, call: &Call) {
    for _ in 0..2 {
        proxy.send(call).await.ok();
    }
    proxy.wait_for_watches(1).await;
    proxy.send(call).await.ok();
}

#[tokio::test]
async fn a_moving_timestamp_is_named_and_still_forwarded() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let proxy = t.proxy(&[]).await;
    for (name, writes) in [("calm", 3), ("busy", 5)] {
        let path = crd.path(&t.namespace, name);
        t.admin
            .send(&Call::apply(&path, &crd.object(name, json!({}))))
            .await
            .ok();
        for second in 0..writes {
            let time = format!("2031-01-01T00:00:0{second}Z");
            let status = json!({"status": {"phase": "hidden-value", "lastSyncTime": time}});
            let write = Call::apply(&format!("{path}/status"), &crd.object(name, status));
            proxy.send(&write).await.forwarded().ok();
        }
    }
    let line = line(&proxy, "changing_fields").await;
    assert_eq!(line["explanation"], "only `status.lastSyncTime` changes");
    assert_eq!(line["fields"], json!(["status.lastSyncTime"]));
    assert_eq!(line["resource"], format!("widgets.{}/status", crd.group));
    assert_eq!([&line["namespace"], &line["name"]], [&t.namespace, "busy"]);
    assert_eq!([&line["requests"], &line["objects"]], [8, 2]);
    let everything = format!("{}{}", report_json(&proxy).await, report_text(&proxy).await);
    assert!(!everything.contains("2031-") && !everything.contains("hidden-value"));
}

#[tokio::test]
async fn a_moving_value_in_a_protobuf_update_is_named() {
    const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
    let t = Fixture::new().await;
    let (proxy, path) = (t.proxy(&[]).await, t.config_map_path("a"));
    t.admin.send(&t.apply_config_map("a", "tick-0")).await.ok();
    for tick in b'1'..b'5' {
        let read = t
            .admin
            .send(&Call::get(&path).header("accept", PROTOBUF))
            .await;
        let mut body = read.body.to_vec();
        let at = memchr::memmem::find(&body, b"tick-").unwrap();
        body[at + 5] = tick;
        let update = Call::new(Method::PUT, &path).body(PROTOBUF, body);
        proxy.send(&update).await.forwarded().ok();
    }
    let line = line(&proxy, "changing_fields").await;
    assert_eq!(line["explanation"], "only `data.key` changes");
}

#[tokio::test]
async fn a_request_that_the_apiserver_rewrites_is_named() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    // The empty list differs from the stored nothing, so each apply raises the generation.
    let spec = json!({"spec": {"podSelector": {}, "ingress": []}});
    let policy = object("networking.k8s.io/v1", "NetworkPolicy", "a", spec);
    let apply = Call::apply(
        &t.path("networking.k8s.io/v1", "networkpolicies", "a"),
        &policy,
    );
    start_watching(&proxy, &apply).await;
    // The cause is given only once the proxy's watch has shown that no other write came between.
    eventually("the cause to be known", async || {
        proxy.send(&apply).await.forwarded().ok();
        report_text(&proxy).await.contains("rewrites")
    })
    .await;
    assert_eq!(
        line(&proxy, "rewritten").await["explanation"],
        "the apiserver rewrites this identical request every time"
    );
    assert!(!report_text(&proxy).await.contains("undone"));
}

#[tokio::test]
async fn a_fight_names_the_other_field_manager() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "ours");
    start_watching(&proxy, &apply).await;
    let undo = Call::apply_as("rival", &t.config_map_path("a"), &config_map("a", "theirs"));
    for _ in 0..4 {
        t.admin.send(&undo).await.ok();
        // An operator fights back because it has seen the change.
        proxy.send(&Call::get(apply.path())).await.ok();
        proxy.send(&apply).await.forwarded().ok();
    }
    let line = line(&proxy, "fight").await;
    assert_eq!(line["explanation"], "fighting with field manager rival");
}

#[tokio::test]
async fn updates_that_only_echo_a_moving_status_are_not_blamed_for_it() {
    let t = Fixture::new().await;
    let (proxy, path) = (t.proxy(&[]).await, t.path("apps/v1", "deployments", "a"));
    let create = Call::post(
        &t.collection("apps/v1", "deployments"),
        &fixture::deployment("a"),
    );
    t.admin.send(&create).await.ok();
    for replicas in 1..8 {
        let status = json!({"status": {"replicas": replicas}});
        let moved = Call::merge_patch(&format!("{path}/status"), &status);
        let read = t.admin.send(&moved).await.ok();
        assert_eq!(proxy.send(&Call::put(&path, &read)).await.ok(), read);
    }
    assert_eq!(
        line(&proxy, "echo").await["explanation"],
        "changes nothing, and only echoes `status.replicas`, which someone else moves"
    );
}

#[tokio::test]
async fn rules_in_another_order_each_time_are_told_for_that() {
    let t = Fixture::new().await;
    let (proxy, rbac) = (t.proxy(&[]).await, "rbac.authorization.k8s.io/v1");
    let rule = |kind| json!({"apiGroups": [""], "resources": [kind], "verbs": ["get"]});
    let mut rules = ["pods", "secrets", "services"].map(rule);
    for _ in 0..12 {
        rules.rotate_left(1);
        let role = object(rbac, "Role", "a", json!({"rules": rules}));
        let apply = Call::apply(&t.path(rbac, "roles", "a"), &role);
        proxy.send(&apply).await.forwarded().ok();
    }
    let line = line(&proxy, "reordered").await;
    assert_eq!(line["explanation"], "only the order of `rules` changes");
    assert!(!report_text(&proxy).await.contains("undone"));
}

#[tokio::test]
async fn fields_that_move_in_turn_are_all_named_and_are_no_loop() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let (proxy, path) = (t.proxy(&[]).await, crd.path(&t.namespace, "a"));
    let create = Call::apply(&path, &crd.object("a", json!({})));
    t.admin.send(&create).await.ok();
    let restamp = async |ticks: std::ops::Range<usize>| {
        for tick in ticks {
            let status = json!({"status": {["checked", "synced"][tick % 2]: tick}});
            let patch = Call::merge_patch(&format!("{path}/status"), &status);
            proxy.send(&patch).await.forwarded().ok();
        }
        line(&proxy, "changing_fields").await
    };
    let _watch = proxy.client.watch(&crd.collection(&t.namespace)).await;
    let first = restamp(0..6).await;
    assert_eq!(
        first["explanation"],
        "only `status.checked`, `status.synced` change"
    );
    // A few writes in a row are a healthy pass, as Flux's are.
    assert_eq!(restamp(6..12).await["remedy"], "");
    assert_eq!(report_json(&proxy).await["floods"], json!([]));
}

#[tokio::test]
async fn a_request_rarer_than_the_maximum_age_is_named() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--max-age", "50ms"]).await;
    for _ in 0..2 {
        proxy.send(&t.apply_config_map("a", "1")).await.forwarded();
        tokio::time::sleep(std::time::Duration::from_millis(60)).await;
    }
    let line = line(&proxy, "infrequent").await;
    assert_eq!(line["explanation"], "repeats less often than --max-age");
}

#[tokio::test]
async fn a_repeated_read_points_at_the_flag_unless_it_is_on() {
    let t = Fixture::new().await;
    let (plain, caching) = (t.proxy(&[]).await, t.proxy(&["--cache-reads"]).await);
    t.admin.send(&t.apply_config_map("often", "1")).await.ok();
    for name in ["once", "often", "often"] {
        let read = Call::get(&t.config_map_path(name));
        plain.send(&read).await.forwarded();
        // Not even the flag lets a read that names a version be answered.
        caching
            .send(&read.query("resourceVersion=0"))
            .await
            .forwarded();
    }
    let line = line(&plain, "repeated_read").await;
    assert_eq!(line["explanation"], "repeated read: see --cache-reads");
    assert_eq!(
        (&line["name"], &line["objects"]),
        (&json!("often"), &json!(1))
    );
    assert_eq!(report_json(&caching).await["still_forwarded"], json!([]));
}

#[tokio::test]
async fn a_fight_that_the_watch_has_not_shown_is_not_blamed_on_the_apiserver() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let path = t.path("apps/v1", "deployments", "a");
    let scaled = |replicas| {
        let mut object = fixture::deployment("a");
        object["spec"]["replicas"] = json!(replicas);
        object
    };
    let apply = Call::apply(&path, &scaled(1));
    proxy.until_local(&apply).await;

    relay.hold_own_watches();
    for round in 0..5 {
        t.admin
            .send(&Call::apply_as("rival", &path, &scaled(2)))
            .await
            .ok();
        if round == 0 {
            proxy.send(&Call::get(&path)).await.ok();
        }
        proxy.send(&apply).await.forwarded().ok();
    }
    assert!(!report_text(&proxy).await.contains("rewrites"));
}

#[tokio::test]
async fn a_writer_that_owns_no_field_is_not_taken_for_the_objects_creator() {
    let t = Fixture::new().await;
    let (proxy, path) = (t.proxy(&[]).await, t.config_map_path("a"));
    let created = object("v1", "ConfigMap", "a", json!({"data": {"other": "1"}}));
    t.admin
        .send(&Call::apply_as("creator", &path, &created))
        .await
        .ok();
    let apply = t.apply_config_map("a", "ours");
    start_watching(&proxy, &apply).await;
    for _ in 0..4 {
        t.admin
            .send(&Call::merge_patch(&path, &json!({"data": {"key": null}})))
            .await
            .ok();
        proxy.send(&Call::get(&path)).await.ok();
        proxy.send(&apply).await.forwarded().ok();
    }
    assert_eq!(
        line(&proxy, "fight").await["explanation"],
        "keeps being undone, and managedFields does not show by whom"
    );
}

#[tokio::test]
async fn no_cause_is_left_out_for_busier_ones() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    for (kind, _) in (0..30).flat_map(|kind| [(kind, 0), (kind, 1)]) {
        proxy
            .send(&Call::get(&format!("/apis/example.com/v1/kind{kind}s")))
            .await;
    }
    assert_eq!(
        report_json(&proxy).await["still_forwarded"]
            .as_array()
            .unwrap()
            .len(),
        30
    );
}

#[tokio::test]
async fn a_paged_list_is_promised_no_saving() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    for name in ["a", "b"] {
        t.admin.send(&t.apply_config_map(name, "1")).await.ok();
    }
    let first = Call::get(&t.collection("v1", "configmaps")).query("limit=1");
    for _ in 0..8 {
        let page = proxy.send(&first).await.ok();
        let token = page["metadata"]["continue"].as_str().unwrap();
        proxy
            .send(&first.clone().query(&format!("continue={token}")))
            .await
            .ok();
    }
    let text = report_after_an_hour(&proxy, &[]).await;
    assert!(
        text.contains("--cache-lists would have saved none of these yet"),
        "{text}"
    );
    assert!(!text.contains("see --cache-lists"), "{text}");
}
