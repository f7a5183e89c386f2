//! Changes by others that the operator sees while the proxy's own watch has not.

use serde_json::json;
use testbed::fixture::{config_map, deployment};
use testbed::{Call, Fixture};

use super::lagging::Lagging;

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

#[derive(Clone, Copy, Debug)]
enum Drift {
    Edited,
    Unlabelled,
    Deleted,
    Replaced,
    /// An object appears that the operator keeps deleting.
    Appeared,
}

impl Drift {
    const ALL: [Self; 5] = [
        Self::Edited,
        Self::Unlabelled,
        Self::Deleted,
        Self::Replaced,
        Self::Appeared,
    ];

    /// Sorts between the bystanders `a` and `z`.
    fn name(self) -> String {
        format!("m-{self:?}").to_lowercase()
    }

    /// The operator's repeated request, which is also the repair.
    fn request(self, t: &Fixture) -> Call {
        match self {
            Self::Appeared => Call::delete(&t.config_map_path(&self.name())),
            _ => t.apply_config_map(&self.name(), "1"),
        }
    }

    async fn happen(self, t: &Fixture) {
        let path = t.config_map_path(&self.name());
        let create = Call::post(
            &t.collection("v1", "configmaps"),
            &config_map(&self.name(), "2"),
        );
        for call in match self {
            Self::Edited => vec![Call::merge_patch(&path, &json!({"data": {"key": "2"}}))],
            Self::Unlabelled => vec![Call::merge_patch(
                &path,
                &json!({"metadata": {"labels": null}}),
            )],
            Self::Deleted => vec![Call::delete(&path)],
            Self::Replaced => vec![Call::delete(&path), create],
            Self::Appeared => vec![create],
        } {
            t.admin.send(&call).await.ok();
        }
    }
}

async fn with_bystanders() -> Lagging {
    let s = Lagging::new().await;
    for name in ["a", "b", "y", "z"] {
        s.t.admin.send(&s.t.apply_config_map(name, "1")).await.ok();
    }
    s
}

/// Also shows that nothing but `look` can have told the proxy: before it, the repeat is local.
async fn assert_repaired_after(look: impl AsyncFn(&Lagging, &str)) {
    let s = with_bystanders().await;
    for drift in Drift::ALL {
        let repair = drift.request(&s.t);
        s.prove_and_hold(&repair).await;
        drift.happen(&s.t).await;
        s.proxy.send(&repair).await.local();
        look(&s, &drift.name()).await;
        let reply = s.proxy.send(&repair).await;
        assert!(!reply.is_local(), "swallowed the repair of {drift:?}");
        reply.ok();
    }
}

async fn assert_repaired_after_a_list(list: impl Fn(&Fixture, &str) -> Call) {
    assert_repaired_after(async |s, name| {
        drop(s.proxy.send(&list(&s.t, name)).await.forwarded().ok())
    })
    .await;
}

async fn assert_repaired_after_an_event(watch: impl Fn(&Fixture) -> Call) {
    let s = with_bystanders().await;
    for drift in Drift::ALL {
        let repair = drift.request(&s.t);
        s.prove_and_hold(&repair).await;
        let now =
            s.t.admin
                .send(&Call::get(&s.t.collection("v1", "configmaps")))
                .await
                .resource_version();
        let watch = watch(&s.t).query(&format!("watch=true&resourceVersion={now}"));
        let mut events = s.proxy.client.stream(&watch).await;
        drift.happen(&s.t).await;
        events
            .event_where(|event| {
                let metadata = &event["object"]["metadata"];
                metadata["name"] == drift.name() && metadata["namespace"] == s.t.namespace
            })
            .await;
        let reply = s.proxy.send(&repair).await;
        assert!(!reply.is_local(), "swallowed the repair of {drift:?}");
        reply.ok();
    }
}

fn in_namespace(t: &Fixture) -> Call {
    Call::get(&t.collection("v1", "configmaps"))
}

/// Lists everything that `list` selects, `limit` objects at a time.
async fn read_pages(s: &Lagging, list: Call, limit: usize) {
    let first = list.query(&format!("limit={limit}"));
    let mut page = s.proxy.send(&first).await.ok();
    while let Some(token) = page["metadata"]["continue"]
        .as_str()
        .filter(|token| !token.is_empty())
    {
        page = s
            .proxy
            .send(&first.clone().query(&format!("continue={token}")))
            .await
            .ok();
    }
}

#[tokio::test]
async fn by_a_watch() {
    assert_repaired_after_an_event(in_namespace).await;
}

#[tokio::test]
async fn by_a_watch_with_a_label_selector() {
    assert_repaired_after_an_event(|t| in_namespace(t).query("labelSelector=app%3Dtest")).await;
}

#[tokio::test]
async fn by_a_watch_of_metadata() {
    assert_repaired_after_an_event(|t| in_namespace(t).header("accept", METADATA)).await;
}

#[tokio::test]
async fn by_a_watch_of_all_namespaces() {
    assert_repaired_after_an_event(|_| Call::get("/api/v1/configmaps")).await;
}

#[tokio::test]
async fn by_a_get() {
    assert_repaired_after(async |s, name| {
        drop(s.proxy.send(&Call::get(&s.t.config_map_path(name))).await)
    })
    .await;
}

#[tokio::test]
async fn by_a_get_of_metadata() {
    assert_repaired_after(async |s, name| {
        s.proxy
            .send(&Call::get(&s.t.config_map_path(name)).header("accept", METADATA))
            .await;
    })
    .await;
}

#[tokio::test]
async fn by_a_get_with_other_credentials() {
    assert_repaired_after(async |s, name| {
        let client = s.proxy.client.with_token(&s.t.plane.admin_user().token);
        client.send(&Call::get(&s.t.config_map_path(name))).await;
    })
    .await;
}

#[tokio::test]
async fn by_a_list() {
    assert_repaired_after_a_list(|t, _| in_namespace(t)).await;
}

#[tokio::test]
async fn by_a_list_of_metadata() {
    assert_repaired_after_a_list(|t, _| in_namespace(t).header("accept", METADATA_LIST)).await;
}

#[tokio::test]
async fn by_a_list_with_a_label_selector() {
    for selector in [
        "app%3Dtest",
        "app+in+(other,test),!absent",
        "app,tier!%3Dweb",
    ] {
        assert_repaired_after_a_list(|t, _| {
            in_namespace(t).query(&format!("labelSelector={selector}"))
        })
        .await;
    }
}

#[tokio::test]
async fn by_a_list_with_a_field_selector() {
    assert_repaired_after_a_list(|t, name| {
        in_namespace(t).query(&format!("fieldSelector=metadata.name%3D{name}"))
    })
    .await;
}

#[tokio::test]
async fn by_a_list_of_all_namespaces() {
    assert_repaired_after_a_list(|t, _| {
        Call::get("/api/v1/configmaps").query(&format!(
            "fieldSelector=metadata.namespace%3D{}",
            t.namespace
        ))
    })
    .await;
}

#[tokio::test]
async fn by_a_list_in_pages() {
    for limit in [1, 3, 500] {
        assert_repaired_after(async |s, _| read_pages(s, in_namespace(&s.t), limit).await).await;
    }
}

#[tokio::test]
async fn by_a_list_in_pages_with_a_label_selector() {
    assert_repaired_after(async |s, _| {
        read_pages(s, in_namespace(&s.t).query("labelSelector=app"), 2).await
    })
    .await;
}

#[tokio::test]
async fn by_the_reply_to_a_dry_run() {
    assert_repaired_after(async |s, name| {
        let probe = Call::merge_patch(&s.t.config_map_path(name), &json!({})).query("dryRun=All");
        s.proxy.send(&probe).await;
    })
    .await;
}

#[tokio::test]
async fn by_a_get_of_the_scale() {
    let s = Lagging::new().await;
    let mut desired = deployment("a");
    desired["spec"]["replicas"] = 2.into();
    let apply = Call::apply(&s.t.path("apps/v1", "deployments", "a"), &desired);
    s.prove_and_hold(&apply).await;
    s.t.admin
        .send(&Call::merge_patch(
            apply.path(),
            &json!({"spec": {"replicas": 0}}),
        ))
        .await
        .ok();
    s.proxy.client.get(&format!("{}/scale", apply.path())).await;
    assert_eq!(
        s.proxy.send(&apply).await.forwarded().ok()["spec"]["replicas"],
        2
    );
}

#[tokio::test]
async fn reads_that_show_no_drift_cost_nothing() {
    let s = with_bystanders().await;
    let (apply, delete) = (
        s.t.apply_config_map("m", "1"),
        Call::delete(&s.t.config_map_path("absent")),
    );
    s.prove_and_hold(&delete).await;
    s.prove_and_hold(&apply).await;
    for read in [
        Call::get(apply.path()),
        Call::get(delete.path()),
        in_namespace(&s.t),
        in_namespace(&s.t).query("labelSelector=app%3Dtest"),
        in_namespace(&s.t).query("labelSelector=app%3Dother"),
        in_namespace(&s.t).query("fieldSelector=metadata.name%3Dz"),
        Call::get("/api/v1/namespaces/default/configmaps"),
    ] {
        s.proxy.send(&read).await.forwarded();
        assert!(
            s.proxy.send(&apply).await.is_local(),
            "after {}",
            read.target
        );
        assert!(
            s.proxy.send(&delete).await.is_local(),
            "after {}",
            read.target
        );
    }
}
