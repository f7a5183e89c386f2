//! The files under `manifests/` and `certs/` agree with the patch and with each other.

use serde_json::{Value, json};
use testbed::*;

use super::support::*;

#[tokio::test]
async fn the_example_by_hand_is_what_inject_makes() {
    let example = shipped("manifests/by-hand/deployment.yaml");
    let bare = uninject(&example).await;
    assert!(!documents(&bare)[0].to_string().contains("kube-hush"));
    assert_eq!(
        documents(&inject(&bare, &[]).await.success()),
        documents(&example)
    );
}

/// Kustomize puts new items first and `inject` last, which matters only for init containers.
fn ignoring_order(mut deployment: Value) -> Value {
    for path in ["volumes", "containers/0/env", "containers/0/volumeMounts"] {
        let items = deployment
            .pointer_mut(&format!("/spec/template/spec/{path}"))
            .unwrap();
        items.sort_all_objects();
        items.as_array_mut().unwrap().sort_by_key(Value::to_string);
    }
    deployment
}

/// The component copies these from the operator, and passes the mode as a variable.
fn without_fitted_fields(mut deployment: Value) -> Value {
    let spec = &mut deployment["spec"]["template"]["spec"];
    for field in ["resources", "securityContext", "env"] {
        spec["initContainers"][0][field] = Value::Null;
        if spec["containers"][0][field] == json!({}) {
            spec["containers"][0].as_object_mut().unwrap().remove(field);
        }
    }
    deployment
}

#[tokio::test]
async fn the_components_sidecar_gets_the_operators_user_and_resources_and_no_privilege() {
    let resources = json!({"limits": {"cpu": "1", "memory": "96Mi", "nvidia.com/gpu": "1"}});
    let context =
        json!({"runAsUser": 0, "privileged": true, "capabilities": {"add": ["NET_ADMIN"]}});
    let container =
        json!({"name": "a", "image": "a", "resources": resources, "securityContext": context});
    let dir =
        overlay(json!({"resources": ["a.json"], "components": ["repository/manifests/component"]}));
    let deployment = deployment_of(json!({"spec": {"containers": [container]}}));
    std::fs::write(dir.path().join("a.json"), deployment.to_string()).unwrap();
    let spec = kustomize(dir.path()).await[0]["spec"]["template"]["spec"].take();
    let (operator, sidecar) = (&spec["containers"][0], &spec["initContainers"][0]);
    assert_eq!(operator["resources"], resources);
    assert_eq!(
        sidecar["resources"]["limits"],
        json!({"cpu": "1", "memory": "96Mi"})
    );
    assert_eq!(operator["securityContext"], context);
    assert_eq!(
        sidecar["securityContext"],
        json!({"runAsUser": 0, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}})
    );
}

#[tokio::test]
async fn the_component_is_what_inject_makes() {
    let bare = uninject(&shipped("manifests/by-hand/deployment.yaml")).await;
    let operator = documents(include_str!("fixtures/operator.yaml"));
    for deployment in [&documents(&bare)[0], of_kind(&operator, "Deployment")] {
        let mut deployment = deployment.clone();
        // A component cannot record that these were there but empty.
        let empty = json!({"metadata": {"annotations": null}, "spec": {"volumes": null}});
        json_patch::merge(&mut deployment["spec"]["template"], &empty);
        let dir = overlay(json!({
            "resources": ["operator.json"],
            "components": ["repository/manifests/component"],
            "images": [{"name": "kube-hush", "newName": "hush", "newTag": "2"}],
        }));
        std::fs::write(dir.path().join("operator.json"), deployment.to_string()).unwrap();
        let injected = inject(&deployment.to_string(), &["--set=image=hush:2"])
            .await
            .success();
        let [built, injected] = [kustomize(dir.path()).await, documents(&injected)]
            .map(|mut objects| ignoring_order(without_fitted_fields(objects.remove(0))));
        assert_eq!(built, injected);
    }
}

#[tokio::test]
async fn a_label_keeps_a_deployment_out_of_the_component_or_chooses_it() {
    let deployment = |label: Option<&str>| {
        let metadata = json!({"name": label.unwrap_or("plain"), "labels": label.map(|it| json!({"kube-hush/inject": it}))});
        with(
            deployment_of(unlabelled_pod()),
            json!({"metadata": metadata}),
        )
    };
    let items = [Some("disabled"), Some("enabled"), None].map(deployment);
    for (component, expected) in [
        ("component", [false, true, true]),
        ("component-by-label", [false, true, false]),
    ] {
        let dir = overlay(
            json!({"resources": ["all.json"], "components": [format!("repository/manifests/{component}")]}),
        );
        let all = json!({"apiVersion": "v1", "kind": "List", "items": items});
        std::fs::write(dir.path().join("all.json"), all.to_string()).unwrap();
        let built = kustomize(dir.path()).await;
        assert_eq!(
            Vec::from_iter(built.iter().map(|it| has_sidecar(&it["spec"]["template"]))),
            expected
        );
        assert!(!json!(built).to_string().contains("not-chosen"));
    }
}

#[tokio::test]
async fn an_overlay_s_image_is_both_run_and_injected() {
    for base in ["repository/manifests", "repository/certs"] {
        let images =
            json!([{"name": "kube-hush", "newName": "registry.example/hush", "newTag": "7"}]);
        let dir = overlay(json!({"resources": [base], "images": images}));
        let objects = kustomize(dir.path()).await;
        let webhook = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(
            [&webhook["image"], &webhook["env"][0]["value"]],
            ["registry.example/hush:7"; 2]
        );
    }
}

#[tokio::test]
async fn the_registration_leads_through_the_service_to_the_webhook_s_port() {
    let objects = kustomize(&in_repository("manifests")).await;
    let webhook = &of_kind(&objects, "MutatingWebhookConfiguration")["webhooks"][0];
    assert_eq!(
        [&webhook["failurePolicy"], &webhook["sideEffects"]],
        ["Ignore", "None"]
    );
    assert_eq!(webhook["rules"][0]["operations"], json!(["CREATE"]));
    let service = of_kind(&objects, "Service");
    let reference = with(service["metadata"].clone(), json!({"path": "/inject"}));
    assert_eq!(webhook["clientConfig"]["service"], reference);

    let pod = &of_kind(&objects, "Deployment")["spec"]["template"];
    let (outer, inner) = (
        &service["spec"]["ports"][0],
        &pod["spec"]["containers"][0]["ports"][0],
    );
    assert_eq!(service["spec"]["selector"], pod["metadata"]["labels"]);
    assert_eq!(
        (&outer["port"], &outer["targetPort"]),
        (&json!(443), &inner["name"])
    );
    let help = Process::run(kube_hush().args(["webhook", "--help"]))
        .await
        .success();
    assert!(help.contains(&format!("[::]:{}", inner["containerPort"])));
}

#[tokio::test]
async fn the_cert_manager_objects_fit_the_webhook_and_let_it_only_read_limits() {
    let objects = kustomize(&in_repository("certs")).await;
    let rules: Vec<_> = objects.iter().flat_map(|it| list(&it["rules"])).collect();
    assert_eq!(
        rules,
        [
            &json!({"apiGroups": [""], "resources": ["limitranges", "resourcequotas"], "verbs": ["list"]})
        ]
    );
    let certificate = objects
        .iter()
        .find(|it| it["spec"]["dnsNames"].is_array())
        .unwrap();
    let joined = |object: &Value, [a, b]: [&str; 2], separator| {
        [a, b]
            .map(|key| object["metadata"][key].as_str().unwrap())
            .join(separator)
    };
    let service = joined(of_kind(&objects, "Service"), ["name", "namespace"], ".");
    assert_eq!(
        certificate["spec"]["dnsNames"],
        json!([format!("{service}.svc")])
    );
    let annotations = &of_kind(&objects, "MutatingWebhookConfiguration")["metadata"]["annotations"];
    assert_eq!(
        annotations["cert-manager.io/inject-ca-from"],
        joined(certificate, ["namespace", "name"], "/")
    );
    let volume = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["volumes"][0];
    assert_eq!(
        volume["secret"]["secretName"],
        certificate["spec"]["secretName"]
    );
}

#[test]
fn no_file_holds_a_key_or_another_release_s_version() {
    let version = env!("CARGO_PKG_VERSION");
    assert!(shipped("manifests/kustomization.yaml").contains(&format!("newTag: {version}")));
    assert!(shipped("helm-kube-hush/plugin.yaml").contains(&format!("version: {version}")));
    let chart = &documents(&shipped("manifests/chart/Chart.yaml"))[0];
    assert_eq!([&chart["version"], &chart["appVersion"]], [version; 2]);
    let rust = format!("FROM rust:{}-", env!("CARGO_PKG_RUST_VERSION"));
    assert!(shipped("Dockerfile").starts_with(&rust));
    let mut pending = vec![in_repository("certs"), in_repository("manifests")];
    while let Some(path) = pending.pop() {
        match std::fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => assert!(
                !std::fs::read_to_string(&path)
                    .unwrap()
                    .contains("PRIVATE KEY")
            ),
        }
    }
}
