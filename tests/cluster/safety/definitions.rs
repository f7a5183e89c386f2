//! A CRD decides what a no-op is, and what each of its API versions shows.

use serde_json::{Value, json};
use testbed::{Call, Crd, Fixture, eventually};

use super::lagging::Lagging;

fn set_schema(version: &mut Value, part: &str, fields: &[&str]) {
    let text = |name: &&str| (name.to_string(), json!({"type": "string"}));
    let properties: serde_json::Map<_, _> = fields.iter().map(text).collect();
    version["schema"]["openAPIV3Schema"]["properties"][part] =
        json!({"type": "object", "properties": properties});
}

/// Adds v2 as a copy of v1, and makes it the storage version.
fn store_as_v2(crd: &mut Crd) {
    let mut next = crd.version_mut().clone();
    (next["name"], crd.version_mut()["storage"]) = ("v2".into(), false.into());
    crd.definition["spec"]["versions"]
        .as_array_mut()
        .unwrap()
        .push(next);
}

fn apply_definition(crd: &Crd) -> Call {
    Call::apply_as("testbed", &crd.definition_path(), &crd.definition)
}

async fn create(t: &Fixture, crd: &Crd) -> Call {
    let widget = crd.object("a", json!({"spec": {"size": "1"}}));
    let apply = Call::apply(&crd.path(&t.namespace, "a"), &widget);
    t.admin.send(&apply).await.ok();
    apply
}

#[tokio::test]
async fn a_field_that_only_another_api_version_shows_is_repaired() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let mut crd = Crd::namespaced().with_status();
    store_as_v2(&mut crd);
    set_schema(crd.version_mut(), "status", &["ready"]);
    let crd = crd.install(&t.admin).await;
    let apply = create(&t, &crd).await;
    let marker = Call::apply(
        &crd.path(&t.namespace, "marker"),
        &crd.object("marker", json!({})),
    );
    let at_v2 = apply.path().replace("/v1/", "/v2/");
    let set_phase = |phase: &str| {
        Call::merge_patch(
            &format!("{at_v2}/status"),
            &json!({"status": {"phase": phase}}),
        )
        .query("fieldManager=rival")
    };
    proxy.until_local(&apply).await;

    for _ in 0..3 {
        proxy.until_local(&marker).await;
        proxy.until_local(&set_phase("Ready")).await;
        proxy.client.get(apply.path()).await;
        t.admin.send(&set_phase("Lost")).await.ok();
        // The proxy's watch, at v1, has shown the drift once it has shown this.
        t.admin.send(&Call::delete(marker.path())).await.ok();
        proxy.until_forwarded(&marker).await;
        assert_eq!(proxy.client.get(&at_v2).await["status"]["phase"], "Lost");
        let repair = proxy.send(&set_phase("Ready")).await.forwarded();
        assert_eq!(repair.ok()["status"]["phase"], "Ready");
    }
}

#[tokio::test]
async fn a_field_that_the_operator_adds_to_its_crd_is_written_while_the_old_watch_lingers() {
    for is_own_write in [true, false] {
        let l = Lagging::new().await;
        let mut crd = Crd::namespaced();
        set_schema(crd.version_mut(), "spec", &["size"]);
        let mut crd = crd.install(&l.t.admin).await;
        let path = create(&l.t, &crd).await;
        let patch = Call::merge_patch(path.path(), &json!({"spec": {"colour": "red"}}));
        l.prove_and_hold(&patch).await;

        set_schema(crd.version_mut(), "spec", &["size", "colour"]);
        if is_own_write {
            l.proxy.send(&apply_definition(&crd)).await.ok();
        } else {
            l.t.admin.send(&apply_definition(&crd)).await.ok();
            l.proxy.client.get(&crd.definition_path()).await;
        }
        eventually("the field to be written", async || {
            l.proxy.send(&patch).await.forwarded().ok()["spec"]["colour"] == "red"
        })
        .await;
        l.relay.release_own_watches();
        l.t.assert_saved(&l.proxy, &patch).await;
    }
}

#[tokio::test]
async fn a_storage_version_that_the_operator_sets_is_migrated_to() {
    let l = Lagging::new().await;
    let mut crd = Crd::namespaced().install(&l.t.admin).await;
    let apply = create(&l.t, &crd).await;
    l.prove_and_hold(&apply).await;
    let before = l.proxy.send(&apply).await.resource_version();

    store_as_v2(&mut crd);
    l.proxy.send(&apply_definition(&crd)).await.ok();
    eventually("the object to be stored anew", async || {
        l.proxy.send(&apply).await.forwarded().resource_version() != before
    })
    .await;
}

#[tokio::test]
async fn a_crd_that_is_applied_and_read_unchanged_on_every_pass_costs_its_kind_nothing() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let apply = create(&t, &crd).await;
    proxy.send(&apply_definition(&crd)).await.ok();
    proxy.until_local(&apply).await;
    for _ in 0..4 {
        proxy.send(&apply_definition(&crd)).await.ok();
        proxy.client.get(&crd.definition_path()).await;
        proxy.send(&apply).await.local();
    }
}
