//! An operator that acts as its tenants. Each is saved for itself, and gets nothing of another's.

use std::time::Duration;

use serde_json::json;
use testbed::control_plane::OPERATORS_GROUP;
use testbed::{Call, Fixture, User, eventually};

const FLAGS: &[&str] = &["--preset=quiet", "--verify-interval=3s"];
const INTERVAL: Duration = Duration::from_secs(3);

fn acting_as(user: &User, call: &Call) -> Call {
    call.clone().header("impersonate-user", &user.name)
}

/// A user with all rights on ConfigMaps, and the path of its binding.
async fn tenant(t: &Fixture) -> (User, String) {
    let user = t.plane.new_unprivileged_user();
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]);
    let binding = t.grant(&user, Some(&t.namespace), rules).await;
    (user, binding)
}

/// One of each sort of request that is answered, but for watches.
fn calls(t: &Fixture) -> [Call; 5] {
    let apply = t.apply_config_map("a", "1");
    [
        apply.clone(),
        apply.clone().dry_run(),
        Call::get(apply.path()),
        Call::get(&t.collection("v1", "configmaps")),
        Call::delete(&t.config_map_path("absent")),
    ]
}

async fn renewal(t: &Fixture) -> Call {
    let list = Call::get(&t.collection("v1", "configmaps"));
    let version = t.admin.send(&list).await.resource_version();
    list.query(&format!(
        "watch=true&resourceVersion={version}&timeoutSeconds=1"
    ))
}

#[tokio::test]
async fn an_answer_goes_only_to_the_very_identity_that_earned_it() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--preset=quiet"]).await;
    let (tenant, _) = tenant(&t).await;
    let (neighbour, _) = self::tenant(&t).await;
    let mut calls = calls(&t).to_vec();
    calls.push(Call::get("/apis"));
    calls.push(renewal(&t).await);
    for call in &calls {
        let own = acting_as(&tenant, call);
        proxy.until_local(&own).await;
        for other in [
            call.clone(),
            acting_as(&neighbour, call),
            own.clone().header("impersonate-uid", "1"),
            own.clone().header("impersonate-group", "g"),
            own.clone().header("impersonate-extra-scopes", "view"),
        ] {
            proxy.send(&other).await.forwarded();
        }
    }
}

#[tokio::test]
async fn a_tenant_without_rights_is_refused_what_another_is_answered() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--preset=quiet"]).await;
    let (tenant, _) = tenant(&t).await;
    let stranger = t.plane.new_unprivileged_user();
    for call in calls(&t).into_iter().chain([renewal(&t).await]) {
        proxy.until_local(&acting_as(&tenant, &call)).await;
        for _ in 0..4 {
            let reply = proxy.send(&acting_as(&stranger, &call)).await;
            assert_eq!(reply.forwarded().status, 403);
        }
    }
}

#[tokio::test]
async fn an_impersonation_that_the_apiserver_never_sees_earns_nothing() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let call = acting_as(&t.plane.new_unprivileged_user(), &calls(&t)[0]);
    let as_operator = call.clone().header("connection", "impersonate-user");
    t.assert_always_forwarded(&proxy, &as_operator).await;
    assert_eq!(proxy.send(&call).await.status, 403);
}

#[tokio::test]
async fn a_tenant_that_loses_its_role_is_refused_within_the_interval_and_its_neighbour_is_not() {
    let scenario = async |sort: usize| {
        let t = Fixture::new().await;
        let proxy = t.proxy(FLAGS).await;
        let ((lost, binding), (kept, _)) = (tenant(&t).await, tenant(&t).await);
        t.admin.send(&calls(&t)[0]).await.ok();
        let call = match calls(&t).get(sort) {
            Some(call) => call.clone(),
            None => renewal(&t).await,
        };
        let (lost, kept) = (acting_as(&lost, &call), acting_as(&kept, &call));
        proxy.until_local(&kept).await;
        proxy.until_local(&lost).await;

        t.admin.send(&Call::delete(&binding)).await.ok();
        eventually("the apiserver to refuse", async || {
            t.admin.stream(&lost).await.status == 403
        })
        .await;
        // The neighbour's reviews and spot checks go on, and must not speak for the other.
        let end = tokio::time::Instant::now() + INTERVAL;
        while tokio::time::Instant::now() < end {
            proxy.send(&kept).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(proxy.send(&lost).await.status, 403, "{call:?}");
        proxy.until_local(&kept).await;
    };
    futures_util::future::join_all((0..6).map(scenario)).await;
}

#[tokio::test]
async fn an_operator_that_may_no_longer_impersonate_is_refused_within_the_interval() {
    let mut t = Fixture::new().await;
    t.user = t.plane.new_unprivileged_user();
    let watch = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]);
    t.grant(&t.user, None, watch).await;
    let impersonate =
        json!([{"apiGroups": [""], "resources": ["users"], "verbs": ["impersonate"]}]);
    let binding = t.grant(&t.user, None, impersonate).await;
    let proxy = t.proxy(FLAGS).await;
    let call = acting_as(&tenant(&t).await.0, &calls(&t)[4]);
    proxy.until_local(&call).await;

    t.admin.send(&Call::delete(&binding)).await.ok();
    let direct = t.plane.client(&t.user);
    eventually("the apiserver to refuse", async || {
        proxy.send(&call).await;
        direct.send(&call).await.status == 403
    })
    .await;
    tokio::time::sleep(INTERVAL).await;
    assert_eq!(proxy.send(&call).await.status, 403);
}

#[tokio::test]
async fn drift_that_one_tenant_has_seen_ends_the_proof_of_another() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let ((writer, _), (reader, _)) = (tenant(&t).await, tenant(&t).await);
    let apply = acting_as(&writer, &calls(&t)[0]);
    proxy.until_local(&apply).await;

    relay.hold_own_watches();
    let drift = Call::merge_patch(apply.path(), &json!({"data": {"key": "drifted"}}));
    t.admin.send(&drift).await.ok();
    proxy.send(&acting_as(&reader, &calls(&t)[2])).await.ok();
    assert_eq!(
        proxy.send(&apply).await.forwarded().ok()["data"]["key"],
        "1"
    );
}

/// The share of 40 passes over three namespaces that stays out of the audit log.
async fn saving(impersonates: bool) -> f64 {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--preset=quiet"]).await;
    let mut pass = Vec::new();
    for tenant in 0..3 {
        let namespace = t.new_namespace().await;
        let mut calls = vec![Call::get("/apis")];
        for name in ["a", "b", "c"] {
            let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
            let apply = Call::apply(&path, &testbed::fixture::config_map(name, "1"));
            t.admin.send(&apply).await.ok();
            calls.extend([Call::get(&path), apply.dry_run()]);
        }
        for mut call in calls {
            if impersonates {
                call = call.header("impersonate-user", &format!("tenant-{tenant}"));
                call = call.header("impersonate-group", OPERATORS_GROUP);
            }
            pass.push(call);
        }
    }
    for _ in 0..40 {
        for call in &pass {
            proxy.send(call).await.ok();
        }
        proxy.wait_for_watches(0).await;
    }
    let reached = t.plane.audit.requests(&t.user.name).len();
    1.0 - reached as f64 / (40 * pass.len()) as f64
}

#[tokio::test]
async fn an_operator_saves_about_as_much_for_its_tenants_as_for_itself() {
    let (itself, tenants) = tokio::join!(saving(false), saving(true));
    println!("saved {itself:.3} as itself, and {tenants:.3} as its tenants");
    assert!(tenants > 0.5 && tenants > itself - 0.1);
}

#[tokio::test]
async fn a_403_is_a_sign_for_its_tenant_and_for_no_other() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let ((lost, binding), (kept, _)) = (tenant(&t).await, tenant(&t).await);
    let [apply, _, read, ..] = calls(&t);
    for user in [&lost, &kept] {
        proxy.until_local(&acting_as(user, &apply)).await;
    }
    t.admin.send(&Call::delete(&binding)).await.ok();
    eventually("a refusal to pass through", async || {
        proxy.send(&acting_as(&lost, &read)).await.status == 403
    })
    .await;
    proxy
        .send_after_pause(&acting_as(&kept, &apply))
        .await
        .local();
    assert_eq!(proxy.send(&acting_as(&lost, &apply)).await.status, 403);
}
