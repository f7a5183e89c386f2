//! One object under two API groups. The proxy's own watches are held back, so only the operator's
//! own write through one group can tell it of a change in the other.

use serde_json::json;
use testbed::relay::edit_json;
use testbed::{Call, Crd, Fixture, Proxy, Relay};

/// Widgets under their own group and, as by an aggregated API, under a second.
struct TwoGroups {
    t: Fixture,
    relay: Relay,
    proxy: Proxy,
    stored: Crd,
    aggregated: Crd,
}

impl TwoGroups {
    async fn new() -> Self {
        let t = Fixture::new().await;
        let stored = Crd::namespaced().install(&t.admin).await;
        let mut aggregated = stored.clone();
        aggregated.group = stored.group.replace(".com", ".org");
        let relay = t.relay();
        let groups = (stored.group.clone(), aggregated.group.clone());
        relay.intercept(move |mut call, upstream| {
            let (stored, aggregated) = groups.clone();
            async move {
                if !call.target.starts_with(&format!("/apis/{aggregated}")) {
                    return upstream.forward(call).await;
                }
                call.target = call.target.replace(&aggregated, &stored);
                call.body = str::from_utf8(&call.body)?
                    .replace(&aggregated, &stored)
                    .into();
                call.headers.remove("accept-encoding");
                let response = upstream.forward(call).await?;
                Ok(edit_json(response, move |text| {
                    text.replace(&stored, &aggregated)
                }))
            }
        });
        let proxy = t.proxy_via(&relay.url(), &[]).await;
        Self {
            t,
            relay,
            proxy,
            stored,
            aggregated,
        }
    }

    /// An object's name, the group of the proven request, and the other group.
    fn directions(&self) -> [(&str, &Crd, &Crd); 2] {
        [
            ("a", &self.stored, &self.aggregated),
            ("b", &self.aggregated, &self.stored),
        ]
    }

    fn apply(&self, group: &Crd, name: &str, value: &str) -> Call {
        let widget = group.object(name, json!({"spec": {"value": value}}));
        Call::apply(&group.path(&self.t.namespace, name), &widget)
    }

    fn delete(&self, group: &Crd, name: &str) -> Call {
        Call::delete(&group.path(&self.t.namespace, name))
    }

    /// Proves `repeat`, has the operator send `undo`, and gives the status of the next `repeat`.
    async fn repeat_after(&self, repeat: &Call, undo: &Call) -> u16 {
        self.proxy.until_local(repeat).await;
        self.relay.hold_own_watches();
        self.proxy.send(undo).await.forwarded().ok();
        let status = self.proxy.send(repeat).await.forwarded().status;
        self.relay.release_own_watches();
        status.as_u16()
    }
}

#[tokio::test]
async fn a_field_set_through_one_group_is_set_back_through_the_other() {
    let groups = TwoGroups::new().await;
    for (name, proven, other) in groups.directions() {
        let set = groups.apply(other, name, "changed");
        let set_back = groups.apply(proven, name, "wanted");
        assert_eq!(groups.repeat_after(&set_back, &set).await, 200);
        let path = groups.stored.path(&groups.t.namespace, name);
        assert_eq!(groups.t.admin.get(&path).await["spec"]["value"], "wanted");
    }
}

#[tokio::test]
async fn an_object_created_through_one_group_is_deleted_through_the_other() {
    let groups = TwoGroups::new().await;
    for (name, proven, other) in groups.directions() {
        let widget = other.object(name, json!({}));
        let create = Call::post(&other.collection(&groups.t.namespace), &widget);
        assert_eq!(
            groups
                .repeat_after(&groups.delete(proven, name), &create)
                .await,
            200
        );
    }
}

#[tokio::test]
async fn an_object_deleted_through_one_group_is_applied_again_through_the_other() {
    let groups = TwoGroups::new().await;
    for (name, proven, other) in groups.directions() {
        let apply = groups.apply(proven, name, "wanted");
        assert_eq!(
            groups
                .repeat_after(&apply, &groups.delete(other, name))
                .await,
            201
        );
    }
}
