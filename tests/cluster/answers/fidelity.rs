use std::collections::BTreeSet;

use serde_json::json;
use testbed::fixture::{deployment, object};
use testbed::{Call, Crd, Fixture, Reply, eventually, next_second};

#[tokio::test]
async fn an_answer_has_a_fresh_date() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    let first = proxy.until_local(&apply).await;
    next_second().await;
    let second = proxy.send(&apply).await.local();
    assert_eq!(second.headers.get_all("date").iter().count(), 1);
    assert_ne!(first.header("date"), second.header("date"));
}

#[tokio::test]
async fn an_answer_has_no_header_that_the_apiservers_lacks_but_its_mark() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    let names =
        |reply: &Reply| -> BTreeSet<_> { reply.headers.keys().map(ToString::to_string).collect() };
    let (answer, real) = (
        names(&proxy.until_local(&apply).await),
        names(&t.admin.send(&apply).await),
    );
    assert_eq!(
        answer.difference(&real).collect::<Vec<_>>(),
        ["x-kube-hush"]
    );
}

#[tokio::test]
async fn a_deprecation_warning_is_repeated() {
    let t = Fixture::new().await;
    let mut crd = Crd::namespaced();
    crd.version_mut()["deprecated"] = true.into();
    let crd = crd.install(&t.admin).await;
    let proxy = t.proxy(&[]).await;
    let apply = Call::apply(
        &crd.path(&t.namespace, "a"),
        &crd.object("a", json!({"spec": {"size": 1}})),
    );
    for call in [apply, Call::delete(&crd.path(&t.namespace, "absent"))] {
        assert!(
            t.assert_saved(&proxy, &call)
                .await
                .header("warning")
                .unwrap()
                .contains("deprecated")
        );
    }
}

#[tokio::test]
async fn a_warning_from_admission_is_repeated() {
    let t = Fixture::new().await;
    let label = json!({"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}});
    t.admin
        .send(&Call::merge_patch(
            &format!("/api/v1/namespaces/{}", t.namespace),
            &label,
        ))
        .await
        .ok();
    let apply = Call::apply(&t.path("apps/v1", "deployments", "a"), &deployment("a"));
    eventually("the warning", async || {
        t.admin.send(&apply).await.header("warning").is_some()
    })
    .await;
    let proxy = t.proxy(&[]).await;
    assert!(
        t.assert_saved(&proxy, &apply)
            .await
            .header("warning")
            .unwrap()
            .contains("PodSecurity")
    );
}

#[tokio::test]
async fn curl_gets_indented_json_and_others_do_not() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let with_status = Call::apply(&t.path("apps/v1", "deployments", "a"), &deployment("a"));
    for call in [
        t.apply_config_map("a", "1"),
        with_status,
        Call::delete(&t.config_map_path("absent")),
    ] {
        for (agent, indented) in [
            ("operator/1", false),
            ("curl/8.5.0", true),
            ("operator/2", false),
        ] {
            let answer = t
                .assert_saved(&proxy, &call.clone().header("user-agent", agent))
                .await;
            assert_eq!(answer.text().starts_with("{\n  "), indented);
        }
        assert!(
            t.assert_saved(&proxy, &call.query("pretty=true"))
                .await
                .text()
                .starts_with("{\n  ")
        );
    }
}

#[tokio::test]
async fn text_and_numbers_come_back_as_the_apiserver_writes_them() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let proxy = t.proxy(&[]).await;
    let spec = json!({"text": "<&> \"é\" \\\u{2028}\u{1f980} \t", "large": 9_007_199_254_740_993_u64, "small": 0.000_000_15});
    let apply = Call::apply(
        &crd.path(&t.namespace, "a"),
        &crd.object("a", json!({"spec": spec})),
    );
    assert_eq!(t.assert_saved(&proxy, &apply).await.ok()["spec"], spec);
}

#[tokio::test]
async fn a_large_answer_is_whole() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let secret = object(
        "v1",
        "Secret",
        "a",
        json!({"stringData": {"key": "x".repeat(300_000)}}),
    );
    t.assert_saved(&proxy, &Call::apply(&t.path("v1", "secrets", "a"), &secret))
        .await
        .ok();
}

#[tokio::test]
async fn each_api_version_gets_its_own_form() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let spec = json!({"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
    let calls = ["autoscaling/v1", "autoscaling/v2"].map(|api| {
        let autoscaler = object(api, "HorizontalPodAutoscaler", "a", json!({"spec": spec}));
        (
            api,
            Call::apply_as(
                &api.replace('/', "-"),
                &t.path(api, "horizontalpodautoscalers", "a"),
                &autoscaler,
            ),
        )
    });
    for (api, call) in calls.iter().chain(&calls) {
        assert_eq!(t.assert_saved(&proxy, call).await.ok()["apiVersion"], *api);
    }
}
