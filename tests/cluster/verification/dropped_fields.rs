//! A client that asks for objects without `managedFields` cannot see a change of owner in them.

use futures_util::future::join_all;
use serde_json::{Value, json};
use testbed::relay::edit_json;
use testbed::specimen::{Kind, Specimen};
use testbed::{Call, Fixture, Relay};

const WITHOUT_MANAGED_FIELDS: &str = "application/json;drop=metadata.managedFields";

/// Stands in for an apiserver that knows the parameter.
fn dropping_relay(t: &Fixture) -> Relay {
    let relay = t.relay();
    relay.intercept(async |mut call, upstream| {
        if call
            .headers
            .get("accept")
            .is_none_or(|accept| accept != WITHOUT_MANAGED_FIELDS)
        {
            return upstream.forward(call).await;
        }
        call.headers.remove("accept");
        Ok(edit_json(upstream.forward(call).await?, |text| {
            let mut document: Value = serde_json::from_str(text).unwrap();
            for pointer in ["/metadata", "/object/metadata"] {
                if let Some(Value::Object(metadata)) = document.pointer_mut(pointer) {
                    metadata.shift_remove("managedFields");
                }
            }
            document.to_string()
        }))
    });
    relay
}

/// Where the operator sees the version that has the new owner.
#[derive(Clone, Copy, Debug)]
enum Seen {
    InEvent,
    InGet,
}

async fn retake_ownership(kind: Kind, seen: Seen) {
    let t = Fixture::new().await;
    let relay = dropping_relay(&t);
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let specimen = Specimen::absent(kind, &t.namespace, "a").await;
    let apply = specimen.apply().accept(WITHOUT_MANAGED_FIELDS);
    let proven = proxy.until_local(&apply).await;
    assert!(!proven.text().contains("managedFields"));
    let witness = Specimen::absent(kind, &t.namespace, "witness").await;
    proxy.until_local(&witness.delete()).await;

    // The operator sees the new version first, in a form that looks unchanged.
    relay.hold_own_watches();
    let take =
        json!([{"op": "replace", "path": "/metadata/managedFields/0/manager", "value": "rival"}]);
    let taken = t.admin.send(&Call::json_patch(&specimen.path, &take)).await;
    let seen_object = match seen {
        Seen::InGet => proxy
            .send(&specimen.get().accept(WITHOUT_MANAGED_FIELDS))
            .await
            .ok(),
        Seen::InEvent => {
            let watch =
                super::support::watch(&specimen.collection, &proven.resource_version(), 600);
            let mut events = proxy
                .client
                .stream(&watch.accept(WITHOUT_MANAGED_FIELDS))
                .await;
            events.event().await.unwrap()["object"].take()
        }
    };
    assert_eq!(
        seen_object["metadata"]["resourceVersion"],
        taken.resource_version()
    );
    // A later event shows that the proxy's own watch has passed that version too.
    relay.release_own_watches();
    t.admin.send(&witness.post()).await.ok();
    proxy.until_forwarded(&witness.delete()).await;

    proxy.send(&apply).await.ok();
    let stored = t.admin.get(&specimen.path).await;
    let owners = stored["metadata"]["managedFields"].as_array().unwrap();
    assert!(
        owners.iter().any(|entry| entry["manager"] == "operator"),
        "the operator does not own the {kind:?} that it saw {seen:?}"
    );
}

#[tokio::test]
async fn an_apply_retakes_ownership_after_an_event_without_managed_fields() {
    join_all([Kind::ConfigMap, Kind::Deployment].map(|kind| retake_ownership(kind, Seen::InEvent)))
        .await;
}

#[tokio::test]
async fn an_apply_retakes_ownership_after_a_get_without_managed_fields() {
    join_all([Kind::ConfigMap, Kind::Deployment].map(|kind| retake_ownership(kind, Seen::InGet)))
        .await;
}
