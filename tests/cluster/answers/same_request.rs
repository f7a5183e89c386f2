use http::Method;
use serde_json::json;
use testbed::{Call, Crd, Fixture, assert_same_reply};

const APPLY: &str = "application/apply-patch+yaml";

#[tokio::test]
async fn the_order_of_parameters_and_keys_and_the_timeout_do_not_count() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = |query, body| {
        Call::new(Method::PATCH, &t.config_map_path("a"))
            .query(query)
            .body(APPLY, body)
    };
    let body = r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"a":"1","b":"2"}}"#;
    let reordered = r#"{"data":{"b":"2","a":"1"},"metadata":{"name":"a"},"kind":"ConfigMap","apiVersion":"v1"}"#;
    proxy
        .until_local(&apply("fieldManager=m&force=true", body))
        .await;
    for variant in [
        apply("force=true&fieldManager=m", body),
        apply("fieldManager=m&timeout=32s&force=true", body),
        apply("fieldManager=m&force=true", reordered),
    ] {
        assert_same_reply(
            &proxy.send(&variant).await.local(),
            &t.admin.send(&variant).await,
        );
    }
}

#[tokio::test]
async fn any_other_difference_makes_a_new_request() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    let with_target = |target: String| Call {
        target,
        ..apply.clone()
    };
    for variant in [
        with_target(apply.target.replace("force=true", "force=false")),
        with_target(apply.target.replace("=operator", "=another")),
        with_target(apply.target.replace("/a?", "/b?")),
        apply.clone().query("dryRun=All"),
        apply.clone().query("fieldValidation=Strict"),
        apply.clone().header("accept", "application/yaml"),
        apply
            .clone()
            .body("application/merge-patch+json", apply.body.clone()),
        Call {
            method: Method::PUT,
            ..apply.clone()
        },
        t.apply_config_map("a", "1 "),
    ] {
        proxy.until_local(&apply).await;
        proxy.send(&variant).await.forwarded();
    }
}

#[tokio::test]
async fn numbers_that_a_float_cannot_tell_apart_are_different() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let proxy = t.proxy(&[]).await;
    let apply = |size: u64| {
        Call::apply(
            &crd.path(&t.namespace, "a"),
            &crd.object("a", json!({"spec": {"size": size}})),
        )
    };
    proxy.until_local(&apply(1 << 53)).await;
    let written = proxy.send(&apply((1 << 53) + 1)).await.forwarded().ok();
    assert_eq!(written["spec"]["size"], (1_u64 << 53) + 1);
}

#[tokio::test]
async fn the_order_of_a_list_counts() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let proxy = t.proxy(&[]).await;
    let apply = |steps: [u8; 2]| {
        Call::apply(
            &crd.path(&t.namespace, "a"),
            &crd.object("a", json!({"spec": {"steps": steps}})),
        )
    };
    proxy.until_local(&apply([1, 2])).await;
    assert_eq!(
        proxy.send(&apply([2, 1])).await.forwarded().ok()["spec"]["steps"],
        json!([2, 1])
    );
}

/// The apiserver takes the first of a repeated parameter and the last of a repeated key.
#[tokio::test]
async fn the_order_of_repeated_parameters_and_keys_counts() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = |query, data| {
        let body = format!(
            r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"a"}},"data":{{{data}}}}}"#
        );
        Call::new(Method::PATCH, &t.config_map_path("a"))
            .query(query)
            .query("force=true")
            .body(APPLY, body)
    };
    proxy
        .until_local(&apply("fieldManager=x", r#""k":"1""#))
        .await;
    for (first, second) in [
        (
            apply("fieldManager=x", r#""k":"1","k":"2""#),
            apply("fieldManager=x", r#""k":"2","k":"1""#),
        ),
        (
            apply("fieldManager=x&fieldManager=y", r#""k":"1""#),
            apply("fieldManager=y&fieldManager=x", r#""k":"1""#),
        ),
    ] {
        proxy.forwards_before_local(&first, 5).await;
        proxy.send(&second).await.forwarded().ok();
    }
}
