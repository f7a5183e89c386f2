//! Each way to get the sidecar ends in a pod that runs and saves.

use serde_json::{Value, json};

use super::machine::{IMAGE, NEWER_IMAGE, repository};
use super::space::{Space, list};
use super::workloads::*;

fn write_chart(space: &Space, objects: &[Value]) {
    space.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: operator, version: 1.0.0}",
    );
    for (at, object) in objects.iter().enumerate() {
        space.write(
            &format!("chart/templates/{at}.yaml"),
            serde_saphyr::to_string(object).unwrap(),
        );
    }
}

#[tokio::test]
async fn inject_serves_both_wirings_and_the_fleet_has_one_report() {
    let space = Space::restricted("inject").await;
    let wired = |wiring| {
        in_template(
            operator(wiring),
            json!({"metadata": {"annotations": {"kube-hush/wiring": wiring}}}),
        )
    };
    let unplaced = in_template(
        operator("unplaced"),
        json!({"spec": {"nodeSelector": {"no": "such"}}}),
    );
    space
        .apply_injected(&[wired("env"), wired("kubeconfig"), unplaced])
        .await;
    for name in ["env", "kubeconfig"] {
        assert_eq!(
            space.saving(&format!("deployment/{name}")).await["workloads"][0]["pods"],
            1
        );
        space
            .run(&format!("kube-hush check deployment/{name}"))
            .await;
    }
    space.repairs().await;
    let inside = space
        .run("kubectl exec deployment/env -c kube-hush -- kube-hush report")
        .await;
    assert!(inside.contains("kube-hush saved "), "{inside}");

    let report: Value =
        serde_json::from_str(&space.run("kube-hush report -n inject --json").await).unwrap();
    let saved = |report: &Value| report["saved"]["requests"].as_u64().unwrap();
    assert_eq!(
        saved(&report),
        saved(&report["workloads"][0]) + saved(&report["workloads"][1])
    );
    assert_eq!(report["unreachable"][0]["error"], "it is on no node yet");
    let fleet = space.run("kube-hush report -A").await;
    for expected in [
        "deployment/env ",
        "deployment/kubeconfig ",
        "No report from pod inject/unplaced-",
        "kube-hush saved ",
    ] {
        assert!(fleet.contains(expected), "{fleet}");
    }
    space.end().await;
}

#[tokio::test]
async fn the_webhook_follows_the_namespace_and_fits_its_limit_range() {
    let space = Space::new("webhook", json!({"kube-hush/inject": "enabled"})).await;
    let bounds = json!({"type": "Container", "min": {"cpu": "50m", "memory": "32Mi"}, "max": {"memory": "96Mi"}});
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "a"}, "spec": {"limits": [bounds]}});
    let opted_out = in_template(
        sleeper("out"),
        json!({"metadata": {"labels": {"kube-hush/inject": "disabled"}}}),
    );
    space.apply(&[range, operator("in"), opted_out]).await;
    space.saving("deployment/in").await;
    let requests =
        &space.rolled_out("in").await["spec"]["initContainers"][0]["resources"]["requests"];
    assert_eq!(*requests, json!({"cpu": "50m", "memory": "32Mi"}));
    assert_eq!(sidecar_image(&space.rolled_out("out").await), None);
    space.repairs().await;
    space.end().await;
}

async fn post_render(space: Space, helm: &str) {
    let hook = with(
        job("hook"),
        json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}}),
    );
    write_chart(&space, &[operator("operator"), hook]);
    space.run(helm).await;
    space.saving("deployment/operator").await;
    let hook = space.run("kubectl get job hook -o yaml").await;
    assert!(!hook.contains("kube-hush"), "{hook}");
    space.end().await;
}

#[tokio::test]
async fn helm_4_injects_a_release_and_not_its_hooks() {
    let helm = r#"helm plugin install "$REPOSITORY/helm-kube-hush"
        helm upgrade --install operator ./chart --post-renderer kube-hush"#;
    post_render(Space::restricted("helm-4").await, helm).await;
}

#[tokio::test]
async fn helm_3_does_so_without_a_plugin() {
    let helm = "helm3 upgrade --install operator ./chart --post-renderer kube-hush --post-renderer-args inject";
    post_render(Space::restricted("helm-3").await, helm).await;
}

#[tokio::test]
async fn the_component_by_label_leaves_the_other_deployments_alone() {
    let space = Space::new("kustomize", json!({})).await;
    let chosen = with(
        operator("chosen"),
        json!({"metadata": {"labels": {"kube-hush/inject": "enabled"}}}),
    );
    let root = in_template(
        sleeper("root"),
        json!({"spec": {"securityContext": {"runAsUser": 0, "runAsNonRoot": null}}}),
    );
    let tokenless = in_template(
        sleeper("tokenless"),
        json!({"spec": {"automountServiceAccountToken": false}}),
    );
    space.write("all.json", list(&[chosen, root, tokenless]));
    space.write(
        "kustomization.yaml",
        json!({
            "resources": ["all.json"],
            "components": ["manifests/component-by-label"],
            "images": [{"name": "kube-hush", "newName": "localhost/kube-hush", "newTag": "1"}],
        }),
    );
    space
        .run(r#"cp -R "$REPOSITORY/manifests" . && kubectl apply -k ."#)
        .await;
    space.saving("deployment/chosen").await;
    for other in ["root", "tokenless"] {
        assert_eq!(sidecar_image(&space.rolled_out(other).await), None);
    }
    assert!(
        !space
            .run("kubectl get deployment root tokenless -o yaml")
            .await
            .contains("kube-hush/")
    );
    space.end().await;
}

#[tokio::test]
async fn the_readmes_commands_work_pasted_whole_and_break_no_helm_upgrade() {
    let space = Space::restricted("readme").await;
    write_chart(&space, &[operator("my-operator")]);
    let upgrade = "helm upgrade --install operator ./chart";
    space
        .run(&format!(
            r#"helm plugin install "$REPOSITORY/helm-kube-hush"; {upgrade}"#
        ))
        .await;
    let original = space.rolled_out("my-operator").await["metadata"]["ownerReferences"].take();
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let mut blocks = readme
        .split("```sh\n")
        .filter_map(|it| it.split("```").next());
    let output = space
        .run(blocks.find(|it| it.contains("\nkube-hush try ")).unwrap())
        .await;
    assert!(
        output.contains("found 0 problems") && output.contains("VERDICT"),
        "{output}"
    );

    for (flags, image) in [
        (
            format!("--post-renderer kube-hush --post-renderer-args=--image={NEWER_IMAGE}"),
            Some(NEWER_IMAGE),
        ),
        (String::new(), None),
    ] {
        space.run("kube-hush try deployment/my-operator").await;
        assert_eq!(
            sidecar_image(&space.rolled_out("my-operator").await),
            Some(IMAGE)
        );
        space.run(&format!("{upgrade} {flags}")).await;
        assert_eq!(sidecar_image(&space.rolled_out("my-operator").await), image);
    }
    assert_eq!(
        space.rolled_out("my-operator").await["metadata"]["ownerReferences"],
        original
    );
    space.end().await;
}

#[tokio::test]
async fn the_dockerfile_describes_the_image_that_was_tested() {
    let space = Space::new("image", json!({})).await;
    let script = r#"scripts=$REPOSITORY/scripts; "$scripts/image" a/b:1 image.tar "$(which kube-hush)" >&2; tar -xf image.tar
        tar -tzf "$(jq -r '.[0].Layers[0]' manifest.json)" | grep -v '/$' | sed 's|^| /|'
        jq -r '.config | "ENV \(.Env[])", "USER \(.User)", "ENTRYPOINT \(.Entrypoint)"' "$(jq -r '.[0].Config' manifest.json)""#;
    let dockerfile = std::fs::read_to_string(repository().join("Dockerfile")).unwrap();
    let steps = dockerfile.split("FROM scratch\n").nth(1).unwrap().lines();
    let steps: Vec<_> = steps.filter(|line| !line.starts_with('#')).collect();
    let found = space.run(script).await;
    assert_eq!(steps.len(), found.lines().count(), "{found}");
    for (step, found) in steps.iter().zip(found.lines()) {
        assert!(step.ends_with(found), "{step}: {found}");
    }
}
